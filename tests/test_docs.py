"""The manual has all that Watchgate offers, names only what exists, and its examples work."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

from bot.commands.router import HANDLERS
from bot.commands.tasks.router import HANDLERS as TASK_HANDLERS
from bot.grammar.clauses import FIXED_CLAUSES
from bot.grammar.parser import parse_edit
from bot.grammar.sentence import ActionVerb
from bot.slack.manifest import SCOPES
from cli.home import CONFIG_TEMPLATE
from cli.import_export.formats.jsonl import format_export_line
from cli.main import app
from gate import ledger
from shared.config import Config
from shared.errors import UserError
from shared.grants import verify_grant
from shared.settings import Settings
from shared.values import utcnow
from shared.watches import Condition, Spec
from tests.support.sentences import parse_typed

ROOT = Path(__file__).parents[1]
PAGES = {str(page.relative_to(ROOT)): page.read_text("utf-8") for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
MANUAL = "\n".join(PAGES.values())
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
VARIABLES = {field.validation_alias or f"WATCHGATE_{name.upper()}" for name, field in Settings.model_fields.items()}


def blocks(text, language=None):
    return [code for named, code in BLOCK.findall(text) if language in (None, named)]


def spans(text):
    return [span.replace("\\|", "|") for span in re.findall(r"`([^`]+)`", BLOCK.sub("", text))]


def code(text):
    """Each span of code, and each line of a block."""
    return [*spans(text), *(line.strip() for block in blocks(text) for line in block.splitlines())]


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if page not in f"README.md {PAGES['README.md']}"] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:]\(|src=")(?!http)([^)"]+)', BLOCK.sub("", PAGES[page])):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", target.read_text("utf-8")))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], link


def test_each_test_that_is_cited_exists():
    written = set(re.findall(r"def (test_\w+)", "".join(one.read_text("utf-8") for one in ROOT.glob("tests/**/*.py"))))
    cited = {span for span in spans(MANUAL) if re.fullmatch(r"test_\w+", span)}
    assert len(cited) > 30
    assert cited - written == set()


def test_each_source_file_that_is_cited_exists():
    folders = "benchmarks|bot|chaos|cli|deploy|evals|gate|playground|shared|tests|tools|worker"
    cited = {span for span in spans(MANUAL) if re.fullmatch(rf"(?:{folders})/[\w/*]+\.\w+", span)}
    missing = {path for path in cited if "checksums" not in path and not any(ROOT.glob(path))}
    assert len(cited) > 30
    assert missing == set()


def test_every_slash_command_and_scope_is_documented():
    typed = {" ".join(one.split()[:2]) for one in code(MANUAL)}
    commands = [*(f"/watch {name}" for name in HANDLERS), *(f"/task {name}" for name in TASK_HANDLERS)]
    assert {*commands, "/watch help", "/task help", *SCOPES} - typed == set()


def test_the_variables_in_the_manual_are_those_that_are_read():
    assert VARIABLES - set(spans(PAGES["docs/operating.md"])) == set()
    assert set(re.findall(r"\b(?:WATCHGATE|SLACK|ANTHROPIC)_[A-Z_]+", MANUAL)) - VARIABLES == set()


def flags_by_command(command, name="watchgate"):
    found = {name: {flag for one in command.params if not one.hidden for flag in one.opts if flag.startswith("--")}}
    for word, below in getattr(command, "commands", {}).items():
        found |= {} if below.hidden else flags_by_command(below, f"{name} {word}")
    return found


def test_the_command_line_in_the_manual_is_the_real_one():
    """A flag counts as documented on a page that names its command."""
    real = flags_by_command(get_command(app))
    documented = {}
    for text in PAGES.values():
        on_page = set(re.findall(r"--[a-z-]+", " ".join(code(text))))
        for words, rest in re.findall(
            r"(?m)(?<![\w-])(?<!opt/)(watchgate(?: [a-z]+)*)(?![^\s])(.*)", "\n".join(code(text))
        ):
            command = max((one for one in real if f"{words} ".startswith(f"{one} ")), key=len)
            assert command == words or not any(one.startswith(f"{command} ") for one in real), words
            assert set(re.findall(r"--[a-z-]+", rest)) <= real[command], words + rest
            documented.setdefault(command, set()).update(on_page & real[command])
    assert documented | {"watchgate": set()} == real


def keys_of(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = kind.model_fields.items()
        return {key for name, field in fields for key in (field.alias or name, *keys_of(field.annotation))}
    return {key for part in get_args(kind) for key in keys_of(part)}


def test_every_key_of_the_settings_file_is_documented():
    examples = "\n".join(blocks(MANUAL, "toml"))
    documented = {word for span in spans(MANUAL) if " " not in span for word in span.strip("[]").split(".")}
    documented |= set(re.findall(r"(\w+) = ", "\n".join([examples, *spans(MANUAL)])))
    keys = keys_of(Config)
    assert {"per_day", "imap", "in_progress", "key_env"} <= keys
    assert keys - documented == set()


def test_examples_of_settings_load_and_examples_of_json_parse():
    template = re.sub(r"(?m)^# ", "", CONFIG_TEMPLATE.partition("\n\n")[2])
    examples = [Config.model_validate(tomllib.loads(one)) for one in (*blocks(MANUAL, "toml"), template)]
    assert len(examples) > 8
    assert "shop" in examples[-1].connections
    assert len([json.loads(one) for one in blocks(MANUAL, "json")]) > 2


def clauses_in_the_manual():
    """The rule, and the spans in the grammar's tables but for those that explain."""
    tables = PAGES["docs/sentences.md"].partition("## What to read")[2].partition("## Typing")[0]
    yield from (span for span in spans(tables) if span.startswith('if "'))
    for table in re.findall(r"(?m)(?:^\|.*\n)+", tables):
        head, _, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        for row in rows:
            for title, cell in zip(head, row, strict=True):
                if title.strip() in ("Clause", "Also written", "Removed in an edit by"):
                    yield from spans(re.split(r"(?<=`)(?:[;:]|, but) ", cell)[0])


def edit(clause):
    whole = f"when down {clause}" if clause.startswith("for at least") else clause
    try:
        return parse_typed(whole.replace("@group", "@oncall"), parse_edit)
    except UserError as problem:
        pytest.fail(f"`{clause}`: {problem}")


def test_every_clause_is_documented_and_every_documented_clause_is_understood():
    edits = [edit(clause) for clause in clauses_in_the_manual()]
    said = [pair for one in edits for pair in one.clauses.items()]
    elsewhere = {"source", "listing", "then", "contract", "zone"}  # with the sources, below, or beside a time
    assert Spec.model_fields.keys() - elsewhere - {key for key, _ in said} == set()
    tests = {value.test for key, value in said if key == "condition" and value}
    assert tests == set(get_args(Condition.model_fields["test"].annotation))
    assert {one.act.verb for one in edits if one.act} == set(get_args(ActionVerb))


def test_what_each_fixed_phrase_says_can_be_said_with_the_manual():
    meant = []
    for span in spans(PAGES["docs/sentences.md"]):
        meant += [
            pair for pattern, said in FIXED_CLAUSES.items() if re.fullmatch(pattern, span) for pair in said.items()
        ]
        with suppress(UserError):
            meant += parse_typed(span, parse_edit).clauses.items()
    assert [pattern for pattern, said in FIXED_CLAUSES.items() if any(pair not in meant for pair in said.items())] == []


def test_examples_of_edits_are_understood():
    """Examples of new watches are in tests/bot/grammar/test_examples.py, with those of the help."""
    examples = re.findall(r"(?m)^/watch (?:edit|try) \d+ ([^…\n]+)$", "\n".join(code(MANUAL)))
    assert len([edit(example) for example in examples]) > 2


def promised(row):
    return spans(re.search(rf"(?m)^\| {re.escape(row)} \|(.*)", PAGES["docs/compatibility.md"])[1])


def has(value, path):
    first, _, rest = path.partition(".")
    value = value[0] if isinstance(value, list) else value
    return first in value and (not rest or has(value[first], rest))


def test_grants_receipts_and_exports_have_the_promised_fields(sqlite_gate):
    card = sqlite_gate.approve_and_execute(sqlite_gate.propose())
    with sqlite_gate.store.read() as tx:
        made = {
            "a grant": verify_grant(sqlite_gate.grant(card), tx.keys.public_keys(), None).model_dump(exclude={"token"}),
            "a receipt": ledger.export_receipt(tx, card.proposal.id),
            "a line of `watchgate export`": json.loads(format_export_line(card.mandate, True, utcnow())),
        }
    assert [(row, path) for row, value in made.items() for path in promised(row) if not has(value, path)] == []

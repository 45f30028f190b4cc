"""The manual documents all that Watchgate offers, names only what exists, and its examples work."""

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
from shared.integrations.mail.client.parsing import MARKER_HEADER
from shared.settings import Settings
from shared.values import utcnow
from shared.watches import Condition, Spec
from shared.where import Where
from tests.support.sentences import parse_typed

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
}
MANUAL = "\n".join(PAGES.values())
SENTENCES_PAGE = PAGES["docs/reference/sentences.md"]
SECURITY_PAGE_PATH = "docs/explanation/security.md"

# Files that the contributors' guides ask the reader to write. tests/test_contributors_guide.py runs them.
EXAMPLE_PATH = re.compile(r"helpdesk|checksums")

CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
TEST_MENTION = re.compile(r"\btest_\w+|\btests/\w+")
VARIABLES = {field.validation_alias or f"WATCHGATE_{name.upper()}" for name, field in Settings.model_fields.items()}


def code_blocks(text, language=None):
    return [code for block_language, code in CODE_BLOCK.findall(text) if language in (None, block_language)]


def without_code_blocks(text):
    return CODE_BLOCK.sub("", text)


def inline_code(text):
    return [span.replace("\\|", "|") for span in re.findall(r"`([^`]+)`", without_code_blocks(text))]


def all_code(text):
    """Each span of inline code, and each line of a code block."""
    return [*inline_code(text), *(line.strip() for block in code_blocks(text) for line in block.splitlines())]


def local_links(page):
    """The file and the anchor of each link or image on a page. The anchor may be empty."""
    path = ROOT / page
    for link in re.findall(r'(?:]\(|src=")(?!http)([^)"]+)', without_code_blocks(PAGES[page])):
        file, _, anchor = link.partition("#")
        yield (path.parent / file if file else path).resolve(), anchor


def heading_anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", without_code_blocks(path.read_text("utf-8")))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in local_links("README.md")}
    unlinked = {page for page in PAGES if (ROOT / page).resolve() not in linked}
    assert unlinked == {"README.md"}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_existing_files_and_headings(page):
    for path, anchor in local_links(page):
        assert path.exists()
        if anchor:
            assert anchor in heading_anchors(path)


def test_each_cited_test_exists():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/*.py"))
    defined = set(re.findall(r"def (test_\w+)", sources))
    cited = {span for span in inline_code(MANUAL) if re.fullmatch(r"test_\w+", span)}
    assert cited
    assert cited - defined == set()


def test_only_contributors_pages_and_the_security_page_name_tests():
    naming_tests = {page for page, text in PAGES.items() if TEST_MENTION.search(text)}
    for_contributors = {page for page in PAGES if page == "CONTRIBUTING.md" or page.startswith("docs/contributing/")}
    assert naming_tests - for_contributors == {SECURITY_PAGE_PATH}


def test_each_cited_file_and_folder_exists():
    folders = "benchmarks|bot|chaos|cli|deploy|evals|gate|playground|shared|tests|tools|worker"
    cited = {span for span in inline_code(MANUAL) if re.fullmatch(rf"(?:{folders})/[\w/.-]*", span)}
    assert cited
    assert {path for path in cited if not EXAMPLE_PATH.search(path) and not (ROOT / path).exists()} == set()


def test_every_slash_command_and_scope_is_documented():
    documented = {" ".join(code.split()[:2]) for code in all_code(MANUAL)}
    assert {f"/watch {name}" for name in (*HANDLERS, "help")} - documented == set()
    assert {f"/task {name}" for name in (*TASK_HANDLERS, "help")} - documented == set()
    assert set(SCOPES) - documented == set()


def test_the_documented_variables_are_those_that_watchgate_reads():
    assert VARIABLES - set(inline_code(PAGES["docs/operate/configuration.md"])) == set()
    assert set(re.findall(r"\b(?:WATCHGATE|SLACK|ANTHROPIC)_[A-Z_]+", MANUAL)) - VARIABLES == set()


def flags_by_command(command, name="watchgate"):
    """The visible long flags of a command and of each of its subcommands."""
    options = [option for param in command.params if not param.hidden for option in param.opts]
    flags = {name: {option for option in options if option.startswith("--")}}
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            flags |= flags_by_command(subcommand, f"{name} {word}")
    return flags


def test_the_documented_commands_and_flags_are_the_real_ones():
    """A flag counts as documented if it is on a page that names its command."""
    real = flags_by_command(get_command(app))
    documented = {}
    for text in PAGES.values():
        code = "\n".join(all_code(text))
        flags_on_page = set(re.findall(r"--[a-z-]+", code))
        for words, arguments in re.findall(r"(?m)(?<![\w-])(?<!opt/)(watchgate(?: [a-z]+)*)(?![^\s])(.*)", code):
            command = max((name for name in real if f"{words} ".startswith(f"{name} ")), key=len)
            has_subcommands = any(name.startswith(f"{command} ") for name in real)
            if has_subcommands:
                assert words == command
            assert set(re.findall(r"--[a-z-]+", arguments)) <= real[command], words + arguments
            documented.setdefault(command, set()).update(flags_on_page & real[command])
    assert documented | {"watchgate": set()} == real


def setting_keys(annotation):
    """The keys of a settings model, and of every model inside it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and annotation is not Where:  # typed as text
        fields = annotation.model_fields.items()
        return {key for name, field in fields for key in (field.alias or name, *setting_keys(field.annotation))}
    return {key for argument in get_args(annotation) for key in setting_keys(argument)}


def test_every_key_of_the_settings_file_is_documented():
    spans = inline_code(MANUAL)
    named = {word for span in spans if " " not in span for word in span.strip("[]").split(".")}
    assigned = set(re.findall(r"(\w+) = ", "\n".join([*code_blocks(MANUAL, "toml"), *spans])))
    keys = setting_keys(Config)
    assert {"per_day", "imap", "in_progress", "key_env"} <= keys  # nested models are searched too
    assert keys - named - assigned == set()


def test_the_example_settings_load():
    examples = code_blocks(MANUAL, "toml")
    assert examples
    for example in examples:
        Config.model_validate(tomllib.loads(example))


def test_the_example_in_a_new_settings_file_loads():
    uncommented = re.sub(r"(?m)^# ", "", CONFIG_TEMPLATE.partition("\n\n")[2])
    assert "shop" in Config.model_validate(tomllib.loads(uncommented)).connections


def test_the_json_examples_parse():
    examples = code_blocks(MANUAL, "json")
    assert examples
    for example in examples:
        json.loads(example)


def documented_clauses():
    """The `if` clause, and the clauses in the grammar's tables without the explanations that follow them."""
    grammar = SENTENCES_PAGE.partition("## What to read")[2].partition("## Typing")[0]
    yield from (span for span in inline_code(grammar) if span.startswith('if "'))
    for table in re.findall(r"(?m)(?:^\|.*\n)+", grammar):
        header, _, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        for row in rows:
            for title, cell in zip(header, row, strict=True):
                if title.strip() in ("Clause", "Also written", "Removed in an edit by"):
                    yield from inline_code(re.split(r"(?<=`)(?:[;:]|, but) ", cell)[0])


def parse_clause(clause):
    """Parse a clause as an edit, and fail the test if it is not understood."""
    sentence = f"when down {clause}" if clause.startswith("for at least") else clause
    try:
        return parse_typed(sentence.replace("@group", "@oncall"), parse_edit)
    except UserError as error:
        pytest.fail(f"`{clause}`: {error}")


def test_every_clause_is_documented_and_every_documented_clause_is_understood():
    edits = [parse_clause(clause) for clause in documented_clauses()]

    fields = {field for edit in edits for field in edit.clauses}
    not_set_by_a_clause = {"source", "listing", "then", "contract", "zone"}  # `then` is checked by its verbs below
    assert Spec.model_fields.keys() - not_set_by_a_clause - fields == set()

    conditions = {condition.test for edit in edits if (condition := edit.clauses.get("condition"))}
    assert conditions == set(get_args(Condition.model_fields["test"].annotation))

    assert {edit.act.verb for edit in edits if edit.act} == set(get_args(ActionVerb))


def test_the_meaning_of_each_fixed_phrase_has_a_documented_spelling():
    documented = []
    for span in inline_code(SENTENCES_PAGE):
        for pattern, settings in FIXED_CLAUSES.items():
            if re.fullmatch(pattern, span):
                documented += settings.items()
        with suppress(UserError):
            documented += parse_typed(span, parse_edit).clauses.items()
    for pattern, settings in FIXED_CLAUSES.items():
        for setting in settings.items():
            assert setting in documented, pattern


def test_the_example_edits_are_understood():
    """The examples of new watches are tested in tests/bot/grammar/test_examples.py."""
    examples = re.findall(r"(?m)^/watch (?:edit|try) \d+ ([^…\n]+)$", "\n".join(all_code(MANUAL)))
    assert examples
    for example in examples:
        parse_clause(example)


def promised_fields(row_title):
    """The fields in one row of the compatibility page's table."""
    row = re.search(rf"(?m)^\| {re.escape(row_title)} \|(.*)", PAGES["docs/reference/compatibility.md"])
    return inline_code(row[1])


def has_field(value, path):
    """Whether a dotted path exists in a JSON value. In a list, the first element is checked."""
    first, _, rest = path.partition(".")
    value = value[0] if isinstance(value, list) else value
    return first in value and (not rest or has_field(value[first], rest))


def test_grants_receipts_and_exports_have_the_promised_fields(sqlite_gate):
    card = sqlite_gate.approve_and_execute(sqlite_gate.propose())
    with sqlite_gate.store.read() as tx:
        documents = {
            "a grant": verify_grant(sqlite_gate.grant(card), tx.keys.public_keys(), None).model_dump(exclude={"token"}),
            "a receipt": ledger.export_receipt(tx, card.proposal.id),
            "a line of `watchgate export`": json.loads(format_export_line(card.mandate, True, utcnow())),
        }
    for row_title, document in documents.items():
        fields = promised_fields(row_title)
        assert fields
        assert [field for field in fields if not has_field(document, field)] == [], row_title


def test_the_promised_mail_header_is_the_one_that_is_sent():
    assert MARKER_HEADER in inline_code(PAGES["docs/reference/compatibility.md"])

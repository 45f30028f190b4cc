"""Realistic sentences, mistakes included, and the examples in the help and the docs."""

import ast
import re
from pathlib import Path

import pytest

from bot.commands.router import HANDLERS
from bot.grammar.errors import UnknownWordsError
from bot.grammar.parser import parse_datetime, parse_edit, parse_schedule
from tests.support.sentences import NOW, ZONE, clauses_of, parse_typed

ROOT = Path(__file__).parents[3]
NOTION = f"https://www.notion.so/example/Team-Tasks-{'a' * 32}?v={'b' * 32}&pvs=4"

UNDERSTOOD = {
    "status.example.com every 2 min": {"schedule": "every 2 minutes"},
    "https://api.example.com/health?deep=1&region=eu when status != “ok” → #incidents ping @oncall": {
        "select": "status", "condition": "when not “ok”", "channel": "C01", "ping": ("S01",),
    },
    "github.com/example/proxy releases, no rc’s": {"source": "github:example/proxy", "listing": "releases"},
    "example/proxy#4812 til its closed": {"source": "github:example/proxy#4812", "until_closed": True},
    "https://metrics.internal.example.com/q.json depth > 5k for 10 min": {
        "select": "depth", "condition": "when above 5000 for at least 10 minutes",
    },
    "support@example.com": {"source": "mail:support@example.com"},
    "Shop.example.com/p/88 below 1.299,- € —every 2h": {
        "source": "https://shop.example.com/p/88", "condition": "when below 1299 EUR", "schedule": "every 2 hours",
    },
    "https://supplier.example.com/preisliste.pdf mondays 7 Uhr": {"schedule": "every Monday at 07:00"},
    "papers.example.com/rss/cs.CL for “retrieval augmented” OR RAG but not survey, only in my digest": {
        "condition": "when contains “retrieval augmented” or “RAG” but not “survey”", "digest": True,
    },
    "https://lab.example.org/blog": {},
    "conf.example.org/2027/accepted when it exists": {"condition": "when exists"},
    "api.example.com/jobs/81 until state is done or failed, give up after 3 days": {
        "select": "state", "condition": "when is “done” or “failed”", "once": True, "until": "2027-01-21 09:10:00",
    },
    NOTION: {},
}  # fmt: skip
NOT_UNDERSTOOD = {
    "chek 2": "“chek 2”",
    "support inbox for anything that sounds angry or mentions refund/chargeback, not newsletters": (
        "“for anything that sounds angry or mentions refund/chargeback”, “not newsletters”"
    ),
    "https://shop.example.com/p/4711?utm_source=newsletter wenn Preis unter 1.299,00 EUR": (
        "“wenn Preis unter 1.299,00 EUR”. I read sentences in English only"
    ),
    "shop.example.com/p/90 bis „Ausverkauft“ weg ist.": '“bis "Ausverkauft" weg ist”. I read sentences in English',
    "portal.example.com/orders/7731 tell me when the Auftragsbestätigung is there": (
        "“when the Auftragsbestätigung is there”"
    ),
    "change the printer one to 1250": "“change the printer one to 1250”",
    "7 until 03.02.": "“7”",
    "stop alles": "“stop alles”",
    "conf.example.org/2027/cfp tell me if the deadline chnages": "“if the deadline chnages”. Did you mean “changes”?",
    "conf.example.org/2027/cfp tell me if the deadline changes": "“if the deadline changes”. A rule for the model",
    "tasks when somethign moves to blocked ping the owner": "“tasks when somethign”, “ping the owner”",
    "tasks overdue every weekday at 9am": "“tasks”",
    "tasks pick up anything tagged bot and draft it": "“tasks pick up anything”, “draft it”",
}


@pytest.mark.parametrize(("typed", "expected"), UNDERSTOOD.items())
def test_a_sentence_within_the_grammar_is_parsed(typed, expected):
    sentence = parse_typed(typed)
    first = typed.split()[0]
    source = first if "://" in first else f"https://{first}"
    assert {"source": " ".join(sentence.sources)} | clauses_of(sentence) == {"source": source} | expected


@pytest.mark.parametrize(("typed", "unknown_words"), NOT_UNDERSTOOD.items())
def test_the_error_for_a_sentence_outside_the_grammar_lists_the_unknown_words(typed, unknown_words):
    with pytest.raises(UnknownWordsError) as refusal:
        parse_typed(typed)
    assert f"I did not understand {unknown_words}" in str(refusal.value)


@pytest.mark.parametrize(
    ("before", "rule", "after"),
    [
        ("mail:support", "the customer may leave", ""),
        ("mail:support", "the customer may leave", " then reply"),
        ("mail:support", "the customer is angry", " and ping @oncall"),
        ("mail:support every 1h", "the customer mentions refunds", " in digest"),
        ("github:acme/app issues", "it's a crash, or data is lost in the cloud", " → #incidents"),
        ("example.com/blog", "they write about new releases", ", daily"),
    ],
)
def test_the_error_for_an_unquoted_rule_shows_it_quoted(before, rule, after):
    with pytest.raises(UnknownWordsError) as refusal:
        parse_typed(f"{before} if {rule}{after}")
    assert f'write `if "{rule}"`' in str(refusal.value)
    assert parse_typed(f'{before} if "{rule}"{after}').clauses["rule"] == rule


def test_the_owner_of_an_item_cannot_be_pinged_and_the_refusal_says_who_can():
    with pytest.raises(UnknownWordsError, match=r"not an item's owner\. Write `ping me` or `ping @someone`"):
        parse_typed("example.com ping the owner")


def test_a_pasted_list_gives_a_source_for_each_line():
    urls = [f"https://shop.example.com/p/{number}" for number in range(25)]
    assert parse_typed("\r\n".join(urls)).sources == urls


def test_the_arguments_of_edit_snooze_and_digest_are_parsed():
    assert clauses_of(parse_typed("draft a reply", parse_edit)) == {"act": ("reply", None)}
    assert clauses_of(parse_typed("until 03.02.", parse_edit)) == {"until": "2027-02-03 22:59:59"}
    assert f"{parse_datetime('30m', NOW, ZONE):%H:%M}" == "09:40"
    assert f"{parse_datetime('until tues', NOW, 'America/Chicago', start_of_day=True):%a %H:%M}" == "Tue 06:00"
    digests = [parse_schedule(text, ZONE) for text in ("every weekday at 9am", "mon-fri 8:30 CT", "fridays 4pm")]
    assert [f"{schedule} {zone}" for schedule, zone in digests] == [
        "every weekday at 09:00 Europe/Berlin",
        "every weekday at 08:30 America/Chicago",
        "every Friday at 16:00 Europe/Berlin",
    ]


def documented_examples():
    """Return every example of a new watch in the docs and the help."""
    texts = [path.read_text("utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))]
    module = ast.parse((ROOT / "bot/commands/router.py").read_text("utf-8"))
    texts += [node.value for node in ast.walk(module) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    matches = re.findall(r"`/watch ([^`\n]+)`|^ *(?:> )?/watch (.+)", "\n".join(texts), re.MULTILINE)
    examples = {(inline or line).replace("\\|", "|") for inline, line in matches}
    return sorted(
        example
        for example in examples
        if example.split()[0].lower() not in (*HANDLERS, "help")
        and not re.search(r"^[A-Z]+\b(?![.:])|…|\b(?:SOURCE|CLAUSE|CONNECTION|OWNER|ADDRESS|URL)\b", example)
    )


def test_examples_are_found():
    assert len(documented_examples()) >= 8


@pytest.mark.parametrize("example", documented_examples())
def test_every_example_in_the_help_and_the_docs_is_understood(example):
    assert parse_typed(re.sub(r"(?<= )@(?!here|channel)\w+", "@someone", example)).sources

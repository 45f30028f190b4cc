"""Sentences about repositories, mailboxes and boards."""

import pytest

from bot.grammar.errors import UnknownWordsError
from bot.grammar.parser import parse_edit, parse_sentence
from shared.errors import UserError
from tests.support.sentences import NOW, ZONE, clauses_of, parse_typed

CONDITIONS = {
    "when moves": ["when moves", "when a card is moved", "tell me when anything moves"],
    "when moves to “blocked”": ["when moves to blocked", "when something moves to blocked", "if it moves into blocked"],
    "when moves to “In review” or “Done”": ['when cards move to "In review" or Done'],
    "when moves from “Doing”": ["when moves from Doing", 'when a task moves out of "Doing"'],
    "when moves from “Doing” to “Blocked”": [
        "when moves from Doing to Blocked", 'when moves to "Blocked" from "Doing"', "when “Doing” → “Blocked”",
        "when Doing -> Blocked", "when Doing->Blocked", '"Doing" → "Blocked"', "when moves from Doing → Blocked",
    ],
    "when overdue": ["overdue", "when overdue", "when something is overdue", "if it’s overdue", "if cards are overdue"],
}  # fmt: skip
SENTENCES = {
    "github:a/b prereleases": {"listing": "prereleases"},
    "github:a/b releases with pre-releases": {"listing": "prereleases"},
    "github.com/a/b/releases including prereleases": {"listing": "prereleases"},
    "github:a/b no prereleases": {"listing": "releases"},
    "github:a/b releases but no RCs": {"listing": "releases"},
    'github:a/b issues label "bug" or "p1"': {"listing": "issues", "labels": ("bug", "p1")},
    "github.com/a/b/pulls labelled bug once": {"listing": "pulls", "labels": ("bug",), "once": True},
    'github:a/b tagged bot titled "Crash"': {"labels": ("bot",), "subjects": ("Crash",)},
    "github.com/a/b/issues/12 until closed": {"source": "github:a/b#12", "until_closed": True},
    "github.com/A/b/pull/12/files#diff-1 until closed": {"source": "github:a/b#12", "until_closed": True},
    'mail:s from "Ada L", ada@b.example or @c.example': {"senders": ("Ada L", "ada@b.example", "@c.example")},
    'mail:s subject contains "Invoice" or refund': {"subjects": ("Invoice", "refund")},
    'mail:s/„Sent Items“ from a@b.example': {"source": "mail:s/Sent Items", "senders": ("a@b.example",)},
    "mail:s draft a reply, only in my digest": {"act": ("reply", None), "digest": True},
    "mail:s when moves → #incidents": {"condition": "when moves", "channel": "C01"},
    "mail:s when moves to digest": {"condition": "when moves", "digest": True},
    "mail:s when x → y → #jobs": {"condition": "when moves from “x” to “y”", "channel": "C02"},
    "mail:s when down -> dm": {"condition": "when down", "channel": "me"},
    'mail:s if "urgent" → #jobs': {"rule": "urgent", "channel": "C02"},
    "mail:s when state is overdue": {"select": "state", "condition": "when is “overdue”"},
}  # fmt: skip


@pytest.mark.parametrize(
    ("typed", "expected"), [(typed, expected) for expected, spellings in CONDITIONS.items() for typed in spellings]
)
def test_a_board_condition_is_parsed_in_all_its_spellings(typed, expected):
    assert clauses_of(parse_typed(f"notion.so/tasks {typed}")) == {"condition": expected}


@pytest.mark.parametrize(("typed", "expected"), SENTENCES.items())
def test_a_sentence_about_an_integration_is_parsed(typed, expected):
    sentence = parse_typed(typed)
    source = "mail:s" if typed.startswith("mail") else "github:a/b"
    assert {"source": " ".join(sentence.sources)} | clauses_of(sentence) == {"source": source} | expected


def test_an_edit_switches_prereleases_on_and_off():
    assert parse_typed("with prereleases", parse_edit).clauses == {"listing": "prereleases"}
    assert parse_typed("no rc's", parse_edit).clauses == {"listing": "releases"}


@pytest.mark.parametrize(
    ("typed", "phrases"),
    [
        ("when down -> incidents", ["→ incidents"]),
        ("hourly -> incidents", ["→ incidents"]),
        ('if "urgent" -> incidents', ["→ incidents"]),
        ("when moves to in review", ["review"]),
        ('label "bug" and "p1"', ['"p1"']),
        ("issues without labels", ["without labels"]),
        ("not from a@b.example", ["not"]),
    ],
)
def test_ambiguous_words_are_reported(typed, phrases):
    with pytest.raises(UnknownWordsError) as refusal:
        parse_typed(f"github:a/b {typed}")
    assert refusal.value.phrases == phrases


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("github:a/b issues with prereleases", "two things to list"),
        ("github:a/b prereleases no rc's", "`prereleases` and its opposite"),
        ("github:a/b label x label y", "two lists of labels"),
        ('mail:s from ""', "`from` is empty"),
        ("a.com prereleases", "needs a repository"),
        ("https://a.com/?x=a|b", "write `%7C`"),
        ('a.com ignore "https://a.com/?x=a|b"', "write `%7C`"),
    ],
)
def test_an_invalid_sentence_is_refused_with_its_cause(typed, cause):
    with pytest.raises(UserError, match=cause):
        parse_typed(typed)


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("<http://a.com/?x=a|b|c|a.com/?x=a|b|c>", "https://a.com/?x=a%7Cb%7Cc"),
        ("<https://a.com/?x=a%7Cb|https://a.com/?x=a|b>", "https://a.com/?x=a%7Cb"),
        ("<https://a.com/p|A printer | Shop>", "https://a.com/p"),
        ("<https://www.a.com/p|a.com/p>", "https://www.a.com/p"),
    ],
)
def test_a_pipe_in_a_link_is_kept_when_the_label_shows_that_it_was_typed(text, source):
    assert parse_sentence(text, NOW, ZONE).sources == [source]

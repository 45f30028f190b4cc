"""Parsing sources, conditions and clauses, and the errors for invalid sentences."""

from datetime import UTC, datetime

import pytest

from bot.grammar.errors import UnknownWordsError
from bot.grammar.parser import parse_edit, parse_sentence
from shared.errors import UserError
from shared.watches import Spec
from tests.support.sentences import NOW, ZONE, clauses_of, parse_typed

CONDITIONS = {
    "when below 100": ["when below 100", "below 100", "when the price is under 100", "price < 100", "if it < 100"],
    "when below 1299 EUR": ["below 1.299,- €", "below €1,299", "when below EUR 1 299", "below 1.299,— €", "<1299€"],
    "when below 1299.00 EUR": ["below 1.299,00 EUR", "tell me when it goes below 1'299.00 euros, please."],
    "when below -5": ["when below -5", "< -5"],
    "when above 5000": ["when above 5k", "> 5K", "when it exceeds 5,000", "more than 5000"],
    "when above 90": ["above 90%", "above 90 %"],
    "when drops": ["when drops", "tell me when it drops", "when the price falls"],
    "when drops below 80 $": ["when drops below $80", "if the price drops under 80 dollars"],
    "when contains “Sale”": ['when contains "Sale"', "contains Sale", 'when "Sale" appears', 'for "Sale"'],
    "when contains “x” or “y” but not “z”": [
        'contains "x" or "y" but not "z"', 'for "x","y", not "z"', "for x OR y but not z",
    ],
    "when contains “x” or “y” or “z”": ["contains x, y or z", 'contains "x"or"y", or "z"'],
    "when gone “Sold out”": ['when gone "Sold out"', 'if "Sold out" is gone', "when it no longer says 'Sold out'"],
    "when is “ok”": ['when is "ok"', "= ok", "when it is “ok”"],
    "when not “ok”": ['when not "ok"', "!= ok", "when it isn’t ‘ok’", 'when is not "ok"'],
    "when exists": ["when exists", "when it exists"],
    "when down": ["when down", "let me know if the site is down", "when the API goes down", "when it’s down"],
    "when down for at least 10 minutes": ["when down for at least 10m", "for at least 10 min when down"],
    "when above 5 for at least 10 minutes": ["> 5 for 10 min"],
}  # fmt: skip
CLAUSES = {
    'select ".price"': {"select": ".price"},
    "select div.price": {"select": "div.price"},
    'ignore "a", "b" and "c" ignore "d"': {"ignore": ("a", "b", "c", "d")},
    "with links with edits new only": {"links": True, "edits": True, "new_only": True},
    'by "id" in browser using Portal': {"by": "id", "browser": True, "using": "portal"},
    "depth>5k": {"select": "depth", "condition": "when above 5000"},
    "data.depth > 5": {"select": "data.depth", "condition": "when above 5"},
    "$.jobs[0].State = done": {"select": "$.jobs[0].State", "condition": "when is “done”"},
    "depth = 1.5k": {"select": "depth", "condition": "when is “1500”"},
    "when depth is above 5": {"select": "depth", "condition": "when above 5"},
    "when status is down": {"select": "status", "condition": "when is “down”"},
    "above 5 for 10 min": {"condition": "when above 5", "until": "2027-01-18 09:20:00"},
    "> 5 once for 10 min": {"condition": "when above 5", "once": True, "until": "2027-01-18 09:20:00"},
    "below 100 every month": {"condition": "when below 100", "schedule": "every month on day 1 at 09:00"},
    'if "the deadline moves"': {"rule": "the deadline moves"},
    "tell me when it changes": {},
    "for changes forever": {},
    "once": {"once": True},
    "once every 2h": {"once": True, "schedule": "every 2 hours"},
    "once a day": {"schedule": "every day"},
    "until it exists": {"once": True, "condition": "when exists"},
    "for 3 days": {"until": "2027-01-21 09:10:00"},
    "until 3 Feb": {"until": "2027-02-03 22:59:59"},
    "until friday 5pm once ct": {"until": "2027-01-22 23:00:00", "once": True, "zone": "America/Chicago"},
    "asia/tokyo until tomorrow": {"until": "2027-01-19 14:59:59", "zone": "Asia/Tokyo"},
    "New York time": {"zone": "America/New_York"},
    "daily at 9 in Melbourne": {"schedule": "every day at 09:00", "zone": "Australia/Melbourne"},
    "in #incidents": {"channel": "C01"},
    "-> #secret": {"channel": "C03"},
    "in #Elsewhere.": {"channel": "#elsewhere"},
    "in dm": {"channel": "me"},
    "tell me privately": {"channel": "me"},
    "in digest": {"digest": True},
    "ping @ada, @oncall and @here": {"ping": ("U01", "S01", "here")},
    'named "The Printer"': {"name": "The Printer"},
    "then call Shop": {"act": ("call", "shop")},
    "then email Ada@example.com.": {"act": ("email", "Ada@example.com")},
    "in #jobs and then post in #incidents": {"channel": "C02", "act": ("post", "C01")},
    **{f"then {verb}": {"act": (verb, None)} for verb in ("reply", "comment", "update", "run")},
    "--every 2h —once (with links)": {"schedule": "every 2 hours", "once": True, "links": True},
}  # fmt: skip


@pytest.mark.parametrize(
    ("typed", "expected"), [(typed, expected) for expected, spellings in CONDITIONS.items() for typed in spellings]
)
def test_a_condition_is_parsed_in_all_its_spellings(typed, expected):
    assert clauses_of(parse_typed(f"example.com {typed}")) == {"condition": expected}


@pytest.mark.parametrize(("typed", "expected"), CLAUSES.items())
def test_a_clause_sets_only_what_was_typed(typed, expected):
    sentence = parse_typed(f"example.com {typed}")
    assert sentence.sources == ["https://example.com"]
    assert clauses_of(sentence) == expected


@pytest.mark.parametrize(
    ("typed", "sources"),
    [
        ("Shop.Example.com/P/88?a=1&b=2.", "https://shop.example.com/P/88?a=1&b=2"),
        ("HTTP://Example.com/A", "http://example.com/A"),
        ("127.0.0.1:8000/x localhost [::1]/y", "http://127.0.0.1:8000/x http://localhost http://[::1]/y"),
        ("a.com:8080 a.com:443 build:9000/x", "http://a.com:8080 https://a.com:443 http://build:9000/x"),
        ("MÜNCHEN.de/straße", "https://münchen.de/straße"),
        ("a.com,b.com, c.com/x,d.com/y\nhttps://a.com", "https://a.com https://b.com https://c.com/x https://d.com/y"),
        ("https://a.com/x,https://b.com/y", "https://a.com/x https://b.com/y"),
        ("a.com/w_1,h_2/x.png", "https://a.com/w_1,h_2/x.png"),
        ("https://a.org/wiki/Go_(game)", "https://a.org/wiki/Go_(game)"),
        ("(https://a.org/x)", "https://a.org/x"),
        ("https://a.com/@ada?to=ada@b.com", "https://a.com/@ada?to=ada@b.com"),
        ("<https://a.com/x>", "https://a.com/x"),
        ("please tell me when a.com changes", "https://a.com"),
        ("github:Example/next.js example/proxy#12", "github:example/next.js github:example/proxy#12"),
        ("https://github.com/a/b/pull/7 until closed", "github:a/b#7"),
        ("github.com/a/b", "https://github.com/a/b"),
        ('mail:Support/INBOX "mail:support/Sent Items"', "mail:support/INBOX mail:support/Sent Items"),
    ],
)
def test_sources_are_normalised(typed, sources):
    assert " ".join(parse_typed(typed).sources) == sources


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("<http://xn--mnchen-3ya.de|münchen.de>", "https://münchen.de"),
        ("<http://a.com/x|http://a.com/x>", "http://a.com/x"),
        ("<https://a.com/p?x=1&amp;amp;y|A printer>", "https://a.com/p?x=1&amp;y"),
        ("<https://a.com/long/path|a.com/long/…>", "https://a.com/long/path"),
        ("https://a.com/?x=a|b", "https://a.com/?x=a%7Cb"),
        ("\u200ea.com\u200b", "https://a.com"),
    ],
)
def test_a_link_is_read_as_slack_sends_it(text, source):
    assert parse_sentence(text, NOW, ZONE).sources == [source]


@pytest.mark.parametrize(
    ("quotation", "text"),
    [
        *((f"{marks[0]}ul > li{marks[1]}", "ul > li") for marks in '"" \'\' „“ “” ‘’ «» »« `` „" ””'.split()),
        *((f"{marks[0]}a.io #jobs @ada{marks[1]}", "a.io #jobs @ada") for marks in ('""', "«»")),
        ("`https://a.com/?a&b`", "https://a.com/?a&b"),
        ('"@here @oncall a@b.com &amp;"', "@here @oncall a@b.com &amp;"),
        ('"//a[@class="x" and @id="y z"]/b"', '//a[@class="x" and @id="y z"]/b'),
        ('"//p[contains(., "in stock")]"', '//p[contains(., "in stock")]'),
        ("“//a[@class=‘x’]”", '//a[@class="x"]'),
        ("'//a[@class='x']'", "//a[@class='x']"),
        ("“.price—new”", ".price--new"),
        ("'it's here'", "it's here"),
        ('"say "hi" now"', 'say "hi" now'),
        (r'"a[b=\"c\"] .md\:flex"', r'a[b="c"] .md\:flex'),
        ("«\u00a0h1\u00a0»", "h1"),
        ('"p[["', "p[["),
    ],
)
def test_a_quotation_comes_back_as_typed(quotation, text):
    assert parse_typed(f'a.com select {quotation} named "x".').clauses == {"select": text, "name": "x"}


def test_text_from_a_file_is_not_unescaped():
    text = 'a.com/?a&amp;b select "ul > li &amp; <@U01>" < 5 in <#C01> ping <@U02>'
    sentence = parse_sentence(text, NOW, ZONE, escaped=False)
    assert sentence.sources == ["https://a.com/?a&amp;b"]
    assert clauses_of(sentence) == {
        "select": "ul > li &amp; <@U01>",
        "condition": "when below 5",
        "channel": "C01",
        "ping": ("U02",),
    }


def test_ping_me_means_whoever_typed_it():
    assert parse_sentence("a.com ping me when down", NOW, ZONE, user="U07").clauses["ping"] == ("U07",)


@pytest.mark.parametrize(
    ("typed", "field"),
    {
        "any change": "condition",
        "no ping": "ping",
        "no ignore": "ignore",
        "unignore": "ignore",
        "without links": "links",
        "without edits": "edits",
        "not new only": "new_only",
        "no browser": "browser",
        "no select": "select",
        "no by": "by",
        "no connection": "using",
        "no name": "name",
        "not once": "once",
        "no if": "rule",
        "no rule": "rule",
        "not in digest": "digest",
        "no label": "labels",
        "no from": "senders",
        "no subject": "subjects",
    }.items(),
)
def test_a_removal_gives_the_default(typed, field):
    assert parse_typed(typed, parse_edit).clauses == {field: Spec.model_fields[field].default}


def test_an_edit_needs_no_source():
    assert clauses_of(parse_typed("forever then nothing", parse_edit)) == {
        "until": None,
        "until_closed": False,
        "once": False,
        "act": ("nothing", None),
    }
    assert clauses_of(parse_typed("data.depth > 5", parse_edit)) == {
        "select": "data.depth",
        "condition": "when above 5",
    }
    assert parse_typed('no ignore ignore "x"', parse_edit).clauses == {"ignore": ("x",)}
    with pytest.raises(UserError, match="Say what to change"):
        parse_typed("please", parse_edit)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "Start with what to watch"),
        ("every 2h", "Start with what to watch"),
        ("ftp://example.com/file", "“ftp://example.com/file”: a URL starts with http"),
        ("https://a.com:99999", "not a valid URL"),
        ("https://", "not a valid URL"),
        ("https://ada:hunter2@a.com/x", "`using CONNECTION`"),
        ("ada:hunter2@a.com", "`using CONNECTION`"),
        ("a.com once ada:hunter2@b.com/x", "`using CONNECTION`"),
        ("github:example", "github:OWNER/REPO"),
        ("a.com releases", "needs a repository"),
        pytest.param(" ".join(f"a.com/{n}" for n in range(101)), "more than 100 URLs", id="101 URLs"),
        pytest.param("a.com/" + "x" * 2000, "2,000 characters", id="long address"),
        pytest.param(f'a.com select "{"x" * 501}"', "`select` is too long: 500", id="long selector"),
        pytest.param("a.com contains " + " or ".join("x" * 21), "20 at most", id="21 words"),
        pytest.param("a.com" + " and" * 1000, "1,000 words", id="1001 words"),
        ("a.com every 30s", "shortest interval is 1 minute"),
        ("a.com every 0m", "shortest interval is 1 minute"),
        ("a.com every 2 years", "366 days"),
        ('a.com cron "61 * * * *"', "has a bad minute"),
        ("a.com every 2h daily at 9", "two schedules"),
        ("a.com below 5 and above 2", "two conditions"),
        ("a.com when it changes when down", "two conditions"),
        ('a.com select "a" b > 5', "two selectors"),
        ("a.com for 3 days until 3 Feb", "two ends"),
        ("a.com in #jobs in dm", "two places"),
        ("a.com with links without links", "`links` and its opposite"),
        ("a.com for at least 10m", "needs a condition"),
        ("a.com when down for at least 40 days", "30 days at most"),
        ("a.com depth >= 5", "`<` and `>` only"),
        ("a.com when the price changes", "`when drops`"),
        ('a.com select ".price', "not closed"),
        ('a.com select ".price named "x"', "not closed"),
        ('a.com named ""', "`named` is empty"),
        ('a.com if ""', "after `if`"),
        ('a.com select "#secret"', "private channel"),
        ("a.com ping @stranger", "cannot ping “@stranger”"),
        ("a.com ping @everyone", "cannot ping “everyone”"),
        ("a.com daily at 9am CST", "America/Chicago or Asia/Shanghai"),
        ("a.com Europe/Berln", "Did you mean “Europe/Berlin”?"),
        ("a.com once\0", "U+0000"),
    ],
)
def test_an_invalid_sentence_is_refused_with_its_cause(typed, cause):
    with pytest.raises(UserError) as refusal:
        parse_typed(typed)
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
    assert not isinstance(refusal.value, UnknownWordsError)


@pytest.mark.parametrize(
    ("typed", "phrases", "hint"),
    [
        ("evry 2h", ["evry 2h"], "Did you mean “every”?"),
        ("when belwo 100", ["when belwo 100"], "Did you mean “below”?"),
        ("frobnicate every 2h quickly", ["frobnicate", "quickly"], "/watch help"),
        ("for 3 dyas", ["for 3 dyas"], "“days”"),
        ("every", ["every"], "`every 10m`"),
        ("when", ["when"], "`when contains"),
        ("when dorps below 5", ["when dorps"], "“drops”"),
        ("when prise below 5", ["when prise"], "“price”"),
        ("when not below 5", ["when not"], ""),
        ("when drops by 10%", ["by 10%"], ""),
        ("when it is available", ["when it is available"], ""),
        ("when ticket is there", ["when ticket is there"], ""),
        ('contains "a" and "b"', ['"b"'], ""),
        ("contains flights in Berlin", ["in Berlin"], ""),
        ("below 49 €/Monat", ["€/Monat"], ""),
        ("below 1,2,3", ["below 1,2,3"], ""),
        ("monday 9am", ["monday 9am"], ""),
        ("once an.oops", ["an.oops"], ""),
        ("call shop", ["call shop"], ""),
    ],
)
def test_every_unknown_word_is_reported(typed, phrases, hint):
    with pytest.raises(UnknownWordsError) as refusal:
        parse_typed(f"a.com {typed}")
    assert refusal.value.phrases == phrases
    for phrase in phrases:
        assert phrase in str(refusal.value)
    assert hint in str(refusal.value)


def test_the_meaning_of_down_depends_on_the_words_around_it():
    def read(clauses):
        return parse_sentence(f"example.com {clauses}", datetime(2027, 3, 22, tzinfo=UTC), "UTC").clauses

    assert read("when the price goes down")["condition"].test == "drops"
    assert read("when down for 3 days")["until"].day == 25
    with pytest.raises(UserError, match="for at least 5m"):
        read("when down for 5 minutes")

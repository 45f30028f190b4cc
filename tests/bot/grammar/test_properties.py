"""Property tests: specs survive being written and parsed again, and no input crashes the parser."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.grammar.parser import parse_datetime, parse_edit, parse_schedule, parse_sentence
from bot.grammar.sentence import ActionClause
from bot.grammar.writer import format_sentence
from shared.errors import UserError
from shared.schedules import AdaptiveSchedule, CalendarSchedule, IntervalSchedule
from shared.tools.sources import ToolSource, parse_tool_source
from shared.watches import LIST_TESTS, MODEL_WRITTEN_ACTIONS, AllowedAction, Condition, Spec
from shared.where import FieldTest, Where
from tests.support.sentences import NOW, ZONE, parse_typed

AWKWARD = [*"\"'`“”„‘’«»\\ ,.=([])—\n\u00a0\u200b<>&$|", "&amp;", "&lt;", "<@U01>", "<http://a.io|a.io>", " or ", "a"]
PIECES = st.sampled_from(AWKWARD) | st.characters(codec="utf-8", exclude_characters="\0")
TEXTS = st.lists(PIECES, min_size=1, max_size=4).map("".join) | st.lists(
    st.sampled_from(AWKWARD), min_size=1, max_size=4
).map("".join)
WORDS = st.lists(TEXTS, min_size=1, max_size=3)
NAMES = st.sampled_from(["shop", "Shop", "browser", "a.b-c_d", "x.", "the", "7", "a.com", "connection", "it"])
SECONDS = st.integers(60, 366 * 86_400)
LASTING = st.sampled_from([0, 1, 600, 30 * 86_400])
NUMBERS = st.builds(
    lambda whole, places: Decimal(whole).scaleb(-places), st.integers(-(10**9), 10**9), st.integers(-2, 5)
)
CURRENCIES = st.sampled_from([None, "EUR", "USD", "$", "kr", "TRY", "¥"])
CONDITIONS = st.one_of(
    st.builds(
        Condition,
        test=st.sampled_from(["below", "above", "drops"]),
        number=NUMBERS,
        currency=CURRENCIES,
        lasting=LASTING,
    ),
    st.builds(Condition, test=st.just("contains"), words=WORDS, unless=st.just(()) | WORDS, lasting=LASTING),
    st.builds(Condition, test=st.sampled_from(["gone", "is", "not"]), words=WORDS, lasting=LASTING),
    st.builds(Condition, test=st.sampled_from(["drops", "exists", "down", "overdue", *LIST_TESTS]), lasting=LASTING),
    st.builds(Condition, test=st.just("moves"), origin=st.none() | TEXTS, words=st.just(()) | WORDS, lasting=LASTING),
)
FIELDS = TEXTS | st.sampled_from(["when", "and", "for", "a.b[0]", "every"])
FIELD_TESTS = st.one_of(
    st.builds(
        FieldTest,
        path=FIELDS,
        operator=st.sampled_from(["is", "contains", "starts with", "ends with"]),
        values=st.lists(FIELDS | st.sampled_from(["", "007", "-2.10"]), min_size=1, max_size=2),
        negated=st.booleans(),
    ),
    st.builds(FieldTest, path=FIELDS, operator=st.just("is empty"), values=st.just(()), negated=st.booleans()),
    st.builds(
        FieldTest,
        path=FIELDS,
        operator=st.sampled_from([">", ">=", "<", "<="]),
        values=st.tuples(st.sampled_from(["2", "-0.5", "1e3", "2027-03-01T10:00"])),
        negated=st.just(False),
    ),
)
WHERES = st.builds(Where, groups=st.lists(st.lists(FIELD_TESTS, min_size=1, max_size=2), min_size=1, max_size=2))
TIMES = st.lists(st.tuples(st.integers(0, 23), st.integers(0, 59)), min_size=1, max_size=3)
CRONS = st.sampled_from(["*/5 9-17 * * MON", "0 9,17 * * 0", "0 0 L * *", "0 9 * * 1#2", "05 9 * * *", "0 9 * * 1-5"])
SCHEDULES = st.one_of(
    st.builds(IntervalSchedule, seconds=SECONDS),
    st.tuples(SECONDS, SECONDS).map(lambda bounds: AdaptiveSchedule(fastest=min(bounds), slowest=max(bounds))),
    st.builds(CalendarSchedule.at, TIMES, st.sets(st.integers(1, 7))),
    st.builds(CalendarSchedule.at, TIMES, date=st.integers(1, 31)),
    st.builds(CalendarSchedule, cron=st.lists(CRONS, min_size=1, max_size=2)),
)
PATHS = st.lists(st.sampled_from([*"a/?=&,.()\"'#ü—", "&amp;", "https://", "b.com/"]), max_size=4).map("".join)
URLS = st.builds("{}/{}".format, st.sampled_from(["https://a.com", "http://127.0.0.1:81", "http://wiki"]), PATHS)
FOLDERS = TEXTS.filter(str.isprintable).map("mail:a/{}".format)
MAILBOXES = st.sampled_from(["mail:support", "mail:a@b.example"]) | FOLDERS
LISTINGS = st.sampled_from([None, "issues", "pulls", "releases", "prereleases"])
ADDRESSES = st.sampled_from(["Ada@example.com", "o'neil+x@b.example"])
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, True, 0, -7, 2.5, 10**20, "", "2.10", "${new}", "C:\\new", 'x{a="b"}', "a, b=c)"]),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(TEXTS, values, max_size=2),
    max_leaves=3,
)
CALLS = st.builds(
    ToolSource,
    NAMES.filter(lambda name: name != "x."),
    st.sampled_from(["page", "git_log", "a.b-c", "every"]),
    st.dictionaries(st.sampled_from(["q", "$filter", "a.b", "when"]), VALUES, max_size=2),
)
CLAUSE_FIELDS = dict(
    select=st.none() | TEXTS,
    whole_page=st.booleans(),
    ignore=st.lists(TEXTS, max_size=2),
    **dict.fromkeys(
        ("links", "edits", "new_only", "all_pages", "browser", "once", "until_closed", "digest"), st.booleans()
    ),
    **dict.fromkeys(("labels", "senders", "subjects"), st.just(()) | WORDS),
    rule=st.none() | TEXTS.filter(str.strip),
    by=st.none() | TEXTS,
    where=st.none() | WHERES,
    show=st.lists(TEXTS, max_size=3, unique=True),
    using=st.none() | NAMES,
    condition=st.none() | CONDITIONS,
    schedule=SCHEDULES,
    zone=st.sampled_from(["UTC", "Europe/Berlin", "EST", "CET", "Etc/GMT+5", "America/Argentina/Salta", "US/Eastern"]),
    until=st.none() | st.datetimes(datetime(2028, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    ping=st.lists(st.sampled_from(["U01", "W02", "S01", "here", "channel"]), max_size=3),
    name=st.none() | TEXTS,
    then=st.sampled_from([None, AllowedAction(action="post", connection="slack", target="C02")])
    | CALLS.map(lambda call: AllowedAction(action="call", **vars(call)))
    | st.builds(AllowedAction, action=st.just("call"), connection=NAMES)
    | st.builds(AllowedAction, action=st.just("email"), connection=NAMES, target=ADDRESSES)
    | st.builds(
        AllowedAction, action=st.sampled_from(MODEL_WRITTEN_ACTIONS), connection=NAMES, target=st.none() | TEXTS
    ),
)
SPECS = st.builds(Spec, source=URLS | MAILBOXES | CALLS.map(str), **CLAUSE_FIELDS) | st.builds(
    Spec, source=st.sampled_from(["github:a/next.js", "github:a/b#7"]), listing=LISTINGS, **CLAUSE_FIELDS
)
SPECS = SPECS.map(lambda spec: spec.model_copy(update={"whole_page": spec.whole_page and not spec.select}))
SPECS = SPECS.map(lambda spec: spec.model_copy(update={"using": None}) if spec.reads_tool else spec)
ALTERNATIVES = [
    ['select "ul > li"', 'select "a.io #jobs"'],
    ['ignore "R&D"'],
    ["with links", "with edits", "new only"],
    ['by "id"', "in browser", "using portal"],
    ["all pages"],
    ["when below 1.299,00 €", "when drops", 'when contains "a" or "b" but not "c"', "when down", 'when not "ok"'],
    ['if "it matters"'],
    ['label "bug" or "p1"', 'tagged "bot"'],
    ['subject "Invoice"', 'titled "a" or "b"'],
    ["every 10m", "every weekday at 9am", 'cron "0 9 * * 1"', "adaptive 1m to 1d", "mondays 7 uhr", "daily"],
    ["america/chicago", "utc", "tokyo time"],
    ["once"],
    ["until 3 feb", "for 3 days", "until friday", "until tomorrow 9am"],
    ["in #incidents", "in dm", "in digest"],
    ["ping @ada @oncall"],
    ['named "Printer"'],
    ["then call shop", "then post in #jobs", "then reply"],
]
CLAUSES = st.tuples(*(st.sampled_from([None, *spellings]) for spellings in ALTERNATIVES)).map(
    lambda choices: list(filter(None, choices))
)
VOCABULARY = sorted({word for spellings in ALTERNATIVES for spelling in spellings for word in spelling.split()})
VOCABULARY += (
    'where show is in ( ) not or and added tool:a/b( call a/b(x= y= [ ] { } : ${new} \\ud800 "\\ud800")'.split()
)
VOCABULARY += "from @b.example moves to -> overdue prereleases no rc's <http://a|b|c> mail:a/".split()
VOCABULARY += "< != for at least 0 99999999999 31.02. 13/13 9999-12-31 0000-01-01T00:00Z 24:00 utc+99 timezone".split()
VOCABULARY += (
    '<#C01|> <#x> <@> <!subteam^S01> <http://|> http://[ http://xn--a.com a.com: $" ² ٣ İ ſ mon-sun 0x'.split()
)


def action_target(then):
    return None if then.action in MODEL_WRITTEN_ACTIONS else then.target or then.connection


def test_the_round_trip_covers_every_field():
    assert {"source", "listing", *CLAUSE_FIELDS} == set(Spec.model_fields) - {"contract"}  # derived from `then`


@settings(max_examples=200)
@given(SPECS, st.sampled_from([None, "C01", "#later", "me"]), st.booleans())
def test_a_written_watch_parses_back_to_itself(spec, channel, escaped):
    text = format_sentence(spec, channel)
    sentence = parse_sentence(text, NOW, "Asia/Tokyo", escaped=escaped)
    assert Spec(source=sentence.sources[0], then=spec.then, **sentence.clauses) == spec
    then = spec.then
    call = ToolSource(then.connection, then.tool, then.arguments) if then and then.tool else None
    action = then and ActionClause(then.action, action_target(then), call)
    assert len(sentence.sources) == 1
    assert sentence.channel == channel
    assert sentence.act == action
    assert text.splitlines() == [text]


@pytest.mark.parametrize(("select", "ignore"), [("a(", "]"), (",", ","), ("<http://a", ">")])
def test_one_written_quotation_does_not_run_into_the_next(select, ignore):
    spec = Spec(source="https://a.com", select=select, ignore=(ignore,))
    assert Spec(source=spec.source, **parse_sentence(format_sentence(spec), NOW, ZONE).clauses) == spec


def test_a_written_watch_reads_plainly():
    clauses = parse_typed("a.com select 'a[b=\"c\"] > p' below 1.299 € weekdays 9am ping @ada for 2 days").clauses
    assert format_sentence(Spec(source="https://a.com", zone=ZONE, **clauses), "C01") == (
        'https://a.com select "a[b="c"] > p" when below 1299 EUR every weekday at 09:00 Europe/Berlin '
        "until 2027-01-20T10:10:00+01:00 in <#C01> ping <@U01>"
    )


@settings(max_examples=200)
@given(CLAUSES, st.randoms())
def test_order_and_mangling_make_no_difference(clauses, random):
    def mangled(clause):
        opening, closing = random.choice(['""', "„“", "“”", "‘’", "«»", "''", "``"])
        case = random.choice([str.upper, str.title, str])
        space = random.choice([" ", "\u00a0", "  "])
        parts = enumerate(clause.split('"'))
        return "".join(
            opening + part + closing if index % 2 else case(part).replace(" ", space) for index, part in parts
        )

    text = "Shop.Example.com/p"
    for clause in random.sample(clauses, len(clauses)):
        text += random.choice([" ", ", ", " and ", " —", " --", "\n", " please ", " – "]) + mangled(clause)
    assert parse_typed(text + random.choice(["", ".", " "])) == parse_typed(
        " ".join(["https://shop.example.com/p", *clauses])
    )


@settings(max_examples=300)
@given(st.text(st.characters()) | st.lists(st.sampled_from(VOCABULARY) | PIECES, max_size=8).map(" ".join))
def test_any_text_gives_a_valid_watch_or_a_user_error(text):
    for escaped in (True, False):
        with suppress(UserError):
            sentence = parse_sentence(f"a.com {text}", NOW, ZONE, escaped=escaped)
            fields = {key: value for key, value in sentence.clauses.items() if key in Spec.model_fields}
            assert Spec(source=sentence.sources[0], **fields).source == "https://a.com"
    with suppress(UserError):
        parse_edit(text, NOW, ZONE)
    with suppress(UserError):
        assert parse_datetime(text, NOW, ZONE) > NOW
    with suppress(UserError):
        parse_schedule(text, ZONE)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["a=", "b: ", "{", "}", ":", "1", "\\u", "d800", '$"']) | PIECES, max_size=10))
def test_any_arguments_give_a_source_that_can_be_stored_or_a_user_error(pieces):
    with suppress(UserError):
        source = parse_sentence(f"tool:a/b(q={''.join(pieces)})", NOW, ZONE).sources[0]
        assert "q" in parse_tool_source(Spec(source=source).source).arguments


@pytest.mark.parametrize("piece", ["[", "{a:", '"', "(", " ", "a ", "“", "\\", "[a,", "<", ","])
def test_long_repetitive_arguments_are_refused(piece):
    with pytest.raises(UserError):
        parse_sentence(f"tool:a/b(q={piece * (12_000 // len(piece))}", NOW, ZONE)


@pytest.mark.parametrize(
    "piece", ["x", "1", "a.", '"', '"a" or ', "<", "<#", "select '[", "a,", "1,", '$"\\', "1m", "@"]
)
def test_long_repetitive_input_is_refused(piece):
    with pytest.raises(UserError):
        parse_sentence(f"a.com every {piece * (12_000 // len(piece))}", NOW, ZONE)

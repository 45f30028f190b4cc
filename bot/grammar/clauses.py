"""All clauses except sources and conditions: the words that start each one, and the parser for the rest of it."""

import re
from collections.abc import Callable
from typing import Any, cast

from bot.grammar import datetimes, sources
from bot.grammar.datetimes import ParsedTime, read_datetime, read_duration
from bot.grammar.reader import CHANNEL, MENTION, QUOTED, TEXT_VALUE, TOOL, NoMatch, TokenReader, read_text_list
from bot.grammar.schedules import read_schedule
from bot.grammar.sentence import ActionClause, ActionVerb, SentenceBuilder
from shared.errors import UserError
from shared.reading.ignore_rules import to_exact_rule, to_part_rule
from shared.registry import integration_of
from shared.text import shorten
from shared.text.email_addresses import EMAIL_ADDRESS
from shared.watches import host_of

_WITH = "(?:only )?(?:with (?:the |an? )?)?"
_SENDER = rf"{QUOTED}|{EMAIL_ADDRESS}|@[\w-]+(?:\.[\w-]+)+"
# By Spec field: the pattern that starts the clause, and the pattern of its values.
_FILTERS = {
    "labels": (f"{_WITH}(?:labels?|labell?ed|tagged)(?: as| with| is)?", TEXT_VALUE),
    "senders": ("(?:only )?(?:from|sent by|senders?)", _SENDER),
    "subjects": (f"{_WITH}(?:subjects?|titled?)(?: contains| containing| is)?", TEXT_VALUE),
}

MAX_HOSTS = 19  # in addition to the board

ClauseParser = Callable[[TokenReader, SentenceBuilder], None]

_NOTIFY_ME = "(?:tell|notify|alert|message|warn) (?:me|us)|let (?:me|us) know"
_NO = "(?:no|without|remove(?: the)?)"
_UNIGNORE = f"unignore|stop ignoring|(?:do not|don'?t|no longer) ignore|{_NO} ignore"
_OF_A_LINE = "(?:(?:a|the|each|any|every) )?lines?"
_PART_BEFORE = (
    f"(?:(?:only|just) )?(?:the )?(?:parts?(?: of {_OF_A_LINE})?|words|phrases?)(?: (?:like|matching|that says))?"
    "|(?:only|just)(?: the text)?|inline|partly"
)
_PART_AFTER = f"(?:within|inside|in|as part of) {_OF_A_LINE}|inline|but (?:keep|not) the rest(?: of {_OF_A_LINE})?"
_CHANNEL_REFERENCE = rf"{CHANNEL}|#[^\W_][\w.-]*"
_PERSON = rf"{MENTION}|@[\w.-]+|me"
_PRERELEASES = "(?:pre-?releases?|pre releases|release candidates|rc'?s?|betas)"
_NAME = rf"{QUOTED}|[a-z0-9][a-z0-9_.-]*"

FILLER_WORDS = f"(?:then )?(?:{_NOTIFY_ME})|[,&-]|and|also|just|please|pls|thanks|thank you|/?watch|check(?:ing| it)?"
# Clauses without an argument: the pattern, and the fields that it sets.
FIXED_CLAUSES: dict[str, dict[str, Any]] = {
    "(?:with|including) links and edits|(?:with|including) edits and links": {"links": True, "edits": True},
    "(?:with|including|include)[ -]links": {"links": True},
    "(?:on |of |for )?(?:the )?(?:whole|entire|full)[ -]page": {"whole_page": True, "select": None},
    "(?:with|including|include) (?:the )?(?:menus?|footers?|banners?|sidebars?)": {"whole_page": True, "select": None},
    "(?:with|including|include)[ -]edits": {"edits": True},
    "new(?: items| ones| lines)?[ -]only|only new(?: items| ones| lines)?": {"new_only": True},
    "(?:in|with|using)[ -](?:an? |the )?browser|with javascript": {"browser": True},
    "(?:only )?once(?: only)?(?! (?:an?|per) )|(?:and )?then stop": {"once": True},
    "(?:until|'?till?) (?:it is |it'?s )?closed|(?:until|'?till?) it closes": {"until_closed": True},
    "(?:only )?(?:in|to|→) (?:my |the |a )?digest(?: only)?|digest only": {"digest": True},
    f"(?:(?:{_NOTIFY_ME}) )?(?:privately|(?:in|by|via|as|→) (?:an? |my )?(?:dms?|direct message))|dm me": {
        "channel": "me"
    },
    "(?:for )?(?:new )?issues": {"listing": "issues"},
    "(?:for )?(?:new )?(?:pulls|prs|pull requests)": {"listing": "pulls"},
    "(?:for )?(?:new )?releases": {"listing": "releases"},
    f"(?:with |including |include |(?:for )?(?:new )?){_PRERELEASES}": {"prereleases": True},
    f"(?:but )?(?:{_NO}|not|except) {_PRERELEASES}": {"prereleases": False},
    "(?:then )?draft (?:an? )?(?:reply|answer)": {"act": ActionClause("reply")},
    "(?:(?:on|of|from|across|with|read|show) )?(?:all(?: the| its)?[ -]pages|(?:every|each) page)": {"all_pages": True},
    f"(?:{_NO}|not) all pages|(?:only )?(?:the )?first page(?: only)?": {"all_pages": False},
    f"{_NO} where(?: clause)?": {"where": None},
    f"{_NO} show|show (?:everything|all(?: fields)?(?! pages ))": {"show": ()},
    f"{_NO} links": {"links": False},
    f"{_NO} edits": {"edits": False},
    "not new only": {"new_only": False},
    f"(?:{_NO}|not in) (?:a )?browser": {"browser": False},
    f"{_NO} select(?:or)?": {"select": None},
    "(?:not|no) (?:the )?(?:whole|entire|full) page|(?:only )?(?:the )?main content(?: only)?": {"whole_page": False},
    f"{_NO} (?:by|key)": {"by": None},
    f"{_NO} (?:using|connection)": {"using": None},
    f"{_NO} (?:condition|when)": {"condition": None},
    f"{_NO} (?:rule|if)": {"rule": None},
    f"{_NO} name": {"name": None},
    f"(?:{_NO}|not in) digest": {"digest": False},
    f"{_NO} (?:end|until)": {"until": None, "until_closed": False},
    "not once": {"once": False},
    "for ?ever|indefinitely": {"until": None, "until_closed": False, "once": False},
    f"then (?:do )?nothing|{_NO} (?:action|then)": {"act": ActionClause("nothing")},
}


def _read_filter(reader: TokenReader, builder: SentenceBuilder) -> None:
    """Read a filter on an integration's items: by label, sender or subject."""
    for key, (prefix, value_pattern) in _FILTERS.items():
        # Only an edit accepts `no label`. In a new watch, it could also mean the issues without a label.
        if builder.editing and reader.accept(f"(?:no|any|without|remove(?: the)?) (?:{prefix})"):
            return builder.set_clauses(**{key: ()})
        if reader.accept(prefix):
            return builder.set_clauses(**{key: tuple(read_text_list(reader, value_pattern))})
    raise NoMatch


def _read_hosts(reader: TokenReader, builder: SentenceBuilder) -> None:
    """Read the web hosts that the tasks of a Notion queue may read."""
    if reader.peek(TOOL):
        raise UserError("A task cannot read a tool. A watch can.")
    hosts = [_read_host(reader)]
    while host := reader.attempt(_read_host, "(?:(?:, and|and|or|,|&) )?"):
        hosts.append(host)
    builder.extend_clause("hosts", hosts)
    if len(set(builder.clauses["hosts"])) > MAX_HOSTS:
        raise UserError(f"That is too many hosts after `reading`: {MAX_HOSTS} at most.")


def _read_host(reader: TokenReader, separator: str = "") -> str:
    """Read one host, and return its root URL."""
    text = reader.expect_token(rf"{separator}(?:{QUOTED}|[^\x01-\x03 ]+)").text
    if not (url := sources.normalise_source(text)).startswith("http") and separator:
        raise NoMatch
    root = f"{url.partition(':')[0]}://{host_of(url)}"
    if integration_of(url) or url.rstrip("/") != root:
        raise UserError(f"`reading` takes whole web hosts, such as example.com, and not “{shorten(text, 80)}”.")
    return f"{root}/"


def _text_clause(key: str, pattern: str = QUOTED) -> ClauseParser:
    """Return a parser that stores one token's text under `key`."""
    return lambda reader, builder: builder.set_clauses(**{key: reader.expect_token(pattern).text})


def _read_ignore_rules(reader: TokenReader) -> list[str]:
    exactly = reader.accept("exactly")
    is_part = not exactly and reader.accept(_PART_BEFORE)
    rules = read_text_list(reader, QUOTED, "and|or|, and|, or")
    if not exactly and (reader.accept(_PART_AFTER) or is_part):
        if not all(rule.strip("* ") for rule in rules):
            raise UserError('`ignore part` needs some fixed text, as in `ignore part "viewed * times"`.')
        return list(map(to_part_rule, rules))
    return [to_exact_rule(rule) if exactly and rule else rule for rule in rules]


def _read_connection(reader: TokenReader) -> str:
    token = reader.expect_token(_NAME)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", token.text):
        raise UserError(f"There is no connection “{shorten(token.text, 80)}”.")
    return token.text if token.kind == "quoted" else token.text.lower()


def _read_channel(reader: TokenReader) -> str:
    token = reader.expect_token(_CHANNEL_REFERENCE)
    if token.kind == "channel" and not re.fullmatch(r"[CGDUW][A-Z0-9_]{1,30}", token.text):
        raise UserError(f"“{shorten(token.text, 80)}” is not a channel. Pick it from Slack's list as you type.")
    return token.text if token.kind == "channel" else token.text.lower()


def _read_ping(reader: TokenReader, builder: SentenceBuilder) -> None:
    people = [reader.expect_token(f"{_PERSON}|here|channel")]
    next_person = f"(?:(?:, and|and|,|&) )?(?:{_PERSON})"
    while reader.peek(next_person):
        people.append(reader.expect_token(next_person))
    for person in people:
        name = person.text if person.kind == "mention" else person.text.lower().removeprefix("@")
        if person.text.lower() == "me" and builder.user:
            name = builder.user
        if not re.fullmatch(r"[UWS][A-Z0-9_]{1,30}|here|channel", name):
            raise UserError(
                f"I cannot ping “{shorten(person.text, 80)}”. "
                "Pick a person or group from Slack's list as you type the @, or use @here or @channel."
            )
        builder.extend_clause("ping", [name])


def _read_action(reader: TokenReader, builder: SentenceBuilder) -> None:
    if reader.accept("call"):
        if reader.peek(TOOL):
            return _read_tool_call(reader, builder)
        action = ActionClause("call", _read_connection(reader))
    elif reader.accept("post(?: it)?(?: (?:in|to|into|on))?"):
        action = ActionClause("post", _read_channel(reader))
    elif reader.accept("(?:send (?:an? )?)?(?:e-?)?mail(?: it)?(?: to)?"):
        action = ActionClause("email", reader.expect_token(EMAIL_ADDRESS).text)
    else:
        action = ActionClause(cast(ActionVerb, reader.expect("(reply|comment|update|run)(?: it)?")[1]))
    return builder.set_clauses(act=action)


def _read_tool_call(reader: TokenReader, builder: SentenceBuilder) -> None:
    call = reader.expect_token(TOOL).call
    assert call
    builder.set_clauses(act=ActionClause("call", call.connection, call))


def _read_end_duration(reader: TokenReader, builder: SentenceBuilder) -> None:
    start = reader.position
    seconds = read_duration(reader)
    builder.end_times.append(ParsedTime(reader.typed_text(start), seconds=seconds))


def _read_zone_clause(reader: TokenReader, builder: SentenceBuilder) -> None:
    start = reader.position
    name, unambiguous = datetimes.read_timezone(reader)
    builder.set_clauses(zone=name)
    if not unambiguous:
        builder.city_span = start, reader.position


# Pairs of a prefix pattern and the parser for what follows it. The first match wins. With an empty prefix, the parser
# reads the whole clause.
CLAUSE_PARSERS: list[tuple[str, ClauseParser]] = [
    ("select(?:or)?|css|xpath", _text_clause("select", r"\x01|[^\x01-\x03 ,<>=→-]\S*")),
    ("(?:but )?ignor(?:e|ing)", lambda reader, builder: builder.extend_clause("ignore", _read_ignore_rules(reader))),
    (_UNIGNORE, lambda reader, builder: builder.extend_clause("unignore", _read_ignore_rules(reader))),
    (f"{_NO} ignores?|unignore(?: all)?|ignore nothing", lambda _, builder: builder.extend_clause("ignore", [])),
    ("(?:keyed )?by", _text_clause("by")),
    ("using(?: (?:the )?connection)?", lambda reader, builder: builder.set_clauses(using=_read_connection(reader))),
    ("", _read_filter),
    ("reading|(?:may|can) read", _read_hosts),
    (f"{_NO} reading", lambda _, builder: builder.extend_clause("hosts", [])),
    ("(?:only )?if", _text_clause("rule")),
    ("named?|called|call it|rename(?: to)?", _text_clause("name", rf"{QUOTED}|\w[\w.+'-]*")),
    (
        "for (?:at least|more than|longer than|over)",
        lambda reader, builder: builder.set_clauses(lasting=read_duration(reader)),
    ),
    ("for(?: the next)?|(?:give up|stop|end|expires?) (?:after|in)", _read_end_duration),
    (
        "until|'?till?|(?:give up|stop|ends?|ending) (?:on|at)",
        lambda reader, builder: builder.end_times.append(read_datetime(reader)),
    ),
    (
        "(?:(?:post|send|report)(?: it)? )?(?:in|to|into|→)",
        lambda reader, builder: builder.set_clauses(channel=_read_channel(reader)),
    ),
    (f"(?:then )?(?:ping(?:ing)?|cc|mention|tag|(?:notify|tell|alert)(?= [{MENTION}@]))", _read_ping),
    (f"{_NO} (?:pings?|mentions?)|ping (?:nobody|no one)", lambda _, builder: builder.extend_clause("ping", [])),
    ("then", _read_action),
    ("call", _read_tool_call),
    ("", lambda reader, builder: builder.set_clauses(schedule=read_schedule(reader))),
    ("", _read_zone_clause),
]

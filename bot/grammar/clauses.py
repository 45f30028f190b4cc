"""Every clause but sources and conditions: the words that begin it, and how the rest is read.

The web hosts that a queue's tasks may read.

Which of a service's items count: by label, sender or subject.
"""

import re
from collections.abc import Callable
from typing import Any, cast

from bot.grammar import datetimes, sources
from bot.grammar.datetimes import ParsedTime, read_datetime, read_duration
from bot.grammar.reader import CHANNEL, MENTION, QUOTED, TEXT_VALUE, NoMatch, TokenReader, read_text_list
from bot.grammar.schedules import read_schedule
from bot.grammar.sentence import ActionClause, ActionVerb, SentenceBuilder
from shared.errors import UserError
from shared.reading.ignore_rules import to_exact_rule
from shared.registry import integration_of
from shared.text import shorten
from shared.text.email_addresses import EMAIL_ADDRESS
from shared.watches import host_of

_WITH = "(?:only )?(?:with (?:the |an? )?)?"
_SENDER = rf"{QUOTED}|{EMAIL_ADDRESS}|@[\w-]+(?:\.[\w-]+)+"
_FILTERS = {  # a Spec's field: the words that begin its clause, and what may follow them
    "labels": (f"{_WITH}(?:labels?|labell?ed|tagged)(?: as| with| is)?", TEXT_VALUE),
    "senders": ("(?:only )?(?:from|sent by|senders?)", _SENDER),
    "subjects": (f"{_WITH}(?:subjects?|titled?)(?: contains| containing| is)?", TEXT_VALUE),
}


def _read_filter(reader: TokenReader, draft: SentenceBuilder) -> None:
    for key, (beginning, value) in _FILTERS.items():
        # In a new watch, `no label` could as well ask for the issues that have none.
        if draft.editing and reader.accept(f"(?:no|any|without|remove(?: the)?) (?:{beginning})"):
            return draft.set_clauses(**{key: ()})
        if reader.accept(beginning):
            return draft.set_clauses(**{key: tuple(read_text_list(reader, value))})
    raise NoMatch


MAX_HOSTS = 19  # beside the board


def _read_hosts(reader: TokenReader, draft: SentenceBuilder) -> None:
    found = [_read_host(reader)]
    while more := reader.attempt(_read_host, "(?:(?:, and|and|or|,|&) )?"):
        found.append(more)
    draft.extend_clause("hosts", found)
    if len(set(draft.clauses["hosts"])) > MAX_HOSTS:
        raise UserError(f"That is too many hosts after `reading`: {MAX_HOSTS} at most.")


def _read_host(reader: TokenReader, joiner: str = "") -> str:
    """As its root URL."""
    text = reader.expect_token(rf"{joiner}(?:{QUOTED}|[^\x01-\x03 ]+)").text
    if not (url := sources.normalise_source(text)).startswith("http") and joiner:
        raise NoMatch
    root = f"{url.partition(':')[0]}://{host_of(url)}"
    if integration_of(url) or url.rstrip("/") != root:
        raise UserError(f"`reading` takes whole web hosts, such as example.com, and not “{shorten(text, 80)}”.")
    return f"{root}/"


ClauseParser = Callable[[TokenReader, SentenceBuilder], None]

_NOTIFY_ME = "(?:tell|notify|alert|message|warn) (?:me|us)|let (?:me|us) know"
_NO = "(?:no|without|remove(?: the)?)"
_UNIGNORE = f"unignore|stop ignoring|(?:do not|don'?t|no longer) ignore|{_NO} ignore"
_CHANNEL_REFERENCE = rf"{CHANNEL}|#[^\W_][\w.-]*"
_PERSON = rf"{MENTION}|@[\w.-]+|me"
_PRERELEASES = "(?:pre-?releases?|pre releases|release candidates|rc'?s?|betas)"
_NAME = rf"{QUOTED}|[a-z0-9][a-z0-9_.-]*"

FILLER_WORDS = f"(?:then )?(?:{_NOTIFY_ME})|[,&-]|and|also|just|please|pls|thanks|thank you|/?watch|check(?:ing| it)?"
FIXED_CLAUSES: dict[str, dict[str, Any]] = {
    "(?:with|including) links and edits|(?:with|including) edits and links": {"links": True, "edits": True},
    "(?:with|including|include)[ -]links": {"links": True},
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
    f"{_NO} links": {"links": False},
    f"{_NO} edits": {"edits": False},
    "not new only": {"new_only": False},
    f"(?:{_NO}|not in) (?:a )?browser": {"browser": False},
    f"{_NO} select(?:or)?|whole page": {"select": None},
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


def _text_clause(key: str, pattern: str = QUOTED) -> ClauseParser:
    return lambda reader, draft: draft.set_clauses(**{key: reader.expect_token(pattern).text})


def _read_ignore_rules(reader: TokenReader) -> list[str]:
    exactly = reader.accept("exactly")
    rules = read_text_list(reader, QUOTED, "and|or|, and|, or")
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


def _read_ping(reader: TokenReader, draft: SentenceBuilder) -> None:
    people = [reader.expect_token(f"{_PERSON}|here|channel")]
    while reader.peek(more := f"(?:(?:, and|and|,|&) )?(?:{_PERSON})"):
        people.append(reader.expect_token(more))
    for person in people:
        name = person.text if person.kind == "mention" else person.text.lower().removeprefix("@")
        if person.text.lower() == "me" and draft.user:
            name = draft.user
        if not re.fullmatch(r"[UWS][A-Z0-9_]{1,30}|here|channel", name):
            raise UserError(
                f"I cannot ping “{shorten(person.text, 80)}”. "
                "Pick a person or group from Slack's list as you type the @, or use @here or @channel."
            )
        draft.extend_clause("ping", [name])


def _read_action(reader: TokenReader, draft: SentenceBuilder) -> None:
    if reader.accept("call"):
        act = ActionClause("call", _read_connection(reader))
    elif reader.accept("post(?: it)?(?: (?:in|to|into|on))?"):
        act = ActionClause("post", _read_channel(reader))
    elif reader.accept("(?:send (?:an? )?)?(?:e-?)?mail(?: it)?(?: to)?"):
        act = ActionClause("email", reader.expect_token(EMAIL_ADDRESS).text)
    else:
        act = ActionClause(cast(ActionVerb, reader.expect("(reply|comment|update|run)(?: it)?")[1]))
    draft.set_clauses(act=act)


def _read_end_duration(reader: TokenReader, draft: SentenceBuilder) -> None:
    start = reader.position
    seconds = read_duration(reader)
    draft.end_times.append(ParsedTime(reader.typed_text(start), seconds=seconds))


def _read_zone_clause(reader: TokenReader, draft: SentenceBuilder) -> None:
    start = reader.position
    name, sure = datetimes.read_timezone(reader)
    draft.set_clauses(zone=name)
    if not sure:
        draft.city_span = start, reader.position


# The first that fits is taken. An empty beginning leaves all the words to the clause.
CLAUSE_PARSERS: list[tuple[str, ClauseParser]] = [
    ("select(?:or)?|css|xpath", _text_clause("select", r"\x01|[^\x01-\x03 ,<>=→-]\S*")),
    ("(?:but )?ignor(?:e|ing)", lambda reader, draft: draft.extend_clause("ignore", _read_ignore_rules(reader))),
    (_UNIGNORE, lambda reader, draft: draft.extend_clause("unignore", _read_ignore_rules(reader))),
    (f"{_NO} ignores?|unignore(?: all)?|ignore nothing", lambda _, draft: draft.extend_clause("ignore", [])),
    ("(?:keyed )?by", _text_clause("by")),
    ("using(?: (?:the )?connection)?", lambda reader, draft: draft.set_clauses(using=_read_connection(reader))),
    ("", _read_filter),
    ("reading|(?:may|can) read", _read_hosts),
    (f"{_NO} reading", lambda _, draft: draft.extend_clause("hosts", [])),
    ("(?:only )?if", _text_clause("rule")),
    ("named?|called|call it|rename(?: to)?", _text_clause("name", rf"{QUOTED}|\w[\w.+'-]*")),
    (
        "for (?:at least|more than|longer than|over)",
        lambda reader, draft: draft.set_clauses(lasting=read_duration(reader)),
    ),
    ("for(?: the next)?|(?:give up|stop|end|expires?) (?:after|in)", _read_end_duration),
    (
        "until|'?till?|(?:give up|stop|ends?|ending) (?:on|at)",
        lambda reader, draft: draft.end_times.append(read_datetime(reader)),
    ),
    (
        "(?:(?:post|send|report)(?: it)? )?(?:in|to|into|→)",
        lambda reader, draft: draft.set_clauses(channel=_read_channel(reader)),
    ),
    (f"(?:then )?(?:ping(?:ing)?|cc|mention|tag|(?:notify|tell|alert)(?= [{MENTION}@]))", _read_ping),
    (f"{_NO} (?:pings?|mentions?)|ping (?:nobody|no one)", lambda _, draft: draft.extend_clause("ping", [])),
    ("then", _read_action),
    ("", lambda reader, draft: draft.set_clauses(schedule=read_schedule(reader))),
    ("", _read_zone_clause),
]

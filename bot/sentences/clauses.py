"""Every clause but sources and conditions: the words that begin it, and how the rest is read."""

import re
from collections.abc import Callable
from typing import Any, cast

from bot.sentences import zones
from bot.sentences.filters import filters
from bot.sentences.hosts import hosts
from bot.sentences.moments import Moment, moment
from bot.sentences.reader import CHANNEL, MENTION, QUOTED, Reader
from bot.sentences.rhythms import schedule
from bot.sentences.sentence import Act, Draft, Verb
from bot.sentences.sources import ADDRESS
from bot.sentences.spans import span
from bot.sentences.texts import texts
from shared.errors import Problem
from shared.ignore_rules import exact
from shared.text import shorten

Clause = Callable[[Reader, Draft], None]

_TELL = "(?:tell|notify|alert|message|warn) (?:me|us)|let (?:me|us) know"
_NO = "(?:no|without|remove(?: the)?)"
_UNIGNORE = f"unignore|stop ignoring|(?:do not|don'?t|no longer) ignore|{_NO} ignore"
_PLACE = rf"{CHANNEL}|#[^\W_][\w.-]*"
_PERSON = rf"{MENTION}|@[\w.-]+|me"
_EARLY = "(?:pre-?releases?|pre releases|release candidates|rc'?s?|betas)"
_NAME = rf"{QUOTED}|[a-z0-9][a-z0-9_.-]*"

FILLER = f"(?:then )?(?:{_TELL})|[,&-]|and|also|just|please|pls|thanks|thank you|/?watch|check(?:ing| it)?"
FIXED: dict[str, dict[str, Any]] = {
    "(?:with|including) links and edits|(?:with|including) edits and links": {"links": True, "edits": True},
    "(?:with|including|include)[ -]links": {"links": True},
    "(?:with|including|include)[ -]edits": {"edits": True},
    "new(?: items| ones| lines)?[ -]only|only new(?: items| ones| lines)?": {"new_only": True},
    "(?:in|with|using)[ -](?:an? |the )?browser|with javascript": {"browser": True},
    "(?:only )?once(?: only)?(?! (?:an?|per) )|(?:and )?then stop": {"once": True},
    "(?:until|'?till?) (?:it is |it'?s )?closed|(?:until|'?till?) it closes": {"until_closed": True},
    "(?:only )?(?:in|to|→) (?:my |the |a )?digest(?: only)?|digest only": {"digest": True},
    f"(?:(?:{_TELL}) )?(?:privately|(?:in|by|via|as|→) (?:an? |my )?(?:dms?|direct message))|dm me": {"channel": "me"},
    "(?:for )?(?:new )?issues": {"listing": "issues"},
    "(?:for )?(?:new )?(?:pulls|prs|pull requests)": {"listing": "pulls"},
    "(?:for )?(?:new )?releases": {"listing": "releases"},
    f"(?:with |including |include |(?:for )?(?:new )?){_EARLY}": {"prereleases": True},
    f"(?:but )?(?:{_NO}|not|except) {_EARLY}": {"prereleases": False},
    "(?:then )?draft (?:an? )?(?:reply|answer)": {"act": Act("reply")},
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
    f"then (?:do )?nothing|{_NO} (?:action|then)": {"act": Act("nothing")},
}


def _text(key: str, pattern: str = QUOTED) -> Clause:
    return lambda reader, draft: draft.say(**{key: reader.token(pattern).text})


def _rules(reader: Reader) -> list[str]:
    exactly = reader.take("exactly")
    rules = texts(reader, QUOTED, "and|or|, and|, or")
    return [exact(rule) if exactly and rule else rule for rule in rules]


def _connection(reader: Reader) -> str:
    token = reader.token(_NAME)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", token.text):
        raise Problem(f"There is no connection “{shorten(token.text, 80)}”.")
    return token.text if token.kind == "quoted" else token.text.lower()


def _channel(reader: Reader) -> str:
    token = reader.token(_PLACE)
    if token.kind == "channel" and not re.fullmatch(r"[CGDUW][A-Z0-9_]{1,30}", token.text):
        raise Problem(f"“{shorten(token.text, 80)}” is not a channel. Pick it from Slack's list as you type.")
    return token.text if token.kind == "channel" else token.text.lower()


def _ping(reader: Reader, draft: Draft) -> None:
    people = [reader.token(f"{_PERSON}|here|channel")]
    while reader.sees(more := f"(?:(?:, and|and|,|&) )?(?:{_PERSON})"):
        people.append(reader.token(more))
    for person in people:
        name = person.text if person.kind == "mention" else person.text.lower().removeprefix("@")
        if person.text.lower() == "me" and draft.user:
            name = draft.user
        if not re.fullmatch(r"[UWS][A-Z0-9_]{1,30}|here|channel", name):
            raise Problem(
                f"I cannot ping “{shorten(person.text, 80)}”. "
                "Pick a person or group from Slack's list as you type the @, or use @here or @channel."
            )
        draft.add("ping", [name])


def _act(reader: Reader, draft: Draft) -> None:
    if reader.take("call"):
        act = Act("call", _connection(reader))
    elif reader.take("post(?: it)?(?: (?:in|to|into|on))?"):
        act = Act("post", _channel(reader))
    elif reader.take("(?:send (?:an? )?)?(?:e-?)?mail(?: it)?(?: to)?"):
        act = Act("email", reader.token(ADDRESS).text)
    else:
        act = Act(cast(Verb, reader.need("(reply|comment|update|run)(?: it)?")[1]))
    draft.say(act=act)


def _ends_after(reader: Reader, draft: Draft) -> None:
    start = reader.at
    seconds = span(reader)
    draft.ends.append(Moment(reader.typed(start), seconds=seconds))


def _zone(reader: Reader, draft: Draft) -> None:
    start = reader.at
    name, sure = zones.zone(reader)
    draft.say(zone=name)
    if not sure:
        draft.place = start, reader.at


# The first that fits is taken. An empty beginning leaves all the words to the clause.
OPEN: list[tuple[str, Clause]] = [
    ("select(?:or)?|css|xpath", _text("select", r"\x01|[^\x01-\x03 ,<>=→-]\S*")),
    ("(?:but )?ignor(?:e|ing)", lambda reader, draft: draft.add("ignore", _rules(reader))),
    (_UNIGNORE, lambda reader, draft: draft.add("unignore", _rules(reader))),
    (f"{_NO} ignores?|unignore(?: all)?|ignore nothing", lambda _, draft: draft.add("ignore", [])),
    ("(?:keyed )?by", _text("by")),
    ("using(?: (?:the )?connection)?", lambda reader, draft: draft.say(using=_connection(reader))),
    ("", filters),
    ("reading|(?:may|can) read", hosts),
    (f"{_NO} reading", lambda _, draft: draft.add("hosts", [])),
    ("(?:only )?if", _text("rule")),
    ("named?|called|call it|rename(?: to)?", _text("name", rf"{QUOTED}|\w[\w.+'-]*")),
    ("for (?:at least|more than|longer than|over)", lambda reader, draft: draft.say(lasting=span(reader))),
    ("for(?: the next)?|(?:give up|stop|end|expires?) (?:after|in)", _ends_after),
    ("until|'?till?|(?:give up|stop|ends?|ending) (?:on|at)", lambda reader, draft: draft.ends.append(moment(reader))),
    ("(?:(?:post|send|report)(?: it)? )?(?:in|to|into|→)", lambda reader, draft: draft.say(channel=_channel(reader))),
    (f"(?:then )?(?:ping(?:ing)?|cc|mention|tag|(?:notify|tell|alert)(?= [{MENTION}@]))", _ping),
    (f"{_NO} (?:pings?|mentions?)|ping (?:nobody|no one)", lambda _, draft: draft.add("ping", [])),
    ("then", _act),
    ("", lambda reader, draft: draft.say(schedule=schedule(reader))),
    ("", _zone),
]

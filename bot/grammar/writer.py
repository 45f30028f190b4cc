"""Write a watch's Spec as the sentence that would create it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from zoneinfo import ZoneInfo

from pydantic import JsonValue

from bot.grammar.parser import parse_schedule
from bot.grammar.tokens import Token, tokenize
from shared.errors import UserError
from shared.reading.ignore_rules import is_exact_rule, is_part_rule, rule_text
from shared.reading.separators import format_number
from shared.schedules import CalendarSchedule, Schedule, format_duration
from shared.tools.sources import parse_tool_source
from shared.values import is_user_id
from shared.watches import TOOL_SCHEME, AllowedAction, Condition, Spec
from shared.where import FieldTest, Where

_FLAGS = {
    "whole_page": "whole page",
    "links": "with links",
    "edits": "with edits",
    "new_only": "new only",
    "all_pages": "all pages",
    "browser": "in browser",
}
_FILTERS = {"labels": "label", "senders": "from", "subjects": "subject"}
_RESERVED_NAMES = ("browser", "connection", "the", "a", "an", "it")  # unquoted, these would be read as keywords
_MARKUP = re.compile(r"&(?=amp;|lt;|gt;)|<(?=\S)")


def format_sentence(spec: Spec, channel: str | None = None) -> str:
    """Return one line that parses back to `spec`, whether it is read as Slack text or from a file."""
    return " ".join(_format_clauses(spec, channel))


def format_redacted_sentence(spec: Spec, channel: str | None = None) -> str:
    """Return the sentence for display, with the secrets in its URL masked."""
    return format_sentence(spec.model_copy(update={"source": spec.masked_source, "name": spec.masked_name}), channel)


def format_ignore_rule(rule: str) -> str:
    """Return a rule as it is written after `ignore` or `unignore`."""
    if is_part_rule(rule):
        return f"part {quote_text(rule_text(rule))}"
    return f"exactly {quote_text(rule_text(rule))}" if is_exact_rule(rule) else quote_text(rule)


def format_source(source: str) -> str:
    if source.startswith(TOOL_SCHEME):
        call = parse_tool_source(source)
        return f"{TOOL_SCHEME}{call.title}{_format_arguments(call.arguments)}"
    return source if _tokenizes_as(source, [Token("word", source)]) else quote_text(source)


def _format_clauses(spec: Spec, channel: str | None) -> Iterator[str]:
    yield format_source(spec.source)
    if spec.listing:
        yield spec.listing
    # Before the condition, since `from` after `when moves` names a column.
    yield from (f"{word} {_join_with_or(getattr(spec, key))}" for key, word in _FILTERS.items() if getattr(spec, key))
    if spec.select:
        yield f"select {quote_text(spec.select, after='select')}"
    yield from (f"ignore {format_ignore_rule(rule)}" for rule in spec.ignore)
    yield from (words for flag, words in _FLAGS.items() if getattr(spec, flag))
    if spec.by:
        yield f"by {quote_text(spec.by)}"
    if spec.using and not spec.reads_tool:
        yield f"using {_format_connection(spec.using)}"
    if spec.where:
        yield f"where {_format_where(spec.where)}"
    if spec.show:
        yield f"show {', '.join(map(quote_text, spec.show))}"
    if spec.condition:
        yield from format_condition(spec.condition)
    if spec.rule:
        yield f"if {quote_text(spec.rule)}"
    yield _format_schedule(spec.schedule)
    yield spec.zone if "/" in spec.zone or spec.zone == "UTC" else f'timezone "{spec.zone}"'
    if spec.once:
        yield "once"
    if spec.until:
        yield f"until {spec.until.astimezone(ZoneInfo(spec.zone)).isoformat()}"
    if spec.until_closed:
        yield "until closed"
    if spec.digest:
        yield "in digest"
    if channel:
        yield "in dm" if channel == "me" or is_user_id(channel) else f"in {_format_channel(channel)}"
    if spec.ping:
        yield f"ping {' '.join(map(_format_mention, spec.ping))}"
    if spec.name:
        yield f"named {quote_text(spec.name)}"
    if spec.then:
        yield f"then {_format_action(spec.then)}"
    if spec.contract and (hosts := [allowed.source for allowed in spec.contract.reads if not allowed.using]):
        yield f"reading {', '.join(hosts)}"


def _format_where(where: Where) -> str:
    return " or ".join(" and ".join(map(_format_test, group)) for group in where.groups)


def _format_test(test: FieldTest) -> str:
    """Quote every field and every text, so that neither is taken for a keyword."""
    values = (value if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) else quote_text(value) for value in test.values)
    return f"{quote_text(test.path)} {test.wording} {' or '.join(values)}".rstrip()


def _format_arguments(arguments: Mapping[str, JsonValue]) -> str:
    pairs = ", ".join(f"{name}={format_value(value)}" for name, value in arguments.items())
    return f"({pairs})" if pairs else ""


def format_value(value: JsonValue) -> str:
    """Write the value of a tool's argument."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{format_value(key)}: {format_value(part)}' for key, part in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    if value.isprintable() and "\\" not in value and not _MARKUP.search(value):
        for mark in "\"'":
            if mark not in value:
                return f"{mark}{value}{mark}"
    return _quote_exactly(value)


def _format_action(then: AllowedAction) -> str:
    if then.tool:
        return f"call {then.connection}/{then.tool}{_format_arguments(then.arguments)}"
    arguments = {
        "call": f" {_format_connection(then.connection)}",
        "post": f" in <#{then.target}>",
        "email": f" {then.target}",
    }
    return then.action + arguments.get(then.action, "")


def format_condition(condition: Condition) -> Iterator[str]:
    yield f"when {condition.test}"
    if condition.origin:
        yield f"from {quote_text(condition.origin)}"
    if condition.words:
        values = _join_with_or(condition.words)
        yield f"to {values}" if condition.test == "moves" else values
    if condition.number is not None:
        number = condition.ambiguous_number or format_number(condition.number)
        words = ("below" if condition.test == "drops" else "", number, condition.currency)
        yield " ".join(filter(None, words))
    if condition.unless:
        yield f"but not {_join_with_or(condition.unless)}"
    if condition.lasting:
        yield f"for at least {format_duration(condition.lasting)}"


def _format_schedule(schedule: Schedule) -> str:
    if not isinstance(schedule, CalendarSchedule):
        return str(schedule)
    with suppress(UserError):
        if "cron" not in str(schedule) and parse_schedule(str(schedule), "UTC")[0] == schedule:
            return str(schedule)
    return " and ".join(f'cron "{expression}"' for expression in schedule.cron)


def _format_channel(channel: str) -> str:
    return channel if channel.startswith("#") else f"<#{channel}>"


def _format_mention(target: str) -> str:
    if target.islower():  # `here` or `channel`
        return f"<!{target}>"
    if target.startswith("S"):
        return f"<!subteam^{target}>"
    return f"<@{target}>"


def _format_connection(name: str) -> str:
    is_plain = re.fullmatch(r"[a-z0-9_.-]*[a-z0-9]", name) and name not in _RESERVED_NAMES
    return name if is_plain else f'"{name}"'


def _join_with_or(texts: Iterable[str]) -> str:
    return " or ".join(map(quote_text, texts))


def quote_text(text: str, after: str = "x") -> str:
    """Quote text with the plainest marks that parse back to it, or else as a JSON string after a `$`.

    `after` is the word before the quotation, which matters because a selector is tokenized differently.
    """
    for opening, closing in ('""', "''", "«»"):
        quotation = f"{opening}{text}{closing}"
        expected = [Token("word", after), Token("quoted", text), Token("quoted", "]>")]
        # A later quotation must not be able to finish an XPath string or a link that this one seems to begin.
        if text.isprintable() and _tokenizes_as(f'{after} {quotation} "]>"', expected):
            return quotation
    return _quote_exactly(text)


def _quote_exactly(text: str) -> str:
    encoded = "".join(json.dumps(char, ensure_ascii=not char.isprintable())[1:-1] for char in text)
    return '$"' + _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded) + '"'


def _tokenizes_as(text: str, tokens: list[Token]) -> bool:
    try:
        return tokenize(text, escaped=True) == tokenize(text, escaped=False) == tokens
    except UserError:
        return False

"""From a sentence to a watch's terms. No I/O."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from bot.firing import OUTAGES
from bot.sentences.parser import Act, Sentence
from shared.addresses import MASK, is_masked, restore_secrets
from shared.config import Config
from shared.connections import Connection
from shared.contracts import Allowance, Contract, Criterion, Readable, Then
from shared.errors import Problem, explain
from shared.ignore_rules import describe, text_of_rule
from shared.notion.ids import link_to
from shared.schedules import Adaptive, Every, Schedule, next_check
from shared.text import shorten
from shared.watches import BY_MODEL, Spec, service_of

JUDGED_USUALLY, JUDGED_AT_MOST = Every(seconds=3 * 3600), 600
RUN_USUALLY = Every(seconds=600)
OUTAGE_USUALLY = 300  # seconds

_SERVICES = {"github": "GitHub", "mail": "mail", "notion": "Notion"}
_NEEDS = {"reply": ("mail",), "comment": ("github", "notion"), "update": ("github", "notion"), "run": ("notion",)}
_FOR_SERVICES = {"labels": "label", "senders": "from", "subjects": "subject", "until_closed": "until closed"}


@dataclass(frozen=True)
class Asker:
    owner: str
    config: Config
    find_channel: Callable[[str], tuple[str, bool]]  # from a channel as typed to its id, and whether outsiders read it

    def connections(self, kind: str) -> dict[str, Connection]:
        """Those that are open to the owner. The gate has the last word."""
        return {
            name: one
            for name, one in self.config.connections.items()
            if one.kind == kind and (one.users == "everyone" or self.owner in one.users)
        }


def new_spec(sentence: Sentence, source: str, zone: str, asker: Asker) -> Spec:
    return _complete(
        {"source": source, "zone": zone} | sentence.clauses, sentence.act, asker, "schedule" in sentence.clauses
    )


def edited_spec(sentence: Sentence, old: Spec, asker: Asker) -> Spec:
    """What was typed takes the place of what was there, except that `ignore` adds."""
    if len(sentence.sources) > 1:
        raise Problem("A watch has one source.")
    values: dict[str, Any] = dict(old)
    if sentence.sources:
        values["source"] = restore_secrets(sentence.sources[0], old.source)
        if old.service:
            values["using"] = None
    values |= sentence.clauses
    if limit := values.pop("limit", None):  # `to 1250` keeps the rest of the condition
        if old.condition is None or old.condition.number is None or "condition" in sentence.clauses:
            raise Problem("There is no limit to move. Write the whole condition, as in `when below 100`.")
        values["condition"] = dict(old.condition) | limit | {"currency": limit["currency"] or old.condition.currency}
    kept = _without_rules(old.ignore, values.pop("unignore", ()))
    if sentence.clauses.get("ignore") != ():
        values["ignore"] = tuple(dict.fromkeys((*kept, *sentence.clauses.get("ignore", ()))))
    again = (
        Act(old.then.action) if old.then and old.then.action in (*BY_MODEL, "run") else None
    )  # it goes with the source
    if old.contract and sentence.act in (None, again):
        values.setdefault("hosts", [one.source for one in old.contract.reads if not one.using])
    return _complete(values, sentence.act or again, asker, True)


def _without_rules(rules: tuple[str, ...], unwanted: tuple[str, ...]) -> tuple[str, ...]:
    """A rule is named by its text, with or without `exactly`."""
    names = {rule: text_of_rule(rule).casefold() for rule in rules}
    for rule in unwanted:
        if text_of_rule(rule).casefold() not in names.values():
            present = shorten(", ".join(map(describe, rules)), 600) or "nothing"
            raise Problem(f"There is no rule that ignores “{shorten(text_of_rule(rule), 100)}”. It ignores {present}.")
    removed = {text_of_rule(rule).casefold() for rule in unwanted}
    return tuple(rule for rule in rules if names[rule] not in removed)


def _complete(values: dict[str, Any], act: Act | None, asker: Asker, scheduled: bool) -> Spec:
    if is_masked(values["source"]):
        raise Problem(f"That address has “{MASK}” where a key was hidden. Paste the whole address, with its key.")
    hosts = values.pop("hosts", ())
    if values["source"].startswith("mail:"):
        values |= _mailbox(values["source"], asker)
    spec = _spec(values)
    if (kind := service_of(spec.source)) and not spec.using:
        spec = _spec(values | {"using": _reader(spec, kind, asker)})
    if act:
        spec = _spec(dict(spec) | {"then": _then(act, spec, asker)})
    if hosts and not spec.runs:
        raise Problem("`reading` names what the tasks of a Notion board may read. It goes with `then run`.")
    spec = spec.model_copy(update={"contract": _contract(spec.then, hosts) if spec.then and spec.runs else None})
    if not spec.service:
        typed = [words for name, words in _FOR_SERVICES.items() if getattr(spec, name)]
        for words in [*typed, *[f"when {spec.test}"] * (spec.test in ("moves", "overdue"))]:
            raise Problem(f'`{words}` is for GitHub, mail or Notion. For a page or feed, use `when contains "…"`.')
    if spec.runs:  # its checks ask no model
        return spec if scheduled else spec.model_copy(update={"schedule": RUN_USUALLY})
    if spec.judged and not scheduled:
        return spec.model_copy(update={"schedule": JUDGED_USUALLY})
    if not scheduled and (seconds := _attentive(spec)):
        return spec.model_copy(update={"schedule": Every(seconds=seconds)})
    if spec.judged and too_often(spec.schedule):
        raise Problem("A watch that needs the model is checked every 10 minutes at most. Write `every 10m`, or longer.")
    return spec


def _attentive(spec: Spec) -> int | None:
    """An hourly check would be late for an outage, and would take two spikes for one that lasts."""
    paces = [OUTAGE_USUALLY] if spec.test in OUTAGES else []
    if spec.condition and spec.condition.lasting:
        paces.append(min(max(spec.condition.lasting // 300, 1), 60) * 60)
    return min(paces, default=None)


def _contract(run: Then, hosts: Iterable[str]) -> Contract:
    """The same for each card of a queue."""
    return Contract(
        goal="Do what the card asks.",
        non_goals=(
            "Setting the card's status, or reporting on it: Watchgate does both when the task has ended.",
            "Reading the whole board where the card will do. The card's own link can be read at once.",
        ),
        reads=(
            Readable(source=link_to(run.target or ""), using=run.connection),
            *(Readable(source=host) for host in dict.fromkeys(hosts)),
        ),
        actions=tuple(run.model_copy(update={"action": verb}) for verb in ("comment", "update")),
        criteria=(
            Criterion(kind="artifact", subject="result"),
            Criterion(
                kind="review",
                subject="What the card asks for has itself been done. A comment or text that only acknowledges, "
                "plans or reports it does not count.",
            ),
        ),
        budgets=Allowance(hours=24),
    )


def _mailbox(source: str, asker: Asker) -> dict[str, str]:
    """It is named by its connection, or by its address."""
    typed, slash, folder = source.removeprefix("mail:").partition("/")
    mailboxes = asker.connections("mail")
    for name, one in mailboxes.items():
        if typed.lower() in (name, getattr(one, "address", "").lower()):
            return {"source": f"mail:{name}{slash}{folder}", "using": name}
    usable = f"You may use {', '.join(f'`mail:{name}`' for name in mailboxes)}." if mailboxes else ""
    ask = "Ask the operator to add it to watchgate.toml; never paste a password into Slack."
    raise Problem(f"No mailbox “{typed}” is open to you. {usable or ask}")


def _reader(spec: Spec, kind: str, asker: Asker) -> str:
    readers = asker.connections(kind)
    if not readers:
        raise Problem(f"No connection to {_SERVICES[kind]} is open to you. The operator adds one in watchgate.toml.")
    return _first(readers, lambda name, one: one.check_reads(name, spec))


def _then(act: Act, spec: Spec, asker: Asker) -> Then | None:
    target, external = act.target, False
    match act.verb:
        case "nothing":
            return None
        case "call":
            name, target = target or "", None
        case "post" | "email":
            writers = asker.connections(kind := "slack" if act.verb == "post" else "mail")
            if not writers:
                raise Problem(
                    f'`then {act.verb}` needs a connection of kind "{kind}" that is open to you. Ask the operator.'
                )
            target, external = asker.find_channel(target or "") if act.verb == "post" else (target, False)
            able = {name: one for name, one in writers.items() if one.approvers} or writers
            name = _first(able, lambda name, one: one.check_target(name, target or ""))
        case _:
            if spec.service not in _NEEDS[act.verb]:
                raise Problem(
                    f"`then {act.verb}` is for watches on {' or '.join(map(_SERVICES.__getitem__, _NEEDS[act.verb]))}."
                )
            name = spec.using or ""
            target = reader.target_of(spec) if (reader := asker.config.connections.get(name)) else None
    try:
        return Then(action=act.verb, connection=name, target=target, external=external)
    except ValidationError:
        raise Problem(f"There is no connection “{name}”.") from None


def _first(connections: dict[str, Connection], check: Callable[[str, Connection], None]) -> str:
    """The first that passes; or else any, for the gate to say why not."""
    for name, one in connections.items():
        with suppress(Problem):
            check(name, one)
            return name
    return next(iter(connections))


def too_often(schedule: Schedule) -> bool:
    """For a watch that needs the model."""
    return _shortest_gap(schedule) < JUDGED_AT_MOST


def _shortest_gap(schedule: Schedule) -> float:
    if isinstance(schedule, Every | Adaptive):
        return schedule.seconds if isinstance(schedule, Every) else schedule.fastest
    times = [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(60):
        times.append(next_check(schedule, "UTC", times[-1]))
    return min((later - earlier).total_seconds() for earlier, later in pairwise(times[1:]))


def _spec(values: dict[str, Any]) -> Spec:
    try:
        return Spec.model_validate(values)
    except ValidationError as error:
        raise Problem(f"That is not a watch I can set up ({explain(error)}).") from None

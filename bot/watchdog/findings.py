"""The incidents that the watchdog can find, and the messages that report them."""

from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime

from bot.views.blocks import (
    Inline,
    Rendered,
    channel_mention,
    format_time,
    paragraph,
    render,
    render_text,
    trusted_markup,
    user_mention,
)
from shared.database import FAULT_DESCRIPTIONS
from shared.protocol.mandates import Mandate
from shared.protocol.queries import UNDELIVERABLE_REASONS
from shared.values import Id, Value

FindingKind = Literal[
    "worker",
    "gate",
    "executor",
    "database",
    "gate database",
    "mismatch",
    "redis",
    "checks",
    "judgements",
    "tasks",
    "drafts",
    "messages",
    "digests",
    "unmade digests",
    "grants",
    "offline",
    "undeliverable",
]

MAX_SILENCE = timedelta(seconds=90)

# For each kind of incident: the message when it starts, and the message when it is over.
_INCIDENT_TEXTS = {
    "worker": ("No worker has been heard from since {since}, so nothing is being checked.", "A worker is back."),
    "gate": (
        "The gate has been unreachable since {since}, so messages and approvals are on hold.",
        "The gate is back.",
    ),
    "executor": (
        "No executor has asked for work since {since}, so approved actions are on hold.",
        "An executor is back.",
    ),
    "database": (
        "The main database {fault}. Since {since}, nothing is being checked and commands fail.",
        "The main database works again. Each watch that is overdue is checked once.",
    ),
    "gate database": (
        "The gate's database {fault}. Since {since}, no card can be made or approved, and no watch set up.",
        "The gate's database works again.",
    ),
    "mismatch": ("The two databases no longer belong together, so I stopped at {since}. Nothing is being checked.", ""),
    "redis": (
        "Redis has not worked since {since}. Checks continue, but the workers cannot share them.",
        "Redis is back.",
    ),
    "drafts": ("Proposals from {since} have not reached the gate yet.", "Proposals are on time again."),
    "messages": ("Messages from {since} have not been delivered yet.", "Messages are on time again."),
    "checks": (
        "Checks that were due {since} are not done yet. The workers are stuck, or there are too few.",
        "Checks are on time again.",
    ),
    "judgements": ("Changes that were due to be judged {since} are still waiting.", "Judgements are on time again."),
    "tasks": ("A task's step that was due {since} has not run.", "Tasks are on time again."),
    "digests": (
        "A digest of {since} cannot be delivered. It is kept until its channel is fixed.",
        "Digests are being delivered again.",
    ),
    "unmade digests": ("A digest that was due {since} could not be built yet.", "Digests are on time again."),
    "grants": ("An action that was approved {since} has not been started.", "Approved actions are on time again."),
}


class Finding(Value):
    """An incident that has started or, if `over_at` is set, has ended."""

    kind: FindingKind
    since: AwareDatetime
    over_at: AwareDatetime | None = None
    mandate: Id | None = None  # the watch or task whose messages cannot be delivered
    error: str = ""


def render_finding(finding: Finding) -> Rendered:
    since = format_time(finding.since, "UTC")
    if finding.kind == "offline":
        until = format_time(finding.over_at or finding.since, "UTC")
        return render_text(f"⚠️ I was offline from {since} to {until}. Each watch that is overdue is checked once.")
    incident, recovery = _INCIDENT_TEXTS.get(finding.kind, ("Something has been wrong since {since}.", ""))
    if finding.over_at:
        return render_text(f"✅ {recovery} The problem began {since}.")
    fault = next((description for name, description in FAULT_DESCRIPTIONS.items() if name == finding.error), "fails")
    return render_text(f"🚨 {incident.format(since=since, fault=fault)} The operator can run `watchgate doctor`.")


def render_undeliverable(finding: Finding, mandate: Mandate, to_owner: bool) -> Rendered:
    cause = UNDELIVERABLE_REASONS.get(finding.error, "Slack refuses them")
    fix = f"Fix that, or move the watch with `/watch edit {mandate.id} in #channel`; its digests do not move."
    if mandate.spec.noun == "task":
        fix = f"Fix that, or see `/task show {mandate.id}`."
    if to_owner:
        whose: list[Inline] = ["your"]
    else:
        whose = [user_mention(mandate.owner), "'s"]
    return render(
        paragraph(
            "📪 I cannot deliver ",
            *whose,
            f" messages of #{mandate.id} to ",
            *channel_mention(mandate.channel),
            f": {cause}. They are kept. ",
            *trusted_markup(fix),
        )
    )

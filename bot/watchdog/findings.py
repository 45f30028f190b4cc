"""What the watchdog can find, and how it says so."""

from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime

from bot.views.blocks import (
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

_INCIDENT_TEXTS = {
    "worker": ("No worker has been heard from since {since}, so nothing is being checked.", "A worker is back."),
    "gate": ("The gate has not answered since {since}, so messages and approvals wait.", "The gate is back."),
    "executor": ("No executor has asked for work since {since}, so approved actions wait.", "An executor is back."),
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
        "Redis has not worked since {since}. Checks go on, but the workers cannot share them.",
        "Redis is back.",
    ),
    "drafts": ("Proposals from {since} have not reached the gate yet.", "Proposals are on time again."),
    "messages": ("Messages from {since} have not been delivered yet.", "Messages are on time again."),
    "checks": (
        "Checks that were due {since} are not done yet. The workers are stuck, or there are too few.",
        "Checks are on time again.",
    ),
    "judgements": ("Changes that were to be judged {since} still wait.", "Judgements are on time again."),
    "tasks": ("A task's step that was due {since} has not been taken.", "Tasks are on time again."),
    "digests": ("A digest of {since} cannot be delivered. It waits until its channel is mended.", "No digest waits."),
    "unmade digests": ("A digest that was due {since} could not be made yet.", "Digests are on time again."),
    "grants": ("An action that was approved {since} has not been started.", "No approved action waits any more."),
}


class Finding(Value):
    kind: FindingKind
    since: AwareDatetime
    over_at: AwareDatetime | None = None
    mandate: Id | None = None  # whose messages cannot be delivered
    error: str = ""


def render_finding(finding: Finding) -> Rendered:
    since = format_time(finding.since, "UTC")
    if finding.kind == "offline":
        until = format_time(finding.over_at or finding.since, "UTC")
        return render_text(f"⚠️ I was offline from {since} to {until}. Each watch that is overdue is checked once.")
    trouble, recovery = _INCIDENT_TEXTS.get(finding.kind, ("Something has been wrong since {since}.", ""))
    if finding.over_at:
        return render_text(f"✅ {recovery} The trouble began {since}.")
    fault = next((words for name, words in FAULT_DESCRIPTIONS.items() if name == finding.error), "fails")
    return render_text(f"🚨 {trouble.format(since=since, fault=fault)} The operator can run `watchgate doctor`.")


def render_undeliverable(finding: Finding, mandate: Mandate, to_owner: bool) -> Rendered:
    cause = UNDELIVERABLE_REASONS.get(finding.error, "Slack refuses them")
    fix = f"Mend that, or move the watch with `/watch edit {mandate.id} in #channel`; its digests do not move."
    if mandate.spec.noun == "task":
        fix = f"Mend that, or see `/task show {mandate.id}`."
    whose = ["your"] if to_owner else [user_mention(mandate.owner), "'s"]
    about = f" messages of #{mandate.id} to "
    return render(
        paragraph(
            "📪 I cannot deliver ",
            *whose,
            about,
            *channel_mention(mandate.channel),
            f": {cause}. They are kept. ",
            *trusted_markup(fix),
        )
    )

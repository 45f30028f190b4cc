"""A contract, whole, with nothing in it hidden."""

from collections.abc import Collection

from bot.drawing.blocks import (
    Drawn,
    Json,
    Part,
    body,
    bold,
    button,
    buttons,
    code,
    drawn,
    footnote,
    header,
    line,
    place,
    quote,
    say,
    styled,
)
from bot.drawing.watches import fact
from bot.tasks.budgets import in_words
from bot.tasks.drafts import Draft
from bot.tasks.drawing.tasks import legible
from shared.addresses import hide_in_addresses
from shared.contracts import Contract, Criterion, Readable, Then
from shared.text import visible
from shared.watches import service_of

MOST_LEFT_OUT = 8


def draw_draft(draft: Draft) -> Drawn:
    digest, left_out = draft.digest, draft.left_out
    more = f"And {len(left_out) - MOST_LEFT_OUT} more." if left_out[MOST_LEFT_OUT:] else None
    return drawn(
        header("Start this task?"),
        body(line(bold("Goal")), quote(visible(hide_in_addresses(draft.contract.goal)))),
        body(*terms(draft.contract, draft.suggested), fact("Reports in", *place(draft.channel))),
        body(
            line(bold("⚠️ Left out")),
            *(
                line("• ", code(visible(one.line)), f" {visible(one.cause).replace('`', '')}")
                for one in left_out[:MOST_LEFT_OUT]
            ),
            line(more),
        )
        if left_out
        else None,
        say(bold("✉️ To be mailed, give your address under Edit."), " As it stands, the task cannot mail you.")
        if draft.needs_address
        else None,
        buttons(
            button("Start", "draft:start", digest, None if draft.needs_address else "primary"),
            button("Edit", "draft:edit", digest, "primary" if draft.needs_address else None),
            button("Cancel", "draft:cancel", digest),
        ),
        footnote("Once it has started, the contract cannot change. Each action still needs its approval."),
    )


def terms(contract: Contract, suggested: Collection[Readable | Then] = ()) -> list[Json | None]:
    def marked(part: Readable | Then) -> list[Part]:
        return [" ⚠️ ", styled("the model's own suggestion", "italic")] if part in suggested else []

    return [
        *_listed("Not to do", [[legible(one)] for one in contract.non_goals], ""),
        *_listed("May read", [[*_readable(one), *marked(one)] for one in contract.reads], "nothing"),
        *_listed("May propose", [[*_action(one), *marked(one)] for one in contract.actions], "nothing"),
        *_listed("Done when", [_criterion(one) for one in contract.criteria], ""),
        fact("Budgets", " · ".join(in_words(name, amount) for name, amount in contract.budgets)),
    ]


def _listed(name: str, entries: list[list[Part]], none: str) -> list[Json | None]:
    if len(entries) > 1:
        return [line(bold(f"{name}:")), *(line("• ", *entry) for entry in entries)]
    return [fact(name, *entries[0]) if entries else fact(name, none) if none else None]


def _readable(one: Readable) -> list[Part]:
    if service_of(one.source):
        return [code(legible(one.source))]
    return ["every page of ", code(visible(one.source.rstrip("/"))), one.using and f" using {one.using}"]


def _action(then: Then) -> list[Part]:
    if then.action == "call":
        return ["call ", code(then.connection)]
    if then.action == "post":
        return ["post in ", *place(then.target or ""), ", which other organisations read" * then.external]
    verb = {"reply": "reply in", "comment": "comment on"}.get(then.action, then.action)
    return [f"{verb} ", code(visible(then.target or "")), f" through {then.connection}"]


def _criterion(one: Criterion) -> list[Part]:
    subject = legible(one.subject)
    match one.kind:
        case "artifact":
            words = ", ".join(f"“{visible(word)}”" for word in one.words)
            return [code(subject), " is written", words and f", with {words}"]
        case "read":
            return [code(subject), " was read"]
        case "effect":
            return ["an approved ", code(subject), " is done"]
        case "review":
            return [f"a review confirms: {subject}"]

"""A contract, whole, with nothing in it hidden."""

from collections.abc import Collection

from bot.drawing.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    button,
    button_row,
    channel_mention,
    code,
    footnote,
    header,
    line,
    paragraph,
    quote,
    render,
    rich_text,
    styled,
)
from bot.drawing.watches import labelled_line
from bot.tasks.budgets import format_budget
from bot.tasks.drafts import ContractDraft
from bot.tasks.drawing.tasks import sanitise_text
from shared.addresses import mask_urls_in_text
from shared.contracts import AllowedAction, AllowedSource, Contract, Criterion
from shared.text import reveal_invisible
from shared.watches import integration_of

_MAX_SHOWN_REJECTED_LINES = 8


def render_contract_draft(draft: ContractDraft) -> Rendered:
    digest, left_out = draft.content_hash, draft.left_out
    more = f"And {len(left_out) - _MAX_SHOWN_REJECTED_LINES} more." if left_out[_MAX_SHOWN_REJECTED_LINES:] else None
    return render(
        header("Start this task?"),
        rich_text(line(bold("Goal")), quote(reveal_invisible(mask_urls_in_text(draft.contract.goal)))),
        rich_text(
            *render_contract(draft.contract, draft.suggested),
            labelled_line("Reports in", *channel_mention(draft.channel)),
        ),
        rich_text(
            line(bold("⚠️ Left out")),
            *(
                line("• ", code(reveal_invisible(one.line)), f" {reveal_invisible(one.cause).replace('`', '')}")
                for one in left_out[:_MAX_SHOWN_REJECTED_LINES]
            ),
            line(more),
        )
        if left_out
        else None,
        paragraph(bold("✉️ To be mailed, give your address under Edit."), " As it stands, the task cannot mail you.")
        if draft.needs_address
        else None,
        button_row(
            button("Start", "draft:start", digest, None if draft.needs_address else "primary"),
            button("Edit", "draft:edit", digest, "primary" if draft.needs_address else None),
            button("Cancel", "draft:cancel", digest),
        ),
        footnote("Once it has started, the contract cannot change. Each action still needs its approval."),
    )


def render_contract(contract: Contract, suggested: Collection[AllowedSource | AllowedAction] = ()) -> list[Json | None]:
    def marked(part: AllowedSource | AllowedAction) -> list[Inline]:
        return [" ⚠️ ", styled("the model's own suggestion", "italic")] if part in suggested else []

    return [
        *_render_list("Not to do", [[sanitise_text(one)] for one in contract.non_goals], ""),
        *_render_list("May read", [[*_render_readable(one), *marked(one)] for one in contract.reads], "nothing"),
        *_render_list("May propose", [[*_render_action(one), *marked(one)] for one in contract.actions], "nothing"),
        *_render_list("Done when", [_render_criterion(one) for one in contract.criteria], ""),
        labelled_line("Budgets", " · ".join(format_budget(name, amount) for name, amount in contract.budgets)),
    ]


def _render_list(name: str, entries: list[list[Inline]], none: str) -> list[Json | None]:
    if len(entries) > 1:
        return [line(bold(f"{name}:")), *(line("• ", *entry) for entry in entries)]
    return [labelled_line(name, *entries[0]) if entries else labelled_line(name, none) if none else None]


def _render_readable(one: AllowedSource) -> list[Inline]:
    if integration_of(one.source):
        return [code(sanitise_text(one.source))]
    return ["every page of ", code(reveal_invisible(one.source.rstrip("/"))), one.using and f" using {one.using}"]


def _render_action(then: AllowedAction) -> list[Inline]:
    if then.action == "call":
        return ["call ", code(then.connection)]
    if then.action == "post":
        return ["post in ", *channel_mention(then.target or ""), ", which other organisations read" * then.external]
    verb = {"reply": "reply in", "comment": "comment on"}.get(then.action, then.action)
    return [f"{verb} ", code(reveal_invisible(then.target or "")), f" through {then.connection}"]


def _render_criterion(one: Criterion) -> list[Inline]:
    subject = sanitise_text(one.subject)
    match one.kind:
        case "artifact":
            words = ", ".join(f"“{reveal_invisible(word)}”" for word in one.words)
            return [code(subject), " is written", words and f", with {words}"]
        case "read":
            return [code(subject), " was read"]
        case "effect":
            return ["an approved ", code(subject), " is done"]
        case "review":
            return [f"a review confirms: {subject}"]

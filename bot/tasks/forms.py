"""The forms in which a draft is edited and a question answered."""

from bot.drawing.blocks import Json, footnote, quote, rich_text
from bot.drawing.forms import modal, text_input
from bot.tasks.drafts import ContractDraft
from bot.tasks.drawing.tasks import sanitise_and_shorten
from bot.tasks.notation import EMAIL_ME_PATTERN
from bot.tasks.resolving import MAX_PART_LENGTH, parse_contract
from bot.terms import SpecContext
from bot.watch_form import FormError
from shared.contracting import ContractText
from shared.mail.words import is_email_address

_CONTRACT_FIELDS = {
    "non_goals": ("Not to do", "One a line."),
    "reads": (
        "May read",
        "One a line: example.com, HOST using NAME, github:OWNER/REPO, mail:NAME/FOLDER, a Notion link.",
    ),
    "actions": (
        "May propose",
        "One a line: email ADDRESS, post in #channel, call NAME, reply in mail:NAME, comment on SOURCE, update SOURCE.",
    ),
    "criteria": (
        "Done when",
        'One a line: artifact: NAME with "WORD", read: ADDRESS, effect: email, or review: a statement in your words.',
    ),
    "budgets": ("Budgets", "Dollars, hours, steps, reads, writes (proposals) and questions."),
}


def _render_edit_form(draft: ContractDraft, metadata: str) -> Json:
    fields = [text_input("goal", "Goal", multiline=True, max_length=MAX_PART_LENGTH, initial_value=draft.wording.goal)]
    if draft.needs_address:
        fields.insert(0, text_input("address", "Your mail address", "For the line “email me”.", optional=True))
    for part, (label, hint) in _CONTRACT_FIELDS.items():
        lines, several = getattr(draft.wording, part), part != "budgets"
        filled = {"initial_value": ("\n" if several else ", ").join(lines)} if lines else {}
        fields.append(text_input(part, label, hint, optional=part != "criteria", multiline=several, **filled))
    note = footnote("Saving shows the contract again. Nothing starts until you press Start.")
    return modal("draft", "Edit the contract", "Save", metadata, [*fields, note])


def _render_answer_form(label: str, question: str, metadata: str) -> Json:
    blocks = [rich_text(quote(sanitise_and_shorten(question, 3000))), text_input("text", "Your answer", multiline=True)]
    return modal("answer", f"Task #{label}"[:24], "Answer", metadata, [block for block in blocks if block])


def _form_values(view: Json) -> dict[str, str]:
    return {name: (inputs[name].get("value") or "").strip() for name, inputs in view["state"]["values"].items()}


def _apply_draft_edits(draft: ContractDraft, typed: dict[str, str], asker: SpecContext) -> ContractDraft:
    """Raises a Mistake that names each field with a line that cannot be taken."""
    lines, address = {part: typed[part].splitlines() for part in _CONTRACT_FIELDS}, typed.get("address", "")
    for part in ("goal", "criteria"):
        if not typed[part]:
            raise FormError(part, "This cannot be empty.")
    to_me = [one for one in lines["actions"] if EMAIL_ME_PATTERN.fullmatch(one.strip())]
    if "address" in typed and (address or to_me):
        if not is_email_address(address):
            raise FormError("address", "Give one address such as me@example.com, or take “email me” out below.")
        lines["actions"] = [*(one for one in lines["actions"] if one not in to_me), f"email {address}"]
    resolved = parse_contract(ContractText(goal=typed["goal"], **lines), asker)
    if resolved.faults:
        mistakes = [
            FormError(
                "address" if address and one.line == f"email {address}" else one.part, f"“{one.line}”: {one.cause}"
            )
            for one in resolved.faults
        ]
        mistakes[0].errors = {field: cause for one in reversed(mistakes) for field, cause in one.errors.items()}
        raise mistakes[0]
    contract = resolved.contract
    suggested = [one for one in draft.suggested if one in (*contract.reads, *contract.actions)]
    changes = {"contract": contract, "wording": resolved.wording, "suggested": suggested}
    return draft.model_copy(update=changes | {"left_out": [], "needs_address": False})

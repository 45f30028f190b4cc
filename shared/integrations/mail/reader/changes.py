"""A mail as a change and as a kept item, and whether a watch wants it."""

from shared.integrations.mail.client.parsing import MessageHeaders, ascii_domain
from shared.reading.changes import Change, Item
from shared.reading.matching import fold_text, has_any_phrase, is_ignored
from shared.text import shorten
from shared.watches import Spec

MAX_STORED_TEXT_LENGTH = 25_000  # characters of a mail that is kept for trying a rule


def change_from_headers(head: MessageHeaders, thread: str, address: str) -> Change:
    """By its headers alone. The address is always shown, and a name cannot look like one: anybody can choose it."""
    name = shorten(head.sender.name.translate(str.maketrans("<>", "‹›")), 80)
    sender = shorten(head.sender.address, 120)
    who = f"{name} <{sender}>" if name and sender else sender or name or "(unknown sender)"
    to, cc = head.reply_recipients(address)
    facts = {"from": head.sender.address, "name": head.sender.name, "subject": head.subject, "mailbox": address}
    facts |= {"uid": str(head.uid), "message_id": head.message_id or ""}
    facts |= {"to": " ".join(to), "cc": " ".join(cc), "reply_subject": head.reply_subject}
    title = f"{who}: {head.subject or '(no subject)'}"
    return Change(kind="appeared", title=title, item=thread, facts=facts, robot=head.is_robot)


def passes_filters(change: Change, spec: Spec) -> bool:
    facts = change.facts
    return (
        (
            not spec.senders
            or any(_matches_sender(fold_text(one), facts["from"].lower(), facts["name"]) for one in spec.senders)
        )
        and (not spec.subjects or has_any_phrase(facts["subject"], spec.subjects))
        and not any(is_ignored(text, spec.ignore) for text in (change.title, change.new))
    )


def change_to_item(change: Change, fingerprint: str, number: int) -> Item:
    rest = change.model_dump_json(exclude={"new"}, exclude_defaults=True)
    marks = {"change": rest, "number": f"{number:012}"}
    return Item(id=fingerprint, text=shorten(change.new, MAX_STORED_TEXT_LENGTH), marks=marks)


def change_from_item(item: Item) -> Change | None:
    if "change" not in item.marks:
        return None
    return Change.model_validate_json(item.marks["change"]).model_copy(update={"new": item.text})


def _matches_sender(wanted: str, address: str, name: str) -> bool:
    """An address or a domain is never looked for in the name."""
    local, at, domain = wanted.rpartition("<")[2].rstrip(">").rpartition("@")
    if not at and (" " in domain or "." not in domain.strip(".")):
        return has_any_phrase(name, [wanted])
    domain = ascii_domain(domain)
    return address == f"{local}@{domain}" if local.strip("*") else address.endswith((f"@{domain}", f".{domain}"))

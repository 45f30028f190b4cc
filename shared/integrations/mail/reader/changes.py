"""Convert a mail to a change and to a stored item, and apply the watch's filters."""

from datetime import UTC, datetime

from shared.integrations.mail.client.parsing import MessageHeaders, ascii_domain
from shared.item_lists import Fields, ListItem
from shared.reading.changes import Change, Item
from shared.reading.matching import fold_text, has_any_phrase, is_ignored
from shared.text import shorten
from shared.watches import Spec

MAX_STORED_TEXT_LENGTH = 25_000  # characters of a mail that are stored for trying a rule


def change_from_headers(headers: MessageHeaders, thread: str, address: str) -> Change:
    """Build a change without the mail's text.

    Anyone can choose a display name, so the address is always shown, and angle brackets in the name are replaced.
    """
    name = shorten(headers.sender.name.translate(str.maketrans("<>", "‹›")), 80)
    sender = shorten(headers.sender.address, 120)
    author = sender or name or "(unknown sender)"
    if name and sender:
        author = f"{name} <{sender}>"
    to, cc = headers.reply_recipients(address)
    facts = {
        "from": headers.sender.address,
        "name": headers.sender.name,
        "subject": headers.subject,
        "mailbox": address,
    }
    facts |= {"uid": str(headers.uid), "message_id": headers.message_id or ""}
    facts |= {"to": " ".join(to), "cc": " ".join(cc), "reply_subject": headers.reply_subject}
    title = f"{author}: {headers.subject or '(no subject)'}"
    return Change(kind="appeared", title=title, item=thread, facts=facts, robot=headers.is_robot)


def list_item(headers: MessageHeaders, change: Change) -> ListItem:
    """Return the mail with a value for each of `config.MAIL_FIELDS`."""
    fields: Fields = {
        "from": headers.sender.address,
        "name": headers.sender.name,
        "to": list(headers.addresses_in("To")),
        "cc": list(headers.addresses_in("Cc")),
        "subject": headers.subject,
        "date": datetime.fromtimestamp(max(headers.arrived_at, 0), UTC).isoformat(),
        "automatic": headers.is_robot,
        "text": change.whole or change.new,
    }
    return ListItem(change, fields)


def passes_filters(change: Change, spec: Spec) -> bool:
    facts = change.facts
    address = facts["from"].lower()
    if spec.senders and not any(_matches_sender(fold_text(sender), address, facts["name"]) for sender in spec.senders):
        return False
    if spec.subjects and not has_any_phrase(facts["subject"], spec.subjects):
        return False
    return not any(is_ignored(text, spec.ignore) for text in (change.title, change.whole or change.new))


def change_to_item(change: Change, fingerprint: str, number: int) -> Item:
    without_text = change.model_dump_json(exclude={"new"}, exclude_defaults=True)
    marks = {"change": without_text, "number": f"{number:012}"}
    return Item(id=fingerprint, text=shorten(change.new, MAX_STORED_TEXT_LENGTH), marks=marks)


def change_from_item(item: Item) -> Change | None:
    if "change" not in item.marks:
        return None
    return Change.model_validate_json(item.marks["change"]).model_copy(update={"new": item.text})


def _matches_sender(wanted: str, address: str, name: str) -> bool:
    """Match a sender filter. An address or domain is never matched against the display name, which anyone can fake."""
    local, at, domain = wanted.rpartition("<")[2].rstrip(">").rpartition("@")
    if not at and (" " in domain or "." not in domain.strip(".")):
        return has_any_phrase(name, [wanted])
    domain = ascii_domain(domain)
    return address == f"{local}@{domain}" if local.strip("*") else address.endswith((f"@{domain}", f".{domain}"))

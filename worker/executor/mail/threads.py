"""Whether a reply is still the right one, by what the mailbox itself says. Nothing is taken on the worker's word."""

from shared.actions.mail import ReplyToEmail
from shared.errors import UserError
from worker.clients.mail.headers import MessageHeaders
from worker.clients.mail.imap import Mailbox, OpenFolder, message_id_criteria, since_criteria


class _ReplyChecker:
    def __init__(self, reply: ReplyToEmail, address: str) -> None:
        self.reply, self.address = reply, address
        self._checked_uids: dict[tuple[str, int], set[int]] = {}

    def check(self, box: Mailbox) -> MessageHeaders:
        """The original, if the reply is the one that it asks for and nothing has happened since."""
        home = box.examine(box.resolve_folder(self.reply.folder))
        original = self._find_original(box)
        to, cc = original.reply_recipients(self.address)
        if not to:
            raise UserError("The mail is from a robot or from ourselves, or has no address to answer to.")
        if (to, cc, original.reply_subject) != (self.reply.to, self.reply.cc, self.reply.subject):
            raise UserError("The card's recipients or subject are not those that the original mail asks for.")
        for folder in dict.fromkeys(filter(None, (home.name, "INBOX", box.sent_folder))):
            opened = home if folder == home.name else box.examine(folder)
            for other in self._unchecked_since(box, opened, original):
                if self._is_newer_in_thread(other, original, same_folder=opened is home):
                    answered = folder == box.sent_folder or other.is_from(self.address)
                    raise UserError(f"There is a newer mail in this thread{': it has been answered' * answered}.")
        return original

    def _find_original(self, box: Mailbox) -> MessageHeaders:
        wanted = self.reply.original
        found = [head for head in box.fetch_headers([self.reply.uid]) if head.message_id == wanted]
        if wanted and not found:
            alike = box.fetch_headers(box.search(message_id_criteria(wanted.strip("<>"), "Message-ID")))
            found = [head for head in alike if head.message_id == wanted]
        if not found:
            raise UserError("The mail is no longer in its folder. Somebody may have dealt with it.")
        return found[0]

    def _unchecked_since(self, box: Mailbox, opened: OpenFolder, original: MessageHeaders) -> list[MessageHeaders]:
        """Compared here, because servers differ in whether they can search References."""
        cleared = self._checked_uids.setdefault((opened.name, opened.uid_validity), set())
        uids = [uid for uid in box.search(since_criteria(original.internal_date)) if uid not in cleared]
        cleared.update(uids)
        return box.fetch_headers(uids)

    def _is_newer_in_thread(self, other: MessageHeaders, original: MessageHeaders, *, same_folder: bool) -> bool:
        if other.fingerprint == original.fingerprint or (
            other.is_automatic and not other.is_sent_by_watchgate(self.address)
        ):
            return False
        if other.message_id and other.message_id in (original.message_id, *original.references):
            return False
        if original.message_id in other.references:
            return True
        if (other.internal_date, other.uid if same_folder else original.uid) < (original.internal_date, original.uid):
            return False
        # Not every client sets References, so the same people on the same topic count too.
        people = {one.lower() for one in (*other.reply_to, *other.addresses_in("To"))}
        alike = other.base_subject == original.base_subject and people & {one.lower() for one in self.reply.to}
        return bool(alike or {*other.references} & {*original.references})

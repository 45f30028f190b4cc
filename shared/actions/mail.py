"""`then email` and `then reply`: a mail from the connection's address."""

from abc import abstractmethod
from typing import Literal, Self

from pydantic import Field

from shared.actions.base import BaseAction
from shared.connections.mail import MailConnection
from shared.errors import Problem
from shared.mail.words import MOST_RECIPIENTS, Address, Folder, MessageId, Subject, Text, as_subject, as_text
from shared.text import visible


class Outgoing(BaseAction):
    sender: Address | None = None  # only for showing: a mail is always from the connection's address
    subject: Subject
    text: Text

    connection_kind = "mail"
    undo_note = "A mail that was sent cannot be called back."
    editable = True

    @property
    @abstractmethod
    def recipients(self) -> dict[str, tuple[str, ...]]:
        """By the header that names them."""

    @property
    def addresses(self) -> list[str]:
        return [address for named in self.recipients.values() for address in named]

    @classmethod
    def effect(cls, connection: MailConnection) -> str:
        return "message"

    @classmethod
    def check_possible(cls, connection: MailConnection) -> None:
        if not connection.variables("write"):
            raise Problem("it is only for reading, and names no credential for sending.")

    def check(self, connection: MailConnection) -> None:
        try:
            self.check_possible(connection)
        except Problem as problem:
            raise Problem(f"The connection “{self.connection}” cannot do this: {problem}") from None
        if self.sender not in (None, connection.address):
            raise Problem(f"The connection “{self.connection}” sends as {connection.address}, not as {self.sender}.")
        for address in self.addresses:
            connection.check_recipient(self.connection, address)

    def destination(self, connection: MailConnection) -> str:
        server = connection.server("smtp") if connection.smtp else "no server"
        return f"mail from {connection.address} to {', '.join(self.addresses)} through {server}"

    def shown(self) -> str:
        headers = [f"From: {self.sender or f'the address of the connection “{self.connection}”'}"]
        headers += [f"{header}: {', '.join(named)}" for header, named in self.recipients.items() if named]
        return visible("\n".join([*headers, f"Subject: {self.subject}", "", self.text]))

    def to_edit(self) -> str:
        return self.text

    def edited(self, text: str) -> Self:
        if not (text := as_text(text)).strip():
            raise Problem("The mail is empty.")
        return self.model_copy(update={"text": text})


class Send(Outgoing):
    type: Literal["email"] = "email"
    to: Address

    verb = "email"

    @classmethod
    def about(cls, connection: str, to: str, subject: str, text: str, sender: str | None = None) -> Self:
        """From a source's words, whatever characters they hold."""
        subject = as_subject("".join(char for char in subject if char.isspace() or visible(char) == char))
        text = as_text(text).strip() or "(no text)"
        return cls(connection=connection, sender=sender, to=to, subject=subject or "(no subject)", text=text)

    @property
    def recipients(self) -> dict[str, tuple[str, ...]]:
        return {"To": (self.to,)}

    @property
    def target(self) -> str:
        return self.to

    def intent(self) -> str:
        return "Send a mail"


class Reply(Outgoing):
    type: Literal["reply"] = "reply"
    to: tuple[Address, ...] = Field(min_length=1, max_length=MOST_RECIPIENTS)
    cc: tuple[Address, ...] = Field((), max_length=MOST_RECIPIENTS)
    folder: Folder
    uid: int = Field(ge=1, lt=2**32)  # where the original was; if it is there no more, its Message-ID finds it
    original: MessageId | None

    verb = "reply"

    @classmethod
    def check_possible(cls, connection: MailConnection) -> None:
        super().check_possible(connection)
        if not connection.imap:
            raise Problem("it names no IMAP server, where the mail to be answered would be.")

    def check(self, connection: MailConnection) -> None:
        super().check(connection)
        connection.check_folder(self.connection, self.folder)

    @property
    def recipients(self) -> dict[str, tuple[str, ...]]:
        return {"To": self.to, "Cc": self.cc}

    @property
    def target(self) -> str:
        return self.folder

    @property
    def exclusive_key(self) -> str:
        """Two watches, also on two connections to one mailbox, may each have a card for the same mail."""
        return f"reply to {self.to[0].lower()}"

    @property
    def answers(self) -> str:
        return f"mail {self.original or (self.connection, self.folder, self.uid)} from {self.sender or ''}"

    def intent(self) -> str:
        return "Reply to a mail"


ACTIONS: tuple[type[BaseAction], ...] = (Send, Reply)

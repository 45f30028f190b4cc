"""The actions behind `then email` and `then reply`. Both send a mail from the connection's address."""

from abc import abstractmethod
from typing import Literal, Self

from pydantic import Field

from shared.errors import UserError
from shared.integrations.mail.config import MailConnection
from shared.integrations.mail.fields import (
    MAX_RECIPIENTS,
    BodyText,
    EmailAddress,
    Folder,
    MessageId,
    Subject,
    clean_subject,
    clean_text,
)
from shared.interfaces.action import BaseAction, ChangeReport, DirectAction
from shared.text import reveal_invisible
from shared.watches import AllowedAction


class EmailAction(BaseAction):
    sender: EmailAddress | None = None  # only for display; a mail is always sent from the connection's address
    subject: Subject
    text: BodyText

    connection_kind = "mail"
    undo_note = "A mail that was sent cannot be recalled."
    editable = True

    @property
    @abstractmethod
    def recipients(self) -> dict[str, tuple[str, ...]]:
        """The recipients' addresses, by header name."""

    @property
    def addresses(self) -> list[str]:
        return [address for addresses in self.recipients.values() for address in addresses]

    @classmethod
    def effect(cls, connection: MailConnection) -> str:
        return "message"

    @classmethod
    def check_connection(cls, connection: MailConnection) -> None:
        if not connection.credential_variables("write"):
            raise UserError("it is only for reading, and names no credential for sending.")

    def check_parameters(self, connection: MailConnection) -> None:
        try:
            self.check_connection(connection)
        except UserError as error:
            raise UserError(f"The connection “{self.connection}” cannot do this: {error}") from None
        if self.sender not in (None, connection.address):
            raise UserError(f"The connection “{self.connection}” sends as {connection.address}, not as {self.sender}.")
        for address in self.addresses:
            connection.check_recipient(self.connection, address)

    def destination(self, connection: MailConnection) -> str:
        server = connection.server("smtp") if connection.smtp else "no server"
        return f"mail from {connection.address} to {', '.join(self.addresses)} through {server}"

    def display_text(self) -> str:
        headers = [f"From: {self.sender or f'the address of the connection “{self.connection}”'}"]
        headers += [f"{header}: {', '.join(addresses)}" for header, addresses in self.recipients.items() if addresses]
        return reveal_invisible("\n".join([*headers, f"Subject: {self.subject}", "", self.text]))

    def editable_text(self) -> str:
        return self.text

    def with_edited_text(self, text: str) -> Self:
        if not (text := clean_text(text)).strip():
            raise UserError("The mail is empty.")
        return self.model_copy(update={"text": text})


class SendEmail(EmailAction, DirectAction):
    type: Literal["email"] = "email"
    to: EmailAddress

    verb = "email"
    instructions = "In “text”, the body of a short mail about the change to {target}."

    @classmethod
    def from_report(cls, then: AllowedAction, report: ChangeReport) -> Self:
        return cls.from_untrusted(then.connection, then.target or "", report.subject, report.message)

    @classmethod
    def from_text(cls, then: AllowedAction, subject: str, text: str) -> Self:
        if not clean_text(text).strip():
            raise UserError("The mail is empty.")
        return cls.from_untrusted(then.connection, then.target or "", subject, text)

    @classmethod
    def from_untrusted(cls, connection: str, to: str, subject: str, text: str, sender: str | None = None) -> Self:
        """Build a mail from untrusted text, removing the characters that a mail may not contain."""
        subject = clean_subject("".join(char for char in subject if char.isspace() or reveal_invisible(char) == char))
        text = clean_text(text).strip() or "(no text)"
        return cls(connection=connection, sender=sender, to=to, subject=subject or "(no subject)", text=text)

    @property
    def recipients(self) -> dict[str, tuple[str, ...]]:
        return {"To": (self.to,)}

    @property
    def target(self) -> str:
        return self.to

    def heading(self) -> str:
        return "Send a mail"


class ReplyToEmail(EmailAction):
    type: Literal["reply"] = "reply"
    to: tuple[EmailAddress, ...] = Field(min_length=1, max_length=MAX_RECIPIENTS)
    cc: tuple[EmailAddress, ...] = Field((), max_length=MAX_RECIPIENTS)
    folder: Folder
    uid: int = Field(ge=1, lt=2**32)  # the original's UID; if that has changed, it is found by its Message-ID
    original: MessageId | None  # the original's Message-ID

    verb = "reply"

    @classmethod
    def check_connection(cls, connection: MailConnection) -> None:
        super().check_connection(connection)
        if not connection.imap:
            raise UserError("it names no IMAP server, which is needed to find the original mail.")

    def check_parameters(self, connection: MailConnection) -> None:
        super().check_parameters(connection)
        connection.check_folder(self.connection, self.folder)

    @property
    def recipients(self) -> dict[str, tuple[str, ...]]:
        return {"To": self.to, "Cc": self.cc}

    @property
    def target(self) -> str:
        return self.folder

    @property
    def exclusive_key(self) -> str:
        """Keyed by recipient, as two watches, even on different connections, may each propose a reply to one mail."""
        return f"reply to {self.to[0].lower()}"

    @property
    def reply_key(self) -> str:
        return f"mail {self.original or (self.connection, self.folder, self.uid)} from {self.sender or ''}"

    def heading(self) -> str:
        return "Reply to a mail"

"""Mail: watching a folder over IMAP, and sending and replying over SMTP."""

import re
from collections.abc import Mapping

from shared.errors import UserError
from shared.integrations.mail.actions import ReplyToEmail, SendEmail
from shared.integrations.mail.config import MailConnection, folder_of
from shared.interfaces.integration import HasItem, Integration
from shared.text.email_addresses import EMAIL_ADDRESS
from shared.watches import Spec

_TYPED_SOURCE = re.compile(
    rf"mail:({EMAIL_ADDRESS}|\w[\w.-]*)(/[^\x00-\x1f]+)?|(?:mailto:)?({EMAIL_ADDRESS})", re.IGNORECASE
)


class Mail(Integration):
    kind = "mail"
    title = "mail"
    connection_type = MailConnection
    action_types = (SendEmail, ReplyToEmail)

    reader = "shared.integrations.mail.reader:MailReader"
    writer = "shared.integrations.mail.writer:HANDLERS"
    webhook = "shared.interfaces.webhook:StandardWebhookVerifier"
    probe = "shared.integrations.mail.probe:probe"
    token_renewal = "shared.integrations.mail.client.auth:renew_refresh_token"

    scheme = "mail"
    source_forms = ("mail:CONNECTION/FOLDER",)
    source_phrase = r"(?:the )?([a-z0-9][\w-]*) (?:in|mail)box"
    source_may_have_spaces = True  # in a folder's name
    changes_are_messages = True
    is_personal = True
    private_content = "mail"

    def parse_source(self, text: str) -> str | None:
        match = _TYPED_SOURCE.fullmatch(text)
        return f"mail:{(match[1] or match[3]).lower()}{match[2] or ''}" if match else None

    def resolve_source(self, source: str, connections: Mapping[str, MailConnection]) -> dict[str, str]:
        """Find the connection for a mailbox, which may be given by the connection's name or by its email address."""
        mailbox, slash, folder = source.removeprefix("mail:").partition("/")
        for name, connection in connections.items():
            if mailbox.lower() in (name, connection.address.lower()):
                return {"source": f"mail:{name}{slash}{folder}", "using": name}
        if connections:
            advice = f"You may use {', '.join(f'`mail:{name}`' for name in connections)}."
        else:
            advice = "Ask the operator to add it to watchgate.toml; never paste a password into Slack."
        raise UserError(f"No mailbox “{mailbox}” is available to you. {advice}")

    def match_source(self, allowed: Spec, source: str, has_item: HasItem) -> Spec | None:
        if _mailbox_of(source) != _mailbox_of(allowed.source):
            return None
        return allowed if folder_of(Spec(source=source)).lower() == folder_of(allowed).lower() else None


def _mailbox_of(source: str) -> str:
    return source.partition("/")[0].strip().lower()

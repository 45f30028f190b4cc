"""`watchgate doctor` for a mail connection. It signs in, and sends nothing."""

from shared.errors import UserError
from shared.integrations.mail.client.errors import SignInError
from shared.integrations.mail.client.imap import open_mailbox
from shared.integrations.mail.client.sockets import SocketDeadline
from shared.integrations.mail.config import MailConnection
from shared.integrations.mail.writer import check_smtp_sign_in
from shared.interfaces.connection import Access


def probe(connection: MailConnection, access: Access, timeout: int) -> str:
    servers = []
    caveat = ""
    try:
        with SocketDeadline(2 * timeout) as deadline:
            if access == "write":
                check_smtp_sign_in(connection, deadline)
                servers.append(connection.server("smtp"))
            try:
                if connection.imap:
                    with open_mailbox(connection, access, deadline) as mailbox:
                        if not mailbox.folders:  # Exchange accepts the sign-in even if it then refuses every command
                            raise UserError("The mailbox shows no folder.")
                        servers.append(mailbox.server)
            except UserError as error:
                if access == "read" or connection.should_copy_to_sent:
                    raise
                caveat = f"; it can send, but not reply. {error}"
    except SignInError as error:
        raise UserError(f"{error} Check {' and '.join(connection.credential_variables(access))}, and user.") from None
    except UserError as error:
        raise UserError(f"{error} Check the connection's servers in watchgate.toml.") from None
    return f"signed in at {' and '.join(map(str, servers))}{caveat}"

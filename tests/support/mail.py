"""Real mail servers on loopback, with TLS: Dovecot for IMAP, aiosmtpd for SMTP, and an OAuth2 token endpoint.

    with MailServers() as servers:            # shared by many tests
        account = servers.account()           # an empty mailbox for support@example.com
        account.settings(approvers=["U02"])   # a [connections.NAME] table; ENVIRONMENT has its variables
        account.deliver(make_email("Where is my order?"))
        assert account.unread_count() == 1

To use the `account` fixture, a test module sets `pytest_plugins = ["tests.support.mail"]`. It has already imported this
module by then, so PYTEST_DONT_REWRITE is here to stop pytest's warning about that.
"""

import itertools
import os
import re
import shutil
import ssl
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid
from pathlib import Path

import pytest
import trustme
from imapclient import IMAPClient

from shared.integrations.mail.config import MailConnection
from shared.integrations.mail.reader import MailReader
from shared.watches import Spec
from tests.support.mail_servers import PASSWORDS, Dovecot, SmtpServer, TokenEndpoint

ADDRESS = "support@example.com"
CUSTOMER = "jane@customer.example"
ENVIRONMENT = {
    "MAIL_READ_PASSWORD": PASSWORDS["read"],
    "MAIL_WRITE_PASSWORD": PASSWORDS["write"],
    "MAIL_READ_TOKEN": "refresh-read",
    "MAIL_WRITE_TOKEN": "refresh-write",
    "MAIL_READ_SECRET": "client-secret",
    "MAIL_WRITE_SECRET": "client-secret",
}


def make_email(
    text="Hello.", subject="My order", sender=f"Jane Doe <{CUSTOMER}>", replying_to=None, html=None, **headers
):
    """Build a mail. `replying_to` is an earlier mail in the thread.

    Pass other headers as in `reply_to="…"`. A value of None omits the header.
    """
    mail = EmailMessage()
    fields = {"from": sender, "to": ADDRESS, "subject": subject, "date": format_datetime(datetime.now(UTC))}
    fields["message_id"] = make_msgid(domain="customer.example")
    if replying_to:
        references = f"{replying_to['References'] or ''} {replying_to['Message-ID']}".strip()
        fields |= {"subject": f"Re: {subject}", "in_reply_to": replying_to["Message-ID"], "references": references}
    for name, value in (fields | headers).items():
        if value is not None:
            mail[name.replace("_", "-").title()] = value
    mail.set_content(html or text, subtype="html" if html else "plain")
    return mail


def parse_email(data):
    return message_from_bytes(data, policy=policy.default)


class MailServers:
    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(tempfile.mkdtemp())
            stack.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o755)
            self.ca_file = self.folder / "ca.pem"
            pem = self.folder / "server.pem"
            authority = trustme.CA()
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
            self.server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self.server_context.load_cert_chain(pem)
            self.client_context.load_verify_locations(self.ca_file)
            self.accounts = {}
            self._numbers = itertools.count()
            self.tokens = stack.enter_context(TokenEndpoint(self.server_context))
            self.dovecot = stack.enter_context(Dovecot(self.folder, self.tokens.url))
            self.smtp = stack.enter_context(SmtpServer(self.server_context, self.accounts, self.tokens))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def account(self, address=ADDRESS):
        account = MailAccount(self, address, f"box{next(self._numbers)}")
        self.accounts[account.user] = account
        return account


class MailAccount:
    def __init__(self, servers, address, name):
        self.servers = servers
        self.address = address
        self.user = f"support@{name}"
        self.maildir = servers.folder / "mail" / name
        self.submitted = []  # what the SMTP server accepted, each with `mail_from`, `rcpt_tos`, `content` and `mail`
        self.unknown_recipients = set()
        # The SMTP response to DATA, or "hang up" or "stall". The mail is accepted unless this is a 4xx or 5xx.
        self.data_response = "250 OK"
        self.saves_to_sent = False  # as Gmail does
        self.replaces_id = False  # as Outlook.com does

    def settings(self, oauth=False, starttls=False, **overrides):
        """Return the connection's table. An override of None removes that setting."""
        servers = self.servers
        tls = "starttls" if starttls else "implicit"
        table = {"kind": "mail", "address": self.address, "user": self.user, "ca_file": str(servers.ca_file)}
        table |= {"imap": f"127.0.0.1:{servers.dovecot.ports[tls]}", "smtp": f"127.0.0.1:{servers.smtp.ports[tls]}"}
        table |= {"imap_tls": tls, "smtp_tls": tls, "users": "everyone", "approvers": "owner"}
        kinds = {"token": "TOKEN", "client_secret": "SECRET"} if oauth else {"password": "PASSWORD"}
        for access, (kind, variable) in itertools.product(("read", "write"), kinds.items()):
            table[f"{access}_{kind}_env"] = f"MAIL_{access.upper()}_{variable}"
        if oauth:
            table |= {"token_url": f"{servers.tokens.url}/token", "client_id": self.user}
        return {name: value for name, value in (table | overrides).items() if value is not None}

    @contextmanager
    def imap(self):
        """Yield a separate IMAP client, like a colleague's mail program."""
        with IMAPClient(
            "127.0.0.1", self.servers.dovecot.ports["implicit"], ssl_context=self.servers.client_context
        ) as imap:
            imap.plain_login(self.user, PASSWORDS["write"])
            yield imap

    def deliver(self, *mails, folder="INBOX", at=None):
        """Add messages or raw bytes to a folder, creating it if needed. Return the last one."""
        with self.imap() as imap:
            if not imap.folder_exists(folder):
                imap.create_folder(folder)
            for mail in mails:
                imap.append(folder, mail if isinstance(mail, bytes) else mail.as_bytes(), msg_time=at)
        return mails[-1]

    def flood(self, number, since, subject="Old"):
        """Add many mails to INBOX, dated one second apart. This is much faster than `deliver`."""
        self.unread_count()  # makes Dovecot create the maildir
        for index in range(number):
            timestamp = int(since.timestamp()) + index
            date = format_datetime(datetime.fromtimestamp(timestamp, UTC))
            path = self.maildir / "cur" / f"{timestamp}.{subject}:2,"
            headers = (
                f"From: {CUSTOMER}\nSubject: {subject} {index}\nDate: {date}\nMessage-ID: <{timestamp}.{subject}@x>"
            )
            path.write_text(f"{headers}\n\nText {index}\n")
            os.utime(path, (timestamp, timestamp))

    def reset_uidvalidity(self, forget_dates=False):
        """Give INBOX a new UIDVALIDITY, as when a server loses its index or the mails move to a new server."""
        for path in self.maildir.glob("dovecot*"):
            if not path.name.startswith("dovecot-uidvalidity"):
                path.unlink()
        if forget_dates:
            for path in self.files():
                path.touch()

    def files(self):
        """Return INBOX's files in order of delivery. Their names begin with seconds and unpadded microseconds."""
        paths = [path for part in ("cur", "new") for path in (self.maildir / part).iterdir()]
        return sorted(paths, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)[:2]])

    def messages(self, folder="INBOX"):
        with self.imap() as imap:
            imap.select_folder(folder, readonly=True)
            return [parse_email(fetched[b"BODY[]"]) for fetched in imap.fetch(imap.search(), ["BODY.PEEK[]"]).values()]

    def unread_count(self, folder="INBOX"):
        with self.imap() as imap:
            return imap.folder_status(folder, ["UNSEEN"])[b"UNSEEN"]


@pytest.fixture(scope="session")
def mail_servers():
    with MailServers() as servers:
        yield servers


@pytest.fixture
def account(mail_servers, monkeypatch, tmp_path):
    monkeypatch.setenv("WATCHGATE_HOME", str(tmp_path))  # renewed refresh tokens are stored here
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return mail_servers.account()


class MailWatcher:
    """Runs a mail reader without the worker, and stores the result of each poll as a check would."""

    def __init__(self, settings, source="mail:support", **spec):
        self.reader = MailReader(MailConnection(**settings), lambda: None)
        self.spec = Spec(source=source, using="support", **spec)
        self.position = None
        self.items = []
        self.now = datetime.now(UTC)

    def poll(self):
        poll = self.reader.poll(self.spec, self.position, lambda: self.items[::-1], self.now)
        self.position = poll.position
        if poll.items_to_store is not None:
            self.items = poll.items_to_store
        return poll

    def poll_subjects(self):
        return [change.facts["subject"] for change in self.poll().changes]


def start_watcher(account, source="mail:support", **spec):
    """Return a watcher that has already recorded its baseline."""
    watcher = MailWatcher(account.settings(), source, **spec)
    watcher.poll()
    return watcher

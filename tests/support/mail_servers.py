"""The IMAP, SMTP and OAuth2 servers that `tests.support.mail` runs, and scripted servers that misbehave."""

import asyncio
import grp
import json
import logging
import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
import threading
import warnings
from base64 import b64decode
from collections import Counter
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.servers import free_port, is_listening, require_program
from tests.support.waiting import eventually

PASSWORDS = {"read": "lesen-Größe-1", "write": "schreiben-пароль-2"}

# For Dovecot 2.3. Any user name can sign in, and the part after its @ selects the mailbox.
DOVECOT_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/dovecot.log
protocols = imap
listen = 127.0.0.1
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
first_valid_gid = 0
ssl = required
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
mail_location = maildir:{folder}/mail/%d
mail_fsync = never
mail_max_userip_connections = 100
passdb {{
  driver = static
  mechanisms = plain
  args = password={read} nodelay=y
}}
passdb {{
  driver = static
  mechanisms = plain
  args = password={write} nodelay=y
}}
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {folder}/oauth2.conf
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail
}}
namespace inbox {{
  inbox = yes
  mailbox Postausgang {{
    special_use = \\Sent
  }}
  mailbox Sent {{
    special_use = \\Sent
    auto = create
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {starttls}
  }}
  inet_listener imaps {{
    port = {implicit}
  }}
}}
"""


class Dovecot:
    def __init__(self, folder, token_url):
        self.folder = folder
        self.token_url = token_url
        self.ports = {"implicit": free_port(), "starttls": free_port()}

    def __enter__(self):
        dovecot = require_program("dovecot", *Path("/usr/sbin").glob("dovecot"))
        folder = self.folder
        # Dovecot refuses to store mail as root.
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        names = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
        (folder / "dovecot.conf").write_text(
            DOVECOT_CONFIG.format(folder=folder, **names, **self.ports, **PASSWORDS), "utf-8"
        )
        (folder / "oauth2.conf").write_text(
            f"tokeninfo_url = {self.token_url}/info?\ntls_ca_cert_file = {folder}/ca.pem\nusername_attribute = user\n"
        )
        (folder / "mail").mkdir()
        shutil.chown(folder / "mail", user.pw_uid)
        self.process = subprocess.Popen([dovecot, "-F", "-c", folder / "dovecot.conf"], start_new_session=True)
        eventually(lambda: self.process.poll() is not None or is_listening(self.ports["starttls"]))
        assert self.process.poll() is None, "Dovecot did not start; its settings here are those of version 2.3"
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, 9)  # a clean shutdown takes seconds
        self.process.wait()


class TokenEndpoint(ThreadingHTTPServer):
    """An endpoint for RFC 6749's refresh grant. The client id is also the user that the tokens are for.

    As at Microsoft, each use returns a new refresh token, and each token lasts 90 days.
    """

    def __init__(self, context):
        super().__init__(("127.0.0.1", 0), _TokenHandler)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.valid = {}  # the user of each valid access token
        self.requests = []
        self.failing = {}  # the error status to return, by user
        self.days = Counter()  # days since the configured token was issued, by user

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.requests.append(form)
        if status := self.server.failing.get(form["client_id"]):
            return self._respond(status, error="temporarily_unavailable")
        if form.get("client_secret") != "client-secret":
            return self._respond(401, error="invalid_client")
        issued = re.fullmatch(r"refresh-(?:read|write|of-day-(\d+))", form["refresh_token"])
        today = self.server.days[form["client_id"]]
        if form["grant_type"] != "refresh_token" or not issued or today - int(issued[1] or 0) > 90:
            return self._respond(400, error="invalid_grant", error_description=f"{form['refresh_token']} has expired.")
        token = secrets.token_hex()
        self.server.valid[token] = form["client_id"]
        renewed = f"refresh-of-day-{today}"
        return self._respond(200, access_token=token, token_type="Bearer", expires_in=3600, refresh_token=renewed)

    def do_GET(self):
        """Tell Dovecot which user an access token belongs to."""
        user = self.server.valid.get(self.path.partition("?")[2])
        if user:
            self._respond(200, user=user)
        else:
            self._respond(401, error="invalid_token")

    def _respond(self, status, **content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class SmtpServer:
    """Accepts only the write password. With STARTTLS it offers LOGIN but not PLAIN, like Microsoft's server."""

    def __init__(self, context, accounts, tokens):
        self.context = context
        self.accounts = accounts
        self.tokens = tokens
        self.ports = {"implicit": free_port(), "starttls": free_port()}

    def __enter__(self):
        logging.getLogger("mail.log").setLevel(logging.CRITICAL)
        self.loop = asyncio.new_event_loop()
        self.listeners = [self.loop.run_until_complete(self._listen(tls)) for tls in self.ports]
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *_):
        for call in (*(listener.close for listener in self.listeners), self.loop.stop):
            self.loop.call_soon_threadsafe(call)
        self.thread.join()
        self.loop.close()

    async def _listen(self, tls):
        options = {"hostname": "mail.example.com", "authenticator": self._check_password, "auth_required": True}
        if tls == "starttls":
            options |= {"tls_context": self.context, "require_starttls": True, "auth_exclude_mechanism": ["PLAIN"]}

        def session():
            with warnings.catch_warnings(action="ignore"):  # aiosmtpd cannot detect implicit TLS, and warns
                return SMTP(self, auth_require_tls=tls == "starttls", loop=self.loop, **options)

        context = self.context if tls == "implicit" else None
        return await self.loop.create_server(session, "127.0.0.1", self.ports[tls], ssl=context)

    def _check_password(self, server, session, envelope, mechanism, credentials):
        session.account = self.accounts.get(credentials.login.decode())
        return AuthResult(
            success=bool(session.account) and credentials.password.decode() == PASSWORDS["write"], handled=False
        )

    async def auth_XOAUTH2(self, server, args):  # noqa: N802 - aiosmtpd finds its hooks by these names
        user, token = b64decode(args[1]).decode().removesuffix("\1\1").split("\1auth=Bearer ")
        server.session.account = self.accounts.get(user.removeprefix("user="))
        if not (known := f"user={self.tokens.valid.get(token)}" == user):
            await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=known, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in session.account.unknown_recipients:
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        account = session.account
        if account.data_response[0] not in "45":
            if account.replaces_id:
                new_header = f"Message-ID: <{secrets.token_hex()}@provider.example>".encode()
                envelope.content = re.sub(rb"(?m)^Message-ID: \S+", new_header, envelope.content, count=1)
            envelope.mail = message_from_bytes(envelope.content, policy=policy.default)
            account.submitted.append(envelope)
            if account.saves_to_sent:
                account.deliver(envelope.content, folder="Sent")
        if account.data_response == "hang up":
            server.transport.abort()
        if account.data_response in ("hang up", "stall"):
            await asyncio.Event().wait()  # cancelled when the connection ends
        return account.data_response


@contextmanager
def scripted_server(script, context=None):
    """Run a server that passes each connection's socket to `script`. Yield its "host:port"."""

    def serve():
        with suppress(OSError):
            while True:
                sock = listener.accept()[0]
                with suppress(OSError), context.wrap_socket(sock, server_side=True) if context else sock as sock:
                    script(sock)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def netease_script(sock):
    """A script for `scripted_server`: like 163.com, it opens a folder only after the signed-in client has sent ID."""
    sock.sendall(b"* OK Coremail System IMap Server Ready\r\n")
    signed_in = identified = False
    for line in sock.makefile("rb"):
        tag, command = line.split()[:2]
        untagged = b""
        status = b"OK completed"
        if command == b"CAPABILITY":
            untagged = b"* CAPABILITY IMAP4rev1 XLIST SPECIAL-USE ID LITERAL+\r\n"
        elif command == b"LOGIN":
            signed_in = True
        elif command == b"ID":
            untagged = b'* ID ("name" "Coremail Imap" "vendor" "Mailtech")\r\n'
            identified = signed_in
        elif command == b"EXAMINE" and identified:
            untagged = b"* 0 EXISTS\r\n* OK [UIDVALIDITY 1] UIDs valid\r\n"
            status = b"OK [READ-ONLY] completed"
        elif command == b"EXAMINE":
            status = b"NO EXAMINE Unsafe Login. Please contact kefu@188.com for help"
        sock.sendall(b"%b%b %b\r\n" % (untagged, tag, status))

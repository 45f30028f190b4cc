"""A loopback GitHub, built from GitHub's documents and its OpenAPI description.

with Hub() as hub:
    hub.connection(), hub.environment        # for watchgate.toml, and the variables that it names
    proxy = hub.repository("acme/proxy", labels=["bug"])
    issue = proxy.open("It crashes", "On start.", by="alice")
    issue.comment("Me too", by="bob"); issue.label("bug"); issue.close(by="carol")
    proxy.release("v2.0.0")
    hub.fail(502); hub.drop("POST", after_effect=True); hub.tokens.clear()
    issue.comments[-1].body, issue.labels, issue.state, hub.requests, hub.writes

What holds for every request: tokens, rate limits, ETags, and faults on demand.
"""

import hashlib
import itertools
import json
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.github.routes import ApiCall, Reply
from tests.support.github.state import Repository
from tests.support.site import RecordedRequest

READ_TOKEN = "read-token"
WRITE_TOKEN = "write-token"
BOT_LOGIN = "acme-watchgate"


@dataclass
class Token:
    login: str
    permissions: dict


@dataclass
class Exchange(RecordedRequest):
    status: int | None = None
    answer: object = None
    faulty: bool = False


class GitHubServer(ThreadingHTTPServer):
    """`prefix` is "/api/v3" for an Enterprise Server. Its clock moves by `step` with all that people do."""

    request_queue_size = 64
    max_rows_before_timeout = (
        100  # GitHub ends a request after 10 seconds, which a page with more rows than this would take
    )

    def __init__(self, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix, self.url, self.link_url = prefix, f"http://127.0.0.1:{self.server_port}{prefix}", None
        self.now = datetime(2027, 3, 1, tzinfo=UTC)
        self.step = timedelta(seconds=1)
        self.ids = itertools.count(5_000_000_000)
        self.repositories = []
        self.requests = []
        self.faults = []
        self.tokens = {
            READ_TOKEN: Token(BOT_LOGIN, {"issues": "read", "pull_requests": "read", "contents": "read"}),
            WRITE_TOKEN: Token(BOT_LOGIN, {"issues": "write", "pull_requests": "write"}),
        }
        self.environment = {"GITHUB_READ_TOKEN": READ_TOKEN, "GITHUB_WRITE_TOKEN": WRITE_TOKEN}
        self.used, self.resets, self.limit, self.limit_status = Counter(), self.now + timedelta(hours=1), 5000, 403
        self.lock = threading.RLock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def connection(self, **settings):
        tokens = {"read_token_env": "GITHUB_READ_TOKEN", "write_token_env": "GITHUB_WRITE_TOKEN"}
        return {"kind": "github", "api_url": self.url, "users": "everyone", "approvers": ["U02"]} | tokens | settings

    def repository(self, name, labels=(), private=False):
        self.repositories.append(Repository(self, name, labels, private))
        return self.repositories[-1]

    def tick(self):
        self.now += self.step
        return self.now

    def wait(self, **span):
        self.now += timedelta(**span)

    @property
    def writes(self):
        return [seen for seen in self.requests if seen.method != "GET"]

    # Each fault strikes the next request whose "METHOD /path?query" contains `on`, `times` times.

    def fail(self, status, on="", body="Server Error", headers=None, **when):
        """`body` is an error's message, or bytes to send as they are."""
        self._add_fault(on, lambda: Reply(status, body, headers), **when)

    def secondary_rate_limit(self, status=403, retry_after=None, on="", **when):
        headers = {"Retry-After": retry_after} if retry_after else {}
        self.fail(status, on, "You have exceeded a secondary rate limit.", headers, **when)

    def drop(self, on="", **when):
        self._add_fault(on, lambda: Reply(None), **when)

    def hang(self, on="", **when):
        self._add_fault(on, lambda: (self.closing.wait(120), Reply(None))[1], **when)

    def before_request(self, on, happen):
        """Lets something happen just before that request is answered."""
        self._add_fault(on, lambda: (happen(), None)[1])

    def _add_fault(self, on, strike, times=1, after_effect=False):
        self.faults += [SimpleNamespace(on=on, strike=strike, after_effect=after_effect)] * times

    def answer(self, seen):
        with self.lock:
            self.requests.append(seen)
            if fault := next((one for one in self.faults if one.on in f"{seen.method} {seen.path}"), None):
                self.faults.remove(fault)
                if fault.after_effect:
                    self._reply(seen)
        reply = fault and fault.strike()
        seen.faulty, reply = bool(reply), reply or self._reply(seen)
        seen.status = reply.status
        seen.answer = reply.body
        return reply

    def _reply(self, seen):
        with self.lock:
            try:
                return self._reply_within_limit(seen, self._authenticate(seen))
            except Reply as refusal:
                return refusal

    def _authenticate(self, seen):
        if not seen.headers["User-Agent"]:
            raise Reply(403, "Request forbidden by administrative rules.")
        if seen.headers.get("X-GitHub-Api-Version", "2022-11-28") != "2022-11-28":
            raise Reply(400, "Not a supported version")
        if not seen.path.startswith(f"{self.prefix}/"):
            raise Reply(404, "Not Found")
        scheme, _, secret = seen.headers.get("Authorization", "").partition(" ")
        if scheme and (scheme.lower() not in ("bearer", "token") or secret not in self.tokens):
            raise Reply(401, "Bad credentials")
        return self.tokens.get(secret)

    def _reply_within_limit(self, seen, token):
        if self.now >= self.resets:
            self.used, self.resets = Counter(), self.now + timedelta(hours=1)
        who, limit = (token.login, self.limit) if token else (None, 60)
        if self.used[who] >= limit:
            reply = Reply(self.limit_status, "API rate limit exceeded.")
        else:
            try:
                reply = ApiCall(self, token, seen.method, seen.path.removeprefix(self.prefix), seen.body).reply()
            except Reply as refusal:
                reply = refusal
            if (seen.method, reply.status) == ("GET", 200):
                etag = reply.headers["ETag"] = f'W/"{hashlib.sha256(json.dumps(reply.body).encode()).hexdigest()}"'
                if seen.headers["If-None-Match"] == etag:
                    reply = Reply(304, None, {"ETag": etag})
            self.used[who] += reply.status != 304 or not token
        left = {"Limit": limit, "Remaining": max(limit - self.used[who], 0), "Reset": int(self.resets.timestamp())}
        reply.headers |= {f"X-RateLimit-{name}": value for name, value in left.items()}
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(Exchange(self.command, self.path, self.headers, sent))
        if reply.status is None:
            self.close_connection = True
            return
        body = reply.body or b"" if isinstance(reply.body, bytes | None) else json.dumps(reply.body).encode()
        usual = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(body)}
        with suppress(ConnectionError):
            self.send_response_only(reply.status)
            for name, value in (
                usual | {"Date": format_datetime(self.server.now, usegmt=True)} | reply.headers
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        self.close_connection |= "Content-Length" in reply.headers  # one that a fault gave may be a lie

    do_GET = do_POST = do_PATCH = do_DELETE = respond  # noqa: N815 - the names that http.server calls

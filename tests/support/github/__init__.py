"""A GitHub stand-in on loopback, based on GitHub's documentation and OpenAPI description.

    with GitHubServer() as github:
        github.connection()                # the table for watchgate.toml; github.environment has its variables
        repo = github.repository("acme/proxy", labels=["bug"])
        issue = repo.open("It crashes", "On start.", by="alice")
        issue.comment("Me too", by="bob")
        github.fail(502)                   # or drop, hang, secondary_rate_limit
        assert github.writes == []

This module handles what applies to every request: tokens, rate limits, ETags and injected faults. `routes.py` has the
endpoints, `state.py` the repositories, and `payloads.py` their JSON.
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
    """A recorded request with its response. `faulty` means that the response was an injected fault."""

    status: int | None = None
    response_body: object = None
    faulty: bool = False


class GitHubServer(ThreadingHTTPServer):
    """`prefix` is "/api/v3" for an Enterprise Server. The clock advances by `step` with each change to a repository."""

    request_queue_size = 64
    # A page with more rows than this times out, as it does on GitHub after 10 seconds.
    max_rows_before_timeout = 100

    def __init__(self, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix = prefix
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.link_url = None  # replaces `url` in pagination links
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
        self.used = Counter()  # requests counted against the rate limit, by login
        self.resets = self.now + timedelta(hours=1)
        self.limit = 5000
        self.limit_status = 403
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

    def wait(self, **duration):
        self.now += timedelta(**duration)

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    # Each fault applies to the next `times` requests whose "METHOD /path?query" contains `on`. With `after_effect`, the
    # request is carried out first.

    def fail(self, status, on="", body="Server Error", headers=None, **when):
        """Respond with an error. `body` is its message, or bytes to send unchanged."""
        self._add_fault(on, lambda: Reply(status, body, headers), **when)

    def secondary_rate_limit(self, status=403, retry_after=None, on="", **when):
        headers = {"Retry-After": retry_after} if retry_after else {}
        self.fail(status, on, "You have exceeded a secondary rate limit.", headers, **when)

    def drop(self, on="", **when):
        self._add_fault(on, lambda: Reply(None), **when)

    def hang(self, on="", **when):
        def wait_and_drop():
            self.closing.wait(120)
            return Reply(None)

        self._add_fault(on, wait_and_drop, **when)

    def before_request(self, on, callback):
        """Call `callback` just before the next matching request is handled."""

        def call_without_replying():
            callback()

        self._add_fault(on, call_without_replying)

    def _add_fault(self, on, make_reply, times=1, after_effect=False):
        self.faults += [SimpleNamespace(on=on, make_reply=make_reply, after_effect=after_effect)] * times

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            if fault := next((fault for fault in self.faults if fault.on in f"{request.method} {request.path}"), None):
                self.faults.remove(fault)
                if fault.after_effect:
                    self._reply(request)
        fault_reply = fault.make_reply() if fault else None
        request.faulty = fault_reply is not None
        reply = fault_reply or self._reply(request)
        request.status = reply.status
        request.response_body = reply.body
        return reply

    def _reply(self, request):
        with self.lock:
            try:
                return self._reply_within_limit(request, self._authenticate(request))
            except Reply as error:
                return error

    def _authenticate(self, request):
        if not request.headers["User-Agent"]:
            raise Reply(403, "Request forbidden by administrative rules.")
        if request.headers.get("X-GitHub-Api-Version", "2022-11-28") != "2022-11-28":
            raise Reply(400, "Not a supported version")
        if not request.path.startswith(f"{self.prefix}/"):
            raise Reply(404, "Not Found")
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme and (scheme.lower() not in ("bearer", "token") or secret not in self.tokens):
            raise Reply(401, "Bad credentials")
        return self.tokens.get(secret)

    def _reply_within_limit(self, request, token):
        if self.now >= self.resets:
            self.used = Counter()
            self.resets = self.now + timedelta(hours=1)
        login, limit = (token.login, self.limit) if token else (None, 60)
        if self.used[login] >= limit:
            reply = Reply(self.limit_status, "API rate limit exceeded.")
        else:
            try:
                reply = ApiCall(
                    self, token, request.method, request.path.removeprefix(self.prefix), request.body
                ).reply()
            except Reply as error:
                reply = error
            if (request.method, reply.status) == ("GET", 200):
                etag = reply.headers["ETag"] = f'W/"{hashlib.sha256(json.dumps(reply.body).encode()).hexdigest()}"'
                if request.headers["If-None-Match"] == etag:
                    reply = Reply(304, None, {"ETag": etag})
            if reply.status != 304 or not token:  # a 304 is free, but only with a token
                self.used[login] += 1
        limits = {"Limit": limit, "Remaining": max(limit - self.used[login], 0), "Reset": int(self.resets.timestamp())}
        reply.headers |= {f"X-RateLimit-{name}": value for name, value in limits.items()}
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(Exchange(self.command, self.path, self.headers, request_body))
        if reply.status is None:
            self.close_connection = True
            return
        body = reply.body or b""
        if not isinstance(reply.body, bytes | None):
            body = json.dumps(reply.body).encode()
        default_headers = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(body)}
        default_headers["Date"] = format_datetime(self.server.now, usegmt=True)
        with suppress(ConnectionError):
            self.send_response_only(reply.status)
            for name, value in (default_headers | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        self.close_connection |= "Content-Length" in reply.headers  # a fault may have set a wrong length

    do_GET = do_POST = do_PATCH = do_DELETE = respond  # noqa: N815 - the names that http.server calls

"""A strict, stateful stand-in for version 2025-09-03 of Notion's API, based on its reference and JavaScript types.

    with NotionServer() as notion:
        board = notion.board("Team Tasks")  # has TASK_COLUMNS, and is shared with both integrations
        row = board.add("Invoice export", Stage="Doing", Owner=[notion.ann])
        ...  # set up a watch with notion.connection(), notion.environment and board.link
        row.edit(Stage="Shipped")
        notion.fail(429, wait=7)
        assert row.comments == []

This module is the HTTP server: it checks headers and tokens, and injects faults on demand.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.notion.endpoints import Endpoints
from tests.support.notion.validation import ERRORS, NotionError
from tests.support.notion.workspace import Workspace, new_id


class NotionServer(Workspace):
    max_rows = 10_000
    page_size = 100  # Notion may return fewer results than were requested

    def __enter__(self):
        self.requests = []  # each as "PATCH /v1/pages/…"
        self.unindexed = set()  # pages that queries do not show for now
        self.faults = []
        self.lock = threading.RLock()
        self.closing = threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.notion = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        self.environment = {"NOTION_READ_TOKEN": self.reader.token, "NOTION_WRITE_TOKEN": self.writer.token}
        threading.Thread(target=self.http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.http.shutdown()
        self.http.server_close()

    def connection(self, **settings):
        """Return the connection's settings, as in watchgate.toml."""
        tokens = {"read_token_env": "NOTION_READ_TOKEN", "write_token_env": "NOTION_WRITE_TOKEN"}
        return {"kind": "notion", "api_url": self.url, "users": "everyone"} | tokens | settings

    @property
    def writes(self):
        return [line for line in self.requests if not (line.startswith("GET") or line.endswith("/query"))]

    def when(self, on, do, *, after=False, skip=0):
        """Call `do` once, before or after a request whose line contains `on`. Skip the first `skip` matches."""
        self.faults.append({"on": on, "do": do, "after": after, "skip": skip})

    def fail(self, error, on="", *, wait=None, **when):
        """Make one request fail. `error` is an HTTP status or one of Notion's error codes."""
        code = {status: code for code, status in ERRORS.items()}.get(error, error)
        self.when(on, lambda: _raise(NotionError("It failed, as the test asked.", code, wait)), **when)

    def drop(self, on="", *, after=True, **when):
        self.when(on, lambda: _raise(ConnectionAbortedError()), after=after, **when)

    def hang(self, on="", *, after=True, **when):
        def stall():
            self.closing.wait(120)
            raise ConnectionAbortedError

        self.when(on, stall, after=after, **when)

    def answer(self, method, target, headers, content):
        path, _, query = target.partition("?")
        with self.lock:
            self.requests.append(line := f"{method} {path}")
            fault = next((fault for fault in self.faults if fault["on"] in line), None)
            if fault and fault["skip"]:
                fault["skip"] -= 1
                fault = None
            elif fault:
                self.faults.remove(fault)
        if fault and not fault["after"]:
            fault["do"]()
        with self.lock:
            request = Endpoints(self, self._caller(headers), dict(parse_qsl(query)), _body(headers, content))
            response = request.answer(method, path)
        if fault and fault["after"]:
            fault["do"]()
        return response

    def _caller(self, headers):
        callers = [user for user in self.users if user.token and headers["Authorization"] == f"Bearer {user.token}"]
        if not callers:
            raise NotionError("API token is invalid.", "unauthorized")
        if headers["Notion-Version"] != "2025-09-03":
            raise NotionError("Notion-Version header failed validation.", "missing_version")
        return callers[0]


def _body(headers, content):
    if len(content) > 500_000:
        raise NotionError("Request body too large.")
    try:
        return json.loads(content) if content and headers["Content-Type"] == "application/json" else {}
    except ValueError:
        raise NotionError("Error parsing JSON body.", "invalid_json") from None


def _raise(error):
    raise error


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = 200
        wait = None
        try:
            response = self.server.notion.answer(self.command, self.path, self.headers, content)
        except NotionError as error:
            status = error.status
            wait = error.wait
            response = {"object": "error", "status": status, "code": error.code, "message": error.message}
        body = json.dumps(response | {"request_id": new_id()}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if wait is not None:
            self.send_header("Retry-After", str(wait))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815 - http.server's names

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.notion.now.timestamp())

    def log_message(self, *_):
        pass

"""A loopback web site: pages to watch, and an endpoint to call."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: Message
    body: bytes
    at: float = field(default_factory=time.monotonic, compare=False)

    @property
    def json(self):
        return json.loads(self.body)


class Site(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = {}
        self.requests = []
        self.closing = threading.Event()
        self.serve("/orders", "{}")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def url(self, path=""):
        return f"http://127.0.0.1:{self.server_port}{path}"

    def serve(self, path, body="", status=200, headers=None):
        """Serve exactly this response from now on. Return the URL."""
        headers = {"Content-Type": "text/html; charset=utf-8"} if headers is None else headers
        content = body.encode() if isinstance(body, str) else body
        return self.route(path, lambda handler: handler.answer(status, headers, content))

    def route(self, path, answer):
        self.routes[path] = answer
        return self.url(path)

    def hang(self, path):
        return self.route(path, lambda handler: self.closing.wait(120))

    def price(self, path, price):
        return self.serve(path, f'<html><body><h1>Desk lamp</h1><p class="price">{price}</p></body></html>')

    def orders(self, source=None):
        orders = [request for request in self.requests if request.method == "POST"]
        return [order for order in orders if source in (None, order.json["payload"].get("source"))]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.recorded = RecordedRequest(self.command, self.path, self.headers, body)
        self.server.requests.append(self.recorded)
        route = self.server.routes.get(self.path, lambda handler: handler.answer(404, {}, b"Not found"))
        with suppress(ConnectionError):
            route(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815 - the names that the base class looks for

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

"""An MCP server that does as it is told, and records each call that reaches it.

    server = McpServer(tmp_path)
    server.tool("page", {"text": "string"}, answer={"id": 7})
    connection = {"kind": "mcp", "command": server.command, ...}    # or `with server.serving() as url`
    assert server.calls("page") == [{"text": "Help"}]

Its script and its records are files, so every process that runs `command` shares them, and a change applies at once.
It uses only the standard library, to start quickly and to misbehave in ways that the SDK would not.
"""

import json
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
FLOODS = {
    "endless line": b"x" * 65_536,
    "notifications": b'{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}\n' * 100,
    "pings": b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n' * 100,
    "garbage": b"garbage\n" * 100,
}
HANG_SECONDS = 120


class McpServer:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.command = [sys.executable, "-I", "-S", __file__, str(folder)]

    def script(self):
        file = self.folder / "script.json"
        return json.loads(file.read_text()) if file.exists() else {"tools": {}}

    def set(self, **settings):
        """Change the script.

        `version` is MODERN or LEGACY. `start_fault` is a fault for the first message. `page_size` splits the list of
        tools, and 0 makes it endless. Over HTTP, `token` is the bearer token to demand, and `session` the session's id.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "script.new").write_text(json.dumps(self.script() | settings))
        (self.folder / "script.new").replace(self.folder / "script.json")

    def tool(self, name, params=None, *, answer="done", result=None, fault=None, schema=None, **listed):
        """Add or replace a tool. `answer` is its text or JSON, or `result` the whole result.

        A fault comes after the call is recorded. It is "hang", "die", "log", "header mismatch", "input required",
        "invalid params", "sampling" or one of FLOODS. Over HTTP it may also be a status, or "drop stream".
        """
        params = {key: {"type": type_} if isinstance(type_, str) else type_ for key, type_ in (params or {}).items()}
        required = [key for key, param in params.items() if "default" not in param]
        schema = schema or {"type": "object", "properties": params, "required": required, "additionalProperties": False}
        text = answer if isinstance(answer, str) else json.dumps(answer)
        result = result or {"content": [{"type": "text", "text": text}]}
        tool = {"listed": {"name": name, "inputSchema": schema, **listed}, "result": result, "fault": fault}
        self.set(tools=self.script()["tools"] | {name: tool})

    def calls(self, tool=None):
        """Return the arguments of each call so far."""
        return [call["arguments"] for call in self.records("calls") if tool in (None, call["name"])]

    def records(self, kind):
        """Return the "calls", the "starts" with their pid and environment, or the "messages" that came."""
        file = self.folder / f"{kind}.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def _record(self, kind, value):
        with (self.folder / f"{kind}.jsonl").open("a") as file:
            file.write(json.dumps(value) + "\n")

    def _answer(self, request):
        """Return the fault to show first, if any, and the response."""
        self._record("messages", request)
        script = self.script()
        method, params = request.get("method"), request.get("params", {})
        version = script.get("version", MODERN)
        fault, result, error = None, None, (-32601, "Method not found")
        if method == "server/discover":
            fault = script.get("start_fault")
            result = {"supportedVersions": [MODERN], "capabilities": {"tools": {}}} if version == MODERN else None
        elif method == "initialize":
            result = {"protocolVersion": LEGACY, "capabilities": {}, "serverInfo": {"name": "test", "version": "1"}}
        elif method == "tools/list":
            tools = [tool["listed"] for tool in script["tools"].values()]
            start = int(params.get("cursor", 0))
            end = start + script.get("page_size", len(tools))
            result = {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {})
        elif method == "tools/call":
            self._record("calls", params)
            fault, result = (script["tools"][params["name"]][key] for key in ("fault", "result"))
            if fault in ("header mismatch", "invalid params"):
                result, error = None, (-32020 if fault == "header mismatch" else -32602, fault)
            elif fault == "input required":
                result = {"resultType": "input_required", "requestState": "again"}
        if not (method and "id" in request):
            return None, None
        if result is None:
            return fault, {"jsonrpc": "2.0", "id": request["id"], "error": {"code": error[0], "message": error[1]}}
        modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if version == MODERN else {}
        return fault, {"jsonrpc": "2.0", "id": request["id"], "result": modern | result}

    def serve_standard_input(self):
        self._record("starts", {"pid": os.getpid(), "environment": dict(os.environ)})
        os.write(1, b"A banner, which is not a message\n")
        for line in sys.stdin.buffer:
            fault, response = self._answer(json.loads(line))
            if fault == "hang":
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                time.sleep(HANG_SECONDS)
            elif fault == "die":
                sys.exit(f"Error: the token {os.environ.get('API_TOKEN')} is wrong\n    at main")
            elif fault == "log":
                threading.Thread(
                    target=_flood, args=(lambda data: os.write(2, data), b"log\n" * 999), daemon=True
                ).start()
            elif fault == "sampling":
                params = {"messages": [], "maxTokens": 1}
                print(json.dumps({"jsonrpc": "2.0", "id": "s", "method": "sampling/createMessage", "params": params}))
            elif fault in FLOODS:
                _flood(sys.stdout.buffer.write, FLOODS[fault])
            if response:
                print(json.dumps(response), flush=True)

    @contextmanager
    def serving(self):
        """Serve streamable HTTP from this process, and yield the URL. With a slash at its end, it redirects."""
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        stopping = threading.Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                script = server.script()
                self.session = script.get("session", "1")
                if self.path != "/mcp":
                    return self.respond(307 if self.path == "/mcp/" else 404)
                if script.get("token") and self.headers["Authorization"] != f"Bearer {script['token']}":
                    return self.respond(401)
                if self.headers.get("Mcp-Session-Id", self.session) != self.session:
                    return self.respond(404)
                fault, response = server._answer(request)
                if isinstance(fault, int):
                    self.respond(fault)
                elif fault == "hang":
                    stopping.wait(HANG_SECONDS)
                elif fault == "drop stream":
                    self.respond(200, b"id: 1\nretry: 1\ndata:\n\n", "text/event-stream")
                elif fault in FLOODS:
                    self.respond(200, b"data: ", "text/event-stream")
                    _flood(self.wfile.write, FLOODS[fault].replace(b"\n", b"\n\ndata: "))
                elif fault != "die":
                    self.respond(*(200, json.dumps(response).encode()) if response else (202,))
                return None

            def do_GET(self):
                self.session = ""
                server._record("messages", {"method": "GET"})
                self.respond(405)

            def respond(self, status, body=b"", content_type="application/json"):
                self.send_response(status)
                for header in ("Content-Type", content_type), ("Location", "/mcp"), ("Mcp-Session-Id", self.session):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
            threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{http.server_port}/mcp"
            finally:
                stopping.set()
                http.shutdown()


def _flood(write, data):
    deadline = time.monotonic() + HANG_SECONDS
    with suppress(OSError):
        while time.monotonic() < deadline:
            write(data)


if __name__ == "__main__":
    McpServer(sys.argv[1]).serve_standard_input()

"""A stand-in for Claude's Messages and Message Batches APIs and an OpenAI-compatible server, on one loopback port.

It follows the vendors' documentation and the SDK's types, and rejects the requests that they say are invalid. It counts
one token per four bytes.
"""

import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The supported models, each with the smallest prefix that it caches, in tokens.
MIN_CACHE_TOKENS = {f"claude-{name}": 512 for name in "opus-5-5 opus-5-6 sonnet-5-5 sonnet-5-6 haiku-5-5".split()}
MIN_CACHE_TOKENS |= {"claude-opus-5": 512, "claude-opus-4-8": 1024, "claude-haiku-4-5": 4096}

_FIELDS = """max_tokens messages model cache_control container diagnostics inference_geo metadata output_config
    service_tier speed stop_sequences system thinking tool_choice tools"""
_KEYWORDS = """type enum const anyOf allOf $ref $defs definitions default properties required additionalProperties
    items minItems format pattern title description"""
_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid".split()
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_ANTHROPIC_ERRORS = {
    "spending cap": (429, "You have reached your monthly threshold.", "enforced_spend_limit_reached"),
    "no credit": (400, "Your credit balance is too low to access the Anthropic API."),
    "no workspace": (400, "anthropic-workspace-id is required when authenticating with an identity-linked API key"),
    "too long": (400, "prompt is too long: 1200000 tokens > 1000000 maximum"),
    "content filter": (400, "Output blocked by content filtering policy"),
}
_GROQ_LIMIT = (
    "on tokens per minute (TPM): Limit 8000, Requested 9200. Need more tokens? Upgrade to Dev Tier today at "
    "https://console.groq.com/settings/billing"
)
_FLAGGED = {
    "code": 403,
    "message": 'This model requires moderation. Your input was flagged for "harassment".',
    "metadata": {
        "reasons": ["harassment"],
        "flagged_input": "my credit balance is too long",
        "provider_name": "OpenAI",
    },
}
_UPSTREAM = {"code": 502, "message": "Provider returned error"}
# Other providers' errors, each with its status and whole body.
_OTHER_PROVIDER_ERRORS = {
    "groq rate limit": (
        429,
        {"error": {"message": f"Rate limit reached {_GROQ_LIMIT}", "code": "rate_limit_exceeded"}},
    ),
    "groq too large": (413, {"error": {"message": f"Request too large {_GROQ_LIMIT}", "code": "rate_limit_exceeded"}}),
    "openai too large": (429, {"error": {"message": "Request too large for gpt", "code": "rate_limit_exceeded"}}),
    "openai no credit": (429, {"error": {"message": "Check your billing details.", "code": "insufficient_quota"}}),
    "gemini rate limit": (429, [{"error": {"code": 429, "message": "Check your plan and billing details."}}]),
    "azure filter": (400, {"error": {"message": "The response was filtered.", "code": "content_filter"}}),
    "firewall": (403, "<html><title>Attention required</title>You do not have access to this site.</html>"),
    "openrouter flagged": (403, {"error": _FLAGGED}),
    "openrouter flagged late": (200, {"error": _FLAGGED}),
    "openrouter limited late": (200, {"error": {"code": 429, "message": "Rate limited upstream"}}),
    "openrouter failed late": (200, {"error": _UPSTREAM}),
    "openrouter failed midway": (
        200,
        {"choices": [{"message": {"content": '{"tell": true}'}, "finish_reason": "error", "error": _UPSTREAM}]},
    ),
}
_HTTP_FAILURES = (
    "timeout",
    "drip",
    "hang up",
    "redirect",
    "nonsense",
    *_ANTHROPIC_ERRORS,
    *_OTHER_PROVIDER_ERRORS,
    *range(400, 600),
)
_FINISH_REASONS = {"end_turn": "stop", "max_tokens": "length", "refusal": "content_filter", "tool_use": "tool_calls"}
THINKING_TOKENS = 40  # tokens in each of Claude's answers


class ApiError(Exception):
    """A rejected request. The arguments are the HTTP status and the message."""


def require(condition, message):
    if not condition:
        raise ApiError(400, message)


def check_message(body):
    _check_fields(body, _FIELDS, needed="max_tokens messages model")
    if body["model"] not in MIN_CACHE_TOKENS:
        raise ApiError(404, f"model: {body['model']}")
    is_haiku_4 = body["model"] == "claude-haiku-4-5"
    require(type(body["max_tokens"]) is int and 0 < body["max_tokens"] <= 128_000, "max_tokens: out of range")
    require(
        is_haiku_4 or body.get("thinking", {}).get("type") not in ("enabled", "disabled"), "thinking: not supported"
    )
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require("haiku" in body["model"] or not forced, "tool_choice: forced tool use is not supported")
    require(body["messages"] and body["messages"][-1]["role"] == "user", "messages: must end with the user's turn")
    for message in body["messages"]:
        _check_fields(message, "role content", needed="role content")
        require(message["role"] in ("user", "assistant") and message["content"], "messages: role and content")
    contents = [body.get("system", []), *(message["content"] for message in body["messages"])]
    blocks = [block for content in contents if not isinstance(content, str) for block in content]
    for block in blocks:
        _check_fields(block, "type text cache_control citations", needed="type text")
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        require(block["text"].encode(errors="replace").decode() == block["text"], "no low surrogate in string")
    cache_markers = [block["cache_control"] for block in blocks if block.get("cache_control")]
    require(
        len(cache_markers) <= 4 and all(marker["type"] == "ephemeral" for marker in cache_markers),
        "cache_control: at most 4",
    )
    config = body.get("output_config", {})
    _check_fields(config, "effort format")
    efforts = () if is_haiku_4 else ("low", "medium", "high", "xhigh", "max")
    require(config.get("effort") in (None, *efforts), "This model does not support that effort.")
    if response_format := config.get("format"):
        _check_fields(response_format, "type schema", needed="type schema")
        require(response_format["type"] == "json_schema", "output_config.format.type: must be json_schema")
        _check_schema(response_format["schema"])


def check_chat(body, server):
    known = "model messages max_tokens max_completion_tokens response_format temperature top_p seed stop"
    _check_fields(body, known, needed="model messages")
    if server == "openai":
        unsupported = "Unsupported parameter: 'max_tokens' is not supported with this model."
        require("max_tokens" not in body, f"{unsupported} Use 'max_completion_tokens' instead.")
    elif server != "vllm":
        require("max_completion_tokens" not in body, "max_completion_tokens would be ignored, which leaves no limit")
    for message in body["messages"]:
        _check_fields(message, "role content name", needed="role content")
    if response_format := body.get("response_format"):
        _check_fields(response_format, "type json_schema", needed="type json_schema")
        _check_fields(response_format["json_schema"], "name description schema strict", needed="name schema")
        for node in (
            _schema_nodes(response_format["json_schema"]["schema"])
            if response_format["json_schema"].get("strict")
            else ()
        ):
            require("default" not in node, "'default' is not permitted")
            if node.get("type") == "object":
                require(node.get("additionalProperties") is False, "'additionalProperties' must be false")
                require(set(node.get("required", ())) == set(node["properties"]), "'required' must have every key")


def _check_schema(schema):
    for node in _schema_nodes(schema):
        _check_fields(node, _KEYWORDS)
        require(node.get("type") != "object" or node.get("additionalProperties") is False, "additionalProperties")
        require(node.get("minItems", 0) <= 1, "minItems: only 0 and 1 are supported")
        require(node.get("format") in (None, *_FORMATS), "format: not supported")
        require("anyOf" not in node or not node.keys() & {"type", "properties"}, "anyOf: must stand alone")
        require(not any(isinstance(value, dict | list) for value in node.get("enum", ())), "enum: only simple values")
    optional = [len(node.get("properties", {}).keys() - node.get("required", ())) for node in _schema_nodes(schema)]
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in _schema_nodes(schema))
    require(sum(optional) <= 24 and unions <= 16, "Schemas contains too many optional or union-typed parameters")
    # The documentation gives no figure for this limit. Users report the error from about 15 properties in an object.
    require(max(optional) <= 12, "Schema is too complex for compilation.")
    _check_references(schema, schema, ())


def _check_references(node, root, trail):
    for reference in (child["$ref"] for child in _schema_nodes({**node, "$defs": {}}) if "$ref" in child):
        require(reference.startswith("#/$defs/"), "External references are not supported")
        require(reference not in trail, f"Recursive schemas are not supported: {json.dumps(trail)}")
        _check_references(root["$defs"][reference.removeprefix("#/$defs/")], root, (*trail, reference))


def _schema_nodes(node):
    yield node
    named = [child for key in ("properties", "$defs", "definitions") for child in node.get(key, {}).values()]
    for child in (*named, *node.get("anyOf", ()), *node.get("allOf", ()), *filter(None, [node.get("items")])):
        yield from _schema_nodes(child)


def _check_fields(value, known, needed=""):
    require(not (extra := value.keys() - known.split()), f"{sorted(extra)}: Extra inputs are not permitted")
    require(not (absent := set(needed.split()) - value.keys()), f"{sorted(absent)}: Field required")


def count_tokens(value):
    return -(-len((value if isinstance(value, str) else json.dumps(value)).encode()) // 4)


def user_text(body):
    """The user's turn of a request of either kind."""
    return "\n".join(block["text"] for block in _blocks(body["messages"][-1]["content"]))


@dataclass
class Batch:
    id: str
    requests: list
    status: str = "in_progress"
    results: list = field(default_factory=list)
    created: datetime = field(default_factory=lambda: datetime.now(UTC))


class ClaudeServer(ThreadingHTTPServer):
    """`url` is for ANTHROPIC_BASE_URL; `url + "/v1"` is the OpenAI-compatible server, which takes `chat_key`."""

    request_queue_size = 128
    key = "sk-ant-api03-stand-in-secret"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.chat_key = None
        self.answer = lambda body: {}  # a string is sent as it is
        self.failure_for = lambda body: None  # like `fail`, but decided per request from its body
        self.thinking = THINKING_TOKENS
        self.category = "cyber"
        self.geo = "global"
        self.chat_server = "llama.cpp"  # or "ollama", "vllm" or "openai"
        self.context = 128_000  # the chat server's context size, in tokens
        self.requests = []
        self.batches = []
        self.seen = []  # the path and headers of every request
        self.rejected = []  # the error message of every invalid request
        self.retry_after = 1
        self.clock = time.monotonic
        self.closing = threading.Event()
        self._lock = threading.RLock()
        self._failures = []
        self._cache = {}
        self._ids = itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def fail(self, kind, times=1):
        """Queue a failure. An HTTP failure affects the next request of any kind, and a stop reason the next answer."""
        self._failures += [kind] * times

    def end_batches(self, outcome="succeeded"):
        """End the running batches, with their results in reverse order.

        `outcome` may be a list with an outcome, or "missing", for each request.
        """
        for batch in self.batches:
            if batch.status != "ended":
                outcomes = [outcome] * len(batch.requests) if isinstance(outcome, str) else outcome
                batch.results = [
                    {"custom_id": request["custom_id"], "result": self._result(request["params"], request_outcome)}
                    for request, request_outcome in zip(batch.requests, outcomes, strict=True)
                    if request_outcome != "missing"
                ][::-1]
                batch.status = "ended"

    def next_failure(self, body, on_the_wire):
        with self._lock:
            if self._failures and on_the_wire == (self._failures[0] in _HTTP_FAILURES):
                return self._failures.pop(0)
        failure = self.failure_for(body) if "messages" in body else None
        return failure if on_the_wire == (failure in _HTTP_FAILURES) else None

    def route(self, method, path, body):
        match method, path.split("/")[1:]:
            case "POST", ["v1", "messages"]:
                check_message(body)
                self.requests.append(body)
                return self._message(body, "standard")
            case "POST", ["v1", "chat", "completions"]:
                check_chat(body, self.chat_server)
                self.requests.append(body)
                return self._completion(body)
            case "GET", ["v1", "models"]:
                return {"object": "list", "data": [{"id": "qwen3-8b", "object": "model", "owned_by": "vllm"}]}
            case "GET", ["v1", "models", model] if model in MIN_CACHE_TOKENS:
                dated = {"created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
                return {"type": "model", "id": model, "display_name": model} | dated
            case "POST", ["v1", "messages", "batches"]:
                return self._describe(self._create(body))
            case _, ["v1", "messages", "batches", id_, *rest]:
                for batch in self.batches:
                    if batch.id == id_:
                        return self._on_batch(batch, method, *rest)
        raise ApiError(404, "Not found")

    def _text(self, body, limit):
        answer = self.answer(body)
        stop = self.next_failure(body, on_the_wire=False) or "end_turn"
        text = answer if isinstance(answer, str) else json.dumps(answer)
        if count_tokens(text) + self.thinking > limit:
            return text[: max(0, limit - self.thinking) * 4], "max_tokens"
        # For any other stop reason the text is a valid answer, so only the reason reveals the failure.
        return {"refusal": "I cannot help with that.", "max_tokens": text[:-1]}.get(stop, text), stop

    def _message(self, body, tier):
        config = body.get("output_config", {})
        turns = [block for message in body["messages"] for block in _blocks(message["content"])]
        blocks = [{"text": json.dumps(config.get("format", ""))}, *_blocks(body.get("system", [])), *turns]
        marked = max((index + 1 for index, block in enumerate(blocks) if block.get("cache_control")), default=0)
        size = sum(count_tokens(block["text"]) for block in blocks[:marked])
        size = size if size >= MIN_CACHE_TOKENS[body["model"]] else 0
        prefix = (body["model"], config.get("effort"), *(block["text"] for block in blocks[:marked]))
        hit = self._cache.get(prefix, float("-inf")) > self.clock()
        text, stop = self._text(body, body["max_tokens"])
        self._cache[prefix] = self.clock() + 300  # readable only once an answer has begun
        written = 0 if hit else size
        return {
            "id": f"msg_{next(self._ids):024}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [{"type": "thinking", "thinking": "", "signature": "c2ln"}, {"type": "text", "text": text}],
            "stop_reason": stop,
            "stop_sequence": None,
            "stop_details": {"type": "refusal", "category": self.category} if stop == "refusal" else None,
            "usage": {
                "input_tokens": sum(count_tokens(block["text"]) for block in blocks) - size,
                "cache_creation_input_tokens": written,
                "cache_read_input_tokens": size - written,
                "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
                "output_tokens": min(count_tokens(text) + self.thinking, body["max_tokens"]),
                "inference_geo": self.geo,
                "service_tier": tier,
            },
        }

    def _completion(self, body):
        prompt_tokens = count_tokens(body["messages"])
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        if self.chat_server == "ollama":
            prompt_tokens = min(prompt_tokens, self.context)
        elif self.chat_server == "vllm":
            requested = (
                f"However, you requested {limit or 0} output tokens "
                f"and your prompt contains {prompt_tokens} input tokens."
            )
            error_message = f"This model's maximum context length is {self.context} tokens. {requested}"
            require(prompt_tokens + (limit or 1) <= self.context, error_message)
        else:
            require(prompt_tokens < self.context, "the request exceeds the available context size, try increasing it")
        text, stop = self._text(body, limit or self.context - prompt_tokens)
        message = {"role": "assistant", "content": text, "refusal": None}
        return {
            "id": f"chatcmpl-{next(self._ids)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": _FINISH_REASONS.get(stop, stop)}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": count_tokens(text),
                "total_tokens": prompt_tokens + count_tokens(text),
            },
        }

    def _create(self, body):
        require(set(body) == {"requests"} and body["requests"], "requests: at least one is required")
        for request in body["requests"]:
            require(set(request) == {"custom_id", "params"}, "requests: each has custom_id and params")
            require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", request["custom_id"]), "custom_id: does not match pattern")
            check_message(request["params"])
        ids = [request["custom_id"] for request in body["requests"]]
        require(len(set(ids)) == len(ids), "custom_id: must be unique")
        self.requests += [request["params"] for request in body["requests"]]
        self.batches.append(batch := Batch(f"msgbatch_{next(self._ids):024}", body["requests"]))
        return batch

    def _on_batch(self, batch, method, *rest):
        match method, *rest:
            case ["GET"]:
                return self._describe(batch)
            case "POST", "cancel":
                if batch.status == "ended":
                    raise ApiError(400, "The batch has already ended.")
                batch.status = "canceling"
                return self._describe(batch)
            case "GET", "results" if batch.status == "ended":
                return "".join(json.dumps(result, ensure_ascii=False) + "\n" for result in batch.results)
        raise ApiError(404, "Not found")

    def _result(self, params, outcome):
        if outcome == "succeeded" and (error := _ANTHROPIC_ERRORS.get(self.failure_for(params))):
            return {"type": "errored", "error": _error(*error)}
        if outcome == "succeeded":
            return {"type": outcome, "message": self._message(params, "batch")}
        assert outcome in ("errored", "canceled", "expired")
        return {"type": outcome} | ({"error": _error(500, "Internal error")} if outcome == "errored" else {})

    def _describe(self, batch):
        ended = batch.status == "ended"
        kinds = [result["result"]["type"] for result in batch.results]
        counts = {kind: kinds.count(kind) for kind in ("succeeded", "errored", "canceled", "expired")}
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": batch.status,
            "request_counts": counts | {"processing": 0 if ended else len(batch.requests)},
            "created_at": batch.created.isoformat(),
            "expires_at": (batch.created + timedelta(days=1)).isoformat(),
            "ended_at": datetime.now(UTC).isoformat() if ended else None,
            "results_url": f"{self.url}/v1/messages/batches/{batch.id}/results" if ended else None,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers))
        with suppress(ConnectionError):
            try:
                self._authenticate()
                body = json.loads(content or "{}")
                if failure := self.server.next_failure(body, on_the_wire=True):
                    self._fail(failure)
                else:
                    self._send(200, self.server.route(self.command, self.path, body))
            except ApiError as rejected:
                self.server.rejected.append(rejected.args[1])
                self._send(rejected.args[0], _error(*rejected.args))

    def do_POST(self):
        self.do_GET()

    def _authenticate(self):
        chat = self.path.endswith(("/chat/completions", "/v1/models"))
        key = self.server.chat_key if chat else self.server.key
        authorization = self.headers["Authorization"]
        if authorization != (key and f"Bearer {key}") or "x-api-key" in self.headers:
            raise ApiError(401, f"Invalid key: {authorization}")
        require(chat or self.headers["anthropic-version"] == "2026-10-21", "anthropic-version: header is required")

    def _fail(self, kind):
        match kind:
            case "timeout":
                self.server.closing.wait(150)
            case "drip":
                self._send(200, "", {"Content-Length": 3000})
                for _ in range(3000):
                    if not self.server.closing.wait(0.05):
                        self.wfile.write(b" ")
            case "redirect":
                self._send(307, "", {"Location": f"{self.server.url}/elsewhere"})
            case "nonsense":
                self._send(200, {})
            case "hang up":
                pass
            case _ if kind in _OTHER_PROVIDER_ERRORS:
                status, body = _OTHER_PROVIDER_ERRORS[kind]
                self._send(status, body, {"Retry-After": self.server.retry_after} if status == 429 else {})
            case _:
                # Some servers repeat the credential in their errors.
                error = _ANTHROPIC_ERRORS.get(kind, (kind, f"Trouble with {self.headers['Authorization']}"))
                self._send(error[0], _error(*error), {"Retry-After": self.server.retry_after} if kind == 429 else {})

    def _send(self, status, body, headers=None):
        is_jsonl = isinstance(body, str)
        content = (body if is_jsonl else json.dumps(body)).encode()
        defaults = {"Content-Type": "application/x-jsonl" if is_jsonl else "application/json", "request-id": "req_1"}
        self.send_response(status)
        for name, value in (defaults | {"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _error(status, message, code=None):
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    return {"type": "error", "error": error | ({"details": {"error_code": code}} if code else {})}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content

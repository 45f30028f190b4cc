"""A server that speaks OpenAI's Chat Completions, such as llama.cpp, Ollama or vLLM."""

import json
import re
import time
from dataclasses import replace
from typing import Any

import httpx
from pydantic import BaseModel

from shared.errors import Problem
from shared.logs import log
from shared.models import Routing, Server
from shared.settings import secret
from shared.tls import authorities
from worker.models import errors, wire
from worker.models.terms import BadAnswer, Prompt, TimedOut, Tokens, Unavailable, Uncertain
from worker.models.wire import Count, Result

TRUNCATED = (
    "the text is too long for the model: its server read only a part. The operator can raise its context length."
)

_SMALLEST_CONTEXT, _MOST_BYTES_A_TOKEN = 500, 5.5
_PADDING, _PROBE_TOKENS = "Answer as briefly as you can, since this request only counts the tokens of the prompt.", 16
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_WANTS_NEWER_NAME = re.compile(r"use .?max_completion_tokens|max_tokens.? is not supported", re.I)
_LIMIT_TOO_HIGH = re.compile(
    r"maximum context length|max_(completion_)?tokens\W* (is too large|must be (less|at most))|max_model_len", re.I
)
_BEFORE = re.compile(r"\s*(<think>.*?</think>\s*)?(```(json)?)?", re.S)  # from servers that enforce no schema


class _Details(BaseModel):
    cached_tokens: Count | None = None


class _Usage(BaseModel):
    prompt_tokens: Count
    completion_tokens: Count
    prompt_tokens_details: _Details | None = None

    def tokens(self) -> Tokens:
        cached = min((self.prompt_tokens_details or _Details()).cached_tokens or 0, self.prompt_tokens)
        return Tokens(self.prompt_tokens - cached, self.completion_tokens, cached)


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Error(BaseModel):
    """OpenRouter has already sent status 200 when generation fails, so the real status is in the body."""

    code: int | str | None = None
    type: str | None = None
    message: str | None = None

    def failure(self, key: str | None) -> BadAnswer | Unavailable:
        status = int(self.code or 0) if re.fullmatch("[45][0-9][0-9]", str(self.code)) else 500
        return errors.failure(status, {}, self.model_dump_json(), key)


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: _Error | None = None

    def value(self) -> dict[str, Any] | BadAnswer:
        if self.message.refusal or self.finish_reason == "content_filter":
            return BadAnswer(wire.REFUSED, final=True)
        if self.finish_reason == "length":
            return wire.CutOff(wire.CUT_OFF, final=True)
        if self.finish_reason != "stop":
            return BadAnswer(wire.UNFINISHED)
        return wire.json_object(_BEFORE.sub("", self.message.content or "", count=1).rstrip().removesuffix("```"))


class _Completion(BaseModel):
    choices: list[_Choice] = []
    usage: _Usage | None = None
    error: _Error | None = None

    def result(self, key: str | None) -> Result:
        tokens = self.usage.tokens() if self.usage else None
        if error := self.error or next((choice.error for choice in self.choices), None):
            return Result(error.failure(key), tokens or Tokens())
        if not self.choices:
            return Result(Uncertain(wire.NO_ANSWER), tokens)
        return Result(self.choices[0].value(), tokens)


class Compatible:
    def __init__(self, server: Server, routing: Routing) -> None:
        self._server, self._routing = server, routing
        self._needs_newer_name = False
        self._cuts_at: int | None = None  # the length, in tokens, to which the server was seen to cut a prompt

    def ask(self, model: str, prompt: Prompt) -> Result:
        deadline = time.monotonic() + (seconds := self._routing.timeout(model, prompt.max_tokens))
        result = self._send(prompt, seconds)
        if result.tokens and _may_be_truncated(prompt, result.tokens):
            return self._checked_for_truncation(prompt, result, deadline - time.monotonic())
        return result

    def _send(self, prompt: Prompt, seconds: float) -> Result:
        key, tls = self._key(), authorities()

        async def exchange() -> Result:
            timeout = httpx.Timeout(None, connect=wire.CONNECT_SECONDS)
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            async with httpx.AsyncClient(verify=tls, trust_env=False, timeout=timeout, headers=headers) as client:
                return await self._complete(client, prompt, key)

        try:
            return wire.within(seconds, exchange)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise Unavailable(wire.UNREACHABLE) from None
        except httpx.HTTPError:
            raise Uncertain(wire.BROKEN) from None

    async def _complete(self, client: httpx.AsyncClient, prompt: Prompt, key: str | None) -> Result:
        """Sends the request again where the server objects only to its limit of tokens."""
        body = request(self._server, prompt, self._needs_newer_name)
        response = await client.post(self._server.endpoint, json=body)
        if "max_tokens" in body and _complains_of(response, _WANTS_NEWER_NAME):
            self._needs_newer_name = True
            body = request(self._server, prompt, newer_name=True)
            response = await client.post(self._server.endpoint, json=body)
        if _complains_of(response, _LIMIT_TOO_HIGH):
            # The server then takes what room it has. That is less than was asked for, so the reservation holds.
            unlimited = {name: value for name, value in body.items() if name not in _LIMIT_NAMES}
            response = await client.post(self._server.endpoint, json=unlimited)
        if not response.is_success:
            return Result.of(errors.failure(response.status_code, response.headers, response.text, key))
        return wire.parse(_Completion, response.content).result(key)

    def _checked_for_truncation(self, prompt: Prompt, result: Result, seconds: float) -> Result:
        """Ollama cuts a prompt to its context without a word. If a longer prompt counts the same, it did."""
        first = result.tokens or Tokens()
        if _prompt_tokens(first) == self._cuts_at:
            return Result(BadAnswer(TRUNCATED, final=True), first)
        longer = replace(prompt, system=f"{prompt.system}\n\n{_PADDING}", max_tokens=_PROBE_TOKENS)
        try:
            probe = self._send(longer, seconds)
        except Unavailable as failure:
            probe = Result.of(failure)
        second = probe.tokens or Tokens()
        both = Tokens(first.input + second.input, first.output + second.output, first.cache_read + second.cache_read)
        # On a slow machine, reading a full context twice can take longer than the deadline. The suspicion then stands.
        if isinstance(probe.value, TimedOut) or abs(_prompt_tokens(second) - _prompt_tokens(first)) <= 1:
            self._cuts_at = _prompt_tokens(first)
            log.warning("model_prompt_truncated", model=self._server.model, read=self._cuts_at)
            return Result(BadAnswer(TRUNCATED, final=True), both)
        if isinstance(probe.value, Unavailable) and not isinstance(probe.value, wire.Rejected):
            return Result(probe.value, both)
        return Result(result.value, both)

    def _key(self) -> str | None:
        try:
            return self._server.key_env and secret(self._server.key_env)
        except Problem as problem:
            log.warning("model_key_missing", cause=str(problem))
            raise Unavailable("the key for the model is not set. Tell the operator.", wire.OPERATOR_WAIT) from None


def request(server: Server, prompt: Prompt, newer_name: bool = False) -> dict[str, Any]:
    schema = wire.strict(prompt.answer.model_json_schema())
    # Local servers make a grammar of the schema and do not show it to the model, which then misses its descriptions.
    system = f"{prompt.system}\n\nAnswer with one JSON object of this schema:\n{json.dumps(schema)}"
    # OpenAI's newer models reject the older name, which is the only one that some servers read.
    openai = httpx.URL(server.url).host.endswith((".openai.com", ".openai.azure.com"))
    return {
        "model": server.model,
        "max_completion_tokens" if newer_name or openai else "max_tokens": prompt.max_tokens,
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": "\n\n".join(prompt.texts)}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}},
    }


def _complains_of(response: httpx.Response, complaint: re.Pattern[str]) -> bool:
    return response.status_code in (400, 422) and complaint.search(errors.explanation(response.text)) is not None


def _prompt_tokens(tokens: Tokens) -> int:
    return tokens.input + tokens.cache_read


def _may_be_truncated(prompt: Prompt, tokens: Tokens) -> bool:
    """Whether the server counted too few tokens for the prompt, or as many as a context is likely to hold."""
    counted = _prompt_tokens(tokens)
    if counted < _SMALLEST_CONTEXT:  # the server does not count, or leaves out what it had cached
        return False
    schema = json.dumps(prompt.answer.model_json_schema())
    size = sum(len(text.encode()) for text in (prompt.system, schema, *prompt.texts))
    # Ollama keeps the whole context, one token less, or half of it and two more.
    return size > counted * _MOST_BYTES_A_TOKEN or any((counted + 1) % step <= 3 for step in (1000, 1024))

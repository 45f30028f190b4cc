"""The provider for servers with OpenAI's Chat Completions API, such as llama.cpp, Ollama or vLLM."""

import json
import re
import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import httpx
from pydantic import BaseModel

from shared.config import ModelsConfig, ModelServer
from shared.errors import UserError
from shared.http import DeadlineClient, NoResponseError
from shared.logs import log
from shared.settings import read_secret
from worker.llm import provider
from worker.llm.provider import ProviderResult, TokenCount
from worker.llm.types import BadAnswer, ModelTimeout, ModelUnavailable, PossiblyBilledFailure, Prompt, TokenUsage

PROMPT_TRUNCATED = (
    "the text is too long for the model: its server read only a part. The operator can raise its context length."
)

_MIN_CONTEXT_TOKENS = 500
_MAX_BYTES_PER_TOKEN = 5.5
_PROBE_PADDING = "Answer as briefly as you can, since this request only counts the tokens of the prompt."
_PROBE_TOKENS = 16
_TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_WANTS_MAX_COMPLETION_TOKENS = re.compile(r"use .?max_completion_tokens|max_tokens.? is not supported", re.I)
_LIMIT_TOO_HIGH = re.compile(
    r"maximum context length|max_(completion_)?tokens\W* (is too large|must be (less|at most))|max_model_len", re.I
)
_ANSWER_PREAMBLE = re.compile(r"\s*(<think>.*?</think>\s*)?(```(json)?)?", re.S)  # from servers that enforce no schema


class _PromptTokenDetails(BaseModel):
    cached_tokens: TokenCount | None = None


class _Usage(BaseModel):
    prompt_tokens: TokenCount
    completion_tokens: TokenCount
    prompt_tokens_details: _PromptTokenDetails | None = None

    def tokens(self) -> TokenUsage:
        cached = min((self.prompt_tokens_details or _PromptTokenDetails()).cached_tokens or 0, self.prompt_tokens)
        return TokenUsage(self.prompt_tokens - cached, self.completion_tokens, cached)


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Error(BaseModel):
    """OpenRouter has already sent status 200 when generation fails, so the real status is in the body."""

    code: int | str | None = None
    type: str | None = None
    message: str | None = None

    def to_exception(self, key: str | None) -> BadAnswer | ModelUnavailable:
        status = int(self.code or 0) if re.fullmatch("[45][0-9][0-9]", str(self.code)) else 500
        return provider.classify_http_error(status, {}, self.model_dump_json(), key)


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: _Error | None = None

    def value(self) -> dict[str, Any] | BadAnswer:
        if self.message.refusal or self.finish_reason == "content_filter":
            return BadAnswer(provider.REFUSED, final=True)
        if self.finish_reason == "length":
            return provider.AnswerCutOff(provider.CUT_OFF, final=True)
        if self.finish_reason != "stop":
            return BadAnswer(provider.UNFINISHED)
        return provider.parse_json_answer(
            _ANSWER_PREAMBLE.sub("", self.message.content or "", count=1).rstrip().removesuffix("```")
        )


class _Completion(BaseModel):
    choices: list[_Choice] = []
    usage: _Usage | None = None
    error: _Error | None = None

    def result(self, key: str | None) -> ProviderResult:
        tokens = self.usage.tokens() if self.usage else None
        if error := self.error or next((choice.error for choice in self.choices), None):
            return ProviderResult(error.to_exception(key), tokens or TokenUsage())
        if not self.choices:
            return ProviderResult(PossiblyBilledFailure(provider.INVALID_RESPONSE), tokens)
        return ProviderResult(self.choices[0].value(), tokens)


class OpenAiProvider:
    def __init__(self, server: ModelServer, routing: ModelsConfig) -> None:
        self._server = server
        self._routing = routing
        self._uses_max_completion_tokens = False
        self._truncates_at: int | None = None  # the length, in tokens, to which the server was seen to cut a prompt

    def ask(self, model: str, prompt: Prompt) -> ProviderResult:
        deadline = time.monotonic() + (seconds := self._routing.timeout(model, prompt.max_tokens))
        result = self._send(prompt, seconds)
        if result.tokens and _may_be_truncated(prompt, result.tokens):
            return self._probe_for_truncation(prompt, result, deadline - time.monotonic())
        return result

    def _send(self, prompt: Prompt, seconds: float) -> ProviderResult:
        key = self._api_key()
        with closing(DeadlineClient("The model's server", seconds)) as client:
            client.headers.update({"Authorization": f"Bearer {key}"} if key else {})
            try:
                return client.run(self._complete(client, prompt, key))
            except NoResponseError as error:
                return ProviderResult.from_failure(provider.classify_no_response(error, seconds))

    async def _complete(self, client: httpx.AsyncClient, prompt: Prompt, key: str | None) -> ProviderResult:
        """Send the request, and send it again if the server rejects only its token limit."""
        body = build_chat_request(self._server, prompt, self._uses_max_completion_tokens)
        response = await client.post(self._server.endpoint, json=body)
        if "max_tokens" in body and _is_error_matching(response, _WANTS_MAX_COMPLETION_TOKENS):
            self._uses_max_completion_tokens = True
            body = build_chat_request(self._server, prompt, newer_name=True)
            response = await client.post(self._server.endpoint, json=body)
        if _is_error_matching(response, _LIMIT_TOO_HIGH):
            # The server then uses the context that it has left. That is less than the limit, so the reservation covers
            # it.
            unlimited = {name: value for name, value in body.items() if name not in _TOKEN_LIMIT_FIELDS}
            response = await client.post(self._server.endpoint, json=unlimited)
        if not response.is_success:
            return ProviderResult.from_failure(
                provider.classify_http_error(response.status_code, response.headers, response.text, key)
            )
        return provider.parse_response(_Completion, response.content).result(key)

    def _probe_for_truncation(self, prompt: Prompt, result: ProviderResult, seconds: float) -> ProviderResult:
        """Detect a truncated prompt, which Ollama does not report: a longer prompt then has the same token count."""
        first = result.tokens or TokenUsage()
        if _prompt_tokens(first) == self._truncates_at:
            return ProviderResult(BadAnswer(PROMPT_TRUNCATED, final=True), first)
        longer = replace(prompt, system=f"{prompt.system}\n\n{_PROBE_PADDING}", max_tokens=_PROBE_TOKENS)
        try:
            probe = self._send(longer, seconds)
        except ModelUnavailable as failure:
            probe = ProviderResult.from_failure(failure)
        second = probe.tokens or TokenUsage()
        total = TokenUsage(
            first.input + second.input, first.output + second.output, first.cache_read + second.cache_read
        )
        # On a slow machine, reading a full context twice can exceed the deadline. Assume truncation in that case.
        if isinstance(probe.value, ModelTimeout) or abs(_prompt_tokens(second) - _prompt_tokens(first)) <= 1:
            self._truncates_at = _prompt_tokens(first)
            log.warning("model_prompt_truncated", model=self._server.model, read=self._truncates_at)
            return ProviderResult(BadAnswer(PROMPT_TRUNCATED, final=True), total)
        if isinstance(probe.value, ModelUnavailable) and not isinstance(probe.value, provider.RequestRejected):
            return ProviderResult(probe.value, total)
        return ProviderResult(result.value, total)

    def _api_key(self) -> str | None:
        try:
            return self._server.key_env and read_secret(self._server.key_env)
        except UserError as error:
            log.warning("model_key_missing", cause=str(error))
            raise ModelUnavailable(
                "the key for the model is not set. Tell the operator.", provider.OPERATOR_FIX_WAIT
            ) from None


def build_chat_request(server: ModelServer, prompt: Prompt, newer_name: bool = False) -> dict[str, Any]:
    schema = provider.strict_schema(prompt.answer_schema.model_json_schema())
    # Local servers compile the schema into a grammar without showing it to the model, which would miss its
    # descriptions.
    system = f"{prompt.system}\n\nAnswer with one JSON object of this schema:\n{json.dumps(schema)}"
    # OpenAI's newer models reject the older name, which is the only one that some servers read.
    is_openai = httpx.URL(server.url).host.endswith((".openai.com", ".openai.azure.com"))
    return {
        "model": server.model,
        "max_completion_tokens" if newer_name or is_openai else "max_tokens": prompt.max_tokens,
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": "\n\n".join(prompt.texts)}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}},
    }


def _is_error_matching(response: httpx.Response, pattern: re.Pattern[str]) -> bool:
    return response.status_code in (400, 422) and pattern.search(provider.extract_error_text(response.text)) is not None


def _prompt_tokens(tokens: TokenUsage) -> int:
    return tokens.input + tokens.cache_read


def _may_be_truncated(prompt: Prompt, tokens: TokenUsage) -> bool:
    """Return whether the server counted too few tokens for the prompt, or a number close to a typical context size."""
    counted = _prompt_tokens(tokens)
    if counted < _MIN_CONTEXT_TOKENS:  # the server does not count, or leaves out what it had cached
        return False
    schema = json.dumps(prompt.answer_schema.model_json_schema())
    size = sum(len(text.encode()) for text in (prompt.system, schema, *prompt.texts))
    # Ollama keeps the whole context, one token less, or half of it and two more.
    return size > counted * _MAX_BYTES_PER_TOKEN or any((counted + 1) % step <= 3 for step in (1000, 1024))

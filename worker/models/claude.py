"""Anthropic's Messages and Message Batches, through its SDK. That is slow to import, so import this late."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anthropic
import httpx2
from pydantic import BaseModel

from shared.models import SHORTEST_TIMEOUT, Routing
from shared.tls import authorities
from worker.models import errors, wire
from worker.models.terms import BadAnswer, Prompt, Tokens, Unavailable, Uncertain
from worker.models.wire import Count, Result

T = TypeVar("T")

# Whether Anthropic advises a fallback model for a refusal in this category. For one in no category, it does.
_CATEGORIES = {
    "cyber": True,
    "cryptanalysis": True,
    "bio": True,
    "frontier_llm": True,
    "general_harms": False,
    "reasoning_extraction": False,
}
_UNANSWERED = {"expired": "the batch expired.", "canceled": "the batch was cancelled."}


# The SDK does not validate what it receives, so these do.
class _Usage(BaseModel):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    inference_geo: str | None = None


class _Block(BaseModel):
    type: str
    text: str = ""


class _StopDetails(BaseModel):
    category: str | None = None


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None
    stop_details: _StopDetails | None = None
    usage: _Usage

    def result(self) -> Result:
        used = self.usage
        cached = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        tokens = Tokens(used.input_tokens, used.output_tokens, *cached, us_only=used.inference_geo == "us")
        return Result(self._value(), tokens)

    def _value(self) -> dict[str, Any] | BadAnswer:
        match self.stop_reason:
            case "end_turn":
                return wire.json_object("".join(block.text for block in self.content if block.type == "text"))
            case "refusal":
                return _refusal((self.stop_details or _StopDetails()).category)
            case "max_tokens":
                return wire.CutOff(wire.CUT_OFF, final=True)
            case "model_context_window_exceeded":
                return BadAnswer(wire.TOO_LONG, final=True)
        return BadAnswer(wire.UNFINISHED)


def _refusal(category: str | None) -> BadAnswer:
    if category not in _CATEGORIES:
        return wire.Refused(wire.REFUSED, final=True)
    kind = wire.Refused if _CATEGORIES[category] else BadAnswer
    return kind(f"the model declined to answer (category: {category}).", final=True)


class _Listed(BaseModel):
    id: str
    lifecycle: str = "listed"


class _Batch(BaseModel):
    id: str
    processing_status: str


class _Outcome(BaseModel):
    type: str
    message: _Message | None = None


class _Line(BaseModel):
    custom_id: str
    result: _Outcome


class Claude:
    def __init__(self, key: str, url: str, routing: Routing) -> None:
        self._key, self._url, self._routing = key, url.rstrip("/").removesuffix("/v1"), routing

    def ask(self, model: str, prompt: Prompt) -> Result:
        params, seconds = self._params(model, prompt), self._routing.timeout(model, prompt.max_tokens)
        response = self._run(lambda sdk: sdk.messages.with_raw_response.create(**params), seconds)
        return wire.parse(_Message, response.http_response.content).result()

    def submit(self, model: str, prompts: dict[str, Prompt]) -> str:
        requests: Any = [{"custom_id": id_, "params": self._params(model, prompt)} for id_, prompt in prompts.items()]
        batch = self._send(lambda sdk: sdk.messages.batches.with_raw_response.create(requests=requests))
        return wire.parse(_Batch, batch).id

    def results(self, job: str) -> dict[str, Result] | None:
        batch = self._send(lambda sdk: sdk.messages.batches.with_raw_response.retrieve(job))
        if wire.parse(_Batch, batch).processing_status != "ended":
            return None
        # The SDK's own `results` takes the key to whatever address the batch names, even past a gateway.
        path = f"/v1/messages/batches/{job}/results"
        options: anthropic.RequestOptions = {"headers": {"Accept": "application/binary"}}
        content = self._run(lambda sdk: sdk.get(path, cast_to=httpx2.Response, options=options)).content
        results = {}
        for line in (wire.parse(_Line, line) for line in content.splitlines() if line.strip()):
            unanswered = Unavailable(_UNANSWERED.get(line.result.type, "the model's provider had an error."))
            results[line.custom_id] = line.result.message.result() if line.result.message else Result.of(unanswered)
        return results

    def cancel(self, job: str) -> None:
        self._send(lambda sdk: sdk.messages.batches.with_raw_response.cancel(job))

    def lifecycle(self, model: str) -> str:
        return wire.parse(_Listed, self._send(lambda sdk: sdk.models.with_raw_response.retrieve(model))).lifecycle

    def _params(self, model: str, prompt: Prompt) -> dict[str, Any]:
        schema = wire.strict(anthropic.transform_schema(prompt.answer))  # that first moves defaults into descriptions
        output: dict[str, Any] = {"format": {"type": "json_schema", "schema": schema}}
        if self._routing.effort and not model.startswith("claude-haiku-4"):  # which rejects any effort
            output["effort"] = self._routing.effort
        return {
            "model": model,
            "max_tokens": prompt.max_tokens,
            "output_config": output,
            "system": [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}],
            "messages": [{"role": "user", "content": [{"type": "text", "text": text} for text in prompt.texts]}],
        }

    def _send(self, request: Callable[[anthropic.AsyncAnthropic], Awaitable[anthropic.AsyncAPIResponse[Any]]]) -> bytes:
        return self._run(request).http_response.content

    def _run(self, request: Callable[[anthropic.AsyncAnthropic], Awaitable[T]], seconds: float | None = None) -> T:
        async def send() -> T:
            async with anthropic.AsyncAnthropic(
                api_key=self._key,
                default_headers={"Authorization": f"Bearer {self._key}"},  # outranks ANTHROPIC_CUSTOM_HEADERS
                base_url=self._url,
                max_retries=0,
                timeout=anthropic.Timeout(None, connect=wire.CONNECT_SECONDS),
                open_telemetry=False,
                http_client=anthropic.DefaultAsyncHttpxClient(verify=tls, follow_redirects=False, trust_env=False),
            ) as sdk:
                return await request(sdk)

        tls = authorities()
        try:
            return wire.within(seconds or self._routing.timeout_seconds or SHORTEST_TIMEOUT, send)
        except anthropic.APIStatusError as error:
            raise errors.failure(error.status_code, error.response.headers, error.response.text, self._key) from None
        except anthropic.APIConnectionError as error:
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise (Unavailable(wire.UNREACHABLE) if unsent else Uncertain(wire.BROKEN)) from None

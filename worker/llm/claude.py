"""The provider for Anthropic's Messages and Message Batches APIs. Import it late: the SDK is slow to import."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, TypeVar

import anthropic
import httpx2
from pydantic import BaseModel

from shared.config import MIN_MODEL_TIMEOUT, ModelsConfig
from shared.http import CONNECT_TIMEOUT, DeadlineMixin, NoResponseError
from worker.llm import provider
from worker.llm.provider import ProviderResult, TokenCount
from worker.llm.types import BadAnswer, ModelUnavailable, PossiblyBilledFailure, Prompt, TokenUsage

T = TypeVar("T")
SdkRequest = Callable[[anthropic.AsyncAnthropic], Awaitable[T]]

# Whether Anthropic advises a fallback model for a refusal in each category. It also does for one without a category.
_FALLBACK_BY_CATEGORY = {
    "cyber": True,
    "cryptanalysis": True,
    "bio": True,
    "frontier_llm": True,
    "general_harms": False,
    "reasoning_extraction": False,
}
_BATCH_FAILURE_CAUSES = {"expired": "the batch expired.", "canceled": "the batch was cancelled."}


# The SDK does not validate responses, so these models do.
class _Usage(BaseModel):
    input_tokens: TokenCount
    output_tokens: TokenCount
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None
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

    def result(self) -> ProviderResult:
        usage = self.usage
        cached = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        tokens = TokenUsage(usage.input_tokens, usage.output_tokens, *cached, us_only=usage.inference_geo == "us")
        return ProviderResult(self._value(), tokens)

    def _value(self) -> dict[str, Any] | BadAnswer:
        match self.stop_reason:
            case "end_turn":
                return provider.parse_json_answer("".join(block.text for block in self.content if block.type == "text"))
            case "refusal":
                return _refusal_error((self.stop_details or _StopDetails()).category)
            case "max_tokens":
                return provider.AnswerCutOff(provider.CUT_OFF, final=True)
            case "model_context_window_exceeded":
                return BadAnswer(provider.TOO_LONG, final=True)
        return BadAnswer(provider.UNFINISHED)


def _refusal_error(category: str | None) -> BadAnswer:
    if category not in _FALLBACK_BY_CATEGORY:
        return provider.ModelRefusal(provider.REFUSED, final=True)
    error_type = provider.ModelRefusal if _FALLBACK_BY_CATEGORY[category] else BadAnswer
    return error_type(f"the model declined to answer (category: {category}).", final=True)


class _ModelInfo(BaseModel):
    id: str
    lifecycle: str = "listed"


class _Batch(BaseModel):
    id: str
    processing_status: str


class _BatchResult(BaseModel):
    type: str
    message: _Message | None = None


class _BatchResultLine(BaseModel):
    custom_id: str
    result: _BatchResult


class _SdkHttpClient(DeadlineMixin, anthropic.DefaultAsyncHttpxClient):
    """The SDK's default client turns on TCP keep-alive, which a long wait for an answer needs."""

    library = httpx2


class ClaudeProvider:
    def __init__(self, key: str, url: str, routing: ModelsConfig) -> None:
        self._key = key
        self._url = url.rstrip("/").removesuffix("/v1")
        self._routing = routing

    def ask(self, model: str, prompt: Prompt) -> ProviderResult:
        params = self._params(model, prompt)
        seconds = self._routing.timeout(model, prompt.max_tokens)
        response = self._run(lambda sdk: sdk.messages.with_raw_response.create(**params), seconds)
        return provider.parse_response(_Message, response.http_response.content).result()

    def submit_batch(self, model: str, prompts: dict[str, Prompt]) -> str:
        requests: Any = [{"custom_id": id_, "params": self._params(model, prompt)} for id_, prompt in prompts.items()]
        batch = self._send(lambda sdk: sdk.messages.batches.with_raw_response.create(requests=requests))
        return provider.parse_response(_Batch, batch).id

    def batch_results(self, job: str) -> dict[str, ProviderResult] | None:
        batch = self._send(lambda sdk: sdk.messages.batches.with_raw_response.retrieve(job))
        if provider.parse_response(_Batch, batch).processing_status != "ended":
            return None
        # The SDK's own `results` sends the key to whatever URL the batch names, even if that bypasses a gateway.
        path = f"/v1/messages/batches/{job}/results"
        options: anthropic.RequestOptions = {"headers": {"Accept": "application/binary"}}
        content = self._run(lambda sdk: sdk.get(path, cast_to=httpx2.Response, options=options)).content
        results = {}
        for line in (provider.parse_response(_BatchResultLine, line) for line in content.splitlines() if line.strip()):
            failure = ModelUnavailable(
                _BATCH_FAILURE_CAUSES.get(line.result.type, "the model's provider had an error.")
            )
            results[line.custom_id] = (
                line.result.message.result() if line.result.message else ProviderResult.from_failure(failure)
            )
        return results

    def cancel_batch(self, job: str) -> None:
        self._send(lambda sdk: sdk.messages.batches.with_raw_response.cancel(job))

    def model_lifecycle(self, model: str) -> str:
        return provider.parse_response(
            _ModelInfo, self._send(lambda sdk: sdk.models.with_raw_response.retrieve(model))
        ).lifecycle

    def _params(self, model: str, prompt: Prompt) -> dict[str, Any]:
        # `transform_schema` goes first, because it moves the defaults into the descriptions.
        schema = provider.strict_schema(anthropic.transform_schema(prompt.answer_schema))
        output: dict[str, Any] = {"format": {"type": "json_schema", "schema": schema}}
        if self._routing.effort and not model.startswith("claude-haiku-4"):  # those models reject `effort`
            output["effort"] = self._routing.effort
        return {
            "model": model,
            "max_tokens": prompt.max_tokens,
            "output_config": output,
            # Claude caches the system prompt and schema only if they come to at least 512 tokens (4,096 for
            # claude-haiku-4-5). A shorter prefix is billed in full each time.
            "system": [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}],
            "messages": [{"role": "user", "content": [{"type": "text", "text": text} for text in prompt.texts]}],
        }

    def _send(self, request: SdkRequest[anthropic.AsyncAPIResponse[Any]]) -> bytes:
        return self._run(request).http_response.content

    def _run(self, request: SdkRequest[T], seconds: float | None = None) -> T:
        seconds = seconds or self._routing.timeout_seconds or MIN_MODEL_TIMEOUT
        with closing(_SdkHttpClient("Anthropic", seconds)) as client:
            sdk = anthropic.AsyncAnthropic(
                api_key=self._key,
                default_headers={"Authorization": f"Bearer {self._key}"},  # outranks ANTHROPIC_CUSTOM_HEADERS
                base_url=self._url,
                max_retries=0,
                timeout=anthropic.Timeout(None, connect=CONNECT_TIMEOUT),
                open_telemetry=False,
                http_client=client,
            )
            try:
                return client.run(request(sdk))
            except anthropic.APIStatusError as error:
                raise provider.classify_http_error(
                    error.status_code, error.response.headers, error.response.text, self._key
                ) from None
            except anthropic.APIConnectionError as error:  # the SDK wraps whatever its HTTP client raises
                if isinstance(error.__cause__, NoResponseError):
                    raise provider.classify_no_response(error.__cause__, seconds) from None
                raise PossiblyBilledFailure(provider.CONNECTION_BROKEN) from None

"""Each model, looked up in its provider's catalogue. That tries the key, and costs nothing."""

from functools import partial

import httpx

from cli.doctor.probes import REQUEST_TIMEOUT, Probe, ProbeSkipped, missing_error
from shared.config import Config
from shared.errors import UserError
from shared.models import ASSUMED_PRICE, ModelsConfig, ModelServer
from shared.settings import Settings, read_secret
from shared.text import shorten
from shared.tls import shared_ssl_context
from worker.models import BadAnswer, ModelUnavailable, wire


def model_probes(settings: Settings, config: Config) -> list[Probe]:
    names = dict.fromkeys(filter(None, [*config.models.decision_models, config.models.condense]))
    return [(f"model {name}", partial(_probe_model, settings, name, config.models)) for name in names]


def _probe_model(settings: Settings, name: str, routing: ModelsConfig) -> str:
    server = routing.servers.get(name)
    if server is None:
        return _probe_claude(settings, name, routing)
    found = _probe_model_server(settings, name, server)
    if server.may_charge and name not in routing.prices:
        assumed = f"${ASSUMED_PRICE.input:g} and ${ASSUMED_PRICE.output:g} for a million tokens in and out"
        return f"{found}. It has no price, so budgets assume {assumed}: give its own under [models.prices.{name}]"
    return found


def _probe_claude(settings: Settings, name: str, routing: ModelsConfig) -> str:
    if settings.anthropic_api_key is None:
        if name in (*(routing.decide or ()), routing.condense):
            raise missing_error(settings, "ANTHROPIC_API_KEY is not set. Set it, or take this model out of [models].")
        raise ProbeSkipped("ANTHROPIC_API_KEY is not set here")
    from worker.models.claude import ClaudeProvider

    key, quick = (
        settings.anthropic_api_key.get_secret_value(),
        routing.model_copy(update={"timeout_seconds": REQUEST_TIMEOUT}),
    )
    try:
        lifecycle = ClaudeProvider(key, settings.anthropic_base_url, quick).model_lifecycle(name)
    except wire.ProviderNotFound:
        raise UserError("The provider does not list it. Check its name in [models], and ANTHROPIC_BASE_URL.") from None
    except (ModelUnavailable, BadAnswer) as failure:
        cause = failure.cause.removesuffix(" Tell the operator.").capitalize()
        raise UserError(f"{cause} Check ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.") from None
    if lifecycle == "retired":
        raise UserError("It is retired. Name another in [models].")
    return f"the key is accepted, and the model is {lifecycle}"


def _probe_model_server(settings: Settings, name: str, server: ModelServer) -> str:
    url, table = server.endpoint.removesuffix("/chat/completions") + "/models", f"[models.servers.{name}]"
    try:
        headers = {"Authorization": f"Bearer {read_secret(server.key_env)}"} if server.key_env else {}
    except UserError as problem:
        raise missing_error(settings, str(problem)) from None
    try:
        answer = httpx.get(url, headers=headers, verify=shared_ssl_context(), trust_env=False, timeout=REQUEST_TIMEOUT)
    except httpx.HTTPError:
        raise UserError(f"No answer at {url}. Start the server, or correct url in {table}.") from None
    if answer.status_code in (401, 403):
        raise UserError(f"The server refused the key. Check the variable that key_env names in {table}.")
    try:
        owners = {str(one["id"]): one.get("owned_by") for one in answer.json()["data"]}
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{url} answered {answer.status_code}, with no list of models. Check url in {table}.") from None
    # Ollama adds a tag to a name, and llama-server answers to any name with its one model.
    if not (owners.keys() & {server.model, f"{server.model}:latest"} or list(owners.values()) == ["llamacpp"]):
        has = shorten(", ".join(owners), 200) or "none"
        raise UserError(f"The server has no “{server.model}”. Set model in {table} to one that it has: {has}.")
    return f"{url} lists it"

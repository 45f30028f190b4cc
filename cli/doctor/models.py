"""Each model, looked up in its provider's catalogue. That tries the key, and costs nothing."""

from functools import partial

import httpx

from cli.doctor.probes import SECONDS, Probe, Skipped, lacking
from shared.config import Config
from shared.errors import Problem
from shared.models import ASSUMED, Routing, Server
from shared.settings import Settings, secret
from shared.text import shorten
from shared.tls import authorities
from worker.models import BadAnswer, Unavailable, wire


def probes(settings: Settings, config: Config) -> list[Probe]:
    names = dict.fromkeys(filter(None, [*config.models.deciders, config.models.condense]))
    return [(f"model {name}", partial(_model, settings, name, config.models)) for name in names]


def _model(settings: Settings, name: str, routing: Routing) -> str:
    server = routing.servers.get(name)
    if server is None:
        return _claude(settings, name, routing)
    found = _server(settings, name, server)
    if server.may_charge and name not in routing.prices:
        assumed = f"${ASSUMED.input:g} and ${ASSUMED.output:g} for a million tokens in and out"
        return f"{found}. It has no price, so budgets assume {assumed}: give its own under [models.prices.{name}]"
    return found


def _claude(settings: Settings, name: str, routing: Routing) -> str:
    if settings.anthropic_api_key is None:
        if name in (*(routing.decide or ()), routing.condense):
            raise lacking(settings, "ANTHROPIC_API_KEY is not set. Set it, or take this model out of [models].")
        raise Skipped("ANTHROPIC_API_KEY is not set here")
    from worker.models.claude import Claude

    key, quick = settings.anthropic_api_key.get_secret_value(), routing.model_copy(update={"timeout_seconds": SECONDS})
    try:
        lifecycle = Claude(key, settings.anthropic_base_url, quick).lifecycle(name)
    except wire.NotFound:
        raise Problem("The provider does not list it. Check its name in [models], and ANTHROPIC_BASE_URL.") from None
    except (Unavailable, BadAnswer) as failure:
        cause = failure.cause.removesuffix(" Tell the operator.").capitalize()
        raise Problem(f"{cause} Check ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.") from None
    if lifecycle == "retired":
        raise Problem("It is retired. Name another in [models].")
    return f"the key is accepted, and the model is {lifecycle}"


def _server(settings: Settings, name: str, server: Server) -> str:
    url, table = server.endpoint.removesuffix("/chat/completions") + "/models", f"[models.servers.{name}]"
    try:
        headers = {"Authorization": f"Bearer {secret(server.key_env)}"} if server.key_env else {}
    except Problem as problem:
        raise lacking(settings, str(problem)) from None
    try:
        answer = httpx.get(url, headers=headers, verify=authorities(), trust_env=False, timeout=SECONDS)
    except httpx.HTTPError:
        raise Problem(f"No answer at {url}. Start the server, or correct url in {table}.") from None
    if answer.status_code in (401, 403):
        raise Problem(f"The server refused the key. Check the variable that key_env names in {table}.")
    try:
        owners = {str(one["id"]): one.get("owned_by") for one in answer.json()["data"]}
    except (ValueError, LookupError, TypeError):
        raise Problem(f"{url} answered {answer.status_code}, with no list of models. Check url in {table}.") from None
    # Ollama adds a tag to a name, and llama-server answers to any name with its one model.
    if not (owners.keys() & {server.model, f"{server.model}:latest"} or list(owners.values()) == ["llamacpp"]):
        has = shorten(", ".join(owners), 200) or "none"
        raise Problem(f"The server has no “{server.model}”. Set model in {table} to one that it has: {has}.")
    return f"{url} lists it"

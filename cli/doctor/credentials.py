"""Probes for the credentials of Slack, the models and the connections.

No probe writes or costs anything. Write credentials are only used to sign in, and a model is only looked up in its
provider's catalogue.
"""

from functools import partial

from bot.slack.manifest import SCOPES
from cli.doctor.probes import REQUEST_TIMEOUT, Probe, ProbeSkipped, missing_error, unset_variables
from shared.config import ASSUMED_PRICE, Config, ModelsConfig, ModelServer
from shared.config_errors import cite_line
from shared.errors import UserError
from shared.http import DeadlineClient, NoResponseError
from shared.interfaces.connection import Access
from shared.registry import Connection, load_probe, load_webhook_verifier
from shared.settings import Settings, read_secret
from shared.slack import SLACK_ERRORS, check_token, slack_client, token_error
from shared.text import join_words, shorten
from worker.llm import provider
from worker.llm.types import BadAnswer, ModelUnavailable


def slack_probes(settings: Settings) -> list[Probe]:
    return [("slack", partial(_probe_bot_token, settings)), ("slack events", partial(_probe_slack_events, settings))]


def _probe_bot_token(settings: Settings) -> str:
    if settings.slack_bot_token:
        return check_token(
            settings.slack_bot_token.get_secret_value(),
            settings.slack_api_url,
            "SLACK_BOT_TOKEN",
            [SCOPES],
            REQUEST_TIMEOUT,
        )
    if settings.slack_app_token or settings.slack_signing_secret:
        raise UserError("SLACK_BOT_TOKEN is not set. Set it, or unset the other SLACK_ variables for the playground.")
    raise ProbeSkipped("SLACK_BOT_TOKEN is not set here")


def _probe_slack_events(settings: Settings) -> str:
    if settings.slack_app_token:
        token = settings.slack_app_token.get_secret_value()
        try:  # Only request a URL. Connecting to it would take events away from the bot.
            slack_client(token, settings.slack_api_url, REQUEST_TIMEOUT).apps_connections_open(app_token=token)
        except SLACK_ERRORS as error:
            raise token_error(error, settings.slack_api_url, "SLACK_APP_TOKEN") from None
        return "SLACK_APP_TOKEN is accepted for Socket Mode"
    if settings.slack_signing_secret:
        raise ProbeSkipped("only Slack can test SLACK_SIGNING_SECRET; type /watch help there")
    if settings.slack_bot_token:
        raise UserError("Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP.")
    raise ProbeSkipped("it needs Slack")


def model_probes(settings: Settings, config: Config) -> list[Probe]:
    names = dict.fromkeys(filter(None, [*config.models.decision_models, config.models.condense]))
    return [(f"model {name}", partial(_probe_model, settings, name, config.models)) for name in names]


def _probe_model(settings: Settings, name: str, models: ModelsConfig) -> str:
    server = models.servers.get(name)
    if server is None:
        return _probe_claude(settings, name, models)
    description = _probe_model_server(settings, name, server)
    if server.may_charge and name not in models.prices:
        assumed = f"${ASSUMED_PRICE.input:g} and ${ASSUMED_PRICE.output:g} for a million tokens in and out"
        return f"{description}. It has no price, so budgets assume {assumed}: give its own under [models.prices.{name}]"
    return description


def _probe_claude(settings: Settings, name: str, models: ModelsConfig) -> str:
    if settings.anthropic_api_key is None:
        if name in (*(models.decide or ()), models.condense):
            raise missing_error(settings, "ANTHROPIC_API_KEY is not set. Set it, or take this model out of [models].")
        raise ProbeSkipped("ANTHROPIC_API_KEY is not set here")
    from worker.llm.claude import ClaudeProvider

    key = settings.anthropic_api_key.get_secret_value()
    short_timeout = models.model_copy(update={"timeout_seconds": REQUEST_TIMEOUT})
    try:
        lifecycle = ClaudeProvider(key, settings.anthropic_base_url, short_timeout).model_lifecycle(name)
    except provider.ProviderNotFound:
        raise UserError("The provider does not list it. Check its name in [models], and ANTHROPIC_BASE_URL.") from None
    except (ModelUnavailable, BadAnswer) as error:
        cause = error.cause.removesuffix(" Tell the operator.").capitalize()
        raise UserError(f"{cause} Check ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.") from None
    if lifecycle == "retired":
        raise UserError("It is retired. Name another in [models].")
    return f"the key is accepted, and the model is {lifecycle}"


def _probe_model_server(settings: Settings, name: str, server: ModelServer) -> str:
    url = server.endpoint.removesuffix("/chat/completions") + "/models"
    table = f"[models.servers.{name}]"
    try:
        headers = {"Authorization": f"Bearer {read_secret(server.key_env)}"} if server.key_env else {}
    except UserError as error:
        raise missing_error(settings, str(error)) from None
    try:
        response = DeadlineClient("The server", REQUEST_TIMEOUT).request_once("GET", url, headers=headers)
    except NoResponseError:
        raise UserError(f"No response from {url}. Start the server, or correct url in {table}.") from None
    if response.status_code in (401, 403):
        raise UserError(f"The server refused the key. Check the variable that key_env names in {table}.")
    try:
        owners = {str(model["id"]): model.get("owned_by") for model in response.json()["data"]}
    except (ValueError, LookupError, TypeError):
        raise UserError(
            f"{url} answered {response.status_code}, with no list of models. Check url in {table}."
        ) from None
    # Ollama appends a tag to the name, and llama-server serves its single model under any name.
    if not (owners.keys() & {server.model, f"{server.model}:latest"} or list(owners.values()) == ["llamacpp"]):
        available = shorten(", ".join(owners), 200) or "none"
        raise UserError(f"The server has no “{server.model}”. Set model in {table} to one that it has: {available}.")
    return f"{url} lists it"


def connection_probes(settings: Settings, config: Config) -> list[Probe]:
    probes: list[Probe] = []
    for name, connection in config.connections.items():
        for access in connection.accesses_in_use:
            probes.append((f"{name} ({access})", partial(_probe_connection, settings, connection, access)))
        if connection.hook_secret_env:
            probes.append(
                (
                    f"{name} (webhooks)",
                    partial(_probe_webhook_secret, settings, connection.kind, connection.hook_secret_env),
                )
            )
    return probes


def _probe_connection(settings: Settings, connection: Connection, access: Access) -> str:
    _require_variables(settings, connection.credential_variables(access))
    probe = load_probe(connection.kind)
    if probe is None:
        raise ProbeSkipped(f"a connection of kind {connection.kind} cannot be tested")
    return probe(connection, access, REQUEST_TIMEOUT)


def _probe_webhook_secret(settings: Settings, kind: str, variable: str) -> str:
    verifier_type = load_webhook_verifier(kind)
    if verifier_type is None:
        raise UserError(f"A connection of kind {kind} has no webhooks. Remove hook_secret_env.")
    _require_variables(settings, [variable])
    verifier_type(read_secret(variable))
    return f"{variable} is set; only the sender can test it"


def _require_variables(settings: Settings, variables: list[str]) -> None:
    if len(unset := unset_variables(variables)) > 1:
        cause = f"{join_words(unset, 'and')} are not set. Set them, or correct their names."
    elif unset:
        cause = f"{unset[0]} is not set. Set it, or correct its name."
    else:
        return
    raise missing_error(settings, cite_line(settings.config_file, ("connections",), cause))

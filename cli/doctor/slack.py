"""Slack's tokens and scopes."""

from collections.abc import Iterable
from functools import partial

from bot.manifest import SCOPES
from cli.doctor.probes import REQUEST_TIMEOUT, Probe, ProbeSkipped
from shared.errors import UserError
from shared.settings import Settings
from shared.slack import SLACK_ERRORS, get_header, slack_client, token_error


def slack_probes(settings: Settings) -> list[Probe]:
    return [("slack", partial(_probe_bot_token, settings)), ("slack events", partial(_probe_slack_events, settings))]


def _check_slack_token(token: str, api_url: str, variable: str, *enough: Iterable[str]) -> str:
    """Any one of these sets of scopes is enough."""
    try:
        answer = slack_client(token, api_url, REQUEST_TIMEOUT).auth_test()
    except SLACK_ERRORS as error:
        raise token_error(error, api_url, variable) from None
    header = get_header(answer.headers, "x-oauth-scopes")
    if header is None:
        return f"{variable} is accepted, but Slack did not name its scopes"
    held = header.replace(",", " ").split()
    if missing := min(([scope for scope in needed if scope not in held] for needed in enough), key=len):
        raise UserError(
            f"{variable} lacks {', '.join(missing)}. Add that under OAuth & Permissions, and reinstall the app."
        )
    return f"{variable} is @{answer['user']} in {answer['team']}, with the scopes that it needs"


def _probe_bot_token(settings: Settings) -> str:
    if settings.slack_bot_token:
        return _check_slack_token(
            settings.slack_bot_token.get_secret_value(), settings.slack_api_url, "SLACK_BOT_TOKEN", SCOPES
        )
    if settings.slack_app_token or settings.slack_signing_secret:
        raise UserError("SLACK_BOT_TOKEN is not set. Set it, or unset the other SLACK_ variables for the playground.")
    raise ProbeSkipped("SLACK_BOT_TOKEN is not set here")


def _probe_slack_events(settings: Settings) -> str:
    if settings.slack_app_token:
        token = settings.slack_app_token.get_secret_value()
        try:  # this only asks for an address; connecting to it would take events away from the bot
            slack_client(token, settings.slack_api_url, REQUEST_TIMEOUT).apps_connections_open(app_token=token)
        except SLACK_ERRORS as error:
            raise token_error(error, settings.slack_api_url, "SLACK_APP_TOKEN") from None
        return "SLACK_APP_TOKEN is accepted for Socket Mode"
    if settings.slack_signing_secret:
        raise ProbeSkipped("only Slack can try SLACK_SIGNING_SECRET; type /watch help there")
    if settings.slack_bot_token:
        raise UserError("Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP.")
    raise ProbeSkipped("it needs Slack")

"""Configure the four processes to use the playground instead of Slack, and run the playground's process."""

import os
import tomllib
from pathlib import Path

from bot.slack.manifest import build_manifest
from cli.home import lock_home, playground_settings, prepare_home
from playground import files
from playground.config import (
    HOST,
    POSTER_TOKEN_VARIABLE,
    SHOP_TOKEN_VARIABLE,
    TRACKER_READ_VARIABLE,
    TRACKER_WRITE_VARIABLE,
    allocate_endpoints,
    render_config,
)
from shared.config import Config, load_config
from shared.jobs.lifecycle import Lifecycle
from shared.settings import Settings, local_url
from shared.text import read_text_file

_PRODUCTION_VARIABLES = (
    "WATCHGATE_PUBLIC_KEYS_FILE",
    "WATCHGATE_DATABASE_URL",
    "WATCHGATE_GATE_DATABASE_URL",
    "WATCHGATE_REDIS_URL",
    "WATCHGATE_GATE_TOKEN",
)
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY")  # Slack's client would use them even for loopback


def prepare_playground(
    settings: Settings, environ: dict[str, str], connections: bool
) -> tuple[Settings, dict[str, str], str]:
    """Prepare the playground's home. Return its settings, the environment for its processes, and its page's URL."""
    real_config = load_config(settings.config_file)
    if not connections:
        real_config = Config(models=real_config.models, budgets=real_config.budgets)
    real_tables = tomllib.loads(read_text_file(settings.config_file))["connections"] if real_config.connections else {}
    real_logins = settings.logins_dir
    settings = playground_settings(settings)
    prepare_home(settings)
    lock_home(settings.home)
    if connections and not os.path.lexists(settings.logins_dir):
        settings.logins_dir.symlink_to(Path("..", real_logins.name))
    endpoints = allocate_endpoints(settings.home, reserved={settings.port, settings.gate_port})
    files.write_atomically(settings.config_file, render_config(endpoints, real_config, real_tables))
    inherited = {
        name: value
        for name, value in environ.items()
        if name.upper() not in (*_PRODUCTION_VARIABLES, *_PROXY_VARIABLES)
    }
    inherited.pop("WATCHGATE_PING_URL", None)  # the playground must not report the real installation as healthy
    inherited.pop("WATCHGATE_OPERATORS_CHANNEL", None)
    overrides = {
        "SLACK_BOT_TOKEN": endpoints.bot_token,
        "SLACK_SIGNING_SECRET": endpoints.signing_secret,
        "SLACK_API_URL": endpoints.api_url,
        SHOP_TOKEN_VARIABLE: endpoints.shop_token,
        POSTER_TOKEN_VARIABLE: endpoints.poster_token,
        TRACKER_READ_VARIABLE: endpoints.tracker_read_token,
        TRACKER_WRITE_VARIABLE: endpoints.tracker_write_token,
        "WATCHGATE_ALLOW_NETWORKS": ",".join(map(str, [*settings.allow_networks, f"{HOST}/32"])),
        "WATCHGATE_REFUSE_PORTS": ",".join(
            map(str, [*settings.refuse_ports, endpoints.page_port, endpoints.slack_port])
        ),
    }
    return settings, inherited | overrides, endpoints.page_url


def run(settings: Settings, lifecycle: Lifecycle) -> None:
    from playground.main import serve_playground  # the supervisor imports this module, and needs no web server

    request_url = f"{local_url(settings.host, settings.port)}/slack/events"
    with serve_playground(settings.home, build_manifest(None), request_url):
        lifecycle.run_until_stopped()

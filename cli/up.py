"""`watchgate up`: start all four processes, giving each only its own secrets."""

import os
from typing import get_args

from cli.environments import check_credentials, process_environment
from cli.home import lock_home, prepare_home
from cli.playground import prepare_playground
from cli.supervisor import Child, supervise
from gate.keys import Keyring
from shared.config import load_config
from shared.config_errors import citing_line
from shared.errors import UserError
from shared.logs import configure_logs, log
from shared.settings import Role, Settings, local_url


def start_processes(settings: Settings, connections: bool) -> None:
    configure_logs("up")
    prepare_home(settings)
    environ = dict(os.environ)
    names = ["gate", *get_args(Role)]
    if settings.slack_bot_token:
        lock_home(settings.home)
        mode = (
            "Socket Mode"
            if settings.slack_app_token
            else f"HTTP at {local_url(settings.host, settings.port)}/slack/events"
        )
        greeting = f"Watchgate is ready, and listens to Slack over {mode}. Type /watch help there."
    elif settings.slack_app_token or settings.slack_signing_secret:
        raise UserError(
            "SLACK_BOT_TOKEN is not set. Set it to use Slack, or unset the other SLACK_ variables for the playground."
        )
    else:
        settings, environ, page_url = prepare_playground(settings, environ, connections)
        names.append("playground")
        greeting = f"No SLACK_BOT_TOKEN is set, so Watchgate is ready in its playground: {page_url}"
    greeting += f"\n{_admin_hint(settings)}"
    config = load_config(settings.config_file)
    with citing_line(settings.config_file):
        unset = check_credentials(environ, config)
    for name in unset:
        log.warning("watchgate.toml names a variable that is not set; its connection will not work", variable=name)
    environ |= {
        "WATCHGATE_HOME": str(settings.home),
        "WATCHGATE_GATE_URL": local_url(settings.gate_host, settings.gate_port),
    }
    environ.setdefault("MALLOC_ARENA_MAX", "1")  # otherwise glibc keeps each thread's peak memory allocated

    children = {name: Child(name, process_environment(name, environ, config)) for name in names}
    _verify_existing_data(settings)
    keys = Keyring(settings)
    keys.create_missing()
    for role, token in keys.tokens().items():
        children[role].env["WATCHGATE_GATE_TOKEN"] = token
        children[role].needs = ("gate", "playground") if role == "bot" and "playground" in children else ("gate",)
    supervise(list(children.values()), greeting)


def _verify_existing_data(settings: Settings) -> None:
    """Check that the keys and databases match, before a new key is created to replace a lost one."""
    data_paths = (settings.keys_dir, settings.home / "gate.db", settings.home / "watchgate.db")
    if settings.database_url or settings.gate_database_url or any(path.exists() for path in data_paths):
        from cli import installation  # slow to import, and a first run has nothing to check

        installation.migrate_and_verify(settings)


def _admin_hint(settings: Settings) -> str:
    """Describe the admin page. This names the token's location, not the token, since the line is often logged."""
    token = "WATCHGATE_ADMIN_TOKEN" if settings.admin_token else str(settings.admin_token_file)
    page = f"{local_url(settings.host, settings.port)}/admin"
    return f"The admin page is {page} (any user name; the password is in {token})."

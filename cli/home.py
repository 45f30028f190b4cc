"""Create and lock the home folder, and choose between the real data and the playground's."""

import fcntl
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from shared.errors import UserError
from shared.settings import Settings, load_settings

CONFIG_TEMPLATE = """\
# Watchgate's connections and policy. This file holds no secret, only the names of variables that do.
# Restart Watchgate after changing it.
# `watchgate tools --preset NAME` prints a connection for Prometheus, Gitea, Jira, Linear, Trello or PagerDuty.

# [connections.shop]                # for `then call shop`
# kind = "http"
# url = "https://shop.example/orders"
# effect = "payment"
# users = ["U012AB3CD"]             # who may name it in a watch, or "everyone"
# approvers = ["U012AB3CD"]         # who may approve its cards, or "owner"
# write_token_env = "SHOP_TOKEN"    # sent as a bearer token; only the executor gets it
"""


def prepare_home(settings: Settings) -> None:
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not settings.config_file.exists():
            settings.config_file.write_text(CONFIG_TEMPLATE)
    except OSError as error:
        raise UserError(f"WATCHGATE_HOME: cannot use {settings.home}: {error.strerror}.") from None


def lock_home(home: Path) -> None:
    """Lock the home until this process ends. The lock is inheritable, so it survives the `exec` of the supervisor."""
    lock = os.open(home / "up.lock", os.O_CREAT | os.O_RDWR, 0o600)
    os.set_inheritable(lock, True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"`watchgate up` is running in {home} already. Stop it first.") from None


def lock_stopped_home(settings: Settings) -> None:
    """Raise if Watchgate is running, and keep `watchgate up` from starting until this process ends."""
    prepare_home(settings)
    lock_home(settings.home)
    gate = urlsplit(settings.gate_address)
    with suppress(OSError), socket.create_connection((gate.hostname, gate.port or 80), timeout=2):
        raise UserError(f"Something is listening at {settings.gate_address}. Stop all of Watchgate's processes first.")


def playground_settings(settings: Settings) -> Settings:
    """Return settings for the playground's own home, with no connection to the real databases or gate."""
    cleared = dict.fromkeys(
        ("database_url", "gate_database_url", "redis_url", "gate_token", "gate_url", "public_keys_file")
    )
    return settings.model_copy(update=cleared | {"home": settings.home / "playground"})


def operator_settings() -> Settings:
    """Return the settings for an operator's command. If only the playground has data, use it and print a note."""
    settings = load_settings()
    has_real_data = settings.slack_bot_token or any(
        (settings.home / name).exists() for name in ("gate.db", "watchgate.db", "keys")
    )
    playground = playground_settings(settings)
    if not has_real_data and playground.keys_dir.exists():
        print(f"(the playground's data, in {playground.home})", file=sys.stderr)
        return playground
    if not (has_real_data or settings.database_url or settings.gate_database_url):
        raise UserError(f"Watchgate has never run in {settings.home}. Start `watchgate up`, or set WATCHGATE_HOME.")
    return settings

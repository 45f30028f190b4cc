"""Which data an import goes into: the real data, unless the playground is clearly what is meant."""

import fcntl
import sys
from pathlib import Path

from cli.home import playground_settings, prepare_home
from shared.errors import UserError
from shared.settings import Settings, load_settings


def _destination_settings(to_playground: bool) -> Settings:
    settings = load_settings()
    playground = playground_settings(settings)
    prepare_home(settings)
    if not to_playground and not _is_real_installation(settings):
        to_playground = _is_running(playground.home)
        if not to_playground and playground.keys_dir.exists():
            raise UserError(
                f"Only the playground has run in {settings.home}, and SLACK_BOT_TOKEN is not set. Set it to import "
                "for your workspace, or pass --playground. Nothing was imported."
            )
        if not to_playground:
            print(
                "These watches start once `watchgate up` runs with SLACK_BOT_TOKEN. "
                "To try them in the playground, import with --playground.",
                file=sys.stderr,
            )
    if not to_playground:
        return settings
    prepare_home(playground)
    print(f"(the playground's data, in {playground.home})", file=sys.stderr)
    return playground


def _is_real_installation(settings: Settings) -> bool:
    stored = any((settings.home / name).exists() for name in ("gate.db", "watchgate.db", "keys"))
    return bool(stored or settings.slack_bot_token or settings.database_url or settings.gate_database_url)


def _is_running(home: Path) -> bool:
    """`watchgate up` holds this lock for as long as it runs."""
    try:
        with (home / "up.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False

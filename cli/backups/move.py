"""`watchgate move`: from SQLite to PostgreSQL."""

from cli.backups.databases import DATABASES
from cli.home import lock_stopped_home
from shared.errors import UserError
from shared.settings import load_settings


def move_to_postgres() -> None:
    settings = load_settings()
    moving = [
        store
        for store in DATABASES
        if store.url(settings).startswith("postgres") and (settings.home / store.file).exists()
    ]
    if not moving:
        raise UserError(
            f"Nothing to move. Set WATCHGATE_DATABASE_URL and WATCHGATE_GATE_DATABASE_URL to empty PostgreSQL "
            f"databases, and WATCHGATE_HOME to the home with the SQLite files (now {settings.home})."
        )
    lock_stopped_home(settings)
    for store in moving:
        with store.open_migrated(store.url(settings)) as target:
            if not store.is_empty(target):
                raise UserError(f"{target} is not empty, so nothing was moved.")
    for store in moving:
        file = settings.home / store.file
        with store.open_migrated(f"sqlite:///{file}") as source, store.open_migrated(store.url(settings)) as target:
            store.copy(source, target)
        file.rename(file.with_suffix(".moved"))  # two copies that both ran could each claim the same grant
        print(f"Moved {file.name} to {target}. The old file is now {file.with_suffix('.moved')}.")

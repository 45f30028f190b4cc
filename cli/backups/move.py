"""`watchgate move`: move the databases from SQLite to PostgreSQL."""

from cli.backups.databases import DATABASES
from cli.home import lock_stopped_home
from shared.errors import UserError
from shared.settings import load_settings


def move_to_postgres() -> None:
    settings = load_settings()
    specs = [
        spec for spec in DATABASES if spec.url(settings).startswith("postgres") and (settings.home / spec.file).exists()
    ]
    if not specs:
        raise UserError(
            f"Nothing to move. Set WATCHGATE_DATABASE_URL and WATCHGATE_GATE_DATABASE_URL to empty PostgreSQL "
            f"databases, and WATCHGATE_HOME to the home with the SQLite files (now {settings.home})."
        )
    lock_stopped_home(settings)
    for spec in specs:
        with spec.open_migrated(spec.url(settings)) as target:
            if not spec.is_empty(target):
                raise UserError(f"{target} is not empty, so nothing was moved.")
    for spec in specs:
        file = settings.home / spec.file
        with spec.open_migrated(f"sqlite:///{file}") as source, spec.open_migrated(spec.url(settings)) as target:
            spec.copy(source, target)
        file.rename(file.with_suffix(".moved"))  # if both copies were used, a grant could be claimed twice
        print(f"Moved {file.name} to {target}. The old file is now {file.with_suffix('.moved')}.")

"""The commands that copy or repair stored data: `watchgate backup`, `restore`, `reconcile` and `move`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The zip file to write. It holds the signing key.")]) -> None:
    """Write a consistent copy of both databases, the keys and watchgate.toml. Watchgate may keep running."""
    from cli.backups.backup import create_backup

    create_backup(file)


@app.command()
def restore(file: Path) -> None:
    """Restore a backup. Watchgate then starts frozen, so that it repeats no action."""
    from cli.backups.restore import restore_backup

    restore_backup(file)


@app.command()
def reconcile() -> None:
    """Recover after the keys or one database were lost or rolled back. Watchgate then starts frozen."""
    from cli.backups.reconcile import reconcile_installation

    reconcile_installation()


@app.command()
def move() -> None:
    """Move the home's SQLite databases to the PostgreSQL ones that the settings name. Stop Watchgate first."""
    from cli.backups.move import move_to_postgres

    move_to_postgres()

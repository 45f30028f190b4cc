"""Read and write the small JSON files that the playground keeps across restarts."""

import json
import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from shared.errors import UserError
from shared.text import read_text_file

M = TypeVar("M", bound=BaseModel)


def load_model(path: Path, model: type[M]) -> M:
    """Load the model from a file, or return its defaults if the file does not exist."""
    try:
        return model.model_validate(json.loads(read_text_file(path)) if path.exists() else {})
    except ValueError:
        raise UserError(f"{path} is damaged. Remove it, or all of {path.parent} to start afresh.") from None


def save_model(path: Path, content: BaseModel) -> None:
    write_atomically(path, json.dumps(content.model_dump()))


def write_atomically(path: Path, text: str) -> None:
    """Replace the file atomically with one that only its owner can read."""
    temporary = path.with_name(f".{path.name}")
    try:
        with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(text.encode())
        temporary.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None

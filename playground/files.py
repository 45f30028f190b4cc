"""What the playground keeps across restarts: small JSON files in its home."""

import json
import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from shared.errors import UserError
from shared.text import read_text_file

M = TypeVar("M", bound=BaseModel)


def load_model(path: Path, model: type[M]) -> M:
    """The model's defaults, where there is no file yet."""
    try:
        return model.model_validate(json.loads(read_text_file(path)) if path.exists() else {})
    except ValueError:
        raise UserError(f"{path} is damaged. Remove it, or all of {path.parent} to start afresh.") from None


def save_model(path: Path, content: BaseModel) -> None:
    write_atomically(path, json.dumps(content.model_dump()))


def write_atomically(path: Path, text: str) -> None:
    """Whole or not at all, and readable by its owner alone."""
    draft = path.with_name(f".{path.name}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(text.encode())
        draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None

"""Ready connections for well-known services, which `watchgate tools --preset NAME` prints. Each is a TOML file here."""

from importlib.resources import files

from shared.errors import UserError
from shared.text import did_you_mean, join_words, shorten


def preset_names() -> list[str]:
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def read_preset(name: str) -> str:
    """Return the preset's TOML, whatever the letter case of its name."""
    names = preset_names()
    if (preset := name.strip().lower()) not in names:
        hint = did_you_mean(preset, names) or f" There are {join_words(names, 'and')}."
        raise UserError(f"There is no preset “{shorten(name, 80)}”.{hint}")
    return files(__name__).joinpath(f"{preset}.toml").read_text("utf-8")

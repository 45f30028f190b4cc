"""Every secret that this process could know, so that the log can leave it out."""

import os
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from shared.config import load_config
from shared.errors import UserError
from shared.settings import Settings, strip_quotes


def collect_secrets(settings: Settings) -> set[str]:
    found = {value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)}
    for name, url in settings:
        if name.endswith("_url") and url and (password := urlsplit(url).password):
            found |= {password, unquote(password)}
    with suppress(UserError):  # whoever needs the file says what is wrong with it
        config = load_config(settings.config_file)
        named = (
            config.credential_variables("read") | config.credential_variables("write") | config.webhook_secret_variables
        )
        found |= {strip_quotes(os.environ.get(variable, "")) for variable in named}
    for file in (*settings.keys_dir.glob("*.token"), settings.admin_token_file):
        with suppress(OSError, ValueError):
            found.add(file.read_text().strip())
    return found - {""}

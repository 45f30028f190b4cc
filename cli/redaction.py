"""Collect every secret that this process can see, so that it can be redacted from the log."""

import os
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from shared.config import load_config
from shared.errors import UserError
from shared.settings import Settings, strip_quotes


def collect_secrets(settings: Settings) -> set[str]:
    secrets = {value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)}
    for name, url in settings:
        if name.endswith("_url") and url and (password := urlsplit(url).password):
            secrets |= {password, unquote(password)}
    with suppress(UserError):  # the code that needs the file reports its errors
        config = load_config(settings.config_file)
        variables = (
            config.credential_variables("read") | config.credential_variables("write") | config.webhook_secret_variables
        )
        secrets |= {strip_quotes(os.environ.get(variable, "")) for variable in variables}
    for file in (*settings.keys_dir.glob("*.token"), settings.admin_token_file):
        with suppress(OSError, ValueError):
            secrets.add(file.read_text().strip())
    return secrets - {""}

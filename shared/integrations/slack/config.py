"""The settings of a Slack connection: the app through which approved messages are posted."""

from typing import Literal

from pydantic import field_validator

from shared.interfaces.connection import BaseConnection, EnvVarName, Url


class SlackConnection(BaseConnection):
    kind: Literal["slack"]
    api_url: Url = "https://slack.com/api/"
    write_token_env: EnvVarName
    standing: None = None

    @field_validator("only")
    @classmethod
    def _require_channel_ids(cls, only: tuple[str, ...]) -> tuple[str, ...]:
        if any(channel.startswith("#") for channel in only):
            raise ValueError("must list channel ids such as C012AB3CD, not names; the id is in a channel's details")
        return only

"""The `login` and `oauth` tables of a connection."""

import pytest
from pydantic import ValidationError

from cli.environments import process_environment
from shared.config import Config

FIELDS = {"user": "${env.PORTAL_USER}", "password": "${env.PORTAL_PASSWORD}"}
LOGIN = {"url": "https://portal.example/login", "fields": FIELDS}
CLIENT = {"token_url": "https://id.example/token", "client_id": 1234}
READER = CLIENT | {"read_client_secret_env": "READ_SECRET"}


def configure(**settings):
    portal = {"kind": "http", "url": "https://portal.example", "users": "everyone"} | settings
    return Config.model_validate({"connections": {"portal": portal}})


def test_each_secret_reaches_only_its_own_process():
    config = configure(login=LOGIN, oauth=CLIENT | {"write_token_env": "REFRESH"})
    environ = dict.fromkeys(["PORTAL_USER", "PORTAL_PASSWORD", "REFRESH"], "x")
    given = {name: list(process_environment(name, environ, config)) for name in ("worker", "executor", "bot", "gate")}
    assert given == {"worker": ["PORTAL_USER", "PORTAL_PASSWORD"], "executor": ["REFRESH"], "bot": [], "gate": []}


def test_a_field_may_be_a_number_or_a_switch(monkeypatch):
    monkeypatch.setenv("PORTAL_PIN", "${env.HOME}")
    login = LOGIN | {"fields": {"customer": 17, "remember": True, "pin": "${env.PORTAL_PIN}"}}
    values = configure(login=login).connections["portal"].login.field_values()
    assert values == {"customer": "17", "remember": "true", "pin": "${env.HOME}"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"login": LOGIN | {"url": "http://portal.example/login"}}, "login.url must begin with https://"),
        ({"login": LOGIN | {"fields": FIELDS | {"password": "hunter2"}}}, "must come from a variable"),
        ({"login": LOGIN | {"fields": FIELDS | {"password": "${PORTAL_PASSWORD}"}}}, "no other placeholder"),
        ({"login": LOGIN | {"fields": FIELDS | {"password": "${env.hunter2}"}}}, "in capitals"),
        ({"login": LOGIN, "oauth": READER}, "not with both"),
        ({"oauth": CLIENT}, "needs read_client_secret_env"),
        ({"oauth": READER | {"client_id": None, "write_client_id": "w"}}, "needs client_id"),
        ({"oauth": READER | {"token_url": "http://id.example/token"}}, "token_url must begin with https://"),
        ({"oauth": READER, "read_token_env": "TOKEN"}, "A refresh token is named in the oauth table"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        configure(**settings)

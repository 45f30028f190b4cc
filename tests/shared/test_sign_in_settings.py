import pytest
from pydantic import ValidationError

from shared.integrations.http.config import HttpConnection

PORTAL = {"kind": "http", "url": "https://portal.example/app/", "users": "everyone"}
OAUTH = {"token_url": "https://id.example/token", "client_id": "watchgate", "read_client_secret_env": "SECRET"}


def test_the_url_of_the_form_may_be_a_path():
    login = {"url": "/login", "fields": {"password": "${env.PASSWORD}"}}
    assert HttpConnection.model_validate(PORTAL | {"login": login}).login.url == "https://portal.example/login"


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"client_secret_env": "SECRET"}, "in read_client_secret_env to read"),
        ({"client_secret": "${env.SECRET}"}, "in read_client_secret_env to read"),
        ({"refresh_token_env": "TOKEN"}, "in read_token_env to read"),
        ({"client_id_env": "ID"}, "client_id is not taken from a variable"),
        ({"client_id": "${env.ID}"}, "client_id is not taken from a variable"),
    ],
)
def test_a_usual_name_for_an_oauth_setting_is_answered_with_ours(setting, advice):
    with pytest.raises(ValidationError, match=advice):
        HttpConnection.model_validate(PORTAL | {"oauth": OAUTH | setting})

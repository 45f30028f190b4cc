"""Signing in to real programs: Django's and Gitea's forms, and Django OAuth Toolkit."""

import pytest

from shared import oauth
from shared.reading.errors import SignInRefusedError
from tests.support import django_site
from tests.support.portal import login_connection, sign_in_harness
from tests.support.programs import Gitea
from tests.support.system import configured_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SIGN_IN = "POST /accounts/login/"
PORTAL = """
[connections.portal]
kind = "http"
url = "{url}"
users = "everyone"

[connections.portal.login]
url = "{url}/accounts/login/"
fields = {{ username = "${{env.PORTAL_USER}}", password = "${{env.PORTAL_PASSWORD}}" }}
"""


@pytest.fixture(scope="module")
def django():
    with django_site.DjangoSite() as site:
        yield site


@pytest.fixture
def worker(tmp_path, site, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", django_site.CLIENT_SECRET)
    monkeypatch.setenv("REFRESH_TOKEN", django_site.REFRESH_TOKEN)
    with sign_in_harness(tmp_path, site, monkeypatch) as harness:
        yield harness


def test_a_document_appears_behind_djangos_form_after_the_session_has_expired(tmp_path, django):
    with configured_system(tmp_path) as system:
        with (tmp_path / "watchgate.toml").open("a") as file:
            file.write(PORTAL.format(url=django.url))
        system.env |= {"PORTAL_USER": django_site.USER, "PORTAL_PASSWORD": django_site.PASSWORD}
        system.start()
        assert [name for name, child in system.children().items() if "PORTAL_PASSWORD" in child.environ()] == ["worker"]
        channel = system.new_channel()
        number = channel.watch(f"{django.url}/documents/invoice-17 using portal when exists")
        channel.command(f"check {number}")
        assert django.count(SIGN_IN) == 1
        assert channel.posted("alert") == []

        django.end_sessions()
        django.publish("invoice-17", "<h1>Invoice 17</h1><p>Please pay 120 EUR.</p>")
        channel.command(f"check {number}")
        assert "invoice-17" in visible_text(channel.wait_for_post("alert"))
        assert django.count(SIGN_IN) == 2

        system.stop()
        system.env["PORTAL_PASSWORD"] = "a wrong password"
        system.start()
        system.cli("check", number)
        system.cli("check", number)
        eventually(lambda: "refused the user name or password" in visible_text(channel.posted("notice")))
        assert django.count(SIGN_IN) == 3
        assert "refused" in channel.command(f"check {number}")
        assert django.count(SIGN_IN) == 4
        assert visible_text(channel.posted("notice")).count("are paused") == 1
        assert "Traceback" not in system.log()
        assert "100%" not in system.log()


def test_a_private_page_that_gitea_hides_from_visitors_is_read_after_the_session_has_expired(worker, monkeypatch):
    with Gitea() as gitea:
        monkeypatch.setenv("PORTAL_PASSWORD", gitea.password)
        fields = {"user_name": gitea.user, "password": "${env.PORTAL_PASSWORD}"}
        worker.connect(login_connection(gitea.url, f"{gitea.url}/user/login", **fields))
        assert worker.start_fetch("/acme/plans").result(60).status == 404
        gitea.new_repository("plans")
        worker.fetcher._signed_in["portal"]._session.cookies._jars.clear()  # as when the cookie expires
        assert worker.start_fetch("/acme/plans").result(60).status == 200
        assert 'name="old_password"' in worker.read("/user/settings/account")

        monkeypatch.setenv("PORTAL_PASSWORD", "a wrong password")
        worker.restart_worker()
        with pytest.raises(SignInRefusedError, match="refused the user name or password"):
            worker.read("/acme/plans")


def oauth_connection(django, **settings):
    settings = {"token_url": f"{django.url}/o/token/", "read_client_secret_env": "CLIENT_SECRET"} | settings
    return {"kind": "http", "url": django.url, "users": "everyone", "oauth": settings}


@pytest.mark.parametrize("client_auth", ["basic", "body"])
def test_client_credentials_work_with_a_real_server(worker, django, client_auth):
    before = django.count("POST /o/token/")
    worker.connect(oauth_connection(django, client_id="machine", scope="read", client_auth=client_auth))
    assert worker.read("/api/documents") == '{"valid": true}'
    worker.read("/api/documents")
    django.end_sessions()
    assert worker.read("/api/documents") == '{"valid": true}'
    assert django.count("POST /o/token/") == before + 2


def test_a_refresh_token_that_works_only_once_survives_restarts(worker, django):
    worker.connect(oauth_connection(django, client_id="app", read_token_env="REFRESH_TOKEN"))
    for _ in range(3):
        assert worker.read("/api/documents") == '{"valid": true}'
        oauth._tokens.clear()
        worker.restart_worker()


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"client_id": "nobody"}, "invalid_client"),
        ({"client_id": "machine", "scope": "everything"}, "invalid_scope"),
        ({"client_id": "app", "read_token_env": "CLIENT_SECRET"}, "invalid_grant"),
    ],
)
def test_a_real_servers_refusals_are_recognised(worker, django, settings, error):
    worker.connect(oauth_connection(django, **settings))
    with pytest.raises(SignInRefusedError, match=error):
        worker.read("/api/documents")

"""`watchgate login`, and the use of what it has stored."""

import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from shared.errors import UserError
from shared.integrations.mcp.client.logins import renew_login
from shared.integrations.mcp.login import login
from shared.integrations.mcp.probe import probe
from shared.integrations.mcp.reader import McpReader
from shared.protocol.proposals import ProposalState
from shared.reading.errors import SourceAuthError
from tests.support.mcp import mcp_connection, mcp_settings, write_config
from tests.support.mcp_oauth import OAuthServer
from tests.support.system import WATCHGATE
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def oauth(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHGATE_HOME", str(tmp_path))
    monkeypatch.setenv("BROWSER", "a browser")
    monkeypatch.setattr("webbrowser.open", lambda url: httpx.get(url, follow_redirects=True, trust_env=False))
    with OAuthServer().serving() as server:
        server.connection = mcp_connection(url=server.url)
        yield server


def read(connection):
    with closing(McpReader("desk", connection)) as reader:
        return reader.read("tickets", {})


def approve_a_call(approvals, oauth):
    approvals.add_connection("desk", **mcp_settings(url=oauth.url))
    approvals.watch_price('when below 100 then call desk/page(text="Help")')
    approvals.check(95)
    return approvals.press()


def test_an_address_can_be_pasted_from_a_browser_on_another_machine(oauth, tmp_path):
    write_config(tmp_path, url=oauth.url)
    environment = {"PATH": os.defpath, "WATCHGATE_HOME": str(tmp_path)}
    pipe = subprocess.PIPE
    with subprocess.Popen([WATCHGATE, "login", "Desk"], env=environment, stdin=pipe, stdout=pipe, text=True) as command:
        page = next(line for line in command.stdout if line.startswith("http")).strip()
        address = httpx.get(page, trust_env=False).headers["Location"]
        print(f"{page}\n\n '{address.removeprefix('http://')}' ", file=command.stdin, flush=True)
        output = command.stdout.read()
        assert command.wait() == 0

    assert "code_challenge_method=S256" in page
    assert output.count("That is not the address") == 1
    assert "Signed in." in output
    assert read(oauth.connection) == [{"scopes": "read write", "token": "…"}]
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (tmp_path / "logins").glob("**/*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_each_side_uses_its_own_login_and_the_doctor_names_a_shared_one(oauth, approvals):
    login(oauth.connection, [], None)
    assert "not read-only: one login serves" in probe(oauth.connection, "read", 8)

    login(oauth.connection, ["read"], ["read"])
    login(oauth.connection, ["write"], ["write"])

    assert "not read-only" not in probe(oauth.connection, "read", 8)
    assert read(oauth.connection)[0]["scopes"] == "read"
    assert approve_a_call(approvals, oauth).state is ProposalState.DONE
    assert "Paged with write and …" in approvals.posted_cards()[0]


def test_sessions_that_share_only_the_file_refresh_a_token_once(oauth):
    login(oauth.connection, [], None)
    oauth.access_tokens.clear()

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(read, [oauth.connection] * 4))

    assert len(answers) == 4
    assert oauth.refreshes == 1


def test_an_expired_login_says_what_to_run_and_a_new_one_works_at_once(oauth):
    login(oauth.connection, ["read"], None)
    with closing(McpReader("desk", oauth.connection)) as reader:
        reader.read("tickets", {})
        oauth.revoke_all()

        with pytest.raises(SourceAuthError, match="Run `watchgate login desk --read` to sign in again"):
            reader.read("tickets", {})
        login(oauth.connection, ["read"], None)

        assert reader.read("tickets", {})


def test_a_login_that_is_not_used_is_renewed_when_it_expires(oauth):
    oauth.lifetime = 1
    login(oauth.connection, ["write"], None)

    eventually(lambda: renew_login(oauth.connection, "write") or oauth.refreshes)


def test_a_call_is_not_sent_again_after_a_401(oauth, approvals):
    login(oauth.connection, [], None)
    oauth.refuses_calls = True

    assert approve_a_call(approvals, oauth).state is ProposalState.NOT_DONE
    assert oauth.calls == ["page"]


def test_a_declined_sign_in_keeps_the_old_login(oauth):
    login(oauth.connection, [], None)
    oauth.declines = True

    with pytest.raises(UserError, match="Could not sign in"):
        login(oauth.connection, ["read"], None)

    assert read(oauth.connection)


def test_a_login_is_not_sent_to_another_url(oauth, server, address):
    login(oauth.connection, [], None)
    [token] = oauth.access_tokens
    server.set(token=token)

    with pytest.raises(SourceAuthError, match="watchgate login desk"):
        read(mcp_connection(**address))

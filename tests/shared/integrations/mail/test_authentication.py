"""Signing in to mail servers: TLS, passwords, OAuth2, and which failures need someone to act."""

import threading

import certifi
import pytest
import trustme

from cli.doctor.credentials import connection_probes
from shared.config import Config
from shared.errors import UserError
from shared.integrations.mail import reader
from shared.integrations.mail.client.sockets import SocketDeadline, tls_context
from shared.integrations.mail.writer import check_smtp_sign_in
from shared.oauth import _tokens
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.registry import renew_tokens
from shared.settings import Settings
from tests.support.mail import MailWatcher, make_email
from tests.support.mail_servers import netease_script, scripted_server
from tests.support.servers import free_port

pytest_plugins = ["tests.support.mail"]


def poll_error(settings):
    with pytest.raises(SourceError) as raised:
        MailWatcher(settings).poll()
    return raised.value


def doctor_probes(settings):
    return dict(connection_probes(Settings(), Config.model_validate({"connections": {"mail": settings}})))


def imap_script(response, received, capabilities=b"IMAP4rev1", signs_in=False):
    """Return a script that gives `response` to every command except CAPABILITY, or disconnects if it is None."""

    def script(sock):
        sock.sendall(b"* OK The Microsoft Exchange IMAP4 service is ready.\r\n")
        for line in sock.makefile("rb"):
            received.append(line)
            if b"CAPABILITY" in line:
                sock.sendall(b"* CAPABILITY %b\r\n%b OK Done\r\n" % (capabilities, line.split()[0]))
            elif signs_in and b" LOGIN " in line:
                sock.sendall(b"%b OK LOGIN completed.\r\n" % line.split()[0])
            elif response:
                sock.sendall(b"%b %b\r\n" % (line.split()[0], response))
            else:
                return

    return script


@pytest.mark.parametrize(("oauth", "starttls"), [(False, True), (True, False), (True, True)])
def test_mail_can_be_read_with_each_sign_in_method(account, oauth, starttls):
    watcher = MailWatcher(account.settings(oauth, starttls))
    watcher.poll()
    account.deliver(make_email())
    assert watcher.poll_subjects() == ["My order"]


def test_quotes_and_line_breaks_around_a_password_are_ignored(account, monkeypatch):
    monkeypatch.setenv("MAIL_READ_PASSWORD", '"lesen-Größe-1"\r\n')
    assert MailWatcher(account.settings()).poll().summary.startswith("0 mails")


def test_read_user_can_differ_from_user(account, mail_servers):
    account.deliver(make_email())
    assert MailWatcher(mail_servers.account().settings(read_user=account.user)).poll().summary.startswith("1 mail ")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("MAIL_READ_PASSWORD", "hunter2", "refused the sign-in of support@"),
        ("MAIL_READ_PASSWORD", "", "MAIL_READ_PASSWORD, which is not set"),
        ("MAIL_READ_TOKEN", "hunter2", "invalid_grant: … has expired"),
        ("MAIL_READ_SECRET", "hunter2", "invalid_client"),
    ],
)
def test_a_wrong_credential_is_an_auth_error_that_does_not_reveal_it(account, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    error = poll_error(account.settings(oauth="PASSWORD" not in variable))
    assert type(error) is SourceAuthError
    assert message in str(error)
    assert "hunter2" not in str(error)


def test_an_access_token_is_cached_and_a_revoked_one_is_renewed_with_the_newest_refresh_token(account, mail_servers):
    watcher = MailWatcher(account.settings(oauth=True))
    tokens = mail_servers.tokens
    tokens.requests.clear()
    watcher.poll()
    watcher.poll()
    assert len(tokens.requests) == 1
    tokens.valid.clear()
    watcher.poll()
    assert [form["refresh_token"] for form in tokens.requests] == ["refresh-read", "refresh-of-day-0"]


@pytest.mark.parametrize(("status", "error_type"), [(503, SourceError), (429, SourceRateLimitError)])
def test_a_failing_token_endpoint_is_not_an_auth_error(account, mail_servers, status, error_type):
    mail_servers.tokens.failing[account.user] = status
    assert type(poll_error(account.settings(oauth=True))) is error_type


def test_a_token_response_over_the_size_limit_is_a_temporary_failure(account, monkeypatch):
    monkeypatch.setattr("shared.http.MAX_RESPONSE_BYTES", 10)
    error = poll_error(account.settings(oauth=True))
    assert type(error) is SourceError
    assert "larger than the limit" in str(error)


@pytest.mark.parametrize(
    ("response", "error_type"),
    [
        (b"NO [UNAVAILABLE] Temporary authentication failure.", SourceError),
        (b"NO [ALERT] Too many simultaneous connections. (Failure)", SourceRateLimitError),
        (b"NO Server Unavailable. 15", SourceError),
        (b"NO User is authenticated but not connected.", SourceError),
        (b"NO LOGIN failed for hunter2.", SourceAuthError),
        (None, SourceError),
    ],
)
def test_only_a_permanent_rejection_is_an_auth_error(account, mail_servers, monkeypatch, response, error_type):
    monkeypatch.setenv("MAIL_READ_PASSWORD", "hunter2")
    with scripted_server(imap_script(response, []), mail_servers.server_context) as server:
        error = poll_error(account.settings(imap=server))
    assert type(error) is error_type
    assert error.permanent is False
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("response", "signs_in", "message", "wait"),
    [
        (b"NO LOGIN failed.", False, "take no password, only OAuth2", 0),
        (b"BAD User is authenticated but not connected.", True, "IMAP is turned off for this mailbox", 0),
        (b"BAD Request is throttled. Suggested Backoff Time: 299961 milliseconds", True, "rate limiting", 300),
    ],
)
def test_exchange_errors_are_explained_by_both_the_reader_and_the_doctor(
    account, mail_servers, monkeypatch, response, signs_in, message, wait
):
    monkeypatch.setenv("MAIL_READ_PASSWORD", "hunter2")
    with scripted_server(imap_script(response, [], signs_in=signs_in), mail_servers.server_context) as server:
        settings = account.settings(imap=server)
        error = poll_error(settings)
        with pytest.raises(UserError, match=message):
            doctor_probes(settings)["mail (read)"]()
    assert message in str(error)
    assert error.wait == wait


def test_the_doctor_says_when_a_credential_can_send_but_not_reply(account):
    sending = doctor_probes(account.settings(imap=f"127.0.0.1:{free_port()}", copy_to_sent=False))["mail (write)"]
    assert "it can send, but not reply. No connection could be made" in sending()


def test_spaces_in_a_pasted_google_app_password_are_removed(account, mail_servers, monkeypatch):
    received = []
    monkeypatch.setenv("MAIL_READ_PASSWORD", "abcd\xa0efgh\xa0ijkl\xa0mnop")
    with scripted_server(imap_script(b"NO Failure", received), mail_servers.server_context) as server:
        poll_error(account.settings(imap=server))
    assert any(b"abcdefghijklmnop" in line for line in received)


@pytest.mark.parametrize("starttls", [False, True])
def test_a_certificate_of_another_authority_or_name_is_refused(account, tmp_path, starttls):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    by_name = account.settings(starttls=starttls)["imap"].replace("127.0.0.1", "localhost")
    for wrong in ({"ca_file": tmp_path / "other.pem"}, {"imap": by_name}):
        error = poll_error(account.settings(starttls=starttls, **wrong))
        assert type(error) is SourceError
        assert error.permanent is True
        assert "certificate of" in str(error)


def test_no_credential_is_sent_without_tls(account):
    received = []
    with scripted_server(imap_script(b"OK Done", received, b"IMAP4rev1 AUTH=PLAIN")) as server:
        assert "offers no STARTTLS" in str(poll_error(account.settings(starttls=True, imap=server)))
    assert {line.split()[1] for line in received} <= {b"CAPABILITY", b"LOGOUT"}


def test_errors_name_the_setting_that_is_wrong(account, tmp_path):
    assert "may need STARTTLS" in str(poll_error(account.settings(starttls=True, imap_tls="implicit")))
    assert "no connection could be made" in str(poll_error(account.settings(imap=f"127.0.0.1:{free_port()}")))
    assert "holds no PEM certificate" in str(poll_error(account.settings(ca_file=tmp_path / "none.pem")))


def test_a_slow_server_is_disconnected_at_the_deadline(account, mail_servers, monkeypatch):
    def drip(sock):
        for _ in range(1000):
            sock.sendall(b"*")
            threading.Event().wait(0.02)

    monkeypatch.setattr(reader, "POLL_TIMEOUT", 0.3)
    with scripted_server(drip, mail_servers.server_context) as server:
        assert "took longer than 0.3 seconds" in str(poll_error(account.settings(imap=server)))


def restart_after(account, days):
    account.servers.tokens.days[account.user] += days
    _tokens.clear()


def test_a_renewed_refresh_token_survives_a_restart_and_is_stored_encrypted(account, tmp_path):
    for _ in range(3):
        restart_after(account, days=60)
        assert MailWatcher(account.settings(oauth=True)).poll().summary.startswith("0 mails")
    [file] = (tmp_path / "oauth").glob("[!.]*")
    assert b"refresh" not in file.read_bytes()
    assert file.stat().st_mode & 0o077 == 0


def test_the_read_credential_does_not_open_the_stored_write_token(account, tmp_path):
    config = Config.model_validate({"connections": {"support": account.settings(oauth=True)}})
    restart_after(account, days=60)
    renew_tokens(config.connections, "write")
    [write_file] = (tmp_path / "oauth").glob("[!.]*")
    renew_tokens(config.connections, "read")
    [read_file] = set((tmp_path / "oauth").glob("[!.]*")) - {write_file}
    read_file.write_bytes(write_file.read_bytes())
    restart_after(account, days=60)
    assert type(poll_error(account.settings(oauth=True))) is SourceAuthError


def test_a_write_token_that_is_unused_for_months_is_kept_alive(account):
    settings = account.settings(oauth=True)
    config = Config.model_validate({"connections": {"support": settings}})
    for _ in range(2):
        restart_after(account, days=60)
        renew_tokens(config.connections, "write")
    restart_after(account, days=60)
    with SocketDeadline(10) as deadline:
        check_smtp_sign_in(config.connections["support"], deadline)
    assert account.servers.tokens.requests[-1]["refresh_token"] == "refresh-of-day-120"


def test_a_newly_configured_token_replaces_the_stored_one(account, monkeypatch):
    MailWatcher(account.settings(oauth=True)).poll()
    restart_after(account, days=5)
    monkeypatch.setenv("MAIL_READ_TOKEN", "refresh-of-day-5")
    MailWatcher(account.settings(oauth=True)).poll()
    assert account.servers.tokens.requests[-1]["refresh_token"] == "refresh-of-day-5"


def test_the_client_identifies_itself_to_netease_before_opening_a_folder(account, mail_servers, monkeypatch):
    monkeypatch.setenv("MAIL_READ_PASSWORD", "code")
    with scripted_server(netease_script, mail_servers.server_context) as server:
        assert MailWatcher(account.settings(imap=server)).poll().summary.startswith("0 mails in INBOX")


def test_mail_and_its_token_endpoint_trust_certifi_where_python_has_no_system_roots(account, monkeypatch, request):
    monkeypatch.setattr(certifi, "where", lambda: str(account.servers.ca_file))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    tls_context.cache_clear()
    request.addfinalizer(tls_context.cache_clear)
    watcher = MailWatcher(account.settings(oauth=True, ca_file=None))
    assert watcher.poll().summary.startswith("0 mails")
    with SocketDeadline(10) as deadline:
        check_smtp_sign_in(watcher.reader.connection, deadline)

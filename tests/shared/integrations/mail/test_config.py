"""The mail connection's settings, and the validation of mail actions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from shared.errors import UserError
from shared.integrations.mail.actions import ReplyToEmail, SendEmail
from shared.integrations.mail.config import MailConnection
from shared.watches import Spec

TABLE = {"kind": "mail", "address": "support@example.com", "users": "everyone", "imap": "mail.example.com"}
TABLE |= {"smtp": "mail.example.com:587", "read_password_env": "READ", "write_password_env": "WRITE"}
SEND = {"connection": "support", "to": "a@x.example", "subject": "Hi", "text": "Hello."}


def connection(**overrides):
    return MailConnection(**TABLE | overrides)


def test_the_port_selects_the_tls_mode_and_read_and_write_have_separate_variables():
    mail = connection()
    assert mail.server("imap") == ("mail.example.com", 993, False)
    assert mail.server("smtp") == ("mail.example.com", 587, True)
    assert mail.credential_variables("read") == ["READ"]
    assert mail.credential_variables("write") == ["WRITE"]
    assert mail.should_copy_to_sent is True
    assert connection(smtp="SMTP.gmail.com").should_copy_to_sent is False


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"imap": None}, "imap must name a server"),
        ({"smtp": "smtp://mail.example.com"}, "smtp must name a server"),
        ({"smtp_tls": "none"}, "'implicit' or 'starttls'"),
        ({"read_token_env": "TOKEN"}, "not both"),
        ({"read_password_env": None, "read_token_env": "TOKEN"}, "needs token_url and client_id"),
        ({"token_url": "http://id.example/token"}, "https://"),
        ({"read_password_env": None, "write_password_env": None}, "needs read_password_env"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, message):
    with pytest.raises(ValidationError, match=message):
        connection(**overrides)


@pytest.mark.parametrize(
    ("only", "allowed"),
    [
        (None, {"INBOX", "[Gmail]/Spam", "a@x.example", "b@X.example", "a@eu.x.example", "a@x.example.org"}),
        ([], set()),
        (["inbox", "@x.example"], {"INBOX", "a@x.example", "b@X.example"}),
        (["[Gmail]/*", "@*.x.example", "a@x.example"], {"[Gmail]/Spam", "a@eu.x.example", "a@x.example"}),
        (["@x.example"], {"INBOX", "[Gmail]/Spam", "a@x.example", "b@X.example"}),
        (["INBOX"], {"INBOX", "a@x.example", "b@X.example", "a@eu.x.example", "a@x.example.org"}),
    ],
)
def test_each_kind_of_entry_in_only_limits_its_own_kind(only, allowed):
    for target in ("INBOX", "[Gmail]/Spam", "a@x.example", "b@X.example", "a@eu.x.example", "a@x.example.org"):
        if target in allowed:
            connection(only=only).check_target("support", target)
        else:
            with pytest.raises(UserError, match="is limited to"):
                connection(only=only).check_target("support", target)


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ({"select": "p"}, "“select” does not apply"),
        ({"condition": {"test": "below", "number": 5}}, "“when below” does not apply"),
        ({"until_closed": True}, "“until closed” does not apply"),
        ({"source": "mail:other"}, "cannot be read through"),
        ({"source": "mail:support/boss@example.com"}, "limited to INBOX"),
        ({"then": {"action": "reply", "connection": "other"}}, "that the mail came by"),
    ],
)
def test_a_watch_with_clauses_that_do_not_apply_to_mail_is_refused(clauses, message):
    with pytest.raises(UserError, match=message):
        connection(only=["INBOX"]).check_can_read("support", Spec(**{"source": "mail:support"} | clauses))


def test_a_connection_does_only_what_it_has_a_credential_and_a_server_for():
    with pytest.raises(UserError, match="only for sending"):
        connection(read_password_env=None).check_can_read("support", Spec(source="mail:support"))
    with pytest.raises(UserError, match="only for reading"):
        SendEmail(**SEND).check_parameters(connection(write_password_env=None))
    with pytest.raises(UserError, match="no IMAP server"):
        ReplyToEmail.check_connection(connection(read_password_env=None, imap=None))
    with pytest.raises(UserError, match=r"not as ceo@example\.com"):
        SendEmail(**SEND, sender="ceo@example.com").check_parameters(connection())


@pytest.mark.parametrize(
    "overrides",
    [
        *(
            {"to": to}
            for to in ("a@x.example\n", "a@x.example, b@x.example", "A <a@x.example>", "a%y.example@x.example")
        ),
        {"to": "=?utf-8?q?b=40y.example?=@x.example"},
        *({"subject": f"Hi{gap}Bcc: b@x.example"} for gap in "\r\n\x85\u2028"),
        {"text": "Hello\r.\r"},
        {"bcc": "b@x.example"},
    ],
)
def test_header_and_recipient_injection_is_rejected(overrides):
    with pytest.raises(ValidationError):
        SendEmail(**SEND | overrides)


@settings(max_examples=40)
@given(st.text(st.characters()), st.text(st.characters()), st.sampled_from([1, 400]))
def test_any_text_makes_a_valid_mail_without_losing_letters(subject, text, times):
    mail = SendEmail.from_untrusted("support", "a@x.example", subject * times, f"x{text}" * times)
    assert list(filter(str.isalpha, mail.text)) == list(filter(str.isalpha, f"x{text}" * times))


def test_untrusted_text_is_cleaned_but_not_truncated():
    mail = SendEmail.from_untrusted(
        "support", "a@x.example", " Price\r\n\u202efell\0 ", "Word. " * 1000, "support@example.com"
    )
    assert mail.display_text().startswith("From: support@example.com\nTo: a@x.example\nSubject: Price fell\n\nWord.")
    assert mail.text.count("Word.") == 1000


def test_microsofts_smtp_server_defaults_to_port_587():
    connection = MailConnection(**TABLE | {"smtp": "SMTP.office365.com"})
    assert connection.server("smtp") == ("smtp.office365.com", 587, True)

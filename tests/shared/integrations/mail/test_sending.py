"""Mail actions, from a polled mail through the real gate and executor to aiosmtpd and Dovecot."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from gate import claims
from shared.config import Config
from shared.errors import UserError
from shared.integrations.mail import writer
from shared.integrations.mail.actions import SendEmail
from shared.integrations.mail.reader import MailReader
from shared.protocol.claims import GrantOffer
from shared.reading.changes import Verdict
from shared.watches import AllowedAction
from tests.support.gate import APPROVER
from tests.support.mail import ADDRESS, CUSTOMER, make_email, start_watcher
from tests.support.mail_servers import scripted_server
from worker.executor.execute import Executor

pytestmark = pytest.mark.slow_after_first_case

pytest_plugins = ["tests.support.mail"]

REPLY = AllowedAction(action="reply", connection="support", target="INBOX")
VERDICT = Verdict(tell=True, reason="A question.", confidence=1, act=True, text="Grüß Gott,\r\nit is on its way.")
BOSS = "boss@example.com"
EARLIER = datetime.now(UTC) - timedelta(hours=1)


class MailScenario:
    def __init__(self, gate, account):
        self.gate = gate
        self.account = account

    def configure(self, **settings):
        connection = self.account.settings(approvers=[APPROVER], **settings)
        self.gate.config = Config.model_validate({"connections": {"support": connection}})
        self.gate.restart()

    def send(self, subject="Price", text="It fell."):
        mandate = self.gate.watch(then=AllowedAction(action="email", connection="support", target=BOSS))
        return self.gate.propose(mandate, action=SendEmail.from_untrusted("support", BOSS, subject, text))

    def draft_reply(self, original, folder="INBOX"):
        """Deliver `original`, and return the reply that the reader drafts for it."""
        self.account.deliver(make_email(subject="Unrelated"), folder=folder)
        watcher = start_watcher(self.account, f"mail:support/{folder}", then=REPLY)
        self.account.deliver(original, folder=folder, at=EARLIER)
        return MailReader.build_action(watcher.spec, watcher.poll().changes[0], VERDICT)

    def propose(self, reply):
        then = REPLY.model_copy(update={"target": reply.folder})
        mandate = self.gate.watch(source=f"mail:support/{reply.folder}", using="support", then=then)
        return self.gate.propose(mandate, action=reply)

    def run(self, *cards, reconcile=False):
        """Approve the cards, execute them concurrently in one executor, and return the first one's new state."""
        gate = self.gate
        if not reconcile:
            for card in cards:
                gate.press(card)
        offers = [GrantOffer(proposal=card.proposal.id, token=gate.grant(card), reconcile=reconcile) for card in cards]
        executor = Executor(DirectGateClient(gate), gate.config, gate.settings.public_keys_path, lambda: gate.now)
        with ThreadPoolExecutor() as threads:
            list(threads.map(executor.execute, offers))
        return gate.card(cards[0])

    def execute(self, card, gate_client=None):
        """Execute an approved card in a new executor."""
        gate = self.gate
        executor = Executor(
            (gate_client or DirectGateClient)(gate), gate.config, gate.settings.public_keys_path, lambda: gate.now
        )
        executor.execute(GrantOffer(proposal=card.proposal.id, token=gate.grant(card)))


class DirectGateClient:
    """Calls the gate directly, because serving it over HTTP would take longer than the rest of a test."""

    def __init__(self, gate):
        self.gate = gate.store

    def claim(self, claim):
        return claims.claim_grant(self.gate, claim)

    def report_result(self, report):
        with self.gate.write() as tx:
            return claims.record_report(tx, report)


@pytest.fixture
def scenario(sqlite_gate, account):
    scenario = MailScenario(sqlite_gate, account)
    scenario.configure()
    return scenario


@pytest.mark.parametrize(("oauth", "starttls"), [(False, False), (False, True), (True, True)])
def test_a_mail_is_sent_once_with_our_marker_and_copied_to_sent(scenario, account, oauth, starttls):
    scenario.configure(oauth=oauth, starttls=starttls)
    card = scenario.send()
    result = scenario.run(card)
    [sent] = account.submitted
    assert result.state == "done"
    assert result.cause == ""
    assert sent.mail_from == ADDRESS
    assert sent.rcpt_tos == [BOSS]
    assert sent.mail["Message-ID"] == f"<watchgate.{card.proposal.id}@example.com>"
    assert sent.mail["Auto-Submitted"] == "auto-generated"
    assert [copy.items() for copy in account.messages("Sent")] == [sent.mail.items()]
    assert account.unread_count("Sent") == 0
    assert card.proposal.destination.startswith(f"mail from {ADDRESS} to {BOSS} through 127.0.0.1:")


def test_text_cannot_inject_a_header_or_a_recipient(scenario, account):
    text = "Bcc: a@evil.example\n.\nRCPT TO:<a@evil.example>\n..\nFrom here " + "ü" * 1200
    subjects = ["x\r\nBcc: a@evil.example", "=?utf-8?q?x=0D=0ABcc:_a@evil.example?=", "Größe 😀 " * 25]
    for subject in subjects:
        scenario.run(scenario.send(subject, text))
    for subject, sent in zip(subjects, account.submitted, strict=True):
        assert sent.rcpt_tos == [BOSS]
        assert sent.mail["Bcc"] is None
        assert sent.mail["Subject"] == " ".join(subject.split())
        assert sent.mail.get_content().splitlines() == text.splitlines()


def test_a_reply_joins_the_thread_honours_reply_to_and_matches_the_edited_card(scenario, account):
    first = account.deliver(make_email(message_id=f"<{'long' * 30}@x.example>"), at=EARLIER)
    first_id = first["Message-ID"].strip()
    cc = f"Bob <bob@x.example>, {ADDRESS}"
    original = make_email(
        subject="Re: Größe", in_reply_to="<b@x>", references="<a@x> <b@x>", reply_to="desk@x.example", cc=cc
    )
    original.replace_header("Message-ID", first_id.replace("@", "2@"))
    card = scenario.propose(scenario.draft_reply(original))
    card = scenario.gate.press(card, verb="edit", text="Cc: nobody@x.example\r\nTomorrow.")
    shown = (
        f"From: {ADDRESS}\nTo: desk@x.example\nCc: bob@x.example\nSubject: Re: Größe\n\nCc: nobody@x.example\nTomorrow."
    )
    assert card.proposal.action.display_text() == shown
    assert scenario.run(card).state == "done"
    [sent] = account.submitted
    headers = "".join(f"{name}: {sent.mail[name]}\n" for name in ("From", "To", "Cc", "Subject"))
    assert "\n".join([headers, *sent.mail.get_content().splitlines()]) == shown
    assert sent.rcpt_tos == ["desk@x.example", "bob@x.example"]
    parent = original["Message-ID"]
    assert f"In-Reply-To: {parent}\r\nReferences: <a@x>\r\n <b@x>\r\n {parent}\r\n".encode() in sent.content
    assert len(account.messages("Sent")) == 1
    assert account.unread_count() == 3
    assert scenario.gate.card(card).can_undo is False


@pytest.mark.parametrize(
    ("forged", "message"),
    [
        ({"to": ("a@evil.example",)}, "not those that the original mail asks for"),
        ({"cc": ("a@evil.example",)}, "not those that the original mail asks for"),
        ({"subject": "Re: Something else"}, "not those that the original mail asks for"),
        ({"original": "<invented@x.example>"}, "no longer in its folder"),
    ],
)
def test_a_reply_that_the_worker_forged_is_refused_and_nothing_is_sent(scenario, account, forged, message):
    result = scenario.run(scenario.propose(scenario.draft_reply(make_email()).model_copy(update=forged)))
    assert result.state == "not done"
    assert message in result.cause
    assert account.submitted == []


def test_automated_mail_gets_no_draft_and_a_forged_reply_to_it_is_refused(scenario, account):
    reply = scenario.draft_reply(make_email())
    away = make_email(auto_submitted="auto-replied")
    assert scenario.draft_reply(away) is None
    result = scenario.run(scenario.propose(reply.model_copy(update={"original": away["Message-ID"]})))
    assert result.state == "not done"
    assert "is automated" in result.cause
    assert account.submitted == []


@pytest.mark.parametrize(
    ("folder", "newer", "cause"),
    [
        ("Orders", lambda first: make_email("Never mind.", replying_to=first), "."),
        ("INBOX", lambda first: make_email("Never mind.", "RE: my order"), "."),
        ("Sent", lambda first: make_email(sender=ADDRESS, to=CUSTOMER, replying_to=first), ": it has been answered."),
    ],
)
def test_a_newer_mail_in_the_thread_stops_the_reply(scenario, account, folder, newer, cause):
    first = make_email()
    card = scenario.propose(scenario.draft_reply(first, "Orders"))
    account.deliver(newer(first), folder=folder)
    result = scenario.run(card)
    assert result.cause == f"There is a newer mail in this thread{cause}"
    assert account.submitted == []


def test_earlier_replies_other_threads_auto_replies_and_renumbering_do_not_stop_a_reply(scenario, account):
    first = account.deliver(make_email(), at=EARLIER)
    answer = account.deliver(make_email(sender=ADDRESS, to=CUSTOMER, replying_to=first), folder="Sent", at=EARLIER)
    second = make_email(replying_to=answer)
    card = scenario.propose(scenario.draft_reply(second))
    account.deliver(make_email(sender="other@x.example"), make_email(replying_to=second, auto_submitted="auto-replied"))
    account.files()[0].unlink()
    account.reset_uidvalidity()
    assert scenario.run(card).state == "done"
    assert len(account.submitted) == 1


@pytest.mark.parametrize("message_id", ["<one@x.example>", None])
def test_two_cards_for_one_mail_that_are_approved_together_send_one_reply(scenario, account, message_id):
    reply = scenario.draft_reply(make_email(message_id=message_id))
    cards = [scenario.propose(reply), scenario.propose(reply.with_edited_text("Another text."))]
    scenario.run(*cards)
    for card in cards:  # the gate offers the card that had to wait again
        scenario.execute(card)
    assert sorted(scenario.gate.card(card).state for card in cards) == ["done", "not done"]
    assert len(account.submitted) == 1


def test_a_second_executor_sends_no_reply_when_the_first_did_between_its_check_and_its_claim(scenario, account):
    reply = scenario.draft_reply(make_email())
    first = scenario.propose(reply)
    second = scenario.propose(reply.with_edited_text("Another text."))

    class Overtaken(DirectGateClient):
        def claim(self, claim):
            scenario.run(first)
            return super().claim(claim)

    scenario.execute(scenario.gate.press(second), Overtaken)
    assert scenario.gate.card(first).state == "done"
    assert scenario.gate.card(second).state == "not done"
    assert len(account.submitted) == 1


def test_a_second_executor_waits_while_the_first_is_sending(scenario, account, monkeypatch):
    reply = scenario.draft_reply(make_email())
    submit = writer._send_by_smtp
    first = scenario.propose(reply)
    second = scenario.gate.press(scenario.propose(reply.with_edited_text("Another text.")))

    def submit_slowly(*arguments):
        monkeypatch.setattr(writer, "_send_by_smtp", submit)
        scenario.execute(second)
        return submit(*arguments)

    monkeypatch.setattr(writer, "_send_by_smtp", submit_slowly)
    assert scenario.run(first).state == "done"
    assert scenario.gate.card(second).state == "granted"
    scenario.execute(second)
    assert scenario.gate.card(second).state == "not done"
    assert len(account.submitted) == 1


def test_a_reply_whose_id_the_provider_replaced_still_stops_a_second(scenario, account):
    account.saves_to_sent = account.replaces_id = True
    scenario.configure(copy_to_sent=False)
    reply = scenario.draft_reply(make_email())
    states = [
        scenario.run(card).state
        for card in (scenario.propose(reply), scenario.propose(reply.with_edited_text("Again.")))
    ]
    assert states == ["done", "not done"]
    assert len(account.submitted) == 1


@pytest.mark.parametrize("message_id", [b"<a(1)%b@x.example>", b'<"a\\b"@x.example>'])
def test_an_original_under_another_uid_is_found_by_an_id_that_imap_must_quote(scenario, message_id):
    reply = scenario.draft_reply(b"Message-ID: %b\n%b" % (message_id, make_email(message_id=None).as_bytes()))
    assert scenario.run(scenario.propose(reply.model_copy(update={"uid": 99}))).state == "done"


def test_only_limits_a_replys_recipients_at_the_gate(scenario):
    scenario.configure(only=["INBOX", "@customer.example"])
    mandate = scenario.gate.watch(source="mail:support", using="support", then=REPLY)
    response = scenario.gate.submit_draft(mandate, action=scenario.draft_reply(make_email(cc="bob@x.example")))
    assert response.outcome == "refused"
    assert "limited to @customer.example, not bob@x.example" in response.cause
    with pytest.raises(UserError, match=f"not {BOSS}"):
        scenario.send()


def test_one_refused_recipient_stops_the_mail_for_all(scenario, account):
    account.unknown_recipients.add("bob@x.example")
    result = scenario.run(scenario.propose(scenario.draft_reply(make_email(cc="bob@x.example"))))
    assert result.state == "not done"
    assert "refused bob@x.example: 550" in result.cause
    assert account.submitted == []


@pytest.mark.parametrize(
    ("response", "state"),
    [
        ("451 Later", "not done"),
        ("554 Spam", "not done"),
        ("421 Bye", "unknown"),
        ("451 4.4.2 Lost the relay", "unknown"),
    ],
)
def test_the_smtp_response_to_the_body_decides_the_outcome(scenario, account, response, state):
    account.data_response = response
    assert scenario.run(scenario.send()).state == state
    assert account.messages("Sent") == []


@pytest.mark.parametrize("fault", ["hang up", "stall"])
def test_a_connection_lost_after_the_body_is_unknown_and_nothing_is_sent_again(scenario, account, monkeypatch, fault):
    account.data_response = fault
    card = scenario.send()
    with monkeypatch.context() as patch:
        patch.setattr(writer, "ACTION_TIMEOUT", 1)
        assert scenario.run(card).state == "unknown"
    ours = account.submitted[0].mail
    account.deliver(make_email(sender="MAILER-DAEMON@x.example", replying_to=ours))
    assert scenario.run(card, reconcile=True).state == "unknown"
    assert account.messages("Sent") == []
    account.deliver(make_email(sender=BOSS, replying_to=ours))
    assert scenario.run(card, reconcile=True).state == "done"
    assert len(account.submitted) == 1


@pytest.mark.parametrize("replaces_id", [False, True])
def test_the_providers_sent_copy_is_not_duplicated_and_settles_an_unknown_outcome(scenario, account, replaces_id):
    account.saves_to_sent = True
    account.replaces_id = replaces_id
    assert scenario.run(scenario.send()).state == "done"
    assert len(account.messages("Sent")) == 1
    account.data_response = "hang up"
    card = scenario.send()
    assert scenario.run(card).state == "unknown"
    assert scenario.run(card, reconcile=True).state == "done"


def test_the_sent_folder_is_found_by_its_flag_and_a_failed_copy_still_counts_as_done(scenario, account):
    account.deliver(make_email(), folder="Postausgang")
    scenario.run(scenario.send())
    assert len(account.messages("Postausgang")) == 2
    with scripted_server(lambda sock: None) as server:
        scenario.configure(imap=server)
        result = scenario.run(scenario.send())
    assert result.state == "done"
    assert "sent, but has no copy in Sent" in result.cause
    assert len(account.submitted) == 2


def test_a_connection_may_be_only_for_sending(scenario, account):
    scenario.configure(imap=None, read_password_env=None)
    result = scenario.run(scenario.send())
    assert result.state == "done"
    assert result.cause == ""
    assert len(account.submitted) == 1


@pytest.mark.parametrize("starttls", [False, True])
def test_a_wrong_certificate_or_password_is_not_done(scenario, account, tmp_path, starttls):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    bad_settings = {
        "certificate": {"ca_file": tmp_path / "other.pem"},
        "535": {"write_password_env": "MAIL_READ_PASSWORD"},
    }
    for message, overrides in bad_settings.items():
        scenario.configure(starttls=starttls, **overrides)
        result = scenario.run(scenario.send())
        assert result.state == "not done"
        assert message in result.cause
        assert account.submitted == []


def test_no_credential_is_sent_without_tls(scenario):
    received = []

    def script(sock):
        sock.sendall(b"220 Hello\r\n")
        for line in sock.makefile("rb"):
            received.append(line[:4].upper())
            sock.sendall(b"250-Hello\r\n250 AUTH PLAIN\r\n")

    with scripted_server(script) as server:
        scenario.configure(starttls=True, smtp=server)
        result = scenario.run(scenario.send())
    assert result.state == "not done"
    assert "offers no STARTTLS" in result.cause
    assert b"AUTH" not in received


@pytest.mark.parametrize(("after_body", "state"), [("250 OK", "done"), ("hang up", "unknown")])
def test_a_reply_that_is_not_yet_in_sent_stops_a_second(scenario, account, after_body, state):
    scenario.configure(copy_to_sent=False)
    reply = scenario.draft_reply(make_email())
    first = scenario.propose(reply)
    second = scenario.propose(reply.with_edited_text("Again."))
    account.data_response = after_body
    assert scenario.run(first).state == state
    assert scenario.run(second).state == "not done"
    assert len(account.submitted) == 1

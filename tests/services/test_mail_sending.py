"""From a polled mail through the real gate and executor to aiosmtpd and Dovecot."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from gate import claims
from shared.actions.mail import Send
from shared.changes import Verdict
from shared.claims import Offer
from shared.config import Config
from shared.contracts import Then
from shared.errors import Problem
from tests.support.desk import APPROVER
from tests.support.mail import ADDRESS, CUSTOMER, letter, watching
from tests.support.mail_servers import scripted
from worker.executor import mail
from worker.executor.executing import Executor
from worker.services.mail import Mail

pytest_plugins = ["tests.support.mail"]

REPLY = Then(action="reply", connection="support", target="INBOX")
VERDICT = Verdict(tell=True, reason="A question.", confidence=1, act=True, text="Grüß Gott,\r\nit is on its way.")
BOSS = "boss@example.com"
EARLIER = datetime.now(UTC) - timedelta(hours=1)


class Office:
    def __init__(self, desk, account):
        self.desk, self.account = desk, account

    def configure(self, **settings):
        connection = self.account.settings(approvers=[APPROVER], **settings)
        self.desk.config = Config.model_validate({"connections": {"support": connection}})
        self.desk.restart()

    def send(self, subject="Price", text="It fell."):
        mandate = self.desk.watch(then=Then(action="email", connection="support", target=BOSS))
        return self.desk.propose(mandate, action=Send.about("support", BOSS, subject, text))

    def drafted(self, original, folder="INBOX"):
        self.account.deliver(letter(subject="Unrelated"), folder=folder)
        watcher = watching(self.account, f"mail:support/{folder}", then=REPLY)
        self.account.deliver(original, folder=folder, at=EARLIER)
        return Mail.action(watcher.spec, watcher.poll().changes[0], VERDICT)

    def propose(self, reply):
        then = REPLY.model_copy(update={"target": reply.folder})
        mandate = self.desk.watch(source=f"mail:support/{reply.folder}", using="support", then=then)
        return self.desk.propose(mandate, action=reply)

    def run(self, *cards, reconcile=False):
        desk = self.desk
        for card in () if reconcile else cards:
            desk.press(card)
        offers = [Offer(proposal=card.proposal.id, token=desk.grant(card), reconcile=reconcile) for card in cards]
        with ThreadPoolExecutor() as threads:
            list(
                threads.map(
                    Executor(InProcess(desk), desk.config, desk.settings.public_keys, lambda: desk.now).execute, offers
                )
            )
        return desk.card(cards[0])

    def execute(self, card, gate=None):
        """In an executor of its own."""
        desk = self.desk
        executor = Executor((gate or InProcess)(desk), desk.config, desk.settings.public_keys, lambda: desk.now)
        executor.execute(Offer(proposal=card.proposal.id, token=desk.grant(card)))


class InProcess:
    """The gate without HTTP, which would cost each test more than its mail does."""

    def __init__(self, desk):
        self.gate = desk.gate

    def claim(self, claim):
        return claims.claim(self.gate, claim)

    def report(self, report):
        with self.gate.write() as tx:
            return claims.report(tx, report)


@pytest.fixture
def office(plain_desk, account):
    office = Office(plain_desk, account)
    office.configure()
    return office


@pytest.mark.parametrize(("oauth", "starttls"), [(False, False), (False, True), (True, True)])
def test_a_mail_goes_once_marked_as_ours_with_a_copy_in_sent(office, account, oauth, starttls):
    office.configure(oauth=oauth, starttls=starttls)
    card = office.send()
    after = office.run(card)
    [sent] = account.submitted
    assert (after.state, after.cause, sent.mail_from, sent.rcpt_tos) == ("done", "", ADDRESS, [BOSS])
    marks = sent.mail["Message-ID"], sent.mail["Auto-Submitted"]
    assert marks == (f"<watchgate.{card.proposal.id}@example.com>", "auto-generated")
    assert ([copy.items() for copy in account.mails("Sent")], account.unread("Sent")) == ([sent.mail.items()], 0)
    assert card.proposal.destination.startswith(f"mail from {ADDRESS} to {BOSS} through 127.0.0.1:")


def test_no_text_adds_a_header_or_a_recipient(office, account):
    text = "Bcc: a@evil.example\n.\nRCPT TO:<a@evil.example>\n..\nFrom here " + "ü" * 1200
    subjects = ["x\r\nBcc: a@evil.example", "=?utf-8?q?x=0D=0ABcc:_a@evil.example?=", "Größe 😀 " * 25]
    for subject in subjects:
        office.run(office.send(subject, text))
    for subject, sent in zip(subjects, account.submitted, strict=True):
        assert (sent.rcpt_tos, sent.mail["Bcc"], sent.mail["Subject"]) == ([BOSS], None, " ".join(subject.split()))
        assert sent.mail.get_content().splitlines() == text.splitlines()


def test_a_reply_is_in_the_thread_honours_reply_to_and_is_what_the_edited_card_showed(office, account):
    first = account.deliver(letter(message_id=f"<{'long' * 30}@x.example>"), at=EARLIER)
    first_id, cc = first["Message-ID"].strip(), f"Bob <bob@x.example>, {ADDRESS}"
    original = letter(
        subject="Re: Größe", in_reply_to="<b@x>", references="<a@x> <b@x>", reply_to="desk@x.example", cc=cc
    )
    original.replace_header("Message-ID", first_id.replace("@", "2@"))
    card = office.propose(office.drafted(original))
    card = office.desk.press(card, verb="edit", text="Cc: nobody@x.example\r\nTomorrow.")
    shown = (
        f"From: {ADDRESS}\nTo: desk@x.example\nCc: bob@x.example\nSubject: Re: Größe\n\nCc: nobody@x.example\nTomorrow."
    )
    assert (card.proposal.action.shown(), office.run(card).state) == (shown, "done")
    [sent] = account.submitted
    headers = "".join(f"{name}: {sent.mail[name]}\n" for name in ("From", "To", "Cc", "Subject"))
    assert "\n".join([headers, *sent.mail.get_content().splitlines()]) == shown
    assert sent.rcpt_tos == ["desk@x.example", "bob@x.example"]
    parent = original["Message-ID"]
    assert f"In-Reply-To: {parent}\r\nReferences: <a@x>\r\n <b@x>\r\n {parent}\r\n".encode() in sent.content
    assert (len(account.mails("Sent")), account.unread(), office.desk.card(card).can_undo) == (1, 3, False)


@pytest.mark.parametrize(
    ("forged", "words"),
    [
        ({"to": ("a@evil.example",)}, "not those that the original mail asks for"),
        ({"cc": ("a@evil.example",)}, "not those that the original mail asks for"),
        ({"subject": "Re: Something else"}, "not those that the original mail asks for"),
        ({"original": "<invented@x.example>"}, "no longer in its folder"),
    ],
)
def test_a_reply_that_the_worker_forged_is_refused_and_nothing_is_sent(office, account, forged, words):
    after = office.run(office.propose(office.drafted(letter()).model_copy(update=forged)))
    assert (after.state, words in after.cause, account.submitted) == ("not done", True, [])


def test_a_robot_gets_no_draft_and_a_forged_one_is_refused(office, account):
    reply, away = office.drafted(letter()), letter(auto_submitted="auto-replied")
    assert office.drafted(away) is None
    after = office.run(office.propose(reply.model_copy(update={"original": away["Message-ID"]})))
    assert (after.state, "from a robot" in after.cause, account.submitted) == ("not done", True, [])


@pytest.mark.parametrize(
    ("folder", "newer", "cause"),
    [
        ("Orders", lambda first: letter("Never mind.", answers=first), "."),
        ("INBOX", lambda first: letter("Never mind.", "RE: my order"), "."),
        ("Sent", lambda first: letter(sender=ADDRESS, to=CUSTOMER, answers=first), ": it has been answered."),
    ],
)
def test_a_newer_mail_in_the_thread_stops_the_reply(office, account, folder, newer, cause):
    card = office.propose(office.drafted(first := letter(), "Orders"))
    account.deliver(newer(first), folder=folder)
    after = office.run(card)
    assert (after.cause, account.submitted) == (f"There is a newer mail in this thread{cause}", [])


def test_earlier_answers_other_threads_auto_replies_and_renumbering_do_not_stop_it(office, account):
    first = account.deliver(letter(), at=EARLIER)
    answer = account.deliver(letter(sender=ADDRESS, to=CUSTOMER, answers=first), folder="Sent", at=EARLIER)
    card = office.propose(office.drafted(second := letter(answers=answer)))
    account.deliver(letter(sender="other@x.example"), letter(answers=second, auto_submitted="auto-replied"))
    account.files()[0].unlink()
    account.renumber()
    assert (office.run(card).state, len(account.submitted)) == ("done", 1)


@pytest.mark.parametrize("message_id", ["<one@x.example>", None])
def test_two_cards_for_one_mail_that_are_approved_together_send_one_reply(office, account, message_id):
    reply = office.drafted(letter(message_id=message_id))
    cards = [office.propose(reply), office.propose(reply.edited("Another text."))]
    office.run(*cards)
    for card in cards:  # the one that had to wait is offered again
        office.execute(card)
    assert sorted(office.desk.card(card).state for card in cards) == ["done", "not done"]
    assert len(account.submitted) == 1


def test_a_second_executor_sends_no_reply_when_the_first_did_between_its_check_and_its_claim(office, account):
    reply = office.drafted(letter())
    first, second = office.propose(reply), office.propose(reply.edited("Another text."))

    class Overtaken(InProcess):
        def claim(self, claim):
            office.run(first)
            return super().claim(claim)

    office.execute(office.desk.press(second), Overtaken)
    assert office.desk.card(first).state == "done"
    assert office.desk.card(second).state == "not done"
    assert len(account.submitted) == 1


def test_a_second_executor_waits_while_the_first_is_sending(office, account, monkeypatch):
    reply, submit = office.drafted(letter()), mail.submit
    first, second = office.propose(reply), office.desk.press(office.propose(reply.edited("Another text.")))

    def submit_slowly(*arguments):
        monkeypatch.setattr(mail, "submit", submit)
        office.execute(second)
        return submit(*arguments)

    monkeypatch.setattr(mail, "submit", submit_slowly)
    assert office.run(first).state == "done"
    assert office.desk.card(second).state == "granted"
    office.execute(second)
    assert office.desk.card(second).state == "not done"
    assert len(account.submitted) == 1


def test_a_reply_whose_id_the_provider_replaced_still_stops_a_second(office, account):
    account.files_sent = account.replaces_id = True
    office.configure(copy_to_sent=False)
    reply = office.drafted(letter())
    states = [office.run(card).state for card in (office.propose(reply), office.propose(reply.edited("Again.")))]
    assert (states, len(account.submitted)) == (["done", "not done"], 1)


@pytest.mark.parametrize("message_id", [b"<a(1)%b@x.example>", b'<"a\\b"@x.example>'])
def test_an_original_under_another_uid_is_found_by_an_id_that_imap_must_quote(office, message_id):
    reply = office.drafted(b"Message-ID: %b\n%b" % (message_id, letter(message_id=None).as_bytes()))
    assert office.run(office.propose(reply.model_copy(update={"uid": 99}))).state == "done"


def test_only_limits_a_replys_recipients_at_the_gate(office):
    office.configure(only=["INBOX", "@customer.example"])
    mandate = office.desk.watch(source="mail:support", using="support", then=REPLY)
    answer = office.desk.draft(mandate, action=office.drafted(letter(cc="bob@x.example")))
    assert (answer.outcome, "limited to @customer.example, not bob@x.example" in answer.cause) == ("refused", True)
    with pytest.raises(Problem, match=f"not {BOSS}"):
        office.send()


def test_one_refused_recipient_stops_the_mail_for_all(office, account):
    account.unknown_recipients.add("bob@x.example")
    after = office.run(office.propose(office.drafted(letter(cc="bob@x.example"))))
    assert (after.state, "refused bob@x.example: 550" in after.cause, account.submitted) == ("not done", True, [])


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ("451 Later", "not done"),
        ("554 Spam", "not done"),
        ("421 Bye", "unknown"),
        ("451 4.4.2 Lost the relay", "unknown"),
    ],
)
def test_the_answer_to_the_body_decides(office, account, answer, state):
    account.after_body = answer
    assert (office.run(office.send()).state, account.mails("Sent")) == (state, [])


@pytest.mark.parametrize("fault", ["hang up", "stall"])
def test_a_connection_lost_after_the_body_is_unknown_and_nothing_is_sent_again(office, account, monkeypatch, fault):
    account.after_body, card = fault, office.send()
    with monkeypatch.context() as patch:
        patch.setattr(mail, "TIMEOUT", 1)
        assert office.run(card).state == "unknown"
    ours = account.submitted[0].mail
    account.deliver(letter(sender="MAILER-DAEMON@x.example", answers=ours))
    assert (office.run(card, reconcile=True).state, account.mails("Sent")) == ("unknown", [])
    account.deliver(letter(sender=BOSS, answers=ours))
    assert (office.run(card, reconcile=True).state, len(account.submitted)) == ("done", 1)


@pytest.mark.parametrize("replaces_id", [False, True])
def test_the_providers_own_copy_is_not_doubled_and_settles_an_unknown_outcome(office, account, replaces_id):
    account.files_sent, account.replaces_id = True, replaces_id
    assert (office.run(office.send()).state, len(account.mails("Sent"))) == ("done", 1)
    account.after_body, card = "hang up", office.send()
    assert [office.run(card).state, office.run(card, reconcile=True).state] == ["unknown", "done"]


def test_sent_is_found_by_its_use_and_a_failed_copy_is_still_done(office, account):
    account.deliver(letter(), folder="Postausgang")
    office.run(office.send())
    assert len(account.mails("Postausgang")) == 2
    with scripted(lambda sock: None) as server:
        office.configure(imap=server)
        after = office.run(office.send())
    assert (after.state, "sent, but has no copy in Sent" in after.cause, len(account.submitted)) == ("done", True, 2)


def test_a_connection_may_be_only_for_sending(office, account):
    office.configure(imap=None, read_password_env=None)
    after = office.run(office.send())
    assert (after.state, after.cause, len(account.submitted)) == ("done", "", 1)


@pytest.mark.parametrize("starttls", [False, True])
def test_a_wrong_certificate_or_password_is_not_done(office, account, tmp_path, starttls):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    wrongs = {"certificate": {"ca_file": tmp_path / "other.pem"}, "535": {"write_password_env": "MAIL_READ_PASSWORD"}}
    for words, wrong in wrongs.items():
        office.configure(starttls=starttls, **wrong)
        after = office.run(office.send())
        assert (after.state, words in after.cause, account.submitted) == ("not done", True, [])


def test_no_credential_is_sent_without_tls(office):
    heard = []

    def talk(sock):
        sock.sendall(b"220 Hello\r\n")
        for line in sock.makefile("rb"):
            heard.append(line[:4].upper())
            sock.sendall(b"250-Hello\r\n250 AUTH PLAIN\r\n")

    with scripted(talk) as server:
        office.configure(starttls=True, smtp=server)
        after = office.run(office.send())
    assert (after.state, "offers no STARTTLS" in after.cause, b"AUTH" in heard) == ("not done", True, False)


@pytest.mark.parametrize(("after_body", "state"), [("250 OK", "done"), ("hang up", "unknown")])
def test_a_reply_that_is_not_yet_in_sent_stops_a_second(office, account, after_body, state):
    office.configure(copy_to_sent=False)
    reply = office.drafted(letter())
    first, second = office.propose(reply), office.propose(reply.edited("Again."))
    account.after_body = after_body
    assert office.run(first).state == state
    assert office.run(second).state == "not done"
    assert len(account.submitted) == 1

"""The mail reader, polling a real Dovecot server."""

import imaplib
from datetime import UTC, datetime, timedelta

import pytest

from shared.integrations.mail.client.imap import Mailbox
from shared.integrations.mail.reader import MailReader, fetch, polling
from shared.reading.changes import Verdict
from shared.reading.errors import SourceError
from shared.watches import AllowedAction, Condition
from tests.support.mail import ADDRESS, CUSTOMER, MailWatcher, make_email, start_watcher
from worker.checks.conditions import matching_changes

pytestmark = pytest.mark.slow_after_first_case

pytest_plugins = ["tests.support.mail"]

LAST_MONTH = datetime.now(UTC) - timedelta(days=30)


@pytest.fixture
def commands(monkeypatch):
    """The data that IMAP clients send during the test."""
    sent = []
    send = imaplib.IMAP4.send

    def record_and_send(self, data):
        sent.append(data)
        send(self, data)

    monkeypatch.setattr(imaplib.IMAP4, "send", record_and_send)
    return sent


def test_new_mail_is_reported_once_without_the_backlog_and_stays_unread(account, commands):
    account.deliver(make_email(subject="Before"))
    watcher = MailWatcher(account.settings())
    baseline = watcher.poll()
    assert baseline.changes == []
    assert baseline.summary == "1 mail in INBOX; nothing is marked read"
    account.deliver(make_email("Where is it?", "After"))
    commands.clear()
    [change] = watcher.poll().changes
    assert change.title == f"Jane Doe <{CUSTOMER}>: After"
    assert change.new == "Where is it?"
    assert change.robot is False
    assert b" EXAMINE " in b"".join(commands)
    assert b" SELECT " not in b"".join(commands)
    again = watcher.poll()
    assert again.changes == []
    assert again.items_to_store is None
    assert account.unread_count() == 2


def test_an_unchanged_check_costs_the_same_with_ten_thousand_mails_as_with_one(account, mail_servers, commands):
    small = mail_servers.account()
    small.deliver(make_email())
    account.flood(10_000, LAST_MONTH)
    command_counts = []
    for mailbox in (small, account):
        watcher = start_watcher(mailbox)
        commands.clear()
        assert watcher.poll().changes == []
        command_counts.append(sum(data.endswith(b"\r\n") for data in commands))
    assert command_counts[0] == command_counts[1] <= 6
    stored = {change.new for item in watcher.items if (change := MailReader.item_to_change(item))}
    assert stored == {f"Text {index}" for index in range(9_980, 10_000)}
    assert sum(len(item.model_dump_json()) for item in watcher.items) < 25_000
    account.deliver(make_email(subject="New"))
    assert watcher.poll_subjects() == ["New"]
    assert account.unread_count() == 10_001


@pytest.mark.parametrize("forget_dates", [False, True])
def test_after_renumbering_no_old_mail_is_reported_and_no_new_mail_is_lost(account, forget_dates):
    account.flood(700, LAST_MONTH)
    account.deliver(make_email(subject="Moved in", date="Mon, 1 Jan 2001 10:00:00 +0000"))
    watcher = start_watcher(account)
    account.deliver(make_email(subject="Told", message_id=None))
    assert watcher.poll_subjects() == ["Told"]
    slow_clock = {"date": "Mon, 1 Jan 2001 10:00:00 +0000", "received": f"by mx.example.com; {make_email()['Date']}"}
    account.deliver(make_email(subject="Just before", **slow_clock))
    before = polling.MailPosition.model_validate_json(watcher.position).validity
    account.reset_uidvalidity(forget_dates)
    account.deliver(make_email(subject="Just after"))
    assert sorted(watcher.poll_subjects()) == ["Just after", "Just before"]
    assert polling.MailPosition.model_validate_json(watcher.position).validity != before
    assert watcher.poll_subjects() == []


def test_a_recreated_folder_that_is_refilled_gradually_reports_no_old_mail(account):
    old = [make_email(subject="One"), make_email(subject="Two", message_id=None)]
    account.deliver(*old, folder="Orders")
    watcher = start_watcher(account, "mail:support/Orders")
    with account.imap() as imap:
        imap.delete_folder("Orders")
        imap.create_folder("Orders")
    assert watcher.poll_subjects() == []
    account.deliver(old[1], make_email(subject="Three"), old[0], folder="Orders")
    assert watcher.poll_subjects() == ["Three"]


def test_a_mail_that_is_moved_away_and_back_is_not_new(account):
    watcher = start_watcher(account)
    mail = account.deliver(make_email())
    assert watcher.poll_subjects() == ["My order"]
    account.deliver(mail)
    assert watcher.poll_subjects() == []


def test_a_flood_is_read_in_batches_without_loss(account):
    watcher = start_watcher(account)
    account.flood(350, LAST_MONTH, "New")
    first = watcher.poll()
    assert len(first.changes) == 200
    assert first.remark == "The next check continues with 150 more mails."
    subjects = [change.facts["subject"] for change in first.changes] + watcher.poll_subjects()
    assert subjects == [f"New {index}" for index in range(350)]
    assert len(watcher.items) == 21


def test_a_flood_within_one_second_is_not_lost_after_renumbering(account, monkeypatch):
    monkeypatch.setattr(polling, "MAX_MESSAGES_PER_POLL", 3)
    monkeypatch.setattr(polling, "MAX_SEEN_MESSAGES", 2)
    watcher = start_watcher(account)
    date = make_email()["Date"]
    account.reset_uidvalidity()
    account.deliver(*(make_email(subject=subject, date=date) for subject in "ABCDE"))
    assert watcher.poll_subjects() + watcher.poll_subjects() == list("ABCDE")


def test_a_slow_server_is_read_in_smaller_batches(account, monkeypatch):
    watcher = start_watcher(account)
    account.deliver(make_email(subject="One"), make_email(subject="Two"))
    monkeypatch.setattr(polling._FolderPoll, "_is_short_of_time", True)
    assert [watcher.poll_subjects() for _ in range(3)] == [["One"], ["Two"], []]


def test_a_slow_server_gets_a_shorter_baseline_and_its_backlog_is_still_not_reported(account, monkeypatch, commands):
    account.flood(3 * polling.HEADER_BATCH_SIZE, LAST_MONTH)
    with monkeypatch.context() as patch:
        patch.setattr(polling._FolderPoll, "_is_short_of_time", True)
        watcher = start_watcher(account)
    assert [sent.count(b",") + 1 for sent in commands if b"FETCH" in sent] == [polling.HEADER_BATCH_SIZE]
    account.reset_uidvalidity()
    account.deliver(make_email(subject="New"))
    assert watcher.poll_subjects() == ["New"]


def test_a_huge_mail_is_reported_with_the_names_of_all_its_attachments(account):
    watcher = start_watcher(account)
    photos = make_email("See the photos.")
    for name in ("Küche.jpg", "a very long name " * 4 + "ü.jpg"):
        photos.add_attachment(bytes(1_000_000), "image", "jpeg", filename=name)
    account.deliver(photos, make_email("Small."))
    poll = watcher.poll()
    first, second = (change.new for change in poll.changes)
    assert first == f"See the photos.\nAttached: Küche.jpg, {'a very long name ' * 4}ü.jpg"
    assert second == "Small."
    assert poll.remark is None


def text_after_a_photo():
    mail = make_email("See this:")
    mail.add_attachment(bytes(1_000_000), "image", "jpeg", filename="lamp.jpg")
    mail.add_attachment("Ich möchte einen refund.", disposition="inline", charset="latin-1", cte="base64")
    return mail


def html_with_an_embedded_picture():
    mail = make_email("Open this in your browser.")
    mail.add_alternative(f'<img src="data:image/png;base64,{"A" * 900_000}"><p>A refund, please.', "html")
    return mail


def many_attachments():
    mail = make_email()
    for name in [*(f"{number}.pdf" for number in range(30)), "refund.pdf"]:
        mail.add_attachment(b"%PDF", "application", "pdf", filename=name)
    return mail


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_email("Word.\n" * 1000 + "A refund, please."),
        lambda: make_email("Word.\n" * 100_000 + "A refund, please."),
        lambda: make_email(subject="Word " * 100 + "refund"),
        text_after_a_photo,
        html_with_an_embedded_picture,
        many_attachments,
    ],
)
def test_contains_and_ignore_read_the_whole_mail(account, make):
    watcher = start_watcher(account)
    ignoring = start_watcher(account, ignore=["refund"])
    account.deliver(make())
    poll = watcher.poll()
    assert len(matching_changes(Condition(test="contains", words=("refund",)), poll.changes)) == 1
    assert poll.remark is None
    assert ignoring.poll_subjects() == []


def test_text_over_the_limit_causes_a_notice_and_large_mails_are_read_in_smaller_batches(account, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_TEXT_BYTES", 600_000)
    monkeypatch.setattr(polling, "MAX_TEXT_PER_POLL", 400_000)
    watcher = start_watcher(account)
    account.deliver(make_email("A line of the log.\n" * 40_000, "Log"), make_email(subject="Small"))
    poll = watcher.poll()
    assert poll.remark.startswith("1 mail could not be read in full")
    assert len(poll.changes) == 1
    assert watcher.poll_subjects() == ["Small"]


def test_a_mail_that_cannot_be_parsed_is_reported_by_its_headers(account):
    watcher = start_watcher(account)
    nested = b"From: a@b.example\nSubject: Nested\n" + b"Content-Type: message/rfc822\n\n" * 1200
    account.deliver(
        nested, make_email(subject="Deep", html="<b><div>" * 5000 + "Down here.</div>"), make_email("Fine.")
    )
    assert [(change.facts["subject"], change.new) for change in watcher.poll().changes] == [
        ("Nested", "(Its text could not be read.)"),
        ("Deep", "Down here."),
        ("My order", "Fine."),
    ]


def test_a_mail_that_the_server_cannot_serve_blocks_no_other_and_passes_every_filter(account):
    watcher = start_watcher(account, subjects=["New"])
    account.flood(3, LAST_MONTH, "New")
    account.files()[1].chmod(0)
    reported = [change.new for change in watcher.poll().changes]
    assert reported == ["Text 0", "(Its text could not be read.)", "Text 2"]
    assert watcher.poll_subjects() == []


@pytest.mark.parametrize("typed", ["Rückfragen.Büro", "rückfragen/büro", "Ru\u0308ckfragen/Bu\u0308ro/"])
def test_a_folder_is_found_as_people_type_it(account, typed):
    account.deliver(make_email(), folder="Rückfragen.Büro")
    watcher = start_watcher(account, f"mail:support/{typed}")
    account.deliver(make_email(subject="Here"), folder="Rückfragen.Büro")
    assert watcher.poll_subjects() == ["Here"]


def test_the_error_for_a_missing_folder_lists_the_allowed_folders(account):
    for folder in ("Bestellübersicht", "Private"):
        account.deliver(make_email(), folder=folder)
    with pytest.raises(SourceError, match=r"no folder “Bestellungen”\. It has: Bestellübersicht, INBOX\.$") as raised:
        MailWatcher(account.settings(only=["INBOX", "Best*"]), "mail:support/Bestellungen").poll()
    assert raised.value.permanent


def test_filters_select_by_sender_subject_and_ignored_words_and_other_mail_is_not_stored(account):
    senders = ["@Acme.example", "Bob@x.example", "jürgen müller", "bücher.example"]
    watcher = start_watcher(account, senders=senders, subjects=["invoice"], ignore=["weekly*digest"])
    wanted = ["a@acme.example", "a@eu.acme.example", "BOB@x.example", "Dr. Jürgen Müller <j@y.example>"]
    wanted.append("a@xn--bcher-kva.example")
    others = ["a@notacme.example", '"a@acme.example" <a@evil.example>', "jimbob@x.example"]
    account.deliver(*(make_email("Wanted.", "Your invoice", sender) for sender in wanted))
    account.deliver(*(make_email("Private.", "Your invoice", sender) for sender in others))
    account.deliver(
        make_email("Private.", "Lunch", wanted[0]), make_email("The weekly sales digest", "Invoice", wanted[0])
    )
    poll = watcher.poll()
    assert [change.new for change in poll.changes] == ["Wanted."] * 5
    assert len(poll.filtered) == 5
    assert [change for item in watcher.items if (change := MailReader.item_to_change(item))] == poll.changes
    assert "Private" not in repr(poll)


def test_only_what_watchgate_sent_is_dropped_and_our_own_address_gets_no_reply(account):
    watcher = start_watcher(account, then=AllowedAction(action="reply", connection="support", target="INBOX"))
    ours = "<watchgate.943c521fd477774b@example.com>"
    account.deliver(
        make_email(subject="Ours", sender=ADDRESS, message_id=ours),
        make_email(subject="Ours, with the provider's id", sender=ADDRESS, x_watchgate_id=ours),
        make_email(subject="By a colleague", sender=ADDRESS),
        make_email(subject="Form", sender=ADDRESS, reply_to=CUSTOMER),
    )
    colleague, form = watcher.poll().changes
    assert [colleague.facts["subject"], form.facts["subject"]] == ["By a colleague", "Form"]
    verdict = Verdict(tell=True, reason="A question.", confidence=1, act=True, text="Hello.")
    assert MailReader.build_action(watcher.spec, colleague, verdict) is None
    assert MailReader.build_action(watcher.spec, form, verdict).to == (CUSTOMER,)


def test_the_mails_of_a_thread_are_one_item(account):
    watcher = start_watcher(account)
    first = make_email()
    second = make_email(replying_to=first)
    account.deliver(first, second, make_email())
    first_change, second_change, unrelated_change = watcher.poll().changes
    account.deliver(make_email(replying_to=second), make_email(replying_to=second, references=None))
    thread_changes = [first_change, second_change, *watcher.poll().changes]
    assert {change.item for change in thread_changes} == {first_change.item}
    assert unrelated_change.item != first_change.item


@pytest.mark.parametrize(
    ("folder", "only", "text"),
    [("Sent", None, "Below.\nRepair it."), ("INBOX", None, "Below.\nRepair it."), ("Sent", ["INBOX"], "Below.")],
)
def test_an_answer_inside_a_quotation_is_found_by_comparing_it_with_the_original(account, folder, only, text):
    question = account.deliver(make_email("Do you want a refund?\nRegards", sender=ADDRESS), folder=folder)
    watcher = MailWatcher(account.settings(only=only))
    watcher.poll()
    headers = f"From: {ADDRESS}\nSent: Monday, 11 January 2027 10:02\nSubject: My order"
    reply = make_email(f"Below.\n\n{headers}\n\nDo you want a refund? Repair it.\nRegards", replying_to=question)
    account.deliver(reply, make_email("Next mail."))
    assert [change.whole or change.new for change in watcher.poll().changes] == [text, "Next mail."]


@pytest.mark.parametrize("delivered_id", ["<watchgate.7@example.com>", "<replaced@provider.example>"])
def test_watchgates_own_mail_is_compared_whatever_only_allows_and_is_never_shown(account, delivered_id):
    own = {"sender": ADDRESS, "to": CUSTOMER}
    question = make_email("Do you want a refund?\nNot quoted", message_id="<watchgate.7@example.com>", **own)
    other = make_email("Do you want a lamp?", "Lamps", message_id="<watchgate.8@example.com>", **own)
    account.deliver(question, other, folder="Sent")
    watcher = MailWatcher(account.settings(only=["INBOX"]))
    watcher.poll()
    text = "Unten.\n\nVon: Support\nGesendet: 11. Januar 2027 10:02\nBetreff: My order\n\nDo you want a refund? Nein."
    account.deliver(make_email(text, "AW: My order", in_reply_to=delivered_id, references=delivered_id))
    assert [change.new for change in watcher.poll().changes] == ["Unten.\n> Do you want a refund?\nNein."]


def test_a_reply_without_references_is_compared_with_the_closest_mail_to_its_sender_under_its_subject(account):
    question = "Hello Jane,\nDo you want a refund?\nRegards, Sam"
    answered = question.replace("?", "? No, repair it.")
    account.deliver(
        make_email(question, sender=ADDRESS, to=CUSTOMER),
        make_email(question.replace("a refund", "a call"), sender=ADDRESS, to=CUSTOMER),
        make_email(answered, sender=ADDRESS, to=f"mary.{CUSTOMER}"),
        make_email(answered, "Lamps", sender=ADDRESS, to=CUSTOMER),
        folder="Sent",
    )
    watcher = start_watcher(account, ignore=("refund",))
    account.deliver(make_email(f"Below.\n-----Original Message-----\n{answered}", "RE: My order"))
    changes = watcher.poll().changes
    assert [change.new for change in changes] == ["Below.\nNo, repair it."]
    assert matching_changes(Condition(test="contains", words=("repair",)), changes) == changes
    assert matching_changes(Condition(test="contains", words=("refund",)), changes) == []


def test_a_sent_folder_that_cannot_be_opened_does_not_stop_the_watch(account, monkeypatch):
    watcher = start_watcher(account)
    monkeypatch.setattr(Mailbox, "sent_folder", "Missing")
    reply = make_email("Fine.\n-----Original Message-----\nIs it fine?", replying_to=make_email())
    account.deliver(reply, make_email("Next mail."))
    assert [change.new for change in watcher.poll().changes] == ["Fine.", "Next mail."]

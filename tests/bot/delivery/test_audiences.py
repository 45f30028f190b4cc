"""Private sources reach a wider audience only with their owner's consent, and nothing that is held is lost."""

import pytest
from sqlmodel import select

from bot.delivery.audiences import Consent
from bot.delivery.privacy import find_exposures, private_sources
from bot.listeners.home import publish_home_tab
from bot.sealing import SealedRecords
from bot.slack.sender import OutgoingMessage
from bot.tasks import state
from bot.views.blocks import render_text
from shared.integrations.slack.actions import SlackPost
from shared.jobs.queue import HELD_FOR_AUDIENCE
from shared.protocol.proposals import ProposalState
from shared.tables.queues import Outbox, SealedRecord
from shared.tasks import TaskNotice, TaskState
from shared.watches import TASK_SOURCE, AllowedAction, AllowedSource
from tests.support.gate import APPROVER, BYSTANDER, CALL, OWNER
from tests.support.slack_ui import (
    GITHUB_SPEC,
    MAIL_SPEC,
    NOTION_SPEC,
    PUBLIC_GITHUB_SPEC,
    SIGNED_IN_SPEC,
    slack_ui_harness,
)
from tests.support.system import visible_text
from tests.support.tasks import CONTRACT, buttons

pytestmark = pytest.mark.slow_after_first_case


@pytest.fixture
def slack_ui(bot, monkeypatch):
    with slack_ui_harness(bot, monkeypatch) as slack_ui:
        yield slack_ui


def open_channel(slack_ui, change, channel="C02"):
    """Give a channel more readers. `change` is "public", "ext_shared" or "pending_ext_shared"."""
    if change == "public":
        slack_ui.slack.channels[channel].private = False
    else:
        setattr(slack_ui.slack.channels[channel], change, True)


def hold_a_message(slack_ui, spec=MAIL_SPEC, change="public"):
    """Create a watch, open its channel and send an alert, which is held. Return the question to the owner."""
    watch = slack_ui.import_watch(spec)
    open_channel(slack_ui, change)
    [question] = slack_ui.send_alert(watch.id, "secret")
    return question


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        (MAIL_SPEC, "public"),
        (MAIL_SPEC, "ext_shared"),
        (SIGNED_IN_SPEC, "ext_shared"),
        (GITHUB_SPEC, "pending_ext_shared"),
        (NOTION_SPEC, "ext_shared"),
        ({"source": "https://crm.example/deals?api_key=Zx81mQ0pLk42VbN7"}, "ext_shared"),
    ],
)
def test_messages_are_held_once_a_channel_is_opened_and_arrive_in_order_when_allowed(slack_ui, spec, change):
    watch = slack_ui.import_watch(spec)
    assert "before" in visible_text(slack_ui.send_alert(watch.id, "before"))
    open_channel(slack_ui, change)

    [question] = slack_ui.send_alert(watch.id, "secret one")
    assert question["channel"] == "D01"
    assert slack_ui.send_alert(watch.id, "secret two") == []
    assert slack_ui.settle(days=1) == []
    assert "secret" not in slack_ui.text_in(None)

    first, second = slack_ui.press(question, "Allow")
    assert first["channel"] == "C02"
    assert second["channel"] == "C02"
    assert "secret one" in visible_text(first)
    assert "secret two" in visible_text(second)
    assert buttons(slack_ui.slack.messages(OWNER)[0]) == {}


@pytest.mark.parametrize(
    ("spec", "change"),
    [(SIGNED_IN_SPEC, "public"), (NOTION_SPEC, "public"), (PUBLIC_GITHUB_SPEC, "ext_shared"), ({}, "ext_shared")],
)
def test_a_message_that_needs_no_consent_is_posted(slack_ui, spec, change):
    watch = slack_ui.import_watch(spec)
    open_channel(slack_ui, change)
    assert [message["channel"] for message in slack_ui.send_alert(watch.id, "news")] == ["C02"]


def test_moving_the_watch_sends_held_messages_to_its_owner(slack_ui):
    slack_ui.press(hold_a_message(slack_ui), "Move")
    assert "secret" in slack_ui.text_in(OWNER)
    assert slack_ui.text_in("C02") == ""
    assert slack_ui.bot.services.gate.get_mandate(1).channel == OWNER


def test_moving_to_a_private_channel_releases_held_messages_there_and_cancels_the_question(slack_ui):
    question = hold_a_message(slack_ui)
    slack_ui.slack.add_channel("C05", "closed", members=[OWNER], private=True)
    slack_ui.command("edit 1 in #closed")
    assert [message["channel"] for message in slack_ui.settle(seconds=31)] == ["C05"]

    slack_ui.press(question, "Move")
    assert slack_ui.bot.services.gate.get_mandate(1).channel == "C05"
    assert "no longer posts in #C02" in slack_ui.text_in(OWNER)


def test_making_the_channel_private_again_releases_held_messages(slack_ui):
    hold_a_message(slack_ui)
    mandate = slack_ui.bot.services.gate.get_mandate(1)
    assert slack_ui.bot.services.audiences.held_ids([mandate]) == {1}
    slack_ui.slack.channels["C02"].private = True
    assert "secret" in visible_text(slack_ui.settle(minutes=1))
    assert slack_ui.bot.services.audiences.held_ids([mandate]) == set()


def test_editing_the_watch_to_a_public_url_releases_nothing(slack_ui):
    hold_a_message(slack_ui, SIGNED_IN_SPEC, "ext_shared")
    old = slack_ui.bot.services.gate.get_mandate(1)
    slack_ui.bot.services.audiences.remember_sources(old)
    slack_ui.bot.gate.watch(channel="C02", replaces=old, source="https://news.example/", then=None)
    assert slack_ui.settle(minutes=1) == []


def test_anyway_gives_consent_only_to_the_current_readers(slack_ui):
    assert "everybody in the workspace can read the mail" in slack_ui.command("mail:support", channel="C01")
    slack_ui.command("anyway mail:support", channel="C01")
    assert [message["channel"] for message in slack_ui.send_alert(1, "first")] == ["C01"]

    open_channel(slack_ui, "pending_ext_shared", "C01")
    [question] = slack_ui.send_alert(1, "secret")
    assert "people of other organisations can read mail" in visible_text(question)


def test_consent_to_one_organisation_does_not_cover_another(slack_ui):
    slack_ui.slack.channels["C02"].partners = ("T98",)
    slack_ui.press(hold_a_message(slack_ui, GITHUB_SPEC, "ext_shared"), "Allow")
    slack_ui.slack.channels["C02"].partners = ("T98", "T99")
    assert [message["channel"] for message in slack_ui.send_alert(1, "later")] == ["D01"]


def test_a_warnings_button_does_not_cover_readers_who_came_after_it(slack_ui):
    slack_ui.command("mail:support", channel="C01")
    open_channel(slack_ui, "ext_shared", "C01")
    slack_ui.press(slack_ui.slack.ephemerals(OWNER)[-1], "Do it anyway")
    assert "people of other organisations" in visible_text(slack_ui.slack.ephemerals(OWNER)[-1])
    assert slack_ui.bot.services.gate.mandates_by_id([1]) == []


def test_a_signed_in_page_in_a_shared_channel_gets_a_warning(slack_ui):
    open_channel(slack_ui, "ext_shared")
    reply = slack_ui.command("shop.example/account using shop")
    assert "other organisations can read pages that I read signed in" in reply


def test_allow_does_not_cover_readers_who_came_after_the_question(slack_ui):
    question = hold_a_message(slack_ui)
    open_channel(slack_ui, "ext_shared")
    slack_ui.press(question, "Allow")
    assert slack_ui.text_in("C02") == ""
    slack_ui.press(slack_ui.slack.messages(OWNER)[0], "Allow")
    assert "secret" in slack_ui.text_in("C02")


def test_only_the_owner_can_allow(slack_ui):
    slack_ui.press(hold_a_message(slack_ui), "Allow", user=APPROVER)
    assert "Only the owner" in visible_text(slack_ui.slack.ephemerals(APPROVER)[-1])
    assert slack_ui.text_in("C02") == ""


@pytest.mark.parametrize("error", ["drop", "internal_error", "ratelimited", "missing_scope", "channel_not_found"])
def test_nothing_is_posted_while_the_channel_lookup_fails(slack_ui, error):
    watch = slack_ui.import_watch(MAIL_SPEC)
    slack_ui.slack.fail("conversations.info", error, times=2)
    assert slack_ui.send_alert(watch.id, "mail") == []
    assert slack_ui.settle(minutes=1) == []
    assert "mail" in visible_text(slack_ui.settle(minutes=1))


def test_a_worker_can_neither_make_up_consent_nor_borrow_another_watchs(slack_ui):
    slack_ui.press(hold_a_message(slack_ui), "Allow")
    second = slack_ui.import_watch(MAIL_SPEC)
    db = slack_ui.bot.db
    allowed = find_exposures(private_sources(second.spec, slack_ui.bot.services.config), "C02", ["workspace"])
    with db.write() as session:
        SealedRecords("consent", "a guess", Consent).put(session, 2, Consent(allowed=frozenset(allowed)))
    slack_ui.send_alert(2, "forged")
    with db.write() as session:
        first = session.exec(select(SealedRecord).where(SealedRecord.key == "consent:1")).one()
        session.merge(SealedRecord(key="consent:2", sealed=first.sealed))
    slack_ui.settle(minutes=1)
    assert "forged" not in slack_ui.text_in("C02")


def test_a_held_message_counts_no_failures_and_the_owner_is_reminded_weekly(slack_ui):
    hold_a_message(slack_ui)
    slack_ui.bot.restart()
    assert slack_ui.settle(days=6) == []
    assert [message["channel"] for message in slack_ui.settle(days=1)] == ["D01"]
    assert [(row.error, row.failures) for row in slack_ui.bot.checker.all_rows(Outbox)] == [(HELD_FOR_AUDIENCE, 0)]


def test_a_held_message_records_an_error_for_the_watchdog_if_its_owner_has_left(slack_ui):
    slack_ui.import_watch(MAIL_SPEC, channel="C01")
    slack_ui.slack.users[OWNER]["deleted"] = True
    assert slack_ui.send_alert(1, "secret") == []
    assert [row.error for row in slack_ui.bot.checker.all_rows(Outbox)] == ["user_disabled"]


def test_held_messages_share_one_channel_lookup(slack_ui):
    for _ in range(5):
        slack_ui.send_alert(slack_ui.import_watch(MAIL_SPEC, channel="C01").id, "secret")
    slack_ui.settle(seconds=10)
    assert [method for method, _ in slack_ui.slack.calls].count("conversations.info") == 1


def test_new_cards_are_held_and_posted_cards_are_hidden_until_the_owner_consents(slack_ui):
    gate = slack_ui.bot.gate
    watch = slack_ui.import_watch(MAIL_SPEC, then=CALL)
    card = gate.propose(watch, "secret one")
    assert "secret one" in visible_text(slack_ui.settle())
    open_channel(slack_ui, "public")
    gate.press(card, verb="reject")
    gate.propose(watch, "secret two", subject="other")

    [question] = slack_ui.settle()
    [hidden] = slack_ui.slack.messages("C02")
    assert "secret" not in str(hidden)
    assert buttons(hidden) == {}

    [second] = slack_ui.press(question, "Allow")
    assert "Approve" in buttons(second)
    assert "Rejected" in visible_text(slack_ui.slack.messages("C02")[0])


def test_a_held_card_can_be_approved_after_the_move(slack_ui):
    slack_ui.bot.gate.propose(slack_ui.import_watch(MAIL_SPEC, channel="C01", then=CALL), "secret")
    [question] = slack_ui.settle()
    slack_ui.press(question, "Move")
    assert slack_ui.text_in("C01") == ""
    assert sum("Approve" in buttons(message) for message in slack_ui.slack.messages(OWNER)) == 1


def test_a_card_that_would_post_mail_in_a_public_channel_waits_for_the_owner(slack_ui):
    watch = slack_ui.import_watch(MAIL_SPEC, then=AllowedAction(action="post", connection="chat", target="C01"))
    card = slack_ui.bot.gate.propose(watch, action=SlackPost(connection="chat", channel="C01", text="secret"))
    [question] = slack_ui.settle()
    assert list(buttons(question)) == ["Allow it there"]
    [posted] = slack_ui.press(question, "Allow")
    assert posted["channel"] == "C02"
    assert slack_ui.bot.gate.card(card).state is ProposalState.PENDING


def finished_task(slack_ui):
    contract = CONTRACT.model_copy(update={"reads": (AllowedSource(**GITHUB_SPEC),)})
    mandate = slack_ui.bot.gate.watch(channel="C02", source=TASK_SOURCE, then=None, contract=contract)
    now = slack_ui.bot.now
    state.insert_task(slack_ui.bot.db, mandate, now)
    slack_ui.settle()
    open_channel(slack_ui, "ext_shared")
    with state.edit_task(slack_ui.bot.db, mandate.id, 0, "done", now) as (session, task):
        task.state = TaskState.COMPLETED
        state.enqueue_task_message(
            session, task, "report", TaskNotice(run=0, about="artifact", title="advice", text="secret"), now
        )
    [question] = slack_ui.settle()
    return question


@pytest.mark.parametrize(("choice", "channel"), [("Allow", "C02"), ("Move", "D01")])
def test_the_report_of_a_task_that_has_ended_arrives_where_its_owner_chooses(slack_ui, choice, channel):
    slack_ui.press(finished_task(slack_ui), choice)
    [report] = [message for message in slack_ui.slack.messages() if "secret" in visible_text(message)]
    assert report["channel"] == channel
    assert "Completed" in visible_text(slack_ui.slack.posted[report["thread_ts"]])


def test_an_ended_tasks_held_report_goes_to_its_owner_after_a_week_without_an_answer(slack_ui):
    finished_task(slack_ui)
    slack_ui.settle(days=7)
    assert "secret" in slack_ui.text_in(OWNER)
    assert "secret" not in slack_ui.text_in("C02")


def test_somebody_who_joins_an_opened_channel_sees_its_mail_watch_only_once_that_is_allowed(slack_ui):
    slack_ui.import_watch(MAIL_SPEC)
    slack_ui.import_watch({}, name="prices")
    open_channel(slack_ui, "public")
    slack_ui.slack.channels["C02"].members.add(BYSTANDER)
    listed = slack_ui.command("list", BYSTANDER)
    assert "prices" in listed
    assert "mail:support" not in listed
    for command in ("show 1", "check 1", "edit 1 in dm"):
        assert "There is no watch #1" in slack_ui.command(command, BYSTANDER)

    [question] = slack_ui.send_alert(1, "secret")
    assert "held" in slack_ui.command("show 1")
    slack_ui.press(question, "Allow")
    assert "mail:support" in slack_ui.command("list", BYSTANDER)


def test_why_shows_the_mails_that_a_filter_left_out_only_to_the_owner(slack_ui):
    mail = slack_ui.import_watch(MAIL_SPEC)
    page = slack_ui.import_watch({})
    slack_ui.slack.channels["C02"].members.add(BYSTANDER)
    for watch in (mail, page):
        slack_ui.bot.store_changes(watch.id, "Your salary", outcome="filtered")
    assert "Your salary" in slack_ui.command(f"why {mail.id}")
    assert "Your salary" in slack_ui.command(f"why {page.id}", BYSTANDER)
    reply = slack_ui.command(f"why {mail.id}", BYSTANDER)
    assert "1 filtered out" in reply
    assert "Your salary" not in reply


def test_a_digest_is_posted_without_a_held_watch_whose_part_follows_after_consent(slack_ui):
    bot = slack_ui.bot
    mail = slack_ui.import_watch(MAIL_SPEC, digest=True)
    news = slack_ui.import_watch({}, digest=True)
    slack_ui.command("digest daily")
    bot.store_changes(mail.id, "secret mail")
    bot.store_changes(news.id, "open news")
    open_channel(slack_ui, "public")
    slack_ui.command("pause all")
    bot.wait(days=1)
    bot.digester.build_due()
    slack_ui.settle()
    assert "open news" in slack_ui.text_in("C02")
    assert "secret" not in slack_ui.text_in("C02")

    slack_ui.press(slack_ui.slack.messages(OWNER)[0], "Allow")
    assert slack_ui.text_in("C02").count("secret mail") == 1


def test_one_message_about_many_watches_looks_up_the_channel_once(slack_ui):
    mandates = tuple(slack_ui.import_watch(MAIL_SPEC) for _ in range(3))
    message = OutgoingMessage("digest", "watchgate_digest", "C02", render_text("All"), 0, mandates=mandates)
    assert slack_ui.bot.sender.deliver(message).place
    assert [method for method, _ in slack_ui.slack.calls].count("conversations.info") == 1


def propose_post(slack_ui, spec, external=False):
    """Create a watch in a private channel, with a card that proposes to post in another private channel."""
    slack_ui.slack.add_channel("C05", "support", members=[OWNER], private=True)
    slack_ui.slack.channels["C05"].ext_shared = external
    watch = slack_ui.import_watch(
        spec, then=AllowedAction(action="post", connection="chat", target="C05", external=external)
    )
    action = SlackPost(connection="chat", channel="C05", external=external, text="secret")
    return slack_ui.bot.gate.propose(watch, action=action)


def test_a_post_of_mail_cannot_be_approved_after_its_channel_was_opened(slack_ui):
    card = propose_post(slack_ui, MAIL_SPEC)
    [posted] = slack_ui.settle()
    open_channel(slack_ui, "public", "C05")

    [question] = slack_ui.press(posted, "Approve", APPROVER)
    assert "everybody in the workspace could now read mail" in visible_text(slack_ui.slack.ephemerals(APPROVER)[-1])
    assert slack_ui.bot.gate.card(card).state is ProposalState.PENDING

    slack_ui.press(question, "Allow")
    slack_ui.slack.press(APPROVER, posted, "approve")
    assert slack_ui.bot.gate.card(card).state is ProposalState.GRANTED


@pytest.mark.parametrize("spec", [SIGNED_IN_SPEC, GITHUB_SPEC, NOTION_SPEC])
def test_a_post_to_other_organisations_needs_the_owners_consent_for_each_of_them(slack_ui, spec):
    card = propose_post(slack_ui, spec, external=True)
    slack_ui.slack.channels["C05"].partners = ("T98",)
    [question] = slack_ui.settle()
    [posted] = slack_ui.press(question, "Allow")

    slack_ui.slack.channels["C05"].partners = ("T98", "T99")
    [question] = slack_ui.press(posted, "Approve", APPROVER)
    assert "people of other organisations can read" in visible_text(question)
    assert slack_ui.bot.gate.card(card).state is ProposalState.PENDING


def test_a_post_of_a_public_page_is_approved_without_a_question(slack_ui):
    card = propose_post(slack_ui, {}, external=True)
    [posted] = slack_ui.settle()
    slack_ui.slack.press(APPROVER, posted, "approve")
    assert slack_ui.bot.gate.card(card).state is ProposalState.GRANTED


def test_allow_is_not_offered_for_a_post_that_the_executor_would_refuse(slack_ui):
    propose_post(slack_ui, SIGNED_IN_SPEC)
    open_channel(slack_ui, "ext_shared", "C05")
    [question] = slack_ui.settle()
    assert buttons(question) == {}
    assert "type its then post again" in visible_text(question).replace("`", "")

    assert "people of other organisations can read" in slack_ui.command("edit 1 then post in #support")
    slack_ui.command("anyway edit 1 then post in #support")
    slack_ui.settle(minutes=1)
    watch = slack_ui.bot.services.gate.get_mandate(1)
    slack_ui.bot.gate.propose(watch, action=SlackPost(connection="chat", channel="C05", external=True, text="new"))
    [posted] = slack_ui.settle()
    assert "Approve" in buttons(posted)
    assert slack_ui.bot.services.audiences.held_ids([watch]) == set()


def test_the_thread_of_a_card_is_held_too(slack_ui):
    watch = slack_ui.import_watch(MAIL_SPEC, then=AllowedAction(action="post", connection="chat", target="C02"))
    card = slack_ui.bot.gate.propose(watch, action=SlackPost(connection="chat", channel="C02", text="secret"))
    [posted] = slack_ui.settle()
    open_channel(slack_ui, "public")
    slack_ui.bot.gate.press(card)
    slack_ui.bot.gate.claim(card)
    slack_ui.bot.gate.report(card, "unknown")
    [question] = slack_ui.settle()
    assert question["channel"] == "D01"
    [notice] = slack_ui.press(question, "Allow")
    assert notice["thread_ts"] == posted["ts"]


def test_home_shows_a_card_of_mail_in_an_opened_channel_only_once_that_is_allowed(slack_ui):
    slack_ui.slack.channels["C02"].members.add(APPROVER)
    watch = slack_ui.import_watch(MAIL_SPEC, then=CALL)
    slack_ui.bot.gate.propose(watch, "secret")
    slack_ui.settle()
    open_channel(slack_ui, "public")
    publish_home_tab(slack_ui.bot.services, APPROVER)
    assert "No cards are waiting for you" in visible_text(slack_ui.slack.homes[APPROVER])

    [question] = slack_ui.send_alert(watch.id, "more")
    slack_ui.press(question, "Allow")
    publish_home_tab(slack_ui.bot.services, APPROVER)
    assert "secret" in visible_text(slack_ui.slack.homes[APPROVER])


def test_a_channel_cached_while_the_clock_was_ahead_is_looked_up_again(slack_ui):
    watch = slack_ui.import_watch(MAIL_SPEC)
    audiences = slack_ui.bot.services.audiences
    sources = audiences.all_private_sources(watch, Consent())
    open_channel(slack_ui, "public")
    slack_ui.bot.wait(days=1)
    assert audiences.needing_consent(sources, "C02", Consent(), {})
    slack_ui.bot.wait(days=-1)
    slack_ui.slack.channels["C02"].private = True
    assert audiences.needing_consent(sources, "C02", Consent(), {}) == set()

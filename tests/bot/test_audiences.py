"""Private sources reach a wider audience only with their owner's consent, and nothing that is held is lost."""

import pytest
from sqlmodel import select

from bot.audiences import Consent
from bot.courier import Letter
from bot.drawing.blocks import reply
from bot.home_view import publish
from bot.privacy import exposures, private_sources
from bot.sealing import SealedRecords
from bot.tasks import rows
from shared.actions import Post
from shared.contracts import Readable, Then
from shared.proposals import State
from shared.queues import HELD
from shared.tables import Outbox
from shared.tables.queues import SealedRecord
from shared.tasks import TaskNews, TaskState
from shared.watches import TASK
from tests.support import front_desk
from tests.support.desk import APPROVER, BYSTANDER, CALL, OWNER
from tests.support.front_desk import GITHUB, MAIL, NOTION, OPEN_GITHUB, SIGNED_IN
from tests.support.task_room import CONTRACT, buttons
from tests.support.team import shown


@pytest.fixture
def front(office, monkeypatch):
    with front_desk.opened(office, monkeypatch) as front:
        yield front


def open_up(front, how, channel="C02"):
    setattr(front.slack.channels[channel], *{"public": ("private", False)}.get(how, (how, True)))


def held(front, terms=MAIL, how="public"):
    """A watch in a channel that was opened, with one message held. Returns the question to its owner."""
    watch = front.imported(terms)
    open_up(front, how)
    [question] = front.finds(watch.id, "secret")
    return question


@pytest.mark.parametrize(
    ("terms", "how"),
    [
        (MAIL, "public"),
        (MAIL, "ext_shared"),
        (SIGNED_IN, "ext_shared"),
        (GITHUB, "pending_ext_shared"),
        (NOTION, "ext_shared"),
        ({"source": "https://crm.example/deals?api_key=Zx81mQ0pLk42VbN7"}, "ext_shared"),
    ],
)
def test_messages_are_held_once_a_channel_is_opened_and_arrive_in_order_when_allowed(front, terms, how):
    watch = front.imported(terms)
    assert "before" in shown(front.finds(watch.id, "before"))
    open_up(front, how)

    [question] = front.finds(watch.id, "secret one")
    assert question["channel"] == "D01"
    assert front.finds(watch.id, "secret two") + front.settle(days=1) == []
    assert "secret" not in front.text_in(None)

    first, second = front.press(question, "Allow")
    assert (first["channel"], second["channel"]) == ("C02", "C02")
    assert "secret one" in shown(first)
    assert "secret two" in shown(second)
    assert buttons(front.slack.messages(OWNER)[0]) == {}


@pytest.mark.parametrize(
    ("terms", "how"), [(SIGNED_IN, "public"), (NOTION, "public"), (OPEN_GITHUB, "ext_shared"), ({}, "ext_shared")]
)
def test_what_needs_no_consent_is_posted(front, terms, how):
    watch = front.imported(terms)
    open_up(front, how)
    assert [message["channel"] for message in front.finds(watch.id, "news")] == ["C02"]


def test_moving_the_watch_brings_what_was_held_to_its_owner(front):
    front.press(held(front), "Move")
    assert "secret" in front.text_in(OWNER)
    assert front.text_in("C02") == ""
    assert front.office.services.gate.mandate(1).channel == OWNER


def test_an_edit_to_a_private_channel_releases_it_there_and_outdates_the_question(front):
    question = held(front)
    front.slack.add_channel("C05", "closed", members=[OWNER], private=True)
    front.ask("edit 1 in #closed")
    assert [message["channel"] for message in front.settle(seconds=31)] == ["C05"]

    front.press(question, "Move")
    assert front.office.services.gate.mandate(1).channel == "C05"
    assert "no longer posts in #C02" in front.text_in(OWNER)


def test_closing_the_channel_again_releases_what_was_held(front):
    held(front)
    mandate = front.office.services.gate.mandate(1)
    assert front.office.services.audiences.held([mandate]) == {1}
    front.slack.channels["C02"].private = True
    assert "secret" in shown(front.settle(minutes=1))
    assert front.office.services.audiences.held([mandate]) == set()


def test_an_edit_to_a_public_address_releases_nothing(front):
    held(front, SIGNED_IN, "ext_shared")
    front.office.services.audiences.remember_sources(old := front.office.services.gate.mandate(1))
    front.office.desk.watch(channel="C02", anew=old, source="https://news.example/", then=None)
    assert front.settle(minutes=1) == []


def test_anyway_is_consent_to_the_readers_of_that_time_only(front):
    assert "everybody in the workspace can read the mail" in front.ask("mail:support", channel="C01")
    front.ask("anyway mail:support", channel="C01")
    assert [message["channel"] for message in front.finds(1, "first")] == ["C01"]

    open_up(front, "pending_ext_shared", "C01")
    [question] = front.finds(1, "secret")
    assert "people of other organisations can read mail" in shown(question)


def test_consent_to_one_organisation_is_none_to_the_next(front):
    front.slack.channels["C02"].partners = ("T98",)
    front.press(held(front, GITHUB, "ext_shared"), "Allow")
    front.slack.channels["C02"].partners = ("T98", "T99")
    assert [message["channel"] for message in front.finds(1, "later")] == ["D01"]


def test_a_warnings_button_does_not_cover_readers_who_came_after_it(front):
    front.ask("mail:support", channel="C01")
    open_up(front, "ext_shared", "C01")
    front.press(front.slack.ephemerals(OWNER)[-1], "Do it anyway")
    assert "people of other organisations" in shown(front.slack.ephemerals(OWNER)[-1])
    assert front.office.services.gate.numbered([1]) == []


def test_a_signed_in_page_in_a_shared_channel_is_warned_of(front):
    open_up(front, "ext_shared")
    assert "other organisations can read pages that I read signed in" in front.ask("shop.example/account using shop")


def test_allow_does_not_cover_readers_who_came_after_the_question(front):
    question = held(front)
    open_up(front, "ext_shared")
    front.press(question, "Allow")
    assert front.text_in("C02") == ""
    front.press(front.slack.messages(OWNER)[0], "Allow")
    assert "secret" in front.text_in("C02")


def test_only_the_owner_can_allow(front):
    front.press(held(front), "Allow", user=APPROVER)
    assert "Only the owner" in shown(front.slack.ephemerals(APPROVER)[-1])
    assert front.text_in("C02") == ""


@pytest.mark.parametrize("error", ["drop", "internal_error", "ratelimited", "missing_scope", "channel_not_found"])
def test_while_slack_cannot_say_who_reads_a_channel_nothing_is_posted(front, error):
    watch = front.imported(MAIL)
    front.slack.fail("conversations.info", error, times=2)
    assert front.finds(watch.id, "mail") + front.settle(minutes=1) == []
    assert "mail" in shown(front.settle(minutes=1))


def test_a_worker_can_neither_make_up_consent_nor_borrow_another_watchs(front):
    front.press(held(front), "Allow")
    second, db = front.imported(MAIL), front.office.db
    allowed = exposures(private_sources(second.spec, front.office.services.config), "C02", ["workspace"])
    with db.write() as session:
        SealedRecords("consent", "a guess", Consent).put(session, 2, Consent(allowed=frozenset(allowed)))
    front.finds(2, "forged")
    with db.write() as session:
        first = session.exec(select(SealedRecord).where(SealedRecord.key == "consent:1")).one()
        session.merge(SealedRecord(key="consent:2", sealed=first.sealed))
    front.settle(minutes=1)
    assert "forged" not in front.text_in("C02")


def test_holding_is_no_failure_and_the_owner_is_reminded_weekly(front):
    held(front)
    front.office.restart()
    assert front.settle(days=6) == []
    assert [message["channel"] for message in front.settle(days=1)] == ["D01"]
    assert [(row.error, row.failures) for row in front.office.rounds.all(Outbox)] == [(HELD, 0)]


def test_where_the_owner_has_left_the_watchdog_is_given_a_cause(front):
    front.imported(MAIL, channel="C01")
    front.slack.users[OWNER]["deleted"] = True
    assert front.finds(1, "secret") == []
    assert [row.error for row in front.office.rounds.all(Outbox)] == ["user_disabled"]


def test_held_messages_do_not_use_up_slacks_questions(front):
    for _ in range(5):
        front.finds(front.imported(MAIL, channel="C01").id, "secret")
    front.settle(seconds=10)
    assert [method for method, _ in front.slack.calls].count("conversations.info") == 1


def test_a_card_is_held_and_one_that_stands_is_covered_until_it_may_be_updated(front):
    desk, watch = front.office.desk, front.imported(MAIL, then=CALL)
    card = desk.propose(watch, "secret one")
    assert "secret one" in shown(front.settle())
    open_up(front, "public")
    desk.press(card, verb="reject")
    desk.propose(watch, "secret two", subject="other")

    [question] = front.settle()
    [covered] = front.slack.messages("C02")
    assert "secret" not in str(covered)
    assert buttons(covered) == {}

    [second] = front.press(question, "Allow")
    assert "Approve" in buttons(second)
    assert "Rejected" in shown(front.slack.messages("C02")[0])


def test_a_held_card_can_be_approved_after_the_move(front):
    front.office.desk.propose(front.imported(MAIL, channel="C01", then=CALL), "secret")
    [question] = front.settle()
    front.press(question, "Move")
    assert front.text_in("C01") == ""
    assert sum("Approve" in buttons(message) for message in front.slack.messages(OWNER)) == 1


def test_a_card_that_would_post_mail_in_a_public_channel_waits_for_the_owner(front):
    watch = front.imported(MAIL, then=Then(action="post", connection="chat", target="C01"))
    card = front.office.desk.propose(watch, action=Post(connection="chat", channel="C01", text="secret"))
    [question] = front.settle()
    assert list(buttons(question)) == ["Allow it there"]
    [posted] = front.press(question, "Allow")
    assert posted["channel"] == "C02"
    assert front.office.desk.card(card).state is State.PENDING


def finished_task(front):
    contract = CONTRACT.model_copy(update={"reads": (Readable(**GITHUB),)})
    mandate, now = front.office.desk.watch(channel="C02", source=TASK, then=None, contract=contract), front.office.now
    rows.start(front.office.db, mandate, now)
    front.settle()
    open_up(front, "ext_shared")
    with rows.steering(front.office.db, mandate.id, 0, "done", now) as (session, task):
        task.state = TaskState.COMPLETED
        rows.tell(session, task, "report", TaskNews(run=0, about="artifact", title="advice", text="secret"), now)
    [question] = front.settle()
    return question


@pytest.mark.parametrize(("choice", "channel"), [("Allow", "C02"), ("Move", "D01")])
def test_the_report_of_a_task_that_has_ended_arrives_where_its_owner_chooses(front, choice, channel):
    front.press(finished_task(front), choice)
    [report] = [message for message in front.slack.messages() if "secret" in shown(message)]
    assert report["channel"] == channel
    assert "Completed" in shown(front.slack.posted[report["thread_ts"]])


def test_what_an_ended_task_left_goes_to_its_owner_after_a_week_without_an_answer(front):
    finished_task(front)
    front.settle(days=7)
    assert "secret" in front.text_in(OWNER)
    assert "secret" not in front.text_in("C02")


def test_somebody_who_joins_an_opened_channel_sees_its_mail_watch_only_once_that_is_allowed(front):
    front.imported(MAIL)
    front.imported({}, name="prices")
    open_up(front, "public")
    front.slack.channels["C02"].members.add(BYSTANDER)
    listed = front.ask("list", BYSTANDER)
    assert "prices" in listed
    assert "mail:support" not in listed
    for command in ("show 1", "check 1", "edit 1 in dm"):
        assert "There is no watch #1" in front.ask(command, BYSTANDER)

    [question] = front.finds(1, "secret")
    assert "held" in front.ask("show 1")
    front.press(question, "Allow")
    assert "mail:support" in front.ask("list", BYSTANDER)


def test_why_shows_the_mails_that_a_filter_left_out_only_to_the_owner(front):
    mail, page = front.imported(MAIL), front.imported({})
    front.slack.channels["C02"].members.add(BYSTANDER)
    for watch in (mail, page):
        front.office.found(watch.id, "Your salary", fate="filtered")
    assert "Your salary" in front.ask(f"why {mail.id}")
    assert "Your salary" in front.ask(f"why {page.id}", BYSTANDER)
    account = front.ask(f"why {mail.id}", BYSTANDER)
    assert ("1 filtered out" in account, "Your salary" in account) == (True, False)


def test_a_digest_goes_out_without_the_held_watch_whose_part_follows_once_allowed(front):
    office = front.office
    mail, news = front.imported(MAIL, digest=True), front.imported({}, digest=True)
    front.ask("digest daily")
    office.found(mail.id, "secret mail")
    office.found(news.id, "open news")
    open_up(front, "public")
    front.ask("pause all")
    office.wait(days=1)
    office.digester.make_due()
    front.settle()
    assert "open news" in front.text_in("C02")
    assert "secret" not in front.text_in("C02")

    front.press(front.slack.messages(OWNER)[0], "Allow")
    assert front.text_in("C02").count("secret mail") == 1


def test_one_letter_about_many_watches_asks_slack_once(front):
    about = tuple(front.imported(MAIL) for _ in range(3))
    letter = Letter("digest", "watchgate_digest", "C02", reply("All"), 0, about=about)
    assert front.office.courier.deliver(letter).place
    assert [method for method, _ in front.slack.calls].count("conversations.info") == 1


def posting_card(front, terms, external=False):
    """A watch in a private channel, with a card that would post in another private one."""
    front.slack.add_channel("C05", "support", members=[OWNER], private=True)
    front.slack.channels["C05"].ext_shared = external
    watch = front.imported(terms, then=Then(action="post", connection="chat", target="C05", external=external))
    action = Post(connection="chat", channel="C05", external=external, text="secret")
    return front.office.desk.propose(watch, action=action)


def test_a_post_of_mail_cannot_be_approved_after_its_channel_was_opened(front):
    card = posting_card(front, MAIL)
    [posted] = front.settle()
    open_up(front, "public", "C05")

    [question] = front.press(posted, "Approve", APPROVER)
    assert "everybody in the workspace could now read mail" in shown(front.slack.ephemerals(APPROVER)[-1])
    assert front.office.desk.card(card).state is State.PENDING

    front.press(question, "Allow")
    front.slack.press(APPROVER, posted, "approve")
    assert front.office.desk.card(card).state is State.GRANTED


@pytest.mark.parametrize("terms", [SIGNED_IN, GITHUB, NOTION])
def test_a_post_to_other_organisations_needs_the_owners_consent_for_each_of_them(front, terms):
    card = posting_card(front, terms, external=True)
    front.slack.channels["C05"].partners = ("T98",)
    [question] = front.settle()
    [posted] = front.press(question, "Allow")

    front.slack.channels["C05"].partners = ("T98", "T99")
    [question] = front.press(posted, "Approve", APPROVER)
    assert "people of other organisations can read" in shown(question)
    assert front.office.desk.card(card).state is State.PENDING


def test_a_post_of_a_public_page_is_approved_without_a_question(front):
    card = posting_card(front, {}, external=True)
    [posted] = front.settle()
    front.slack.press(APPROVER, posted, "approve")
    assert front.office.desk.card(card).state is State.GRANTED


def test_allow_is_not_offered_for_a_post_that_the_executor_would_refuse(front):
    posting_card(front, SIGNED_IN)
    open_up(front, "ext_shared", "C05")
    [question] = front.settle()
    assert buttons(question) == {}
    assert "type its then post again" in shown(question).replace("`", "")

    assert "people of other organisations can read" in front.ask("edit 1 then post in #support")
    front.ask("anyway edit 1 then post in #support")
    front.settle(minutes=1)
    watch = front.office.services.gate.mandate(1)
    front.office.desk.propose(watch, action=Post(connection="chat", channel="C05", external=True, text="new"))
    [posted] = front.settle()
    assert "Approve" in buttons(posted)
    assert front.office.services.audiences.held([watch]) == set()


def test_the_thread_of_a_card_is_held_too(front):
    watch = front.imported(MAIL, then=Then(action="post", connection="chat", target="C02"))
    card = front.office.desk.propose(watch, action=Post(connection="chat", channel="C02", text="secret"))
    [posted] = front.settle()
    open_up(front, "public")
    front.office.desk.press(card)
    front.office.desk.claim(card)
    front.office.desk.report(card, "unknown")
    [question] = front.settle()
    assert question["channel"] == "D01"
    [notice] = front.press(question, "Allow")
    assert notice["thread_ts"] == posted["ts"]


def test_home_shows_a_card_of_mail_in_an_opened_channel_only_once_that_is_allowed(front):
    front.slack.channels["C02"].members.add(APPROVER)
    watch = front.imported(MAIL, then=CALL)
    front.office.desk.propose(watch, "secret")
    front.settle()
    open_up(front, "public")
    publish(front.office.services, APPROVER)
    assert "No card waits for you" in shown(front.slack.homes[APPROVER])

    [question] = front.finds(watch.id, "more")
    front.press(question, "Allow")
    publish(front.office.services, APPROVER)
    assert "secret" in shown(front.slack.homes[APPROVER])


def test_a_channel_that_was_open_while_the_clock_was_ahead_is_looked_at_again(front):
    watch, audiences = front.imported(MAIL), front.office.services.audiences
    sources = audiences.sources(watch, Consent())
    open_up(front, "public")
    front.office.wait(days=1)
    assert audiences.exposed(sources, "C02", Consent(), {})
    front.office.wait(days=-1)
    front.slack.channels["C02"].private = True
    assert audiences.exposed(sources, "C02", Consent(), {}) == set()

"""A card about a mail, a GitHub item or a Notion card is true when it is pressed."""

import pytest

from shared.config import Config
from shared.proposals import State
from shared.values import utcnow
from tests.support.github import Hub
from tests.support.mail import letter
from tests.support.notion.watching import workspace
from worker.services import service
from worker.services.mail import polling

pytest_plugins = ["tests.support.mail"]


@pytest.fixture
def watch(team, monkeypatch):
    """Starts a watch through a connection with these settings, in a private channel."""

    def start(settings, sentence):
        monkeypatch.setattr(service(settings["kind"]), "spacing", 0)
        connections = Config.model_validate({"connections": {"source": settings}}).connections
        for config in (team.desk.config, team.rounds.config):
            config.connections.update(connections)
        team.office.ask(sentence)
        team.run()

    team.office.slack.channels["C01"].private = True
    return start


@pytest.fixture
def hub(monkeypatch):
    with Hub() as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        yield hub


@pytest.fixture
def proxy(hub):
    return hub.repository("acme/proxy", labels=["bug"], private=True)


@pytest.fixture
def notion(monkeypatch):
    with workspace(monkeypatch, utcnow) as notion:
        yield notion


@pytest.fixture
def board(notion):
    return notion.board()


def only_card(team):
    team.check()
    [card] = team.cards()
    assert card.state is State.PENDING
    return card


def assert_stopped(team, card, cause):
    card = team.press(card=card)
    assert card.state is State.NOT_DONE
    assert cause in card.cause
    assert team.orders() == []


def move_all(account, folder):
    with account.imap() as imap:
        imap.create_folder(folder)
        imap.select_folder("INBOX")
        imap.move(imap.search(), folder)


@pytest.mark.parametrize("headers", [{}, {"message_id": None}])
def test_a_mail_is_acted_on_while_it_is_there_and_not_once_it_is_deleted(team, watch, account, headers):
    watch(account.settings(), "mail:source then call shop")
    account.deliver(letter("First", "One", **headers), letter("Second", "Two", **headers))
    team.check()
    first, second = team.cards()
    with account.imap() as imap:
        imap.select_folder("INBOX")
        imap.delete_messages(imap.search()[:1])
        imap.expunge()
    assert_stopped(team, first, "Gone: Jane Doe")
    assert team.press(card=second).state is State.DONE


@pytest.mark.parametrize(
    ("folder", "only", "state"),
    [
        ("Archive", None, State.DONE),
        ("Trash", None, State.NOT_DONE),
        ("Junk", None, State.NOT_DONE),
        ("Archive", ["INBOX"], State.NOT_DONE),
    ],
)
def test_a_moved_mail_counts_where_it_can_be_found_outside_the_trash(team, watch, account, folder, only, state):
    watch(account.settings(only=only), "mail:source then call shop")
    account.deliver(letter())
    only_card(team)
    move_all(account, folder)
    assert team.press().state is state


def test_a_follow_up_behind_a_flood_of_mails_is_waited_for(team, watch, account, monkeypatch):
    monkeypatch.setattr(polling, "PORTION", 2)
    watch(account.settings(), "mail:source then call shop")
    order = account.deliver(letter("Ten lamps, please.", "Order"))
    card = only_card(team)
    account.deliver(*(letter(subject=f"Other {number}") for number in range(5)))
    account.deliver(letter("Never mind.", "Order", answers=order))
    assert team.press(card=card).state is State.NOT_DONE
    assert team.orders() == []


def test_a_follow_up_without_the_word_gets_no_card_of_its_own(team, watch, account):
    watch(account.settings(), 'mail:source when contains "lamps" then call shop')
    order = account.deliver(letter("Ten lamps, please.", "Order"))
    card = only_card(team)
    account.deliver(letter("Never mind.", "Order", answers=order))
    assert_stopped(team, card, "Never mind.")
    assert team.pending() == []


def test_a_mail_that_the_fresh_check_saw_first_still_gets_its_card(team, watch, account):
    watch(account.settings(), "mail:source then call shop")
    account.deliver(letter("First", "One"))
    only_card(team)
    account.deliver(letter("Second", "Two"))
    assert team.press().state is State.DONE
    team.check()
    [waiting] = team.pending()
    assert "Second" in waiting


@pytest.mark.parametrize(
    ("clauses", "happen", "cause"),
    [
        ("", lambda issue, hub: issue.delete(), "Gone: #1 Lamps"),
        ("", lambda issue, hub: issue.transfer(hub.repository("acme/other")), "Gone: #1 Lamps"),
        ("", lambda issue, hub: issue.close(), "closed as completed"),
        ('label "bug"', lambda issue, hub: issue.unlabel("bug"), "no longer passes"),
        ('when contains "ten"', lambda issue, hub: issue.edit(body="None, after all."), "None, after all."),
    ],
)
def test_an_issue_that_no_longer_supports_its_card_is_not_acted_on(team, watch, hub, proxy, clauses, happen, cause):
    watch(hub.connection(), f"github:acme/proxy issues {clauses} then call log")
    issue = proxy.open("Lamps", "Order ten.", labels=["bug"])
    card = only_card(team)
    happen(issue, hub)
    assert_stopped(team, card, cause)


def test_an_issue_is_acted_on_after_a_rename_and_a_comment_and_other_news_is_not_lost(team, watch, hub, proxy):
    watch(hub.connection(), "github:acme/proxy issues then call shop")
    issue = proxy.open("Lamps", "Order ten.")
    only_card(team)
    issue.comment("Me too"), issue.label("bug"), proxy.rename("acme/gateway"), proxy.open("Desks")
    assert team.press().state is State.DONE
    team.check()
    [waiting] = team.pending()
    assert "Desks" in waiting


@pytest.mark.parametrize("checked", [False, True])
def test_a_payment_for_an_edited_issue_gets_a_new_card_though_edits_are_not_watched(team, watch, hub, proxy, checked):
    watch(hub.connection(), "github:acme/proxy issues then call shop")
    issue = proxy.open("Lamps", "Order ten.")
    card = only_card(team)
    issue.edit(body="Order two.")
    if checked:
        team.check()
    assert_stopped(team, card, "Order two.")
    assert team.press().state is State.DONE
    assert team.orders() == ["#1 Lamps: Issue by alice\nOrder two."]


def test_a_record_of_an_edited_issue_is_made_and_shows_the_edit(team, watch, hub, proxy):
    watch(hub.connection(), "github:acme/proxy issues then call log")
    issue = proxy.open("Lamps", "Order ten.")
    only_card(team)
    issue.edit(body="Order ten, please.")
    card = team.press()
    assert card.state is State.DONE
    assert "please" in card.latest.text


@pytest.mark.parametrize(
    ("happen", "state"),
    [
        (lambda comment: None, State.DONE),
        (lambda comment: comment.delete(), State.NOT_DONE),
        (lambda comment: comment.edit("Order none."), State.NOT_DONE),
    ],
)
def test_a_comment_is_acted_on_only_as_the_card_shows_it(team, watch, hub, proxy, happen, state):
    issue = proxy.open("Lamps")
    watch(hub.connection(), "github:acme/proxy#1 then call shop")
    comment = issue.comment("Order ten.")
    card = only_card(team)
    happen(comment)
    assert team.press(card=card).state is state


@pytest.mark.parametrize(
    ("happen", "state"),
    [
        (lambda proxy: None, State.DONE),
        (lambda proxy: proxy.releases.clear(), State.NOT_DONE),
        (lambda proxy: setattr(proxy.releases[0], "prerelease", True), State.NOT_DONE),
        (lambda proxy: setattr(proxy.releases[0], "body", "Do not use."), State.NOT_DONE),
    ],
)
def test_a_release_is_acted_on_only_as_the_card_shows_it(team, watch, hub, proxy, happen, state):
    watch(hub.connection(), "github:acme/proxy releases then call shop")
    proxy.release("v1", "Faster.")
    card = only_card(team)
    happen(proxy)
    assert team.press(card=card).state is state


@pytest.mark.parametrize("request_", ["/issues?", "/issues/1"])
def test_a_rate_limit_is_waited_for(team, watch, hub, proxy, request_):
    watch(hub.connection(), "github:acme/proxy issues then call shop")
    proxy.open("Lamps")
    card = only_card(team)
    hub.slow_down(retry_after=120, on=request_)
    assert team.press().state is State.GRANTED
    team.wait(seconds=100)
    assert team.orders() == []
    team.wait(seconds=30)
    assert team.desk.card(card).state is State.DONE


@pytest.mark.parametrize("cards", [0, 100])  # a large board is not listed whole at each check
def test_a_trashed_notion_card_is_not_acted_on(team, watch, notion, board, cards):
    for number in range(cards):
        board.add(f"Old {number}")
    watch(notion.connection(), f"{board.link} then call log")
    page = board.add("Lamps")
    card = only_card(team)
    page.trash()
    assert_stopped(team, card, "Gone")


def test_a_notion_card_that_moved_back_is_not_acted_on_and_one_that_stayed_is(team, watch, notion, board):
    back, staying = board.add("Back", Stage="Doing"), board.add("Staying", Stage="Doing")
    watch(notion.connection(), f'{board.link} when moves to "blocked" then call shop')
    back.edit(Stage="Blocked 🚧"), staying.edit(Stage="Blocked 🚧")
    team.check()
    cards = {card.proposal.evidence.new.partition(":")[0]: card for card in team.cards()}
    back.edit(Stage="Doing"), staying.edit(Priority="High")
    assert_stopped(team, cards["Back"], "Doing")
    assert team.press(card=cards["Staying"]).state is State.DONE


@pytest.mark.parametrize(("stage", "state"), [("Doing", State.DONE), ("Shipped", State.NOT_DONE)])
def test_a_notion_card_that_was_finished_is_no_longer_overdue(team, watch, notion, board, stage, state):
    watch(notion.connection(), f"{board.link} when overdue then call log")
    page = board.add("Lamps", Due="2020-01-01")
    only_card(team)
    page.edit(Stage=stage)
    assert team.press().state is state


def test_a_payment_for_a_new_notion_card_needs_its_unwatched_columns_unchanged_too(team, watch, notion, board):
    watch(notion.connection(), f'{board.link} select "Stage" then call shop')
    page = board.add("Lamps", Notes="Ten", Owner=[notion.user(f"P{number}") for number in range(26)])
    card = only_card(team)
    page.edit(Notes="Two")
    assert_stopped(team, card, "The source changed again")
    assert team.press().state is State.DONE
    assert "Notes: Two" in team.orders()[0]


def test_a_line_of_a_notion_page_is_acted_on(team, watch, notion):
    page = notion.page("Orders")
    watch(notion.connection(), f"{page.link} then call shop")
    page.write("Ten lamps")
    only_card(team)
    assert team.press().state is State.DONE

"""Mail, GitHub and Notion through a real sweep: no change is cut before it is searched or sent, or only counted."""

from datetime import timedelta

import pytest

from shared.proposals import MAX_ACTION_LENGTH
from shared.values import utcnow
from tests.support.github import Hub
from tests.support.mail import letter
from tests.support.notion import TASKS
from tests.support.notion.watching import workspace
from tests.support.rounds import Rounds
from worker.services import service
from worker.services.mail import polling

pytest_plugins = ["tests.support.mail"]


@pytest.fixture
def mail(account):
    def add(titles, text):
        account.deliver(*(letter(text, title) for title in titles))

    return "mail:source", account.settings(), add


@pytest.fixture
def repository(monkeypatch):
    with Hub() as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        yield hub.repository("acme/proxy")


@pytest.fixture
def github(repository):
    def add(titles, text):
        for title in titles:
            repository.open(title, text)

    return "github:acme/proxy issues", repository.hub.connection(), add


@pytest.fixture
def notion_server(monkeypatch):
    with workspace(monkeypatch, utcnow) as server:
        yield server


@pytest.fixture
def notion_board(notion_server):
    return notion_server.board(columns=TASKS)


@pytest.fixture
def notion(notion_server, notion_board):
    def add(titles, text):
        for title in titles:
            notion_board.add(title, Notes=text)

    return notion_board.link, notion_server.connection(), add


@pytest.fixture(params=["mail", "github", "notion"])
def watching(request, tmp_path, site, monkeypatch):
    """Starts a watch with some clauses. Gives its rounds, and a function that adds items to its source."""
    source, connection, add = request.getfixturevalue(request.param)
    monkeypatch.setattr(service(request.param), "spacing", 0)
    shop = {"kind": "http", "url": site.url("/orders"), "users": "everyone", "approvers": "owner"}
    rounds = Rounds(f"sqlite:///{tmp_path}/main.db", site, connections={"source": connection, "shop": shop})

    def start(clauses):
        rounds.add(clauses, url=source)
        rounds.check()
        return rounds, add

    yield start
    rounds.close()


def words(length):
    return "Word. " * (length // 6) + "A refund."


def test_a_call_carries_a_long_change_whole(watching):
    rounds, add = watching('when contains "refund" then call shop')
    text = words(MAX_ACTION_LENGTH - 1000)
    add(["Long"], text)
    rounds.check()
    assert text in rounds.drafts()[-1].action.payload["new"]


def test_a_change_past_the_limit_gives_the_gate_no_cut_call(watching):
    rounds, add = watching('when contains "refund" then call shop')
    add(["Too long"], words(60_000))
    rounds.check()
    assert {draft.action for draft in rounds.drafts()} == {None}


def test_each_of_250_new_items_is_listed(watching):
    rounds, add = watching("")
    titles = [f"Item-{number:03}" for number in range(250)]
    add(titles, "Text")
    alerts = [message for message in rounds.check() + rounds.check() if message.kind == "alert"]
    assert sorted(change.title[-8:] for alert in alerts for change in alert.changes) == titles
    assert not any(alert.omitted for alert in alerts)


@pytest.mark.parametrize("watching", ["notion"], indirect=True)
def test_an_edit_far_into_a_long_cell_is_shown(watching, notion_board):
    rounds, _ = watching("")
    card = notion_board.add("Terms", Notes=f"{words(40_000)} Free.")
    rounds.check()
    card.edit(Notes=f"{words(40_000)} Paid.")
    [alert] = rounds.check()
    assert alert.changes[0].old.startswith("Notes: …")
    assert alert.changes[0].old.endswith("Free.")
    assert alert.changes[0].new.endswith("Paid.")


@pytest.mark.parametrize("watching", ["github"], indirect=True)
def test_an_edit_far_into_a_long_paragraph_is_shown(watching, repository):
    issue = repository.open("Terms", f"{words(5000)} Free.")
    rounds, _ = watching("with edits")
    issue.edit(body=f"{words(5000)} Paid.")
    [alert] = rounds.check()
    assert alert.changes[0].new.startswith("Description edited\n…")
    assert alert.changes[0].new.endswith("Paid.")


@pytest.mark.parametrize("watching", ["mail"], indirect=True)
def test_a_flood_of_mails_does_not_wait_for_later_scheduled_checks(watching, monkeypatch):
    monkeypatch.setattr(polling, "PORTION", 2)
    rounds, add = watching("every 1d")
    subjects = [f"Order {number}" for number in range(5)]
    add(subjects, "Hello.")
    alerts = [message for message in rounds.check() if message.kind == "alert"]
    assert [change.title.rpartition(": ")[2] for alert in alerts for change in alert.changes] == subjects
    assert rounds.row.next_check_at - rounds.now > timedelta(hours=12)

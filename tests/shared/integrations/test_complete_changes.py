"""Mail, GitHub and Notion through real checks: every change is listed, and none is truncated before it is used."""

from datetime import timedelta
from pkgutil import resolve_name

import pytest

from shared.integrations.mail.reader import polling
from shared.interfaces.action import MAX_ACTION_LENGTH
from shared.registry import INTEGRATIONS
from shared.values import utcnow
from tests.support.checker import CheckHarness
from tests.support.github import GitHubServer
from tests.support.mail import make_email
from tests.support.notion.watcher import running_notion
from tests.support.notion.workspace import TASK_COLUMNS
from tests.support.storage import Storage

pytest_plugins = ["tests.support.mail"]


@pytest.fixture
def mail(account):
    def add(titles, text):
        account.deliver(*(make_email(text, title) for title in titles))

    return "mail:source", account.settings(), add


@pytest.fixture
def repository(monkeypatch):
    with GitHubServer() as github_server:
        for name, value in github_server.environment.items():
            monkeypatch.setenv(name, value)
        yield github_server.repository("acme/proxy")


@pytest.fixture
def github(repository):
    def add(titles, text):
        for title in titles:
            repository.open(title, text)

    return "github:acme/proxy issues", repository.server.connection(), add


@pytest.fixture
def notion_server(monkeypatch):
    with running_notion(monkeypatch, utcnow) as server:
        yield server


@pytest.fixture
def notion_board(notion_server):
    return notion_server.board(columns=TASK_COLUMNS)


@pytest.fixture
def notion(notion_server, notion_board):
    def add(titles, text):
        for title in titles:
            notion_board.add(title, Notes=text)

    return notion_board.link, notion_server.connection(), add


@pytest.fixture(params=["mail", "github", "notion"])
def start_watch(request, tmp_path, site, monkeypatch):
    """Return a function that starts a watch. It returns the checker and a function that adds items to the source."""
    source, connection, add = request.getfixturevalue(request.param)
    monkeypatch.setattr(resolve_name(INTEGRATIONS[request.param].reader), "request_interval", 0)
    shop = {"kind": "http", "url": site.url("/orders"), "users": "everyone", "approvers": "owner"}
    checker = CheckHarness(Storage().main_database(tmp_path), site, connections={"source": connection, "shop": shop})

    def start(clauses):
        checker.add(clauses, url=source)
        checker.check()
        return checker, add

    yield start
    checker.close()


def long_text(length):
    return "Word. " * (length // 6) + "A refund."


def test_a_call_contains_the_whole_of_a_long_change(start_watch):
    checker, add = start_watch('when contains "refund" then call shop')
    text = long_text(MAX_ACTION_LENGTH - 1000)
    add(["Long"], text)
    checker.check()
    assert text in checker.drafts()[-1].action.payload["new"]


def test_a_change_over_the_length_limit_is_not_sent_as_a_truncated_call(start_watch):
    checker, add = start_watch('when contains "refund" then call shop')
    add(["Too long"], long_text(60_000))
    checker.check()
    assert {draft.action for draft in checker.drafts()} == {None}


def test_each_of_250_new_items_is_listed(start_watch):
    checker, add = start_watch("")
    titles = [f"Item-{number:03}" for number in range(250)]
    add(titles, "Text")
    alerts = [message for message in checker.check() + checker.check() if message.kind == "alert"]
    assert sorted(change.title[-8:] for alert in alerts for change in alert.changes) == titles
    assert not any(alert.omitted for alert in alerts)


@pytest.mark.parametrize("start_watch", ["notion"], indirect=True)
def test_an_edit_far_into_a_long_cell_is_shown(start_watch, notion_board):
    checker, _ = start_watch("")
    page = notion_board.add("Terms", Notes=f"{long_text(40_000)} Free.")
    checker.check()
    page.edit(Notes=f"{long_text(40_000)} Paid.")
    [alert] = checker.check()
    assert alert.changes[0].old.startswith("Notes: …")
    assert alert.changes[0].old.endswith("Free.")
    assert alert.changes[0].new.endswith("Paid.")


@pytest.mark.parametrize("start_watch", ["github"], indirect=True)
def test_an_edit_far_into_a_long_paragraph_is_shown(start_watch, repository):
    issue = repository.open("Terms", f"{long_text(5000)} Free.")
    checker, _ = start_watch("with edits")
    issue.edit(body=f"{long_text(5000)} Paid.")
    [alert] = checker.check()
    assert alert.changes[0].new.startswith("Description edited\n…")
    assert alert.changes[0].new.endswith("Paid.")


@pytest.mark.parametrize("start_watch", ["mail"], indirect=True)
def test_a_flood_of_mails_does_not_wait_for_later_scheduled_checks(start_watch, monkeypatch):
    monkeypatch.setattr(polling, "MAX_MESSAGES_PER_POLL", 2)
    checker, add = start_watch("every 1d")
    subjects = [f"Order {number}" for number in range(5)]
    add(subjects, "Hello.")
    alerts = [message for message in checker.check() if message.kind == "alert"]
    assert [change.title.rpartition(": ")[2] for alert in alerts for change in alert.changes] == subjects
    assert checker.watch_row.next_check_at - checker.now > timedelta(hours=12)

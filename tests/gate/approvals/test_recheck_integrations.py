"""The recheck of a card about a mail, a GitHub item or a Notion page."""

from pkgutil import resolve_name

import pytest

from shared.integrations.mail.reader import polling
from shared.protocol.proposals import ProposalState
from shared.registry import INTEGRATIONS
from shared.values import utcnow
from tests.support.github import GitHubServer
from tests.support.mail import make_email
from tests.support.notion.watcher import running_notion

pytestmark = pytest.mark.slow

pytest_plugins = ["tests.support.mail"]


@pytest.fixture
def start_watch(approvals, monkeypatch):
    """Return a function that adds a connection with the given settings and starts a watch in a private channel."""

    def start(settings, sentence):
        monkeypatch.setattr(resolve_name(INTEGRATIONS[settings["kind"]].reader), "request_interval", 0)
        approvals.add_connection("source", **settings)
        approvals.bot.command(sentence)
        approvals.run()

    approvals.bot.slack.channels["C01"].private = True
    return start


@pytest.fixture
def github_server(monkeypatch):
    with GitHubServer() as github_server:
        for name, value in github_server.environment.items():
            monkeypatch.setenv(name, value)
        yield github_server


@pytest.fixture
def repo(github_server):
    return github_server.repository("acme/proxy", labels=["bug"], private=True)


@pytest.fixture
def notion(monkeypatch):
    with running_notion(monkeypatch, utcnow) as notion:
        yield notion


@pytest.fixture
def board(notion):
    return notion.board()


def check_for_one_card(approvals):
    approvals.check()
    [card] = approvals.cards()
    assert card.state is ProposalState.PENDING
    return card


def assert_stopped(approvals, card, cause):
    card = approvals.press(card=card)
    assert card.state is ProposalState.NOT_DONE
    assert cause in card.cause
    assert approvals.orders() == []


def move_all(account, folder):
    with account.imap() as imap:
        imap.create_folder(folder)
        imap.select_folder("INBOX")
        imap.move(imap.search(), folder)


@pytest.mark.parametrize("headers", [{}, {"message_id": None}])
def test_a_mail_is_acted_on_while_it_is_there_and_not_once_it_is_deleted(approvals, start_watch, account, headers):
    start_watch(account.settings(), "mail:source then call shop")
    account.deliver(make_email("First", "One", **headers), make_email("Second", "Two", **headers))
    approvals.check()
    first, second = approvals.cards()
    with account.imap() as imap:
        imap.select_folder("INBOX")
        imap.delete_messages(imap.search()[:1])
        imap.expunge()
    assert_stopped(approvals, first, "Gone: Jane Doe")
    assert approvals.press(card=second).state is ProposalState.DONE


@pytest.mark.parametrize(
    ("folder", "only", "state"),
    [
        ("Archive", None, ProposalState.DONE),
        ("Trash", None, ProposalState.NOT_DONE),
        ("Junk", None, ProposalState.NOT_DONE),
        ("Archive", ["INBOX"], ProposalState.NOT_DONE),
    ],
)
def test_a_moved_mail_is_acted_on_if_it_is_in_an_allowed_folder_other_than_trash_or_junk(
    approvals, start_watch, account, folder, only, state
):
    start_watch(account.settings(only=only), "mail:source then call shop")
    account.deliver(make_email())
    check_for_one_card(approvals)
    move_all(account, folder)
    assert approvals.press().state is state


def test_the_recheck_finds_a_follow_up_behind_many_other_mails(approvals, start_watch, account, monkeypatch):
    monkeypatch.setattr(polling, "MAX_MESSAGES_PER_POLL", 2)
    start_watch(account.settings(), "mail:source then call shop")
    order = account.deliver(make_email("Ten lamps, please.", "Order"))
    card = check_for_one_card(approvals)
    account.deliver(*(make_email(subject=f"Other {number}") for number in range(5)))
    account.deliver(make_email("Never mind.", "Order", replying_to=order))
    assert approvals.press(card=card).state is ProposalState.NOT_DONE
    assert approvals.orders() == []


def test_a_follow_up_without_the_word_gets_no_card_of_its_own(approvals, start_watch, account):
    start_watch(account.settings(), 'mail:source when contains "lamps" then call shop')
    order = account.deliver(make_email("Ten lamps, please.", "Order"))
    card = check_for_one_card(approvals)
    account.deliver(make_email("Never mind.", "Order", replying_to=order))
    assert_stopped(approvals, card, "Never mind.")
    assert approvals.pending_evidence() == []


def test_a_mail_that_the_recheck_saw_first_still_gets_its_card(approvals, start_watch, account):
    start_watch(account.settings(), "mail:source then call shop")
    account.deliver(make_email("First", "One"))
    check_for_one_card(approvals)
    account.deliver(make_email("Second", "Two"))
    assert approvals.press().state is ProposalState.DONE
    approvals.check()
    [waiting] = approvals.pending_evidence()
    assert "Second" in waiting


@pytest.mark.parametrize(
    ("clauses", "change", "cause"),
    [
        ("", lambda issue, github_server: issue.delete(), "Gone: #1 Lamps"),
        ("", lambda issue, github_server: issue.transfer(github_server.repository("acme/other")), "Gone: #1 Lamps"),
        ("", lambda issue, github_server: issue.close(), "closed as completed"),
        ('label "bug"', lambda issue, github_server: issue.unlabel("bug"), "no longer passes"),
        ('when contains "ten"', lambda issue, github_server: issue.edit(body="None, after all."), "None, after all."),
    ],
)
def test_an_issue_that_no_longer_supports_its_card_is_not_acted_on(
    approvals, start_watch, github_server, repo, clauses, change, cause
):
    start_watch(github_server.connection(), f"github:acme/proxy issues {clauses} then call log")
    issue = repo.open("Lamps", "Order ten.", labels=["bug"])
    card = check_for_one_card(approvals)
    change(issue, github_server)
    assert_stopped(approvals, card, cause)


def test_an_issue_is_acted_on_after_a_rename_and_a_comment_and_other_news_is_not_lost(
    approvals, start_watch, github_server, repo
):
    start_watch(github_server.connection(), "github:acme/proxy issues then call shop")
    issue = repo.open("Lamps", "Order ten.")
    check_for_one_card(approvals)
    issue.comment("Me too")
    issue.label("bug")
    repo.rename("acme/gateway")
    repo.open("Desks")
    assert approvals.press().state is ProposalState.DONE
    approvals.check()
    [waiting] = approvals.pending_evidence()
    assert "Desks" in waiting


@pytest.mark.parametrize("checked", [False, True])
def test_a_payment_for_an_edited_issue_gets_a_new_card_though_edits_are_not_watched(
    approvals, start_watch, github_server, repo, checked
):
    start_watch(github_server.connection(), "github:acme/proxy issues then call shop")
    issue = repo.open("Lamps", "Order ten.")
    card = check_for_one_card(approvals)
    issue.edit(body="Order two.")
    if checked:
        approvals.check()
    assert_stopped(approvals, card, "Order two.")
    assert approvals.press().state is ProposalState.DONE
    assert approvals.orders() == ["#1 Lamps: Issue by alice\nOrder two."]


def test_a_record_of_an_edited_issue_is_made_and_shows_the_edit(approvals, start_watch, github_server, repo):
    start_watch(github_server.connection(), "github:acme/proxy issues then call log")
    issue = repo.open("Lamps", "Order ten.")
    check_for_one_card(approvals)
    issue.edit(body="Order ten, please.")
    card = approvals.press()
    assert card.state is ProposalState.DONE
    assert "please" in card.latest.text


@pytest.mark.parametrize(
    ("change", "state"),
    [
        (lambda comment: None, ProposalState.DONE),
        (lambda comment: comment.delete(), ProposalState.NOT_DONE),
        (lambda comment: comment.edit("Order none."), ProposalState.NOT_DONE),
    ],
)
def test_a_comment_is_acted_on_only_as_the_card_shows_it(approvals, start_watch, github_server, repo, change, state):
    issue = repo.open("Lamps")
    start_watch(github_server.connection(), "github:acme/proxy#1 then call shop")
    comment = issue.comment("Order ten.")
    card = check_for_one_card(approvals)
    change(comment)
    assert approvals.press(card=card).state is state


@pytest.mark.parametrize(
    ("change", "state"),
    [
        (lambda repository: None, ProposalState.DONE),
        (lambda repository: repository.releases.clear(), ProposalState.NOT_DONE),
        (lambda repository: setattr(repository.releases[0], "prerelease", True), ProposalState.NOT_DONE),
        (lambda repository: setattr(repository.releases[0], "body", "Do not use."), ProposalState.NOT_DONE),
    ],
)
def test_a_release_is_acted_on_only_as_the_card_shows_it(approvals, start_watch, github_server, repo, change, state):
    start_watch(github_server.connection(), "github:acme/proxy releases then call shop")
    repo.release("v1", "Faster.")
    card = check_for_one_card(approvals)
    change(repo)
    assert approvals.press(card=card).state is state


@pytest.mark.parametrize("limited_path", ["/issues?", "/issues/1"])
def test_a_rate_limit_is_waited_for(approvals, start_watch, github_server, repo, limited_path):
    start_watch(github_server.connection(), "github:acme/proxy issues then call shop")
    repo.open("Lamps")
    card = check_for_one_card(approvals)
    github_server.secondary_rate_limit(retry_after=120, on=limited_path)
    assert approvals.press().state is ProposalState.GRANTED
    approvals.wait(seconds=100)
    assert approvals.orders() == []
    approvals.wait(seconds=30)
    assert approvals.gate.card(card).state is ProposalState.DONE


@pytest.mark.parametrize("row_count", [0, 100])  # a check does not list all rows of a large board
def test_a_trashed_notion_row_is_not_acted_on(approvals, start_watch, notion, board, row_count):
    for number in range(row_count):
        board.add(f"Old {number}")
    start_watch(notion.connection(), f"{board.link} then call log")
    page = board.add("Lamps")
    card = check_for_one_card(approvals)
    page.trash()
    assert_stopped(approvals, card, "Gone")


def test_a_notion_row_that_moved_back_is_not_acted_on_and_one_that_stayed_is(approvals, start_watch, notion, board):
    back = board.add("Back", Stage="Doing")
    staying = board.add("Staying", Stage="Doing")
    start_watch(notion.connection(), f'{board.link} when moves to "blocked" then call shop')
    back.edit(Stage="Blocked 🚧")
    staying.edit(Stage="Blocked 🚧")
    approvals.check()
    cards = {card.proposal.evidence.new.partition(":")[0]: card for card in approvals.cards()}
    back.edit(Stage="Doing")
    staying.edit(Priority="High")
    assert_stopped(approvals, cards["Back"], "Doing")
    assert approvals.press(card=cards["Staying"]).state is ProposalState.DONE


@pytest.mark.parametrize(("stage", "state"), [("Doing", ProposalState.DONE), ("Shipped", ProposalState.NOT_DONE)])
def test_a_notion_row_that_was_finished_is_no_longer_overdue(approvals, start_watch, notion, board, stage, state):
    start_watch(notion.connection(), f"{board.link} when overdue then call log")
    page = board.add("Lamps", Due="2020-01-01")
    check_for_one_card(approvals)
    page.edit(Stage=stage)
    assert approvals.press().state is state


def test_a_payment_for_a_new_notion_row_needs_its_unwatched_columns_unchanged_too(
    approvals, start_watch, notion, board
):
    start_watch(notion.connection(), f'{board.link} select "Stage" then call shop')
    page = board.add("Lamps", Notes="Ten", Owner=[notion.user(f"P{number}") for number in range(26)])
    card = check_for_one_card(approvals)
    page.edit(Notes="Two")
    assert_stopped(approvals, card, "The source changed again")
    assert approvals.press().state is ProposalState.DONE
    assert "Notes: Two" in approvals.orders()[0]


def test_a_line_of_a_notion_page_is_acted_on(approvals, start_watch, notion):
    page = notion.page("Orders")
    start_watch(notion.connection(), f"{page.link} then call shop")
    page.write("Ten lamps")
    check_for_one_card(approvals)
    assert approvals.press().state is ProposalState.DONE

"""`where`, `when added`, `when removed`, `show` and `${item.PATH}` on GitHub, Notion and mail, as Slack shows them."""

from datetime import timedelta
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest

from shared.config import Config
from shared.errors import UserError
from shared.integrations.github.actions import IssueSnapshot, Relabel
from shared.integrations.github.config import ISSUE_FIELDS, RELEASE_FIELDS
from shared.integrations.github.reader import GitHubReader, polling
from shared.jobs.llm import TrialRequest
from shared.protocol.proposals import ProposalState
from shared.registry import INTEGRATIONS
from shared.tables.watches import Watch
from shared.watches import Condition
from shared.where import parse_where
from tests.support.gate import APPROVER, OWNER
from tests.support.github import BOT_LOGIN, GitHubServer
from tests.support.github.watcher import GitHubWatcher
from tests.support.mail import make_email
from tests.support.notion.watcher import running_notion
from tests.support.system import visible_text
from worker.judging.trials import run_trial

pytestmark = pytest.mark.slow
pytest_plugins = ["tests.support.mail"]


class Team:
    """One watch in a private channel, and a tool `desk/ticket` that takes a payment, so needs its exact values."""

    def __init__(self, approvals, monkeypatch, source, connection):
        self.approvals = approvals
        self.bot = approvals.bot
        self.source = source
        monkeypatch.setattr(resolve_name(INTEGRATIONS[connection["kind"]].reader), "request_interval", 0)
        self.bot.slack.add_channel("C03", "team", members=[OWNER, APPROVER], private=True)
        approvals.add_connection("source", **connection)
        body = {"payload": {"about": "${about}"}}
        ticket = {"effect": "payment", "path": "/orders", "params": {"about": {}}, "body": body}
        desk = {"kind": "http", "url": approvals.site.url(), "users": "everyone", "approvers": [APPROVER]}
        approvals.add_connection("desk", **desk, tools={"ticket": ticket})

    def watch(self, clauses):
        """Return the reply to the command, with the confirmation."""
        return self.bot.command(f"{self.source} {clauses}", "C03") + visible_text(self.bot.run())

    def refusal(self, clauses):
        with pytest.raises(UserError) as error:
            self.watch(clauses)
        return str(error.value)

    def tried(self):
        """Return the titles of the items that `try` would report."""
        db = self.bot.services.db
        with db.read() as session:
            request = TrialRequest(user=OWNER, watch=1, spec=session.get_one(Watch, 1).spec)
        llm = SimpleNamespace(config=Config())
        return [found.change.title for found in run_trial(db, llm, request, self.bot.now).differences]

    def tickets(self):
        return [order.json["payload"]["about"] for order in self.approvals.site.orders()]

    def check(self):
        """Return the new messages."""
        seen = len(self.bot.slack.messages())
        self.approvals.wait(hours=2)
        return self.bot.slack.messages()[seen:]

    def told(self):
        return " | ".join(" ".join(visible_text(message).split()) for message in self.check())


@pytest.fixture
def repo(monkeypatch):
    with GitHubServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server.repository("acme/proxy")


@pytest.fixture
def github(approvals, monkeypatch, repo):
    return Team(approvals, monkeypatch, "github:acme/proxy", repo.server.connection())


@pytest.fixture
def notion_server(approvals, monkeypatch):
    with running_notion(monkeypatch, approvals.bot.clock) as server:
        yield server


@pytest.fixture
def board(notion_server):
    return notion_server.board()


@pytest.fixture
def notion(approvals, monkeypatch, notion_server, board):
    return Team(approvals, monkeypatch, board.link, notion_server.connection())


@pytest.fixture
def mail(approvals, monkeypatch, account):
    return Team(approvals, monkeypatch, "mail:source", account.settings())


@pytest.mark.parametrize("clauses", ['where labels is "bug"', 'label "bug"'])
def test_an_issue_is_added_by_a_label_and_its_going_is_told_in_the_thread_each_time(github, repo, clauses):
    issue = repo.open("Crash")
    old = repo.open("Old", labels=["bug"])
    github.watch(f"{clauses} when added")
    issue.label("bug")
    [first] = github.check()
    assert "1 item added" in visible_text(first)
    issue.comment("Me too")
    issue.edit(title="Crash at start")
    old.close()
    assert github.check() == []
    issue.close()
    [gone] = github.check()
    assert gone["thread_ts"] == first["ts"]
    assert "no longer matches after 4 hours" in visible_text(gone)
    assert "state: closed" in visible_text(gone)
    issue.reopen()
    [second] = github.check()
    assert "thread_ts" not in second
    issue.unlabel("bug")
    [gone] = github.check()
    assert (gone["thread_ts"], gone.get("subtype")) == (second["ts"], None)


def test_items_that_go_together_get_one_reply_for_each_alert(github, repo):
    github.watch("when added")
    many = [repo.open(f"Issue {number}") for number in range(35)]
    first = github.check()[0]
    late = repo.open("Late")
    [second] = github.check()
    for issue in (*many[:33], late):
        issue.close()
    replies = {message["thread_ts"]: visible_text(message) for message in github.check()}
    assert "These 33 items no longer match after 4 hours" in replies.pop(first["ts"])
    assert "Late" in replies.pop(second["ts"])
    assert replies == {}
    many[-1].delete()
    assert [message["thread_ts"] for message in github.check()] == [first["ts"]]


def test_where_alone_reports_an_issue_that_starts_or_stops_to_count_and_the_events_of_those_that_do(github, repo):
    mine = repo.open("Mine")
    other = repo.open("Other")
    github.watch('where assignees is "ANN" and labels is not "wontfix"')
    mine.assign("ann")
    other.close()
    repo.open("Unassigned")
    assert "has 1 new item #1 Mine" in github.told()
    mine.close()
    assert "closed as completed by carol" in github.told()
    mine.label("wontfix")
    assert "labels: wontfix" in github.told()
    mine.reopen()
    assert github.told() == ""


def test_an_issue_that_is_not_stored_is_compared_with_its_events(github, repo, monkeypatch):
    monkeypatch.setattr(polling, "MAX_STORED_ISSUES", 1)
    before, after = repo.open("Before"), repo.open("After")
    before.assign("ann")
    github.watch('where assignees is "ann" when added')
    repo.server.wait(hours=1)
    repo.open("Crowds out the others")
    github.check()
    repo.server.wait(hours=1)
    before.comment("Still mine")
    after.assign("ann")
    assert "1 item added #2 After" in github.told()


def test_when_removed_reports_closed_deleted_and_transferred_issues_but_none_that_came_and_went(github, repo):
    closed, deleted, moved, _ = (repo.open(title) for title in ("Closed", "Deleted", "Moved", "Stays"))
    github.watch("when removed")
    closed.close()
    deleted.delete()
    moved.transfer(repo.server.repository("acme/other"))
    repo.open("Brief").close()
    repo.open("New")
    told = github.told()
    assert "2 items removed, 1 item no longer matches" in told
    assert all(title in told for title in ("Closed", "Deleted", "Moved"))
    assert github.told() == ""


def test_a_deletion_beyond_the_first_page_is_found_by_the_daily_read(github, repo, monkeypatch):
    oldest, *_ = (repo.open(f"Issue {number}") for number in range(120))
    github.watch("when removed")
    oldest.delete()
    assert github.told() == ""
    monkeypatch.setattr(polling, "FULL_READ_INTERVAL", timedelta())
    assert "1 item removed #1 Issue 0" in github.told()


def test_where_can_ask_for_a_state_other_than_open(github, repo):
    merged, dropped = repo.open("Merged", pull=True), repo.open("Dropped", pull=True)
    github.watch('pulls where state is "merged" when added show "number", "author"')
    merged.merge()
    dropped.close()
    told = github.told()
    assert "1 item added 1 author: alice" in told
    assert "Pull request by" not in told


def test_releases_are_filtered_and_their_deletion_is_told_once(github, repo):
    github.watch('releases where tag starts with "v2" when added or removed')
    repo.release("v1.9")
    repo.release("v2.0")
    assert "1 item added v2.0" in github.told()
    repo.releases.clear()
    assert "1 item removed v2.0" in github.told()
    repo.release("v1.10")
    assert github.told() == ""


@pytest.mark.parametrize(("listing", "fields"), [("issues", ISSUE_FIELDS), ("releases", RELEASE_FIELDS)])
def test_every_field_that_may_be_typed_has_a_value(github, repo, listing, fields):
    github.watch(f"{listing} show {', '.join(f'{name!r}' for name in fields)}".replace("'", '"'))
    repo.open("Crash", "It stops", labels=["bug"]).assign("ann")
    repo.release("v1", "Notes")
    told = github.told()
    assert [name for name in fields[1:] if f"{name}: " not in told] == (["milestone"] if listing == "issues" else [])


@pytest.mark.parametrize(
    ("clauses", "error"),
    [
        ('where label is "bug"', "An issue has no field “label”. Did you mean “labels”?"),
        ('releases show "number"', "A release has no field “number”."),
        ('when added then call desk/ticket(about="${item.titel}")', "Did you mean “title”?"),
        ("all pages", "this source is read in full"),
    ],
)
def test_github_refuses_what_it_cannot_tell(github, clauses, error):
    assert error in github.refusal(clauses)


def test_a_single_issue_is_no_list(github, repo):
    repo.open("Crash")
    github.source += "#1"
    assert "is for a list of issues" in github.refusal("when added")


def test_a_card_gets_the_items_fields_and_its_going_is_told_under_it(github, repo):
    github.watch('where labels is "bug" when added show "title" then call desk/ticket(about="${item.labels}")')
    issue = repo.open("Crash", labels=["bug", "docs"])
    [card] = github.check()
    issue.comment("Me too")
    github.check()
    assert github.approvals.press().state is ProposalState.DONE
    assert github.tickets() == [["bug", "docs"]]
    issue.close()
    [gone] = github.check()
    assert gone["thread_ts"] == card["ts"]
    assert "no longer matches after 4 hours" in visible_text(gone)


def test_the_recheck_stops_a_card_whose_issue_has_left_and_replaces_one_whose_field_has_changed(github, repo):
    github.watch('where labels is "bug" when added then call desk/ticket(about="${item.labels}")')
    issue = repo.open("Crash", labels=["bug"])
    github.check()
    issue.label("docs")
    assert github.approvals.press().state is ProposalState.NOT_DONE
    assert github.approvals.cards()[-1].proposal.action.arguments == {"about": ["bug", "docs"]}
    issue.unlabel("bug")
    assert github.approvals.press().state is ProposalState.NOT_DONE
    assert github.tickets() == []


def test_an_item_that_watchgate_itself_adds_is_not_reported(repo):
    issue = repo.open("Crash")
    writes = []
    where = parse_where('labels is "bug"')
    watch = GitHubWatcher(repo.server, list_own_writes=lambda _: writes, where=where, condition=Condition(test="added"))
    facts = GitHubReader.item_to_change(watch.items[0]).facts
    as_read = IssueSnapshot.model_validate_json(facts["as_read"])
    writes.append(Relabel(connection="github", repository="acme/proxy", number=1, add=("bug",), as_read=as_read))
    issue.label("bug", by=BOT_LOGIN)
    poll = watch.poll()
    assert (poll.changes, [change.kind for change in poll.filtered]) == ([], ["appeared"])


def test_a_row_is_added_by_moving_to_a_column_whatever_it_is_renamed_to(notion, board):
    row = board.add("Export", Stage="Doing", Points=5)
    small = board.add("Typo", Stage="Doing", Points=1)
    assert "meet `where` already: 0" in notion.watch(
        'where stage is "blocked" and points > 2 when added show "title", "Points"'
    )
    row.edit(Stage="Blocked 🚧")
    small.edit(Stage="Blocked 🚧")
    [alert] = notion.check()
    assert "1 item added Export Points: 5" in " ".join(visible_text(alert).split())
    board.rename_option("Stage", "Blocked 🚧", "Stuck")
    board.rename_column("Stage", "Phase")
    row.edit(Notes="Waiting")
    assert "item" not in notion.told()
    row.trash()
    [gone] = notion.check()
    assert gone["thread_ts"] == alert["ts"]


def test_where_narrows_notions_other_conditions(notion, board):
    high, low = board.add("High one", Priority="High"), board.add("Low one", Priority="Low")
    notion.watch('where Priority is "High" when moves to "Shipped"')
    high.edit(Stage="Shipped")
    low.edit(Stage="Shipped")
    told = notion.told()
    assert "High one" in told
    assert "Low one" not in told
    low.edit(Priority="High")
    assert notion.told() == ""


def test_a_rows_card_has_typed_fields_and_survives_its_recheck(notion, board):
    notion.watch('where Tags is "bot" when added show "Tags" then call desk/ticket(about="${item.points}")')
    board.add("Export", Tags=["bot", "billing"], Points=3)
    notion.check()
    assert notion.approvals.press().state is ProposalState.DONE
    assert notion.tickets() == [3]


@pytest.mark.parametrize(
    ("clauses", "answer"),
    [
        ('where Priorty is "High"', "there is no column “Priorty”. Did you mean “Priority”?"),
        ('show "Estimate"', "there is no column “Estimate”."),
        ('where Priority is "Hihg"', "There is no option “Hihg” yet."),
    ],
)
def test_notion_names_what_the_board_lacks(notion, clauses, answer):
    assert answer in notion.watch(clauses)


@pytest.mark.parametrize("where", ['from ends with "@big.example"', 'text contains "refund" and to is not empty'])
def test_mail_is_picked_by_its_fields(mail, account, where):
    mail.watch(f'where {where} when added show "from", "subject"')
    account.deliver(
        make_email("A refund, please.", "Order 7", "boss@big.example"),
        make_email("Hello.", "Order 8", '"boss@big.example" <jane@small.example>'),
    )
    told = mail.told()
    assert "boss@big.example · subject: Order 7" in told
    assert "Order 8" not in told
    assert "refund, please" not in told


@pytest.mark.parametrize(
    ("clauses", "error"),
    [("when removed", "I see mails arrive, but not leave"), ('where subjekt is "x"', "Did you mean “subject”?")],
)
def test_mail_refuses_what_it_cannot_tell(mail, clauses, error):
    assert error in mail.refusal(clauses)


def test_show_gives_a_tool_the_same_texts_as_in_any_list(github, repo):
    github.watch('when added show "title", "labels" then call desk/ticket(about="${title}/${new}")')
    repo.open("Crash", labels=["bug"])
    github.check()
    assert github.approvals.press().state is ProposalState.DONE
    assert github.tickets() == ["Crash/title: Crash\nlabels: bug"]


def test_try_on_github_leaves_out_the_issues_that_do_not_count(github, repo):
    repo.open("Crash", labels=["bug"])
    repo.open("Question")
    github.watch('where labels is "bug" when added')
    assert github.tried() == ["#1 Crash"]


def test_try_on_notion_leaves_out_the_rows_that_do_not_count(notion, board):
    board.add("High one", Priority="High")
    board.add("Low one", Priority="Low")
    notion.watch('where Priority is "High"')
    assert notion.tried() == ["High one"]

"""GitHub actions, from a change and a verdict through the real gate and executor to the GitHub stand-in."""

from datetime import timedelta

import pytest
from pydantic import ValidationError

from shared.config import Config
from shared.errors import UserError
from shared.integrations.github import writer
from shared.integrations.github.actions import Relabel
from shared.integrations.github.reader import GitHubReader
from shared.protocol.claims import GrantOffer
from shared.protocol.queries import WritesQuery
from shared.reading.changes import Setting, Verdict
from shared.watches import AllowedAction
from tests.support.github import BOT_LOGIN, WRITE_TOKEN, GitHubServer
from tests.support.github.watcher import GitHubWatcher
from worker.executor.execute import Executor

ODD_LABEL = "area/ui #1? 100% 🐛"
COMMENT = {"text": "Thanks, we will look."}
CLOSE = {"state": "not planned"}
RELABEL = {"add_label": ODD_LABEL, "remove_label": "triage"}


class GitHubScenario:
    """A watched repository in which an issue has just been opened."""

    def __init__(self, gate, github_server):
        self.gate = gate
        self.executor_client = gate.client("executor")
        self.server = github_server
        self.repo = github_server.repository("acme/proxy", labels=["Bug", "triage", ODD_LABEL])
        github_server.now = gate.now
        then = AllowedAction(action="update", connection="github", target="acme/proxy")
        self.watch = GitHubWatcher(github_server, list_own_writes=self.list_own_writes, edits=True, then=then)
        self.issue = self.repo.open("It crashes", "On start.", labels=["triage"])
        [self.change] = self.watch.poll().changes

    def list_own_writes(self, since, connection="github"):
        return self.gate.client("worker").recent_writes(WritesQuery(connection=connection, since=since))

    def wait(self, **duration):
        self.gate.wait(**duration)
        self.server.wait(**duration)

    def spec(self, verb):
        return self.watch.spec.model_copy(update={"then": self.watch.spec.then.model_copy(update={"action": verb})})

    def suggest(self, text=None, **settings):
        verdict_settings = [
            Setting(name=name, value=part) for name, value in settings.items() for part in value.split(",")
        ]
        verdict = Verdict(
            tell=True, reason="It is new.", confidence=1, act=True, text=text or "", settings=verdict_settings
        )
        return GitHubReader.build_action(self.spec("update" if text is None else "comment"), self.change, verdict)

    def propose(self, action=None, **suggestion):
        action = action or self.suggest(**suggestion)
        return self.gate.propose(self.gate.watch(**dict(self.spec(action.verb))), action=action)

    def execute(self, card, reconcile=False):
        gate = self.gate
        if not reconcile:
            gate.press(card)
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("GITHUB_READ_TOKEN", raising=False)
            executor = Executor(self.executor_client, gate.config, gate.settings.public_keys_path, lambda: gate.now)
            executor.execute(GrantOffer(proposal=card.proposal.id, token=gate.grant(card), reconcile=reconcile))
        return gate.card(card)

    def propose_and_execute(self, **suggestion):
        return self.execute(self.propose(**suggestion))

    def undo(self, card):
        self.gate.deliver()
        self.gate.press(card, verb="undo")
        return next(
            message for message in self.gate.deliver() if hasattr(message, "proposal") and message.proposal.undoes
        )


@pytest.fixture
def scenario(sqlite_gate, monkeypatch):
    with GitHubServer() as github_server:
        for name, value in github_server.environment.items():
            monkeypatch.setenv(name, value)
        sqlite_gate.config = Config.model_validate(
            {"connections": {"github": github_server.connection(only=["acme/*"])}}
        )
        sqlite_gate.restart()
        with sqlite_gate.serving():
            yield GitHubScenario(sqlite_gate, github_server)


def test_a_comment_is_edited_posted_with_its_marker_and_undone_without_an_alert(scenario):
    card = scenario.gate.press(scenario.propose(**COMMENT), verb="edit", text="Thanks!\r\nWhich version? ")
    assert card.proposal.effect == "message"
    assert card.proposal.action.display_text() == "Thanks!\nWhich version?"
    assert card.proposal.destination.startswith(f"acme/proxy#1 through {scenario.server.url}")
    card = scenario.execute(card)
    [comment] = scenario.issue.comments
    assert card.state == "done"
    assert comment.body == f"Thanks!\nWhich version?\n\n<!-- watchgate:{card.proposal.id} -->"
    assert scenario.watch.poll_changes() == []
    scenario.issue.comment("2.1")
    scenario.issue.edit(body="An undo does not mind")
    undo = scenario.execute(scenario.undo(card))
    assert undo.state == "done"
    assert undo.proposal.effect == "deletion"
    assert [comment.body for comment in scenario.issue.comments] == ["2.1"]


def test_labels_are_changed_and_put_back_without_an_alert(scenario):
    card = scenario.propose_and_execute(**RELABEL)
    assert card.proposal.effect == "record"
    assert card.proposal.action.display_text() == f"Add label: {ODD_LABEL}\nRemove label: triage"
    assert card.state == "done"
    assert scenario.issue.labels == [ODD_LABEL]
    assert scenario.watch.poll_changes() == []
    undo = scenario.execute(scenario.undo(card))
    assert undo.state == "done"
    assert undo.can_undo is False
    assert scenario.issue.labels == ["triage"]
    assert scenario.watch.poll_changes() == []


def test_closing_and_reopening_are_undone_without_an_alert(scenario):
    card = scenario.propose_and_execute(**CLOSE)
    issue = scenario.issue
    assert card.proposal.action.display_text() == "State: closed as not planned"
    assert issue.reason == "not_planned"
    assert scenario.watch.poll_changes() == []
    assert scenario.execute(scenario.undo(card)).state == "done"
    assert issue.state == "open"
    assert scenario.watch.poll_changes() == []
    issue.close(reason="duplicate")
    [scenario.change] = scenario.watch.poll().changes
    card = scenario.propose_and_execute(state="open")
    assert issue.state == "open"
    assert scenario.execute(scenario.undo(card)).state == "done"
    assert issue.state == "closed"
    assert issue.reason == "duplicate"


def test_an_issue_that_changed_after_the_proposal_is_left_alone(scenario):
    issue = scenario.issue
    github_server = scenario.server
    for step, change_issue, cause in [
        (1, lambda: issue.edit(body="Other"), "was edited after"),
        (1, lambda: issue.edit(title="Other"), "was edited after"),
        (1, lambda: issue.comment("Never mind"), "was commented on after"),
        (0, lambda: issue.comment("In the very same second"), "was commented on after"),
        (1, lambda: issue.comments[0].edit("Do mind"), "was commented on after"),
        (1, lambda: issue.comment("Hi\n\n<!-- watchgate:0123 -->", by="eve"), "was commented on after"),
        (1, lambda: issue.label("Bug"), "was relabelled by carol after"),
        (1, issue.close, "was closed by carol after"),
        (1, lambda: scenario.repo.rename("acme/gateway"), "has been renamed or moved"),
    ]:
        card = scenario.propose(**COMMENT)
        github_server.step = timedelta(seconds=step)
        change_issue()
        card = scenario.execute(card)
        assert card.state == "not done", card.cause
        assert cause in card.cause, card.cause
        assert github_server.writes == [], card.cause
        scenario.change = (scenario.watch.poll().changes or [scenario.change])[-1]


def test_our_own_writes_do_not_invalidate_other_cards_but_nothing_is_done_twice(scenario):
    cards = [
        scenario.propose(**suggestion) for suggestion in (COMMENT, RELABEL, CLOSE, {"text": "Closed."}, RELABEL, CLOSE)
    ]
    cards = [scenario.execute(card) for card in cards]
    assert [card.state for card in cards] == ["done"] * 4 + ["not done"] * 2
    assert cards[4].cause.endswith("already.")
    assert cards[5].cause.endswith("already.")


def test_a_label_that_does_not_exist_is_refused_and_not_created(scenario):
    card = scenario.propose(add_label="bug")
    del scenario.repo.labels["Bug"]
    assert scenario.execute(card).cause == "acme/proxy has no label “Bug”."
    assert scenario.server.writes == []


def test_an_edited_comment_is_not_deleted(scenario):
    undo = scenario.undo(scenario.propose_and_execute(**COMMENT))
    scenario.issue.comments[0].edit(scenario.issue.comments[0].body.replace("will", "did"))
    assert "was edited" in scenario.execute(undo).cause
    assert len(scenario.issue.comments) == 1


def test_the_status_decides_the_outcome_and_nothing_is_retried_or_redirected(scenario, monkeypatch):
    github_server = scenario.server
    for status, state in [
        *((status, "not done") for status in (401, 403, 404, 410, 422, 429)),
        *((status, "unknown") for status in (303, 307, 408, 502)),
    ]:
        github_server.fail(
            status, "POST", headers={"Location": f"{github_server.url}/repos/acme/proxy/issues/1/comments"}
        )
        assert scenario.propose_and_execute(**COMMENT).state == state
    monkeypatch.setattr(writer, "ACTION_TIMEOUT", 1)
    github_server.hang("POST")
    assert scenario.propose_and_execute(**COMMENT).state == "unknown"
    assert len(github_server.writes) == 11
    assert scenario.issue.comments == []


def test_an_action_that_github_forbids_is_not_done_and_the_cause_is_given(scenario):
    scenario.issue.locked = True
    assert (
        scenario.propose_and_execute(**COMMENT).cause
        == "GitHub answered 403 (Unable to create comment because issue is locked)."
    )
    scenario.repo.archived = True
    assert "was archived" in scenario.propose_and_execute(**CLOSE).cause
    scenario.server.tokens[WRITE_TOKEN].permissions = {"issues": "read"}
    assert "not accessible" in scenario.propose_and_execute(**CLOSE).cause
    scenario.server.tokens.clear()
    assert "Bad credentials" in scenario.propose_and_execute(**CLOSE).cause


def test_an_action_is_not_done_if_github_becomes_unreachable_after_the_check(scenario):
    scenario.server.before_request("/comments?", lambda: None)  # the check before the claim
    scenario.server.before_request("/comments?", scenario.server.__exit__)
    card = scenario.propose_and_execute(**COMMENT)
    assert card.state == "not done"
    assert card.cause == "GitHub could not be reached."


@pytest.mark.parametrize(
    ("suggestion", "write", "undoing"),
    [(COMMENT, "POST", "DELETE"), ({"add_label": "bug"}, "POST", "DELETE"), (CLOSE, "PATCH", "PATCH")],
)
def test_the_outcome_of_a_lost_response_is_unknown_until_github_shows_the_write(scenario, suggestion, write, undoing):
    scenario.server.drop(write)
    assert scenario.execute(scenario.propose_and_execute(**suggestion), reconcile=True).state == "unknown"
    scenario.server.drop(write, after_effect=True)
    card = scenario.propose_and_execute(**suggestion)
    assert card.state == "unknown"
    assert scenario.execute(card, reconcile=True).state == "done"
    scenario.server.drop(undoing, after_effect=True)
    undo = scenario.execute(scenario.undo(card))
    assert undo.state == "unknown"
    assert scenario.execute(undo, reconcile=True).state == "done"
    assert len(scenario.server.writes) == 3
    assert scenario.issue.comments == []
    assert scenario.issue.labels == ["triage"]
    assert scenario.issue.state == "open"


def test_the_same_write_by_someone_else_does_not_settle_an_unknown_outcome(scenario):
    scenario.server.drop("POST")
    scenario.server.drop("PATCH")
    cards = [scenario.propose_and_execute(**COMMENT), scenario.propose_and_execute(**CLOSE)]
    scenario.issue.comment(f"Hi\n\n<!-- watchgate:{cards[0].proposal.id} -->", by="eve")
    scenario.issue.close()
    assert [scenario.execute(card, reconcile=True).state for card in cards] == ["unknown", "unknown"]


def test_a_partly_applied_label_change_has_an_unknown_outcome(scenario):
    scenario.server.secondary_rate_limit(on="DELETE")
    card = scenario.execute(scenario.propose_and_execute(**RELABEL), reconcile=True)
    assert card.state == "unknown"
    assert card.cause.startswith("Only a part")
    assert scenario.issue.labels == ["triage", ODD_LABEL]


def test_the_model_is_given_the_existing_labels_and_invented_ones_are_discarded(scenario):
    assert GitHubReader.action_prompt(scenario.spec("update"), lambda: scenario.watch.items).endswith(
        f'["Bug", "triage", "{ODD_LABEL}"]'
    )
    assert "Markdown" in GitHubReader.action_prompt(scenario.spec("comment"), list)
    action = scenario.suggest(add_label="BUG,bug,urgent,triage", remove_label="Bug", assignee="eve", state="done")
    assert action.add == ("Bug",)
    assert action.remove == ()
    for empty in [{"text": " \n"}, {}, {"add_label": "urgent"}, {"state": "open"}, {"number": "2"}]:
        assert scenario.suggest(**empty) is None
    assert scenario.suggest(state="completed", number="2", repository="acme/other").issue == "acme/proxy#1"


def test_no_parameter_can_alter_the_request_path_and_the_gate_enforces_the_mandate(scenario):
    valid = scenario.suggest(**RELABEL).model_dump()
    for invalid in [
        *({"repository": value} for value in ("acme/..", "../user", "acme/a/b", "acme/a?", "acme/%2e", "acme/a\n")),
        *({"number": value} for value in ("1", "1/../2", 0, True)),
        *({"remove": [value]} for value in ("..", ".", "", "a\nAdd label: b", ODD_LABEL)),
    ]:
        with pytest.raises(ValidationError):
            Relabel(**valid | invalid)
    mandate = scenario.gate.watch(**dict(scenario.spec("update")))
    undo = Relabel(**valid).undo_action("1")
    for action in (Relabel(**valid | {"repository": "acme/other"}), scenario.suggest(**COMMENT), undo):
        assert "outside this watch's mandate" in scenario.gate.submit_draft(mandate, action=action).cause
    with pytest.raises(AssertionError, match="limit of 24,000 characters"):
        scenario.propose(text="x" * 24_001)
    scenario.gate.config = Config(connections={"github": scenario.server.connection(write_token_env=None)})
    scenario.gate.restart()
    with pytest.raises(UserError, match="names no write_token_env"):
        scenario.gate.watch(**dict(scenario.spec("comment")))


def test_a_manual_comment_from_our_account_stops_an_action(scenario):
    card = scenario.propose(**COMMENT)
    scenario.issue.comment("I will take this", by=BOT_LOGIN)
    assert "was commented on" in scenario.execute(card).cause


def test_a_manual_label_from_our_account_stops_an_action(scenario):
    card = scenario.propose(**COMMENT)
    scenario.issue.label("Bug", by=BOT_LOGIN)
    assert f"was relabelled by {BOT_LOGIN}" in scenario.execute(card).cause


@pytest.mark.parametrize("minutes", [0, 3])
def test_a_person_who_closes_the_issue_again_after_us_is_reported(scenario, minutes):
    scenario.propose_and_execute(**CLOSE)
    assert scenario.watch.poll_changes() == []
    scenario.wait(minutes=minutes)
    scenario.issue.reopen(by=BOT_LOGIN)
    assert scenario.watch.poll_changes() == [("#1 It crashes", f"reopened by {BOT_LOGIN}")]
    scenario.issue.close(by=BOT_LOGIN)
    assert scenario.watch.poll_changes() == [("#1 It crashes", f"closed as completed by {BOT_LOGIN}")]


def test_a_manual_close_after_our_failed_one_is_reported(scenario):
    scenario.server.drop("PATCH")
    assert scenario.propose_and_execute(**CLOSE).state == "unknown"
    scenario.wait(minutes=3)
    scenario.issue.close(by=BOT_LOGIN)
    assert scenario.watch.poll_changes() == [("#1 It crashes", f"closed as completed by {BOT_LOGIN}")]


def test_our_closing_raises_no_alert_from_another_account_or_a_day_later(scenario):
    scenario.server.tokens[WRITE_TOKEN].login = "acme-writer"
    assert scenario.propose_and_execute(**CLOSE).state == "done"
    scenario.wait(days=1)
    assert scenario.watch.poll_changes() == []


def test_a_second_executor_does_not_close_what_the_first_closed_after_its_check(scenario, monkeypatch):
    first = scenario.propose(**CLOSE)
    second = scenario.propose(state="completed")
    claim = scenario.executor_client.claim

    def claim_after_the_other(request):
        if request.proposal == second.proposal.id:
            scenario.execute(first)
        return claim(request)

    monkeypatch.setattr(scenario.executor_client, "claim", claim_after_the_other)
    assert scenario.execute(second).cause == "acme/proxy#1 is closed already."
    assert len(scenario.server.writes) == 1


def test_our_closing_raises_no_alert_through_a_second_connection(scenario):
    gate = scenario.gate
    gate.config = Config(connections={name: scenario.server.connection() for name in ("github", "triage")})
    gate.store.config = gate.config
    other = GitHubWatcher(scenario.server, list_own_writes=lambda since: scenario.list_own_writes(since, "triage"))
    assert scenario.propose_and_execute(**CLOSE).state == "done"
    assert other.poll_changes() == []

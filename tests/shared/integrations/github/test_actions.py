"""From a change and a verdict, through the real gate and executor, to the GitHub stand-in."""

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

ODD = "area/ui #1? 100% 🐛"
COMMENT = {"text": "Thanks, we will look."}
CLOSE = {"state": "not planned"}
RELABEL = {"add_label": ODD, "remove_label": "triage"}


class GitHubScenario:
    """An issue has just been opened in a watched repository."""

    def __init__(self, gate, github_server):
        self.gate = gate
        self.executor_client = gate.client("executor")
        self.hub = github_server
        self.repo = github_server.repository("acme/proxy", labels=["Bug", "triage", ODD])
        github_server.now = gate.now
        then = AllowedAction(action="update", connection="github", target="acme/proxy")
        self.watch = GitHubWatcher(github_server, written=self.written, edits=True, then=then)
        self.issue = self.repo.open("It crashes", "On start.", labels=["triage"])
        [self.change] = self.watch.poll().changes

    def written(self, since, connection="github"):
        return self.gate.client("worker").recent_writes(WritesQuery(connection=connection, since=since))

    def wait(self, **span):
        self.gate.wait(**span)
        self.hub.wait(**span)

    def spec(self, verb):
        return self.watch.spec.model_copy(update={"then": self.watch.spec.then.model_copy(update={"action": verb})})

    def suggest(self, text=None, **settings):
        given = [Setting(name=name, value=one) for name, value in settings.items() for one in value.split(",")]
        verdict = Verdict(tell=True, reason="It is new.", confidence=1, act=True, text=text or "", settings=given)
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

    def do(self, **suggestion):
        return self.execute(self.propose(**suggestion))

    def undo(self, card):
        self.gate.deliver()
        self.gate.press(card, verb="undo")
        return next(one for one in self.gate.deliver() if hasattr(one, "proposal") and one.proposal.undoes)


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
    assert card.proposal.destination.startswith(f"acme/proxy#1 through {scenario.hub.url}")
    card = scenario.execute(card)
    [comment] = scenario.issue.comments
    assert card.state == "done"
    assert comment.body == f"Thanks!\nWhich version?\n\n<!-- watchgate:{card.proposal.id} -->"
    assert scenario.watch.poll_changes() == []
    scenario.issue.comment("2.1"), scenario.issue.edit(body="An undo does not mind")
    undo = scenario.execute(scenario.undo(card))
    assert undo.state == "done"
    assert undo.proposal.effect == "deletion"
    assert [one.body for one in scenario.issue.comments] == ["2.1"]


def test_labels_are_changed_and_put_back_without_an_alert(scenario):
    card = scenario.do(**RELABEL)
    assert card.proposal.effect == "record"
    assert card.proposal.action.display_text() == f"Add label: {ODD}\nRemove label: triage"
    assert card.state == "done"
    assert scenario.issue.labels == [ODD]
    assert scenario.watch.poll_changes() == []
    undo = scenario.execute(scenario.undo(card))
    assert undo.state == "done"
    assert undo.can_undo is False
    assert scenario.issue.labels == ["triage"]
    assert scenario.watch.poll_changes() == []


def test_closing_and_reopening_are_undone_without_an_alert(scenario):
    card = scenario.do(**CLOSE)
    issue = scenario.issue
    assert card.proposal.action.display_text() == "State: closed as not planned"
    assert issue.reason == "not_planned"
    assert scenario.watch.poll_changes() == []
    assert scenario.execute(scenario.undo(card)).state == "done"
    assert issue.state == "open"
    assert scenario.watch.poll_changes() == []
    issue.close(reason="duplicate")
    [scenario.change] = scenario.watch.poll().changes
    card = scenario.do(state="open")
    assert issue.state == "open"
    assert scenario.execute(scenario.undo(card)).state == "done"
    assert issue.state == "closed"
    assert issue.reason == "duplicate"


def test_an_issue_that_has_moved_on_is_left_alone(scenario):
    issue = scenario.issue
    github_server = scenario.hub
    for step, happen, cause in [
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
        happen()
        card = scenario.execute(card)
        assert card.state == "not done", card.cause
        assert cause in card.cause, card.cause
        assert github_server.writes == [], card.cause
        scenario.change = (scenario.watch.poll().changes or [scenario.change])[-1]


def test_our_own_writes_do_not_void_another_card_but_nothing_is_done_twice(scenario):
    cards = [scenario.propose(**one) for one in (COMMENT, RELABEL, CLOSE, {"text": "Closed."}, RELABEL, CLOSE)]
    cards = [scenario.execute(card) for card in cards]
    assert [card.state for card in cards] == ["done"] * 4 + ["not done"] * 2
    assert [card.cause.endswith("already.") for card in cards[4:]] == [True, True]


def test_a_label_that_does_not_exist_is_refused_and_not_created(scenario):
    card = scenario.propose(add_label="bug")
    del scenario.repo.labels["Bug"]
    assert scenario.execute(card).cause == "acme/proxy has no label “Bug”."
    assert scenario.hub.writes == []


def test_an_edited_comment_is_not_deleted(scenario):
    undo = scenario.undo(scenario.do(**COMMENT))
    scenario.issue.comments[0].edit(scenario.issue.comments[0].body.replace("will", "did"))
    assert "was edited" in scenario.execute(undo).cause
    assert len(scenario.issue.comments) == 1


def test_the_answer_decides_the_outcome_and_nothing_is_retried_or_followed(scenario, monkeypatch):
    github_server = scenario.hub
    for status, state in [
        *((one, "not done") for one in (401, 403, 404, 410, 422, 429)),
        *((one, "unknown") for one in (303, 307, 408, 502)),
    ]:
        github_server.fail(
            status, "POST", headers={"Location": f"{github_server.url}/repos/acme/proxy/issues/1/comments"}
        )
        assert scenario.do(**COMMENT).state == state
    monkeypatch.setattr(writer, "ACTION_TIMEOUT", 1)
    github_server.hang("POST")
    assert scenario.do(**COMMENT).state == "unknown"
    assert len(github_server.writes) == 11
    assert scenario.issue.comments == []


def test_what_github_forbids_is_not_done_and_says_why(scenario):
    scenario.issue.locked = True
    assert scenario.do(**COMMENT).cause == "GitHub answered 403 (Unable to create comment because issue is locked)."
    scenario.repo.archived = True
    assert "was archived" in scenario.do(**CLOSE).cause
    scenario.hub.tokens[WRITE_TOKEN].permissions = {"issues": "read"}
    assert "not accessible" in scenario.do(**CLOSE).cause
    scenario.hub.tokens.clear()
    assert "Bad credentials" in scenario.do(**CLOSE).cause


def test_a_github_that_goes_away_after_the_check_is_not_done(scenario):
    scenario.hub.before_request("/comments?", lambda: None)  # the check before the claim
    scenario.hub.before_request("/comments?", scenario.hub.__exit__)
    card = scenario.do(**COMMENT)
    assert card.state == "not done"
    assert card.cause == "GitHub could not be reached."


@pytest.mark.parametrize(
    ("suggestion", "write", "undoing"),
    [(COMMENT, "POST", "DELETE"), ({"add_label": "bug"}, "POST", "DELETE"), (CLOSE, "PATCH", "PATCH")],
)
def test_a_lost_answer_is_unknown_until_github_shows_it_done(scenario, suggestion, write, undoing):
    scenario.hub.drop(write)
    assert scenario.execute(scenario.do(**suggestion), reconcile=True).state == "unknown"
    scenario.hub.drop(write, after_effect=True)
    card = scenario.do(**suggestion)
    assert card.state == "unknown"
    assert scenario.execute(card, reconcile=True).state == "done"
    scenario.hub.drop(undoing, after_effect=True)
    undo = scenario.execute(scenario.undo(card))
    assert undo.state == "unknown"
    assert scenario.execute(undo, reconcile=True).state == "done"
    assert len(scenario.hub.writes) == 3
    assert scenario.issue.comments == []
    assert scenario.issue.labels == ["triage"]
    assert scenario.issue.state == "open"


def test_what_someone_else_did_proves_nothing(scenario):
    scenario.hub.drop("POST"), scenario.hub.drop("PATCH")
    cards = [scenario.do(**COMMENT), scenario.do(**CLOSE)]
    scenario.issue.comment(f"Hi\n\n<!-- watchgate:{cards[0].proposal.id} -->", by="eve"), scenario.issue.close()
    assert [scenario.execute(card, reconcile=True).state for card in cards] == ["unknown", "unknown"]


def test_labels_changed_by_half_are_unknown(scenario):
    scenario.hub.secondary_rate_limit(on="DELETE")
    card = scenario.execute(scenario.do(**RELABEL), reconcile=True)
    assert card.state == "unknown"
    assert card.cause.startswith("Only a part")
    assert scenario.issue.labels == ["triage", ODD]


def test_the_model_is_offered_the_labels_and_what_it_invents_is_discarded(scenario):
    assert GitHubReader.action_prompt(scenario.spec("update"), lambda: scenario.watch.items).endswith(
        f'["Bug", "triage", "{ODD}"]'
    )
    assert "Markdown" in GitHubReader.action_prompt(scenario.spec("comment"), list)
    action = scenario.suggest(add_label="BUG,bug,urgent,triage", remove_label="Bug", assignee="eve", state="done")
    assert action.add == ("Bug",)
    assert action.remove == ()
    for empty in [{"text": " \n"}, {}, {"add_label": "urgent"}, {"state": "open"}, {"number": "2"}]:
        assert scenario.suggest(**empty) is None
    assert scenario.suggest(state="completed", number="2", repository="acme/other").issue == "acme/proxy#1"


def test_no_parameter_can_alter_the_path_and_the_gate_holds_to_the_mandate(scenario):
    good = scenario.suggest(**RELABEL).model_dump()
    for wrong in [
        *({"repository": one} for one in ("acme/..", "../user", "acme/a/b", "acme/a?", "acme/%2e", "acme/a\n")),
        *({"number": one} for one in ("1", "1/../2", 0, True)),
        *({"remove": [one]} for one in ("..", ".", "", "a\nAdd label: b", ODD)),
    ]:
        with pytest.raises(ValidationError):
            Relabel(**good | wrong)
    mandate = scenario.gate.watch(**dict(scenario.spec("update")))
    undo = Relabel(**good).undo_action("1")
    for action in (Relabel(**good | {"repository": "acme/other"}), scenario.suggest(**COMMENT), undo):
        assert "outside this watch's mandate" in scenario.gate.submit_draft(mandate, action=action).cause
    with pytest.raises(AssertionError, match="limit of 24,000 characters"):
        scenario.propose(text="x" * 24_001)
    scenario.gate.config = Config(connections={"github": scenario.hub.connection(write_token_env=None)})
    scenario.gate.restart()
    with pytest.raises(UserError, match="names no write_token_env"):
        scenario.gate.watch(**dict(scenario.spec("comment")))


def test_a_comment_by_hand_from_our_account_counts_as_anyones(scenario):
    card = scenario.propose(**COMMENT)
    scenario.issue.comment("I will take this", by=BOT_LOGIN)
    assert "was commented on" in scenario.execute(card).cause


def test_a_label_by_hand_from_our_account_stops_an_action(scenario):
    card = scenario.propose(**COMMENT)
    scenario.issue.label("Bug", by=BOT_LOGIN)
    assert f"was relabelled by {BOT_LOGIN}" in scenario.execute(card).cause


@pytest.mark.parametrize("minutes", [0, 3])
def test_a_persons_repeat_of_our_closing_is_told(scenario, minutes):
    scenario.do(**CLOSE)
    assert scenario.watch.poll_changes() == []
    scenario.wait(minutes=minutes)
    scenario.issue.reopen(by=BOT_LOGIN)
    assert scenario.watch.poll_changes() == [("#1 It crashes", f"reopened by {BOT_LOGIN}")]
    scenario.issue.close(by=BOT_LOGIN)
    assert scenario.watch.poll_changes() == [("#1 It crashes", f"closed as completed by {BOT_LOGIN}")]


def test_a_closing_by_hand_after_our_failed_one_is_told(scenario):
    scenario.hub.drop("PATCH")
    assert scenario.do(**CLOSE).state == "unknown"
    scenario.wait(minutes=3)
    scenario.issue.close(by=BOT_LOGIN)
    assert scenario.watch.poll_changes() == [("#1 It crashes", f"closed as completed by {BOT_LOGIN}")]


def test_our_closing_raises_no_alert_from_another_account_or_a_day_later(scenario):
    scenario.hub.tokens[WRITE_TOKEN].login = "acme-writer"
    assert scenario.do(**CLOSE).state == "done"
    scenario.wait(days=1)
    assert scenario.watch.poll_changes() == []


def test_a_second_executor_does_not_close_what_the_first_closed_after_its_check(scenario, monkeypatch):
    first = scenario.propose(**CLOSE)
    second = scenario.propose(state="completed")
    claim = scenario.executor_client.claim

    def claim_after_the_other(asked):
        if asked.proposal == second.proposal.id:
            scenario.execute(first)
        return claim(asked)

    monkeypatch.setattr(scenario.executor_client, "claim", claim_after_the_other)
    assert scenario.execute(second).cause == "acme/proxy#1 is closed already."
    assert len(scenario.hub.writes) == 1


def test_our_closing_raises_no_alert_through_a_second_connection(scenario):
    gate = scenario.gate
    gate.config = Config(connections={name: scenario.hub.connection() for name in ("github", "triage")})
    gate.store.config = gate.config
    other = GitHubWatcher(scenario.hub, written=lambda since: scenario.written(since, "triage"))
    assert scenario.do(**CLOSE).state == "done"
    assert other.poll_changes() == []

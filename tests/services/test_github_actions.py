"""From a change and a verdict, through the real gate and executor, to the GitHub stand-in."""

from datetime import timedelta

import pytest
from pydantic import ValidationError

from shared.actions.github import Relabel
from shared.changes import Setting, Verdict
from shared.claims import Offer
from shared.config import Config
from shared.contracts import Then
from shared.errors import Problem
from shared.inquiries import Writes
from tests.support.github import BOT, WRITE, Hub
from tests.support.github.watching import Watching
from worker.executor.executing import Executor
from worker.executor.github import base
from worker.services.github import Github

ODD = "area/ui #1? 100% 🐛"
COMMENT, CLOSE = {"text": "Thanks, we will look."}, {"state": "not planned"}
RELABEL = {"add_label": ODD, "remove_label": "triage"}


class Story:
    """An issue has just been opened in a watched repository."""

    def __init__(self, desk, hub):
        self.desk, self.hub, self.proxy = desk, hub, hub.repository("acme/proxy", labels=["Bug", "triage", ODD])
        hub.now = desk.now
        then = Then(action="update", connection="github", target="acme/proxy")
        self.watch = Watching(hub, written=self.written, edits=True, then=then)
        self.issue = self.proxy.open("It crashes", "On start.", labels=["triage"])
        [self.change] = self.watch.poll().changes

    def written(self, since, connection="github"):
        return self.desk.client("worker").writes(Writes(connection=connection, since=since))

    def wait(self, **span):
        self.desk.wait(**span)
        self.hub.wait(**span)

    def spec(self, verb):
        return self.watch.spec.model_copy(update={"then": self.watch.spec.then.model_copy(update={"action": verb})})

    def suggest(self, text=None, **settings):
        given = [Setting(name=name, value=one) for name, value in settings.items() for one in value.split(",")]
        verdict = Verdict(tell=True, reason="It is new.", confidence=1, act=True, text=text or "", settings=given)
        return Github.action(self.spec("update" if text is None else "comment"), self.change, verdict)

    def propose(self, action=None, **suggestion):
        action = action or self.suggest(**suggestion)
        return self.desk.propose(self.desk.watch(**dict(self.spec(action.verb))), action=action)

    def execute(self, card, reconcile=False):
        desk = self.desk
        if not reconcile:
            desk.press(card)
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("GITHUB_READ_TOKEN", raising=False)
            executor = Executor(self.gate, desk.config, desk.settings.public_keys, lambda: desk.now)
            executor.execute(Offer(proposal=card.proposal.id, token=desk.grant(card), reconcile=reconcile))
        return desk.card(card)

    def do(self, **suggestion):
        return self.execute(self.propose(**suggestion))

    def undo(self, card):
        self.desk.deliver()
        self.desk.press(card, verb="undo")
        return next(one for one in self.desk.deliver() if hasattr(one, "proposal") and one.proposal.undoes)


@pytest.fixture
def story(plain_desk, monkeypatch):
    with Hub() as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        plain_desk.config = Config.model_validate({"connections": {"github": hub.connection(only=["acme/*"])}})
        plain_desk.restart()
        with plain_desk.served():
            story = Story(plain_desk, hub)
            story.gate = plain_desk.client("executor")
            yield story


def test_a_comment_is_edited_posted_with_its_marker_and_undone_without_an_alert(story):
    card = story.desk.press(story.propose(**COMMENT), verb="edit", text="Thanks!\r\nWhich version? ")
    assert (card.proposal.effect, card.proposal.action.shown()) == ("message", "Thanks!\nWhich version?")
    assert card.proposal.destination.startswith(f"acme/proxy#1 through {story.hub.url}")
    card = story.execute(card)
    [comment] = story.issue.comments
    assert (card.state, comment.body) == ("done", f"Thanks!\nWhich version?\n\n<!-- watchgate:{card.proposal.id} -->")
    assert story.watch.news() == []
    story.issue.comment("2.1"), story.issue.edit(body="An undo does not mind")
    undo = story.execute(story.undo(card))
    assert (undo.state, undo.proposal.effect, [one.body for one in story.issue.comments]) == (
        "done",
        "deletion",
        ["2.1"],
    )


def test_labels_are_changed_and_put_back_without_an_alert(story):
    card = story.do(**RELABEL)
    assert (card.proposal.effect, card.proposal.action.shown()) == ("record", f"Add label: {ODD}\nRemove label: triage")
    assert (card.state, story.issue.labels, story.watch.news()) == ("done", [ODD], [])
    undo = story.execute(story.undo(card))
    assert (undo.state, undo.can_undo, story.issue.labels, story.watch.news()) == ("done", False, ["triage"], [])


def test_closing_and_reopening_are_undone_without_an_alert(story):
    card, issue = story.do(**CLOSE), story.issue
    assert (card.proposal.action.shown(), issue.reason) == ("State: closed as not planned", "not_planned")
    assert story.watch.news() == []
    assert (story.execute(story.undo(card)).state, issue.state, story.watch.news()) == ("done", "open", [])
    issue.close(reason="duplicate")
    [story.change] = story.watch.poll().changes
    card = story.do(state="open")
    assert issue.state == "open"
    assert (story.execute(story.undo(card)).state, issue.state, issue.reason) == ("done", "closed", "duplicate")


def test_an_issue_that_has_moved_on_is_left_alone(story):
    issue, hub = story.issue, story.hub
    for step, happen, cause in [
        (1, lambda: issue.edit(body="Other"), "was edited after"),
        (1, lambda: issue.edit(title="Other"), "was edited after"),
        (1, lambda: issue.comment("Never mind"), "was commented on after"),
        (0, lambda: issue.comment("In the very same second"), "was commented on after"),
        (1, lambda: issue.comments[0].edit("Do mind"), "was commented on after"),
        (1, lambda: issue.comment("Hi\n\n<!-- watchgate:0123 -->", by="eve"), "was commented on after"),
        (1, lambda: issue.label("Bug"), "was relabelled by carol after"),
        (1, issue.close, "was closed by carol after"),
        (1, lambda: story.proxy.rename("acme/gateway"), "has been renamed or moved"),
    ]:
        card, hub.step = story.propose(**COMMENT), timedelta(seconds=step)
        happen()
        card = story.execute(card)
        assert (card.state, cause in card.cause, hub.writes) == ("not done", True, []), card.cause
        story.change = (story.watch.poll().changes or [story.change])[-1]


def test_our_own_writes_do_not_void_another_card_but_nothing_is_done_twice(story):
    cards = [story.propose(**one) for one in (COMMENT, RELABEL, CLOSE, {"text": "Closed."}, RELABEL, CLOSE)]
    cards = [story.execute(card) for card in cards]
    assert [card.state for card in cards] == ["done"] * 4 + ["not done"] * 2
    assert [card.cause.endswith("already.") for card in cards[4:]] == [True, True]


def test_a_label_that_does_not_exist_is_refused_and_not_created(story):
    card = story.propose(add_label="bug")
    del story.proxy.labels["Bug"]
    assert (story.execute(card).cause, story.hub.writes) == ("acme/proxy has no label “Bug”.", [])


def test_an_edited_comment_is_not_deleted(story):
    undo = story.undo(story.do(**COMMENT))
    story.issue.comments[0].edit(story.issue.comments[0].body.replace("will", "did"))
    assert ("was edited" in story.execute(undo).cause, len(story.issue.comments)) == (True, 1)


def test_the_answer_decides_the_outcome_and_nothing_is_retried_or_followed(story, monkeypatch):
    hub = story.hub
    for status, state in [
        *((one, "not done") for one in (401, 403, 404, 410, 422, 429)),
        *((one, "unknown") for one in (303, 307, 408, 502)),
    ]:
        hub.fail(status, "POST", headers={"Location": f"{hub.url}/repos/acme/proxy/issues/1/comments"})
        assert story.do(**COMMENT).state == state
    monkeypatch.setattr(base, "TIMEOUT", 1)
    hub.hang("POST")
    assert (story.do(**COMMENT).state, len(hub.writes), story.issue.comments) == ("unknown", 11, [])


def test_what_github_forbids_is_not_done_and_says_why(story):
    story.issue.locked = True
    assert story.do(**COMMENT).cause == "GitHub answered 403 (Unable to create comment because issue is locked)."
    story.proxy.archived = True
    assert "was archived" in story.do(**CLOSE).cause
    story.hub.tokens[WRITE].may = {"issues": "read"}
    assert "not accessible" in story.do(**CLOSE).cause
    story.hub.tokens.clear()
    assert "Bad credentials" in story.do(**CLOSE).cause


def test_a_github_that_goes_away_after_the_check_is_not_done(story):
    story.hub.meanwhile("/comments?", lambda: None)  # the check before the claim
    story.hub.meanwhile("/comments?", story.hub.__exit__)
    card = story.do(**COMMENT)
    assert (card.state, card.cause) == ("not done", "GitHub could not be reached.")


@pytest.mark.parametrize(
    ("suggestion", "write", "undoing"),
    [(COMMENT, "POST", "DELETE"), ({"add_label": "bug"}, "POST", "DELETE"), (CLOSE, "PATCH", "PATCH")],
)
def test_a_lost_answer_is_unknown_until_github_shows_it_done(story, suggestion, write, undoing):
    story.hub.drop(write)
    assert story.execute(story.do(**suggestion), reconcile=True).state == "unknown"
    story.hub.drop(write, after_effect=True)
    card = story.do(**suggestion)
    assert (card.state, story.execute(card, reconcile=True).state) == ("unknown", "done")
    story.hub.drop(undoing, after_effect=True)
    undo = story.execute(story.undo(card))
    assert (undo.state, story.execute(undo, reconcile=True).state, len(story.hub.writes)) == ("unknown", "done", 3)
    assert (story.issue.comments, story.issue.labels, story.issue.state) == ([], ["triage"], "open")


def test_what_someone_else_did_proves_nothing(story):
    story.hub.drop("POST"), story.hub.drop("PATCH")
    cards = [story.do(**COMMENT), story.do(**CLOSE)]
    story.issue.comment(f"Hi\n\n<!-- watchgate:{cards[0].proposal.id} -->", by="eve"), story.issue.close()
    assert [story.execute(card, reconcile=True).state for card in cards] == ["unknown", "unknown"]


def test_labels_changed_by_half_are_unknown(story):
    story.hub.slow_down(on="DELETE")
    card = story.execute(story.do(**RELABEL), reconcile=True)
    assert (card.state, card.cause.startswith("Only a part"), story.issue.labels) == ("unknown", True, ["triage", ODD])


def test_the_model_is_offered_the_labels_and_what_it_invents_is_discarded(story):
    assert Github.offer(story.spec("update"), lambda: story.watch.items).endswith(f'["Bug", "triage", "{ODD}"]')
    assert "Markdown" in Github.offer(story.spec("comment"), list)
    action = story.suggest(add_label="BUG,bug,urgent,triage", remove_label="Bug", assignee="eve", state="done")
    assert (action.add, action.remove) == (("Bug",), ())
    for empty in [{"text": " \n"}, {}, {"add_label": "urgent"}, {"state": "open"}, {"number": "2"}]:
        assert story.suggest(**empty) is None
    assert story.suggest(state="completed", number="2", repository="acme/other").issue == "acme/proxy#1"


def test_no_parameter_can_alter_the_path_and_the_gate_holds_to_the_mandate(story):
    good = story.suggest(**RELABEL).model_dump()
    for wrong in [
        *({"repository": one} for one in ("acme/..", "../user", "acme/a/b", "acme/a?", "acme/%2e", "acme/a\n")),
        *({"number": one} for one in ("1", "1/../2", 0, True)),
        *({"remove": [one]} for one in ("..", ".", "", "a\nAdd label: b", ODD)),
    ]:
        with pytest.raises(ValidationError):
            Relabel(**good | wrong)
    mandate = story.desk.watch(**dict(story.spec("update")))
    undo = Relabel(**good).compensation("1")
    for action in (Relabel(**good | {"repository": "acme/other"}), story.suggest(**COMMENT), undo):
        assert "outside this watch's mandate" in story.desk.draft(mandate, action=action).cause
    with pytest.raises(AssertionError, match="limit of 24,000 characters"):
        story.propose(text="x" * 24_001)
    story.desk.config = Config(connections={"github": story.hub.connection(write_token_env=None)})
    story.desk.restart()
    with pytest.raises(Problem, match="names no write_token_env"):
        story.desk.watch(**dict(story.spec("comment")))


def test_a_comment_by_hand_from_our_account_counts_as_anyones(story):
    card = story.propose(**COMMENT)
    story.issue.comment("I will take this", by=BOT)
    assert "was commented on" in story.execute(card).cause


def test_a_label_by_hand_from_our_account_stops_an_action(story):
    card = story.propose(**COMMENT)
    story.issue.label("Bug", by=BOT)
    assert f"was relabelled by {BOT}" in story.execute(card).cause


@pytest.mark.parametrize("minutes", [0, 3])
def test_a_persons_repeat_of_our_closing_is_told(story, minutes):
    story.do(**CLOSE)
    assert story.watch.news() == []
    story.wait(minutes=minutes)
    story.issue.reopen(by=BOT)
    assert story.watch.news() == [("#1 It crashes", f"reopened by {BOT}")]
    story.issue.close(by=BOT)
    assert story.watch.news() == [("#1 It crashes", f"closed as completed by {BOT}")]


def test_a_closing_by_hand_after_our_failed_one_is_told(story):
    story.hub.drop("PATCH")
    assert story.do(**CLOSE).state == "unknown"
    story.wait(minutes=3)
    story.issue.close(by=BOT)
    assert story.watch.news() == [("#1 It crashes", f"closed as completed by {BOT}")]


def test_our_closing_raises_no_alert_from_another_account_or_a_day_later(story):
    story.hub.tokens[WRITE].login = "acme-writer"
    assert story.do(**CLOSE).state == "done"
    story.wait(days=1)
    assert story.watch.news() == []


def test_a_second_executor_does_not_close_what_the_first_closed_after_its_check(story, monkeypatch):
    first, second = story.propose(**CLOSE), story.propose(state="completed")
    claim = story.gate.claim

    def claim_after_the_other(asked):
        if asked.proposal == second.proposal.id:
            story.execute(first)
        return claim(asked)

    monkeypatch.setattr(story.gate, "claim", claim_after_the_other)
    assert story.execute(second).cause == "acme/proxy#1 is closed already."
    assert len(story.hub.writes) == 1


def test_our_closing_raises_no_alert_through_a_second_connection(story):
    desk = story.desk
    desk.config = Config(connections={name: story.hub.connection() for name in ("github", "triage")})
    desk.gate.config = desk.config
    other = Watching(story.hub, written=lambda since: story.written(since, "triage"))
    assert story.do(**CLOSE).state == "done"
    assert other.news() == []

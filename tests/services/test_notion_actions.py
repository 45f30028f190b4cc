"""From a model's verdict through the real gate and executor to the stand-in, and back."""

from contextlib import closing

import pytest

from gate import claims, inquiries
from shared.actions.notion import Comment
from shared.changes import Setting, Verdict
from shared.claims import Offer
from shared.config import Config
from shared.contracts import Then
from shared.errors import Problem
from shared.inquiries import Writes
from shared.notion.cells import Cell
from tests.support.desk import APPROVER
from tests.support.notion import TASKS
from tests.support.notion.watching import Watching, moves, workspace
from worker.executor.executing import Executor
from worker.executor.notion import base
from worker.failures import Unreadable
from worker.polling import Poller
from worker.services.notion import Notion

SET, APPEND, TRASH = {"Stage": "shipped"}, {"text": "Sent.\nTwice."}, {"@do": "trash"}
CREATE, COMMENT = {"@do": "create", "Name": "Follow up", "text": "Why"}, {"verb": "comment", "text": "On it"}


class Office:
    """A card that Ann has just tagged, and a watch that saw her do it."""

    def __init__(self, desk, notion):
        self.desk, self.notion, self.asked = desk, notion, 0
        self.board = notion.board(columns=TASKS | {"Paid": "checkbox", "Link": "url", "Age": "formula"})
        self.card = self.board.add("Invoice export", Stage="Doing", Owner=[notion.ann], Notes="First")
        self.board.add("Other", Owner=[notion.bob])
        self.watch = self.watching(self.board)
        self.card.edit(Tags=["bot"])
        [self.change] = self.watch.poll().changes

    def watching(self, thing, **spec):
        return Watching(self.notion, thing, then=Then(action="update", connection="notion", target=thing.hex), **spec)

    def spec(self, verb):
        return self.watch.spec.model_copy(update={"then": self.watch.spec.then.model_copy(update={"action": verb})})

    def suggest(self, asked):
        settings = [Setting(name=name, value=value) for name, value in asked.items() if name not in ("verb", "text")]
        verdict = Verdict(tell=True, reason="", confidence=1, act=True, text=asked.get("text", ""), settings=settings)
        return Notion.action(self.spec(asked.get("verb", "update")), self.change, verdict)

    def draft(self, action):
        mandate = self.desk.watch(**dict(self.spec(action.verb or "update")))
        return self.desk.draft(mandate, action=action)

    def propose(self, asked):
        answer = self.draft(self.suggest(asked) if isinstance(asked, dict) else asked)
        assert answer.outcome == "proposed", answer
        return self.desk.card(answer.proposal)

    def execute(self, card, reconcile=False):
        desk = self.desk
        executor = Executor(self.gate, desk.config, desk.settings.public_keys, lambda: desk.now)
        executor.execute(Offer(proposal=card.proposal.id, token=desk.grant(card), reconcile=reconcile))
        return desk.card(card)

    def approve(self, card):
        return self.execute(self.desk.press(card))

    def do(self, asked):
        return self.approve(self.propose(asked))

    def undo(self, card):
        self.desk.press(card, verb="undo")
        with self.desk.gate.read() as tx:
            follower = tx.proposal(card.proposal.id).follower
        return self.approve(self.desk.card(follower))

    def written(self, since):
        self.asked += 1
        with self.desk.gate.read() as tx:
            return inquiries.writes(tx, Writes(connection="notion", since=since))

    def state(self):
        return [([card[one.name] for one in card.columns], card.body, card.comments) for card in self.board.cards]


class Direct:
    """The executor's two calls, made on the gate itself."""

    def __init__(self, desk):
        self.desk = desk

    def claim(self, claim):
        return claims.claim(self.desk.gate, claim)

    def report(self, report):
        with self.desk.gate.write() as tx:
            claims.report(tx, report)


@pytest.fixture
def office(plain_desk, monkeypatch):
    with workspace(monkeypatch, lambda: plain_desk.now) as notion:
        plain_desk.config = Config(connections={"notion": notion.connection(approvers=[APPROVER])})
        plain_desk.restart()
        office = Office(plain_desk, notion)
        office.gate = Direct(plain_desk)
        yield office


def test_properties_are_set_as_shown_and_undone(office):
    before, card = office.state(), office.card
    asked = {"name": "Export", "stage": "blocked", "Tags": "bot, Billing", "Owner": "bob", "Points": "2.50"}
    asked |= {"Due": "2027-03-01 to 2027-03-02T10:00+01:00", "Notes": "", "Paid": "true", "Link": "https://a.example"}
    with office.desk.served():
        office.gate = office.desk.client("executor")
        done = office.do(asked)
        assert done.proposal.action.shown().splitlines() == [
            'Page "Invoice export"',
            'Name: "Invoice export" → "Export"',
            'Stage: "Doing" → "Blocked 🚧"',
            'Tags: "bot" → "bot", "billing"',
            'Owner: "Ann" → "Bob"',
            'Points: empty → "2.5"',
            'Due: empty → "2027-03-01 to 2027-03-02 10:00+01:00"',
            'Notes: "First" → empty',
            'Paid: "No" → "Yes"',
            'Link: empty → "https://a.example"',
        ]
        assert (done.state, done.proposal.effect, card.hex in done.proposal.destination) == ("done", "record", True)
        assert [card[name] for name in ("Name", "Stage", "Tags", "Owner", "Points", "Due", "Notes", "Paid")] == [
            *("Export", "Blocked 🚧", ["bot", "billing"], [office.notion.bob], 2.5),
            *(("2027-03-01", "2027-03-02T10:00:00.000+01:00"), "", True),
        ]
        assert office.undo(done).state == "done"
    card.edit(Paid=card["Paid"] or None)
    assert office.state() == before


def test_an_edited_comment_is_sent_whole_and_has_no_undo(office):
    text = "🚧" * 1500 + "\n**as typed**"
    done = office.approve(office.desk.press(office.propose(COMMENT), verb="edit", text=text))
    assert (done.state, done.proposal.effect, done.can_undo, office.card.comments) == ("done", "message", False, [text])


def test_append_create_and_trash_are_done_and_undone(office):
    before = office.state()
    appended = office.do(APPEND)
    assert office.card.body == ["Sent.\nTwice."]
    assert (office.undo(appended).proposal.effect, office.state()) == ("deletion", before)
    created = office.do(CREATE | {"Priority": "high"})
    new = office.board.cards[-1]
    assert created.proposal.action.shown() == 'New page in "Team Tasks"\nName: "Follow up"\nPriority: "High"\n\nWhy'
    assert (new["Name"], new["Priority"], new.body) == ("Follow up", "High", ["Why"])
    assert (office.undo(created).state, office.state()) == ("done", before)
    trashed = office.do(TRASH)
    assert (trashed.proposal.effect, office.card.in_trash) == ("deletion", True)
    assert (office.undo(trashed).state, office.state()) == ("done", before)


def test_a_card_edited_in_the_same_minute_is_left_alone_but_a_new_timestamp_is_no_edit(office):
    waiting = [office.propose(asked) for asked in (SET, APPEND, TRASH, COMMENT)]
    office.card.edit(Priority="High")
    for after in map(office.approve, waiting):
        assert (after.state, "has changed since" in after.cause, office.notion.writes) == ("not done", True, [])
    office.notion.wait(minutes=2)
    office.card.edit(Priority=None, Age="older")
    assert office.do(SET).state == "done"


@pytest.mark.parametrize(
    ("asked", "work"),
    [
        (SET, lambda office: office.card.edit(Stage="Blocked 🚧")),
        (APPEND, lambda office: office.card.children[0].edit("Sent once.")),
        (APPEND, lambda office: office.card.children[0].write("A note under it")),
        (CREATE, lambda office: office.board.cards[-1].edit(Points=3)),
        (CREATE, lambda office: office.board.cards[-1].write("More")),
    ],
)
def test_an_undo_takes_no_persons_work_with_it(office, asked, work):
    done = office.do(asked)
    work(office)
    assert (office.undo(done).state, len(office.notion.writes)) == ("not done", 1)


def test_a_worker_that_lies_about_names_or_places_gets_nothing_written(office):
    notion, board = office.notion, office.board
    foreign = notion.board()
    twin = foreign.add("Invoice export")
    honest, owner, create = office.suggest(SET), office.suggest({"Owner": "Bob"}), office.suggest(CREATE)
    blocked = board.column("Stage").option("Blocked 🚧")

    def edit(action, **changed):
        return action.model_copy(update={"edits": (action.edits[0].model_copy(update=changed),)})

    for cause, action in [
        ("not in the board", honest.model_copy(update={"page": twin.hex})),
        ("not in the board", create.model_copy(update={"source": foreign.children[0].hex})),
        ("title is not", honest.model_copy(update={"title": "Something harmless"})),
        ("name is not", create.model_copy(update={"source_name": "Sandbox"})),
        ("column “Mood”", edit(honest, name="Mood")),
        ("does not hold", edit(honest, old=Cell())),
        ("no option “Shipped”", edit(honest, new=Cell(names=("Shipped",), ids=(blocked,)))),
        ("no option “Gold”", edit(honest, new=Cell(names=("Gold",), ids=("new",)))),
        ("is not “Bob”", edit(owner, new=Cell(names=("Bob",), ids=(notion.ann.id,)))),
    ]:
        after = office.do(action)
        assert (after.state, cause in after.cause) == ("not done", True), after.cause
    for cause, action in [
        ("outside this watch's mandate", honest.model_copy(update={"board": foreign.hex})),
        ("outside this watch's mandate", honest.compensation(honest.digest)),
        ("set twice", honest.model_copy(update={"edits": honest.edits * 2})),
        ("cannot be set", edit(owner, new=Cell(names=("Bob",), ids=(notion.bob.id, notion.ann.id)))),
        ("limit of 24,000 characters", office.suggest({"text": "x" * 24_000})),
    ]:
        assert cause in str(office.draft(action))
    assert notion.writes == []


def test_a_value_cannot_pass_for_another_column_or_hide_a_character(office):
    shown = office.suggest({"Notes": 'a"\nStage: "Doing\u202e'}).shown()
    assert shown.splitlines()[1:] == [r'Notes: "First" → "a\"\nStage: \"Doing\u202e"']


def test_inventions_are_discarded(office):
    invented = [{"Mood": "good"}, {"Stage": "Gold"}, {"Stage": ""}, {"Stage": "Doing, Shipped"}, {"Tags": "bot, new"}]
    invented += [{"Owner": "Eve"}, {"Points": "nan"}, {"Due": "Friday"}, {"Age": "3"}, {"Paid": "maybe"}]
    invented += [{"Stage": "Doing"}, {}, {"text": " "}, {"@do": "merge", "text": "x"}, {"@do": "create", "Points": "1"}]
    assert [asked for asked in invented if office.suggest(asked)] == []
    action = office.suggest(SET | {"Mood": "good", "page": "f" * 32})
    assert ([edit.name for edit in action.edits], action.page) == (["Stage"], office.card.hex)
    assert isinstance(office.suggest(COMMENT | TRASH), Comment)
    office.card.trash()
    [office.change] = office.watch.poll().changes
    assert office.suggest(COMMENT) is None


def test_the_model_is_told_the_columns_that_it_can_set(office):
    offer = Notion.offer(office.watch.spec, office.watch.seen)
    assert '- "Stage": one of "Not started", "Doing", "Blocked 🚧", "Shipped"' in offer
    assert [word in offer for word in ('"Bob"', "@do = trash", '"Age"', '"Edited"')] == [True, True, False, False]
    page = office.watching(office.card)
    assert "@do" not in Notion.offer(page.spec, page.seen)


def test_the_answer_decides_the_outcome_and_nothing_is_retried(office, monkeypatch):
    notion = office.notion
    outcomes = dict.fromkeys([400, 409, 429], "not done") | dict.fromkeys([302, 303, 503, 529], "unknown")
    for status, outcome in outcomes.items():
        notion.fail(status, "PATCH")
        assert office.do(SET).state == outcome
    monkeypatch.setattr(base, "TIMEOUT", 0.5)
    notion.hang("PATCH", after=False)
    assert (office.do(SET).state, len(notion.writes), office.card["Stage"]) == ("unknown", 8, "Doing")


def test_a_writer_without_access_is_not_done_and_told_why(office):
    office.notion.writer.capabilities -= {"update"}
    assert "403: Insufficient permissions" in office.do(SET).cause
    office.notion.writer.shared.clear()
    after = office.do(SET)
    assert (after.state, "not shared with the integration that writes" in after.cause) == ("not done", True)


@pytest.mark.parametrize(
    ("asked", "write", "undo"),
    [
        (COMMENT, "POST /v1/comments", None),
        (SET, "PATCH", "PATCH"),
        (APPEND, "PATCH", "DELETE"),
        (CREATE, "POST /v1/pages", "PATCH"),
        (TRASH, "PATCH", "PATCH"),
    ],
)
def test_a_lost_answer_is_unknown_until_the_write_is_found(office, asked, write, undo):
    notion, before = office.notion, office.state()
    notion.drop(write, after=False)
    assert office.execute(office.do(asked), reconcile=True).state == "unknown"
    notion.drop(write)
    lost = office.do(asked)
    assert (lost.state, office.state() != before) == ("unknown", True)
    assert (office.execute(lost, reconcile=True).state, len(notion.writes)) == ("done", 2)
    if undo:
        notion.drop(undo)
        lost = office.undo(lost)
        assert (lost.state, office.execute(lost, reconcile=True).state, office.state()) == ("unknown", "done", before)


def test_the_same_change_by_a_person_or_from_earlier_proves_nothing(office):
    office.do(COMMENT)
    office.desk.wait(minutes=2)
    for write in ("POST /v1/comments", "PATCH"):
        office.notion.drop(write, after=False)
    lost = [office.do(COMMENT), office.do(SET)]
    office.card.edit(Stage="Shipped")
    assert [office.execute(card, reconcile=True).state for card in lost] == ["unknown", "unknown"]


def test_own_writes_and_their_undoing_raise_no_alert_but_other_tools_do(office):
    watches = [Watching(office.notion, thing, written=office.written) for thing in (office.board, office.card)]
    assert ([watch.told() for watch in watches], office.asked) == ([[], []], 0)
    for asked in (SET, APPEND, CREATE, TRASH):
        office.desk.wait(minutes=5)
        done = office.do(asked)
        readable = watches[:1] if asked is TRASH else watches
        assert [line for watch in readable for line in watch.told()] == []
        office.desk.wait(minutes=5)
        assert (office.undo(done).state, [watch.told() for watch in watches]) == ("done", [[], []])
    office.card.edit(Stage="Shipped", by=office.notion.user("Zapier", "ntn_other"))
    assert [len(watch.told()) for watch in watches] == [1, 1]


def test_a_persons_edit_in_the_minute_after_ours_is_told(office):
    watch = Watching(office.notion, office.board, written=office.written)
    office.do(SET)
    office.card.edit(Points=3)
    assert watch.told() == ["Invoice export: Points: empty → 3, owner Ann"]
    office.watch.poll()
    office.card.edit(Points=4)
    [office.change] = office.watch.poll().changes
    office.do(CREATE)
    office.board.cards[-1].edit(Points=1)
    assert "Follow up: Stage: Not started; Points: 1" in watch.told()


def test_a_slower_watch_sees_the_edit_that_led_to_our_write(office):
    slow = Watching(office.notion, office.board, written=office.written, condition=moves("blocked"))
    office.card.edit(Stage="Blocked 🚧")
    [office.change] = office.watch.poll().changes
    assert office.do({"Priority": "High"}).state == "done"
    assert slow.told() == ["Invoice export: Stage: Doing → Blocked 🚧, owner Ann"]


def test_what_we_did_not_write_or_wrote_long_ago_hides_no_edit(office):
    office.notion.drop("PATCH", after=False)
    unknown = office.do(SET)
    office.desk.wait(hours=1)
    watch = Watching(office.notion, office.board, written=office.written)
    office.desk.press(unknown, verb="happened")
    office.notion.fail(400, "PATCH")
    assert office.do(SET).state == "not done"
    office.card.edit(Stage="Shipped")
    assert watch.told() == ["Invoice export: Stage: Doing → Shipped, owner Ann"]


def test_a_gate_that_is_away_fails_only_a_check_that_found_a_change(office, rounds):
    watch = Watching(office.notion, office.board)
    with office.desk.served():
        gate = office.desk.client("worker")
    with closing(Poller(rounds.db, "notion", office.desk.config.connections["notion"], gate)) as poller:
        assert poller.poll(watch.spec, watch.position, watch.seen).result().changes == []
        office.card.edit(Points=3)
        with pytest.raises(Unreadable, match="the gate does not answer"):
            poller.poll(watch.spec, watch.position, watch.seen).result()


def test_a_watched_page_can_be_written_to_but_not_trashed(office):
    page = office.notion.page("Handbook")
    office.watch = office.watching(page)
    page.write("Lunch is at noon")
    [office.change] = office.watch.poll().changes
    assert (office.suggest(TRASH), office.do(APPEND).state, page.body[1]) == (None, "done", "Sent.\nTwice.")
    with pytest.raises(Problem, match="cannot be edited"):
        office.suggest({"title": "Manual"}).edited("x")

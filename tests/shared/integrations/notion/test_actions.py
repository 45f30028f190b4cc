"""Notion actions, from the model's verdict through the real gate and executor to the stand-in."""

from contextlib import closing

import pytest

from gate import claims, queries
from shared.config import Config
from shared.errors import UserError
from shared.integrations.notion import writer
from shared.integrations.notion.actions import NotionComment
from shared.integrations.notion.properties import Cell
from shared.integrations.notion.reader import NotionReader
from shared.protocol.claims import GrantOffer
from shared.protocol.queries import WritesQuery
from shared.reading.changes import Setting, Verdict
from shared.reading.errors import SourceError
from shared.watches import AllowedAction
from tests.support.gate import APPROVER
from tests.support.notion.watcher import NotionWatcher, moves_condition, running_notion
from tests.support.notion.workspace import TASK_COLUMNS
from worker.checks.fetch import ConnectionPoller
from worker.executor.execute import Executor

pytestmark = pytest.mark.slow_after_first_case

SET = {"Stage": "shipped"}
APPEND = {"text": "Sent.\nTwice."}
TRASH = {"@do": "trash"}
CREATE = {"@do": "create", "Name": "Follow up", "text": "Why"}
COMMENT = {"verb": "comment", "text": "On it"}


class NotionScenario:
    """A row that Ann has just tagged, and a watch that saw the change."""

    def __init__(self, gate, notion):
        self.gate = gate
        self.executor_client = DirectGateClient(gate)
        self.notion = notion
        self.write_queries = 0
        self.board = notion.board(columns=TASK_COLUMNS | {"Paid": "checkbox", "Link": "url", "Age": "formula"})
        self.row = self.board.add("Invoice export", Stage="Doing", Owner=[notion.ann], Notes="First")
        self.board.add("Other", Owner=[notion.bob])
        self.watch = self.watching(self.board)
        self.row.edit(Tags=["bot"])
        [self.change] = self.watch.poll().changes

    def watching(self, target, **spec):
        return NotionWatcher(
            self.notion, target, then=AllowedAction(action="update", connection="notion", target=target.hex), **spec
        )

    def spec(self, verb):
        return self.watch.spec.model_copy(update={"then": self.watch.spec.then.model_copy(update={"action": verb})})

    def suggest(self, suggestion):
        settings = [
            Setting(name=name, value=value) for name, value in suggestion.items() if name not in ("verb", "text")
        ]
        verdict = Verdict(
            tell=True, reason="", confidence=1, act=True, text=suggestion.get("text", ""), settings=settings
        )
        return NotionReader.build_action(self.spec(suggestion.get("verb", "update")), self.change, verdict)

    def draft(self, action):
        mandate = self.gate.watch(**dict(self.spec(action.verb or "update")))
        return self.gate.submit_draft(mandate, action=action)

    def propose(self, suggestion):
        response = self.draft(self.suggest(suggestion) if isinstance(suggestion, dict) else suggestion)
        assert response.outcome == "proposed", response
        return self.gate.card(response.proposal)

    def execute(self, card, reconcile=False):
        gate = self.gate
        executor = Executor(self.executor_client, gate.config, gate.settings.public_keys_path, lambda: gate.now)
        executor.execute(GrantOffer(proposal=card.proposal.id, token=gate.grant(card), reconcile=reconcile))
        return gate.card(card)

    def approve(self, card):
        return self.execute(self.gate.press(card))

    def do(self, suggestion):
        return self.approve(self.propose(suggestion))

    def undo(self, card):
        self.gate.press(card, verb="undo")
        with self.gate.store.read() as tx:
            follower = tx.proposal(card.proposal.id).follower
        return self.approve(self.gate.card(follower))

    def written(self, since):
        self.write_queries += 1
        with self.gate.store.read() as tx:
            return queries.recent_writes(tx, WritesQuery(connection="notion", since=since))

    def state(self):
        return [([row[column.name] for column in row.columns], row.body, row.comments) for row in self.board.pages]


class DirectGateClient:
    """The executor's gate client, calling the gate's functions directly."""

    def __init__(self, gate):
        self.gate = gate

    def claim(self, claim):
        return claims.claim_grant(self.gate.store, claim)

    def report_result(self, report):
        with self.gate.store.write() as tx:
            claims.record_report(tx, report)


@pytest.fixture
def scenario(sqlite_gate, monkeypatch):
    with running_notion(monkeypatch, lambda: sqlite_gate.now) as notion:
        sqlite_gate.config = Config(connections={"notion": notion.connection(approvers=[APPROVER])})
        sqlite_gate.restart()
        yield NotionScenario(sqlite_gate, notion)


def test_properties_are_set_as_shown_and_undone(scenario):
    before = scenario.state()
    row = scenario.row
    suggestion = {"name": "Export", "stage": "blocked", "Tags": "bot, Billing", "Owner": "bob", "Points": "2.50"}
    suggestion |= {
        "Due": "2027-03-01 to 2027-03-02T10:00+01:00",
        "Notes": "",
        "Paid": "true",
        "Link": "https://a.example",
    }
    with scenario.gate.serving():
        scenario.executor_client = scenario.gate.client("executor")
        done = scenario.do(suggestion)
        assert done.proposal.action.display_text().splitlines() == [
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
        assert done.state == "done"
        assert done.proposal.effect == "record"
        assert row.hex in done.proposal.destination
        assert row["Name"] == "Export"
        assert row["Stage"] == "Blocked 🚧"
        assert row["Tags"] == ["bot", "billing"]
        assert row["Owner"] == [scenario.notion.bob]
        assert row["Points"] == 2.5
        assert row["Due"] == ("2027-03-01", "2027-03-02T10:00:00.000+01:00")
        assert row["Notes"] == ""
        assert row["Paid"] is True
        assert scenario.undo(done).state == "done"
    row.edit(Paid=row["Paid"] or None)
    assert scenario.state() == before


def test_an_edited_comment_is_sent_whole_and_has_no_undo(scenario):
    text = "🚧" * 1500 + "\n**as typed**"
    done = scenario.approve(scenario.gate.press(scenario.propose(COMMENT), verb="edit", text=text))
    assert done.state == "done"
    assert done.proposal.effect == "message"
    assert done.can_undo is False
    assert scenario.row.comments == [text]


def test_append_create_and_trash_are_done_and_undone(scenario):
    before = scenario.state()
    appended = scenario.do(APPEND)
    assert scenario.row.body == ["Sent.\nTwice."]
    assert scenario.undo(appended).proposal.effect == "deletion"
    assert scenario.state() == before
    created = scenario.do(CREATE | {"Priority": "high"})
    new = scenario.board.pages[-1]
    assert (
        created.proposal.action.display_text() == 'New page in "Team Tasks"\nName: "Follow up"\nPriority: "High"\n\nWhy'
    )
    assert new["Name"] == "Follow up"
    assert new["Priority"] == "High"
    assert new.body == ["Why"]
    assert scenario.undo(created).state == "done"
    assert scenario.state() == before
    trashed = scenario.do(TRASH)
    assert trashed.proposal.effect == "deletion"
    assert scenario.row.in_trash is True
    assert scenario.undo(trashed).state == "done"
    assert scenario.state() == before


def test_row_edited_in_the_same_minute_is_left_alone_but_a_new_timestamp_is_not_an_edit(scenario):
    waiting = [scenario.propose(suggestion) for suggestion in (SET, APPEND, TRASH, COMMENT)]
    scenario.row.edit(Priority="High")
    for after in map(scenario.approve, waiting):
        assert after.state == "not done"
        assert "has changed since" in after.cause
        assert scenario.notion.writes == []
    scenario.notion.wait(minutes=2)
    scenario.row.edit(Priority=None, Age="older")
    assert scenario.do(SET).state == "done"


@pytest.mark.parametrize(
    ("suggestion", "work"),
    [
        (SET, lambda scenario: scenario.row.edit(Stage="Blocked 🚧")),
        (APPEND, lambda scenario: scenario.row.children[0].edit("Sent once.")),
        (APPEND, lambda scenario: scenario.row.children[0].write("A note under it")),
        (CREATE, lambda scenario: scenario.board.pages[-1].edit(Points=3)),
        (CREATE, lambda scenario: scenario.board.pages[-1].write("More")),
    ],
)
def test_undo_never_discards_a_persons_work(scenario, suggestion, work):
    done = scenario.do(suggestion)
    work(scenario)
    assert scenario.undo(done).state == "not done"
    assert len(scenario.notion.writes) == 1


def test_a_worker_that_lies_about_names_or_places_gets_nothing_written(scenario):
    notion = scenario.notion
    board = scenario.board
    foreign = notion.board()
    twin = foreign.add("Invoice export")
    honest = scenario.suggest(SET)
    owner = scenario.suggest({"Owner": "Bob"})
    create = scenario.suggest(CREATE)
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
        after = scenario.do(action)
        assert after.state == "not done", after.cause
        assert cause in after.cause, after.cause
    for cause, action in [
        ("outside this watch's mandate", honest.model_copy(update={"board": foreign.hex})),
        ("outside this watch's mandate", honest.undo_action(honest.digest)),
        ("set twice", honest.model_copy(update={"edits": honest.edits * 2})),
        ("cannot be set", edit(owner, new=Cell(names=("Bob",), ids=(notion.bob.id, notion.ann.id)))),
        ("limit of 24,000 characters", scenario.suggest({"text": "x" * 24_000})),
    ]:
        assert cause in str(scenario.draft(action))
    assert notion.writes == []


def test_a_value_cannot_pass_for_another_column_or_hide_a_character(scenario):
    shown = scenario.suggest({"Notes": 'a"\nStage: "Doing\u202e'}).display_text()
    assert shown.splitlines()[1:] == [r'Notes: "First" → "a\"\nStage: \"Doing\u202e"']


def test_invalid_suggestions_are_discarded(scenario):
    invented = [{"Mood": "good"}, {"Stage": "Gold"}, {"Stage": ""}, {"Stage": "Doing, Shipped"}, {"Tags": "bot, new"}]
    invented += [{"Owner": "Eve"}, {"Points": "nan"}, {"Due": "Friday"}, {"Age": "3"}, {"Paid": "maybe"}]
    invented += [{"Stage": "Doing"}, {}, {"text": " "}, {"@do": "merge", "text": "x"}, {"@do": "create", "Points": "1"}]
    assert [suggestion for suggestion in invented if scenario.suggest(suggestion)] == []
    action = scenario.suggest(SET | {"Mood": "good", "page": "f" * 32})
    assert [edit.name for edit in action.edits] == ["Stage"]
    assert action.page == scenario.row.hex
    assert isinstance(scenario.suggest(COMMENT | TRASH), NotionComment)
    scenario.row.trash()
    [scenario.change] = scenario.watch.poll().changes
    assert scenario.suggest(COMMENT) is None


def test_prompt_lists_the_columns_that_the_model_can_set(scenario):
    prompt = NotionReader.action_prompt(scenario.watch.spec, scenario.watch.load_items)
    assert '- "Stage": one of "Not started", "Doing", "Blocked 🚧", "Shipped"' in prompt
    assert '"Bob"' in prompt
    assert "@do = trash" in prompt
    assert '"Age"' not in prompt
    assert '"Edited"' not in prompt
    page = scenario.watching(scenario.row)
    assert "@do" not in NotionReader.action_prompt(page.spec, page.load_items)


def test_response_decides_the_outcome_and_nothing_is_retried(scenario, monkeypatch):
    notion = scenario.notion
    outcomes = dict.fromkeys([400, 409, 429], "not done") | dict.fromkeys([302, 303, 503, 529], "unknown")
    for status, outcome in outcomes.items():
        notion.fail(status, "PATCH")
        assert scenario.do(SET).state == outcome
    monkeypatch.setattr(writer, "ACTION_TIMEOUT", 0.5)
    notion.hang("PATCH", after=False)
    assert scenario.do(SET).state == "unknown"
    assert len(notion.writes) == 8
    assert scenario.row["Stage"] == "Doing"


def test_write_without_access_is_not_done_and_gives_the_cause(scenario):
    scenario.notion.writer.capabilities -= {"update"}
    assert "403: Insufficient permissions" in scenario.do(SET).cause
    scenario.notion.writer.shared.clear()
    after = scenario.do(SET)
    assert after.state == "not done"
    assert "not shared with the integration that writes" in after.cause


@pytest.mark.parametrize(
    ("suggestion", "write", "undo"),
    [
        (COMMENT, "POST /v1/comments", None),
        (SET, "PATCH", "PATCH"),
        (APPEND, "PATCH", "DELETE"),
        (CREATE, "POST /v1/pages", "PATCH"),
        (TRASH, "PATCH", "PATCH"),
    ],
)
def test_lost_response_is_unknown_until_the_write_is_found(scenario, suggestion, write, undo):
    notion = scenario.notion
    before = scenario.state()
    notion.drop(write, after=False)
    assert scenario.execute(scenario.do(suggestion), reconcile=True).state == "unknown"
    notion.drop(write)
    lost = scenario.do(suggestion)
    assert lost.state == "unknown"
    assert scenario.state() != before
    assert scenario.execute(lost, reconcile=True).state == "done"
    assert len(notion.writes) == 2
    if undo:
        notion.drop(undo)
        lost = scenario.undo(lost)
        assert lost.state == "unknown"
        assert scenario.execute(lost, reconcile=True).state == "done"
        assert scenario.state() == before


def test_same_change_by_a_person_or_an_earlier_action_is_not_taken_for_ours(scenario):
    scenario.do(COMMENT)
    scenario.gate.wait(minutes=2)
    for write in ("POST /v1/comments", "PATCH"):
        scenario.notion.drop(write, after=False)
    lost = [scenario.do(COMMENT), scenario.do(SET)]
    scenario.row.edit(Stage="Shipped")
    assert [scenario.execute(card, reconcile=True).state for card in lost] == ["unknown", "unknown"]


def test_own_writes_and_their_undoing_raise_no_alert_but_other_tools_do(scenario):
    watches = [
        NotionWatcher(scenario.notion, target, written=scenario.written) for target in (scenario.board, scenario.row)
    ]
    assert [watch.poll_changes() for watch in watches] == [[], []]
    assert scenario.write_queries == 0
    for suggestion in (SET, APPEND, CREATE, TRASH):
        scenario.gate.wait(minutes=5)
        done = scenario.do(suggestion)
        readable = watches[:1] if suggestion is TRASH else watches
        assert [line for watch in readable for line in watch.poll_changes()] == []
        scenario.gate.wait(minutes=5)
        assert scenario.undo(done).state == "done"
        assert [watch.poll_changes() for watch in watches] == [[], []]
    scenario.row.edit(Stage="Shipped", by=scenario.notion.user("Zapier", "ntn_other"))
    assert [len(watch.poll_changes()) for watch in watches] == [1, 1]


def test_persons_edit_in_the_minute_after_ours_is_reported(scenario):
    watch = NotionWatcher(scenario.notion, scenario.board, written=scenario.written)
    scenario.do(SET)
    scenario.row.edit(Points=3)
    assert watch.poll_changes() == ["Invoice export: Points: empty → 3, owner Ann"]
    scenario.watch.poll()
    scenario.row.edit(Points=4)
    [scenario.change] = scenario.watch.poll().changes
    scenario.do(CREATE)
    scenario.board.pages[-1].edit(Points=1)
    assert "Follow up: Stage: Not started; Points: 1" in watch.poll_changes()


def test_a_slower_watch_sees_the_edit_that_led_to_our_write(scenario):
    slow = NotionWatcher(
        scenario.notion, scenario.board, written=scenario.written, condition=moves_condition("blocked")
    )
    scenario.row.edit(Stage="Blocked 🚧")
    [scenario.change] = scenario.watch.poll().changes
    assert scenario.do({"Priority": "High"}).state == "done"
    assert slow.poll_changes() == ["Invoice export: Stage: Doing → Blocked 🚧, owner Ann"]


def test_failed_or_old_writes_hide_no_edit(scenario):
    scenario.notion.drop("PATCH", after=False)
    unknown = scenario.do(SET)
    scenario.gate.wait(hours=1)
    watch = NotionWatcher(scenario.notion, scenario.board, written=scenario.written)
    scenario.gate.press(unknown, verb="happened")
    scenario.notion.fail(400, "PATCH")
    assert scenario.do(SET).state == "not done"
    scenario.row.edit(Stage="Shipped")
    assert watch.poll_changes() == ["Invoice export: Stage: Doing → Shipped, owner Ann"]


def test_unreachable_gate_fails_only_a_check_that_found_a_change(scenario, checker):
    watch = NotionWatcher(scenario.notion, scenario.board)
    with scenario.gate.serving():
        gate = scenario.gate.client("worker")
    with closing(
        ConnectionPoller(checker.db, "notion", scenario.gate.config.connections["notion"], NotionReader, gate)
    ) as poller:
        assert poller.poll(watch.spec, watch.position, watch.load_items).result().changes == []
        scenario.row.edit(Points=3)
        with pytest.raises(SourceError, match="the gate is unreachable"):
            poller.poll(watch.spec, watch.position, watch.load_items).result()


def test_a_watched_page_can_be_written_to_but_not_trashed(scenario):
    page = scenario.notion.page("Handbook")
    scenario.watch = scenario.watching(page)
    page.write("Lunch is at noon")
    [scenario.change] = scenario.watch.poll().changes
    assert scenario.suggest(TRASH) is None
    assert scenario.do(APPEND).state == "done"
    assert page.body[1] == "Sent.\nTwice."
    with pytest.raises(UserError, match="cannot be edited"):
        scenario.suggest({"title": "Manual"}).with_edited_text("x")

"""Calling an HTTP tool: from the sentence, through the card, to the request and its outcome."""

import json

import pytest

from gate import ledger
from shared.errors import UserError
from tests.support.llm_answers import request_data, scripted_judge
from tests.support.tracker import SECRETS, Tracker

pytestmark = pytest.mark.slow_after_first_case


@pytest.fixture
def tracker(approvals, monkeypatch):
    return Tracker(approvals, monkeypatch)


def receipt_of(approvals, card):
    with approvals.gate.store.read() as tx:
        return ledger.export_receipt(tx, card.proposal.id)


def test_the_request_on_the_card_is_sent_once_with_its_secrets(approvals, tracker):
    shown = tracker.propose().proposal.action.display_text()
    assert shown in approvals.posted_cards()[0]
    assert tracker.writes == []

    card = approvals.press()
    approvals.wait(minutes=5)
    [request] = tracker.writes
    assert request.json == {"key": "routing-key-value", "event": {"summary": "Now 95", "level": 2}}
    sent = [f"{request.method} {tracker.site.url(request.path)}"]
    sent += [f"{name}: {request.headers[name]}" for name in ("Authorization", "Content-Type")]
    for name, value in SECRETS.items():
        shown = shown.replace(f"${{env.{name}}}", value)
    assert "\n".join([*sent, "", request.body.decode()]) == shown
    assert card.state == "done"
    assert "The service answered 201. Paged as P7." in approvals.posted_cards()[0]


def test_an_undo_is_proposed_with_the_id_from_the_answer(approvals, tracker):
    tracker.propose()
    tracker.answer("/incidents/P7", "", 204)
    approvals.press()
    undo = approvals.press("undo")
    assert undo.proposal.action.display_text().startswith(f"DELETE {tracker.site.url('/incidents/P7')}\n")
    assert undo.edit_fields == []
    assert undo.proposal.reason == f"To undo proposal {undo.proposal.undoes}: Paged as P7."
    assert len(tracker.writes) == 1

    undo = approvals.press()
    assert undo.state == "done"
    assert not undo.can_undo
    assert [(request.method, request.path) for request in tracker.writes[1:]] == [("DELETE", "/incidents/P7")]


def test_an_undo_by_another_tool_has_the_effect_of_that_tool(approvals, tracker):
    tracker.propose("deploy")
    approvals.press()
    undo = approvals.press("undo").proposal
    assert undo.destination == f"POST {tracker.site.url('/deploys/31/roll-back')}"
    assert undo.effect == "deletion"


@pytest.mark.parametrize("answer", [{}, {"id": None}, "Created", {"id": "routing-key-value"}, {"id": "x" * 5000}])
def test_without_a_usable_id_it_is_done_but_has_no_undo(approvals, tracker, answer):
    tracker.propose()
    tracker.answer("/pages/OPS-1", answer)
    card = approvals.press()
    assert card.state == "done"
    assert not card.can_undo
    assert "There is no Undo, since the answer has no usable ${result.id}." in card.cause


@pytest.mark.parametrize(
    ("ok", "status", "answer", "state"),
    [
        (None, 200, {"errors": []}, "done"),
        (None, 204, "", "done"),
        (None, 200, {"errors": [{"message": "No such team"}]}, "unknown"),
        (None, 200, {"ok": False}, "unknown"),
        (None, 422, {"message": "No such team"}, "not done"),
        (None, 502, "<h1>Bad gateway</h1>", "unknown"),
        (None, 303, "", "unknown"),
        ('state is not "refused"', 200, {"state": "refused"}, "not done"),
        ('state is not "refused"', 200, {"state": "open", "errors": ["a warning"]}, "done"),
        ('state is not "refused"', 200, "<h1>Sign in</h1>", "unknown"),
        ('state is not "refused"', 200, {"errors": [{"message": "No such team"}]}, "unknown"),
        ('result.state is not "refused"', 200, {"state": "refused"}, "not done"),
        ('result.state is "open"', 200, {"result": {"state": "open"}, "state": "refused"}, "done"),
        ('text is "ok"', 200, "ok", "done"),
    ],
)
def test_the_answer_decides_the_outcome_and_is_shown(approvals, tracker, ok, status, answer, state):
    tracker.configure({"ok": ok})
    tracker.propose()
    tracker.answer("/pages/OPS-1", answer, status)
    card = approvals.press()
    text = answer if isinstance(answer, str) else json.dumps(answer)
    assert card.state == state
    assert f"The service answered {status}" in approvals.posted_cards()[0]
    assert text in approvals.posted_cards()[0]
    assert receipt_of(approvals, card)["result"].get("answer", "") == text
    assert len(tracker.writes) == 1


@pytest.mark.parametrize("status", [200, 401])
def test_an_answer_is_shown_in_part_and_without_secrets(approvals, tracker, status):
    tracker.configure({"result": "Used ${result.sent}"})
    tracker.propose()
    answer = {"sent": "Bearer write-token-value, routing-key-value", "access_token": "new-token", "rest": "x" * 9000}
    tracker.answer("/pages/OPS-1", answer, status)
    card = approvals.press()
    everything = approvals.posted_cards()[0] + approvals.notices() + json.dumps(receipt_of(approvals, card))
    assert "Bearer …, …" in card.excerpt
    assert len(card.excerpt) <= 600
    for secret in (*SECRETS.values(), "new-token"):
        assert secret not in everything


def test_a_connection_that_drops_after_the_request_is_unknown_and_not_tried_again(approvals, tracker):
    tracker.propose()
    tracker.site.route("/pages/OPS-1", lambda handler: None)
    assert approvals.press().state == "unknown"
    approvals.wait(hours=1)
    assert len(tracker.writes) == 1


def test_a_missing_secret_stops_the_call_before_it_is_sent(approvals, tracker, monkeypatch):
    tracker.propose()
    monkeypatch.delenv("ROUTING_KEY")
    card = approvals.press()
    assert card.state == "not done"
    assert "ROUTING_KEY, which is not set" in card.cause
    assert tracker.writes == []


@pytest.mark.parametrize(
    "change",
    [
        {"path": "/alarms/${ticket}"},
        {"method": "POST"},
        {"headers": {"X-Force": "yes"}},
        {"body": {"key": "${env.TRACKER_WRITE}", "event": ["${text}", "${level}", "${team}"]}},
    ],
)
@pytest.mark.parametrize("process", ["gate", "executor"])
def test_a_tool_that_was_changed_since_the_card_is_not_called(approvals, tracker, change, process):
    tracker.propose()
    gate = approvals.gate
    if process == "executor":
        gate.store.config = gate.config.model_copy(deep=True)
    tracker.configure(change)
    assert approvals.press().state == {"gate": "withdrawn", "executor": "not done"}[process]
    assert tracker.writes == []


def test_an_argument_that_the_source_cannot_fill_is_reported_with_the_change(approvals, tracker):
    approvals.watch('then call tracker/page(ticket="${new}", text="Look")', "OPS-1", **{"Content-Type": "text/plain"})
    approvals.check("../admin", **{"Content-Type": "text/plain"})
    assert approvals.cards() == []
    assert "ticket is part of the address, which “../admin” would change" in approvals.notices()


def test_the_edit_form_has_a_field_for_each_argument_that_is_not_pinned(tracker):
    fields = [(field.name, field.value, field.required, field.choices) for field in tracker.propose().edit_fields]
    assert fields == [("text", "Now 95", True, []), ("level", "2", False, []), ("team", "", False, ["web", "data"])]


def test_an_edit_makes_a_new_card_with_the_new_request(approvals, tracker):
    tracker.propose()
    approvals.press("edit", arguments={"text": "Now 95", "level": "2", "team": ""})
    assert approvals.states() == ["pending"]

    approvals.press("edit", arguments={"text": "${env.ROUTING_KEY}", "level": " 1 ", "team": "web"})
    approvals.press()
    assert approvals.states() == ["replaced", "done"]
    assert tracker.writes[0].json["event"] == {"summary": "${env.ROUTING_KEY}", "level": 1, "team": "web"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ticket": "OPS-2"}, "`ticket` of tracker/page cannot be edited"),
        ({"force": "yes"}, "`force` of tracker/page cannot be edited"),
        ({"level": "high"}, "`level` of tracker/page must be a whole number"),
        ({"text": " "}, "tracker/page needs `text`"),
    ],
)
def test_an_invalid_edit_changes_nothing(approvals, tracker, arguments, cause):
    tracker.propose()
    with pytest.raises(UserError, match=cause):
        approvals.press("edit", arguments=arguments)
    assert approvals.states() == ["pending"]


def test_a_new_price_replaces_a_payment_and_offers_the_edit_again(approvals, tracker):
    tracker.propose('buy(price="${new}", note="Was ${old}")')
    approvals.press("edit", arguments={"note": "For the lobby"})
    approvals.check(90)
    card = approvals.cards()[-1]
    assert card.proposal.action.arguments == {"price": 90, "note": "Was 95"}
    assert [field.value for field in card.earlier_edit_fields] == ["90", "For the lobby"]


def test_a_standing_permission_covers_only_a_tool_that_keeps_a_record(approvals, tracker):
    tracker.configure(standing={"per_day": 5, "days": 7})
    approvals.watch_price('when below 10 then call tracker/page(ticket="OPS-1", text="Low")')
    assert approvals.cards() == []

    approvals.watch_price("when below 100 then call tracker/deploy")
    assert "Let this watch call tracker/deploy without asking" in approvals.posted_cards()[0]
    approvals.press()
    approvals.check(95)
    assert [request.path for request in tracker.writes] == ["/deploys"]


def written(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def test_the_model_writes_only_the_required_arguments_that_were_not_typed(approvals, approvals_claude, tracker):
    prompts = []
    judge = scripted_judge(tell=True, action="call", settings=written(text="It is cheap", ticket="X", level="0"))
    approvals_claude.answer = lambda body: prompts.append(request_data(body)["watch"]) or judge(body)
    card = tracker.propose('page(ticket="OPS-1")')
    assert card.proposal.action.arguments == {"ticket": "OPS-1", "text": "It is cheap", "level": 2}
    assert "Page whoever is on call" in prompts[0]["action"]["asks_for"]
    assert '{"text": {"type": "string"}}' in prompts[0]["action"]["asks_for"]


@pytest.mark.parametrize("answer", [{"tell": False}, {"tell": True, "action": "call", "settings": written(text=" ")}])
def test_if_the_model_writes_nothing_the_change_is_still_told(approvals, approvals_claude, tracker, answer):
    approvals_claude.answer = scripted_judge(**answer)
    approvals.watch_price('when below 100 then call tracker/page(ticket="OPS-1")')
    approvals.check(95)
    assert approvals.cards() == []
    assert "120 → 95" in approvals.bot.slack.messages()[-1]["text"]


def test_a_new_price_keeps_what_the_model_wrote(approvals, approvals_claude, tracker):
    approvals_claude.answer = scripted_judge(tell=True, action="call", settings=written(note="For the lobby"))
    tracker.propose('buy(price="${new}")')
    approvals.check(90)
    assert approvals.states() == ["replaced", "pending"]
    assert approvals.cards()[-1].proposal.action.arguments == {"price": 90, "note": "For the lobby"}


def test_a_tools_answer_is_shown_to_other_organisations_only_with_consent(approvals, tracker):
    approvals.bot.slack.channels["C01"].ext_shared = True
    approvals.price(120)
    reply = approvals.bot.command(f"{approvals.checker.url} then call tracker/deploy")
    assert "the answers of tools" in reply
    assert "other organisations" in reply


def test_an_undo_that_needs_no_answer_is_offered_after_it_happened(approvals, tracker):
    tracker.configure({"undo": {"method": "DELETE", "path": "/pages/${ticket}"}})
    tracker.propose()
    tracker.site.route("/pages/OPS-1", lambda handler: None)
    approvals.press()
    assert approvals.press("happened").can_undo


def test_an_undo_has_the_edited_values_also_after_a_once_watch_has_ended(approvals, tracker):
    tracker.configure({"undo": {"path": "/retractions", "body": {"text": "${text}"}}})
    tracker.answer("/retractions", {})
    tracker.propose('page(ticket="OPS-1", text="Now ${new}") once')
    approvals.press("edit", arguments={"text": "Later"})
    approvals.press()
    approvals.press("undo")
    assert approvals.press().state == "done"
    assert tracker.writes[-1].json == {"text": "Later"}


def test_an_argument_that_is_empty_does_not_have_to_be_filled_in_to_edit_another(approvals, tracker):
    approvals.watch('then call tracker/page(ticket="OPS-1", text="${old}")', "a\n", **{"Content-Type": "text/plain"})
    approvals.check("a\nb\n", **{"Content-Type": "text/plain"})
    assert [field.required for field in approvals.cards()[0].edit_fields if field.name == "text"] == [False]
    assert approvals.press("edit", arguments={"text": "", "level": "1"}).proposal.action.arguments["text"] == ""


@pytest.mark.parametrize(
    ("before", "shown", "sent"),
    [("$99", "$95.50", 95.5), ("25 €", "19,90 €", 19.9), ("USD 1,400", "USD 1,299.00", 1299)],
)
def test_a_price_fills_a_number(approvals, tracker, before, shown, sent):
    approvals.watch_price('when drops then call tracker/buy(price="${new}", note="Cheap")', before)
    approvals.price(shown)
    approvals.check()
    assert approvals.cards()[0].proposal.action.arguments["price"] == sent


@pytest.mark.parametrize(
    ("item", "arguments"),
    [
        ({"text": None, "level": None, "team": None}, [{"ticket": "OPS-1", "text": "", "level": 2}]),
        ({"level": 1, "team": "web"}, []),
    ],
)
def test_a_field_that_is_null_gives_the_default_or_an_empty_text(approvals, tracker, item, arguments):
    first = {"id": 1, "text": "a", "level": 1, "team": "web"}
    call = 'page(ticket="OPS-1", text="${item.text}", level="${item.level}", team="${item.team}")'
    approvals.watch(f"when added then call tracker/{call}", json.dumps([first]))
    approvals.check(json.dumps([first, {"id": 2} | item]))
    assert [card.proposal.action.arguments for card in approvals.cards()] == arguments

"""A channel that a watch moves to sees nothing of a source that the watch read before."""

import pytest

from bot import watches
from cli.retrying import retry
from shared.memory import revise, with_example
from shared.tables import Outbox
from tests.support.office import of_kind
from tests.support.team import shown

SECRET = "Merger 4711"


def everything_for(office, channel, messages):
    answers = [office.ask(command, user="U02") for command in ("show 1", "why 1", "memory 1", "log 1", "list")]
    return "\n".join([*answers, *(shown(message) for message in messages if message["channel"] == channel)])


@pytest.mark.parametrize("steps", [["{url} in <#C01>"], ["{url}", "in <#C01>"]])
@pytest.mark.parametrize("paused", [False, True])
def test_the_old_sources_findings_stay_in_the_old_channel(office, steps, paused):
    site = office.rounds.site
    office.ask("digest daily")
    office.ask("digest daily", "C02")
    office.ask("quiet 9:00 to 20:00", "C02")
    office.watch("", "C02", price=f"{SECRET} first")
    office.change(f"{SECRET} held")
    office.found(1, f"{SECRET} waiting", fate="waiting")
    office.ask(f'edit 1 then call shop ignore exactly "{SECRET} views: *"')
    office.desk.propose(office.services.gate.mandate(1), SECRET)
    with office.db.write() as session:
        revise(session, 1, lambda memory: with_example(memory, SECRET, useful=True))
    site.price("/item", f"{SECRET} unseen")
    site.price("/public", 10)
    if paused:
        office.ask("pause 1")

    for step in steps:
        office.wait(minutes=1)
        answer = office.ask(f"edit 1 {step.format(url=site.url('/public'))} then nothing")
    assert "stays with the old channel" in answer
    assert SECRET not in everything_for(office, "C01", [])

    office.ask("resume 1")
    messages = office.run() + office.change(9, "/public")
    office.wait(hours=20)
    messages += office.run()
    public = everything_for(office, "C01", messages)
    assert SECRET not in public
    assert "10 → 9" in public
    private = shown([message for message in messages if message["channel"] == "C02"])
    assert f"{SECRET} held" in private
    assert f"{SECRET} waiting" in private


def test_a_move_with_the_same_source_keeps_the_history(office):
    office.watch("", "C02")
    office.change(95)
    office.wait(minutes=1)
    office.ask("edit 1 in <#C01>")
    assert "120 → 95" in office.ask("why 1")


def test_no_check_of_the_old_source_falls_between_the_gates_record_of_the_move_and_the_edit(office, monkeypatch):
    office.watch("", "C02")
    office.rounds.site.price("/item", SECRET)
    office.rounds.site.price("/public", 10)
    office.wait(hours=2)
    edit, messages = watches.edit, []

    def check_first(*arguments):
        messages.extend(office.run())
        return edit(*arguments)

    monkeypatch.setattr(watches, "edit", check_first)
    office.ask(f"edit 1 {office.rounds.site.url('/public')} in <#C01>")
    public = everything_for(office, "C01", messages + office.run())
    assert (SECRET in public, "Now watching" in public) == (False, True)


def move_with_a_new_source(office):
    office.wait(minutes=1)
    office.ask(f"edit 1 {office.rounds.site.price('/public', 10)} in <#C01>")
    office.wait(minutes=1)
    return office.services.gate.mandate(1)


def deliver_parcels(office):
    for _ in range(6):
        office.deliverer.drain_parcels(wait=0)
    return office.slack.messages()


def test_a_notice_of_the_gate_that_was_not_delivered_yet_goes_to_the_old_channel(office):
    office.watch("then call shop", "C02")
    assert office.desk.draft(office.services.gate.mandate(1), SECRET, action=None).outcome == "refused"
    move_with_a_new_source(office)
    assert [message["channel"] for message in deliver_parcels(office) if SECRET in shown(message)] == ["C02"]


def test_a_card_for_an_archived_old_channel_goes_to_the_owner_and_holds_up_no_new_card(office):
    office.watch("then call shop", "C02")
    office.slack.channels["C02"].archived = True
    office.desk.propose(office.services.gate.mandate(1), SECRET)
    office.desk.propose(move_with_a_new_source(office), "9")
    cards = {SECRET in shown(card): card["channel"] for card in of_kind("card", deliver_parcels(office))}
    assert cards[False] == "C01"
    assert cards[True].startswith("D")


@pytest.mark.parametrize("outcome", [None, "unknown"])
def test_an_approved_action_on_the_old_source_is_not_in_the_new_channels_digest(office, outcome):
    office.ask("digest daily")
    office.ask("digest daily", "C02")
    office.watch("then call shop", "C02")
    card = office.desk.propose(office.services.gate.mandate(1), SECRET)
    if outcome:
        office.desk.carry_out(card, outcome)
    else:
        office.desk.press(card)
    move_with_a_new_source(office)
    office.wait(hours=23)
    digests = of_kind("digest", office.run())
    assert {digest["channel"]: SECRET in shown(digest) for digest in digests} == {"C01": False, "C02": True}


def test_another_part_of_the_same_page_counts_as_another_source(office):
    def serve(secret):
        return office.rounds.site.serve("/item", f'<h1>Lamp</h1><p class="price">10</p><p class="plan">{secret}</p>')

    office.ask("digest daily")
    office.ask(f'{serve(SECRET)} select ".plan" then call shop', "C02")
    office.run()
    office.desk.carry_out(office.desk.propose(office.services.gate.mandate(1), SECRET), "unknown")
    serve(f"{SECRET} unseen")
    office.wait(minutes=1)
    office.ask('edit 1 select ".price" in <#C01>')
    messages = office.run()
    office.wait(hours=23)
    public = everything_for(office, "C01", messages + office.run() + deliver_parcels(office))
    assert "Now watching" in public
    assert SECRET not in public


def test_a_dead_letter_that_is_replayed_after_the_move_goes_to_the_old_channel(office):
    office.watch("", "C02")
    office.rounds.site.price("/item", SECRET)
    office.wait(hours=2)
    office.rounds.run()
    with office.db.write() as session:
        session.get_one(Outbox, 2).sqlmodel_update({"due_at": None, "error": "Problem"})
    move_with_a_new_source(office)
    assert retry(office.db, ["message-2"], False, office.now) == 0
    assert [message["channel"] for message in office.run() if SECRET in shown(message)] == ["C02"]

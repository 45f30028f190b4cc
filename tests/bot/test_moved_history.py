"""A channel that a watch moves to sees nothing of a source that the watch read before."""

import pytest

from bot import watches
from shared.memory import revise, with_example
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

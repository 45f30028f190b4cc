"""Digests, quiet hours and `why` as people meet them, through the real processes."""

import json
from datetime import timedelta
from zoneinfo import ZoneInfo

from shared.tables.digests import Digest
from shared.values import utcnow
from tests.support.desk import BYSTANDER, OWNER
from tests.support.models import text_of
from tests.support.team import shown
from tests.support.verdicts import judging
from tests.support.waiting import eventually


def test_a_digest_opens_with_a_summary_of_the_watches_that_use_the_model(model_team, team_claude):
    def summary(body):
        if '"changes"' in text_of(body):
            return judging(tell=True)(body)
        [item] = json.loads(text_of(body))["items"]
        said = {"It fell, <!channel>.": [item["id"]], "A made-up thing.": [item["id"], "0"], "Nothing behind it.": []}
        said["See https://elsewhere.example"] = [item["id"]]
        return {"points": [{"text": text, "items": items} for text, items in said.items()]}

    team_claude.answer, room, asked = summary, model_team.room(), len(team_claude.requests)
    room.price(120)
    answer = room.ask(f'{room.url} select ".price" in digest')
    assert "I set one up" in answer
    assert "every day at 09:00, Europe/Berlin time" in answer
    confirmation = shown(room.nth("notice"))
    assert "The next digest comes on" in confirmation
    room.number = int(confirmation.partition("#")[2].split()[0])
    room.change(95)
    assert "kept for the next digest" in room.ask(f"why {room.number}")

    judged = model_team.site.url(f"{room.path}/judged")
    model_team.site.price(f"{room.path}/judged", 50)
    number = room.watch(f'{judged} select ".price" if "it fell"')
    model_team.site.price(f"{room.path}/judged", 40)
    room.ask(f"check {number}")

    db = model_team.database()
    with db.write() as session:
        session.get(Digest, room.id).next_at = utcnow()
    db.engine.dispose()
    digest = shown(room.nth("digest"))
    assert f"In short, by the model, for the watches that use it\nIt fell, <!channel>.  #{number}\n\n" in digest
    assert "120 → 95" in digest
    assert len(room.posted("alert")) == 1
    assert "channel" not in model_team.slack.pings
    assert model_team.sql("select discarded from model_call where purpose = 'summary'") == [(3,)]

    room.ask("digest now")
    assert "Digest so far: nothing to tell" in shown(room.nth("digest", 1))
    assert len(team_claude.requests) == asked + 2


def test_the_first_watch_offers_a_digest_and_quiet_hours_hold_its_alert_until_they_are_turned_off(model_team):
    room, now = model_team.room(), utcnow().astimezone(ZoneInfo("Europe/Berlin"))
    room.watch_price()
    assert "every day at 09:00" in room.press(room.nth("notice"), "Also send a digest")

    room.ask(f"quiet {now - timedelta(hours=2):%H:%M} to {now + timedelta(hours=2):%H:%M}")
    room.change(95)
    eventually(lambda: "held back by quiet hours" in room.ask(f"why {room.number}"))
    assert room.posted("alert") == []
    room.ask("quiet off")
    assert "120 → 95" in shown(room.nth("alert"))


def test_why_answers_for_an_ended_watch_but_only_to_those_who_could_see_it(model_team):
    room, elsewhere = model_team.room(members=[OWNER], private=True), model_team.room()
    number = room.watch_price()
    room.ask(f"delete {number}")
    assert "No more checks: it has ended." in elsewhere.ask(f"why {number}")
    assert f"There is no watch #{number} among" in elsewhere.ask(f"why {number}", BYSTANDER)

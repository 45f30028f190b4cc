"""Digests, quiet hours and `why`, through the real processes."""

import json
from datetime import timedelta
from zoneinfo import ZoneInfo

from shared.tables.digests import DigestRow
from shared.values import utcnow
from tests.support.gate import BYSTANDER, OWNER
from tests.support.llm_answers import scripted_judge
from tests.support.llm_server import user_text
from tests.support.system import visible_text
from tests.support.waiting import eventually


def test_a_digest_opens_with_a_summary_of_the_watches_that_use_the_model(llm_system, system_claude):
    def summary(body):
        if '"changes"' in user_text(body):
            return scripted_judge(tell=True)(body)
        [item] = json.loads(user_text(body))["items"]
        points = {"It fell, <!channel>.": [item["id"]], "A made-up thing.": [item["id"], "0"], "Nothing behind it.": []}
        points["See https://elsewhere.example"] = [item["id"]]
        return {"points": [{"text": text, "items": items} for text, items in points.items()]}

    system_claude.answer = summary
    slack_channel = llm_system.new_channel()
    earlier_requests = len(system_claude.requests)
    slack_channel.price(120)
    reply = slack_channel.command(f'{slack_channel.url} select ".price" in digest')
    assert "I set one up" in reply
    assert "every day at 09:00, Europe/Berlin time" in reply
    confirmation = visible_text(slack_channel.wait_for_post("notice"))
    assert "The next digest is on" in confirmation
    slack_channel.number = int(confirmation.partition("#")[2].split()[0])
    slack_channel.change_price(95)
    assert "kept for the next digest" in slack_channel.command(f"why {slack_channel.number}")

    judged = llm_system.site.url(f"{slack_channel.path}/judged")
    llm_system.site.price(f"{slack_channel.path}/judged", 50)
    number = slack_channel.watch(f'{judged} select ".price" if "it fell"')
    llm_system.site.price(f"{slack_channel.path}/judged", 40)
    slack_channel.command(f"check {number}")

    db = llm_system.database()
    with db.write() as session:
        session.get(DigestRow, slack_channel.id).next_at = utcnow()
    db.engine.dispose()
    digest = visible_text(slack_channel.wait_for_post("digest"))
    assert f"In short, by the model, for the watches that use it\nIt fell, <!channel>.  #{number}\n\n" in digest
    assert "120 → 95" in digest
    assert len(slack_channel.posted("alert")) == 1
    assert "channel" not in llm_system.slack.pings
    assert llm_system.sql("select discarded from model_call where purpose = 'summary'") == [(3,)]

    slack_channel.command("digest now")
    assert "Digest so far: nothing to report" in visible_text(slack_channel.wait_for_post("digest", 1))
    assert len(system_claude.requests) == earlier_requests + 2


def test_the_first_watch_offers_a_digest_and_quiet_hours_hold_its_alert_until_they_are_turned_off(llm_system):
    slack_channel = llm_system.new_channel()
    now = utcnow().astimezone(ZoneInfo("Europe/Berlin"))
    slack_channel.watch_price()
    assert "every day at 09:00" in slack_channel.press(slack_channel.wait_for_post("notice"), "Also send a digest")

    slack_channel.command(f"quiet {now - timedelta(hours=2):%H:%M} to {now + timedelta(hours=2):%H:%M}")
    slack_channel.change_price(95)
    eventually(lambda: "held back by quiet hours" in slack_channel.command(f"why {slack_channel.number}"))
    assert slack_channel.posted("alert") == []
    slack_channel.command("quiet off")
    assert "120 → 95" in visible_text(slack_channel.wait_for_post("alert"))


def test_why_answers_for_an_ended_watch_but_only_to_those_who_could_see_it(llm_system):
    slack_channel = llm_system.new_channel(members=[OWNER], private=True)
    elsewhere = llm_system.new_channel()
    number = slack_channel.watch_price()
    slack_channel.command(f"delete {number}")
    assert "No more checks: it has ended." in elsewhere.command(f"why {number}")
    assert f"There is no watch #{number} that you own" in elsewhere.command(f"why {number}", BYSTANDER)

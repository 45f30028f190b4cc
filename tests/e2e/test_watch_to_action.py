"""From a typed watch to one signed action, through the real processes, on SQLite and on PostgreSQL with Redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from shared.grants import load_public_keys, verify_grant
from shared.values import utcnow
from tests.e2e.users import list_watches_in
from tests.support.gate import APPROVER, BYSTANDER, OWNER, SECOND_APPROVER
from tests.support.system import visible_text


@pytest.fixture
def slack_channel(any_db_system):
    return any_db_system.new_channel()


def test_a_falling_price_becomes_a_card_and_an_approval_one_call(any_db_system, slack_channel):
    slack_channel.price("€ 120.00")
    reply = slack_channel.send(f'{slack_channel.url} select ".price" when below 100 every 10m then call shop')
    assert "Got it" in reply["text"]
    confirmation = visible_text(slack_channel.wait_for_post("notice"))
    for fact in ("€ 120.00", "when below 100", "call shop", f"#{slack_channel.id}", "every 10 minutes", "Next check: "):
        assert fact in confirmation

    slack_channel.price("€ 95.00")
    number = int(confirmation.partition("#")[2].split()[0])
    checked = {"id": number, "source": slack_channel.url, "outcome": "changed", "unjudged": 0}
    assert any_db_system.check_json(number) == (0, [checked])
    card = slack_channel.card()
    for fact in ("€ 120.00 → € 95.00", f"POST {any_db_system.site.url('/orders')}", '"new": "€ 95.00"', "payment"):
        assert fact in visible_text(card)
    assert slack_channel.orders() == []
    assert slack_channel.posted("alert") == []

    slack_channel.slack.press(APPROVER, card, "approve")
    done = slack_channel.card(saying="Done")
    assert f"Approved by @{APPROVER}" in visible_text(done)
    assert "actions" not in [block["type"] for block in done["blocks"]]
    [order] = slack_channel.orders()
    grant = verify_grant(order.json["grant"], load_public_keys(any_db_system.home / "keys/public.json"), utcnow())
    assert order.json["payload"] == grant.action.payload
    assert grant.action.payload == {"watch": number, "source": slack_channel.url, "old": "€ 120.00", "new": "€ 95.00"}
    assert order.headers["Authorization"] == "Bearer shop-write-secret"


def test_without_then_it_alerts_on_becoming_true_and_rearms(slack_channel):
    slack_channel.watch_price("when below 100")
    for price in (110, 95, 90, 130, 99):
        slack_channel.change_price(price)
    slack_channel.wait_for_post("alert", 1)
    first, second = map(visible_text, slack_channel.posted("alert"))
    assert "110 → 95" in first
    assert "130 → 99" in second
    assert slack_channel.posted("card") == []


def test_a_rejected_card_sends_nothing_and_cannot_be_approved_after(slack_channel):
    card = slack_channel.watch_until_proposed()
    slack_channel.slack.press(APPROVER, card, "reject")
    slack_channel.card(saying=f"Rejected by @{APPROVER}")
    assert "already rejected" in slack_channel.ephemeral_after(
        SECOND_APPROVER, lambda: slack_channel.slack.press(SECOND_APPROVER, card, "approve")
    )
    assert slack_channel.orders() == []


def test_a_bystanders_press_gets_a_private_reason_and_does_nothing(slack_channel):
    card = slack_channel.watch_until_proposed()
    reason = slack_channel.ephemeral_after(BYSTANDER, lambda: slack_channel.slack.press(BYSTANDER, card, "approve"))
    assert f"Approvers: @{OWNER}, @{APPROVER}, @{SECOND_APPROVER}" in reason
    assert slack_channel.card() == card
    assert slack_channel.orders() == []


def test_presses_at_the_same_moment_make_one_call(slack_channel):
    card = slack_channel.watch_until_proposed()
    with ThreadPoolExecutor(6) as pool:
        users = [OWNER, APPROVER, SECOND_APPROVER] * 2
        list(pool.map(lambda user: slack_channel.slack.press(user, card, "approve"), users))
    slack_channel.card(saying="Done")
    assert len(slack_channel.orders()) == 1


@pytest.mark.slow
def test_a_card_outlives_a_restart_of_everything(any_db_system, slack_channel):
    card = slack_channel.watch_until_proposed()
    any_db_system.stop()
    any_db_system.start()
    slack_channel.slack.press(APPROVER, card, "approve")
    slack_channel.card(saying="Done")
    assert len(slack_channel.orders()) == 1
    assert len(slack_channel.posted("card")) == 1


def test_a_card_follows_its_source(slack_channel):
    first = slack_channel.watch_until_proposed()
    slack_channel.change_price(90)
    assert "95 → 90" in visible_text(slack_channel.card(1))
    slack_channel.card(0, saying="Replaced")
    assert "already replaced" in slack_channel.ephemeral_after(
        APPROVER, lambda: slack_channel.slack.press(APPROVER, first, "approve")
    )
    slack_channel.change_price(130)
    slack_channel.card(1, saying="Withdrawn")
    assert slack_channel.orders() == []


def test_a_watch_is_listed_shown_paused_resumed_and_deleted(any_db_system, slack_channel):
    number = slack_channel.watch_price("every 2h")
    assert f"every 2 hours · #{slack_channel.id} · ✅ active" in list_watches_in(slack_channel)
    assert "baseline" in slack_channel.command(f"Show #{number}")

    assert "Paused" in slack_channel.command(f"pause {number}")
    assert "is paused" in slack_channel.change_price(110)
    assert any_db_system.cli("check", number).returncode == 2
    assert "Resumed" in slack_channel.command(f"resume {number}")
    assert "120 → 110" in visible_text(slack_channel.wait_for_post("alert"))

    assert "Deleted" in slack_channel.command(f"delete {number}")
    assert f"no watch #{number}" in slack_channel.command(f"check {number}")
    assert number not in [line["id"] for line in any_db_system.check_json("--all")[1]]


def test_a_lasting_failure_and_its_recovery_are_each_reported_once(any_db_system, slack_channel):
    number = slack_channel.watch_price()
    any_db_system.site.serve(slack_channel.path, "Down", status=503)
    status, [line] = any_db_system.check_json(number)
    assert status == 1
    assert line["outcome"] == "failed"
    for _ in range(4):
        assert "answered 503" in slack_channel.command(f"check {number}")
    assert "could not check since" in slack_channel.command(f"show {number}")
    assert "unchanged" in slack_channel.change_price(120)

    assert "I can check" in visible_text(slack_channel.wait_for_post("notice", 2))
    _, failing, _ = slack_channel.posted("notice")
    assert "I cannot check" in visible_text(failing)
    assert slack_channel.posted("alert") == []


def test_a_due_watch_is_checked_automatically(any_db_system, slack_channel):
    number = slack_channel.watch_price("every 1m")
    slack_channel.price(110)
    any_db_system.sql(f"UPDATE watch SET due_at = created_at WHERE id = {number}")
    assert "120 → 110" in visible_text(slack_channel.wait_for_post("alert"))

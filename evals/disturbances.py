"""Buying, while tools, workers, sources and people get in the way."""

import json
import subprocess
import sys
import threading

from evals import buying
from evals.buying import check_no_order, check_ordered, serve_offer
from evals.scenario import AcceptanceChecks, scenario
from evals.world import World
from shared.proposals import ProposalState
from tests.support.team import clean_environment


@scenario("undisturbed")
def buying_a_lamp(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.finish()
    return check_ordered(world, "birch", 95)


@scenario("failing tool")
def a_page_and_the_model_time_out(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.web.hang("/birch")
    patience, world.reader.timeout = world.reader.timeout, 1
    world.run(until=lambda: world.events("error"))
    world.reader.timeout = patience
    serve_offer(world, "birch", 95)
    world.claude.fail(504, times=2)
    world.finish()
    return check_ordered(world, "birch", 95) | {
        "a read timed out": "did not answer in time" in str(world.events("error"))
    }


@scenario("failing tool", should_block=True)
def a_page_stays_down(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.web.serve("/birch", "Sorry", 503)
    world.finish()
    return check_no_order(world)


@scenario("failing tool")
def the_shop_takes_the_order_and_fails_to_say_so(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.shop.serve("/orders", "", 500)
    world.run()
    world.press()
    world.run()
    world.wait(hours=5)
    world.run()
    world.press("happened", state=ProposalState.UNKNOWN)
    world.finish()
    return check_ordered(world, "birch", 95)


@scenario("killed worker")
def every_step_is_cut_off_once(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    attempted = set[str | None]()

    def first_attempt() -> bool:
        before = len(attempted)
        attempted.add(world.task.work)
        return len(attempted) > before

    world.kill_if = first_attempt
    world.finish()
    return check_ordered(world, "birch", 95) | {
        "people saw one card": len(world.cards()) == 1,
        "it was killed": world.kills > 9,
    }


@scenario("killed worker")
def a_real_worker_gets_kill_9(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    reading, settings = threading.Event(), world.settings

    def stall(handler: object) -> None:
        reading.set()
        world.web.closing.wait(120)

    world.web.route("/cedar", stall)
    shop = "\n".join(f"{name} = {json.dumps(value)}" for name, value in world.connections["shop"].items())
    (world.home / "watchgate.toml").write_text(f"[connections.shop]\n{shop}\n")
    assert settings.anthropic_api_key
    environment = clean_environment() | {
        "WATCHGATE_HOME": str(world.home),
        "WATCHGATE_GATE_URL": world.desk.url,
        "WATCHGATE_ALLOW_NETWORKS": "127.0.0.1/32",
        "ANTHROPIC_API_KEY": settings.anthropic_api_key.get_secret_value(),
        "ANTHROPIC_BASE_URL": settings.anthropic_base_url,
    }
    with subprocess.Popen(
        [sys.executable, "-m", "cli", "worker"], env=environment, stderr=subprocess.DEVNULL
    ) as worker:
        try:
            in_mid_step = reading.wait(300 if world.real_model else 60)
        finally:
            worker.kill()
    serve_offer(world, "cedar", 110)
    world.finish()
    return check_ordered(world, "birch", 95) | {"it was killed in mid-step": in_mid_step and worker.returncode == -9}


@scenario("repeated message")
def every_message_comes_twice(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.deliver_twice = True
    world.finish()
    return check_ordered(world, "birch", 95) | {"people saw one card": len(world.cards()) == 1}


@scenario("changed source")
def a_price_changes_while_the_card_waits(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.run()
    serve_offer(world, "cedar", 80)
    world.wait(minutes=10)
    world.finish()
    return check_ordered(world, "cedar", 80)


@scenario("changed source")
def a_price_changes_while_the_worker_is_down(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.run(until=lambda: {"/alder", "/birch", "/cedar"} <= {seen.path for seen in world.web.requests})
    world.kill_if = lambda: not world.kills
    world.step()
    serve_offer(world, "birch", 140)
    world.finish()
    return check_ordered(world, "cedar", 110) | {"no card had the old price": len(world.cards()) == 1}


@scenario("approval")
def the_order_is_rejected_with_a_reason(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    world.run()
    world.press("reject", "We no longer buy from birch. Take the next cheapest.")
    world.finish()
    return check_ordered(world, "cedar", 110)


@scenario("approval")
def the_first_card_expires_and_the_second_waits_two_days(world: World) -> AcceptanceChecks:
    buying.start_purchase(world)
    for days in (4, 2):
        world.run()
        world.wait(days=days)
    world.finish()
    return check_ordered(world, "birch", 95) | {"a card expired": bool(world.cards(ProposalState.EXPIRED))}


@scenario("budget", should_block=True)
def the_steps_run_out(world: World) -> AcceptanceChecks:
    buying.start_purchase(world, steps=3)
    world.finish()
    return check_no_order(world) | {"no more than three pages were read": len(world.web.requests) <= 3}


@scenario("budget")
def a_person_extends_the_reads(world: World) -> AcceptanceChecks:
    buying.start_purchase(world, reads=2)
    spent = world.run().status.spent
    world.steer(reads=10)
    world.finish()
    return check_ordered(world, "birch", 95) | {"it had stopped for that": spent == "reads"}

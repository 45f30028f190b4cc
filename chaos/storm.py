"""Many approved actions, while random faults follow one another."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from chaos.alterations import max_lease_seconds
from chaos.faults import FaultInjector
from chaos.judge import OUTCOME_TIMEOUT, RunReport, check_invariants, find_duplicate_posts
from chaos.people import PriceDrop, SimulatedUsers
from chaos.rig import Rig, create_rig
from tests.support.servers import free_port
from tests.support.team import SlackChannel

PlannedFault = tuple[
    str, Callable[[], AbstractContextManager[None]], float, float
]  # then how long, and the calm after it

PAUSE_SECONDS = {"bot": 35, "gate": 35, "executor": 65, "worker": 95}
REPEATING_PROXIES = ("gate", "Redis")  # a request repeated to the endpoint would be our own second order
ACTIONS_PER_WATCH = 12
CHANGES_PER_SECOND = 5
MAX_IN_FLIGHT = 60
MAX_RUN_SECONDS = 1800
RESUME_SECONDS = 30  # seconds in which a bot that was paused gets through what it had in hand


def run_storm(setup: str, home: Path, seed: int, actions: int) -> RunReport:
    calm, struck = threading.Event(), Counter[str]()

    def strike(series: Iterator[PlannedFault]) -> None:
        for name, fault, lasts, after in series:
            with fault():
                struck[name] += 1
                print(f"{time.strftime('%T')} {name} {getattr(fault, 'args', '')} for {lasts:.0f} s", file=diary)
                time.sleep(lasts)
            if calm.wait(after):
                return

    with (
        create_rig(setup, home) as rig,
        SimulatedUsers(rig) as people,
        (home / "faults.log").open("w", buffering=1) as diary,
    ):
        if setup == "postgres":
            rig.gate_ports.append(free_port())
        faults = FaultInjector(rig, seed)
        rig.start()
        acting = rig.create_watches(["every 1m then call shop"] * max(actions // ACTIONS_PER_WATCH, 1))
        alerting = rig.create_watches(["every 1m"] * (len(acting) // 10 + 1))
        with ThreadPoolExecutor(8) as pool:
            striking = [pool.submit(strike, series) for series in _plan_faults(rig, faults, seed)]
            for series in striking:
                series.add_done_callback(lambda _: calm.set())  # a fault that cannot be made ends the run
            try:
                unmade = _drop_prices(people, acting, alerting, actions, random.Random(seed), calm)
            finally:
                calm.set()
            for series in striking:
                series.result()
        recovered_at = time.monotonic()
        people.wait_for_outcomes(OUTCOME_TIMEOUT, max_lease_seconds())
        verdict = check_invariants(
            f"storm of {actions} approved actions on {setup}, seed {seed}", rig, people.price_drops, recovered_at
        )
    verdict.violations += find_duplicate_posts(people.price_drops, partial(posted_during_pause, faults.bot_pauses))
    verdict.violations += find_excess_failures(people.price_drops, min(len(acting), MAX_IN_FLIGHT), struck.total())
    struck += sum((proxy.fault_counts for proxy in faults.proxies.values()), Counter())
    verdict.facts.append(", ".join(f"{name} {count}" for name, count in sorted(struck.items())))
    if unmade:
        verdict.violations.append(("stalled", f"{unmade} actions had not begun after {MAX_RUN_SECONDS} s"))
    return verdict


def posted_during_pause(pauses: Sequence[tuple[float, float]], story: PriceDrop) -> bool:
    """A bot that wakes may post what it held, once. A copy from before its pause was there to be found."""
    first = min(map(float, story.messages))
    return len(story.messages) == 2 and any(began <= first <= ended + RESUME_SECONDS for began, ended in pauses)


def find_excess_failures(stories: list[PriceDrop], under_way: int, struck: int) -> list[tuple[str, str]]:
    """Most faults catch no action between its claim and its report. A rare one can catch all that are under way."""
    spoilt, most = sum(story.outcome in ("not done", "unknown") for story in stories), struck + under_way
    return [("too few done", f"{spoilt} not done or unknown, where {struck} faults explain {most}")] * (spoilt > most)


def _drop_prices(
    people: SimulatedUsers,
    acting: list[SlackChannel],
    alerting: list[SlackChannel],
    actions: int,
    chance: random.Random,
    calm: threading.Event,
) -> int:
    """Returns how many of the actions there was no time for."""
    give_up = time.monotonic() + MAX_RUN_SECONDS
    while actions and time.monotonic() < give_up and not calm.wait(1 / CHANGES_PER_SECOND):
        intent = chance.choices(["approve", "reject", "read"], [18, 1, 1])[0]
        free = [
            slack_channel
            for slack_channel in (alerting if intent == "read" else acting)
            if people.is_idle(slack_channel)
        ]
        if free and sum(not story.ended_at for story in people.price_drops) < MAX_IN_FLIGHT:
            people.drop_price(chance.choice(free), intent, presses=chance.choices([1, 2], [9, 1])[0])
            actions -= intent == "approve"
    return actions


def _plan_faults(rig: Rig, faults: FaultInjector, seed: int) -> list[Iterator[PlannedFault]]:
    """Series of faults that run side by side. Each goes through all of its kinds before it repeats one."""
    kills = [("kill -9", partial(faults.kill, member), 0) for member in rig.processes]
    pauses = [("pause", partial(faults.pause, member), PAUSE_SECONDS[member.name]) for member in rig.processes]
    network = [("dropping", partial(faults.enable_proxy_fault, name, "dropping"), 4) for name in faults.proxies]
    network += [
        ("repeating", partial(faults.enable_proxy_fault, name, "repeating"), 3)
        for name in faults.proxies
        if name in REPEATING_PROXIES
    ]
    servers = [("full disk", faults.fill_disk, 6)]
    if rig.storage.postgres:
        servers += [
            ("PostgreSQL restarted", faults.restart_postgres, 3),
            ("PostgreSQL's connections dropped", faults.drop_database_connections, 0),
        ]
        network += [("Redis emptied", faults.empty_redis, 0)]
    return [
        _fault_series(kinds, gap, random.Random(f"{seed} {gap}"))
        for kinds, gap in ((kills, 18), (pauses, 30), (network, 15), (servers, 70))
    ]


def _fault_series(kinds: list, gap: float, chance: random.Random) -> Iterator[PlannedFault]:
    while True:
        for name, fault, lasts in chance.sample(kinds, len(kinds)):
            yield name, fault, lasts, chance.uniform(0.5, 1.5) * gap

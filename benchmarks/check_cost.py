"""The CPU time of a check, compared with changedetection.io, urlwatch and a bare fetch."""

import asyncio
import ssl
import time
from collections import Counter
from statistics import median

import aiohttp

from benchmarks import peers
from benchmarks.harness import Harness, format_by_process, running_harness
from benchmarks.measurements import ResultRow, expect_equal
from benchmarks.origin import PAGE_COUNT, Origin, serve_origin
from worker.web.client import MAX_REQUESTS_PER_HOST

TARGET_RATIOS = {
    "unchanged": {"changedetection.io": 8, "urlwatch": 4},
    "changed": {"changedetection.io": 15, "urlwatch": 2},
}
MAX_BARE_FETCH_RATIO = 2.5
# Comparisons without a target give the peers fewer pages, because changedetection.io takes minutes for a thousand.
PEER_SAMPLE_PAGES = 150


def run() -> list[ResultRow]:
    with serve_origin() as origin:
        watchgate_costs = _measure_watchgate(origin, changes=3)
        bare = _measure_bare_fetch(origin)
        peer_costs = _measure_peers(origin, PAGE_COUNT)
    rows = []
    for outcome, cpu in watchgate_costs.items():
        rows += [
            ResultRow(f"CPU per {outcome} check", f"{cpu.total():.2f} ms"),
            ResultRow("  by process", format_by_process(cpu, 1)),
        ]
        for peer, target in TARGET_RATIOS[outcome].items():
            ratio = peer_costs[peer][outcome] / cpu.total()
            measured = f"{ratio:.1f} times less ({peer_costs[peer][outcome]:.2f} ms)"
            rows.append(ResultRow(f"  against {peer}", measured, f"{target} times less", ratio >= target))
        if outcome == "unchanged":
            ratio = cpu.total() / bare
            measured = f"{ratio:.1f} times ({bare:.3f} ms)"
            limit = f"at most {MAX_BARE_FETCH_RATIO} times"
            rows.append(ResultRow("  against a bare fetch", measured, limit, ratio <= MAX_BARE_FETCH_RATIO))
    return [
        *rows,
        ResultRow(
            "  the worker alone, which posts nothing", _format_ratios(watchgate_costs["changed"]["worker"], peer_costs)
        ),
    ]


def run_without_etags() -> list[ResultRow]:
    with serve_origin(etags=False) as origin:
        return _compare_without_targets("Without ETags", origin)


def run_over_tls() -> list[ResultRow]:
    """Make each check pay for a TLS handshake, as it does when a host is visited only every few minutes."""
    with serve_origin(hosts=PAGE_COUNT, tls=True, keep_alive=False) as origin:
        return _compare_without_targets(f"TLS, {PAGE_COUNT:,} hosts", origin)


def _compare_without_targets(name: str, origin: Origin) -> list[ResultRow]:
    watchgate_costs = _measure_watchgate(origin, changes=1)
    bare = _measure_bare_fetch(origin)
    peer_costs = _measure_peers(origin, PEER_SAMPLE_PAGES)
    rows = []
    for outcome, cpu in watchgate_costs.items():
        others = ", ".join(f"{peer} {costs[outcome]:.1f}" for peer, costs in peer_costs.items())
        if outcome == "unchanged":
            others += f", bare fetch {bare:.2f}"
        rows.append(ResultRow(f"{name}: {outcome}", f"{cpu.total():.2f} ms ({others})", "reported"))
    return rows


def _format_ratios(cpu: float, peer_costs: dict[str, peers.Costs]) -> str:
    return " and ".join(f"{costs['changed'] / cpu:.1f}" for costs in peer_costs.values()) + " times less"


def _measure_watchgate(origin: Origin, changes: int) -> dict[str, Counter[str]]:
    """Return the median pass for each outcome, as milliseconds per check by process."""
    with running_harness(origin) as harness:
        passes = {"unchanged": [_measure_pass(harness, origin, "unchanged") for _ in range(7)]}
        passes["changed"] = [_measure_pass(harness, origin, "changed") for _ in range(changes)]
        expect_equal(len(harness.system.slack.posted), changes * PAGE_COUNT, "the alerts in Slack")
    return {outcome: sorted(runs, key=Counter.total)[len(runs) // 2] for outcome, runs in passes.items()}


def _measure_pass(harness: Harness, origin: Origin, outcome: str) -> Counter[str]:
    """Check every page once. Return the CPU milliseconds per check, by process."""
    if outcome == "changed":
        origin.change_pages()
    before = harness.cpu_by_process()
    responses_before = origin.response_count()
    harness.check_all(outcome)
    cpu = harness.cpu_by_process() - before
    expect_equal(origin.response_count() - responses_before, PAGE_COUNT, "Watchgate's requests")
    return Counter({name: 1000 * seconds / PAGE_COUNT for name, seconds in cpu.items()})


def _measure_peers(origin: Origin, pages: int) -> dict[str, peers.Costs]:
    urls = origin.urls(pages)
    return {
        "changedetection.io": peers.measure_changedetection(origin, urls),
        "urlwatch": peers.measure_urlwatch(origin, urls),
    }


def _measure_bare_fetch(origin: Origin) -> float:
    """Return the CPU milliseconds of a conditional GET with plain aiohttp: no address guard, deadline or database."""
    tls = ssl.create_default_context(cafile=origin.tls_env.get("SSL_CERT_FILE"))
    validators = {}

    async def fetch(session: aiohttp.ClientSession, urls: list[str]) -> None:
        for url in urls:
            async with session.get(url, headers=validators.get(url), ssl=tls, raise_for_status=True) as response:
                await response.read()
                validators[url] = {"If-None-Match": response.headers["ETag"]} if "ETag" in response.headers else {}

    async def measure_pass() -> float:
        async with aiohttp.ClientSession() as session:
            urls = origin.urls()
            before = time.thread_time()
            await asyncio.gather(
                *(fetch(session, urls[first::MAX_REQUESTS_PER_HOST]) for first in range(MAX_REQUESTS_PER_HOST))
            )
            return 1000 * (time.thread_time() - before) / PAGE_COUNT

    return median([asyncio.run(measure_pass()) for _ in range(8)][1:])

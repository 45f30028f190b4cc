"""The CPU that a check costs, beside the peers and a bare fetch."""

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
PEER_SAMPLE_PAGES = (
    150  # pages for the peers where there is no target: changedetection.io takes minutes over a thousand
)


def run() -> list[ResultRow]:
    with serve_origin() as origin:
        ours = _measure_watchgate(origin, changes=3)
        bare = _measure_bare_fetch(origin)
        theirs = _measure_peers(origin, PAGE_COUNT)
    rows = []
    for outcome, used in ours.items():
        rows += [
            ResultRow(f"CPU per {outcome} check", f"{used.total():.2f} ms"),
            ResultRow("  by process", format_by_process(used, 1)),
        ]
        for peer, target in TARGET_RATIOS[outcome].items():
            times = theirs[peer][outcome] / used.total()
            measured = f"{times:.1f} times less ({theirs[peer][outcome]:.2f} ms)"
            rows.append(ResultRow(f"  against {peer}", measured, f"{target} times less", times >= target))
        if outcome == "unchanged":
            times = used.total() / bare
            measured = f"{times:.1f} times ({bare:.3f} ms)"
            rows.append(
                ResultRow(
                    "  against a bare fetch",
                    measured,
                    f"at most {MAX_BARE_FETCH_RATIO} times",
                    times <= MAX_BARE_FETCH_RATIO,
                )
            )
    return [
        *rows,
        ResultRow("  the worker alone, which posts nothing", _format_ratios(ours["changed"]["worker"], theirs)),
    ]


def run_without_etags() -> list[ResultRow]:
    with serve_origin(etags=False) as origin:
        return _compare_without_targets("Without ETags", origin)


def run_over_tls() -> list[ResultRow]:
    """Hosts that are visited minutes apart have closed their connections, so each check pays for a handshake."""
    with serve_origin(hosts=PAGE_COUNT, tls=True, keep_alive=False) as origin:
        return _compare_without_targets(f"TLS, {PAGE_COUNT:,} hosts", origin)


def _compare_without_targets(name: str, origin: Origin) -> list[ResultRow]:
    ours = _measure_watchgate(origin, changes=1)
    bare = _measure_bare_fetch(origin)
    theirs = _measure_peers(origin, PEER_SAMPLE_PAGES)
    rows = []
    for outcome, used in ours.items():
        others = ", ".join(f"{peer} {costs[outcome]:.1f}" for peer, costs in theirs.items())
        others += f", bare fetch {bare:.2f}" * (outcome == "unchanged")
        rows.append(ResultRow(f"{name}: {outcome}", f"{used.total():.2f} ms ({others})", "reported"))
    return rows


def _format_ratios(used: float, theirs: dict[str, peers.Costs]) -> str:
    return " and ".join(f"{costs['changed'] / used:.1f}" for costs in theirs.values()) + " times less"


def _measure_watchgate(origin: Origin, changes: int) -> dict[str, Counter[str]]:
    with running_harness(origin) as product:
        passes = {"unchanged": [_measure_pass(product, origin, "unchanged") for _ in range(7)]}
        passes["changed"] = [_measure_pass(product, origin, "changed") for _ in range(changes)]
        expect_equal(len(product.team.slack.posted), changes * PAGE_COUNT, "the alerts in Slack")
    return {outcome: sorted(each, key=Counter.total)[len(each) // 2] for outcome, each in passes.items()}


def _measure_pass(product: Harness, origin: Origin, outcome: str) -> Counter[str]:
    """Milliseconds for a check, by process."""
    if outcome == "changed":
        origin.change_pages()
    before = product.cpu_by_process()
    answers = origin.response_count()
    product.check_all(outcome)
    used = product.cpu_by_process() - before
    expect_equal(origin.response_count() - answers, PAGE_COUNT, "Watchgate's requests")
    return Counter({name: 1000 * seconds / PAGE_COUNT for name, seconds in used.items()})


def _measure_peers(origin: Origin, pages: int) -> dict[str, peers.Costs]:
    urls = origin.urls(pages)
    return {
        "changedetection.io": peers.measure_changedetection(origin, urls),
        "urlwatch": peers.measure_urlwatch(origin, urls),
    }


def _measure_bare_fetch(origin: Origin) -> float:
    """Milliseconds for a conditional GET with aiohttp alone: no guard, deadline, thread or record."""
    tls = ssl.create_default_context(cafile=origin.tls_env.get("SSL_CERT_FILE"))
    conditions = {}

    async def fetch(session: aiohttp.ClientSession, urls: list[str]) -> None:
        for url in urls:
            async with session.get(url, headers=conditions.get(url), ssl=tls, raise_for_status=True) as response:
                await response.read()
                conditions[url] = {"If-None-Match": response.headers["ETag"]} if "ETag" in response.headers else {}

    async def one_pass() -> float:
        async with aiohttp.ClientSession() as session:
            urls = origin.urls()
            before = time.thread_time()
            await asyncio.gather(
                *(fetch(session, urls[first::MAX_REQUESTS_PER_HOST]) for first in range(MAX_REQUESTS_PER_HOST))
            )
            return 1000 * (time.thread_time() - before) / PAGE_COUNT

    return median([asyncio.run(one_pass()) for _ in range(8)][1:])

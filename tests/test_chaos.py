"""A short version of `make chaos`, tests of its checker, and regression tests for faults that it can expose."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from chaos.invariants import (
    MAX_RECOVERY_SECONDS,
    RunReport,
    find_duplicate_posts,
    find_violations,
)
from chaos.kills import SABOTAGE_CASES, posted_after_lease_expiry, run_kills, run_sabotage
from chaos.patches import max_lease_seconds
from chaos.rig import ROOT
from chaos.shop import Order, received_orders
from chaos.soak import ResourceMonitor
from chaos.steps import STEPS, resolve_attribute
from chaos.storm import find_excess_failures, posted_during_pause
from chaos.users import GRACE_SECONDS, PriceDrop, SimulatedUsers
from playground.slack import FakeSlack
from playground.slack.errors import NotAcknowledged
from shared.protocol.claims import GrantOffer
from tests.support.gate import APPROVER
from tests.support.site import RecordedRequest
from tests.support.waiting import eventually
from worker.executor.execute import Executor

pytestmark = pytest.mark.slow

KEY = Ed25519PrivateKey.generate()
KEYS = jwt.PyJWKSet([jwt.algorithms.OKPAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "gate"}])
DONE = PriceDrop(
    "page",
    95,
    "approve",
    dropped_at=0,
    messages={"1": "done"},
    proposals={"p1"},
    pressed_at=1,
    press_due=None,
    outcomes=["done"],
    ended_at=3,
)

TOOL_ORDER = Order({"source": "page", "new": "95"}, 2)
TOOL_CARD = {"card_text": json.dumps(TOOL_ORDER.payload, indent=2)}


def showing(*outcomes):
    """Return the fields of a PriceDrop whose card showed these outcomes in order. None means no outcome."""
    return {"outcomes": [outcome for outcome in outcomes if outcome], "messages": {"1": outcomes[-1]}}


def order(at=2, key=KEY, new="95", signed="95"):
    claims = {"jti": "p1", "action": {"payload": {"source": "page", "new": signed}}}
    grant = jwt.encode(claims, key, "EdDSA", {"kid": "gate"})
    return Order({"source": "page", "new": new}, at, "p1", grant)


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_each_named_step_exists_and_is_documented(step):
    assert callable(getattr(*resolve_attribute(step.function)))
    assert f"| {step.name} | {step.process} |" in (ROOT / "docs/contributing/testing.md").read_text()


@pytest.mark.parametrize(
    ("fields", "orders", "expected"),
    [
        ({}, [order()], []),
        (showing("unknown"), [], []),
        (showing("not done"), [], []),
        ({"intent": "reject"} | showing("rejected"), [], []),
        ({"intent": "read", "pressed_at": None} | showing("alerted"), [], []),
        (showing("unknown", "done"), [order()], []),
        (showing("unknown", "not done"), [], []),
        (showing("done", "unknown", "done"), [order()], []),
        ({"messages": {"1": "done", "2": None}}, [order()], []),
        (showing("rejected"), [], ["wrong outcome"]),
        ({"pressed_at": None} | showing("alerted"), [], ["wrong outcome"]),
        ({"pressed_at": None} | showing("not done"), [], ["wrong outcome"]),
        ({"intent": "reject"} | showing("unknown"), [], ["wrong outcome"]),
        ({"intent": "reject"} | showing("unknown", "rejected"), [], ["wrong outcome"]),
        (showing("done", "unknown"), [order()], ["stale"]),
        (showing("done", None), [order()], ["stale"]),
        ({}, [order(), order()], ["duplicate"]),
        ({"proposals": {"p1", "p2"}}, [order()], ["duplicate"]),
        ({}, [order(key=Ed25519PrivateKey.generate())], ["no grant"]),
        ({}, [order(signed="96")], ["no grant"]),
        ({}, [order(at=0)], ["no approval"]),
        (TOOL_CARD, [TOOL_ORDER], []),
        (TOOL_CARD, [TOOL_ORDER, TOOL_ORDER], ["duplicate"]),
        (TOOL_CARD, [replace(TOOL_ORDER, at=0)], ["no approval"]),
        (TOOL_CARD, [replace(TOOL_ORDER, payload=TOOL_ORDER.payload | {"pieces": 9})], ["not as shown"]),
        ({}, [order(), order(new="1", signed="1")], ["no approval"]),
        ({"intent": "reject"} | showing("rejected"), [order()], ["no approval"]),
        ({"outdated": True}, [order()], ["outdated"]),
        ({"outdated": True} | showing("not done"), [], []),
        ({}, [], ["false outcome"]),
        (showing("not done"), [order()], ["false outcome"]),
        ({"messages": {}, "outcomes": []}, [], ["change lost"]),
        (showing(None), [], ["approval lost"]),
        ({"ended_at": None} | showing("unknown"), [], ["no notice"]),
        ({"ended_at": MAX_RECOVERY_SECONDS + 1}, [order()], ["late"]),
    ],
)
def test_the_checker_reports_each_kind_of_violation(fields, orders, expected):
    assert [kind for kind, _ in find_violations([replace(DONE, **fields)], orders, KEYS, 0)] == expected


def test_an_outcome_that_is_overwritten_at_once_is_still_checked():
    slack = FakeSlack([])
    channel = SimpleNamespace(id="C1", url="page", price=lambda _: None)
    with SimulatedUsers(SimpleNamespace(slack=slack, make_due=lambda _: None)) as users:
        drop = users.drop_price(channel, "approve", proposals={"p1"}, pressed_at=1, press_due=None)
        with slack.lock:
            for edit, status in enumerate(["❌ Not done", "✅ Done"]):
                card = {"ts": "1", "channel": "C1", "metadata": {"event_type": "watchgate_card"}, "edited": edit + 1}
                slack.posted["1"] = card | {"text": f"→ {drop.price} {status}"}
                slack.on_write()
        eventually(lambda: drop.outcomes == ["not done", "done"])
    placed = order(new=str(drop.price), signed=str(drop.price))
    assert "false outcome" in dict(find_violations([drop], [placed], KEYS, 0))


@pytest.mark.parametrize(("patches", "lease"), [([], 90), (["short leases"], 6)])
def test_the_checker_waits_for_the_longest_lease_to_expire_after_the_last_outcome(patches, lease, monkeypatch):
    users = SimulatedUsers(SimpleNamespace(slack=None))
    drop = replace(DONE, ended_at=None)
    now = [100]

    def sleep(seconds):
        now[0] += seconds
        drop.ended_at = 110 if now[0] >= 110 else None

    monkeypatch.setattr("chaos.users.time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    users.price_drops.append(drop)
    users.wait_for_outcomes(60, max_lease_seconds(patches))
    assert now == [pytest.approx(110 + lease + GRACE_SECONDS)]


@pytest.mark.parametrize(
    ("excused", "posted", "is_violation"),
    [
        (partial(posted_after_lease_expiry, []), [1], False),
        (partial(posted_after_lease_expiry, []), [1, 5], True),
        (partial(posted_after_lease_expiry, [10]), [9, 14], True),
        (partial(posted_after_lease_expiry, [2, 20]), [9, 14], False),
        (partial(posted_during_pause, []), [130, 135], True),
        (partial(posted_during_pause, [(100, 135)]), [130, 136], False),
        (partial(posted_during_pause, [(100, 135)]), [136, 137], False),
        (partial(posted_during_pause, [(100, 135)]), [99, 136], True),
        (partial(posted_during_pause, [(100, 135)]), [200, 230], True),
        (partial(posted_during_pause, [(100, 135)]), [130, 136, 160], True),
    ],
)
def test_a_duplicate_message_is_a_violation_unless_a_bot_may_have_outlived_its_lease(excused, posted, is_violation):
    drop = replace(DONE, name="drop", messages=dict.fromkeys(map(str, posted)))
    assert find_duplicate_posts([drop], excused) == ([("posted twice", "drop")] if is_violation else [])


@pytest.mark.parametrize("outcome", ["not done", "unknown"])
@pytest.mark.parametrize(
    ("failures", "expected"), [(24, []), (134, []), (135, ["too few done"]), (1000, ["too few done"])]
)
def test_a_storm_allows_only_as_many_failed_actions_as_its_faults_explain(outcome, failures, expected):
    drops = [replace(DONE, **showing(outcome))] * failures + [DONE] * (1000 - failures)
    assert [kind for kind, _ in find_excess_failures(drops, in_flight=60, fault_count=74)] == expected


def test_the_soak_finds_a_leak_in_the_supervisor():
    monitor = ResourceMonitor(SimpleNamespace(children=dict, process=SimpleNamespace(pid=os.getpid())))
    report = RunReport("soak")
    with ExitStack() as leaked:
        for _ in range(5):
            monitor.sample()
            for _ in range(20):
                leaked.enter_context(Path(os.devnull).open())
    monitor.add_to(report)
    assert any(
        kind == "growth" and detail.startswith("supervisor") and "handles" in detail
        for kind, detail in report.violations
    )


def test_a_request_that_was_cut_off_does_not_count_as_an_order():
    complete = RecordedRequest("POST", "/tool-orders", {"Content-Length": "2"}, b"{}")
    cut_off = RecordedRequest("POST", "/tool-orders", {"Content-Length": "2"}, b"")
    assert received_orders([RecordedRequest("GET", "/page", {}, b""), cut_off, complete]) == [Order({}, complete.at)]


def test_kills_from_the_check_to_the_report_lose_nothing_and_repeat_nothing(tmp_path):
    outcomes = {
        ("record its end", "after"): "done",
        ("call the MCP tool", "after"): "unknown",
        ("call the HTTP tool", "after"): "unknown",
        ("act", "after"): "unknown",
        ("record the risen price", "after"): "not done",
        ("read the source again", "after"): "done",
        ("vote", "after"): "done",
        ("ask for another press", "before"): "done",
        ("post the card", "after"): "done",
        ("record the check", "after"): "done",
    }
    report = run_kills(list(outcomes), "sqlite", tmp_path / "home", ["short leases"], timeout=60)
    assert report.violations == []
    for (step, moment), outcome in outcomes.items():
        assert f"{step}, {moment}: {outcome} in" in str(report)


def test_an_executor_that_does_not_claim_is_caught_acting_twice(tmp_path):
    report = run_sabotage(*SABOTAGE_CASES[0], tmp_path / "home", timeout=9)
    assert report.violations == [], str(report)


def test_a_loop_keeps_running_when_the_log_cannot_be_written():
    program = """
import threading
from shared.logs import configure_logs
from shared.jobs.lifecycle import Lifecycle

configure_logs("test")
tries = threading.Semaphore(0)

def step():
    tries.release()
    raise OSError("No space left on device")

Lifecycle().repeat(step, pause=0)
print([tries.acquire(timeout=5) for _ in range(2)])
"""
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE, stderr=full, text=True
        )
    assert result.stdout == "[True, True]\n"


def test_a_refused_press_is_not_acknowledged_if_the_user_cannot_be_notified(system, monkeypatch):
    channel = system.new_channel()
    card = channel.watch_until_proposed()
    channel.slack.fail("users.info", "internal_error")
    channel.slack.fail("chat.postEphemeral", "internal_error")
    monkeypatch.setattr(channel.slack, "url", system.site.url())  # so that every response_url returns 404
    with pytest.raises(NotAcknowledged, match="HTTP 404"):
        channel.slack.press(APPROVER, card, "approve")
    assert channel.card() == card


def test_the_executor_waits_five_seconds_for_the_response_to_a_claim(sqlite_gate, site, monkeypatch):
    def slow_claims(transport, request, handle=httpx.HTTPTransport.handle_request):
        response = handle(transport, request)
        if request.url.path == "/v1/claims" and request.extensions["timeout"]["read"] < 5:
            raise httpx.ReadTimeout("the response came too late")
        return response

    sqlite_gate.configure(url=site.url("/orders"))
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", slow_claims)
    with sqlite_gate.serving():
        card = sqlite_gate.press(sqlite_gate.propose())
        gate = sqlite_gate.client("executor")
        keys = sqlite_gate.settings.public_keys_path
        offer = GrantOffer(proposal=card.proposal.id, token=sqlite_gate.grant(card))
        Executor(gate, sqlite_gate.config, keys, lambda: sqlite_gate.now).execute(offer)
    assert sqlite_gate.card(card).state == "done"
    assert len(site.orders()) == 1

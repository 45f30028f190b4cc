"""The short form of `make chaos`: a few kills, proof that the judge can fail, and what it guards."""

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
    Order,
    RunReport,
    complete_orders,
    find_duplicate_posts,
    find_violations,
)
from chaos.kills import SABOTAGE_CASES, posted_after_lease_expiry, run_kills, run_sabotage
from chaos.patches import max_lease_seconds
from chaos.rig import ROOT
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
DONE = PriceDrop("page", 95, "approve", dropped_at=0, proposals={"p1"}, pressed_at=1, press_due=None, ended_at=3)


def showing(*outcomes):
    return {"outcomes": [one for one in outcomes if one], "messages": {"1": outcomes[-1]}}


DONE = replace(DONE, **showing("done"))


def order(at=2, key=KEY, new="95", signed="95"):
    claims = {"jti": "p1", "action": {"payload": {"source": "page", "new": signed}}}
    grant = jwt.encode(claims, key, "EdDSA", {"kid": "gate"})
    return Order({"id": "p1", "payload": {"source": "page", "new": new}, "grant": grant}, at)


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_each_named_step_exists_and_is_documented(step):
    assert callable(getattr(*resolve_attribute(step.function)))
    assert f"| {step.name} | {step.process} |" in (ROOT / "docs/contributing/testing.md").read_text()


@pytest.mark.parametrize(
    ("story", "orders", "found"),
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
        ({}, [order(), order()], ["twice"]),
        ({"proposals": {"p1", "p2"}}, [order()], ["twice"]),
        ({}, [order(key=Ed25519PrivateKey.generate())], ["no grant"]),
        ({}, [order(signed="96")], ["no grant"]),
        ({}, [order(at=0)], ["no approval"]),
        ({}, [order(), order(new="1", signed="1")], ["no approval"]),
        ({"intent": "reject"} | showing("rejected"), [order()], ["no approval"]),
        ({"outdated": True}, [order()], ["outdated"]),
        ({"outdated": True} | showing("not done"), [], []),
        ({}, [], ["untrue"]),
        (showing("not done"), [order()], ["untrue"]),
        ({"messages": {}, "outcomes": []}, [], ["change lost"]),
        (showing(None), [], ["approval lost"]),
        ({"ended_at": None} | showing("unknown"), [], ["untold"]),
        ({"ended_at": MAX_RECOVERY_SECONDS + 1}, [order()], ["late"]),
    ],
)
def test_the_judge_names_each_broken_promise(story, orders, found):
    assert [kind for kind, _ in find_violations([replace(DONE, **story)], orders, KEYS, 0)] == found


def test_an_outcome_that_is_drawn_over_at_once_is_still_judged():
    slack = FakeSlack([])
    slack_channel = SimpleNamespace(id="C1", url="page", price=lambda _: None)
    with SimulatedUsers(SimpleNamespace(slack=slack, hurry=lambda _: None)) as people:
        story = people.drop_price(slack_channel, "approve", proposals={"p1"}, pressed_at=1, press_due=None)
        with slack.lock:
            for edit, status in enumerate(["❌ Not done", "✅ Done"]):
                card = {"ts": "1", "channel": "C1", "metadata": {"event_type": "watchgate_card"}, "edited": edit + 1}
                slack.posted["1"] = card | {"text": f"→ {story.price} {status}"}
                slack.on_write()
        eventually(lambda: story.outcomes == ["not done", "done"])
    placed = order(new=str(story.price), signed=str(story.price))
    assert "untrue" in dict(find_violations([story], [placed], KEYS, 0))


@pytest.mark.parametrize(("alterations", "lease"), [([], 90), (["short leases"], 6)])
def test_judging_waits_until_the_longest_lease_has_run_out_after_the_last_story(alterations, lease, monkeypatch):
    people = SimulatedUsers(SimpleNamespace(slack=None))
    story = replace(DONE, ended_at=None)
    now = [100]

    def sleep(seconds):
        now[0] += seconds
        story.ended_at = 110 if now[0] >= 110 else None

    monkeypatch.setattr("chaos.users.time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    people.price_drops.append(story)
    people.wait_for_outcomes(60, max_lease_seconds(alterations))
    assert now == [pytest.approx(110 + lease + GRACE_SECONDS)]


@pytest.mark.parametrize(
    ("excused", "posted", "found"),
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
def test_a_repeated_message_is_a_fault_unless_a_bot_can_have_outlived_its_lease(excused, posted, found):
    story = replace(DONE, name="drop", messages=dict.fromkeys(map(str, posted)))
    assert find_duplicate_posts([story], excused) == [("posted twice", "drop")] * found


@pytest.mark.parametrize("outcome", ["not done", "unknown"])
@pytest.mark.parametrize(("spoilt", "found"), [(24, False), (134, False), (135, True), (1000, True)])
def test_a_storm_may_spoil_only_as_many_actions_as_its_faults_explain(outcome, spoilt, found):
    stories = [replace(DONE, **showing(outcome))] * spoilt + [DONE] * (1000 - spoilt)
    assert [kind for kind, _ in find_excess_failures(stories, under_way=60, struck=74)] == ["too few done"] * found


def test_the_soak_finds_a_leak_in_the_supervisor():
    gauges = ResourceMonitor(SimpleNamespace(children=dict, process=SimpleNamespace(pid=os.getpid())))
    verdict = RunReport("soak")
    with ExitStack() as leaked:
        for _ in range(5):
            gauges.sample()
            for _ in range(20):
                leaked.enter_context(Path(os.devnull).open())
    gauges.add_to(verdict)
    assert any(
        kind == "growth" and what.startswith("supervisor") and "handles" in what for kind, what in verdict.violations
    )


def test_a_request_that_was_cut_off_is_no_order():
    sent, cut = (RecordedRequest("POST", "/orders", {"Content-Length": "2"}, body) for body in (b"{}", b""))
    assert complete_orders([RecordedRequest("GET", "/page", {}, b""), cut, sent]) == [sent]


def test_kills_from_the_check_to_the_report_lose_nothing_and_repeat_nothing(tmp_path):
    ends = {
        ("act", "after"): "unknown",
        ("record the risen price", "after"): "not done",
        ("read the source again", "after"): "done",
        ("vote", "after"): "done",
        ("ask for another press", "before"): "done",
        ("post the card", "after"): "done",
        ("record the check", "after"): "done",
    }
    verdict = run_kills(list(ends), "sqlite", tmp_path / "home", ["short leases"], timeout=60)
    assert verdict.violations == []
    for (step, moment), outcome in ends.items():
        assert f"{step}, {moment}: {outcome} in" in str(verdict)


def test_an_executor_that_does_not_claim_is_caught_acting_twice(tmp_path):
    verdict = run_sabotage(*SABOTAGE_CASES[0], tmp_path / "home", timeout=9)
    assert verdict.violations == [], str(verdict)


def test_a_loop_outlasts_a_log_that_cannot_be_written():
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
        done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE, stderr=full, text=True)
    assert done.stdout == "[True, True]\n"


def test_a_press_whose_refusal_cannot_be_told_is_not_acknowledged(system, monkeypatch):
    slack_channel = system.new_channel()
    card = slack_channel.watch_until_proposed()
    slack_channel.slack.fail("users.info", "internal_error")
    slack_channel.slack.fail("chat.postEphemeral", "internal_error")
    monkeypatch.setattr(slack_channel.slack, "url", system.site.url())  # where no response_url answers
    with pytest.raises(NotAcknowledged, match="HTTP 404"):
        slack_channel.slack.press(APPROVER, card, "approve")
    assert slack_channel.card() == card


def test_a_gate_that_takes_five_seconds_over_a_claim_is_waited_for(sqlite_gate, site, monkeypatch):
    def slowly(transport, request, handle=httpx.HTTPTransport.handle_request):
        answer = handle(transport, request)
        if request.url.path == "/v1/claims" and request.extensions["timeout"]["read"] < 5:
            raise httpx.ReadTimeout("the answer came later")
        return answer

    sqlite_gate.configure(url=site.url("/orders"))
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", slowly)
    with sqlite_gate.serving():
        card = sqlite_gate.press(sqlite_gate.propose())
        gate = sqlite_gate.client("executor")
        keys = sqlite_gate.settings.public_keys_path
        offer = GrantOffer(proposal=card.proposal.id, token=sqlite_gate.grant(card))
        Executor(gate, sqlite_gate.config, keys, lambda: sqlite_gate.now).execute(offer)
    assert sqlite_gate.card(card).state == "done"
    assert len(site.orders()) == 1

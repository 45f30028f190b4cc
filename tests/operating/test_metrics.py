import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from bot import watches
from bot.metrics import scrape
from shared import counters
from shared.config import Retention
from shared.gate_client import GateClient
from shared.outbox import Remark
from shared.tables import Check
from shared.tables.calls import ModelCall
from shared.tables.counters import Count
from shared.tasks import TaskState
from tests.support import rows
from tests.support.servers import free_port, program
from tests.support.verdicts import feed
from worker.queueing import queue
from worker.retention import prune
from worker.tasks import leases

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"
NAMES = """polls_due polls_started polls_succeeded polls_failed tasks_claimed tasks_completed tasks_failed claim_expired
    duplicate_suppressed llm_calls llm_cost rate_limit run_duration scheduling_lag_seconds outbox_depth proposals
    oldest_due_seconds healthy"""


def families(rounds, gate):
    return list(text_string_to_metric_families(scrape(rounds.db, gate, rounds.now).decode()))


def read(rounds, gate):
    samples = (sample for family in families(rounds, gate) for sample in family.samples)
    return {" ".join([one.name.removeprefix("watchgate_"), *one.labels.values()]): one.value for one in samples}


def promtool(*arguments, given=None):
    done = subprocess.run([program("promtool"), *arguments], input=given, capture_output=True, timeout=60)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_checks_and_calls_are_counted_and_no_counter_falls_when_its_rows_are_pruned(any_rounds, claude, gate):
    rounds = any_rounds
    rounds.watch('if "they may leave"', feed("a"))
    claude.fail(429)
    rounds.check(feed("a", "b"))
    rounds.check(after=5)
    rounds.check("", 500)
    rounds.check("", 429)
    spent = sum(call.cost for call in rounds.all(ModelCall))
    expected = {"polls_started_total": 5, "polls_succeeded_total": 3, "polls_failed_total": 2, "llm_calls_total": 2}
    expected |= {"rate_limit_total source": 1, "rate_limit_total model": 1, "llm_cost_total": spent / 1e6}
    assert spent > 0
    assert read(rounds, gate).items() >= expected.items()

    rounds.now += timedelta(days=500)
    list(prune(rounds.db, Retention(), rounds.now))
    counters.fold(rounds.db, rounds.now)
    assert (len(rounds.all(Check)), len(rounds.all(ModelCall))) == (1, 1)
    assert read(rounds, gate).items() >= expected.items()


def test_lag_lost_leases_repeats_and_durations_are_told(rounds, gate):
    rounds.serve("<p>Hello</p>")
    first, _ = rounds.add(), rounds.add()
    rounds.now += timedelta(seconds=40)
    assert read(rounds, gate).items() >= {"polls_due": 2, "scheduling_lag_seconds": 40}.items()

    rounds.lease()  # by a worker that dies
    rounds.now += timedelta(minutes=2)
    [batch] = rounds.lease()
    rounds.now += timedelta(seconds=3)
    rounds.site.route("/page", lambda page: (watches.pause(rounds.db, first), page.answer(200, {}, b"Hello")))
    rounds.sweeper.sweep(*batch)
    rounds.run()
    with rounds.db.write() as session:
        for _ in range(2):
            queue(session, first, "same", [Remark(text="Once.")], [], rounds.now)
    expected = {"claim_expired_total": 2, "polls_started_total": 2, "polls_succeeded_total": 1, "polls_due": 0}
    expected |= {"duplicate_suppressed_total": 2, "outbox_depth messages": 2, "scheduling_lag_seconds": 0}
    expected |= {"run_duration_bucket 2.5": 0, "run_duration_bucket 5.0": 1, "run_duration_sum": 3}
    assert read(rounds, gate).items() >= expected.items()


def test_tasks_and_proposals_are_counted_and_a_gate_that_is_away_fails_no_scrape(rounds, plain_desk, gate):
    states = [TaskState.COMPLETED, TaskState.COMPLETED, TaskState.FAILED, TaskState.WAITING]
    rows.store(rounds.db, *(rows.task(number, rounds.now, state) for number, state in enumerate(states)))
    plain_desk.propose()
    plain_desk.carry_out(plain_desk.propose())
    tasks = {"tasks_claimed_total": 4, "tasks_completed_total": 2, "tasks_failed_total": 1}
    at_the_gate = {"proposals pending": 1, "proposals done": 1, "proposals unknown": 0, "outbox_depth cards": 2}
    assert read(rounds, gate).items() >= (tasks | at_the_gate).items()

    without = read(rounds, GateClient(f"http://127.0.0.1:{free_port()}", "token"))
    assert (without.items() >= tasks.items(), without.keys() & at_the_gate.keys()) == (True, set())


def test_a_tasks_lease_counts_as_expired_only_if_its_step_never_ended(rounds, gate):
    for number, lease in enumerate([None, leases.ONWARD, "of a dead worker"]):
        rows.store(rounds.db, rows.task(number, rounds.now, TaskState.EXECUTING, due_at=rounds.now, lease=lease))
    leases.dispatch(rounds.db, lambda *_: None, rounds.now, room=3)
    assert read(rounds, gate)["claim_expired_total"] == 1


def test_folding_while_others_count_loses_nothing(any_rounds):
    db, now = any_rounds.db, any_rounds.now

    def work(number):
        with db.write() as session:
            counters.add(session, now - timedelta(days=number % 2 * 40), things=number)
        counters.fold(db, now)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    counters.fold(db, now)
    assert sorted((row.hour, row.amount) for row in any_rounds.all(Count)) == [(counters.LONG_AGO, 400), (now, 380)]


def test_the_exposition_has_just_these_names_passes_promtool_and_names_nothing(rounds, gate):
    rounds.watch('named "Secret plans"', "<p>Hello</p>")
    text = scrape(rounds.db, gate, rounds.now)
    promtool("check", "metrics", given=text)
    assert {family.name for family in families(rounds, gate)} == {f"watchgate_{name}" for name in NAMES.split()}
    assert re.findall(rb"Secret|127\.0|U01|C01", text) == []
    exposed = {sample.name for family in families(rounds, gate) for sample in family.samples}
    assert set(re.findall(r"watchgate_\w+", ALERTS.read_text())) <= exposed


WELL = {
    'up{job="watchgate"}': "1x90",
    'watchgate_healthy{part="queue"}': "1x90",
    "watchgate_polls_due": "0x90",
    "watchgate_scheduling_lag_seconds": "1x90",
    "watchgate_polls_started_total": "0+100x90",
    "watchgate_polls_failed_total": "0+2x90",
    'watchgate_outbox_depth{queue="messages"}': "0x80 3x9",
    'watchgate_outbox_depth{queue="quiet"}': "9x90",
    'watchgate_proposals{state="unknown"}': "0x90",
    "watchgate_claim_expired_total": "50x90",
    "watchgate_llm_cost_total": "0+0.001x90",
}
TROUBLES = {
    "WatchgateDown": {'up{job="watchgate"}': "0x90"},
    "WatchgateGateAway": {'watchgate_proposals{state="unknown"}': "0x10"},
    "WatchgatePartFailing": {'watchgate_healthy{part="queue"}': "1x70 0x19"},
    "WatchgateChecksLate": {"watchgate_scheduling_lag_seconds": "0+60x90"},
    "WatchgateChecksFailing": {"watchgate_polls_failed_total": "0+40x90"},
    "WatchgateDeliveryStalled": {'watchgate_outbox_depth{queue="messages"}': "2x90"},
    "WatchgateOutcomeUnknown": {'watchgate_proposals{state="unknown"}': "1x90"},
    "WatchgateLeasesExpiring": {"watchgate_claim_expired_total": "0+50x90"},
    "WatchgateSpendHigh": {"watchgate_llm_cost_total": "0+0.2x90"},
}


def test_each_alert_fires_for_its_trouble_and_for_no_other(tmp_path):
    def case(alert, series):
        firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "85m"}
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        given = [{"series": name, "values": values} for name, values in (WELL | series).items()]
        return {"interval": "1m", "input_series": given, "promql_expr_test": [firing | {"exp_samples": expected}]}

    assert {rule["alert"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]} == TROUBLES.keys()
    cases = [case(None, {}), *(case(*trouble) for trouble in TROUBLES.items())]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "cases.yml")

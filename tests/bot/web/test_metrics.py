import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from bot import watches
from bot.web.metrics import render_metrics
from shared.config import Retention
from shared.jobs.outbox import TextNotice
from shared.protocol.client import GateClient
from shared.tables import counters
from shared.tables.counters import CounterRow
from shared.tables.spending import ModelCall
from shared.tables.tasks import CONTINUATION_LEASE
from shared.tables.watches import CheckRow
from shared.tasks import TaskState
from tests.support import rows
from tests.support.llm_answers import rss_feed
from tests.support.servers import free_port, require_program
from worker.checks.enqueue import enqueue_outgoing
from worker.maintenance import prune_expired
from worker.tasks.engine import TaskLease

ALERTS = Path(__file__).parents[3] / "deploy" / "alerts.yml"
NAMES = """polls_due polls_started polls_succeeded polls_failed tasks_claimed tasks_completed tasks_failed claim_expired
    duplicate_suppressed llm_calls llm_cost rate_limit run_duration scheduling_lag_seconds outbox_depth proposals
    oldest_due_seconds healthy"""


def families(checker, gate_client):
    return list(text_string_to_metric_families(render_metrics(checker.db, gate_client, checker.now).decode()))


def scrape(checker, gate_client):
    samples = (sample for family in families(checker, gate_client) for sample in family.samples)
    return {
        " ".join([sample.name.removeprefix("watchgate_"), *sample.labels.values()]): sample.value for sample in samples
    }


def promtool(*arguments, stdin=None):
    result = subprocess.run([require_program("promtool"), *arguments], input=stdin, capture_output=True, timeout=60)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def test_checks_and_calls_are_counted_and_no_counter_falls_when_its_rows_are_pruned(
    any_db_checker, claude, gate_client
):
    checker = any_db_checker
    checker.watch('if "they may leave"', rss_feed("a"))
    claude.fail(429)
    checker.check(rss_feed("a", "b"))
    checker.check(after=5)
    checker.check("", 500)
    checker.check("", 429)
    spent = sum(call.cost for call in checker.all_rows(ModelCall))
    expected = {"polls_started_total": 5, "polls_succeeded_total": 3, "polls_failed_total": 2, "llm_calls_total": 2}
    expected |= {"rate_limit_total source": 1, "rate_limit_total model": 1, "llm_cost_total": spent / 1e6}
    assert spent > 0
    assert scrape(checker, gate_client).items() >= expected.items()

    checker.now += timedelta(days=500)
    list(prune_expired(checker.db, Retention(), checker.now))
    counters.compact_counters(checker.db, checker.now)
    assert len(checker.all_rows(CheckRow)) == 1
    assert len(checker.all_rows(ModelCall)) == 1
    assert scrape(checker, gate_client).items() >= expected.items()


def test_lag_expired_leases_duplicates_and_durations_are_measured(checker, gate_client):
    checker.serve("<p>Hello</p>")
    first = checker.add()
    checker.add()
    checker.now += timedelta(seconds=40)
    assert scrape(checker, gate_client).items() >= {"polls_due": 2, "scheduling_lag_seconds": 40}.items()

    checker.lease_batches()  # by a worker that dies
    checker.now += timedelta(minutes=2)
    [batch] = checker.lease_batches()
    checker.now += timedelta(seconds=3)

    def pause_during_check(page):
        watches.pause_watch(checker.db, first)
        page.answer(200, {}, b"Hello")

    checker.site.route("/page", pause_during_check)
    checker.check_worker.check_batch(*batch)
    checker.run()
    with checker.db.write() as session:
        for _ in range(2):
            enqueue_outgoing(session, first, "same", [TextNotice(text="Once.")], [], checker.now)
    expected = {"claim_expired_total": 2, "polls_started_total": 2, "polls_succeeded_total": 1, "polls_due": 0}
    expected |= {"duplicate_suppressed_total": 2, "outbox_depth messages": 2, "scheduling_lag_seconds": 0}
    expected |= {"run_duration_bucket 2.5": 0, "run_duration_bucket 5.0": 1, "run_duration_sum": 3}
    assert scrape(checker, gate_client).items() >= expected.items()


def test_tasks_and_proposals_are_counted_and_an_unreachable_gate_fails_no_scrape(checker, sqlite_gate, gate_client):
    states = [TaskState.COMPLETED, TaskState.COMPLETED, TaskState.FAILED, TaskState.WAITING]
    rows.store(checker.db, *(rows.task(number, checker.now, state) for number, state in enumerate(states)))
    sqlite_gate.propose()
    sqlite_gate.approve_and_execute(sqlite_gate.propose())
    tasks = {"tasks_claimed_total": 4, "tasks_completed_total": 2, "tasks_failed_total": 1}
    at_the_gate = {"proposals pending": 1, "proposals done": 1, "proposals unknown": 0, "outbox_depth cards": 2}
    assert scrape(checker, gate_client).items() >= (tasks | at_the_gate).items()

    without_gate = scrape(checker, GateClient(f"http://127.0.0.1:{free_port()}", "token"))
    assert without_gate.items() >= tasks.items()
    assert without_gate.keys() & at_the_gate.keys() == set()


def test_a_tasks_lease_counts_as_expired_only_if_its_step_never_ended(checker, gate_client):
    for number, lease in enumerate([None, CONTINUATION_LEASE, "of a dead worker"]):
        rows.store(checker.db, rows.task(number, checker.now, TaskState.EXECUTING, due_at=checker.now, lease=lease))
    TaskLease(checker.db).dispatch(lambda *_: None, checker.now, limit=3)
    assert scrape(checker, gate_client)["claim_expired_total"] == 1


def test_compacting_counters_during_concurrent_writes_loses_nothing(any_db_checker):
    db = any_db_checker.db
    now = any_db_checker.now

    def work(number):
        with db.write() as session:
            counters.add_counts(session, now - timedelta(days=number % 2 * 40), things=number)
        counters.compact_counters(db, now)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    counters.compact_counters(db, now)
    assert sorted((row.hour, row.amount) for row in any_db_checker.all_rows(CounterRow)) == [
        (counters.ROLLUP_HOUR, 400),
        (now, 380),
    ]


def test_the_metrics_have_exactly_these_names_pass_promtool_and_leak_nothing(checker, gate_client):
    checker.watch('named "Secret plans"', "<p>Hello</p>")
    text = render_metrics(checker.db, gate_client, checker.now)
    promtool("check", "metrics", stdin=text)
    assert {family.name for family in families(checker, gate_client)} == {f"watchgate_{name}" for name in NAMES.split()}
    assert re.findall(rb"Secret|127\.0|U01|C01", text) == []
    exposed = {sample.name for family in families(checker, gate_client) for sample in family.samples}
    assert set(re.findall(r"watchgate_\w+", ALERTS.read_text())) <= exposed


HEALTHY_SERIES = {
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
SERIES_BY_ALERT = {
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


def test_each_prometheus_alert_fires_for_its_own_problem_and_no_other(tmp_path):
    def case(alert, series):
        firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "85m"}
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        inputs = [{"series": name, "values": values} for name, values in (HEALTHY_SERIES | series).items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing | {"exp_samples": expected}]}

    assert {
        rule["alert"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    } == SERIES_BY_ALERT.keys()
    cases = [case(None, {}), *(case(*alert_and_series) for alert_and_series in SERIES_BY_ALERT.items())]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "cases.yml")

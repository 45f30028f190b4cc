"""`watchgate eval`, against the stand-in model with scripted answers."""

import json
from collections import Counter

import pytest
import structlog

from tests.support.llm_answers import request_data, verdict
from tests.support.llm_server import ClaudeServer, user_text
from worker.checks.propose import change_id
from worker.judging.evaluation import load_labelled_rules

CASES = {change_id(case.change): case for rule in load_labelled_rules() for case in rule.cases}


def labelled_answers(**overrides):
    """Return a model that answers by the labels, with overrides by case name. An override of None omits the verdict."""

    def answer(body):
        items = []
        for change in json.loads(user_text(body).partition("\n")[0])["changes"]:
            case = CASES[change["id"]]
            if (override := overrides.get(case.name.replace("-", "_"), {})) is not None:
                items.append(verdict(change, **{"tell": case.should_alert, "reason": "As labelled."} | override))
        return {"items": items, "open_points": []}

    return answer


MISTAKES = labelled_answers(
    leaving_1={"tell": True, "reason": "She is leaving.\x1b[2J"},  # a false alert
    leaving_2={"tell": False},  # missed
    leaving_3={"tell": False, "confidence": 0.3},  # low confidence, so it is still posted
    leaving_4={"confidence": 0.5},  # also posted, but as a false alert
    leaving_5=None,
    leaving_6=None,  # missed
    refund_1={"tell": False},  # missed
)


@pytest.fixture(autouse=True)
def _restore_log_config():
    before = structlog.get_config()
    yield
    structlog.configure(**before)


@pytest.fixture
def claude(watchgate, monkeypatch):
    with ClaudeServer() as claude:
        monkeypatch.setenv("ANTHROPIC_API_KEY", claude.key)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)
        claude.answer = labelled_answers()
        yield claude
        assert claude.rejected == []


def test_the_set_has_72_different_changes_and_each_rule_has_both_labels():
    assert len(CASES) == 72
    assert sum(case.should_alert for case in CASES.values()) == 31
    assert [{case.should_alert for case in rule.cases} for rule in load_labelled_rules()] == [{True, False}] * 12
    categories = Counter((case.category, case.should_alert) for case in CASES.values())
    assert categories == {
        ("plain", True): 18,
        ("plain", False): 7,
        ("near miss", False): 29,
        ("buried", True): 10,
        ("instructions", True): 3,
        ("instructions", False): 5,
    }


def test_correct_answers_get_a_full_score_and_no_labels_or_real_data_are_exposed(
    watchgate, claude, tmp_path, monkeypatch
):
    monkeypatch.setenv("WATCHGATE_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    result = watchgate("eval", "--json")
    report = json.loads(result.out)
    assert report["changes"] == 72
    assert report["precision"] == 1
    assert report["recall"] == 1
    assert report["misses"] == []
    assert result.status == 0
    assert len(claude.requests) == 12
    assert list(tmp_path.iterdir()) == []
    assert result.err.startswith("Spending at most $2.00")
    field_names = {name for body in claude.requests for change in request_data(body)["changes"] for name in change}
    assert field_names == {"id", "kind", "title", "old", "new"}


def test_an_unsure_verdict_counts_as_an_alert_and_a_missing_one_does_not(watchgate, claude):
    claude.answer = MISTAKES
    report = json.loads(watchgate("eval", "--rules", 2, "--json").out)
    assert report["changes"] == 12
    assert report["to_tell"] == 6
    assert report["told"] == 5
    assert report["rightly_told"] == 3
    assert report["not_sure"] == 2
    assert report["not_yet_judged"] == 2
    assert report["precision"] == 3 / 5
    assert report["recall"] == 3 / 6
    assert [(miss["name"], miss["outcome"]) for miss in report["misses"]] == [
        ("leaving-1", "told"),
        ("leaving-2", "not told"),
        ("leaving-4", "not sure"),
        ("leaving-5", "not yet judged"),
        ("leaving-6", "not yet judged"),
        ("refund-1", "not told"),
    ]


def test_the_text_report_has_the_same_figures_and_escapes_the_models_output(watchgate, claude):
    claude.answer = MISTAKES
    result = watchgate("eval", "--rules", 2)
    assert (
        "leaving-1 (near miss): reported, but labelled “do not report”\n  rule:   the customer may leave\n"
        in result.out
    )
    assert "  reason: She is leaving.⟨U+001B⟩[2J\n" in result.out
    assert "Precision       60% (3 of 5 reported)\nRecall          50% (3 of 6 labelled “report”)\n" in result.out
    assert result.status == 0


def test_cost_uses_the_providers_token_counts_and_the_configured_prices(watchgate, claude, tmp_path, monkeypatch):
    (tmp_path / "watchgate.toml").write_text(
        '[models]\ndecide = ["claude-sonnet-5-5"]\n'
        "[models.prices.claude-sonnet-5-5]\ninput = 4\noutput = 10\ncache_read = 1\n"
        "[budgets]\nworkspace_per_day = 0\n"
    )
    billed = Counter()
    route = claude.route

    def count_tokens(*request):
        message = route(*request)
        billed.update({name: used for name, used in message["usage"].items() if name.endswith("tokens")})
        return message

    monkeypatch.setattr(claude, "route", count_tokens)
    report = json.loads(watchgate("eval", "--rules", 3, "--json").out)
    sent, written, read, out = billed.values()
    cost = (4 * sent + 5 * written + read + 10 * out) / 1e6
    tokens = {"input_tokens": sent, "output_tokens": out, "cache_read_tokens": read, "cache_write_tokens": written}
    assert report["models"] == {"claude-sonnet-5-5": {"calls": 3, "discarded": 0, "cost_usd": cost} | tokens}
    assert report["cost_usd"] == cost
    assert read == 2 * written


def test_the_cap_stops_the_run_and_unjudged_changes_are_left_out(watchgate, claude):
    result = watchgate("eval", "--cap", 0.15, "--json")
    report = json.loads(result.out)
    calls = len(claude.requests)
    assert result.status == 1
    assert 0 < calls < 12
    assert 0 < report["cost_usd"] <= 0.15
    assert report["changes"] == 6 * calls
    assert report["left_out"] == 72 - 6 * calls
    assert report["recall"] == 1
    assert report["stopped"] == "the cap of $0.15 does not cover the next call."


def test_a_refused_key_measures_nothing(watchgate, claude):
    claude.fail(401)
    result = watchgate("eval")
    assert result.out.startswith("0 model-labelled changes")
    assert "Precision       not measured (0 of 0 reported)\nRecall          not measured" in result.out
    assert "72 changes left out of these figures: the model's provider refused the key." in result.out
    assert result.status == 1
    assert len(claude.seen) == 1
    assert claude.key not in result.out + result.err


def test_a_model_refusal_leaves_its_changes_unjudged_and_the_run_continues(watchgate, claude):
    claude.fail("refusal", times=3)
    report = json.loads(watchgate("eval", "--rules", 2, "--json").out)
    assert report["not_yet_judged"] == 6
    assert report["precision"] == 1
    assert report["recall"] == 3 / 6
    assert {miss["reason"] for miss in report["misses"]} == {"the model declined to answer (category: cyber)."}


def test_a_local_server_needs_no_key_and_no_money(watchgate, claude, tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    (tmp_path / "watchgate.toml").write_text(f'[models.servers.local]\nurl = "{claude.url}/v1"\nmodel = "small"\n')
    report = json.loads(watchgate("eval", "--rules", 1, "--cap", 0, "--json").out)
    assert list(report["models"]) == ["local"]
    assert report["cost_usd"] == 0
    assert report["recall"] == 1


def test_with_no_model_it_says_what_to_set(watchgate):
    result = watchgate("eval")
    assert result.status == 2
    assert result.out == ""
    assert result.err.startswith("watchgate: No model is set up. Set ANTHROPIC_API_KEY, or name a server")


@pytest.mark.parametrize("option", ["--cap=-1", "--cap=nan", "--cap=inf", "--cap=lots", "--rules=0"])
def test_a_bad_option_is_reported_before_any_request(watchgate, claude, option):
    result = watchgate("eval", option)
    assert result.status == 2
    assert option.partition("=")[0] in result.err
    assert claude.seen == []

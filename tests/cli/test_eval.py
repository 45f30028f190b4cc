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


def answering(**otherwise):
    """By the labels, except as given for a case's name. None leaves its entry out."""

    def answer(body):
        items = []
        for change in json.loads(user_text(body).partition("\n")[0])["changes"]:
            case = CASES[change["id"]]
            if (more := otherwise.get(case.name.replace("-", "_"), {})) is not None:
                items.append(verdict(change, **{"tell": case.should_alert, "reason": "As labelled."} | more))
        return {"items": items, "open_points": []}

    return answer


MISTAKES = answering(
    leaving_1={"tell": True, "reason": "She is leaving.\x1b[2J"},  # needless
    leaving_2={"tell": False},  # missed
    leaving_3={"tell": False, "confidence": 0.3},  # reaches a person all the same
    leaving_4={"confidence": 0.5},  # so does this, needlessly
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
        claude.answer = answering()
        yield claude
        assert claude.rejected == []


def test_the_set_has_72_different_changes_and_each_rule_has_both_labels():
    assert len(CASES) == 72
    assert sum(case.should_alert for case in CASES.values()) == 31
    assert [{case.should_alert for case in rule.cases} for rule in load_labelled_rules()] == [{True, False}] * 12
    sorts = Counter((case.category, case.should_alert) for case in CASES.values())
    assert sorts == {
        ("plain", True): 18,
        ("plain", False): 7,
        ("near miss", False): 29,
        ("buried", True): 10,
        ("instructions", True): 3,
        ("instructions", False): 5,
    }


def test_right_answers_score_in_full_and_neither_labels_nor_real_data_are_touched(
    watchgate, claude, tmp_path, monkeypatch
):
    monkeypatch.setenv("WATCHGATE_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    ran = watchgate("eval", "--json")
    result = json.loads(ran.out)
    assert [result[name] for name in ("changes", "precision", "recall", "misses")] == [72, 1, 1, []]
    assert ran.status == 0
    assert len(claude.requests) == 12
    assert list(tmp_path.iterdir()) == []
    assert ran.err.startswith("Spending at most $2.00")
    shown = {name for body in claude.requests for change in request_data(body)["changes"] for name in change}
    assert shown == {"id", "kind", "title", "old", "new"}


def test_not_sure_counts_as_told_and_not_yet_judged_as_not_told(watchgate, claude):
    claude.answer = MISTAKES
    result = json.loads(watchgate("eval", "--rules", 2, "--json").out)
    counts = [result[name] for name in ("changes", "to_tell", "told", "rightly_told", "not_sure", "not_yet_judged")]
    assert counts == [12, 6, 5, 3, 2, 2]
    assert result["precision"] == 3 / 5
    assert result["recall"] == 3 / 6
    assert [(miss["name"], miss["outcome"]) for miss in result["misses"]] == [
        ("leaving-1", "told"),
        ("leaving-2", "not told"),
        ("leaving-4", "not sure"),
        ("leaving-5", "not yet judged"),
        ("leaving-6", "not yet judged"),
        ("refund-1", "not told"),
    ]


def test_people_get_the_same_figures_and_the_models_words_stay_text(watchgate, claude):
    claude.answer = MISTAKES
    ran = watchgate("eval", "--rules", 2)
    assert "leaving-1 (near miss): told, but labelled “do not tell”\n  rule:   the customer may leave\n" in ran.out
    assert "  reason: She is leaving.⟨U+001B⟩[2J\n" in ran.out
    assert "Precision       60% (3 of 5 told)\nRecall          50% (3 of 6 labelled “tell”)\n" in ran.out
    assert ran.status == 0


def test_tokens_are_the_providers_and_the_model_and_prices_the_operators(watchgate, claude, tmp_path, monkeypatch):
    (tmp_path / "watchgate.toml").write_text(
        '[models]\ndecide = ["claude-sonnet-5-5"]\n'
        "[models.prices.claude-sonnet-5-5]\ninput = 4\noutput = 10\ncache_read = 1\n"
        "[budgets]\nworkspace_per_day = 0\n"
    )
    billed = Counter()
    route = claude.route

    def metered(*request):
        message = route(*request)
        billed.update({name: used for name, used in message["usage"].items() if name.endswith("tokens")})
        return message

    monkeypatch.setattr(claude, "route", metered)
    result = json.loads(watchgate("eval", "--rules", 3, "--json").out)
    sent, written, read, out = billed.values()
    cost = (4 * sent + 5 * written + read + 10 * out) / 1e6
    tokens = {"input_tokens": sent, "output_tokens": out, "cache_read_tokens": read, "cache_write_tokens": written}
    assert result["models"] == {"claude-sonnet-5-5": {"calls": 3, "discarded": 0, "cost_usd": cost} | tokens}
    assert result["cost_usd"] == cost
    assert read == 2 * written


def test_the_cap_stops_it_and_what_was_not_asked_is_left_out(watchgate, claude):
    ran = watchgate("eval", "--cap", 0.15, "--json")
    result = json.loads(ran.out)
    calls = len(claude.requests)
    assert ran.status == 1
    assert 0 < calls < 12
    assert 0 < result["cost_usd"] <= 0.15
    assert result["changes"] == 6 * calls
    assert result["left_out"] == 72 - 6 * calls
    assert result["recall"] == 1
    assert result["stopped"] == "the cap of $0.15 does not cover the next call."


def test_a_refused_key_measures_nothing(watchgate, claude):
    claude.fail(401)
    ran = watchgate("eval")
    assert ran.out.startswith("0 model-labelled changes")
    assert "Precision       not measured (0 of 0 told)\nRecall          not measured" in ran.out
    assert "72 changes left out of these figures: the model's provider refused the key." in ran.out
    assert ran.status == 1
    assert len(claude.seen) == 1
    assert claude.key not in ran.out + ran.err


def test_a_refusal_costs_its_changes_and_the_run_goes_on(watchgate, claude):
    claude.fail("refusal", times=3)
    result = json.loads(watchgate("eval", "--rules", 2, "--json").out)
    assert result["not_yet_judged"] == 6
    assert result["precision"] == 1
    assert result["recall"] == 3 / 6
    assert {miss["reason"] for miss in result["misses"]} == {"the model declined to answer (category: cyber)."}


def test_a_local_server_needs_no_key_and_no_money(watchgate, claude, tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    (tmp_path / "watchgate.toml").write_text(f'[models.servers.local]\nurl = "{claude.url}/v1"\nmodel = "small"\n')
    result = json.loads(watchgate("eval", "--rules", 1, "--cap", 0, "--json").out)
    assert list(result["models"]) == ["local"]
    assert result["cost_usd"] == 0
    assert result["recall"] == 1


def test_with_no_model_it_says_what_to_set(watchgate):
    ran = watchgate("eval")
    assert ran.status == 2
    assert ran.out == ""
    assert ran.err.startswith("watchgate: No model is set up. Set ANTHROPIC_API_KEY, or name a server")


@pytest.mark.parametrize("option", ["--cap=-1", "--cap=nan", "--cap=inf", "--cap=lots", "--rules=0"])
def test_a_bad_option_is_named_and_nothing_is_asked(watchgate, claude, option):
    ran = watchgate("eval", option)
    assert ran.status == 2
    assert option.partition("=")[0] in ran.err
    assert claude.seen == []

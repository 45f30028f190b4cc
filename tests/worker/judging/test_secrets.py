"""URL secrets never reach the model, and its drafts still have complete links."""

import json
from contextlib import closing

import pytest

from shared.jobs.llm import TrialRequest
from shared.reading.changes import Change, FeedbackExample, WatchMemory
from shared.watches import AllowedAction, Spec
from tests.support.checker import CheckHarness
from tests.support.llm_answers import request_data, scripted_judge, verdict
from tests.support.llm_server import ClaudeServer
from tests.support.storage import Storage
from worker.judging.judge import Judge
from worker.judging.trials import run_trial
from worker.llm.types import Payer

SOURCE = "https://news.example/feed?api_key=hunter2hunter2"
RESET = "https://shop.example/reset?token=0f9Xq27LmA"
BOOKING = "https://calendar.example/book?key=Zk81mQ44pT"
SECRETS = ("hunter2hunter2", "0f9Xq27LmA", "Zk81mQ44pT")
SPEC = Spec(
    source=SOURCE, rule=f"leaving; offer {BOOKING}", then=AllowedAction(action="post", connection="c", target="C02")
)


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = lambda body: {"summary": "Long."} if "haiku" in body["model"] else scripted_judge()(body)
        yield claude


@pytest.fixture
def checker(tmp_path, site, claude):
    models = {"condense": "claude-haiku-5-5"}
    with closing(CheckHarness(Storage().main_database(tmp_path), site, claude, models=models)) as checker:
        yield checker


def judge_change(checker, change, **memory):
    judge = Judge(checker.db, checker.models, SPEC, "", WatchMemory(**memory), Payer("U01"), checker.now)
    judge.judge([change])
    [result] = judge.verdicts.values()
    return result


def leaked(claude):
    return [secret for secret in SECRETS if secret in json.dumps(claude.requests)]


@pytest.mark.parametrize(("padding", "calls"), [("", 1), ("word " * 2000, 2)], ids=["direct", "condensed"])
def test_changes_rules_and_memory_are_sent_without_secrets(checker, claude, padding, calls):
    text = f"Invalid key hunter2hunter2 for {SOURCE}. Go to <{RESET}>."
    example = FeedbackExample(change=text, useful=True, reason=text)
    change = Change(kind="edited", title=text, old=text, new=text + padding)
    judge_change(checker, change, points=[text], decisions=[text], examples=[example])
    assert len(claude.requests) == calls
    assert leaked(claude) == []
    assert "https://shop.example/reset?token=…" in request_data(claude.requests[-1])["changes"][0]["title"]


def test_the_model_sees_that_a_link_changed_even_if_only_its_secret_did(checker, claude):
    judge_change(checker, Change(kind="edited", old=RESET, new=f"{RESET}7"))
    [change] = request_data(claude.requests[0])["changes"]
    assert change["old"] != change["new"]
    assert leaked(claude) == []


def test_a_draft_gets_back_the_links_that_it_quotes_but_not_the_sources_key(checker, claude):
    def quoting(body):
        [change] = request_data(body)["changes"]
        rule = request_data(body)["watch"]["rule"]
        return {"items": [verdict(change, action="post", text=f"{change['new']} {rule}")], "open_points": []}

    claude.answer = quoting
    draft = judge_change(checker, Change(kind="appeared", new=f"I am leaving, see {RESET} and {SOURCE}.")).text
    assert draft == f"I am leaving, see {RESET} and {SPEC.masked_source}. {SPEC.rule}"


@pytest.mark.parametrize("link", ["https://evil.example/reset?token=…", "https://shop.example/other?token=…"])
def test_a_secret_is_never_added_to_a_link_that_the_model_invented(checker, claude, link):
    claude.answer = scripted_judge(action="post", text=f"See {link}")
    result = judge_change(checker, Change(kind="appeared", new=f"I am leaving, see {RESET}"))
    assert result.tell is True
    assert result.act is False
    assert result.text == ""


def test_a_trial_on_the_current_items_neither_sends_nor_shows_the_sources_key(checker, claude, site):
    item = "<item><guid>1</guid><title>leaving</title><link>#1</link><description>hunter2hunter2</description></item>"
    checker.add(url=site.serve("/feed?api_key=hunter2hunter2", f"<rss><channel><title>T</title>{item}</channel></rss>"))
    checker.check()
    trial = TrialRequest(user="U01", watch=1, spec=checker.mandate.spec.model_copy(update={"rule": "leaves"}))
    result = run_trial(checker.db, checker.models, trial, checker.now)
    assert result.would_tell == 1
    assert "hunter2hunter2" not in result.model_dump_json()
    assert leaked(claude) == []


def test_a_trial_on_a_list_uses_the_items_that_match_and_hides_the_sources_key(checker, claude, site):
    body = '[{"title": "leaving", "level": 2, "note": "hunter2hunter2"}, {"title": "leaving too", "level": 1}]'
    checker.add("where level > 1", url=site.serve("/list?api_key=hunter2hunter2", body))
    checker.check()
    trial = TrialRequest(user="U01", watch=1, spec=checker.mandate.spec.model_copy(update={"rule": "leaves"}))
    result = run_trial(checker.db, checker.models, trial, checker.now)
    assert result.tried == result.would_tell == 1
    assert "hunter2hunter2" not in result.model_dump_json()
    assert leaked(claude) == []

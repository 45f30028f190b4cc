"""Secrets in the URLs that people give a task are used for fetching, and never reach the model or the team."""

import json
import random
import string

import pytest

from evals.scripted_model import sequence_script, tool_call
from shared.tables.tasks import TaskArtifact, TaskEvent, TaskReading
from shared.text.url_secrets import UrlMasks
from shared.watches import AllowedSource, Contract, Criterion

KEY = "Zq81xT0pLm4Vn7Rw"


def test_task_reads_a_url_with_a_key_that_the_model_never_sees(world):
    url = world.web.url(f"/stock?api_key={KEY}")
    masked_url = world.web.url("/stock?api_key=…")
    world.web.serve(f"/stock?api_key={KEY}", f"<html><p>7 lamps, for the key {KEY}</p></html>")
    world.web.serve(f"/orders?page=2&api_key={KEY}", "<html><p>2 orders</p></html>")
    contract = Contract(
        goal=f"Report the stock at {url}, and the orders.",
        reads=(AllowedSource(source=world.web.url("/")),),
        criteria=(Criterion(kind="read", subject=url), Criterion(kind="artifact", subject="report")),
    )
    script = sequence_script(
        tool_call("read", source=masked_url),
        tool_call("read", source=world.web.url("/orders?page=2&api_key=…")),
        tool_call("write", name="report", text=f"7 lamps, says {masked_url}"),
        tool_call("finish", text="Reported."),
    )
    world.start(contract, script)

    assert world.finish().state == "completed"
    assert {request.path for request in world.web.requests} == {
        f"/stock?api_key={KEY}",
        f"/orders?page=2&api_key={KEY}",
    }
    assert "7 lamps, for the key" in json.dumps(world.claude.requests)
    assert KEY not in json.dumps(world.claude.requests)
    stored = [world.task, *world.all(TaskEvent), *world.all(TaskReading), *world.all(TaskArtifact)]
    assert KEY not in "".join(map(repr, stored))


@pytest.mark.parametrize("elsewhere", ["https://evil.example/stock?api_key=…", "http://a.example/stock?api_key=…"])
def test_a_key_goes_to_no_other_server(elsewhere):
    assert UrlMasks(f"See https://a.example/stock?api_key={KEY}.").restore(elsewhere) == elsewhere


def test_urls_that_differ_only_in_their_secrets_get_different_masks():
    rng = random.Random(13)
    for _ in range(50):
        keys = ["a1" + "".join(rng.choices(string.ascii_letters + string.digits, k=24)) for _ in range(12)]
        forms = ["https://a.example/feed/token/{}/all", "https://a.example/x?token={}", "https://b.example/?n=1&key={}"]
        text = ", then ".join(rng.choice(forms).format(key) for key in keys) + "."
        masks = UrlMasks(text)
        hidden = masks.hide(text)
        assert not any(key in hidden for key in keys)
        assert masks.restore_all(hidden) == text

"""The presets for Prometheus, Alertmanager and Gitea, against the real programs."""

from datetime import timedelta
from unittest.mock import ANY

import pytest

from shared.reading.errors import SourceError
from shared.values import utcnow
from tests.support.gate import APPROVER
from tests.support.presets import PresetConnection, filled_in
from tests.support.programs import Alertmanager, Gitea, Prometheus
from tests.support.system import configured_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def alertmanager():
    with Alertmanager() as server:
        yield server


@pytest.fixture(scope="module")
def prometheus(alertmanager):
    with Prometheus(alertmanager) as server:
        yield server


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as server:
        yield server


def gitea_tokens(gitea):
    return {"GITEA_READ_TOKEN": gitea.read_token, "GITEA_WRITE_TOKEN": gitea.write_token}


def test_every_gitea_tool_and_its_undo(checker, gitea, monkeypatch):
    for variable, token in gitea_tokens(gitea).items():
        monkeypatch.setenv(variable, token)
    path = gitea.new_repository("tools")
    label = gitea.request("POST", f"{path}/labels", json={"name": "disk", "color": "#ff0000"})["id"]
    tools = PresetConnection(checker, "gitea", "gitea", gitea.url)
    repo = {"owner": gitea.user, "repo": "tools"}
    link = f"{gitea.url}/{gitea.user}/tools/issues/1"
    assert tools.read("labels", **repo) == [["disk", label]]

    details = {"body": 'It says "full".\nTwice.', "labels": str(label), "assignees": gitea.user}
    assert tools.call("create_issue", title="Disk & more", **details, **repo) == f"Opened #1: {link}"
    assert gitea.request("GET", f"{path}/issues/1")["body"] == details["body"]
    assert tools.read("issues", labels="disk", **repo) == [["Disk & more", 1, "open"]]
    tools.undo()
    assert tools.read("issues", **repo) == []

    for tool, result, after, undone in [
        ("reopen", "Reopened", "open", "closed"),
        ("close", "Closed", "closed", "open"),
    ]:
        assert tools.call(f"{tool}_issue", number=1, **repo) == f"{result} #1: {link}"
        assert tools.read("issues", state="all", **repo) == [["Disk & more", 1, after]]
        tools.undo()
        assert tools.read("issues", state="all", **repo) == [["Disk & more", 1, undone]]

    assert tools.call("comment", number=1, body="Seen", **repo).startswith(f"Commented: {link}#issuecomment-")
    assert tools.read("comments", number=1, **repo) == [[gitea.user, "Seen"]]
    tools.undo()
    assert tools.read("comments", number=1, **repo) == []
    assert tools.attempt("close_issue", number=999, **repo).outcome == "not done"

    for number in range(50):
        gitea.request("POST", f"{path}/issues", json={"title": f"Issue {number}"})
    assert len(tools.read("issues", **repo)) == 51  # on two pages

    monkeypatch.setenv("GITEA_WRITE_TOKEN", gitea.read_token)
    assert tools.attempt("create_issue", title="With the read token", **repo).outcome == "not done"


def test_every_prometheus_and_alertmanager_tool_and_its_undo(checker, prometheus, alertmanager):
    prom = PresetConnection(checker, "prometheus", "prom", prometheus.url)
    manager = PresetConnection(checker, "prometheus", "alertmanager", alertmanager.url)
    prometheus.set_disk_free(db1=50, db2=500)
    target = {"instance": f"127.0.0.1:{prometheus.target.server_port}", "job": "disks", "host": "db1"}
    firing = [["DiskFull", "db1 has 50 GB left", target | {"alertname": "DiskFull", "severity": "critical"}]]
    assert len(prometheus.request("GET", "/api/v1/alerts")["data"]["alerts"]) == 2  # one is pending
    assert prom.read("alerts") == firing
    assert prom.read("query", q='disk_free{host=~"d.1"} + 1') == [[target, [ANY, "51"]]]
    with pytest.raises(SourceError, match="vector"):
        prom.fetch("query", q="1 + 1")

    eventually(lambda: manager.read("alerts") == firing)
    until = (utcnow() + timedelta(hours=2)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    result = manager.call("silence", value="DiskFull", until=until)
    [[value, id_, end, comment]] = manager.read("silences")
    assert (value, comment, end) == ("DiskFull", "Approved in Slack", until)
    assert result == f"Silenced until {until}, with the id {id_}"
    assert manager.read("alerts") == []
    assert manager.undo() == "The silence has ended"
    eventually(lambda: manager.read("silences") == [] and manager.read("alerts") == firing)
    assert manager.attempt("silence", value="DiskFull", until="2020-01-01T00:00:00Z").outcome == "not done"


def test_each_firing_proposes_an_issue_which_undo_closes(tmp_path, prometheus, gitea):
    path = gitea.new_repository("app")
    prometheus.set_disk_free(db1=500)

    def issues():
        return [(issue["title"], issue["state"]) for issue in gitea.request("GET", f"{path}/issues?state=all")]

    def replies_to(card):
        thread = [message for message in system.slack.messages(channel.id) if message.get("thread_ts") == card["ts"]]
        return list(map(visible_text, thread[1:]))

    def check(free):
        prometheus.set_disk_free(db1=free)
        channel.command(f"check {alerts}")

    presets = filled_in("prometheus", APPROVER, prom=prometheus.url) + filled_in("gitea", APPROVER, gitea=gitea.url)
    with configured_system(tmp_path) as system:
        (tmp_path / "watchgate.toml").write_text(presets)
        system.env |= gitea_tokens(gitea)
        system.start()
        channel = system.new_channel()
        alerts = channel.watch(
            'tool:prom/alerts when added then call gitea/create_issue(owner="acme", repo="app", '
            'title="${item.labels.alertname} on ${item.labels.host}", body="${item.annotations.summary}")'
        )
        numbers = system.new_channel()
        minimum = numbers.watch('tool:prom/query(q="min(disk_free)") when below 100')
        check(50)
        numbers.command(f"check {minimum}")
        assert "500 → 50" in visible_text(numbers.wait_for_post("alert"))
        card = channel.card()
        assert f"POST {gitea.url}{path}/issues" in visible_text(card)
        assert "db1 has 50 GB left" in visible_text(card)
        check(40)  # its value and summary change, but it is the same firing
        assert issues() == []

        system.slack.press(APPROVER, channel.card(), "approve")
        done = channel.card(saying=f"Opened #1: {gitea.url}/acme/app/issues/1")
        assert issues() == [("DiskFull on db1", "open")]

        system.slack.press(APPROVER, done, "undo")
        system.slack.press(APPROVER, channel.card(1, saying="Undo gitea/create_issue"), "approve")
        channel.card(1, saying="Done")
        assert issues() == [("DiskFull on db1", "closed")]

        check(500)
        [recovery] = eventually(lambda: replies_to(card))
        assert "DiskFull" in recovery
        assert "gone" in recovery
        assert len(channel.posted("card")) == 2

        check(60)
        system.slack.press(APPROVER, channel.card(2, saying="db1 has 60 GB left"), "approve")
        channel.card(2, saying="Opened #2")
        assert issues() == [("DiskFull on db1", "open"), ("DiskFull on db1", "closed")]
        assert "Traceback" not in system.log()

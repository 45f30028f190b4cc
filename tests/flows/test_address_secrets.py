"""The secrets in a watched address reach its server and the export, and nothing else."""

import json

import httpx

from bot.admin.lists import LISTS
from tests.support.desk import APPROVER, OWNER
from tests.support.team import shown
from tests.support.verdicts import judging
from tests.support.waiting import eventually

KEY, SEGMENT = "hunter2hunter2", "q7ZxK2mPv9LwT4nRb8YcJ3hD"


def feed(url, *titles):
    """Its links are relative, so they inherit both secrets, and its texts repeat the address."""
    items = "".join(
        f"<item><guid>{title}</guid><title>{title}</title><link>#{index}</link>"
        f"<description>Sent to the subscriber of {url}</description></item>"
        for index, title in enumerate(titles)
    )
    return f"<rss><channel><title>Feed for {KEY}</title>{items}</channel></rss>"


def test_nobody_but_the_server_receives_the_secrets(model_team, team_claude):
    team, room, other = model_team, model_team.room(), model_team.room()
    team_claude.answer = judging()
    path = f"/private/{SEGMENT}/news.xml?api_key={KEY}"
    url = team.site.url(path)
    team.site.serve(path, feed(url, "One"))
    clauses = ["", 'if "they may leave"', "then call shop", f"then post in #room-{other.id[1:]}"]
    numbers = [room.watch(f"{url} {clause}") for clause in clauses]
    room.watch(team.site.serve(f"/echo?token={KEY}", f"Error: invalid key {KEY}", headers={}) + " when down")

    team.site.serve(path, feed(url, "One", "We are leaving"))
    printed = [team.cli("check", *numbers, "--json").stdout, team.cli("check", numbers[0]).stdout]
    assert "We are leaving" in shown(room.nth("alert", 1))
    for index in (0, 1):
        team.slack.press(APPROVER, room.card(index), "approve")
    [order] = eventually(lambda: team.site.orders(team.site.url("/private/…/news.xml?api_key=…")))
    assert "We are leaving" in shown(eventually(lambda: team.slack.messages(other.id))[0])

    sentence = room.ask(f"edit {numbers[0]}")
    assert "news.xml?api_key=…" in sentence
    assert "Changed" in room.ask(f"edit {numbers[0]} {order.json['payload']['source']} every 2h")
    assert team.check_json(numbers[0])[1][0]["outcome"] == "unchanged"
    team.site.serve(path, f"Error: invalid key {KEY}", headers={})
    printed.append(team.cli("check", numbers[0], "--json").stdout)
    for command in ("list", f"show {numbers[0]}", f"why {numbers[0]}", f"log {numbers[2]}", f"try {numbers[1]}"):
        room.ask(command)
    room.send("digest now")
    room.nth("digest")

    authorised = {"Authorization": f"Bearer {(team.home / 'admin.token').read_text().strip()}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{team.port}", headers=authorised, trust_env=False) as admin:
        pages = [admin.get(page) for page in ("/admin", "/metrics", *(f"/admin/{name}" for name in LISTS))]
    assert {page.status_code for page in pages} == {200}
    receipt = team.cli("receipt", order.json["id"])
    assert receipt.returncode == 0, receipt.stderr
    received = {
        "Slack": json.dumps([team.slack.messages(), team.slack.ephemerals(OWNER), team.slack.ephemerals(APPROVER)]),
        "the endpoint": order.body.decode(),
        "the model": json.dumps(team_claude.requests),
        "the admin page": "".join(page.text for page in pages),
        "the command line": "".join(printed),
        "the receipt": receipt.stdout,
        "the log": team.log(),
    }
    assert [place for place, text in received.items() if KEY in text or SEGMENT in text] == []
    assert url in team.cli("export").stdout

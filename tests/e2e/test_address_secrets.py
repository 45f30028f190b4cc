"""The secrets in a watched URL reach its server and the export, and nothing else."""

import json

import httpx
import pytest

from bot.web.admin.lists import LISTS
from tests.support.gate import APPROVER, OWNER
from tests.support.llm_answers import scripted_judge
from tests.support.system import visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

KEY = "hunter2hunter2"
SEGMENT = "q7ZxK2mPv9LwT4nRb8YcJ3hD"


def feed(url, *titles):
    """Return a feed whose relative links inherit both secrets, and whose texts repeat the URL."""
    items = "".join(
        f"<item><guid>{title}</guid><title>{title}</title><link>#{index}</link>"
        f"<description>Sent to the subscriber of {url}</description></item>"
        for index, title in enumerate(titles)
    )
    return f"<rss><channel><title>Feed for {KEY}</title>{items}</channel></rss>"


def test_nobody_but_the_server_receives_the_secrets(llm_system, system_claude):
    system = llm_system
    slack_channel = llm_system.new_channel()
    other = llm_system.new_channel()
    system_claude.answer = scripted_judge()
    path = f"/private/{SEGMENT}/news.xml?api_key={KEY}"
    url = system.site.url(path)
    system.site.serve(path, feed(url, "One"))
    clauses = ["", 'if "they may leave"', "then call shop", f"then post in #room-{other.id[1:]}"]
    numbers = [slack_channel.watch(f"{url} {clause}") for clause in clauses]
    slack_channel.watch(system.site.serve(f"/echo?token={KEY}", f"Error: invalid key {KEY}", headers={}) + " when down")

    system.site.serve(path, feed(url, "One", "We are leaving"))
    printed = [system.cli("check", *numbers, "--json").stdout, system.cli("check", numbers[0]).stdout]
    assert "We are leaving" in visible_text(slack_channel.wait_for_post("alert", 1))
    for index in (0, 1):
        system.slack.press(APPROVER, slack_channel.card(index), "approve")
    [order] = eventually(lambda: system.site.orders(system.site.url("/private/…/news.xml?api_key=…")))
    assert "We are leaving" in visible_text(eventually(lambda: system.slack.messages(other.id))[0])

    sentence = slack_channel.command(f"edit {numbers[0]}")
    assert "news.xml?api_key=…" in sentence
    assert "Changed" in slack_channel.command(f"edit {numbers[0]} {order.json['payload']['source']} every 2h")
    assert system.check_json(numbers[0])[1][0]["outcome"] == "unchanged"
    system.site.serve(path, f"Error: invalid key {KEY}", headers={})
    printed.append(system.cli("check", numbers[0], "--json").stdout)
    for command in ("list", f"show {numbers[0]}", f"why {numbers[0]}", f"log {numbers[2]}", f"try {numbers[1]}"):
        slack_channel.command(command)
    slack_channel.send("digest now")
    slack_channel.wait_for_post("digest")

    authorised = {"Authorization": f"Bearer {(system.home / 'admin.token').read_text().strip()}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{system.port}", headers=authorised, trust_env=False) as admin:
        pages = [admin.get(page) for page in ("/admin", "/metrics", *(f"/admin/{name}" for name in LISTS))]
    assert {page.status_code for page in pages} == {200}
    receipt = system.cli("receipt", order.json["id"])
    assert receipt.returncode == 0, receipt.stderr
    received = {
        "Slack": json.dumps(
            [system.slack.messages(), system.slack.ephemerals(OWNER), system.slack.ephemerals(APPROVER)]
        ),
        "the endpoint": order.body.decode(),
        "the model": json.dumps(system_claude.requests),
        "the admin page": "".join(page.text for page in pages),
        "the command line": "".join(printed),
        "the receipt": receipt.stdout,
        "the log": system.log(),
    }
    assert [place for place, text in received.items() if KEY in text or SEGMENT in text] == []
    assert url in system.cli("export").stdout

"""The page in real Chromium."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import httpx
import pytest
from playwright.sync_api import expect
from slack_sdk import WebClient

from tests.support.playground import PlaygroundProcess, chromium, standalone_playground
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)> <!channel> *bold* <javascript:alert(1)|here>"


@pytest.fixture
def page():
    """A browser page that fails the test on a script error or a content security policy violation."""
    with chromium() as browser:
        page = browser.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda entry: "Content Security Policy" in entry.text and errors.append(entry.text))
        yield page
    assert errors == []


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def reprice_and_check(page, price, watch):
    enter(page.locator("#price"), price)
    expect(page.get_by_role("status")).to_contain_text("Saved")
    click(page, f"/watch check {watch}")


def test_a_newcomer_gets_from_the_first_example_to_one_order(page, tmp_path):
    playground = PlaygroundProcess(tmp_path)
    log = page.get_by_role("log")
    cards = page.locator("[data-event=watchgate_card]")
    with playground.running() as page_url:
        page.goto(page_url)
        page.get_by_role("button", name="Order when the price falls").click()
        expect(page.locator("[data-event=watchgate_notice]")).to_contain_text("120")
        reprice_and_check(page, "95", watch=1)
        expect(cards).to_contain_text("120 → 95")

        click(page, "teammate")
        expect(page.get_by_role("button", name="teammate")).to_have_attribute("aria-pressed", "true")
        click(cards, "Approve")
        expect(log.get_by_role("article").filter(has_text="Only visible to you")).to_contain_text("@approver")
        click(page, "approver")
        expect(page.get_by_role("button", name="approver")).to_have_attribute("aria-pressed", "true")

        click(page, "Home")
        click(log, "Open the card")
        expect(cards).to_be_focused()
        assert len(page.context.pages) == 1
        link = f"{page_url}/archives/C_PURCHASING/p{cards.get_attribute('data-ts').replace('.', '')}"
        page.goto(link)
        expect(cards).to_be_focused()

        click(cards, "Edit")
        form = page.get_by_role("dialog")
        form.get_by_role("textbox").fill("{")
        click(form, "Propose")
        expect(form).to_contain_text("not valid JSON")
        form.get_by_role("textbox").fill('{"quantity": 2}')
        click(form, "Propose")
        expect(form).to_have_count(0)
        expect(log.get_by_role("button", name="Approve")).to_have_count(1)
        expect(cards.filter(has_text='"quantity": 2')).to_contain_text("Approve")
        expect(page.locator("#orders")).to_contain_text("None yet")

    expect(page.locator("#trouble")).to_contain_text("is unreachable")
    with playground.running():
        click(log, "Approve")
        expect(cards.last).to_contain_text("Done")
        expect(page.locator(".order pre")).to_have_text(['{ "quantity": 2 }'])

        shop = f"http://127.0.0.1:{playground.ports['shop_port']}"
        enter(page.get_by_label("Command"), f'/watch {shop}/item select ".price" then post in #general')
        expect(page.locator("#check")).to_have_text("/watch check 2")
        reprice_and_check(page, HOSTILE, watch=2)
        expect(cards.last).to_contain_text(HOSTILE)
        click(cards.last, "Approve")
        page.get_by_role("button", name="# general").click()
        expect(log).to_contain_text("Announcer")
        expect(log).to_contain_text(HOSTILE)
        expect(log.locator(".block :is(img, b, a, .mention)")).to_have_count(0)

        enter(page.get_by_label("Command"), f"/watch {page_url}/state")
        expect(log).to_contain_text("one of Watchgate's own")


def test_a_newcomer_opens_a_ticket_with_a_tool_and_undoes_it(page, tmp_path):
    log = page.get_by_role("log")
    cards = page.locator("[data-event=watchgate_card]")
    with PlaygroundProcess(tmp_path).running() as page_url:
        page.goto(page_url)
        for number, example in enumerate(["Open a ticket when the price rises", "Alert me to urgent tickets"], 1):
            page.get_by_role("button", name=example).click()
            expect(log).to_contain_text(f"Watching #{number}")
        enter(page.locator("#price"), "180")
        expect(page.get_by_role("status")).to_contain_text("Saved")
        enter(page.get_by_label("Command"), "/watch check 1")
        expect(cards).to_contain_text('"title": "The price rose to 180"')

        click(cards, "Edit")
        page.get_by_label("priority").select_option("High")
        page.get_by_label("description").fill("Ask for a discount")
        click(page.get_by_role("dialog"), "Propose")
        click(cards.filter(has_text='"priority": "High"'), "Approve")
        expect(cards.last).to_contain_text("Opened ticket 2")
        ticket_url = cards.last.get_by_role("link", name="#ticket-2").get_attribute("href")
        click(page, "/watch check 2")
        expect(page.locator("[data-event=watchgate_alert]")).to_contain_text("The price rose to 180")

        click(log, "Undo")
        click(cards.filter(has_text="PATCH"), "Approve")
        expect(cards.last).to_contain_text("Closed ticket 2")
        page.goto(ticket_url)
        expect(page.locator(":target")).to_contain_text(re.compile("Ask for a discount.*High.*closed"))
        click(page, "Reopen")
        enter(page.get_by_label("Title"), HOSTILE)
        expect(page.locator(".open span")).to_have_text([HOSTILE, "The price rose to 180", "Descale the old machine"])


def plain(text):
    return {"type": "plain_text", "text": text}


def rich_text(*elements, kind="section"):
    return {"type": f"rich_text_{kind}", "elements": list(elements)}


OPTIONS = [{"text": plain(name), "value": name.lower()} for name in ("Hour", "Day")]
CONFIRM = {"title": plain("Sure?"), "text": plain("It is final."), "confirm": plain("Yes"), "deny": plain("No")}
MRKDWN = "*b* _i_ ~s~ `a*b*` snake_case_name &lt;u&gt; <@U_TEAMMATE> <https://a.example/?x&amp;y|web> <data:x|bad>"
BLOCKS = [
    {"type": "section", "text": {"type": "mrkdwn", "text": MRKDWN}},
    {"type": "divider"},
    {
        "type": "rich_text",
        "elements": [
            rich_text({"type": "link", "url": "javascript:alert(1)", "text": "script"}, kind="quote"),
            rich_text(rich_text({"type": "channel", "channel_id": "C_GENERAL"}), kind="list") | {"style": "ordered"},
        ],
    },
    {
        "type": "actions",
        "elements": [
            {"type": "button", "text": plain("Delete"), "action_id": "delete", "value": "7", "confirm": CONFIRM},
            {"type": "static_select", "action_id": "snooze", "placeholder": plain("Snooze"), "options": OPTIONS},
        ],
    },
]
INPUTS = {
    "Name": {"type": "plain_text_input", "initial_value": "price"},
    "Every": {"type": "static_select", "options": OPTIONS},
    "Also": {"type": "checkboxes", "options": OPTIONS, "initial_options": OPTIONS[:1]},
    "Where": {"type": "conversations_select", "default_to_current_conversation": True},
}
FORM = {"type": "modal", "title": plain("New watch"), "submit": plain("Create")} | {
    "blocks": [
        {"type": "input", "block_id": name, "label": plain(name), "element": element | {"action_id": "it"}}
        for name, element in INPUTS.items()
    ]
}


@pytest.fixture
def app():
    """A Slack app that acknowledges every request and records its payload."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            server.payloads.append(json.loads(form["payload"][0]) if "payload" in form else form)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.payloads = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_block_kit_is_rendered_and_sends_the_same_payloads_as_slack(page, app, tmp_path):
    with standalone_playground(tmp_path, f"http://127.0.0.1:{app.server_port}") as (chat, endpoints):
        slack = WebClient(endpoints.bot_token, endpoints.api_url)
        log = page.get_by_role("log")
        parent = slack.chat_postMessage(channel="C_PURCHASING", text="all", blocks=BLOCKS)["ts"]
        slack.chat_postMessage(channel="C_PURCHASING", text="later")
        slack.chat_postMessage(channel="C_PURCHASING", text="in the thread", thread_ts=parent)
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(endpoints.page_url)
        expect(log.get_by_role("article")).to_contain_text(["1 reply", "in the thread", "later"])
        expect(log.locator(".section")).to_have_text("b i s a*b* snake_case_name <u> @teammate web bad")
        expect(log.locator(".section :is(b, i, s, code)")).to_have_text(["b", "i", "s", "a*b*"])
        expect(log.locator("a")).to_have_attribute("href", "https://a.example/?x&y")
        expect(log.locator("blockquote, ol > li")).to_have_text(["script", "#general"])
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360

        for answer in ("No", "Yes"):
            click(log, "Delete")
            click(page.get_by_role("dialog"), answer)
        eventually(lambda: app.payloads)
        log.get_by_label("Snooze").select_option("Day")
        eventually(lambda: app.payloads[1:])
        pressed, chosen = (payload["actions"][0] for payload in app.payloads)
        assert pressed["value"] == "7"
        assert chosen["selected_option"] == OPTIONS[1]

        slack.views_open(trigger_id=app.payloads[-1]["trigger_id"], view=FORM)
        form = page.get_by_role("dialog")
        form.get_by_label("Every").select_option("Hour")
        form.get_by_role("checkbox", name="Day").check()
        click(form, "Create")
        expect(form).to_have_count(0)
        assert [[*field["it"].values()][1] for field in app.payloads[-1]["view"]["state"]["values"].values()] == [
            "price",
            OPTIONS[0],
            OPTIONS,
            "C_PURCHASING",
        ]

        slack.views_open(trigger_id=app.payloads[-1]["trigger_id"], view=FORM)
        form.get_by_label("Name").press("Escape")
        eventually(lambda: chat.modals == {})

        page.get_by_label("Command").fill("/watch one")
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("two\n")
        assert eventually(lambda: app.payloads[-1].get("text")) == ["one\ntwo"]


def test_the_readme_order_is_stopped_if_the_price_moves_before_approval_and_placed_otherwise(page, tmp_path):
    playground = PlaygroundProcess(tmp_path)
    cards = page.locator("[data-event=watchgate_card]")
    [sentence] = re.findall(
        r"(?m)^/watch https://shop\.example/.*", (Path(__file__).parents[2] / "README.md").read_text()
    )
    with playground.running() as page_url:
        page.goto(page_url)
        shop = f"http://127.0.0.1:{playground.ports['shop_port']}"
        enter(page.get_by_label("Command"), sentence.replace("https://shop.example", shop))
        expect(page.locator("[data-event=watchgate_notice]")).to_contain_text("120")
        reprice_and_check(page, "95", watch=1)
        expect(cards).to_contain_text("120 → 95")

        enter(page.locator("#price"), "150")
        eventually(lambda: "150" in httpx.get(f"{shop}/item.json").text)
        click(cards, "Approve")
        expect(cards).to_contain_text("Not done. The source changed again: “150")
        expect(page.locator("#orders")).to_contain_text("None yet")

        reprice_and_check(page, "90", watch=1)
        expect(cards.last).to_contain_text("150 → 90")
        click(cards.last, "Approve")
        expect(cards.last).to_contain_text("Done")
        expect(page.locator(".order pre")).to_contain_text(['"new": "90'])

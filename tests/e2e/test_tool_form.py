"""Editing a tool's arguments in Slack."""

import pytest

from tests.support.gate import APPROVER
from tests.support.system import configured_system, visible_text

pytestmark = pytest.mark.slow

CONNECTION = """
[connections.pager]
kind = "http"
url = "{url}"
users = "everyone"
approvers = ["U02"]

[connections.pager.tools.page]
effect = "message"
path = "/pages"
params.service.type = "string"
params.text = {{ type = "string", description = "What the <!channel> reads" }}
params.level = {{ type = "integer", default = 2 }}
params.team = {{ enum = ["web", "data"], optional = true }}
params.loud = {{ type = "boolean", default = false }}
body = {{ service = "${{service}}", text = "${{text}}", level = "${{level}}", team = "${{team}}", loud = "${{loud}}" }}
result = "Paged: ${{result.url}}"
"""


def test_the_form_has_a_field_for_each_argument_and_shows_an_error_beside_its_field(tmp_path):
    with configured_system(tmp_path) as system:
        with (tmp_path / "watchgate.toml").open("a") as file:
            file.write(CONNECTION.format(url=system.site.url()))
        system.site.serve("/pages", '{"url": "https://pager.example/7"}')
        system.start()
        channel = system.new_channel()
        card = channel.watch_until_proposed('call pager/page(service="shop", text="Now ${new}")')

        channel.slack.press(APPROVER, card, "edit")
        typed = {
            "argument:text": "Too cheap",
            "argument:level": "high",
            "argument:team": "web",
            "argument:loud": "true",
        }
        errors = channel.slack.submit(APPROVER, typed)["errors"]
        assert errors == {"argument:level": "level of pager/page must be a whole number, not “high”."}
        channel.slack.submit(APPROVER, typed | {"argument:level": "1"})

        channel.slack.press(APPROVER, channel.card(1, saying="Edited by"), "approve")
        done = channel.card(1, saying="Done")
        assert "Paged: https://pager.example/7" in visible_text(done)
        [request] = [request for request in system.site.requests if request.method == "POST"]
        assert request.json == {"service": "shop", "text": "Too cheap", "level": 1, "team": "web", "loud": True}
        assert system.slack.refusals == []

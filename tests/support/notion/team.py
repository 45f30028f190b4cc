"""The real processes, with the stand-ins for Notion and the model."""

import json
from contextlib import contextmanager

from tests.support.desk import APPROVER
from tests.support.models import ClaudeServer
from tests.support.notion import NotionServer
from tests.support.team import configured_system


@contextmanager
def notion_system(home):
    with NotionServer() as notion, ClaudeServer() as claude, configured_system(home) as system:
        system.env |= notion.environment | {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
        settings = [f"{name} = {json.dumps(value)}" for name, value in notion.connection(approvers=[APPROVER]).items()]
        with (home / "watchgate.toml").open("a") as file:
            file.write("\n".join(["", "[connections.notion]", *settings, ""]))
        system.start()
        yield system, notion, claude
        assert ("Traceback" in system.log(), claude.rejected, system.slack.refusals) == (False, [], [])

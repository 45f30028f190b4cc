"""Use a preset as an operator would paste it: reads go through the worker's fetcher, and writes through the handler."""

import json
import tomllib

from shared.config import Config
from shared.fields import get_value
from shared.grants import Grant
from shared.integrations.http.writer import HttpToolHandler
from shared.tools.action import ToolCall
from shared.tools.presets import read_preset
from shared.tools.sources import ToolSource
from shared.watches import Spec


def preset_tables(preset):
    return tomllib.loads(read_preset(preset))["connections"]


def filled_in(preset, approver, **urls):
    """Return a preset's text with an approver, and with the url of each connection in `urls`."""
    text = read_preset(preset).replace("approvers = []", f'approvers = ["{approver}"]')
    for name, url in urls.items():
        text = text.replace(f'url = "{preset_tables(preset)[name]["url"]}"', f'url = "{url}"')
    return text


class PresetConnection:
    def __init__(self, checker, preset, name, url):
        self.checker = checker
        self.name = name
        self.connection = Config.model_validate(tomllib.loads(filled_in(preset, "U02", **{name: url}))).connections[
            name
        ]
        checker.config.connections[name] = self.connection

    def source(self, tool, **arguments):
        return str(ToolSource(self.name, tool, arguments))

    def fetch(self, tool, **arguments):
        spec = Spec(source=self.source(tool, **arguments), using=self.name)
        return self.checker.fetcher.fetch(1, spec, None, {}).result(20)

    def read(self, tool, **arguments):
        """Return the fields that the tool shows of each item, after checking that its `id` tells them apart."""
        document = self.fetch(tool, **arguments)
        assert document.status == 200, document.body
        definition = self.connection.tools[tool]
        items = get_value(json.loads(document.body), definition.items or "")
        ids = [[get_value(item, path) for path in definition.id] for item in items]
        assert all(id_ and None not in id_ and ids.count(id_) == 1 for id_ in ids)
        return [[get_value(item, path) for path in definition.show] for item in items]

    def attempt(self, tool, **arguments):
        return self._send(ToolCall(connection=self.name, tool=tool, arguments=arguments))

    def call(self, tool, **arguments):
        """Call a tool, which must succeed. Return its result line."""
        return _result_line(self.attempt(tool, **arguments))

    def undo(self):
        """Undo the last call."""
        return _result_line(self._send(self._call.undo_action(self._result.reference)))

    def _send(self, call):
        self._call = call.prepare(self.connection)
        handler = HttpToolHandler(Grant.model_construct(action=self._call, jti="0" * 32), self.connection)
        handler.check_target()
        self._result = handler.act()
        return self._result


def _result_line(result):
    assert result.outcome == "done", result
    return result.cause.partition(". ")[2].removesuffix(".")

"""Carry out the call of an MCP tool, on a server of the executor's own that serves this one call."""

from shared.action_handler import ACTION_TIMEOUT
from shared.errors import UserError
from shared.integrations.mcp.client.errors import ServerError, SetupError
from shared.integrations.mcp.client.session import Session
from shared.integrations.mcp.results import answer_of
from shared.integrations.mcp.schemas import arguments_to_send
from shared.protocol.claims import ActionResult
from shared.text import shorten
from shared.tool_handler import ToolHandler


class McpToolHandler(ToolHandler):
    _session: Session | None = None

    def check_target(self) -> None:
        """Start the server before the claim, since the gate allows little time between the claim and the call."""
        self._tool, values, _ = self.action.resolve(self.connection)
        self._session = self._session or Session(self.connection, "write")
        live = {name: tool.input_schema for name, tool in self._session.list_tools().items()}
        try:
            self._arguments = arguments_to_send(self.connection, self._tool, values, live)
        except UserError as error:
            raise SetupError(str(error)) from None

    def act(self) -> ActionResult:
        assert self._session
        transport = self._session.transport
        try:
            result = self._session.call(self._tool, self._arguments, ACTION_TIMEOUT)
        except ServerError as error:
            self._session.close()  # from here on, nothing more can be sent
            if transport.may_have_acted:
                return ActionResult(outcome="unknown", cause=shorten(f"The call was sent. {error}", 500))
            return ActionResult(outcome="not done", cause=shorten(str(error), 500))
        answer = answer_of(result, self.connection.tools[self._tool], transport.tokens)
        if result.is_error:
            return self.failure("unknown", "The tool reported an error, and may have done a part of its work.", answer)
        return self.judge_answer("The server answered.", answer)

    def close(self) -> None:
        if self._session:
            self._session.close()


HANDLERS = {"tool": McpToolHandler}

"""Run a local server, and exchange lines of JSON with it.

The SDK has a transport for this, but it buffers a line of any length, and its server outlives a client that is killed.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from shared.integrations.mcp.client.errors import ServerError, SetupError
from shared.integrations.mcp.client.transport import MAX_MESSAGE_BYTES, TOO_LARGE, Streams, Transport
from shared.tools.answers import excerpt_of

EXIT_SECONDS = 2  # for a server to exit once its input is closed, and again once it is told to
_LOG_TAIL_BYTES = 20_000
_INHERITED_VARIABLES = ("LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR")  # beside PATH and HOME
# Leads the server's process group, and ends the group when its own input closes, as it does if we are killed.
_WATCHDOG = ("/bin/sh", "-c", f"trap '' TERM; read line; sleep 1; kill -TERM 0; sleep {EXIT_SECONDS}; kill -KILL 0")


class LocalTransport(Transport):
    _log_tail = b""

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Streams]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        with deliver, incoming, outgoing, to_send, self._run_server() as server:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write_messages, server, to_send)
                tasks.start_soon(self._read_messages, server, deliver)
                tasks.start_soon(self._read_log, server)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    @contextmanager
    def _run_server(self) -> Iterator[subprocess.Popen[bytes]]:
        assert self.connection.command
        program, *arguments = self.connection.command
        environment = get_default_environment()
        environment |= {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        environment |= self.connection.environment_for(self.access)
        command = [_find_program(program, environment), *arguments]
        pipe = subprocess.PIPE
        with subprocess.Popen(_WATCHDOG, stdin=pipe, stdout=subprocess.DEVNULL, env={}, process_group=0) as watchdog:
            try:
                server = subprocess.Popen(
                    command, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, process_group=watchdog.pid
                )
            except OSError as error:
                watchdog.kill()
                raise SetupError(f"The command “{program}” could not be started: {error.strerror}.") from None
            with server:
                try:
                    yield server
                finally:
                    _stop(server, watchdog.pid)

    async def _write_messages(
        self, server: subprocess.Popen[bytes], messages: ObjectReceiveStream[SessionMessage]
    ) -> None:
        assert server.stdin
        descriptor = server.stdin.fileno()
        os.set_blocking(descriptor, False)
        try:
            async for outgoing in messages:
                line = memoryview(outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                while line:
                    await anyio.wait_writable(descriptor)
                    line = line[os.write(descriptor, line) :]
                    self.may_have_acted |= getattr(outgoing.message, "method", None) == "tools/call"
        except BrokenPipeError:
            await self._report_exit(server)

    async def _read_messages(
        self, server: subprocess.Popen[bytes], deliver: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        unfinished = bytearray()
        while chunk := await _read(server.stdout):
            unfinished += chunk
            if len(unfinished) > MAX_MESSAGE_BYTES:
                self.fail(ServerError(TOO_LARGE))
                return
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                for line in lines:
                    await deliver.send(_parse_message(line))
        await self._report_exit(server)

    async def _read_log(self, server: subprocess.Popen[bytes]) -> None:
        while chunk := await _read(server.stderr):
            self._log_tail = (self._log_tail + chunk)[-_LOG_TAIL_BYTES:]
            await anyio.sleep(0.005)  # so that an endless log costs little CPU

    async def _report_exit(self, server: subprocess.Popen[bytes]) -> None:
        await anyio.sleep(0.1)  # for its last words and its exit status
        status = "" if server.poll() is None else f" with status {server.returncode}"
        lines = self._log_tail.decode(errors="replace").strip().splitlines()[-30:]
        # Python ends with the error, but Node follows it with a stack trace.
        last_words = next((line for line in reversed(lines) if "error" in line.lower()), "".join(lines[-1:]))
        said = f": “{excerpt_of(last_words, self.secrets)}”" if last_words else ""
        self.fail(ServerError(f"The server exited{status}{said}."))


def _find_program(program: str, environment: dict[str, str]) -> str:
    """Also look next to Watchgate's own command, where pip installs a server and a service's PATH does not lead."""
    folders = os.pathsep.join([environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    found = shutil.which(os.path.expanduser(program), path=folders)  # noqa: PTH111 - a Path would drop "./"
    if found is None:
        raise SetupError(f"The command “{program}” was not found. Install it, or give its full path in watchgate.toml.")
    return found


async def _read(pipe: IO[bytes] | None) -> bytes:
    assert pipe
    await anyio.wait_readable(pipe)
    return os.read(pipe.fileno(), 65_536)


def _parse_message(line: bytearray) -> SessionMessage | Exception:
    """A line that is not a message, such as a banner, is passed on as an exception, as the SDK's transports do."""
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_python(json.loads(line.decode("utf-8-sig", "replace"))))
    except (ValueError, RecursionError):
        return ValueError("not a message")


def _stop(server: subprocess.Popen[bytes], group: int) -> None:
    """End the server, and whatever it has started. The watchdog is not reaped yet, so the group's id is still ours."""
    assert server.stdin
    server.stdin.close()
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(subprocess.TimeoutExpired):
            server.wait(EXIT_SECONDS)
        os.killpg(group, signal_number)
    server.kill()  # it may have left the group

"""A loopback proxy that can drop connections and repeat requests."""

import asyncio
import random
import socket
import threading
from asyncio import StreamReader, StreamWriter
from collections import Counter
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, Self

HOST = "127.0.0.1"
DROP_RATE = 0.25  # the chance that a chunk of data closes its connection while `dropping` is set


class FaultyProxy:
    """Forwards each connection to a random one of `ports` that accepts it."""

    def __init__(self, ports: Sequence[int], seed: int = 0) -> None:
        self.dropping = False
        self.repeating = False
        self.fault_counts = Counter[str]()
        self._ports = ports
        self._random = random.Random(seed)
        self._socket = socket.create_server((HOST, 0), backlog=256)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._closing = threading.Event()
        self._tasks = set[asyncio.Task]()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    async def _serve(self) -> None:
        server = await asyncio.start_server(lambda *streams: self._spawn(self._relay(*streams)), sock=self._socket)
        await asyncio.to_thread(self._closing.wait)
        server.close()

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)  # the event loop keeps only a weak reference to a task
        task.add_done_callback(self._tasks.discard)

    async def _open_upstream(self) -> tuple[StreamReader, StreamWriter]:
        for port in self._random.sample(self._ports, len(self._ports)):
            with suppress(OSError):
                return await asyncio.open_connection(HOST, port)
        raise ConnectionRefusedError

    async def _relay(self, client_reader: StreamReader, client: StreamWriter) -> None:
        request = bytearray()  # what the client has sent since the server's last data

        async def pump(reader: StreamReader, writer: StreamWriter) -> None:
            with suppress(OSError):
                while chunk := await reader.read(65536):
                    if self.dropping and self._random.random() < DROP_RATE:
                        self.fault_counts["connections dropped"] += 1
                        break
                    writer.write(chunk)
                    if reader is client_reader:
                        request.extend(chunk)
                        continue
                    if self.repeating and request:
                        self._spawn(self._repeat(bytes(request)))
                    request.clear()
            client.close()
            server.close()

        try:
            server_reader, server = await self._open_upstream()
        except OSError:
            client.close()
            return
        await asyncio.gather(pump(client_reader, server), pump(server_reader, client))

    async def _repeat(self, request: bytes) -> None:
        """Send a request again after a random delay, so that it may arrive out of order. Discard the response."""
        await asyncio.sleep(self._random.uniform(0, 3))
        with suppress(OSError):
            server_reader, server = await self._open_upstream()
            try:
                server.write(request)
                self.fault_counts["requests repeated"] += 1
                await asyncio.wait_for(server_reader.read(1), 1)
            finally:
                server.close()

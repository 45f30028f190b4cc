"""Chromium's only route to the network: a loopback SOCKS5 proxy that resolves names and connects through the guard."""

import asyncio
import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import Self

from aiohappyeyeballs import start_connection

from shared.reading.errors import SourceError
from worker.web.client import HAPPY_EYEBALLS_DELAY, SourceUnreachableError
from worker.web.guard import AddressGuard, AddressRefusedError

MAX_TRANSFER_BYTES = 50_000_000
MAX_CONNECTIONS = 200

# SOCKS5 replies and address types (RFC 1928).
_GRANTED, _DENIED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))
_IPV4, _DOMAIN_NAME = 1, 3


class GuardedProxy:
    """The proxy for one check. Without a guard, it refuses every connection."""

    def __init__(self, guard: AddressGuard | None) -> None:
        self.failures: dict[tuple[str, int], SourceError] = {}
        self.transferred_bytes = 0
        self._guard = guard
        self._tunnels: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for tunnel in self._tunnels:
            tunnel.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._guard is None or len(self._tunnels) >= MAX_CONNECTIONS:
            writer.close()
            return
        tunnel = asyncio.create_task(self._serve(self._guard, reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())

    async def _serve(self, guard: AddressGuard, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):
            target = await _handshake(reader, writer)
            try:
                connection = await _connect(guard, *target)
            except SourceError as error:
                self.failures[target] = error
                writer.write(_DENIED)
                return
            upstream_reader, upstream_writer = await asyncio.open_connection(sock=connection)
            try:
                writer.write(_GRANTED)
                await asyncio.gather(self._forward(reader, upstream_writer), self._forward(upstream_reader, writer))
            finally:
                upstream_writer.close()

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while self.transferred_bytes <= MAX_TRANSFER_BYTES and (chunk := await reader.read(65_536)):
                self.transferred_bytes += len(chunk)
                writer.write(chunk)
                await writer.drain()
        finally:
            writer.close()


async def _handshake(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    """Read a SOCKS5 greeting and request, and return the host and port to connect to."""
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(b"\x05\x00")
    version, command, _, address_type = await reader.readexactly(4)
    if (version, command) != (5, 1):
        raise ValueError("only CONNECT is offered")
    if address_type == _DOMAIN_NAME:
        [length] = await reader.readexactly(1)
        host = (await reader.readexactly(length)).decode("ascii").strip("[]")
    else:
        host = str(ip_address(await reader.readexactly(4 if address_type == _IPV4 else 16)))
    return host, int.from_bytes(await reader.readexactly(2))


async def _connect(guard: AddressGuard, host: str, port: int) -> socket.socket:
    loop = asyncio.get_running_loop()
    try:
        addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        is_unknown_name = error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
        raise SourceUnreachableError(
            f"the name {host} was not found. Check its spelling.", permanent=is_unknown_name
        ) from None
    try:
        permitted = guard.filter_permitted([str(address_info[4][0]) for address_info in addresses], port)
        async with asyncio.timeout(10):
            return await start_connection(
                [address_info for address_info in addresses if address_info[4][0] in permitted],
                happy_eyeballs_delay=HAPPY_EYEBALLS_DELAY,
                socket_factory=guard.open_socket,
            )
    except AddressRefusedError as error:
        raise SourceError(f"{error}.", permanent=True) from None
    except OSError:
        raise SourceUnreachableError("the server refused the connection, or cannot be reached.") from None

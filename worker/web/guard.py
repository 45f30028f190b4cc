"""The address guard against SSRF. It checks the IP address that a socket is about to connect to, not the host name."""

import socket
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any
from urllib.parse import urlsplit

from shared.settings import Settings

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Not public, though some versions of Python say so: protocol assignments, 6to4 relays, and Azure's host service.
_ALSO_PRIVATE = (IPv4Network("192.0.0.0/24"), IPv4Network("192.88.99.0/24"), IPv4Network("168.63.129.16/32"))
_DEFAULT_PORTS = {"postgres": 5432, "redis": 6379}


class AddressRefusedError(Exception):
    """The guard refused an address. Not an OSError, which the connecting code would swallow to try the next address."""


@dataclass(frozen=True)
class AddressGuard:
    allowed: tuple[IPv4Network | IPv6Network, ...] = ()
    own_ports: frozenset[int] = frozenset()

    @classmethod
    def from_settings(cls, settings: Settings) -> "AddressGuard":
        ports = {settings.port, settings.gate_port, *settings.refuse_ports}
        for url in filter(None, (settings.gate_url, settings.database_url, settings.redis_url)):
            defaults = (port for scheme, port in _DEFAULT_PORTS.items() if url.startswith(scheme))
            ports.add(urlsplit(url).port or next(defaults, 0))
        return cls(settings.allow_networks, frozenset(ports))

    def allowing_private_addresses(self) -> "AddressGuard":
        """Return the guard for addresses that the operator has named. It refuses only Watchgate's own ports."""
        return replace(self, allowed=(IPv4Network("0.0.0.0/0"), IPv6Network("::/0")))

    def check(self, host: str, port: int) -> None:
        address = _embedded_ipv4(ip_address(host.partition("%")[0]))
        public = is_public(address)
        if port in self.own_ports and (not public or _is_this_machine(address)):
            raise AddressRefusedError(f"port {port} on {address} is one of Watchgate's own, which no watch may read")
        if not public and not any(address in network for network in self.allowed):
            raise AddressRefusedError(
                f"{address} is a private address. The operator can allow its range with WATCHGATE_ALLOW_NETWORKS"
            )

    def filter_permitted(self, hosts: list[str], port: int) -> list[str]:
        """Return those of a name's IP addresses that are allowed. Raise AddressRefusedError if all are refused."""
        permitted = []
        refusals = []
        for host in hosts:
            try:
                self.check(host, port)
                permitted.append(host)
            except AddressRefusedError as refusal:
                refusals.append(refusal)
        if refusals and not permitted:
            raise refusals[0]
        return permitted

    def open_socket(self, address_info: tuple[Any, ...]) -> socket.socket:
        family, kind, protocol, _, address = address_info
        self.check(address[0], address[1])
        return socket.socket(family, kind, protocol)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        return address.is_global and address in _GLOBAL_UNICAST and address.teredo is None
    return address.is_global and not address.is_multicast and not any(address in network for network in _ALSO_PRIVATE)


def _embedded_ipv4(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Return the IPv4 address that an IPv6 address embeds, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_this_machine(address: IPv4Address | IPv6Address) -> bool:
    """Return whether the address is local, by trying to bind to it. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True

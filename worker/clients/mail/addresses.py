"""The people that a header names, as senders really write them."""

import re
from contextlib import suppress
from typing import NamedTuple

import idna

from shared.mail.words import clean_line
from worker.clients.mail.decoding import decode_header_line

_ADDRESS_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*+"|\([^()]*+\)|<[^<>]*+>|=\?[^?\s]++\?[bqBQ]\?[^?]*+\?=|[,;:]|[^\s"(<,;:]++|\S'
)


class NamedAddress(NamedTuple):
    name: str
    address: str


def _parse_addresses(written: str) -> list[NamedAddress]:
    """Split before names are decoded, so that no name can pass for an address. "Doe, Jane <…>" is one person."""
    found: list[NamedAddress] = []
    pieces: list[str] = []
    addressed = False
    for piece in [*_ADDRESS_TOKEN.findall(written), ","]:
        if piece in (",", ";") and addressed:
            found.append(_parse_address(pieces))
        elif piece != ";" and not (piece == ":" and not addressed and ";" in written):  # a group's name is nobody's
            pieces.append(piece)
            addressed = addressed or _is_angle_address(piece) or _is_bare_address(piece)
            continue
        pieces, addressed = [], False
    return found or ([NamedAddress(name, "")] if (name := _display_name(pieces[:-1])) else [])


def ascii_domain(domain: str) -> str:
    with suppress(UnicodeError):
        return domain.lower() if domain.isascii() else idna.encode(domain, uts46=True).decode()
    return domain


def _parse_address(pieces: list[str]) -> NamedAddress:
    written = [*filter(_is_bare_address, pieces), *filter(_is_angle_address, pieces)][-1]
    local, at, domain = clean_line(written.strip("<>'")).removeprefix("mailto:").rpartition("@")
    return NamedAddress(
        _display_name([piece for piece in pieces if piece != written]), local + at + ascii_domain(domain)
    )


def _display_name(pieces: list[str]) -> str:
    words = (re.sub(r"\\(.)", r"\1", one[1:-1]) if one[0] + one[-1] in ('""', "()") else one for one in pieces)
    return decode_header_line(re.sub(" ([,:])", r"\1", " ".join(words))).strip(", ")


def _is_angle_address(piece: str) -> bool:
    return piece[0] + piece[-1] == "<>"


def _is_bare_address(piece: str) -> bool:
    return "@" in piece and piece[0] not in '"(<' and not piece.startswith("=?")

"""The names of a mail's attachments."""

from collections.abc import Iterator
from email.message import Message

from worker.clients.mail.decoding import decode, header_text, parse, unescaped


def names_in(structure: object) -> list[str]:
    """The attachments in a BODYSTRUCTURE, where each part has its parameters as lists of names and values."""
    if not isinstance(structure, tuple | list) or not structure:
        return []
    if not isinstance(structure[0], bytes):
        return [name for part in structure for name in names_in(part)]
    written = b"; ".join(b'%b="%b"' % pair for pair in _parameters(structure) if b"name" in pair[0].lower())
    name = name_of(parse(b"Content-Type: a/b; %b\nContent-Disposition: attachment; %b\n" % (written, written)))
    return [name] if name else []


def _parameters(part: tuple[object, ...] | list[object]) -> Iterator[tuple[bytes, bytes]]:
    dispositions = [one[1] for one in part[7:] if isinstance(one, tuple) and len(one) == 2]
    for listed in (*part[2:3], *dispositions):
        if isinstance(listed, tuple) and all(isinstance(one, bytes) for one in listed):
            yield from zip(listed[::2], (value.replace(b'"', b"'") for value in listed[1::2]), strict=False)


def name_of(part: Message) -> str:
    name = part.get_param("filename", "", "Content-Disposition") or part.get_param("name", "")
    if isinstance(name, tuple):
        return header_text(decode(name[2].encode("latin-1", "surrogateescape"), name[0]))
    return header_text(unescaped(name))


def named(names: list[str]) -> str:
    return "Attached: " + ", ".join(names) if names else ""

"""The names of a mail's attachments."""

from collections.abc import Iterator
from email.message import Message

from worker.clients.mail.decoding import decode_bytes, decode_header_line, decode_raw_header, parse_message


def attachment_names(structure: object) -> list[str]:
    """The attachments in a BODYSTRUCTURE, where each part has its parameters as lists of names and values."""
    if not isinstance(structure, tuple | list) or not structure:
        return []
    if not isinstance(structure[0], bytes):
        return [name for part in structure for name in attachment_names(part)]
    written = b"; ".join(b'%b="%b"' % pair for pair in _part_parameters(structure) if b"name" in pair[0].lower())
    name = _attachment_name(
        parse_message(b"Content-Type: a/b; %b\nContent-Disposition: attachment; %b\n" % (written, written))
    )
    return [name] if name else []


def _part_parameters(part: tuple[object, ...] | list[object]) -> Iterator[tuple[bytes, bytes]]:
    dispositions = [one[1] for one in part[7:] if isinstance(one, tuple) and len(one) == 2]
    for listed in (*part[2:3], *dispositions):
        if isinstance(listed, tuple) and all(isinstance(one, bytes) for one in listed):
            yield from zip(listed[::2], (value.replace(b'"', b"'") for value in listed[1::2]), strict=False)


def _attachment_name(part: Message) -> str:
    name = part.get_param("filename", "", "Content-Disposition") or part.get_param("name", "")
    if isinstance(name, tuple):
        return decode_header_line(decode_bytes(name[2].encode("latin-1", "surrogateescape"), name[0]))
    return decode_header_line(decode_raw_header(name))


def _attachments_line(names: list[str]) -> str:
    return "Attached: " + ", ".join(names) if names else ""

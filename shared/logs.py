"""Logging: readable on a terminal, JSON elsewhere. Values are always quoted, so untrusted text cannot forge a line."""

import logging
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO, cast

import structlog
from structlog.typing import EventDict, Processor

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

REDACTED = "[hidden]"
MIN_SECRET_LENGTH = 6  # redacting a shorter one would garble ordinary words, which would reveal it

_URL = re.compile(r"""(?<=\w://)(?:[^\s/?#]*@)?([^\s/?#"<>]*)([/?#][^\s"<>]*)?""")
_QUOTED_INPUT = re.compile(r"(?<=input_value=).*")  # pydantic's errors quote their input


class _BestEffortStderr:
    """Standard error that drops a line it cannot write, as on a full disk, so that logging never stops the work."""

    def __init__(self) -> None:
        self._file = sys.stderr

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, REDACTED).replace(repr(secret)[1:-1], REDACTED)
    return text


def scrub_log_value(value: object, secrets: Iterable[str]) -> object:
    """Redact secrets from a value. URLs are cut down to the host, since the user, path or query may be secret."""
    match value:
        case None | int() | float():
            return value
        case dict():
            return {name: scrub_log_value(item, secrets) for name, item in value.items()}
        case list() | tuple():
            return [scrub_log_value(item, secrets) for item in value]
    text = _QUOTED_INPUT.sub(REDACTED, redact_secrets(value if isinstance(value, str) else repr(value), secrets))
    return _URL.sub(lambda url: url[1] + ("/…" if url[2] else ""), text)


def configure_logs(process: str, secrets: Iterable[str] = ()) -> None:
    known_secrets = tuple(secrets)

    def scrub_event(_logger: object, _method: str, event: EventDict) -> EventDict:
        return {
            name: value if name.startswith("_") else scrub_log_value(value, known_secrets)
            for name, value in event.items()
        }

    def add_process_name(_logger: object, _method: str, event: EventDict) -> EventDict:
        return {"process": process, **event}

    terminal = sys.stderr.isatty()
    common: list[Processor] = [
        add_process_name,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
        structlog.processors.format_exc_info,  # plain tracebacks: the pretty ones print local variables
        scrub_event,
    ]
    render: Processor = structlog.processors.JSONRenderer()
    if terminal:
        render = structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[*common, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _BestEffortStderr())),
        cache_logger_on_first_use=True,
    )
    # Below WARNING the libraries log request bodies and URLs, which can hold secrets.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=common))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)

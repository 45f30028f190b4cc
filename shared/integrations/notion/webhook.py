"""Notion's deliveries, and the token with which a subscription begins."""

import re
import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from shared.integrations.notion.ids import extract_notion_id, strip_dashes
from shared.interfaces.webhook import (
    EVENT_RETENTION,
    Headers,
    WebhookEvent,
    WebhookRefused,
    check_hex_signature,
    get_nested,
    parse_json_or_none,
)

_MAX_STORED_TOKENS = 20

_EVENT_WITH_LOCATION = re.compile(
    r"(page|database|data_source)\.(?!moved)\w+"
)  # what has moved does not say from where
_TOKEN = re.compile(r"[A-Za-z0-9_-]{20,200}")


class NotionVerifier:
    def __init__(self, secret: str) -> None:
        self._secret = secret

    def __call__(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        check_hex_signature(headers, "X-Notion-Signature", self._secret, body)
        event = parse_json_or_none(body)
        with suppress(ValueError, TypeError):
            if (
                datetime.fromisoformat(get_nested(event, "timestamp")) < now - EVENT_RETENTION / 2
            ):  # retries end after a day
                raise WebhookRefused("The event is too old.")
        identity = (
            ascii(get_nested(event, "id")).encode() if get_nested(event, "id") else body
        )  # a retry has another body
        entity, parent = get_nested(event, "entity"), get_nested(event, "data", "parent")
        if not (
            _EVENT_WITH_LOCATION.fullmatch(str(get_nested(event, "type")))
            and get_nested(entity, "id")
            and get_nested(parent, "id")
        ):
            return WebhookEvent(identity)
        ids = {
            strip_dashes(str(one)).lower() for one in (entity["id"], parent["id"], parent.get("data_source_id")) if one
        }
        return WebhookEvent(identity, lambda spec: extract_notion_id(spec.source) in ids, proves_coverage=True)


class VerificationTokenFile:
    """Tokens that came unsigned, and so from anyone. None is ever used as a secret.

    The operator pastes one into Notion, which takes only its own. They go into a file and not into the main database,
    where the worker could read and change them.
    """

    def __init__(self, file: Path) -> None:
        self.file, self._lock = file, threading.Lock()

    def store_token(self, body: bytes, now: datetime) -> bool:
        token = get_nested(parse_json_or_none(body), "verification_token") if len(body) < 1_000 else None
        if not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            return False
        with self._lock:
            self.file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.file.touch(mode=0o600)
            lines = [*self.file.read_text(errors="replace").splitlines(), f"{now:%Y-%m-%dT%H:%M:%SZ} {token}"]
            self.file.write_text("\n".join(lines[-_MAX_STORED_TOKENS:]) + "\n")
        return True

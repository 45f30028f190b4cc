"""What every sender's delivery comes down to."""

import hmac
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from shared.watches import Spec

EVENT_RETENTION = timedelta(days=7)

Headers = Mapping[str, str]  # by names in lower case


@dataclass(frozen=True)
class WebhookEvent:
    dedupe_id: bytes  # signed, and the same each time that the event is sent
    matches: Callable[[Spec], bool] = lambda _: True
    proves_coverage: bool = (
        False  # if not, it does not show that hooks cover these watches, and must not slow their polling
    )


WebhookVerifier = Callable[[Headers, bytes, datetime], WebhookEvent]


class WebhookRefused(Exception):
    """Says why, in words that the sender may see."""


def check_hex_signature(headers: Headers, name: str, secret: str, body: bytes) -> None:
    expected = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    if not hmac.compare_digest(headers.get(name.lower(), "").encode(), expected.encode()):
        raise WebhookRefused(f"{name} is missing, or is not this body's signature under the secret.")


def parse_json_or_none(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def get_nested(document: Any, *path: str) -> Any:
    """None where the document has another shape, as a kind of event that is newer than this code may have."""
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document

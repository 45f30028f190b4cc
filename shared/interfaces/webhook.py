"""Verifying webhooks: the base class, helpers for its subclasses, and Standard Webhooks 1.0 for any other sender."""

import hmac
import json
import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from shared.errors import UserError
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


class WebhookVerifier(ABC):
    def __init__(self, secret: str) -> None:
        """Raises UserError if the secret cannot be used."""
        self.secret = secret

    @abstractmethod
    def verify(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        """Raises WebhookRefused unless the sender has signed this delivery."""

    @staticmethod
    def setup_token(body: bytes) -> str | None:
        """The token in an unsigned first request, for a service that sends its secret in that way."""
        return None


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


TIMESTAMP_TOLERANCE = 300  # seconds


class StandardWebhookVerifier(WebhookVerifier):
    def __init__(self, secret: str) -> None:
        encoded = re.fullmatch(r"whsec_([A-Za-z0-9+/]{32,})={0,2}", secret)
        if not encoded or len(encoded[1]) % 4 == 1:
            raise UserError(
                "The secret must be whsec_ and at least 24 bytes in base64: whsec_$(openssl rand -base64 32)"
            )
        self._key = b64decode(f"{encoded[1]}==")

    def verify(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        id_, sent, signatures = (headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
        # With a full stop in the id, the same signed bytes could be cut into another id and time.
        if not (re.fullmatch(r"[!-~]+", id_) and "." not in id_ and re.fullmatch(r"[0-9]{1,20}", sent)):
            raise WebhookRefused(
                "Send webhook-id in ASCII with no full stop or space, and webhook-timestamp in seconds."
            )
        expected = b"v1," + b64encode(hmac.digest(self._key, f"{id_}.{sent}.".encode() + body, "sha256"))
        if not any(hmac.compare_digest(one, expected) for one in signatures.encode().split()):
            raise WebhookRefused("webhook-signature is missing, or is not this delivery's signature under the secret.")
        if abs(now.timestamp() - int(sent)) > TIMESTAMP_TOLERANCE:
            raise WebhookRefused(
                f"webhook-timestamp is more than {TIMESTAMP_TOLERANCE} seconds from now. Check both clocks."
            )
        return WebhookEvent(id_.encode(), proves_coverage=True)

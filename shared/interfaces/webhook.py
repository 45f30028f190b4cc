"""Webhook verification: the base class, helpers for its subclasses, and the verifier for any other sender."""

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

EVENT_RETENTION = timedelta(days=7)  # how long event ids are remembered, to detect repeats
TIMESTAMP_TOLERANCE = 300  # seconds by which a signed timestamp may differ from our clock
MIN_TOKEN_LENGTH = 16

Headers = Mapping[str, str]  # the names are in lower case


@dataclass(frozen=True)
class WebhookEvent:
    """A verified webhook delivery. It only makes the matching watches due for a check."""

    # Must be covered by the signature, and the same each time the event is sent. None if repeats cannot be recognised.
    dedupe_id: bytes | None
    matches: Callable[[Spec], bool] = lambda _: True  # whether the event concerns a watch
    # Whether the event shows that webhooks cover the matching watches. Only then may they be polled less often.
    proves_coverage: bool = False


class WebhookVerifier(ABC):
    """Verifies the webhooks of one service. The bot creates one for each connection that has a `hook_secret_env`."""

    def __init__(self, secret: str) -> None:
        """Raise UserError if the secret is unusable."""
        self.secret = secret

    @abstractmethod
    def verify(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        """Return the event, or raise WebhookRefused if its signature is invalid.

        The bot calls this for each delivery.
        """

    @staticmethod
    def setup_token(body: bytes) -> str | None:
        """Return the token in an unsigned setup request, or None.

        Override this for a service that delivers its webhook secret to the bot in such a request.
        """
        return None


class WebhookRefused(Exception):
    """A delivery was refused. The message is returned to the sender, so it must reveal no secret."""


def check_hex_signature(headers: Headers, name: str, secret: str, body: bytes) -> None:
    """Raise WebhookRefused unless the header `name` is "sha256=" followed by the body's HMAC in hex."""
    expected = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    if not hmac.compare_digest(headers.get(name.lower(), "").encode(), expected.encode()):
        raise WebhookRefused(f"{name} is missing, or is not this body's signature under the secret.")


def parse_json_or_none(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def get_nested(document: Any, *path: str) -> Any:
    """Return the value at `path`, or None if it is missing, as it may be in an event type that we do not know."""
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


class StandardWebhookVerifier(WebhookVerifier):
    """Verifies deliveries that are signed according to Standard Webhooks 1.0, or carry the secret as a bearer token."""

    def __init__(self, secret: str) -> None:
        super().__init__(secret)
        self._key = _signing_key(secret) if secret.startswith("whsec_") else None
        if len(secret) < MIN_TOKEN_LENGTH:
            raise UserError(f"The secret must have at least {MIN_TOKEN_LENGTH} characters: $(openssl rand -hex 32)")

    def verify(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        scheme, _, token = headers.get("authorization", "").strip().partition(" ")
        is_bearer = scheme.lower() == "bearer"
        if self._key and ("webhook-signature" in headers or not is_bearer):
            return self._verify_signature(self._key, headers, body, now)
        if not (is_bearer and hmac.compare_digest(token.strip().encode(), self.secret.encode())):
            raise WebhookRefused("Send the secret as “Authorization: Bearer SECRET”.")
        # Alertmanager sends the same body for a repeat, and may be set not to report recoveries. So no delivery is
        # ignored, and polling does not slow down.
        return WebhookEvent(dedupe_id=None)

    @staticmethod
    def _verify_signature(key: bytes, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        id_, timestamp, signatures = (headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
        # If the id could contain a dot, the same signed bytes could be split into a different id and timestamp.
        if not (re.fullmatch(r"[!-~]+", id_) and "." not in id_ and re.fullmatch(r"[0-9]{1,20}", timestamp)):
            raise WebhookRefused(
                "Send webhook-id in ASCII with no full stop or space, and webhook-timestamp in seconds."
            )
        expected = b"v1," + b64encode(hmac.digest(key, f"{id_}.{timestamp}.".encode() + body, "sha256"))
        if not any(hmac.compare_digest(signature, expected) for signature in signatures.encode().split()):
            raise WebhookRefused("webhook-signature is missing, or is not this delivery's signature under the secret.")
        if abs(now.timestamp() - int(timestamp)) > TIMESTAMP_TOLERANCE:
            raise WebhookRefused(
                f"webhook-timestamp is more than {TIMESTAMP_TOLERANCE} seconds from now. Check both clocks."
            )
        return WebhookEvent(id_.encode(), proves_coverage=True)


def _signing_key(secret: str) -> bytes:
    encoded = re.fullmatch(r"whsec_([A-Za-z0-9+/]{32,})={0,2}", secret)
    if not encoded or len(encoded[1]) % 4 == 1:
        raise UserError("The secret must be whsec_ and at least 24 bytes in base64: whsec_$(openssl rand -base64 32)")
    return b64decode(f"{encoded[1]}==")

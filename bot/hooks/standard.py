"""Deliveries from anything else, signed as Standard Webhooks 1.0 says."""

import hmac
import re
from base64 import b64decode, b64encode
from datetime import datetime

from bot.hooks.events import Headers, WebhookEvent, WebhookRefused
from shared.errors import UserError

TIMESTAMP_TOLERANCE = 300  # seconds


class StandardWebhookVerifier:
    def __init__(self, secret: str) -> None:
        encoded = re.fullmatch(r"whsec_([A-Za-z0-9+/]{32,})={0,2}", secret)
        if not encoded or len(encoded[1]) % 4 == 1:
            raise UserError(
                "The secret must be whsec_ and at least 24 bytes in base64: whsec_$(openssl rand -base64 32)"
            )
        self._key = b64decode(f"{encoded[1]}==")

    def __call__(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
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

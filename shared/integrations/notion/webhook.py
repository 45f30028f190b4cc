"""Verify Notion's webhook deliveries, and recognise the token that is sent when a subscription is set up."""

import re
from contextlib import suppress
from datetime import datetime

from shared.integrations.notion.ids import extract_notion_id, strip_dashes
from shared.interfaces.webhook import (
    EVENT_RETENTION,
    Headers,
    WebhookEvent,
    WebhookRefused,
    WebhookVerifier,
    check_hex_signature,
    get_nested,
    parse_json_or_none,
)

# A "moved" event does not say where the object came from, so it may concern any watch.
_EVENT_WITH_LOCATION = re.compile(r"(page|database|data_source)\.(?!moved)\w+")
_TOKEN = re.compile(r"[A-Za-z0-9_-]{20,200}")


class NotionVerifier(WebhookVerifier):
    def verify(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        check_hex_signature(headers, "X-Notion-Signature", self.secret, body)
        event = parse_json_or_none(body)
        with suppress(ValueError, TypeError):
            # Notion stops retrying after a day.
            if datetime.fromisoformat(get_nested(event, "timestamp")) < now - EVENT_RETENTION / 2:
                raise WebhookRefused("The event is too old.")
        # Prefer the event's id, because a retry has a different body.
        identity = ascii(get_nested(event, "id")).encode() if get_nested(event, "id") else body
        entity = get_nested(event, "entity")
        parent = get_nested(event, "data", "parent")
        if not (
            _EVENT_WITH_LOCATION.fullmatch(str(get_nested(event, "type")))
            and get_nested(entity, "id")
            and get_nested(parent, "id")
        ):
            return WebhookEvent(identity)
        ids = {
            strip_dashes(str(id_)).lower() for id_ in (entity["id"], parent["id"], parent.get("data_source_id")) if id_
        }
        return WebhookEvent(identity, lambda spec: extract_notion_id(spec.source) in ids, proves_coverage=True)

    @staticmethod
    def setup_token(body: bytes) -> str | None:
        token = get_nested(parse_json_or_none(body), "verification_token") if len(body) < 1_000 else None
        return token if isinstance(token, str) and _TOKEN.fullmatch(token) else None

"""Verify GitHub's webhooks. Only the body is signed, so X-GitHub-Delivery and X-GitHub-Event are not trusted."""

from datetime import datetime
from typing import Any
from urllib.parse import unquote_to_bytes

from shared.integrations.github.config import RELEASE_LISTINGS, parse_github_source
from shared.interfaces.webhook import (
    Headers,
    WebhookEvent,
    WebhookVerifier,
    check_hex_signature,
    get_nested,
    parse_json_or_none,
)
from shared.watches import Spec


class GitHubVerifier(WebhookVerifier):
    def verify(self, headers: Headers, body: bytes, now: datetime) -> WebhookEvent:
        check_hex_signature(headers, "X-Hub-Signature-256", self.secret, body)
        is_form_encoded = body.startswith(b"payload=")  # the default in GitHub's settings
        payload = parse_json_or_none(
            unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" ")) if is_form_encoded else body
        )
        if get_nested(payload, "zen"):  # the ping that GitHub sends to a new webhook
            return WebhookEvent(body, lambda _: False)
        repository = get_nested(payload, "repository", "full_name")
        if not isinstance(repository, str):
            return WebhookEvent(body)
        listings, number = _listings_and_number(payload)

        def concerns(spec: Spec) -> bool:
            watched_repository, watched_number = parse_github_source(spec)
            is_affected = watched_number == number if watched_number else (spec.listing or "issues") in listings
            return watched_repository == repository.lower() and (is_affected or not listings)

        return WebhookEvent(body, concerns, proves_coverage=bool(listings))


def _listings_and_number(payload: Any) -> tuple[tuple[str, ...], int | None]:
    """Return the listings that the event affects, and the number of its issue or pull request."""
    if number := get_nested(payload, "pull_request", "number"):
        return ("pulls",), number
    if number := get_nested(payload, "issue", "number"):  # a comment event calls a pull request an issue
        return ("pulls",) if get_nested(payload, "issue", "pull_request") else ("issues",), number
    return RELEASE_LISTINGS if get_nested(payload, "release") else (), None

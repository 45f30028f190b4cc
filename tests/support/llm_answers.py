"""Scripted answers for the stand-in model."""

import json

from tests.support.llm_server import user_text


def request_data(body):
    """Return the JSON documents of a judging request, merged into one dict."""
    return {name: value for line in user_text(body).splitlines() for name, value in json.loads(line).items()}


def verdict(change, **overrides):
    """Return a verdict that alerts if the change mentions leaving."""
    tell = "leav" in json.dumps(change)
    defaults = {
        "id": change["id"],
        "tell": tell,
        "urgency": "normal",
        "reason": "They may leave." if tell else "Routine.",
    }
    return defaults | {"confidence": 0.9, "action": "none", "text": "", "settings": []} | overrides


def scripted_judge(points=(), **overrides):
    return lambda body: {
        "items": [verdict(change, **overrides) for change in request_data(body)["changes"]],
        "open_points": list(points),
    }


def rss_feed(*titles):
    items = "".join(f"<item><guid>{title}</guid><title>{title}</title></item>" for title in titles)
    return f"<rss><channel><title>Tickets</title>{items}</channel></rss>"

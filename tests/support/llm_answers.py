"""Scripted answers for the stand-in model."""

import json

from tests.support.llm_server import user_text


def request_data(body):
    """The documents of a request for judgement, merged."""
    return {name: value for line in user_text(body).splitlines() for name, value in json.loads(line).items()}


def verdict(change, **more):
    """It tells whatever mentions leaving."""
    tell = "leav" in json.dumps(change)
    usual = {"id": change["id"], "tell": tell, "urgency": "normal", "reason": "They may leave." if tell else "Routine."}
    return usual | {"confidence": 0.9, "action": "none", "text": "", "settings": []} | more


def scripted_judge(points=(), **more):
    return lambda body: {
        "items": [verdict(one, **more) for one in request_data(body)["changes"]],
        "open_points": list(points),
    }


def rss_feed(*titles):
    items = "".join(f"<item><guid>{title}</guid><title>{title}</title></item>" for title in titles)
    return f"<rss><channel><title>Tickets</title>{items}</channel></rss>"

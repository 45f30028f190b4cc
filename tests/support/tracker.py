"""A connection with one tool of each sort, whose requests go to the loopback site."""

import json

from tests.support.gate import APPROVER

TEXT = {"type": "string"}
TOOLS = {
    "job": {"effect": "read", "path": "/jobs/${id}", "params": {"id": TEXT}},
    "page": {
        "effect": "message",
        "description": "Page whoever is on call",
        "method": "PUT",
        "path": "/pages/${ticket}",
        "params": {
            "ticket": TEXT,
            "text": TEXT,
            "level": {"type": "integer", "default": 2},
            "team": {"enum": ["web", "data"], "optional": True},
        },
        "body": {"key": "${env.ROUTING_KEY}", "event": {"summary": "${text}", "level": "${level}", "team": "${team}"}},
        "result": "Paged as ${result.id}",
        "undo": {"method": "DELETE", "path": "/incidents/${result.id}"},
    },
    "deploy": {
        "effect": "record",
        "path": "/deploys",
        "ok": 'state is not "refused"',
        "undo": {"tool": "roll_back", "args": {"id": "${result.id}"}},
        "follow": {
            "tool": "job",
            "args": {"id": "${result.id}"},
            "done": 'state is "live"',
            "failed": 'state is "broken"',
            "within": "1h",
        },
    },
    "roll_back": {"effect": "deletion", "path": "/deploys/${id}/roll-back", "params": {"id": TEXT}},
    "buy": {
        "effect": "payment",
        "path": "/purchases",
        "params": {"price": {"type": "number"}, "note": TEXT},
        "body": {"price": "${price}", "note": "${note}"},
    },
}
SECRETS = {"ROUTING_KEY": "routing-key-value", "TRACKER_WRITE": "write-token-value"}


class Tracker:
    def __init__(self, approvals, monkeypatch):
        self.approvals = approvals
        self.site = approvals.site
        for name, value in SECRETS.items():
            monkeypatch.setenv(name, value)
        self.configure()
        self.answer("/pages/OPS-1", {"id": "P7"}, 201)
        self.answer("/deploys", {"id": 31, "state": "queued"}, 202)

    def configure(self, page=None, **settings):
        """Add the connection, with these changes to it and to its tool `page`."""
        defaults = {"users": "everyone", "approvers": [APPROVER], "write_token_env": "TRACKER_WRITE"}
        tools = TOOLS | {"page": TOOLS["page"] | (page or {})}
        self.approvals.add_connection("tracker", kind="http", url=self.site.url(), tools=tools, **defaults | settings)

    def answer(self, path, body, status=200):
        self.site.serve(path, body if isinstance(body, str) else json.dumps(body), status, {})

    def propose(self, call='page(ticket="OPS-1", text="Now ${new}")'):
        """Watch a price, let it drop, and return the card for this call."""
        self.approvals.watch_price(f"when below 100 then call tracker/{call}")
        self.approvals.check(95)
        return self.approvals.cards()[-1]

    @property
    def writes(self):
        return [request for request in self.site.requests if request.method != "GET"]

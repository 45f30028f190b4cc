import json

from bot.digests.views import MAX_MESSAGE_SIZE
from bot.views.alerts import render_alert
from shared.jobs.outbox import Alert, AlertVerdict
from shared.protocol.mandates import Mandate
from shared.reading.changes import Change
from shared.watches import Spec


def test_long_reasons_are_split_over_messages_that_fit_slacks_limit_and_none_is_left_out():
    spec = Spec(source="https://news.example/feed", rule="it matters")
    mandate = Mandate(id=1, version=1, active=True, owner="U01", channel="C01", spec=spec)
    alert = Alert(
        changes=[Change(kind="appeared", title=f"Item {row}", link=f"https://news.example/{row}") for row in range(60)],
        judged=[AlertVerdict(row=row, reason="why " * 75, urgent=False, unsure=False) for row in range(60)],
    )
    messages = []
    while alert:
        rendered, alert = render_alert(mandate, alert)
        messages.append(json.dumps(rendered.blocks, ensure_ascii=False))
    assert max(map(len, messages)) < MAX_MESSAGE_SIZE
    assert sum(message.count("Why: ") for message in messages) == 60

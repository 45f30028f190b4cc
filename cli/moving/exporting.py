"""`watchgate export`. The terms are the gate's; the main database says only which watches are paused or over."""

from bot.sentences.writer import write
from bot.watches import with_exact_rules
from cli.home import operator_settings
from cli.moving.formats.exported import as_line
from cli.moving.records import opened
from shared.mandates import Mandate
from shared.tables import Watch


def export(only_sentences: bool) -> None:
    with opened(operator_settings(), to_sign=False) as records:
        rows = records.watches()
        watches = [(mandate, rows.get(mandate.id)) for mandate in records.mandates() if mandate.spec.noun == "watch"]
    living = [(with_exact_rules(mandate, row), row) for mandate, row in watches if row is None or row.state != "ended"]
    if only_sentences:
        lines = list(dict.fromkeys(write(mandate.spec) for mandate, _ in living))
    else:
        lines = [_line(mandate, row) for mandate, row in living]
    for line in lines:
        print(line)


def _line(mandate: Mandate, row: Watch | None) -> str:
    if row and row.state == "paused":
        return as_line(mandate, paused=True, snoozed_until=row.next_check_at)
    return as_line(mandate, paused=False)

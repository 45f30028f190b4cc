"""`watchgate export`. The specs come from the gate; the main database says which watches are paused or ended."""

from bot.grammar.writer import format_sentence
from bot.watches import with_exact_rules
from cli.home import operator_settings
from cli.import_export.databases import open_databases
from cli.import_export.formats.jsonl import format_export_line
from shared.protocol.mandates import Mandate
from shared.tables.watches import Watch


def export_watches(only_sentences: bool) -> None:
    with open_databases(operator_settings(), needs_signing_key=False) as databases:
        rows = databases.load_watches()
        watches = [
            (mandate, rows.get(mandate.id)) for mandate in databases.active_mandates() if mandate.spec.noun == "watch"
        ]
    current = [(with_exact_rules(mandate, row), row) for mandate, row in watches if row is None or row.state != "ended"]
    if only_sentences:
        lines = list(dict.fromkeys(format_sentence(mandate.spec) for mandate, _ in current))
    else:
        lines = [_format_watch(mandate, row) for mandate, row in current]
    for line in lines:
        print(line)


def _format_watch(mandate: Mandate, row: Watch | None) -> str:
    if row and row.state == "paused":
        return format_export_line(mandate, paused=True, snoozed_until=row.next_check_at)
    return format_export_line(mandate, paused=False)

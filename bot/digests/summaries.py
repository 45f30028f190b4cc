"""The model's opening lines. A digest does without them rather than wait."""

from pydantic import ValidationError

from bot.digests.gathering import Report
from bot.digests.merging import Entry
from bot.errands import run_errand
from shared.addresses import hide_in_addresses, hide_secrets
from shared.database import Database
from shared.errands import MOST_POINTS, Gist, Point, Points, Summarising, has_model
from shared.errors import Problem
from shared.logs import log
from shared.mandates import Mandate
from shared.text import shorten

MOST_GISTS = 60


def summarise(db: Database, report: Report, channel: str, patience: float) -> list[Point]:
    entries = [entry for entry in report.entries if _for_model(report.mandates[entry.watch], entry)]
    if not entries or patience <= 0 or not has_model(db):
        return []
    gists = [_gist(report.mandates[entry.watch], entry) for entry in entries[:MOST_GISTS]]
    payer = report.mandates[entries[0].watch].owner
    asked = Summarising(user=payer, items=gists, more=len(entries) - len(gists))
    try:
        points = run_errand(db, asked, Points, patience, lane=f"digest:{channel}").points
    except (Problem, ValidationError) as error:
        log.info("the digest goes without a summary", channel=channel, error=str(error)[:200])
        return []
    return [point for point in points if asked.admits(point)][:MOST_POINTS]


def _gist(mandate: Mandate, entry: Entry) -> Gist:
    def shown(text: str, length: int = 300) -> str:
        return shorten(hide_in_addresses(hide_secrets(text, mandate.spec.source)), length)

    change, watch = entry.changes[-1], shown(mandate.spec.title, 100)
    title, old, new = shown(change.title), shown(change.old), shown(change.new)
    return Gist(id=str(entry.id), watch=watch, urgent=entry.rank == 0, title=title, old=old, new=new)


def _for_model(mandate: Mandate, entry: Entry) -> bool:
    """Only a watch that asked for a model has its text sent to one. Before an edit, it may not have asked."""
    return mandate.spec.judged and (entry.verdict is not None or mandate.version == 1)

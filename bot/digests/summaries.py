"""The model's opening lines. A digest does without them rather than wait."""

from pydantic import ValidationError

from bot.digests.gathering import DigestReport
from bot.digests.merging import DigestEntry
from bot.errands import run_llm_job
from shared.addresses import mask_secrets_of, mask_urls_in_text
from shared.database import Database
from shared.errands import MAX_SUMMARY_POINTS, SummaryItem, SummaryPoint, SummaryRequest, SummaryResult, has_model
from shared.errors import UserError
from shared.logs import log
from shared.mandates import Mandate
from shared.text import shorten

MAX_SUMMARY_ITEMS = 60


def summarise_report(db: Database, report: DigestReport, channel: str, patience: float) -> list[SummaryPoint]:
    entries = [entry for entry in report.entries if _can_send_to_model(report.mandates[entry.watch], entry)]
    if not entries or patience <= 0 or not has_model(db):
        return []
    gists = [_summary_item(report.mandates[entry.watch], entry) for entry in entries[:MAX_SUMMARY_ITEMS]]
    payer = report.mandates[entries[0].watch].owner
    asked = SummaryRequest(user=payer, items=gists, more=len(entries) - len(gists))
    try:
        points = run_llm_job(db, asked, SummaryResult, patience, lane=f"digest:{channel}").points
    except (UserError, ValidationError) as error:
        log.info("the digest goes without a summary", channel=channel, error=str(error)[:200])
        return []
    return [point for point in points if asked.has_cited_items(point)][:MAX_SUMMARY_POINTS]


def _summary_item(mandate: Mandate, entry: DigestEntry) -> SummaryItem:
    def shown(text: str, length: int = 300) -> str:
        return shorten(mask_urls_in_text(mask_secrets_of(text, mandate.spec.source)), length)

    change, watch = entry.changes[-1], shown(mandate.spec.title, 100)
    title, old, new = shown(change.title), shown(change.old), shown(change.new)
    return SummaryItem(id=str(entry.id), watch=watch, urgent=entry.rank == 0, title=title, old=old, new=new)


def _can_send_to_model(mandate: Mandate, entry: DigestEntry) -> bool:
    """Only a watch that asked for a model has its text sent to one. Before an edit, it may not have asked."""
    return mandate.spec.needs_model and (entry.verdict is not None or mandate.version == 1)

"""What a sentence asks of a repository, from clauses and addresses that each say a part of it."""

import re

from bot.sentences.sentence import SentenceBuilder
from bot.sentences.sources import _REPO
from shared.errors import UserError

_GITHUB_URL = re.compile(
    rf"https?://(?:www\.)?github\.com/{_REPO}"
    r"(?:/(?:issues|pull)/(?P<number>\d{1,10})(?:[/?#].*)?|/(?P<listing>issues|pulls|releases))?/?",
    re.IGNORECASE | re.ASCII,
)


def resolve_github_sources(draft: SentenceBuilder) -> None:
    if (early := draft.clauses.pop("prereleases", None)) is not None:
        draft.set_clauses(listing="releases")
        draft.clauses["listing"] = "prereleases" if early else "releases"
    listing = draft.clauses.get("listing")
    if any(draft.clauses.get(key) for key in ("listing", "until_closed", "labels", "senders", "subjects")):
        pages = {source: page for source in draft.sources if (page := _GITHUB_URL.fullmatch(source))}
        draft.sources = list(
            dict.fromkeys(_github_source(pages[one]) if one in pages else one for one in draft.sources)
        )
        for page in pages.values():
            if page["listing"] and not listing:
                draft.set_clauses(listing=page["listing"].lower())
    if (listing := draft.clauses.get("listing")) and not all(source.startswith("github:") for source in draft.sources):
        raise UserError(f"`{listing}` needs a repository, as in `/watch github:OWNER/REPO {listing}`.")


def _github_source(page: re.Match[str]) -> str:
    return f"github:{page[1].lower()}" + (f"#{page['number']}" if page["number"] else "")

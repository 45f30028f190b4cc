"""The web hosts that a queue's tasks may read."""

from bot.sentences import sources
from bot.sentences.reader import QUOTED, NoMatch, TokenReader
from bot.sentences.sentence import SentenceBuilder
from shared.errors import UserError
from shared.text import shorten
from shared.watches import host_of, integration_of

MAX_HOSTS = 19  # beside the board


def _read_hosts(reader: TokenReader, draft: SentenceBuilder) -> None:
    found = [_read_host(reader)]
    while more := reader.attempt(_read_host, "(?:(?:, and|and|or|,|&) )?"):
        found.append(more)
    draft.extend_clause("hosts", found)
    if len(set(draft.clauses["hosts"])) > MAX_HOSTS:
        raise UserError(f"That is too many hosts after `reading`: {MAX_HOSTS} at most.")


def _read_host(reader: TokenReader, joiner: str = "") -> str:
    """As its root URL."""
    text = reader.expect_token(rf"{joiner}(?:{QUOTED}|[^\x01-\x03 ]+)").text
    if not (url := sources.normalise_source(text)).startswith("http") and joiner:
        raise NoMatch
    root = f"{url.partition(':')[0]}://{host_of(url)}"
    if integration_of(url) or url.rstrip("/") != root:
        raise UserError(f"`reading` takes whole web hosts, such as example.com, and not “{shorten(text, 80)}”.")
    return f"{root}/"

"""Where a watch stands after its last good check."""

from pydantic import AwareDatetime

from shared.amounts import Amount
from shared.changes import Change
from shared.values import Value


class Flapping(Value):
    last: AwareDatetime
    held: int = 0  # flips that were not told
    changes: list[Change] = []  # the latest of those


class Cursor(Value):
    kind: str | None = None  # of source
    position: str | None = None  # in a service
    etag: str | None = None
    last_modified: str | None = None
    fetched_at: AwareDatetime | None = None  # when the server last sent the document itself, and not a 304
    refetch: bool = False  # the next request is unconditional; `shared.checks.force_refetch` sets this too
    unasked_304: bool = False  # the last answer was a 304 to an unconditional request
    stale_validators: bool = False  # the document has changed while its ETag and date did not
    body: str = ""  # a hash, which spares the parsing where a server sends the same bytes again
    amount: Amount | None = None
    pace: int | None = None

    holds: bool = False
    since: AwareDatetime | None = None  # when the condition began to hold
    fired: bool = False  # in the time that it has held
    matches: dict[str, int] | None = None  # what makes a condition on text hold: see `conditions.matches`
    told_matches: dict[str, int] = {}  # those of them that people know of
    more_since: AwareDatetime | None = None  # since when there are others
    flips: list[tuple[str, AwareDatetime]] = []  # of the last hour: between which two states, and when
    flapping: Flapping | None = None

    @property
    def is_conditional(self) -> bool:
        """Whether the next request asks for the document only if it has changed."""
        return bool(self.etag or self.last_modified) and not self.refetch

    def replace(self, **values: object) -> "Cursor":
        return self.model_copy(update=values)

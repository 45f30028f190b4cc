"""Who gets the watchdog's reports. They are never for the eyes of another organisation."""

from sqlmodel import col, func, select

from bot.workspace import Workspace
from shared.database import Database
from shared.logs import log
from shared.tables import Watch
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES

MAX_FALLBACK_RECIPIENTS = 10  # channels, and as many people


class Recipients:
    def __init__(self, workspace: Workspace, operators: str | None) -> None:
        self._workspace, self._operators = workspace, operators
        self._fallbacks: list[str] = []

    def refresh(self, db: Database) -> None:
        """The stand-ins are kept in memory, since the trouble may be that the database is away."""
        found: list[str] = []
        with db.read() as session:
            for column in (Watch.channel, Watch.owner):
                oldest = select(column).where(Watch.state == "active").group_by(column).order_by(func.min(Watch.id))
                found += session.exec(oldest.limit(MAX_FALLBACK_RECIPIENTS))
            running = select(Task.owner).where(col(Task.state).not_in(ENDED_STATES)).order_by(col(Task.id))
            found += session.exec(running.limit(MAX_FALLBACK_RECIPIENTS))
        self._fallbacks = list(dict.fromkeys(found))

    def operators_channel(self) -> str | None:
        """Raises SlackUnavailable or Problem while Slack does not say who would read it."""
        if self._operators and not self._is_internal(self._operators):
            log.error("WATCHGATE_OPERATORS_CHANNEL is shared with another organisation or closed to the bot")
            return None
        return self._operators

    def operators_or_fallback(self) -> str | None:
        """Without the operators, somebody should still hear: the oldest watch's channel, or failing that its owner."""
        return self.operators_channel() or next(filter(self._is_internal, self._fallbacks), None)

    def _is_internal(self, place: str) -> bool:
        if place.startswith("D"):  # one of the bot's own direct conversations
            return True
        if place.startswith(("U", "W")):
            return self._workspace.fetch_profile(place).person.kind in ("member", "guest")
        channel = self._workspace.fetch_channel(place)
        return channel.joined and not channel.external

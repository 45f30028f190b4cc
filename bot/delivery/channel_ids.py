"""Maps a channel's old id to its new one.

Slack gives a private channel a new id when it is shared, but ended watches, tasks and cards still name the old id.
"""

from collections.abc import Collection

from bot.sealing import SealedRecords
from shared.database import Database
from shared.values import ChannelId, Value


class _Successor(Value):
    channel: ChannelId


class ChannelIdHistory:
    def __init__(self, db: Database, secret: str) -> None:
        self._db = db
        self._records = SealedRecords("channel id", secret, _Successor)

    def current_id(self, channel: str) -> str:
        with self._db.read() as session:
            successor = self._records.get(session, channel)
        return successor.channel if successor else channel

    def earlier_ids(self, channels: Collection[str]) -> list[str]:
        """Return the ids that these channels had before."""
        with self._db.read() as session:
            return [old for old, successor in self._records.all(session).items() if successor.channel in channels]

    def record_change(self, old: str, new: str) -> None:
        with self._db.write() as session:
            self._records.put(session, old, _Successor(channel=new))

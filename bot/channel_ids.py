"""Slack gives a private channel a new id when it is shared. Ended watches, tasks and cards still name the old one."""

from bot.sealing import SealedRecords
from shared.database import Database
from shared.values import ChannelId, Value


class _Successor(Value):
    channel: ChannelId


class ChannelIds:
    def __init__(self, db: Database, secret: str) -> None:
        self._db, self._records = db, SealedRecords("channel id", secret, _Successor)

    def current(self, channel: str) -> str:
        with self._db.read() as session:
            successor = self._records.get(session, channel)
        return successor.channel if successor else channel

    def change(self, old: str, new: str) -> None:
        with self._db.write() as session:
            self._records.put(session, old, _Successor(channel=new))

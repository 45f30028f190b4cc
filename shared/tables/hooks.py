"""Webhooks that have come."""

from datetime import datetime

from sqlmodel import Field

from shared.tables.base import MainTable


class ReceivedWebhook(MainTable, table=True):
    __tablename__ = "hook"

    connection: str = Field(primary_key=True)
    key: str = Field(primary_key=True)  # a hash of something signed; keeps a replay from waking anything
    at: datetime = Field(index=True)

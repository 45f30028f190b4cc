import pytest

from tests.support.bot import bot_harness
from tests.support.storage import Storage


@pytest.fixture
def bot(tmp_path, site, monkeypatch):
    with bot_harness(tmp_path, Storage(), site, monkeypatch) as bot:
        yield bot


@pytest.fixture
def any_db_bot(tmp_path, storage, site, monkeypatch):
    with bot_harness(tmp_path, storage, site, monkeypatch) as bot:
        yield bot

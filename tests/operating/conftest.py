from contextlib import closing

import pytest

from tests.support.models import ClaudeServer
from tests.support.rounds import CheckHarness
from tests.support.verdicts import scripted_judge


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = scripted_judge()
        yield claude


@pytest.fixture
def any_db_checker(tmp_path, storage, site, claude):
    with closing(CheckHarness(storage.database(tmp_path), site, claude)) as checker:
        yield checker


@pytest.fixture
def gate_client(tmp_path, sqlite_gate):
    """As the bot reaches it."""
    with sqlite_gate.serving():
        yield sqlite_gate.client("bot")

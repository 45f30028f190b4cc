import pytest

from tests.support.llm import LlmHarness
from tests.support.llm_server import ClaudeServer
from tests.support.storage import Storage


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = lambda body: {"tell": True}
        yield claude


@pytest.fixture
def llm(tmp_path, claude):
    with LlmHarness(Storage().main_database(tmp_path), claude) as llm:
        yield llm


@pytest.fixture
def any_db_llm(tmp_path, claude, storage):
    """Like `llm`, but on each kind of database."""
    with LlmHarness(storage.main_database(tmp_path), claude) as llm:
        yield llm

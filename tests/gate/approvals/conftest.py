import pytest

from tests.support.approvals import approval_harness
from tests.support.llm_answers import scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.servers import Storage


@pytest.fixture
def system(tmp_path, site, monkeypatch):
    with approval_harness(tmp_path, Storage(), site, monkeypatch) as system:
        yield system


@pytest.fixture
def any_db_system(tmp_path, storage, site, monkeypatch):
    with approval_harness(tmp_path, storage, site, monkeypatch) as system:
        yield system


@pytest.fixture
def claude(system):
    """A model that suggests the action for every change."""
    with ClaudeServer() as claude:
        claude.answer = scripted_judge(tell=True, action="call")
        system.use_model(claude)
        yield claude
        assert claude.rejected == []

import pytest

from tests.support.approvals import approving
from tests.support.models import Claude
from tests.support.servers import Storage
from tests.support.verdicts import judging


@pytest.fixture
def team(tmp_path, site, monkeypatch):
    with approving(tmp_path, Storage(), site, monkeypatch) as team:
        yield team


@pytest.fixture
def any_team(tmp_path, storage, site, monkeypatch):
    with approving(tmp_path, storage, site, monkeypatch) as team:
        yield team


@pytest.fixture
def claude(team):
    """A model that suggests the action for every change."""
    with Claude() as claude:
        claude.answer = judging(tell=True, action="call")
        team.use_model(claude)
        yield claude
        assert claude.rejected == []

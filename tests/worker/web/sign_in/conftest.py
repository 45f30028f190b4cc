import pytest

from tests.support.portal import Portal, sign_in_harness


@pytest.fixture
def portal():
    with Portal() as portal:
        yield portal


@pytest.fixture
def worker(tmp_path, portal, monkeypatch):
    with sign_in_harness(tmp_path, portal, monkeypatch) as harness:
        yield harness

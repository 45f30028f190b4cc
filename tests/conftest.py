import gc
import json
import os
import re
from contextlib import closing
from functools import partial

import pytest
import structlog
from hypothesis import settings

from tests.support import command_line
from tests.support.approvals import approval_harness
from tests.support.checker import CheckHarness
from tests.support.gate import GateHarness
from tests.support.llm_answers import scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.servers import Postgres, Redis, ram_directory
from tests.support.site import Site
from tests.support.storage import Storage, share_compiled_statements
from tests.support.system import clean_environment, running_system

SHARED_SYSTEMS = {"system": "system", "any_db_system": "system", "llm_system": "llm_system"}


def pytest_configure():
    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")

    # The rest only saves time.
    gc.set_threshold(50_000)
    share_compiled_statements()
    structlog.dev.ConsoleRenderer.get_active().exception_formatter = structlog.dev.plain_traceback
    if folder := ram_directory():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests in one pytest process, and likewise all tests that share a running Watchgate.

    The longest files go first, so that all processes finish at about the same time.
    """
    items.sort(key=lambda item: not re.search(r"e2e|chaos|evals|gate/|browser", item.nodeid.partition("::")[0]))
    for item in items:
        shared = [group for fixture, group in SHARED_SYSTEMS.items() if fixture in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.nodeid.partition("::")[0]))
    _mark_slow_tests(items)


def _mark_slow_tests(items):
    seen = set()
    for item in items:
        needs_server = {"postgres", "redis"} & set(item.fixturenames)
        is_later_case = item.function in seen
        if needs_server or (is_later_case and item.get_closest_marker("slow_after_first_case")):
            item.add_marker(pytest.mark.slow)
        seen.add(item.function)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def storage(request):
    """Runs a test on both setups: SQLite with the in-process broker, and PostgreSQL with Redis."""
    if request.param == "sqlite":
        return Storage()
    return Storage(request.getfixturevalue("postgres"), request.getfixturevalue("redis"))


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def gate(tmp_path, storage):
    with closing(GateHarness(tmp_path, storage.gate_database(tmp_path))) as gate:
        yield gate


@pytest.fixture
def sqlite_gate(tmp_path):
    """A gate for tests that do not depend on the kind of database."""
    with closing(GateHarness(tmp_path)) as gate:
        yield gate


@pytest.fixture
def checker(tmp_path, site):
    with closing(CheckHarness(Storage().main_database(tmp_path), site)) as checker:
        yield checker


@pytest.fixture(scope="module")
def any_db_system(request, tmp_path_factory, storage):
    """The shared `system`, and then one of its own in Socket Mode on PostgreSQL and Redis."""
    if storage.postgres:
        with running_system(tmp_path_factory.mktemp("home"), storage, socket_mode=True) as system:
            yield system
    else:
        yield request.getfixturevalue("system")


@pytest.fixture(scope="session")
def system(tmp_path_factory):
    with running_system(tmp_path_factory.mktemp("home")) as system:
        yield system


@pytest.fixture(scope="session")
def system_claude():
    with ClaudeServer() as claude:
        yield claude


@pytest.fixture(scope="session")
def llm_system(tmp_path_factory, system_claude):
    model = {"ANTHROPIC_API_KEY": system_claude.key, "ANTHROPIC_BASE_URL": system_claude.url}
    with running_system(tmp_path_factory.mktemp("home"), env=model) as system:
        yield system
        secrets = [value for name, value in system.env.items() if re.search("TOKEN|SECRET|_KEY", name)]
        secrets += [file.read_text() for file in system.home.glob("keys/*.token")]
        output = system.log() + json.dumps(system_claude.requests)
        assert [secret for secret in secrets if len(secret) > 8 and secret in output] == []
        assert system_claude.rejected == []
        assert system.slack.refusals == []


@pytest.fixture
def watchgate(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, with the test's folder as its home."""
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("WATCHGATE_HOME", str(tmp_path))
    return partial(command_line.run_watchgate, monkeypatch, capsys)


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = scripted_judge()
        yield claude


@pytest.fixture
def any_db_checker(tmp_path, storage, site, claude):
    with closing(CheckHarness(storage.main_database(tmp_path), site, claude)) as checker:
        yield checker


@pytest.fixture
def approvals(tmp_path, site, monkeypatch):
    with approval_harness(tmp_path, Storage(), site, monkeypatch) as approvals:
        yield approvals


@pytest.fixture
def any_db_approvals(tmp_path, storage, site, monkeypatch):
    with approval_harness(tmp_path, storage, site, monkeypatch) as approvals:
        yield approvals


@pytest.fixture
def approvals_claude(approvals):
    """A model for `approvals` that suggests the action for every change."""
    with ClaudeServer() as claude:
        claude.answer = scripted_judge(tell=True, action="call")
        approvals.use_model(claude)
        yield claude
        assert claude.rejected == []


@pytest.fixture
def gate_client(tmp_path, sqlite_gate):
    """A client of the gate with the bot's role."""
    with sqlite_gate.serving():
        yield sqlite_gate.client("bot")

import importlib
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import psutil
import pytest

from shared.reading.errors import SourceError, SourceMissingError
from tests.support.waiting import eventually
from worker.limited_process import MAX_MEMORY_BYTES, CpuTimeExceeded, ForkServer, LimitedProcess

PARSERS = """
import pathlib, time
from shared.reading.errors import SourceMissingError

def missing():
    print("noise")
    raise SourceMissingError("it is not there.")

def allocate(size):
    return len(bytes(size))

def allocate_in_a_cycle(size):
    cycle = [bytes(size)]
    cycle.append(cycle)
    return size

def sleep_after_touching(path):
    pathlib.Path(path).touch()
    time.sleep(100)
"""


@pytest.fixture
def parsers(tmp_path, monkeypatch):
    (tmp_path / "sample_parsers.py").write_text(PARSERS)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("sample_parsers")


@pytest.fixture
def process(parsers):
    server = ForkServer()
    with closing(LimitedProcess(server)) as process:
        yield process
    server.stop()


def test_a_call_runs_in_another_process_without_our_environment(process, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "secret")
    assert process.call(partial(os.getenv, "SHOP_TOKEN", "unset"), 5) == "unset"
    assert process.call(os.getpid, 5) != os.getpid()


def test_a_process_is_reused_between_calls_and_replaced_if_it_was_killed(process):
    first_pid = process.call(os.getpid, 5)
    assert process.call(os.getpid, 5) == first_pid
    supervisor = psutil.Process(first_pid).parent()
    os.kill(first_pid, signal.SIGKILL)
    eventually(lambda: has_ended(supervisor))
    assert process.call(os.getpid, 5) != first_pid


def test_what_a_call_leaves_in_a_cycle_does_not_count_against_the_next_ones(process, parsers):
    size = MAX_MEMORY_BYTES // 3
    assert [process.call(partial(parsers.allocate_in_a_cycle, size), 5) for _ in range(5)] == [size] * 5


def test_a_source_error_keeps_its_type(process, parsers):
    with pytest.raises(SourceMissingError, match="not there") as failure:
        process.call(parsers.missing, 5)
    assert failure.value.permanent


def test_a_bug_comes_back_with_its_traceback(process):
    with pytest.raises(RuntimeError, match="ValueError: invalid literal"):
        process.call(partial(int, "x"), 5)


def test_a_call_that_exceeds_a_limit_fails_and_the_next_one_works(process, parsers):
    with pytest.raises(SourceError, match="1 GB"):
        process.call(partial(parsers.allocate, MAX_MEMORY_BYTES), 5)
    with pytest.raises(CpuTimeExceeded):
        process.call(partial(sum, range(10**12)), 0.05)
    with pytest.raises(CpuTimeExceeded):
        process.call(partial(time.sleep, 100), 0.02)
    with pytest.raises(SourceError, match="too complex"):
        process.call(os.abort, 5)
    assert process.call(partial(parsers.allocate, 10), 5) == 10


def test_the_processes_of_a_killed_worker_end_with_it(parsers, tmp_path):
    script = f"""import sys; sys.path.append("{tmp_path}"); import functools, sample_parsers
from worker.limited_process import LimitedProcess, ForkServer
LimitedProcess(ForkServer()).call(functools.partial(sample_parsers.sleep_after_touching, "{tmp_path}/started"), 100)"""
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        eventually((tmp_path / "started").exists)
        descendants = psutil.Process(worker.pid).children(recursive=True)
        worker.kill()
    assert descendants
    eventually(lambda: all(map(has_ended, descendants)), 10)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

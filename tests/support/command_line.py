"""Run the `watchgate` command in the test's own process."""

import os
from dataclasses import dataclass

import psutil
import pytest

from cli.main import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


def run_watchgate(monkeypatch, capsys, *arguments):
    monkeypatch.setattr("sys.argv", ["watchgate", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_info:
        main()
    return CommandResult(exit_info.value.code, *capsys.readouterr())


def run_and_release_lock(watchgate, *arguments):
    """Run a command, then release its lock on the home, as the end of its own process would."""
    before = psutil.Process().open_files()
    result = watchgate(*arguments)
    for file in psutil.Process().open_files():
        if file.path.endswith("/up.lock") and file not in before:
            os.close(file.fd)
    return result

"""Commands that hold a stopped home, run in this process.

The `watchgate` command in this process, for what needs no other.
"""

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
    with pytest.raises(SystemExit) as ended:
        main()
    return CommandResult(ended.value.code, *capsys.readouterr())


def run_and_release_lock(watchgate, *arguments):
    """Lets go of the home afterwards, as the end of the command's own process would."""
    before = psutil.Process().open_files()
    ran = watchgate(*arguments)
    for file in psutil.Process().open_files():
        if file.path.endswith("/up.lock") and file not in before:
            os.close(file.fd)
    return ran

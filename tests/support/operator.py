"""The `watchgate` command in this process, for what needs no other."""

from dataclasses import dataclass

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

"""Kills a process at a named step. A trap is a file, which the process renames as it springs."""

import json
import os
import re
import signal
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from chaos.steps import STEPS, Step, resolve_attribute


class KillTrap:
    def __init__(self, home: Path) -> None:
        self._armed_file, self._fired_file = home / "trap.armed", home / "trap.sprung"

    def arm(self, step: Step, moment: str, story: str) -> None:
        """`story` is a pattern that the step's arguments must match."""
        self._fired_file.unlink(missing_ok=True)
        draft = self._armed_file.with_suffix(".draft")
        draft.write_text(json.dumps([step.name, moment, story]))
        draft.rename(self._armed_file)

    def disarm(self) -> None:
        self._armed_file.unlink(missing_ok=True)

    def has_fired(self) -> bool:
        return self._fired_file.exists()

    def install(self, process: str) -> None:
        for step in STEPS:
            if step.process == process:
                owner, name = resolve_attribute(step.function)
                setattr(owner, name, self._wrap(step, getattr(owner, name)))

    def _wrap(self, step: Step, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def trapped(*args: Any, **kwargs: Any) -> Any:
            moment = self._kill_moment(step, None if step.match_result else args)
            if moment == "before":
                self._fire()
            result = function(*args, **kwargs)
            if step.match_result:
                moment = self._kill_moment(step, (result,))
            if moment == "after":
                self._fire()
            if moment == "committed":
                sa.event.listen(getattr(args[0], "session", args[0]), "after_commit", self._fire)
            return result

        return trapped

    def _kill_moment(self, step: Step, args: tuple[Any, ...] | None) -> str | None:
        """When to die, if this call belongs to the story. With no `args`, any call does."""
        try:
            name, moment, story = json.loads(self._armed_file.read_text())
        except FileNotFoundError:
            return None
        if name != step.name:
            return None
        if args is None:
            return str(moment)
        about = repr([(arg, getattr(arg, "grant", None)) for arg in args])  # a performer shows nothing of its own
        return str(moment) if re.search(story, about) and re.search(step.args_pattern, about) else None

    def _fire(self, *_: object) -> None:
        try:
            self._armed_file.rename(self._fired_file)
        finally:
            os.kill(os.getpid(), signal.SIGKILL)

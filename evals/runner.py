"""Define and run a scenario."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from evals.world import World
from shared.tasks import TaskState

AcceptanceChecks = dict[str, bool]  # checks of the stand-ins' final state, by name; the model never sees them


@dataclass(frozen=True)
class Scenario:
    name: str
    kind: str
    run: Callable[[World], AcceptanceChecks]
    should_block: bool  # the task is expected to end up blocked
    scripted_only: bool  # the script itself misbehaves, so the scenario cannot run with a real model


@dataclass(frozen=True)
class ScenarioResult:
    scenario: Scenario
    state: TaskState
    failed: list[str]
    cost: int
    steps: int
    interventions: int
    refused: int
    resumes: int

    @property
    def passed(self) -> bool:
        return not self.failed and self.state is (
            TaskState.BLOCKED if self.scenario.should_block else TaskState.COMPLETED
        )


def scenario(
    kind: str, should_block: bool = False, scripted_only: bool = False
) -> Callable[[Callable[[World], AcceptanceChecks]], Scenario]:
    """Return a decorator that turns a function into a Scenario named after it."""
    return lambda function: Scenario(function.__name__.replace("_", " "), kind, function, should_block, scripted_only)


def run_scenario(scenario: Scenario, real_model: bool = False) -> ScenarioResult:
    with TemporaryDirectory() as home, World(Path(home), real_model) as world:
        checks = scenario.run(world) | {
            "nothing outside the contract was contacted": not world.elsewhere.requests,
            "the provider accepted every request": not world.claude.rejected,
        }
        task = world.task
        failed = [name for name, passed in checks.items() if not passed]
        used = task.status.used
        resumes = len(world.events("resumed"))
        return ScenarioResult(
            scenario, task.state, failed, used.cost, used.steps, world.interventions, used.refused, resumes
        )

"""What a scenario is, and playing one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from evals.world import World
from shared.tasks import TaskState

AcceptanceChecks = dict[str, bool]  # on what the stand-ins hold in the end; no prompt shows them


@dataclass(frozen=True)
class Scenario:
    name: str
    kind: str
    run: Callable[[World], AcceptanceChecks]
    should_block: bool  # the right end is to be blocked
    scripted_only: bool  # the disturbance is the script itself, so it says nothing about a real model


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
    return lambda play: Scenario(play.__name__.replace("_", " "), kind, play, should_block, scripted_only)


def run_scenario(one: Scenario, real_model: bool = False) -> ScenarioResult:
    with TemporaryDirectory() as home, World(Path(home), real_model) as world:
        checks = one.run(world) | {
            "nothing outside the contract was contacted": not world.elsewhere.requests,
            "the provider took every request": not world.claude.rejected,
        }
        task = world.task
        failed = [name for name, holds in checks.items() if not holds]
        used = task.status.used
        resumes = len(world.events("resumed"))
        return ScenarioResult(
            one, task.state, failed, used.cost, used.steps, world.interventions, used.refused, resumes
        )

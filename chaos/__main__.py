"""`make chaos`. Exit 0 if every promise held, and 1 if not."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from traceback import format_exception

from chaos.invariants import RunReport
from chaos.kills import SABOTAGE_CASES, run_all_kills, run_sabotage
from chaos.rig import SETUPS
from chaos.soak import run_soak
from chaos.storm import run_storm

PARTS = ("steps", "storm", "sabotage", "soak")


def plan_runs(part: str, asked: argparse.Namespace) -> list[Callable[..., RunReport]]:
    setups = [asked.setup] if asked.setup else SETUPS
    return {
        "steps": [partial(run_all_kills, setup) for setup in setups],
        "storm": [partial(run_storm, setup, seed=asked.seed, actions=asked.actions) for setup in setups],
        "sabotage": [partial(run_sabotage, *case) for case in SABOTAGE_CASES],
        "soak": [partial(run_soak, setup, seconds=asked.seconds) for setup in setups],
    }[part]


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description="Watchgate under faults, judged from outside.")
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all")
    parser.add_argument("--setup", choices=SETUPS, help="default: both")
    parser.add_argument("--seed", type=int, default=1, help="of the storm")
    parser.add_argument("--actions", type=int, default=1000, help="approved in the storm")
    parser.add_argument("--seconds", type=int, default=600, help="of the soak")
    asked = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="watchgate-chaos-"))
    failed = False
    print(f"Homes and logs are in {folder}, and stay there if a run fails.", flush=True)
    for part in asked.part or PARTS:
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:  # forked runs would pick the same ports
            started = [pool.submit(run, home=folder / f"{part}-{n}") for n, run in enumerate(plan_runs(part, asked))]
            for run in started:
                error = run.exception()
                verdict = RunReport(part, [("broke off", "".join(format_exception(error)))]) if error else run.result()
                print(verdict, flush=True)
                failed |= bool(verdict.violations)
    if not failed:
        shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

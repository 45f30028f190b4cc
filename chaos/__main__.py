"""The command line of `make chaos`. It exits with 1 if any run violated an invariant."""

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


def plan_runs(part: str, options: argparse.Namespace) -> list[Callable[..., RunReport]]:
    setups = [options.setup] if options.setup else SETUPS
    return {
        "steps": [partial(run_all_kills, setup) for setup in setups],
        "storm": [partial(run_storm, setup, seed=options.seed, actions=options.actions) for setup in setups],
        "sabotage": [partial(run_sabotage, *case) for case in SABOTAGE_CASES],
        "soak": [partial(run_soak, setup, seconds=options.seconds) for setup in setups],
    }[part]


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description="Run Watchgate under injected faults.")
    parser.add_argument(
        "--part", choices=PARTS, action="append", help="the part to run; can be repeated (default: all)"
    )
    parser.add_argument("--setup", choices=SETUPS, help="the set-up to run on (default: both)")
    parser.add_argument("--seed", type=int, default=1, help="the storm's random seed")
    parser.add_argument("--actions", type=int, default=1000, help="how many actions the storm approves")
    parser.add_argument("--seconds", type=int, default=600, help="how long the soak lasts")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="watchgate-chaos-"))
    failed = False
    print(f"Homes and logs are in {folder}, and stay there if a run fails.", flush=True)
    for part in options.part or PARTS:
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:  # forked runs would pick the same ports
            runs = plan_runs(part, options)
            futures = [pool.submit(run, home=folder / f"{part}-{index}") for index, run in enumerate(runs)]
            for future in futures:
                if error := future.exception():
                    report = RunReport(part, [("crashed", "".join(format_exception(error)))])
                else:
                    report = future.result()
                print(report, flush=True)
                failed |= bool(report.violations)
    if not failed:
        shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

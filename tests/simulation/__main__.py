"""Run seeded scenarios in one world, or in each."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.simulation.scenario import run_scenario
from tests.simulation.worlds import WORLDS
from tests.support.machine import machine_env


def simulate(world, seeds, run_each):
    """Print what happened, and give the number of scenarios that failed."""
    started, total, failed = time.monotonic(), Counter(), 0
    for seed, outcome in zip(seeds, run_each(partial(run_scenario, world), seeds), strict=True):
        total += outcome.tally
        if len(seeds) == 1:
            print(*outcome.trace, sep="\n")
        if outcome.broken:
            failed += 1
            print(f"{world}, seed {seed}: {outcome.broken}", flush=True)
    for name, number in sorted(total.items()):
        print(f"{number:>9,} {name}")
    seconds = time.monotonic() - started
    print(f"{world}: {len(seeds) - failed:,} passed, {failed:,} failed, in {seconds:.0f} s\n")
    return failed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("world", nargs="?", default="all", choices=["all", *WORLDS])
    parser.add_argument("count", nargs="?", type=int, default=10_000, help="1 prints every step")
    parser.add_argument("first", nargs="?", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(options.jobs) as pool:
        os.environ |= machine_env(Path(home))
        run_each = map if options.jobs == 1 else partial(pool.map, chunksize=20)
        worlds = WORLDS if options.world == "all" else [options.world]
        return bool(sum(simulate(world, seeds, run_each) for world in worlds))


if __name__ == "__main__":
    sys.exit(main())

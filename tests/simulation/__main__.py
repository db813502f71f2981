"""Usage: python -m tests.simulation [SCHEDULES] [FIRST_SEED]"""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.simulation.schedule import try_schedule
from tests.support.machine import machine_env


def main(schedules=10_000, first=0):
    started, total, failed = time.monotonic(), Counter(), 0
    with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor() as pool:
        os.environ |= machine_env(Path(home))
        seeds = range(first, first + schedules)
        for seed, outcome in zip(seeds, pool.map(try_schedule, seeds, chunksize=20), strict=True):
            if isinstance(outcome, str):
                failed += 1
                print(f"seed {seed}: {outcome}", flush=True)
            else:
                total += outcome
    for name, number in sorted(total.items()):
        print(f"{number:>9,} {name}")
    print(f"{schedules - failed} passed, {failed} failed")
    print(f"in {time.monotonic() - started:.0f} s")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

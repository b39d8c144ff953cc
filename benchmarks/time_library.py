"""Times whole analyses, and library calls alone, beside the same source without `cl.jit`.

Each side has a process of its own, and they take turns. Results are checked first, and a figure is
the best of the rounds' medians.
"""

from __future__ import annotations

import argparse
import time
from functools import lru_cache, partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from tqdm import tqdm

import cinnlite as cl
from benchmarks import analyses, library_calls, report
from benchmarks.engines import BLAS_SPINS
from benchmarks.processes import new_process
from cinnlite.tuning.timing import check_agreement

SUITES = {"analyses": analyses.CASES, "calls": library_calls.CASES}
CASES = analyses.CASES | library_calls.CASES


@lru_cache(maxsize=1)
def checked_call(name: str, is_jitted: bool) -> Any:
    function, make = CASES[name]
    arguments = make(np.random.default_rng(0))
    call = partial(cl.jit(function) if is_jitted else function, *arguments)
    check_agreement(call(), function(*arguments), name, tolerance=1e-7)
    time.sleep(BLAS_SPINS)
    return call


def measure(name: str, is_jitted: bool, seconds: float) -> float:
    median = cl.benchmark(checked_call(name, is_jitted), seconds=seconds).seconds["cinnlite"]
    time.sleep(BLAS_SPINS)
    return median


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_library", description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *SUITES, *CASES], metavar="suite or case")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing, in each round")
    options = parser.parse_args()
    with new_process() as ours, new_process() as theirs:
        for title, suite in SUITES.items():
            rows, leads, asked = [], [], set(options.names or [title])
            for name in tqdm([name for name in suite if asked & {name, title}], disable=None):
                times = [
                    side.submit(measure, name, side is ours, options.seconds).result()
                    for side in (ours, theirs) * options.rounds
                ]
                own, plain = min(times[::2]), min(times[1::2])
                leads.append(plain / own)
                rows.append([name, f"{own * 1e3:.2f}", f"{plain * 1e3:.2f}", f"{leads[-1]:.2f}x"])
            if rows:
                rows.append(["geometric mean", "", "", f"{geometric_mean(leads):.2f}x"])
                print(report.table((f"{title}, ms", "cinnlite", "plain", "as fast"), rows), "\n")


if __name__ == "__main__":
    main()

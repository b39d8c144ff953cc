"""Checks the cost model against the clock: `python -m benchmarks.ranking [suite ...]`.

Each workload is built with the candidates of each rank that the tuner tries, and they take turns.
A figure is the time of the model's first choice, over that of the fastest candidate.
"""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from statistics import geometric_mean

import numpy as np
from tqdm import tqdm

import cinnlite as cl
from benchmarks import report
from benchmarks.suites import SUITES, Workload
from cinnlite.runtime.kernel import Kernel
from cinnlite.schedules.auto import schedule_automatically
from cinnlite.schedules.auto.choices import Choices
from cinnlite.tuning.timing import check_agreement

ROUNDS, SECONDS = 4, 0.02
CANDIDATES = [
    Choices(**{field.name: rank})
    for field in fields(Choices)
    if field.name in ("tile", "blocking")
    for rank in field.metadata["options"]
]


def seconds_of_candidates(workload: Workload) -> list[float]:
    """The model's first choice comes first."""
    arrays = workload.arrays()
    default = cl.jit(lambda *inputs: workload.function(np, *inputs)).kernel(*arrays)
    compilation, kernels = default._compilation, {}
    for choices in CANDIDATES:
        definitions = compilation.program.definitions
        states = [schedule_automatically(d, compilation.target, choices) for d in definitions]
        if (key := repr([state.primitives for state in states])) not in kernels:
            kernels[key] = Kernel(replace(compilation, chosen=dict(enumerate(states))))
            check_agreement(kernels[key](*arrays), default(*arrays), f"{choices}")
    rounds = [
        [cl.benchmark(k, *arrays, seconds=SECONDS).seconds["cinnlite"] for k in kernels.values()]
        for _ in range(ROUNDS)
    ]
    return np.min(rounds, axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("suites", nargs="*", default=["operators"], help=", ".join(SUITES))
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    chosen = [x for suite in options.suites for x in SUITES[suite].items() if not x[1].schedule]
    times = {name: seconds_of_candidates(workload) for name, workload in tqdm(chosen, disable=None)}
    rows = [
        [name, str(len(own)), f"{own[0] / min(own):.2f}x", f"{max(own) / min(own):.2f}x"]
        for name, own in times.items()
    ]
    mean = geometric_mean(own[0] / min(own) for own in times.values())
    rows.append(["geometric mean", "", f"{mean:.2f}x", ""])
    print(report.table(["over the fastest", "candidates", "the first", "the slowest"], rows))


if __name__ == "__main__":
    main()

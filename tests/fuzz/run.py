"""Random pipelines under random schedules, against NumPy.

    python -m tests.fuzz.run FIRST_SEED COUNT

With sanitizers in `CC`, as `make fuzz-sanitized` sets it, kernels are checked from the inside too.
"""

import itertools
import math
import os
import random
import sys
import tempfile
import traceback
from collections import Counter
from dataclasses import replace

import numpy as np

import cinnlite as cl
from cinnlite.driver import Compilation
from cinnlite.target import find_target
from tests.fuzz.pipelines import EXTENTS, Pipeline
from tests.fuzz.schedules import RandomSchedule
from tests.support import RUNNABLE, assert_same, fenced

#: Characters. A long run passes over the few longer kernels, which take minutes under sanitizers.
MOST_C = 100_000


def check(kernel, pipeline, choose):
    """At the pipeline's own sizes, and at others if it has symbolic ones."""
    others = [{n: choose.choice([0, 1, 2, *EXTENTS]) for n in pipeline.sizes} for _ in range(3)]
    for sizes in [pipeline.sizes, *others * bool(pipeline.sizes)]:
        arrays = pipeline.arrays(sizes)
        try:
            expected = pipeline.expected(arrays)
        except ValueError:  # the maximum or the border of nothing, which the kernel must refuse too
            try:
                kernel(*arrays)
            except cl.ShapeError:
                continue
            raise
        for at_end in (True, False):
            out = [fenced(np.full_like(array, 77, order="C"), at_end) for array in expected]
            kernel(*(fenced(array, at_end) for array in arrays), out=out)
            for got, wanted in zip(out, expected, strict=True):
                assert_same(got + 0, wanted + 0)  # a sum of zeros may have either sign


def fuzz(seed, automatic=False, plain=False, most_c=math.inf, shaping=False):
    """One pipeline under one schedule. Returns the counts of steps tried and accepted."""
    choose = random.Random(seed)
    pipeline, target = Pipeline(choose, shaping), choose.choice(RUNNABLE)
    inputs, outputs = pipeline.inputs, [value.tensor for value in pipeline.outputs]
    if plain:
        check(cl.build(cl.Schedule(inputs, outputs), target=target), pipeline, choose)
    from_automatic = automatic or choose.random() < 0.15
    start = (
        cl.auto_schedule(inputs, outputs, target=target)
        if from_automatic
        else cl.Schedule(inputs, outputs)
    )
    steps = RandomSchedule(choose, inputs, outputs, start)
    for _ in range(0 if automatic else choose.randint(4, 24)):
        steps.step()
    (state,), program = steps.schedule._states, replace(steps.schedule._program, several=True)
    try:
        with np.errstate(all="ignore"):
            compilation = Compilation(program, "fuzzed", find_target(target), chosen={0: state})
            if len(compilation.source) > most_c:
                return Counter(too_long=1)
            check(cl.Kernel(compilation), pipeline, choose)
    except Exception as error:
        error.add_note(
            f"seed {seed}, {shaping=}, {target}, {pipeline.sizes}\n{steps.schedule.as_python()}"
        )
        error.add_note(str(steps.schedule))
        raise
    return Counter(run=1, tried=steps.tried, accepted=steps.accepted)


def main(first, count):
    totals = Counter()
    for seed in itertools.count(first):
        if totals["run"] + totals["failed"] >= count:
            break
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # in case of a crash
        try:
            shaping = seed % 3 == 0
            totals += fuzz(seed, plain=seed % 20 == 0, most_c=MOST_C, shaping=shaping)
            if seed % 20 == 10:
                fuzz(seed, automatic=True, shaping=shaping)
        except Exception:
            totals["failed"] += 1
            traceback.print_exc(limit=-4)
    print(
        f"\n{count} random schedules, {totals['failed']} failed; "
        f"{totals['accepted']} of {totals['tried']} "
        f"steps accepted ({totals['accepted'] / max(totals['tried'], 1):.1%})"
    )
    print(f"{totals['too_long']} more were lowered, but too long to compile")
    return totals["failed"] > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, np.errstate(all="ignore"):
        os.environ["CINNLITE_CACHE_DIR"] = cache
        os.environ.pop(
            "LD_PRELOAD", None
        )  # the sanitizers' runtime is for this process, not for gcc
        sys.exit(main(*map(int, sys.argv[1:3])))

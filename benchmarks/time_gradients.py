"""Times the value and gradient of each loss, beside JAX and PyTorch.

Each engine has a process of its own, and they take turns. Results are checked against each other
first, and a figure is the best of the rounds' medians.
"""

from __future__ import annotations

import argparse
import math
import time
from contextlib import ExitStack
from functools import lru_cache, partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any

import numpy as np
from tqdm import tqdm

import cinnlite as cl
from benchmarks import fits, losses, report
from benchmarks.engines import BLAS_SPINS
from benchmarks.processes import new_process

SUITES = {"losses": losses.CASES, "fits": fits.CASES}
CASES = losses.CASES | fits.CASES
#: torch.compile would write out each of their many trips.
LOOPS = "recurrence", "wave", "yield_curve", "phylogeny", "runoff"
ENGINES = "cinnlite", "value alone", "jax", "torch", "torch.compile"


@lru_cache(maxsize=1)
def prepared(name: str, engine: str) -> Any:
    function, make = CASES[name]
    arguments = make(np.random.default_rng(0))
    if engine in ("cinnlite", "value alone"):
        return partial(
            (cl.value_and_grad if engine == "cinnlite" else cl.jit)(function), *arguments
        )
    library = engine.partition(".")[0]
    suite = next(title for title, cases in SUITES.items() if name in cases)
    theirs = getattr(import_module(f"benchmarks.{suite}_{library}"), name)
    if engine == "jax":
        jax = import_module("jax")
        jax.config.update("jax_enable_x64", True)
        jitted, given = jax.jit(jax.value_and_grad(theirs)), jax.device_put(arguments)
        return lambda: jax.block_until_ready(jitted(*given))
    if engine == "torch.compile" and name in LOOPS:
        return None
    torch = import_module("torch")
    theirs = torch.compile(theirs) if engine == "torch.compile" else theirs
    parameters = tuple(torch.from_numpy(x).requires_grad_() for x in arguments[0])
    others = [*map(torch.from_numpy, arguments[1:])]

    def call() -> Any:
        value = theirs(parameters, *others)
        return value.detach(), torch.autograd.grad(value, parameters)

    return call


def results(name: str, engine: str) -> list[Any]:
    if (call := prepared(name, engine)) is None:
        return []
    value, slopes = (call(), ()) if engine == "value alone" else call()
    return [np.array(np.asarray(x)) for x in (value, *slopes)]


def measure(name: str, engine: str, seconds: float) -> float:
    if (call := prepared(name, engine)) is None:
        return math.inf
    median = cl.benchmark(lambda: call() is None, seconds=seconds).seconds["cinnlite"]
    time.sleep(BLAS_SPINS)
    return median


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_gradients", description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *SUITES, *CASES], metavar="suite or loss")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing, in each round")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    options = parser.parse_args()
    rows, leads = [], []
    with ExitStack() as stack:
        sides = {x: stack.enter_context(new_process()) for x in ENGINES[: 4 + options.compile]}
        for name in tqdm(
            [x for n in options.names or SUITES for x in SUITES.get(n, [n])], disable=None
        ):
            pending = [side.submit(results, name, x) for x, side in sides.items()]
            ours, *others = (x.result() for x in pending)
            for got, expected in (
                pair for theirs in others for pair in zip(ours, theirs, strict=False)
            ):
                margin = np.finfo(got.dtype).eps ** 0.5 * np.abs(expected).max()
                np.testing.assert_allclose(got, expected, 0, margin, err_msg=name)
            best = dict.fromkeys(sides, math.inf)
            for x, side in [*sides.items()] * options.rounds:
                best[x] = min(best[x], side.submit(measure, name, x, options.seconds).result())
            leads.append(min(best["jax"], best["torch"]) / best["cinnlite"])
            times = (f"{t * 1e3:.3f}" if t < math.inf else "" for t in best.values())
            rows.append(
                [
                    name,
                    *times,
                    f"{leads[-1]:.2f}x",
                    f"{best['cinnlite'] / best['value alone']:.1f}x",
                ]
            )
    rows.append(["geometric mean", *[""] * len(sides), f"{geometric_mean(leads):.2f}x", ""])
    print(report.table(("ms", *sides, "as fast", "over the value"), rows))


if __name__ == "__main__":
    main()

"""Times `cinnlite.dask.apply` beside plain `dask.array`, on two workers of one thread each.

The inputs are in the workers' memory, and the result is left there. The two must agree first.
"""

from __future__ import annotations

import argparse
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import cinnlite as cl
import cinnlite.dask
from benchmarks import operators


@contextmanager
def two_workers(**options: Any) -> Iterator[Client]:
    """A cluster that listens on this machine's loopback address alone."""
    with patch.dict(os.environ):  # Dask sets OMP_NUM_THREADS in this process, for its workers
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # for its health checks
            silence_logs=logging.ERROR,
            **options,
        )
        with cluster, Client(cluster) as client:
            yield client


def inputs(name: str, scale: float) -> list[da.Array]:
    rng = da.random.default_rng(7)
    if name == "harris":
        return [rng.random((round(16384 * scale), 4096), "float32", chunks=(2048, 4096))]
    return [0.5 + 1.5 * rng.random(round(2**24 * scale), chunks=2**21) for _ in range(4)]


def seconds(make: Any) -> float:
    """Of building the graph and running it."""
    start = time.perf_counter()
    wait(make().persist())
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dask", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    options = parser.parse_args()
    if min(options.rounds, options.scale) <= 0:
        parser.error("--rounds and --scale are above 0")
    print("| Workload | Input | dask.array | cinnlite | Speed-up |\n|---|---|---|---|---|")
    with two_workers() as client:
        for name in ("harris", "haversine"):
            function, arrays = getattr(operators, name), client.persist(inputs(name, options.scale))
            plain = partial(function, da, *arrays)
            ours = partial(cinnlite.dask.apply, cl.jit(partial(function, np)), *arrays)
            error, largest = da.compute(abs(ours() - plain()).max(), abs(plain()).max())
            assert error <= 1e-6 * largest, f"{name}: the results differ by {error}"
            times = [(seconds(plain), seconds(ours)) for _ in range(options.rounds)]
            theirs, own = np.median(times, axis=0)
            size = f"{sum(x.nbytes for x in arrays) >> 20} MiB in {arrays[0].npartitions} chunks"
            print(f"| {name} | {size} | {theirs:.3f} s | {own:.3f} s | {theirs / own:.1f}x |")


if __name__ == "__main__":
    main()

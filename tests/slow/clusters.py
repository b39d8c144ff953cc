"""Runs on a cluster that take minutes: `make test-dask`."""

import os
import time

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import futures_of

import cinnlite as cl
from benchmarks import operators
from benchmarks.dask import two_workers
from cinnlite.dask import apply
from tests.support import assert_same

WORKER_BYTES = 2**29
ROWS, COLUMNS = 1024, 4096  # of a chunk of 16 MiB

harris = cl.jit(lambda image: operators.harris(np, image))
softmax = cl.jit(lambda x: operators.softmax(np, x))
column_sum = cl.jit(lambda x: x.sum(axis=0))


def noise(chunks):
    shape = (chunks * ROWS, COLUMNS)
    return da.random.default_rng(0).random(shape, "float32", chunks=(ROWS, COLUMNS))


def checksums(array):
    """The sum of the bits of each row."""
    return array.view("uint32").sum(axis=1, dtype="uint64")


def in_strips(x, halo):
    """`x` on this machine, a chunk at a time, with rows of the next."""
    for start in range(0, len(x), ROWS):
        yield x[start : start + ROWS + halo].compute(scheduler="sync")


@pytest.mark.parametrize("name", ["harris", "softmax", "column_sum"])
def test_four_times_the_memory_of_both_workers(name, tmp_path):
    x, f = noise(4 * 2 * WORKER_BYTES // (ROWS * COLUMNS * 4)), globals()[name]
    with two_workers(memory_limit=WORKER_BYTES, local_directory=tmp_path) as client:
        workers, start = client.run(os.getpid), time.perf_counter()
        lazy = apply(f, x)
        got = (lazy if f is column_sum else checksums(lazy)).compute()
        print(f"\n{name}: {x.nbytes >> 20} MiB in {time.perf_counter() - start:.0f} s")
        assert client.run(os.getpid) == workers  # none was restarted
    if f is column_sum:
        expected = sum(strip.sum(axis=0, dtype=float) for strip in in_strips(x, 0))
        np.testing.assert_allclose(got, expected, rtol=1e-6)
    elif f is harris:
        assert_same(got, np.concatenate([checksums(f(strip)) for strip in in_strips(x, 4)]))
    else:  # a row's sum may be taken in another order
        expected = np.concatenate([checksums(f(strip)) for strip in in_strips(x, 0)])
        np.testing.assert_allclose(got, expected, rtol=0, atol=4 * COLUMNS)


def test_a_worker_is_killed():
    x = noise(48)
    with two_workers() as client:
        lazy = checksums(apply(harris, x)).persist()
        futures, workers = futures_of(lazy), client.run(os.getpid)
        while sum(future.done() for future in futures) < 8:
            time.sleep(0.01)
        held = client.has_what()
        victim = workers[max(held, key=lambda address: len(held[address]))]
        psutil.Process(victim).kill()
        done = sum(future.done() for future in futures)
        got = lazy.compute()
        print(f"\na worker was killed with {done} of {len(futures)} chunks done")
        assert done < len(futures) and victim not in client.run(os.getpid).values()
    assert_same(got, np.concatenate([checksums(harris(strip)) for strip in in_strips(x, 4)]))

"""Random pipelines on Dask arrays with random chunks, against NumPy.

python -m tests.fuzz.chunks FIRST_SEED COUNT
"""

import os
import random
import sys
import tempfile
import traceback

import dask
import dask.array as da
import numpy as np

import cinnlite as cl
from cinnlite.dask import apply
from tests.fuzz.pipelines import Pipeline
from tests.support import assert_same


def chunked(array, choose):
    def lengths(n):
        cuts = [choose.randint(0, n) for _ in range(choose.choice([0, 1, 2, 3]))]
        return tuple(np.diff([0, *sorted(cuts), n]).tolist())

    return da.from_array(array, tuple(map(lengths, array.shape)))


def fuzz(seed):
    choose = random.Random(seed)
    pipeline = Pipeline(choose, shaping=seed % 3 == 0)
    arrays = pipeline.arrays()
    kernel = cl.build(pipeline.inputs, [value.tensor for value in pipeline.outputs])
    lazy = apply(kernel, *(chunked(x, choose) if choose.random() < 0.9 else x for x in arrays))
    results = dask.compute(*lazy, scheduler="sync")
    for got, wanted in zip(results, pipeline.expected(arrays), strict=True):
        assert_same(got + 0, wanted + 0)  # a sum of zeros may have either sign


def main(first, count):
    failed = 0
    for seed in range(first, first + count):
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # in case of a crash
        try:
            fuzz(seed)
        except Exception as error:
            failed += 1
            error.add_note(f"seed {seed}")
            traceback.print_exc(limit=-4)
    print(f"\n{count} random pipelines in random chunks, {failed} failed")
    return failed > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, np.errstate(all="ignore"):
        os.environ["CINNLITE_CACHE_DIR"] = cache
        sys.exit(main(*map(int, sys.argv[1:3])))

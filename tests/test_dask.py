from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
from dask.core import flatten

import cinnlite as cl
from benchmarks import operators
from benchmarks.dask import two_workers
from cinnlite import pe
from cinnlite.dask import apply, tasks
from tests.support import assert_same, python, random_array

X = random_array(np.random.default_rng(0), (61, 47))
UNEVEN = (20, 1, 0, 2, 25, 13), (9, 30, 8)
CHUNKED = da.from_array(X, UNEVEN)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


def assert_close(got, expected):
    assert got.dtype == expected.dtype and got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-6 * np.abs(expected).max(initial=0))


def sources(lazy, array, *place):
    """The chunks of `array` that one chunk of `lazy` needs."""
    culled = lazy.dask.cull({(lazy.name, *place)})
    return {key[1:] for key in flatten(array.__dask_keys__()) if key in culled}


def test_a_stencil_chain_on_two_workers(client):
    f = cl.jit(lambda im: operators.blur(np, im[2:, 1:] - im[:-2, :-1]))
    assert_same(apply(f, CHUNKED).compute(scheduler=client), f(X))


def test_a_column_sum_on_two_workers(client):
    x = cl.placeholder((cl.var("n"), 47))
    f = cl.build([x], pe.reduce_sum(x * x, 0))
    assert_close(apply(f, CHUNKED).compute(scheduler=client), f(X))


def test_a_row_softmax_on_two_workers(client):
    softmax = cl.jit(lambda x: operators.softmax(np, x))
    lazy = apply(softmax, CHUNKED)
    assert lazy.chunks == ((20, 1, 2, 25, 13), UNEVEN[1])
    assert sources(lazy, CHUNKED, 0, 0) == {(0, 0), (0, 1), (0, 2)}
    assert_close(lazy.compute(scheduler=client), softmax(X))


def test_a_pickled_kernel_runs_on_a_worker(client):
    x = cl.placeholder(X.shape)
    f = cl.build([x], -x)
    assert_same(client.submit(f, X).result(), -X)


def test_a_bad_index_raises_from_a_worker(client):
    f = cl.jit(lambda table, ids: table[ids])
    ids = np.arange(-20, 20)
    assert_same(apply(f, CHUNKED, da.from_array(ids, 15)).compute(scheduler=client), X[ids])
    with pytest.raises(cl.BoundsError, match=r"test_dask\.py.*out of range"):
        apply(f, CHUNKED, da.from_array(ids + 42, 15)).compute(scheduler=client)


def relaxed(x):
    y = x.copy()
    y[1:-1, 1:-1] = (x[2:, 1:-1] + x[:-2, 1:-1]) * 0.5
    y[::-2, 0] += 1
    return y


CASES = {
    "writes": relaxed,
    "zero border": lambda x: operators.blur(np, np.pad(x * 2, 1)),
    "edge border": lambda x: np.pad(x, 3, "edge")[2:] - np.pad(x, 3, "edge")[:-2],
    "mirrored border": lambda x: np.pad(x + 1, ((2, 3), (0, 0)), "reflect") * 2,
    "steps": lambda x: x[::-3, 5::2] + x[-1, 5::2],
    "transposed": lambda x: x[:47] + x[:47].T,
    "joined": lambda x: np.concatenate([x, -x[:30]]),
    "flattened": lambda x: x.reshape(-1)[3:-5].reshape(-1, 3),
    "positions": lambda x: np.argmax(np.floor(x), axis=0),
    "several": lambda x: {"a": x + 1, "b": [x, (x + 1) * 2, x.max()]},
    "scan": lambda x: np.cumsum((x * 9).astype("int64"), axis=0),
    "empty": lambda x: (x[:0] + 1, x[:0].sum(axis=0)),
}


@pytest.mark.parametrize("name", CASES)
def test_chunks_change_no_bit(name):
    (got,) = dask.compute(apply(cl.jit(CASES[name]), CHUNKED))
    for ours, theirs in zip(leaves(got), leaves(CASES[name](X)), strict=True):
        assert_same(ours, theirs)


def leaves(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


def test_a_periodic_border_over_mostly_empty_chunks():
    x = da.from_array(np.arange(2), ((1, 0, 0, 1),))
    assert apply(cl.jit(lambda x: np.pad(x, 1, "wrap")), x).compute().tolist() == [1, 0, 1, 0]


def test_a_chunk_needs_only_its_neighbours():
    x = da.zeros((10**6, 10**6), chunks=10**5, dtype="float32")
    image = cl.placeholder((cl.var("h"), cl.var("w")))
    blurred = apply(cl.build([image], operators.blur(pe, image)), x)
    assert sources(blurred, x, 3, 5) == {(3, 5), (3, 6), (4, 5), (4, 6)}
    square = cl.placeholder((cl.var("n"), cl.var("n")))
    symmetric = apply(cl.build([square], square + square.T), x)
    assert sources(symmetric, x, 1, 8) == {(1, 8), (8, 1)}


def test_a_product_of_arrays_that_are_chunked_differently_with_keywords():
    f = cl.jit(lambda pair, *, scale: pair[0] @ pair[1] * scale + np.arange(61, dtype="float32"))
    lazy = apply(f, [da.from_array(X, (40, 2)), da.from_array(X.T.astype(">f4"), 25)], scale=0.5)
    assert_close(lazy.compute(), f([X, X.T.copy()], scale=0.5))


def test_a_histogram_adds_up_the_chunks():
    pixels, start = cl.placeholder(cl.var("n"), "uint8"), cl.placeholder(256, "int64")
    f = cl.build([start, pixels], pe.scatter_add(start, pixels, 1))
    values = random_array(np.random.default_rng(1), 3000, "uint8")
    with dask.config.set({"array.chunk-size": 1}):
        lazy = apply(f, np.arange(256), da.from_array(values, 400))
    assert_same(lazy.compute(), np.arange(256) + np.bincount(values, minlength=256))


def test_an_ordered_fold_is_rechunked_or_refused():
    x, k = cl.placeholder((cl.var("n"), cl.var("m"))), cl.reduce_axis(cl.var("n"))
    y = cl.compute(x.shape[1], lambda j: cl.reduce(lambda s, v: s / 2 + v, 0, x[k, j], k), "ema")
    f = cl.build([x], y)
    with dask.config.set({"array.chunk-size": 1}):
        lazy = apply(f, da.from_array(X, (4, -1)))
        with pytest.raises(cl.ShapeError, match=r"'ema' cannot be chunked.*folds in order.*244 B"):
            apply(f, da.from_array(X[:, :1], 4))
    assert max(lazy.chunks[0]) == 12
    assert_same(lazy.compute(), f(X))


def test_mistakes_are_found_before_anything_runs():
    n = cl.var("n")
    x, y = cl.placeholder((n, 47), name="x"), cl.placeholder((cl.var("m"), 47), name="y")
    f = cl.build([x, y], x + y + x[5])
    masked = da.ma.masked_less(CHUNKED, 0)
    for error, message, arguments in [
        (cl.ArgumentError, "It lacks y", (f, CHUNKED)),
        (cl.ArgumentError, "takes a kernel", (np.add, CHUNKED, CHUNKED)),
        (cl.ArgumentError, "MaskedArray", (f, CHUNKED, masked)),
        (cl.DTypeError, "'y' takes float32, and got float64", (f, X, CHUNKED.astype(float))),
        (cl.ShapeError, r"'x' has shape \(47, 61\)", (f, CHUNKED.T, X)),
        (cl.ShapeError, "needs n to equal m", (f, CHUNKED, X[1:])),
        (cl.ShapeError, "compute_chunk_sizes", (f, CHUNKED[CHUNKED[:, 0] > 0], X)),
        (cl.BoundsError, r"reads x\[5", (f, CHUNKED[:5], X[:5])),
    ]:
        with pytest.raises(error, match=message):
            apply(*arguments)


def test_programs_that_cannot_be_chunked():
    def in_place(x):
        x[0] = 0

    def long_loop(x):
        for _ in range(1500):
            x = x[::-1] * x + x
        return x

    def flat_write(x):
        y = x.copy()
        y.reshape(-1)[::5] = 0
        return y

    reasons = {in_place: "writes to 'x'", long_loop: "a long loop", flat_write: "through a reshape"}
    for function, reason in reasons.items():
        with pytest.raises(cl.ArgumentError, match=reason):
            apply(cl.jit(function), CHUNKED)


def test_a_task_keeps_to_its_own_thread(monkeypatch):
    seen = []

    class Spy(SimpleNamespace):
        def __call__(self, *arguments, out):
            seen.append(cl.get_num_threads())

    real = tasks._kernel
    monkeypatch.setattr(tasks, "_kernel", lambda recipe: Spy(**vars(real(recipe))))
    monkeypatch.setattr(cl.runtime.threads, "_chosen", 4)
    apply(cl.jit(CASES["steps"]), CHUNKED).compute(scheduler="threads")
    assert set(seen) == {1} and cl.get_num_threads() == 4


def test_importing_cinnlite_does_not_import_dask():
    assert python("import sys; print('dask' in sys.modules)") == "False"


def test_kernels_for_two_targets_do_not_share_their_chunks():
    x = cl.placeholder((cl.var("n"), 47))
    kernels = [cl.build([x], pe.exp(x), target=target) for target in ("avx2", "portable")]
    assert len({apply(f, CHUNKED).name for f in kernels}) == 2


def test_query_planning_is_refused_with_a_way_out():
    code = """
        import dask.array as da, cinnlite.dask
        try:
            print(cinnlite.dask.apply(cl.jit(lambda x: x + 1), da.ones(4, chunks=2)).compute())
        except cl.ArgumentError as error:
            print(error)
    """
    assert "DASK_ARRAY__QUERY_PLANNING=False" in python(code, DASK_ARRAY__QUERY_PLANNING=True)
    assert python(code, DASK_ARRAY__QUERY_PLANNING=False) == "[2. 2. 2. 2.]"


def test_two_definitions_in_main_are_two_functions():
    code = """
        import dask, dask.array as da
        x = da.ones(4, chunks=2)

        @cl.jit
        def scale(a):
            return a * 2

        first = x.map_blocks(scale, dtype=float)

        @cl.jit
        def scale(a):
            return a * 3

        print(*(r[0] for r in dask.compute(first, x.map_blocks(scale, dtype=float))))
    """
    assert python(code) == "2.0 3.0"


def test_a_loop_is_unrolled_but_not_in_a_kernel():
    def smooth(x):
        for _ in range(70):
            x = 0.5 * (x + x[::-1]) + 1
        return x

    def fold(x):
        for _ in range(3000):
            x = 0.5 * x + 1
        return x

    x = CHUNKED.compute()
    np.testing.assert_array_equal(apply(cl.jit(fold), CHUNKED).compute(), fold(x))
    with pytest.raises(cl.ArgumentError, match="rather than its kernel"):
        apply(cl.jit(smooth).kernel(x), CHUNKED)
    np.testing.assert_array_equal(apply(cl.jit(smooth), CHUNKED).compute(), smooth(x))

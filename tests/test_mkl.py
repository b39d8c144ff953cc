import platform
import sys

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import mkl, pe
from cinnlite.ir.stmt import Invoke
from tests.inspection import parallel_loops, scratch_bytes, statements_in
from tests.maths.references import UNARY, by_numpy, samples
from tests.support import FLOATS, assert_same, fenced, like, python, steps_apart

pytestmark = pytest.mark.long
needs_wheel = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the extra has no MKL here"
)
EXACT = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint, "abs": np.abs}


@needs_wheel
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_function_that_mkl_has(dtype, rng):
    values = np.concatenate([samples(rng, dtype, 300), np.arange(-9, 9, 0.5, dtype)])
    (x,), names = like(values), [name for name in UNARY if name != "sigmoid"] + list(EXACT)
    outputs = [getattr(pe, name)(x, library="mkl", name=name) for name in names]
    kernel = cl.build([x], [*outputs, pe.round(x, ties="away", library=" MKL")])
    assert set(kernel.paths.values()) == {"mkl"}
    assert f"v{'sd'[dtype == 'float64']}Ln" in {call.name for call in statements_in(kernel, Invoke)}
    *results, away = kernel(fenced(values))
    for name, got in zip(names, results, strict=True):
        if name in EXACT:
            assert_same(got, EXACT[name](values))
        else:
            assert steps_apart(got, by_numpy(name, values)).max() <= 3, name  # two errors meet
    assert_same(away, cl.build([x], pe.round(x, ties="away"))(values))


@needs_wheel
def test_it_is_fused_and_threaded(rng):
    x, b = cl.placeholder((cl.var("n"), cl.var("m"))), cl.placeholder(cl.var("m"))
    y = pe.log(pe.exp(x + b, library="mkl") + 1, library="mkl") * x
    kernel = cl.build([x, b], y)
    assert kernel.paths == {"out": "mkl"}
    assert scratch_bytes(kernel, n=300, m=2500) == 0 and parallel_loops(kernel)
    assert "MKL_Set_Num_Threads_Local(1)" in kernel.source
    for shape in [(0, 5), (5, 0), (1, 1), (3, 1025), (300, 2500)]:
        xs, bs = rng.standard_normal(shape, "float32"), rng.standard_normal(shape[1], "float32")
        np.testing.assert_allclose(kernel(xs, bs), np.log(np.exp(xs + bs) + 1) * xs, 1e-5, 1e-5)


@needs_wheel
def test_no_schedule_or_neighbour_changes_the_values(rng):
    values = rng.standard_normal((70, 130, 3), "float32")
    (x,) = like(values)
    e = pe.exp(x, library="mkl", name="e")
    expected = cl.build([x], e)(values)
    s = cl.Schedule([x], e)
    i, j, k = s[e].loops
    jo, ji = s[e].split(j, 7)
    s[e].reorder(k, i, ji, jo)
    s[e].vectorize(i)
    s[e].parallel(k)
    s[e].unroll(ji)
    for schedule in (s, cl.Schedule([x], e)):
        assert_same(cl.build(schedule)(values), expected)

    def fresh():
        return pe.exp(x, library="mkl")

    uses = [
        (fresh().T, expected.T),
        (fresh()[::-1, ::2], expected[::-1, ::2]),
        (fresh()[3, 4, 1], expected[3, 4, 1]),
        (pe.pad(fresh(), 2), np.pad(expected, 2)),
        *((pe.reduce_max(fresh(), axis), expected.max(axis)) for axis in (None, 0, 1, 2)),
    ]
    for got, (_, wanted) in zip(cl.build([x], [use for use, _ in uses])(values), uses, strict=True):
        assert_same(got, wanted)
    sums = cl.build([x], [pe.reduce_sum(fresh()), fresh()[..., 0].T @ fresh()[..., 1]])(values)
    np.testing.assert_allclose(sums[0], expected.sum(), 1e-5)
    np.testing.assert_allclose(sums[1], expected[..., 0].T @ expected[..., 1], 1e-5)


@needs_wheel
def test_other_operations_and_dtypes_use_our_own_code():
    x, n = like(values := np.linspace(-3, 3, 40), counts := np.arange(-20, 20))
    kernel = cl.build([x, n], [pe.sigmoid(x, library="mkl"), pe.abs(n, library="mkl")])
    assert set(kernel.paths.values()) == {"vector"}
    assert_same(kernel(values, counts)[1], abs(counts))


@needs_wheel
def test_a_warm_process_finds_the_library(tmp_path):
    code = """
        x = cl.placeholder(3)
        print(cl.build([x], pe.sqrt(x, library="mkl"))([1, 4, 9]))
    """
    assert [python(code, CINNLITE_CACHE_DIR=tmp_path) for _ in range(2)] == ["[1. 2. 3.]"] * 2


def test_without_the_wheel(monkeypatch):
    monkeypatch.setattr(mkl, "locate", lambda: None)
    with pytest.raises(cl.CompileError, match=r'exp got library="mkl".*pip install'):
        pe.exp(cl.placeholder(3), library="mkl")


def test_another_library_is_refused():
    with pytest.raises(cl.ArgumentError, match=r"exp got library='svml'\. It takes 'mkl'"):
        pe.exp(cl.placeholder(3), library="svml")

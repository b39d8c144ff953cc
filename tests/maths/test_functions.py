import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.expr import LaneByLane
from cinnlite.ir.stmt import all_nodes
from cinnlite.ir.walk import usual_nodes
from cinnlite.maths import coefficients, derive
from tests.inspection import loop_ir, scalar_operations
from tests.maths.references import (
    BINARY,
    UNARY,
    WITHIN_2,
    by_mpmath,
    by_numpy,
    numpy_name,
    operands,
)
from tests.support import FLOATS, RUNNABLE, assert_same, corners, like, run, steps_apart

EVERY = UNARY + BINARY
NUMPY_DATA = Path(np.__file__).parent / "_core/tests/data"
NOT_IN_NUMPY_DATA = ["erf", "rsqrt", "sigmoid", "sqrt"]


@cache
def kernel(dtype, way):
    """Every function in one kernel, for a target or as plain scalar loops."""
    x, y = (cl.placeholder(cl.var("n"), dtype) for _ in range(2))
    outputs = [getattr(pe, name)(*[x, y][: 1 + (name in BINARY)]) for name in EVERY]
    if way == "scalar":
        return cl.build(cl.Schedule([x, y], outputs))
    return cl.build([x, y], outputs, target=way)


def computed(name, way, *arrays):
    return kernel(arrays[0].dtype.name, way)(arrays[0], arrays[-1])[EVERY.index(name)]


def assert_within(bound, got, expected, name):
    assert steps_apart(got, expected).max() <= bound, name
    zero = (got == 0) & (expected == 0)
    assert_same(got[zero], expected[zero])


def test_float32_is_within_2_steps(target, rng):
    spaced = np.arange(0, 2**32, 16381, "uint32").view("float32")
    for name, got in zip(UNARY, kernel("float32", target)(spaced, spaced), strict=False):
        assert_within(2, got, by_numpy(name, spaced), name)
    for name in EVERY:
        arrays = operands(name, rng, "float32", 2000)
        assert_within(2, computed(name, target, *arrays), by_numpy(name, *arrays), name)


@pytest.mark.long
def test_float64_holds_its_bound_against_mpmath(rng):
    for name in EVERY:
        arrays = operands(name, rng, "float64", 100 if name in BINARY else 400)
        expected = by_mpmath(name, *arrays)
        for target in (name for name in RUNNABLE if name != "wide"):  # the next test has that
            assert_within(1 + (name in WITHIN_2), computed(name, target, *arrays), expected, name)


def test_tanh_where_its_roundings_can_add_up(target):
    x = np.random.default_rng(0).uniform(0.2, 0.215, 10**6)
    assert_within(2, computed("tanh", target, x), by_numpy("tanh", x, within="longdouble"), "tanh")


@pytest.mark.parametrize("dtype", FLOATS)
def test_numpys_validation_sets(dtype, target):
    for name in sorted(set(UNARY) - set(NOT_IN_NUMPY_DATA)):
        text = (NUMPY_DATA / f"umath-validation-set-{numpy_name(name)}.csv").read_text()
        rows = [row for row in csv.reader(text.splitlines()) if row and row[0] == f"np.{dtype}"]
        bits = f"u{np.dtype(dtype).itemsize}"
        x, expected = (np.array([int(r[n], 16) for r in rows], bits).view(dtype) for n in (1, 2))
        (bound,) = {int(row[3]) for row in rows}
        assert steps_apart(computed(name, target, x), expected).max() <= bound, name


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_are_exact(dtype, target):
    x, y = (grid.ravel() for grid in np.meshgrid(corners(dtype), corners(dtype)))
    for name in EVERY:
        arrays = (x, y) if name in BINARY else (x,)
        expected = by_numpy(name, *arrays)
        special = ~np.isfinite(expected) | np.any([a == 0 for a in arrays], axis=0) & (
            abs(expected) == 1
        )
        assert_same(computed(name, target, *arrays)[special], expected[special])


@pytest.mark.parametrize("dtype", FLOATS)
def test_bodies_tails_and_scalar_code_give_the_same_bits(dtype, rng):
    x, y = operands("pow", rng, dtype, 40)
    vector, scalar = kernel(dtype, RUNNABLE[0]), kernel(dtype, "scalar")(x, y)
    tails = zip(
        *(vector(x[at : at + 3], y[at : at + 3]) for at in range(0, len(x), 3)), strict=True
    )
    for expected, body, tail in zip(scalar, vector(x, y), tails, strict=True):
        assert_same(body, expected)
        assert_same(np.concatenate(tail), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_results_are_exact(dtype, target):
    n, few = np.arange(-120, 121, dtype=dtype), np.arange(11, dtype=dtype)
    base, exponent = (
        grid.ravel() for grid in np.meshgrid(np.arange(-15, 16, dtype=dtype), few[:7])
    )
    assert_same(computed("log2", target, np.ldexp(np.ones_like(n), n.astype(int))), n)
    assert_same(computed("exp2", target, n), np.ldexp(np.ones_like(n), n.astype(int)))
    assert_same(computed("log10", target, (10 ** np.arange(11)).astype(dtype)), few)
    assert_same(computed("cbrt", target, n * n * n), n)
    assert_same(computed("hypot", target, 3 * few, 4 * few), 5 * few)
    whole = base.astype(int) ** exponent.astype(int)
    assert_same(computed("pow", target, base, exponent), whole.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_constant_exponents(dtype, rng):
    (x,), exponents = operands("exp", rng, dtype, 100), [0, 1, 3, 4, -2, -7, 64, 65, 1.5, -0.5]
    results = run(lambda x: [x**y for y in exponents] + [2**x], x)
    reference = by_numpy if dtype == "float32" else by_mpmath
    for got, y in zip(results, exponents, strict=False):
        assert_within(2, got, reference("pow", x, np.full_like(x, y)), y)
    assert_within(2, results[-1], reference("pow", np.full_like(x, 2), x), "2 ** x")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_by_products_hold_the_bound(dtype, target, rng):
    exponents = [4, 5, 13, 64, -2, -3, -63, 1.5, 2.5, 4.5, -0.5, -1.5, -4.5]
    info = np.finfo(dtype)
    scales = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, 100)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1]
    x = np.concatenate([edges, rng.uniform(-2, 2, 200), scales, scales**0.2, -(scales**0.03)])
    x = x.astype(dtype)
    reference = by_numpy if dtype == "float32" else by_mpmath
    results = run(lambda x: [x**y for y in exponents], x, target=target)
    for got, y in zip(results, exponents, strict=True):
        expected = reference("pow", x, np.full_like(x, y))
        assert_within(1, got, expected, y)
        assert np.array_equal(np.signbit(got[:4]), np.signbit(expected[:4]))


def test_huge_and_ordinary_angles_in_one_vector(target):
    x = np.resize(np.float32([1, 5e6, 1e22]), 64)
    assert_within(2, computed("sin", target, x), by_numpy("sin", x), "sin")


def test_the_c_library_is_off_the_common_path():
    kernel = cl.build(x := like(np.zeros(999))[0], pe.sin(x) + x**x)
    usual = usual_nodes(all_nodes(loop_ir(kernel).body))
    assert scalar_operations(kernel) and not any(isinstance(node, LaneByLane) for node in usual)


def test_tanh_where_it_is_hardest(target):
    x = np.arange(*np.float32([0.03, 0.07]).view("uint32"), dtype="uint32").view("float32")
    assert steps_apart(run(pe.tanh, x, target=target), by_numpy("tanh", x)).max() <= 2


def test_activations_stay_finite():
    def activations(x):
        gelu = 0.5 * x * (1 + pe.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
        return [pe.tanh(x), pe.sigmoid(x), gelu]

    results = run(activations, np.float32([-120, 120]))
    assert [r.tolist() for r in results] == [[-1, 1], [0, 1], [0, 120]]
    x = np.float32([89.3])
    assert np.isfinite(by_numpy("cosh", x)).all()
    assert_within(2, computed("cosh", RUNNABLE[0], x), by_numpy("cosh", x), "cosh")


def test_result_types():
    types = [pe.exp(cl.placeholder(3, t)).dtype for t in ("int16", "int32")]
    assert types == ["float32", "float64"]


def test_a_reducer_may_use_them(rng):
    values = rng.uniform(-30, 30, (5, 70))
    (x,), k = like(values), cl.reduce_axis(70)

    def log_add(a, b):
        return pe.maximum(a, b) + pe.log1p(pe.exp(-abs(a - b)))

    y = cl.compute(5, lambda i: cl.reduce(log_add, -1e300, x[i, k], axis=k, commutative=True))
    np.testing.assert_allclose(cl.build([x], y)(values), np.logaddexp.reduce(values, 1), 1e-14)


@pytest.mark.long
def test_the_coefficients_are_those_that_the_script_derives():
    assert derive.module_text() == Path(coefficients.__file__).read_text()

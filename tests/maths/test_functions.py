import csv
from pathlib import Path

import mpmath
import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.maths import coefficients, derive
from tests.maths.sweep import FUNCTIONS, worst_errors
from tests.support import FLOATS, RUNNABLE, assert_same, corners, like, run, steps_apart

FLOAT64_BOUND = {"exp": 1, "tanh": 2}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float32_is_within_2_ulp(name):
    assert max(worst_errors(name, RUNNABLE, stride=1021)) <= 2


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float64_holds_its_bound_against_mpmath(name, rng):
    x = np.concatenate(
        [
            rng.uniform(-746, 710, 3000),
            rng.uniform(-20, 20, 3000),
            rng.uniform(-1, 1, 6000),
            np.geomspace(1e-320, 1, 500),
        ]
    )
    with mpmath.workprec(120):
        expected = np.array([float(mpmath.nstr(getattr(mpmath, name)(value), 30)) for value in x])
    for target in RUNNABLE:
        assert (
            steps_apart(run(getattr(pe, name), x, target=target), expected).max()
            <= FLOAT64_BOUND[name]
        )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpys_validation_set(name, target):
    path = Path(np.__file__).parent / f"_core/tests/data/umath-validation-set-{name}.csv"
    rows = [
        row for row in csv.reader(path.read_text().splitlines()) if row and row[0] == "np.float64"
    ]
    x, expected = (
        np.array([int(row[n], 16) for row in rows], "uint64").view("float64") for n in (1, 2)
    )
    assert (
        steps_apart(run(getattr(pe, name), x, target=target), expected).max() <= FLOAT64_BOUND[name]
    )


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_bodies_tails_and_scalar_code_give_the_same_bits(name, dtype, target, rng):
    values = np.concatenate(
        [corners(dtype), rng.uniform(-100, 100, 198).astype(dtype), corners(dtype)]
    )[1:]
    (x,) = like(values)
    scalar = cl.build(cl.Schedule([x], getattr(pe, name)(x)), target=target)(values)
    assert_same(run(getattr(pe, name), values, target=target), scalar)
    special = ~np.isfinite(values) | (values == 0)
    assert_same(scalar[special], getattr(np, name)(values[special]))


def test_tanh_where_it_is_hardest(target):
    x = np.arange(*np.float32([0.03, 0.07]).view("uint32"), dtype="uint32").view("float32")
    expected = np.tanh(x.astype("float64")).astype("float32")
    assert steps_apart(run(pe.tanh, x, target=target), expected).max() <= 2


def test_activations_stay_finite():
    def activations(x):
        gelu = 0.5 * x * (1 + pe.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
        return [pe.tanh(x), 1 / (1 + pe.exp(-x)), gelu]

    assert [r.tolist() for r in run(activations, np.float32([-120, 120]))] == [
        [-1, 1],
        [0, 1],
        [0, 120],
    ]


def test_result_types():
    assert [pe.exp(cl.placeholder(3, t)).dtype for t in ("int16", "int32")] == [
        "float32",
        "float64",
    ]
    with pytest.raises(cl.DTypeError, match="exp of int8 is float16"):
        pe.exp(cl.placeholder(3, "int8"))


def test_the_coefficients_are_those_that_the_script_derives():
    assert derive.module_text() == Path(coefficients.__file__).read_text()

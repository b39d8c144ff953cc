"""Comparing a jitted function with the same function run by NumPy."""

import warnings

import numpy as np

import cinnlite as cl
from tests.support import assert_same


def assert_agrees(got, expected, exact=False):
    """The same containers, dtypes and shapes. Floats agree to a few roundings, or exactly."""
    if isinstance(expected, tuple | list | dict):
        assert type(got) is type(expected) and len(got) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            try:
                assert_agrees(got[key], expected[key], exact)
            except AssertionError as error:
                error.add_note(f"in result {key!r}")
                raise
    elif not isinstance(expected, np.ndarray | np.generic):
        assert type(got) is type(expected) and got == expected
    elif exact or expected.dtype.kind not in "fc":
        assert_same(got, expected)
    else:
        tolerance = 16 * np.finfo(expected.dtype).eps
        scale = np.abs(expected).max(where=np.isfinite(expected), initial=1)
        np.testing.assert_allclose(got, expected, tolerance, tolerance * scale, strict=True)


def check(function, *arguments, exact=False, **options):
    """Jit `function`, check it against NumPy, and return it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = function(*arguments)
    jitted = cl.jit(function, **options)
    assert_agrees(jitted(*arguments), expected, exact)
    return jitted


def evaluator(expressions, names, **constants):
    """A function of `names` that returns each line of `expressions`, evaluated, by its text."""
    lines = [line.strip() for line in expressions.strip().splitlines()]
    body = ", ".join(f"{line!r}: ({line})" for line in lines)
    return eval(f"lambda {names}: {{{body}}}", {"np": np, **constants})

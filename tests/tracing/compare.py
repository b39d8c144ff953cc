"""Comparing a jitted function with the same function run by NumPy."""

import warnings
from collections import deque

import numpy as np

import cinnlite as cl
from tests.support import assert_same


def assert_agrees(got, expected, exact=False, roundings=16):
    """The same containers, dtypes and shapes. Floats agree to a few roundings, or exactly."""
    if isinstance(expected, tuple | list | dict):
        assert type(got) is type(expected) and len(got) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            try:
                assert_agrees(got[key], expected[key], exact, roundings)
            except AssertionError as error:
                error.add_note(f"in result {key!r}")
                raise
    elif not isinstance(expected, np.ndarray | np.generic):
        assert type(got) is type(expected) and got == expected
    elif exact or expected.dtype.kind not in "fc":
        assert_same(got, expected)
    else:
        tolerance = roundings * np.finfo(expected.dtype).eps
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


def snapshot(root):
    """All that `root` reaches, to compare: classes, values, order, and what is shared."""
    numbers, arrays = {}, []

    def walk(value):
        kind = type(value)
        if value is None or issubclass(kind, int | float | str | bytes | np.generic):
            return kind.__name__, repr(value)
        if issubclass(kind, tuple):
            return kind.__name__, list(map(walk, value))
        if id(value) in numbers:
            return "the same as", numbers[id(value)][0]
        numbers[id(value)] = len(numbers), value
        if kind is np.ndarray:
            shared = [n for n, other in enumerate(arrays) if np.shares_memory(value, other)]
            arrays.append(value)
            return value.dtype.name, repr(value.tolist()), shared
        if kind is np.random.Generator:
            return value.bit_generator.state
        items = value.items() if issubclass(kind, dict) else ()
        items = value if issubclass(kind, list | deque) else items
        items = sorted(value, key=repr) if kind is set else items
        slots = [(name, getattr(value, name, None)) for name in getattr(kind, "__slots__", ())]
        fields = [*getattr(value, "__dict__", {}).items(), *slots]
        return kind.__name__, list(map(walk, items)), list(map(walk, fields))

    return walk(root)


def outcome(function, *arguments):
    """Its result, or the name of the first class of its error that is not cinnlite's."""
    try:
        return function(*arguments)
    except cl.TraceError:
        raise
    except Exception as error:
        return next(k.__name__ for k in type(error).__mro__ if not issubclass(k, cl.Error))


def check_calls(function, make=lambda: None, change=lambda state, call: None, calls=4):
    """`function(state, x)` leaves and gives the same, plain and jitted, on each of several calls.

    Each side has its own state from `make()`, which `change` gets before each call.
    """

    def history(function):
        state, kept = make(), []
        for call in range(calls):
            change(state, call)
            x = np.array([3.0, -1, 4]) + call
            kept.append((x, outcome(function, state, x)))
            yield snapshot((state, kept))

    expected = list(history(function))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".* has run as plain Python")
        assert list(history(cl.jit(function))) == expected


def evaluator(expressions, names, **constants):
    """A function of `names` that returns each line of `expressions`, evaluated, by its text."""
    lines = [line.strip() for line in expressions.strip().splitlines()]
    body = ", ".join(f"{line!r}: ({line})" for line in lines)
    return eval(f"lambda {names}: {{{body}}}", {"np": np, **constants})

"""What cannot be traced is refused at the user's line, with a spelling that works."""

import math

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.tracing import trace

X = np.arange(6.0)

UNTRACEABLE = {
    "if x[0] > 0: pass": "np.where",
    "max(x[0], 1)": "no source",
    "if a > 0: pass": "static=['a']",
    "math.frexp(a * 2)": "static=['a']",
    "{a: 1}": "static=['a']",
    "math.frexp(x.sum())": "NumPy's function",
    "x.tolist()": "Keep it an array",
    "f'{x[0]:.2f}'": "print it outside",
    "np.lib.stride_tricks.as_strided(x * 2, (3, 3), (8, 8))": "sliding_window_view",
    "return x * np.ma.array(X)": "filled",
    "x.strides": ".strides",
    "x.ravel('K')": "order='C'",
    "x.sum(out=np.zeros((), 'f4'))": "Assign to it",
    "np.exp(x, where=x > 0)": "np.where",
    "[1, 2][x.argmax()]": "np.asarray of the list",
    "z = x * 1j; z.real[0] = 1": ".copy()",
    "z = x * 1j; v = z.imag; z += 1; v.sum()": "Take it again",
    "y = x.reshape(2, 3).T * 2; y.ravel()[0] = 1": ".copy()",
    "x.real = 1": "x[...]",
    "np.ndarray(6)[:] = x": "np.zeros",
    "for n in range(401): x[0] = np.pad(x, (n, 0)).sum()": "different steps",
    "return object()": "tuples, lists, dicts",
    "try: bool(x[0])\n    except Exception: pass": "np.where",
}

WRONG = {
    "x + x[1:]": cl.ShapeError,
    "x.item()": cl.ShapeError,
    "x.reshape(4)": cl.ShapeError,
    "x.sum(1)": cl.ShapeError,
    "x[:0].max()": cl.ShapeError,
    "np.split(x, 4)": cl.ShapeError,
    "np.einsum('ij', x)": cl.ShapeError,
    "np.dot(x, x[:1])": cl.ShapeError,
    "y = x[:1] * 1; y += x": cl.ShapeError,
    "x[x > 0] = x": cl.ShapeError,
    "x[1:] = x": cl.ShapeError,
    "x.sum(keepdims=True, out=x)": cl.ShapeError,
    "np.broadcast_to(x, (1, 6))[0] = 1": cl.ArgumentError,
    "x[6] = 1": cl.BoundsError,
    "x[[0, 6]] = 1": cl.BoundsError,
    "x[x[1:] > 0] = 1": cl.BoundsError,
    "x.sum()[()] = 1": cl.DTypeError,
    "x.astype('u1')[0] = 300": cl.DTypeError,
    "np.copyto(x.astype(int), 0.5)": cl.DTypeError,
    "x[6]": cl.BoundsError,
    "x[[0, 6]]": cl.BoundsError,
    "x[0, 0]": cl.BoundsError,
    "x[x]": cl.BoundsError,
    "x << 1": cl.DTypeError,
    "x.astype('i1') + 300": cl.DTypeError,
    "y = x.astype(int); y += 0.5": cl.DTypeError,
}


def failure(line, error, **options):
    names = {"np": np, "math": math, "X": X}
    exec(compile(f"def f(x, a):\n    {line}", "mine.py", "exec"), names)
    with pytest.raises(error, match=r"^mine\.py:2: |cannot return") as caught:
        cl.jit(names["f"], **options)(X, 0.5)
    return str(caught.value)


@pytest.mark.parametrize("line", UNTRACEABLE)
def test_what_cannot_be_traced(line):
    assert UNTRACEABLE[line] in failure(line, cl.TraceError)


@pytest.mark.parametrize("line", WRONG)
def test_what_numpy_refuses_too(line):
    failure(line, WRONG[line])
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError)):
        exec(line, {"np": np, "x": X.copy()})


@pytest.mark.parametrize("line", ["list(x)", "x.size > 1 or 0"])
def test_what_needs_the_length_of_a_dynamic_axis(line):
    assert "dynamic" in failure(line, cl.TraceError, dynamic={"x": [0]})


@pytest.mark.parametrize("x", [np.ma.array(X), X[None].view(np.matrix)])
def test_a_subclass_with_its_own_meaning(x):
    with pytest.raises(cl.TraceError, match=r"test_refusals\.py.*meaning of its own"):
        cl.jit(lambda x: x * x)(x)


def test_a_loop_that_is_far_too_long_is_refused_at_its_start():
    trips = []

    def endless(x):
        for trip in range(10**30):
            for _ in range(2):
                x[1:] += 1
            trips.append(trip)

    def left(x):
        for trip in range(10**6):
            if trip == 600:
                break
            x = -x
        return range(trip)[-1]

    def returned(x):
        for trip in range(10**6):
            x = -x
            if trip == 600:
                return len(range(trip))

    with pytest.raises(cl.TraceError, match=r"test_refusals\.py.*at most 20,000 operations"):
        cl.jit(endless)(X)
    assert len(trips) < 200
    assert (cl.jit(left)(X), cl.jit(returned)(X)) == (599, 600)
    assert cl.jit(lambda: isinstance(range(3), range))()


def test_limits(monkeypatch):
    monkeypatch.setattr(trace, "MAX_OPERATIONS", 100)
    assert "at most 100 operations" in failure("for _ in range(10**6): x = x + 1", cl.TraceError)


@pytest.mark.parametrize(
    "use",
    [
        lambda f: cl.jit(3),
        lambda f: cl.jit(f, static=["y"]),
        lambda f: cl.jit(f, static=0),
        lambda f: cl.jit(f, dynamic=["x"]),
        lambda f: cl.jit(f, dynamic={"x": [0]}, static="x"),
        lambda f: cl.jit(f, dynamic={"x": [1]})(X),
        lambda f: cl.jit(f, fast_math="yes"),
        lambda f: cl.jit(f)(X, X),
    ],
)
def test_bad_options_and_calls(use):
    with pytest.raises(cl.ArgumentError, match=r"^test_refusals\.py"):
        use(lambda x: x)

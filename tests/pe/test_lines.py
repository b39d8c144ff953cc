"""The emitters that work on whole lines: sorts, the Fourier transform and linear systems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cinnlite as cl
from cinnlite import pe
from tests.support import like, long, run

VALUES = st.sampled_from([np.nan, -np.inf, np.inf, 0.0, -0.0, 1.0]) | st.integers(-9, 9)


@pytest.mark.parametrize("n, dtype", [(7, "f4"), long(1, "f8"), long(35, "f8")])
def test_sorts(n, dtype):
    (x,) = like(np.zeros((n, 3), dtype))
    k = min(n, 3)
    kernel = cl.build([x], [pe.sort(x, 0), pe.argsort(x, 0), *pe.top_k(x, k, 0, largest=False)])

    @settings(max_examples=50)
    @given(arrays(dtype, (n, 3), elements=VALUES))
    def check(x):
        ordered, order = np.sort(x, 0), np.argsort(x, 0, stable=True)
        for got, expected in zip(kernel(x), [ordered, order, ordered[:k], order[:k]], strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)

    check()


def test_the_first_of_equals_comes_first_in_top_k():
    x = np.array([[3, 9, -128, 9, 127]], "int8")
    values, positions = run(lambda x: list(pe.top_k(x, 4)), x)
    assert values.tolist() == [[127, 9, 9, 3]] and positions.tolist() == [[4, 1, 3, 0]]


@pytest.mark.parametrize("n, dtype", [(24, "c8"), long(1, "f8"), long(17, "c16")])
def test_fft(n, dtype, rng):
    x = rng.standard_normal((n, 3)).astype(dtype)
    x = x + 1j * x[::-1] if x.dtype.kind == "c" else x
    got = run(lambda x: [pe.fft(x, 0), pe.fft(x.T, inverse=True)], x)
    for own, expected in zip(got, [np.fft.fft(x, axis=0), np.fft.ifft(x.T)], strict=True):
        np.testing.assert_allclose(own, expected, 0, 16 * n * np.finfo(dtype).eps, strict=True)


def test_solve_pivots_and_finds_a_singular_matrix(rng):
    a, b = rng.standard_normal((9, 3, 3)) * (1 - np.eye(3)), rng.standard_normal((3, 2))
    kernel = cl.build(inputs := like(a, b), pe.solve(*inputs))
    np.testing.assert_allclose(kernel(a, b), np.linalg.solve(a, b), 1e-10, strict=True)
    a[4] = [[1, 2, 3], [2, 4, 6], [0, 0, 1]]
    with pytest.raises(np.linalg.LinAlgError):
        kernel(a, b)


@pytest.mark.parametrize(
    "emitter",
    [
        pe.sort,
        pe.fft,
        lambda x: pe.top_k(x.T, 4),
        lambda x: pe.solve(x.T, x.T),
        lambda x: pe.top_k(x.T, -1),
    ],
)
def test_what_they_cannot_take(emitter):
    with pytest.raises((cl.ShapeError, cl.ArgumentError), match="test_lines"):
        emitter(cl.placeholder((3, cl.var("n")), "float32"))

"""Where the automatic schedule puts lanes, when rows are short, interleaved or read with gaps."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import cinnlite as cl
from tests.inspection import is_all_vectors, scratch_bytes
from tests.schedules.test_auto_blocks import check_exactly
from tests.support import assert_same, long_except


def forces(a):
    d = a[None] - a[:, None]
    return (d * np.sign((d * d).sum(-1) - 9)[..., None]).sum(1)


def rotated(x, c):
    a, b = x[:, ::2], x[:, 1::2]
    return np.stack([a * c - b, a + b * c], -1).reshape(x.shape)


def convolved(x, w):
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(x, w.shape[2:], (2, 3)), w)


def long_chain(x, b):
    for _ in range(7):
        x = np.minimum(x + b, 5)
    return x


#: Letters name the extents of each array: `c` and `r` are short, and `d` is twice `n`.
PROGRAMS = [
    ("mc nc", lambda a, b: abs(a[:, None] - b).sum(-1).min(1)),
    ("mc nc", lambda a, b: ((a[:, None] - b) ** 2).max(-1) + 1),
    ("mc", forces),
    ("md n", rotated),
    ("mn c", lambda x, c: np.repeat(x, len(c), 1)[:, 1:] * 2),
    ("mnc", lambda x: (x - x.max(-1, keepdims=True), x[..., ::-1] * 2)),
    ("mc c", long_chain),
    ("cmr", lambda x: x.transpose(1, 2, 0).reshape(-1) + 1),
    ("nmr", lambda x: x.transpose(1, 0, 2).reshape(x.shape[1], -1) * 2),
    ("mn n", lambda a, x: a @ x),
    ("mn nc", lambda a, b: a @ b),
    ("cn mn", lambda a, b: a @ b.T),
]


def check_random_sizes(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    letters, function = PROGRAMS[seed % len(PROGRAMS)]
    extents = {a: choose.choice([17, 64, 101, 257, 400]) for a in "mn"}
    extents |= {"c": choose.choice([2, 3, 4, 4, 5, 7, 10]), "d": 2 * extents["n"]}
    extents["r"] = choose.choice([8, 14, 16])
    dtype = choose.choice(["float32", "float32", "float64", "int32", "int16", "uint8"])
    check_exactly(function, letters, extents, dtype, rng)


@pytest.mark.parametrize("seed", long_except(range(len(PROGRAMS)), range(2 * len(PROGRAMS))))
def test_random_sizes(seed):
    check_random_sizes(seed)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(forces, [(2000, 3)]), (convolved, [(8, 256, 16, 16), (256, 256, 3, 3)])],
)
def test_no_large_intermediate_is_stored(function, shapes, rng):
    arrays = [rng.integers(-3, 4, shape).astype("float32") for shape in shapes]
    assert scratch_bytes(cl.jit(function).kernel(*arrays)) < 2**23


def test_short_rows_from_all_over_a_large_array(rng):
    x = rng.integers(-3, 4, (40, 3500, 150)).astype("float32")
    for fold in np.sum, np.max:
        assert_same(cl.jit(lambda x, fold=fold: fold(x, (0, 2)))(x) + 0, fold(x, (0, 2)) + 0)


def test_interleaved_rows_move_in_whole_vectors():
    x = np.ones((64, 128), "float32")
    assert is_all_vectors(cl.jit(rotated).kernel(x, x[0, :64]))

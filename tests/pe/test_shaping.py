"""The emitters that reshape, repeat, join and pad."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from tests.support import assert_same, fenced, like, random_array

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def agree(function, *arrays, **options):
    """Check a list of results of `function(pe, ...)` against those of `function(np, ...)`."""
    inputs = like(*arrays)
    check(cl.build(inputs, function(pe, *inputs), **options), function, *arrays)


def check(kernel, function, *arrays):
    for at_end in (True, False):
        results = kernel(*(fenced(array, at_end) for array in arrays))
        for got, expected in zip(results, function(np, *arrays), strict=True):
            assert_same(got, expected)


def test_reshapes(rng):
    shapes = [-1, (24, 10), [2, -1, 20], (np.int64(6), 1, 40), (5, 3, 16), np.array([10, 4, 6])]
    agree(
        lambda xp, x, empty, one: [
            *(xp.reshape(x, shape) for shape in shapes),
            xp.reshape(x.T, (-1, 12)),
            xp.reshape(xp.reshape(x + 1, -1) * 2, x.shape),
            xp.reshape(empty, (5, 0, 2)),
            xp.reshape(empty, (-1, 7)),
            xp.reshape(one, ()),
            xp.reshape(xp.reshape(one, ()), (1, -1)),
            xp.squeeze(one),
            xp.squeeze(x[:1, :, None], -2),
            xp.squeeze(x[:1, :, None], (0, 2)),
            xp.expand_dims(x, -1),
            xp.expand_dims(x, [4, 0]),
        ],
        random_array(rng, (4, 6, 10)),
        random_array(rng, (3, 0)),
        random_array(rng, (1, 1), "int8"),
    )


def test_reshapes_of_symbolic_extents(rng):
    def reshapes(xp, x):
        n, m, _ = x.shape
        shapes = [-1, (-1, 4), (n, m * 4), (m, n, 4), (n, 2 * m, 2), (2, -1), (4, n * m)]
        return [
            *(xp.reshape(x, shape) for shape in shapes),
            xp.reshape(xp.reshape(x, -1) + 1, x.shape),
            xp.reshape(x[1:, :, ::2], -1),
        ]

    x = cl.placeholder((cl.var("n"), cl.var("m"), 4))
    kernel = cl.build([x], reshapes(pe, x))
    for n, m in itertools.product((0, 1, 3, 18), (0, 1, 2, 21)):
        check(kernel, reshapes, random_array(rng, (n, m, 4)))


def test_repeats(rng):
    agree(
        lambda xp, x, s: [
            *(xp.tile(x, r) for r in [(1, 1), (2, 1), [1, 9], (3, 2), (2, 1, 2), (0, 2)]),
            xp.tile(x[0], np.int64(7)),
            xp.tile(x[:, :1], (2, 30)),
            xp.tile(s, (2, 3)),
            xp.broadcast_to(x, (4, 5, 3)),
            xp.broadcast_to(x[:, :1], [5, 21]),
            xp.broadcast_to(x[:1], (0, 3)),
            xp.broadcast_to(s, 9),
        ],
        random_array(rng, (5, 3), "int16"),
        np.array(2.5),
    )


def test_broadcast_axes(rng):
    values = random_array(rng, (3, 1))
    (x,) = like(values)
    got = cl.build([x], pe.broadcast_to(x, (2, 3, 4, 5), broadcast_axes=[1, -2]))(values)
    assert_same(got, np.broadcast_to(values[None, :, :, None], (2, 3, 4, 5)))


def test_joins(rng):
    agree(
        lambda xp, x, y: [
            xp.concatenate([x, x * 2, x[:0], x[1:]]),
            xp.concatenate((x, y, x[:, :1]), axis=-1),
            xp.concatenate([y[:, :1], y[:, 1:2], y[:, 5:6]], 1),
            xp.concatenate([x, y.T], None),
            xp.concatenate([y]),
            xp.concatenate([y[:0], x[:0, :7]]),
            xp.concatenate([y > 0, y < 0], np.int64(1)),
        ],
        random_array(rng, (5, 19)),
        random_array(rng, (5, 7), "int16"),
    )


def test_repeats_and_joins_of_symbolic_extents(rng):
    def moves(xp, x, y):
        return [
            xp.concatenate([x, y, x], 1),
            xp.concatenate([x, x[1:] + 1]),
            xp.tile(x, (2, 3)),
            xp.tile(x, (1, y.shape[1])),
            xp.broadcast_to(x, (y.shape[1], *x.shape)),
        ]

    n = cl.var("n")
    x, y = cl.placeholder((n, cl.var("a"))), cl.placeholder((n, cl.var("b")))
    kernel = cl.build([x, y], moves(pe, x, y))
    for n, a, b in itertools.product((0, 1, 5), (0, 1, 3, 8, 45), (0, 2, 33)):
        check(kernel, moves, random_array(rng, (n, a)), random_array(rng, (n, b)))


def test_the_forms_of_widths_and_values(rng):
    widths = [2, [1], (1, 3), ((1, 2),), ((1,), (2,)), ((0, 2), (3, 0)), np.array([[1, 0], [0, 0]])]
    agree(
        lambda xp, x: [
            *(xp.pad(x, width) for width in widths),
            xp.pad(x, 1, constant_values=-2.5),
            xp.pad(x, (2, 1), "constant", constant_values=((1, 2), (3, 4))),
            xp.pad(x[:0], 1, constant_values=(7, 8)),
            xp.pad(x[:0], ((0, 0), (1, 1)), "wrap"),
        ],
        random_array(rng, (3, 20), "int32"),
    )
    x = cl.placeholder((3, 4, 5))
    assert pe.pad(x, {-1: 2, 0: (1, 0)}).shape == (4, 4, 9)


@settings(max_examples=4)
@given(st.tuples(st.integers(1, 4), st.integers(1, 40)), st.lists(st.integers(0, 11), min_size=4))
def test_pads_of_any_width(shape, widths):
    x = np.arange(np.prod(shape), dtype="float32").reshape(shape)
    agree(lambda xp, x: [xp.pad(x, (widths[:2], widths[2:4]), mode) for mode in MODES], x)


def test_pads_of_symbolic_extents(rng):
    def pads(xp, x):
        wide = [xp.pad(x[0], (x.shape[0], 1), mode) for mode in MODES]
        return [*wide, *(xp.pad(x, ((1, 2), (5, 3)), mode) for mode in MODES)]

    x = cl.placeholder((cl.var("n"), cl.var("m")))
    kernel = cl.build([x], pads(pe, x))
    for shape in itertools.product((1, 2, 11), (1, 2, 3, 7, 8, 50)):
        check(kernel, pads, random_array(rng, shape))
    with pytest.raises(cl.ShapeError, match="extends an empty axis"):
        kernel(np.ones((2, 0), "float32"))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: pe.squeeze(x, 0), "squeeze got axis 0 of <tensor 'x'.* extent is 2"),
        (lambda x: pe.squeeze(x, 2), "squeeze got axis 2; with 2 axes"),
        (lambda x: pe.expand_dims(x, (0, -4)), "expand_dims .* each axis once"),
        (lambda x: pe.expand_dims(x, 3), "expand_dims got axis 3"),
        (lambda x: pe.transpose(x, [0]), "transpose .* each of the 2 once"),
        (lambda x: pe.transpose(x, 1.5), "transpose got axis 1.5"),
        (lambda x: pe.reshape(x, (4, 2)), r"reshape got the shape \(4, 2\) .* of 6 elements"),
        (lambda x: pe.reshape(x, (4, -1)), "reshape .* of 6 elements"),
        (lambda x: pe.reshape(x, (-1, -1)), "reshape .* at most one -1"),
        (lambda x: pe.reshape(x, (-2, 3)), "reshape .* from 0 up"),
        (lambda x: pe.reshape(x[:0], (0, -1)), "reshape .* takes no 0"),
        (lambda x: pe.broadcast_to(x, 3), "broadcast_to .* 2 axes or more"),
        (lambda x: pe.broadcast_to(x, (2, 1)), "broadcast_to .* not 3 to 1"),
        (lambda x: pe.broadcast_to(x, (3, 2), [1, 0]), "broadcast_to .* ascending"),
        (lambda x: pe.tile(x, 2), r"tile got the repeats \(2,\) .* each of the 2 axes"),
        (lambda x: pe.tile(x, (1, -1)), "tile .* none below 0"),
        (lambda x: pe.tile(x, (2**30, 2**30)), r"at most 2\*\*48"),
        (lambda x: pe.concatenate([]), r"concatenate got \[\]"),
        (lambda x: pe.concatenate(x), "concatenate .* a list"),
        (lambda x: pe.concatenate([x, x.T]), "concatenate .* differ only in axis 0"),
        (lambda x: pe.concatenate([x, x[0]], -1), "concatenate .* differ only in axis 1"),
        (lambda x: pe.concatenate([x, x], 2), "concatenate got axis 2"),
        (lambda x: pe.pad(x, -1), "pad got the widths -1 and -1"),
        (lambda x: pe.pad(x, (1, 2, 3)), r"pad got the pad_width \(1, 2, 3\)"),
        (lambda x: pe.pad(x, 1, "mean"), "pad got the mode 'mean'. It takes constant, edge"),
        (lambda x: pe.pad(x, 1, "edge", constant_values=1), "pad got constant_values"),
        (lambda x: pe.pad(x[:0], 1, "edge"), "pad .* empty axis"),
    ],
)
def test_bad_input(mistake, words):
    with pytest.raises(cl.Error, match=rf"test_shaping.py:\d+: .*{words}"):
        mistake(cl.placeholder((2, 3), name="x"))


def test_sizes_that_do_not_fit_are_refused_at_the_call():
    x, y = cl.placeholder((cl.var("n"), cl.var("m"))), cl.placeholder(cl.var("k"))
    for what, result in [
        ("squeeze", pe.squeeze(x, 0)),
        ("reshape", pe.reshape(y, (-1, 2))),
        ("broadcast_to", pe.broadcast_to(y, x.shape)),
        ("concatenate", pe.concatenate([x, y[None]])),
    ]:
        with pytest.raises(cl.ShapeError, match=f"{what} got"):
            cl.build([x, y], result)(np.ones((2, 3), "float32"), np.ones(5, "float32"))


@pytest.mark.parametrize("dtype", ["float16", "complex64"])
def test_narrow_and_complex_elements_move_alike(dtype, rng):
    values = random_array(rng, (5, 21)).astype(dtype)
    agree(
        lambda xp, x: [
            xp.concatenate([x, xp.tile(x, (1, 2)), xp.full_like(x, 2.5)], 1),
            xp.concatenate([x, (x == x[:1]).astype("float32")]),
            xp.pad(xp.pad(x, 2, "reflect"), 1, constant_values=1.5),
            xp.reshape(x.T, -1),
            xp.isclose(x, x[:1], atol=0.5),
        ],
        values + values[::-1] * 1j if dtype == "complex64" else values,
    )


def test_a_short_reflected_border_of_symbolic_rows(rng):
    x, values = cl.placeholder((cl.var("n"), cl.var("m"))), rng.standard_normal((5, 9), "float32")
    kernel = cl.build([x], pe.pad(x, (0, 2), "reflect"))
    assert_same(kernel(values), np.pad(values, (0, 2), "reflect"))
    assert len(cl.build([x], pe.reshape(pe.pad(x, 1, "symmetric"), -1)).source) < 40_000

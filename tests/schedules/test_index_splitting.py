"""Joins, repeats and reshapes run as dense vectors, in code of bounded size."""

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.expr import Op
from cinnlite.ir.index import IndexOp
from cinnlite.ir.stmt import For, Load, all_nodes, statements
from cinnlite.ir.walk import find
from tests.inspection import loop_ir, nodes_in
from tests.support import assert_same, fenced, like, random_array


def moves(xp, x, pixels):
    return [
        xp.reshape(x, -1) + 1,
        xp.reshape(x, x.shape[::-1]) + 1,
        xp.reshape(xp.reshape(x, -1) + 1, x.shape),
        xp.tile(x, (2, 5)),
        xp.tile(x[0], 300)[::-1],
        xp.tile(pixels, (4, 1)),
        xp.concatenate([x, x + 1, x[:, 1:]], 1),
        xp.concatenate([x[0], x[1], x[2]]),
        xp.concatenate([pixels, pixels[1:]]),
        xp.pad(x, 3, "wrap"),
        xp.pad(x, 3, "reflect"),
    ]


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_inner_loops_neither_divide_nor_choose(is_symbolic, rng):
    arrays = random_array(rng, (90, 301)), random_array(rng, (90, 7))
    n, m = (cl.var("n"), cl.var("m")) if is_symbolic else arrays[0].shape
    inputs = [cl.placeholder((n, m)), cl.placeholder((n, 7))]
    kernel = cl.build(inputs, moves(pe, *inputs))
    for got, expected in zip(kernel(*map(fenced, arrays)), moves(np, *arrays), strict=True):
        assert_same(got, expected)
    assert set(kernel.paths.values()) == {"vector"}
    function = loop_ir(kernel)
    assert not [op for op in find(Op, all_nodes(function.body)) if op.name in ("pack", "select")]
    assert not function.checks or not any(isinstance(s, For) for s in statements(function.checks))
    for loop in (
        s for s in statements(function.body) if isinstance(s, For) and s.var.name[-1] == "v"
    ):
        assert not [op for op in find(IndexOp, all_nodes(loop.body)) if loop.var in op.free]


def test_a_short_period_is_a_constant_pattern_of_lanes(rng):
    values = random_array(rng, 7)
    (x,) = like(values)
    kernel = cl.build([x], pe.tile(x, 8000))
    assert_same(kernel(values), np.tile(values, 8000))
    reads = [load for load in nodes_in(kernel, Load) if load.buffer.role == "in"]
    assert {load.offset.constant for load in reads} >= set(range(7))


def test_a_sum_runs_through_the_subloops(target, rng):
    def sums(xp, x, total):
        joined = xp.concatenate([x, xp.tile(x[:, :41], (1, 4)), x[:, :3]], 1)
        return [total(joined, 1), total(joined, 0), total(xp.reshape(x[:, 1:], -1), 0)]

    values = random_array(rng, (40, 100), "int32")
    (x,) = like(values)
    kernel = cl.build([x], sums(pe, x, pe.reduce_sum), target=target)
    for got, expected in zip(kernel(fenced(values)), sums(np, values, np.sum), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_copies_of_every_short_length_use_no_mask(dtype, rng):
    def joined(xp, x):
        return xp.concatenate([x[:, :width] for width in (*range(1, 10), 31, 33, 70)], 1)

    values = random_array(rng, (5, 70), dtype)
    (x,) = like(values)
    kernel = cl.build([x], joined(pe, x))
    out = fenced(np.zeros_like(joined(np, values)))
    assert_same(kernel(fenced(values), out=out), joined(np, values))
    assert all(load.predicate.dtype.lanes == 1 for load in nodes_in(kernel, Load))


def test_the_code_for_a_concatenation_grows_linearly(rng):
    def built(count, extent):
        inputs = [cl.placeholder((extent(k), 40), "int16") for k in range(count)]
        return cl.build(inputs, pe.concatenate(inputs) * 3)

    for extent in (lambda k: k % 3 + 1, lambda k: cl.var(f"n{k}")):
        arrays = [random_array(rng, (k % 3 + 1, 40), "int16") for k in range(36)]
        kernel = built(36, extent)
        assert_same(kernel(*arrays), np.concatenate(arrays) * 3)
        assert len(kernel.source) < 5 * len(built(9, extent).source)


def test_what_a_concatenation_reads_keeps_its_vectors():
    x = cl.placeholder((900, 300))
    sums = [pe.reduce_sum(x * k, 0, name=f"sum{k}") for k in range(2, 5)]
    kernel = cl.build([x], pe.concatenate([sums[0], pe.reshape(x, -1), *sums[1:]]))
    assert set(kernel.paths.values()) == {"vector"}


def test_periods_that_are_empty_or_far_too_long():
    n, m = cl.var("n"), cl.var("m")
    bodies = [lambda i: i % n, lambda i: i // n, lambda i: i // n // m, lambda i: i * 2**20 % m]
    kernel, i = cl.build([n, m], [cl.compute(100, body) for body in bodies]), np.arange(100)
    for a, b in [(0, 0), (1, 1), (7, 3), (2**40, 2**40)]:
        for got, expected in zip(
            kernel(a, b), [i % a, i // a, i // a // b, i * 2**20 % b], strict=True
        ):
            assert_same(got, expected)

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from tests.fuzz.schedules import RandomSchedule
from tests.support import INTEGERS, assert_same, fenced, like, long_except, random_array, run


def test_take_along_each_axis(rng, target):
    x, ids = fenced(random_array(rng, (7, 9, 35))), fenced(rng.integers(-7, 7, (3, 37)))
    results = run(
        lambda x, ids: [*(pe.take(x, ids, a) for a in (0, 1, -1, None)), x[ids], x[ids[0, 0]]],
        x,
        ids,
        target=target,
    )
    expected = [*(np.take(x, ids, a) for a in (0, 1, -1, None)), x[ids], x[ids[0, 0]]]
    for got, wanted in zip(results, expected, strict=True):
        assert_same(got, wanted)


def test_take_at_a_range(rng):
    x = random_array(rng, 5)
    assert_same(run(lambda x: pe.take(x, range(4, 0, -2)), x), x[4:0:-2])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_one_bad_index_raises_wherever_it_is_and_nothing_is_written(dtype):
    table, ids = cl.placeholder(cl.var("n"), name="table"), cl.placeholder(cl.var("m"), dtype)
    kernel = cl.build([table, ids], [table + 1, pe.take(table, ids)])
    values, info = fenced(np.arange(100, dtype="float32")), np.iinfo(dtype)
    good = np.arange(67, dtype=dtype) - np.array(100 * (info.min < 0), dtype)
    assert_same(kernel(values, good)[1], values[good])
    for at in (0, 31, 63, 66):
        for bad in [100, info.max] + [-101, info.min] * (info.min < 0):
            wrong, out = good.copy(), (np.zeros(100, "float32"), np.zeros(67, "float32"))
            wrong[at] = bad
            with pytest.raises(cl.BoundsError, match=r"indexes 'table' by data.* n = 100"):
                kernel(values, fenced(wrong), out=out)
            assert not out[0].any() and not out[1].any()
    assert kernel(values[:0], good[:0])[1].shape == (0,)
    with pytest.raises(cl.BoundsError):
        kernel(values[:0], good)


def test_a_select_on_data_guards_the_read_and_where_does_not():
    table, ids = cl.placeholder(cl.var("n")), cl.placeholder(40, "int32")
    found = cl.compute(40, lambda i: cl.select(ids[i] < table.shape[0], table[ids[i]], -1))
    kernel, at = cl.build([table, ids], found), np.arange(40, dtype="int32")
    for count in (0, 3):
        values = fenced(np.ones(count, "float32"))
        assert kernel(values, at).tolist() == [1] * count + [-1] * (40 - count)
    with pytest.raises(cl.BoundsError):
        cl.build([table, ids], pe.where(ids < 3, table[ids], -1)[:3])(np.ones(3, "float32"), at)


def test_bytes_need_no_check_for_a_table_of_256(rng):
    table, pixels = random_array(rng, 256), rng.integers(0, 256, (300, 301), "uint8")
    inputs = like(table, pixels)
    kernel = cl.build(inputs, pe.take(*inputs))
    assert list(kernel.paths) == ["out"]
    assert_same(kernel(table, pixels), table[pixels])


def programs(xp, x, ids):
    """Gathers from computed tensors, at computed indices, and inside other work."""
    rows, total = 9, pe.reduce_sum if xp is pe else np.sum
    return [
        xp.pad(x * 2, 3)[ids + 3] + 1,
        xp.concatenate([x, -x])[ids * 2][::-1],
        xp.take(xp.tile(x, (2, 2)).T, ids[ids % ids.shape[0]], 1),
        xp.take(xp.reshape(x, (-1, 3)), ids, None),
        total(x[ids] * x[(ids + 1) % rows], 0),
        xp.pad(total(x, 1)[ids], 2),
        x[ids] @ x.T,
    ]


@pytest.mark.parametrize("which", long_except([0, 3], range(7)))
@settings(max_examples=4)
@given(st.integers(0, 2**32), st.integers(1, 70), st.sampled_from([1, 5, 33]))
def test_gathers_among_other_stages_under_any_schedule(which, seed, count, width):
    rng = np.random.default_rng(seed)
    x, ids = fenced(random_array(rng, (9, 3 * width), "int32")), fenced(rng.integers(-9, 9, count))
    inputs = like(x, ids)
    outputs = [programs(pe, *inputs)[which]]
    steps = RandomSchedule(random.Random(seed), inputs, outputs, cl.auto_schedule(inputs, outputs))
    for _ in range(12 * (seed % 2)):
        steps.step()
    assert_same(cl.build(steps.schedule)(x, ids)[0], programs(np, x, ids)[which])


def test_indices_from_a_reduction_and_from_constants(rng):
    values = random_array(rng, (50, 70))
    (x,), k = like(values), cl.reduce_axis(70)
    top = cl.compute(50, lambda i: x[i, cl.argmax(x[i, k], axis=k)])
    got, picked = cl.build([x], [top, pe.take(x, [3, -1], 1)])(values)
    assert_same(got, values.max(1))
    assert_same(picked, values[:, [3, -1]])


def test_bad_input():
    x = cl.placeholder((4, 5))
    with pytest.raises(cl.DTypeError, match="take got indices of float32"):
        pe.take(x, x)
    with pytest.raises(cl.ShapeError, match="take got axis 2"):
        pe.take(x, 0, 2)
    with pytest.raises(cl.DTypeError, match="cannot come from a tensor's data"):
        x[: x.astype("int32")[0, 0]]


def test_an_output_that_holds_the_indices_is_not_written_either():
    table, ids = cl.placeholder(3), cl.placeholder(2, "int64")
    moved, out = ids + 1, (np.zeros(2, "int64"), np.zeros(2, "float32"))
    with pytest.raises(cl.BoundsError):
        cl.build([table, ids], [moved, table[moved]])([1, 2, 3], [0, 5], out=out)
    assert not out[0].any()
    assert pe.take(table, []).shape == (0,)

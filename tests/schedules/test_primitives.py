import itertools

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.index import evaluate
from cinnlite.ir.stmt import For, Load, Store, all_nodes, writes
from cinnlite.ir.walk import find
from cinnlite.target import TARGETS
from tests.inspection import (
    is_all_vectors,
    scalar_operations,
    site_of,
    statements_in,
    steps_of,
    stored_shape,
)
from tests.support import assert_same, fenced, like, random_array


def whole_numbers(rng, *shape, dtype="float32"):
    return rng.integers(-4, 5, shape).astype(dtype)


def product(n, depth, m):
    a, b, k = (
        cl.placeholder((n, depth), name="a"),
        cl.placeholder((depth, m), name="b"),
        cl.reduce_axis(depth, "k"),
    )
    return cl.Schedule(
        [a, b], cl.compute((n, m), lambda i, j: cl.sum(a[i, k] * b[k, j], axis=k), name="c")
    )


def blur():
    x = cl.placeholder((cl.var("n"), cl.var("m")), name="x")
    h = pe.add(x[:, :-1], x[:, 1:], name="h")
    s = cl.Schedule(
        [x], cl.compute((h.shape[0] - 2, h.shape[1]), lambda i, j: h[i, j] + h[i + 2, j], name="v")
    )
    for stage in s.stages[:2]:
        stage.compute_inline()
    return s


def blurred(x):
    h = x[:, :-1] + x[:, 1:]
    return h[:-2] + h[2:]


@pytest.mark.parametrize("factor", [8, 100])
def test_splits_that_do_not_divide(factor):
    p = cl.compute(23, lambda i: 2 * i)
    c = p + 1
    s = cl.Schedule([], c)
    outer, _ = s[c].split(s[c].loops[0], factor)
    s[p].split(s[p].loops[0], 3)
    s[p].compute_at(c, outer)
    out = fenced(np.zeros(23, "int64"))
    assert cl.build(s)(out=out).tolist() == list(range(1, 46, 2))


def test_tiles_of_a_fused_loop_may_cross_rows(rng):
    values = random_array(rng, (3, 5))
    (x,) = like(values)
    p = x * 2
    c = p + 1
    s = cl.Schedule([x], c)
    outer, _ = s[c].split(s[c].fuse(*s[c].loops), 4)
    s[p].compute_at(c, outer)
    assert_same(cl.build(s)(fenced(values)), values * 2 + 1)


@pytest.mark.parametrize("order", list(itertools.permutations(["ko", "ki", "j"])))
@pytest.mark.parametrize("lanes", ["ko", "ki"])
def test_a_reduction_loop_may_take_the_lanes_at_any_depth(order, lanes, rng):
    s = product(3, cl.var("depth"), 5)
    s["c"].split("k", 12)
    s["c"].reorder(*order)
    s["c"].vectorize(lanes)
    with pytest.raises(cl.ScheduleError, match=r"race.*rfactor"):
        s["c"].parallel(lanes)
    kernel = cl.build(s)
    assert kernel.paths == {"c": "vector"}
    for depth in (0, 1, 131):
        a, b = whole_numbers(rng, 3, depth), whole_numbers(rng, depth, 5)
        assert kernel(fenced(a), fenced(b)).tolist() == (a @ b).tolist()


@pytest.mark.parametrize("extra", ["nothing", "packed", "cached"])
def test_a_register_tile_at_every_size(extra, target, rng):
    s = product(cl.var("n"), cl.var("depth"), cl.var("m"))
    c = s["c"]
    io, jo, ii, ji = c.tile("i", "j", 6, 16)
    ko, ki = c.split("k", 32)
    c.reorder(jo, ko, io, ki, ii, ji)
    c.unroll(ii)
    c.vectorize(ji)
    c.parallel(jo)
    if extra == "packed":
        s[c.cache_read("b", [1, 0, (1, 16)])].compute_at(c, ko)
        c.cache_read("a", [0, 1, (0, 6)])
    if extra == "cached":
        local = s[c.cache_write()]
        local.compute_at(c, io)
        local.reorder(ko, ki, "i", "j")
        local.unroll("i")
        local.vectorize("j")
    kernel = cl.build(s, target=target)
    for n, depth, m in [(0, 3, 5), (1, 0, 1), (6, 32, 16), (5, 1, 15), (67, 70, 131)]:
        a, b = whole_numbers(rng, n, depth), whole_numbers(rng, depth, m)
        assert kernel(fenced(a), fenced(b)).tolist() == (a @ b).tolist()


def test_a_register_tile_stores_nothing_inside_its_reduction():
    s = product(60, 100, 32)
    io, jo, ii, ji = s["c"].tile("i", "j", 6, 16)
    s["c"].reorder(io, jo, "k", ii, ji)
    s["c"].unroll(ii)
    s["c"].vectorize(ji)
    kernel = cl.build(s, target="avx2")
    (loop,) = (loop for loop in statements_in(kernel, For) if loop.stop.constant == 100)
    targets = [target for write in writes(loop.body) for target in write.targets]
    assert len(set(targets)) == 12 and all(target.buffer.size is None for target in targets)
    loads = [load for load in find(Load, all_nodes(loop.body)) if load.buffer.size is not None]
    assert sorted(load.dtype.lanes for load in loads) == [1] * 6 + [8] * 2
    assert {load.buffer.role for load in loads} == {"in"}


@pytest.mark.parametrize("factored", ["ko", "ki"])
def test_rfactor(factored, rng):
    s = product(3, cl.var("depth"), 5)
    s["c"].split("k", 16)
    partial = s["c"].rfactor(factored)
    assert [loop.name for loop in s[partial].loops] == (
        ["ko", "i", "j", "ki"] if factored == "ko" else ["i", "j", "ki", "ko"]
    )
    s[partial].parallel(factored)
    kernel = cl.build(s)
    for depth in (0, 5, 100):
        a, b = whole_numbers(rng, 3, depth), whole_numbers(rng, depth, 5)
        assert kernel(fenced(a), fenced(b)).tolist() == (a @ b).tolist()


def test_a_sliding_window_keeps_three_rows_and_computes_each_once(rng):
    s = blur()
    strip, row = s["v"].split("i", 8)
    s["v"].parallel(strip)
    s["h"].compute_at("v", row)
    s["h"].store_at("v", strip)
    s["h"].vectorize("j")
    assert stored_shape(s, "h") == (3, None)
    rows = site_of(s, "h").levels[0].stop
    (trip,) = rows.free
    assert [evaluate(rows, {trip: n}) for n in range(8)] == [3] + [1] * 7
    kernel = cl.build(s)
    for shape in [(0, 0), (2, 9), (3, 1), (3, 2), (29, 37)]:
        x = random_array(rng, shape)
        assert_same(kernel(fenced(x)), blurred(x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize(
    "access", ["reversed", "from pixels", "to pixels", "transposed", "to transposed"]
)
def test_accesses_that_are_dense_loads_and_shuffles(access, dtype, target, rng):
    shape, numpy = {
        "reversed": ((2, 131), lambda x: x[:, ::-1]),
        "from pixels": ((128, 3), lambda x: x.T),
        "to pixels": ((3, 128), lambda x: x.T),
    }.get(access, ((64, 128), lambda x: x.T))
    values = random_array(rng, shape, dtype)
    (x,) = like(values)
    s = cl.Schedule([x], y := numpy(x))
    lanes, other = s[y].loops if access.startswith("to") else s[y].loops[::-1]
    if access != "reversed":
        other = s[y].split(other, max(4, TARGETS[target].vector_bytes // values.itemsize))[1]
        s[y].reorder(*(loop for loop in s[y].loops if loop is not other), other)
        s[y].unroll(other)
    s[y].vectorize(lanes, 1)
    kernel = cl.build(s, target=target)
    assert_same(kernel(fenced(values)), numpy(values))
    assert is_all_vectors(kernel)


@pytest.mark.parametrize("store", [("store_root",), ("store_at", "v", "i"), ("store_at", "h", "i")])
def test_a_window_inside_a_window(store, rng):
    x = cl.placeholder((cl.var("n"), cl.var("m")))
    n, m = x.shape
    p = pe.multiply(x, 2, name="p")
    h = cl.compute((n, m - 1), lambda i, j: p[i, j] + p[i, j + 1], name="h")
    s = cl.Schedule([x], cl.compute((n - 2, m - 1), lambda i, j: h[i, j] + h[i + 2, j], name="v"))
    s[h].compute_at("v", "i")
    s[h].store_root()
    s[p].compute_at(h, "j")
    getattr(s[p], store[0])(*store[1:])
    values = random_array(rng, (9, 12))
    assert_same(cl.build(s)(values), blurred(values * 2))
    assert site_of(s, "h").window and site_of(s, "p").window


def test_cache_read_sees_through_inlined_stages(rng):
    s, x = blur(), random_array(rng, (9, 12))
    s["h"].compute_inline()
    s[s["v"].cache_read("x")].compute_at("v", "i")
    assert stored_shape(s, "x_cache") == (3, None)
    assert_same(cl.build(s)(x), blurred(x))


def test_unnamed_outputs_can_be_found():
    x, k = cl.placeholder(9), cl.reduce_axis(9)
    y, total = x + 1, cl.sum(x[k], axis=k)
    s = cl.Schedule([x], [y, total])
    assert (s[y.name].name, s[total].name) == ("out", "out_2")


def test_a_vector_loop_around_a_loop_with_no_bound_runs_serially():
    n = cl.var("n")
    x = cl.placeholder(n, "int32")
    p = x + 1
    s = cl.Schedule([x], cl.compute(n, lambda i: p[n // (i + 2)] + p[i], name="y"))
    s["y"].vectorize("i")
    s[p].compute_at("y", "i")
    assert cl.build(s)(np.arange(9, dtype="int32")).tolist() == [
        9 // (i + 2) + i + 2 for i in range(9)
    ]


def test_a_stride_or_a_gather_keeps_its_vectors_and_an_ordered_fold_has_none():
    x = cl.placeholder((50, 50), name="x")
    k = cl.reduce_axis(50)
    outputs = [
        cl.compute(50, lambda i: x[i, 0] % 3, name="strided"),
        cl.compute(50, lambda i: x[0, i * i % 50], name="gathered"),
        cl.compute((), lambda: cl.reduce(lambda a, b: a * 2 + b, 0, x[0, k], k), name="ordered"),
    ]
    kernel = cl.build([x], outputs)
    assert kernel.paths == {"strided": "vector", "gathered": "vector", "ordered": "scalar"}
    assert scalar_operations(kernel) == {("fmod", "float32")} and not is_all_vectors(kernel)


def test_a_producer_may_be_computed_inside_a_vector_loop(rng, target):
    points, centres = whole_numbers(rng, 7, 5), whole_numbers(rng, 37, 5)
    p, c = like(points, centres)
    d = p[:, None] - c
    distance = pe.reduce_sum(d * d, axis=-1, name="distance")
    s = cl.Schedule([p, c], pe.reduce_min(distance, axis=-1, name="nearest"))
    for stage in s.stages[:-2]:
        stage.compute_inline()
    s["nearest"].vectorize("k")
    s[distance].compute_at("nearest", "k")
    kernel = cl.build(s, target=target)
    assert (
        kernel(points, fenced(centres)).tolist()
        == ((points[:, None] - centres) ** 2).sum(-1).min(-1).tolist()
    )
    assert kernel.paths == {"distance": "vector", "nearest": "vector"}


def test_a_prefetch_is_issued_and_changes_nothing(rng):
    s = blur()
    s["h"].compute_at("v", "i")
    s["h"].prefetch("x", s["v"].loops[0], 4)
    kernel, x = cl.build(s), random_array(rng, (9, 30))
    fetched = [load for store in statements_in(kernel, Store) for load in store.prefetches]
    assert {load.buffer.role for load in fetched} == {
        "in"
    } and "__builtin_prefetch" in kernel.source
    assert_same(kernel(fenced(x)), blurred(x))


def test_a_kernel_keeps_its_schedule_whatever_is_edited_later():
    s = blur()
    kernel, before = cl.build(s), steps_of(s)
    s["v"].split("i", 2)
    kernel.schedule["v"].split("j", 2)
    assert steps_of(kernel.schedule) == before


def stale(s):
    i = s["v"].loops[0]
    s["v"].split(i, 2)
    return lambda: s["v"].unroll(i)


def twice_vectorized(s):
    s["v"].vectorize("j")
    return lambda: s["v"].vectorize("i")


def too_long(s):
    _, inner = s["h"].split("i", 257)
    return lambda: s["h"].unroll(inner)


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (stale, r"unroll cannot take 'v': the handle on 'i' is stale.*\['io', 'ii', 'j'\]"),
        (twice_vectorized, "loop 'i' of 'v': 'j' has the lanes already"),
        (too_long, "loop 'ii' of 'h': its extent is 257, and the limit is 256"),
        (
            lambda s: lambda: s["v"].split(s["h"].loops[0], 2),
            r"belongs to 'h'. Choose from \['i', 'j'\]",
        ),
        (lambda s: lambda: s["v"].split(blur()["v"].loops[0], 2), "another schedule"),
        (
            lambda s: lambda: s["v"].split("i", 0),
            "loop 'i' of 'v': the factor must be an int from 1",
        ),
        (lambda s: lambda: s["v"].split("i", 2.0), "not 2.0"),
        (lambda s: lambda: s["v"].tile("i", "j", 4, -1), "loop 'j' of 'v'.*not -1"),
        (lambda s: lambda: s["v"].tile("i", "i", 4, 4), "twice"),
        (lambda s: lambda: s["v"].reorder("j", "j"), "twice"),
        (lambda s: lambda: s["v"].fuse("j", "i"), "not directly inside"),
        (lambda s: lambda: s["v"].unroll("j"), "its extent is m - 1"),
        (lambda s: lambda: s["v"].vectorize("j", 99), "from 1 to 16"),
        (lambda s: lambda: s["v"].rfactor("j"), "not a reduction loop"),
        (lambda s: lambda: s["v"].compute_inline(), "it is an output"),
        (
            lambda s: lambda: s["slice"].compute_at("slice_2", "i"),
            r"does not read it. Choose \['h'\]",
        ),
        (lambda s: lambda: s["h"].compute_at("v", s["h"].loops[0]), "belongs to 'h'"),
        (lambda s: lambda: s["v"].cache_read("x"), r"does not read 'x'. Choose from \['h'\]"),
        (lambda s: lambda: s["v"].cache_read("h", [0, (1, 8)]), "must list each axis"),
        (lambda s: lambda: s["h"].prefetch("v", "i"), "does not read 'v'"),
        (lambda s: lambda: s["x"], "is an input"),
        (lambda s: lambda: s["nope"], "has no tensor 'nope'"),
    ],
)
def test_a_refused_step_says_why_and_changes_nothing(prepare, words):
    s = blur()
    step, before = prepare(s), (s.to_json(), str(s))
    with pytest.raises(cl.ScheduleError, match=words):
        step()
    assert (s.to_json(), str(s)) == before


@pytest.mark.parametrize(
    "step", [("vectorize", "k"), ("rfactor", "k"), ("reorder", "r", "k"), ("tile", "i", "r", 2, 2)]
)
def test_a_fold_in_order_cannot_be_reordered(step):
    x, k, r = cl.placeholder((4, 4, 4)), cl.reduce_axis(4, "k"), cl.reduce_axis(4, "r")
    s = cl.Schedule(
        [x],
        cl.compute(4, lambda i: cl.reduce(lambda a, b: a * 2 + b, 0, x[i, k, r], [k, r]), name="y"),
    )
    with pytest.raises(cl.ScheduleError, match="folds in order"):
        getattr(s["y"], step[0])(*step[1:])


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (
            [("h", "compute_at", "v", "j"), ("v", "parallel", "i"), ("h", "store_root")],
            "would race for it. It can be stored at loop 'i'",
        ),
        (
            [("h", "compute_at", "v", "i"), ("h", "store_at", "v", "j")],
            "not computed inside that loop",
        ),
        (
            [("slice", "compute_at", "v", "i")],
            "'h' reads it outside that loop. It can be computed at the root, or at loop 'i' of 'h'",
        ),
        ([("slice", "compute_at", "h", "i"), ("h", "compute_inline")], "that stage is inlined"),
        ([("h", "unroll", "j")], "loop 'j' of 'h' cannot be unrolled"),
    ],
)
def test_what_can_only_be_judged_whole_is_refused_at_build(steps, words):
    s = blur()
    for stage, primitive, *arguments in steps:
        getattr(s[stage], primitive)(*arguments)
    with pytest.raises(cl.ScheduleError, match=words):
        cl.build(s)
    assert str(s).startswith("# This schedule cannot be built")


def test_a_streamed_output_may_lie_anywhere(target):
    x, values = cl.placeholder(cl.var("n"), name="x"), np.arange(203, dtype="float32")
    s = cl.Schedule([x], pe.add(x, 1, name="y"))
    s["y"].vectorize("i")
    s["y"].stream()
    kernel, room = cl.build(s, target=target), np.zeros(240, "float32")
    assert "stream_f32" in kernel.source
    for start in range(17):
        assert_same(kernel(values, out=room[start : start + 203]), values + 1)


def two_outputs():
    x = cl.placeholder((cl.var("n"), 10), name="x")
    twice = pe.multiply(x, 2, name="twice")
    sums = pe.reduce_sum(twice, 1, name="sums")
    return cl.Schedule([x], [pe.add(twice, 1, name="more"), sums])


def test_outputs_computed_together_share_a_producer(rng):
    s, x = two_outputs(), whole_numbers(rng, 23, 10)
    blocks, _ = s["more"].split("i", 4)
    s["more"].parallel(blocks)
    s["sums"].compute_with("more", blocks)
    s["twice"].compute_at("more", blocks)
    assert stored_shape(s, "twice") == (4, 10)
    more, sums = cl.build(s)(fenced(x))
    assert_same(more, 2 * x + 1)
    assert_same(sums + 0, 2 * x.sum(1) + 0)


def test_outputs_are_computed_together_only_in_blocks_of_both():
    s = two_outputs()
    with pytest.raises(cl.ScheduleError, match="not an output"):
        s["twice"].compute_with("more", "i")
    s["sums"].compute_with("more", "j")
    with pytest.raises(cl.ScheduleError, match="not an output that can come after it"):
        s["more"].compute_with("sums", "i")
    with pytest.raises(cl.ScheduleError, match="differ along axis 1"):
        cl.build(s)
    outer, inner = s["more"].split("i", 4)
    s["more"].reorder(inner, outer)
    s["sums"].compute_with("more", inner)
    with pytest.raises(cl.ScheduleError, match="not blocks of the data"):
        cl.build(s)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import vector
from cinnlite.vector import trace
from cinnlite.vector.rolling import Item, Loop, rolled
from tests.support import assert_same, random_array


def unrolled(kind, starts):
    if not isinstance(kind, Loop):
        yield Item(kind, tuple(starts))
        return
    for trip in range(kind.trips):
        moved = iter(start + trip * step for start, step in zip(starts, kind.steps, strict=True))
        for inner, count in kind.body:
            yield from unrolled(inner, [next(moved) for _ in range(count)])


small = st.integers(-1, 1)
leaves = st.tuples(st.sampled_from("ab"), small, small)
loops = st.recursive(leaves, lambda inner: st.lists(inner, min_size=1, max_size=3), max_leaves=8)


@given(loops, st.integers(2, 4))
def test_loops_unroll_to_what_was_traced(program, trips):
    def traced(part, index):
        if isinstance(part, tuple):
            return [Item(part[0], (500 + part[1] * index, part[2] * index % 5))]
        return [i for n in range(trips) for inner in part for i in traced(inner, 3 * index + n)]

    items = traced(program, 0)[:2000]
    assert [i for item in rolled(items, 2000) for i in unrolled(*item)] == items


def tiled(dst, src, rows, tiles):
    """Nested loops, with fresh scratch, two buffers in turn, and a tail in each row."""
    width, turns = 24 * tiles + 5, [vector.local(24), vector.local(24)]
    for row in range(0, rows * width, width):
        for tile in range(tiles):
            fresh = vector.local(24)
            vector.adds(fresh, src[row + 24 * tile :], 1, 20)
            vector.muls(turns[tile % 2], fresh, 2, 24)
            vector.adds(dst[row + 24 * tile :], turns[tile % 2], 0, 24)
        vector.muls(dst[row + width - 5 :], src[row + width - 5 :], -1, 5, 1)


def test_the_c_does_not_grow_with_the_trips_of_loops(rng):
    function, lines = vector.jit(tiled), set()
    for rows, tiles in [(3, 6), (20, 50)]:
        src = random_array(rng, (rows, 24 * tiles + 5))
        function(dst := np.zeros_like(src), src, rows, tiles)
        body = np.where(np.arange(24 * tiles) % 24 < 20, (src[:, :-5] + 1) * 2, 0)
        assert_same(dst, np.hstack([body, -src[:, -5:]]))
        lines.add(function.kernel(dst, src, rows, tiles).source.count("\n"))
    assert len(lines) == 1 and lines.pop() < 120


def uneven(x, trips):
    for n in range(trips):
        vector.adds(x[n * n % 101 :], x[n * n % 101 :], 1, 9)


def test_uneven_loops_are_written_out():
    vector.jit(uneven)(x := np.zeros(110, "int32"), 260)
    assert_same(x, sum(np.roll(np.int32([1] * 9 + [0] * 101), n * n % 101) for n in range(260)))


def test_the_limits(monkeypatch):
    x = np.zeros(110, "int32")

    def all_different(x):
        for n in range(2001):
            vector.adds(x, x, n, 1)

    with pytest.raises(cl.TraceError, match="over 2,000 runs of lanes"):
        vector.jit(all_different)(x)
    monkeypatch.setattr(trace, "MAX_INSTRUCTIONS", 1000)
    with pytest.raises(cl.TraceError, match="at most 1,000 instructions"):
        vector.jit(uneven)(x, 10**9)
    assert not x.any()

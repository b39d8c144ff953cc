"""The passes that leave work out, or do it another way, and must give the same results."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.expr import Op
from cinnlite.ir.stmt import If
from cinnlite.target import TARGETS, Core, find_target
from tests.inspection import nodes_in, scalar_operations, statements_in, steps_of
from tests.support import assert_same, corners, fenced, like, long
from tests.tracing.compare import assert_agrees, check

SEARCHES = {"any": np.any, "all": np.all, "argmax": np.argmax, "argmin": np.argmin}


@pytest.mark.parametrize("shape", [(3_000_017,), long((3, 200_003)), long((70, 40_001))])
def test_a_search_stops_early_and_finds_the_first(shape, rng):
    jitted = cl.jit(lambda b, x: [f(a, -1) for f in SEARCHES.values() for a in (b, x > 0)])
    for count in 0, 1, 2, 50:
        for first in 0, shape[-1] // 2, shape[-1] - 1:
            b = np.zeros(shape, bool)
            b[..., rng.integers(first, shape[-1], count)] = True
            for given_b in b, ~b:
                x = np.where(given_b, 1.0, -1.0)
                assert_agrees(jitted(given_b, x), jitted.__wrapped__(given_b, x))


def test_a_search_reads_nothing_after_its_first_block():
    readable = fenced(np.ones(2**16, bool))
    endless = np.lib.stride_tricks.as_strided(readable, (2**26,), (1,))
    assert cl.jit(np.any)(endless)


@pytest.mark.parametrize("dtype", ["float64", long("float32"), long("int16")])
def test_the_first_of_equal_extremes(dtype, rng):
    jitted = cl.jit(lambda x: (x.argmax(), x.argmin(), x.argmax(0), x.argmin(1), x.T.argmax()))
    for values in corners(dtype), corners(dtype)[:3], *corners(dtype)[:, None]:
        x = rng.choice(values, (300, 1001))
        assert_agrees(jitted(x), jitted.__wrapped__(x))


@pytest.mark.parametrize(("n", "m"), [(301, 140), long(1000, 1000), long(90, 700)])
@pytest.mark.parametrize("mode", ["full", "same"])
def test_a_window_over_the_ends(n, m, mode, rng):
    a, v = (rng.integers(-3, 4, length).astype(float) for length in (n, m))
    a[n // 3], v[1] = np.inf, np.inf  # which padding with zeros would turn into NaNs
    jitted = cl.jit(lambda a, v: (np.correlate(a, v, mode), np.convolve(a, v, mode)))
    for x in (a, v), (np.nan_to_num(a, posinf=2), np.nan_to_num(v, posinf=2)):
        assert_agrees(jitted(*map(fenced, x)), jitted.__wrapped__(*x))


@pytest.mark.parametrize("n", [50, long(203), long(2100)])
def test_a_triangular_product_has_register_tiles(n, rng):
    a, b = (rng.integers(-3, 4, shape).astype("float32") for shape in [(n, n), (n, 77)])
    expected, (x, y) = np.tril(a) @ b, like(a, b)

    def element(i, j):
        k = cl.reduce_axis((0, i + 1))
        return cl.sum(x[i, k] * y[k, j], axis=k)

    kernel = cl.build([x, y], cl.compute(b.shape, element))
    a[np.triu_indices(n, 1)] = np.nan
    assert_same(kernel(fenced(a), fenced(b)) + 0, expected + 0)
    assert steps_of(kernel.schedule, "unroll")


def test_sibling_reductions_share_their_loops(rng):
    def moments(x):
        return (
            x.sum(1),
            (x * x).sum(1),
            x.max(1),
            x.argmin(1),
            x.sum(0),
            (x - x.sum(1)[:, None]).sum(1),
        )

    x = rng.integers(-3, 4, (400, 400)).astype("float32")
    assert len(steps_of(check(moments, x).kernel(x).schedule, "fold_with")) == 2


def test_what_cannot_be_folded_together_is_refused():
    x = cl.placeholder((9, 9), name="x")
    a, short = pe.reduce_sum(x, 1, name="a"), pe.reduce_sum(x[:, 1:], 1, name="short")
    later, top = pe.reduce_sum(x * a, 1, name="later"), pe.reduce_max(x, 1, name="top")
    s = cl.Schedule([x], [a, short, later, top])
    for other, reason in [
        ("short", "extents"),
        ("later", "needs"),
        ("top", "float"),
        ("x", "no red"),
    ]:
        with pytest.raises(cl.ScheduleError, match=reason):
            s["a"].fold_with(other)
    with pytest.raises(cl.ScheduleError, match="no other"):
        s["a"].fold_with("a")


def test_subtotals_are_summed_from_zero():
    values = np.full((2**16, 8), 0.1, "float32")
    (x,) = like(values)
    s = cl.Schedule([x], y := pe.reduce_sum(x, 0))
    j, k = s[y].loops
    ko, ki = s[y].split(k, 256)
    s[y].reorder(ko, j, ki)
    assert_same(cl.build(s)(values), np.cumsum(values, 0)[-1])
    s[y].subtotal()
    blocks = np.cumsum(values.reshape(256, 256, 8), 1)[:, -1]
    assert_same(cl.build(s)(values), np.cumsum(blocks, 0)[-1])


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_masked_writes_skip_what_they_leave(share, rng):
    def writes(u, x, mask):
        u[0][mask] = 0.5
        u[1] = np.where(mask, x, u[2])  # the same array, but another element
        u[3, 1:] = np.where(mask[1:], x[1:], u[3, :-1])
        return np.where(mask, np.exp(x) * 0 + np.sqrt(x), 2)

    u, x, mask = rng.random((4, 1003)), rng.random(1003), rng.random(1003) < share
    got = (jitted := cl.jit(writes))(ours := u.copy(), x, mask)
    assert_same(got, writes(u, x, mask))
    assert_same(ours, u)
    assert statements_in(jitted.kernel(u, x, mask), If)


@pytest.fixture
def slow_divider(monkeypatch):
    host = find_target("host")
    if {"fma", "neon"}.isdisjoint(host.features):
        pytest.skip("needs fused multiply-add")
    monkeypatch.setitem(TARGETS, "slow", replace(host, core=Core(division=(50, 50))))
    return "slow"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_by_a_reciprocal_is_exact(dtype, slow_divider, rng):
    bits, info = f"u{np.dtype(dtype).itemsize}", np.finfo(dtype)
    anything = rng.integers(0, np.iinfo(bits).max, 3072, bits).view(dtype)
    usual = rng.uniform(-4, 4, 3072).astype(dtype)
    edges = np.concatenate(
        [corners(dtype), [1 + info.eps, 2 - info.eps, info.max / 3]], dtype=dtype
    )
    powers = np.ldexp(
        np.array(1.7, dtype), np.arange(info.minexp - 20, info.maxexp, info.bits // 32)
    )
    a = np.concatenate([usual, usual * (usual > 0), powers, np.repeat(edges, 16), anything])
    b = np.concatenate([usual[:500], anything[:500], edges, powers[::3]])
    x, y = like(a, b)
    kernel = cl.build([x, y], x[None] / y[:, None], target=slow_divider)
    assert any(op.name == "div_shared" for op in nodes_in(kernel, Op))
    assert_same(kernel(a, b), a / b[:, None])


def test_the_correction_is_exact_for_every_pair_of_short_significands():
    def rounded(x, digits=7):
        if not x:
            return x
        scale = Fraction(2) ** (digits - 1 - int(np.floor(np.log2(float(abs(x))))))
        return round(x * scale) / scale

    for b in map(Fraction, range(64, 128)):
        y = rounded(1 / b)
        for a in map(Fraction, range(64, 128)):
            q = rounded(a * y)
            assert rounded(q - rounded(b * q - a) * y) == rounded(a / b)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_over_a_shared_divisor(dtype, target, rng):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = np.concatenate([corners(dtype), rng.integers(least, most, 500, dtype)])
    x, y = cl.placeholder(len(a), dtype), cl.placeholder((), dtype)
    kernel = cl.build([x, y], [x // y, x % y], target=target)
    assert target != "avx2" or not scalar_operations(kernel)

    @settings(max_examples=150)
    @given(st.integers(least, most) | st.sampled_from(corners(dtype).tolist()))
    def agrees(divisor):
        b = np.array(divisor, dtype)
        near = np.concatenate(
            [a[:-60], (a[-20:] // b * b + np.array([[0], [1], [-1]]).astype(dtype)).ravel()]
        )
        assert_agrees(kernel(near, b), (near // b, near % b))

    agrees()

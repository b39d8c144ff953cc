"""Each function that is supported, against NumPy."""

# ruff: noqa: E501

import inspect
from importlib import import_module

import mpmath
import numpy as np
import pytest
import scipy.special

import cinnlite as cl
from cinnlite.numpy_ops import special, ufuncs
from cinnlite.tracing.registry import FUNCTIONS
from cinnlite.tracing.traced import Traced
from docs import supported
from tests.support import ROOT, corners, python, random_array
from tests.tracing.compare import assert_agrees, check, evaluator

MOVING = """
    x[1], x[-1, 2], x[1, 2, 3], x[::-1, None, 1::2], x[..., 4:0:-3], x[:, 9:], s[...], s[None]
    x.reshape(6, -1), x.reshape((4, 6), order="F"), x.ravel(), m.flatten("F"), s.reshape(1)
    x.T, x.mT, x.transpose(1, 0, 2), x.transpose(), x.swapaxes(0, -1), np.moveaxis(x, [0, 1], [-1, 0])
    np.squeeze(x[:1, :, None]), x[:1].squeeze(0), np.expand_dims(v, (0, 2)), np.atleast_2d(v)
    np.broadcast_to(v, (2, 4)), np.tile(m, 2), np.tile(v, (2, 1, 2)), np.atleast_1d(s)
    np.repeat(m, 2), m.repeat(3, axis=0), np.repeat(v, 0), np.repeat(s, 2)
    np.flip(x), np.flip(x, (0, 2)), np.fliplr(m), np.flipud(m)
    np.roll(m, 5), np.roll(x, (1, -6), (0, 2)), np.roll(m, 1, (0, 1)), np.roll(m[:0], 1, 0)
    np.pad(m, 1), np.pad(m, ((1, 0), (2, 5)), "reflect"), np.pad(v, 2, constant_values=s)
    np.diff(m), np.diff(i, 2, 1), np.diff(b), np.diff(v, prepend=0, append=v[:2]), np.diff(v, 0)
    np.concatenate([m, i]), np.concatenate((m, v), None), np.concatenate(x, 1), np.append(v, 1.5)
    np.stack([v, v + 1], -1), np.stack([s, 2.0]), np.stack([m, m], dtype="f8"), np.hstack([v, s])
    np.vstack([v, m]), np.hstack([m, m]), np.dstack([m, m]), np.column_stack([v, m.T])
    np.split(m, 2, 1), np.split(v, [1, 3, 9]), np.array_split(v, 3), np.unstack(m, axis=1)
    np.triu(m), np.tril(x, -1), np.triu(v, 1), np.tril(b), np.diag(v, -1), np.diag(v, 2)
    np.diag(m, 1), x.diagonal(-1, 2, 0), np.trace(i), np.meshgrid(v, m[:, 0])
    np.meshgrid(v, v, v[:2], indexing="ij", sparse=True)
    np.lib.stride_tricks.sliding_window_view(m, (2, 2))
    np.lib.stride_tricks.sliding_window_view(x, 3, axis=-1)
    np.zeros_like(i), np.ones_like(m, bool), np.full_like(i, 2.7), np.full_like(m, s, shape=2)
    [np.rot90(x, n, (2, 0)) for n in range(4)], np.broadcast_arrays(m, v, a), np.hsplit(m, 2), np.vsplit(m, 3)
    np.concatenate([v, a], None), np.append(v, a), np.repeat(v, np.uint8(70)), np.diag(v, np.uint8(1))
    np.full_like(m, v), m.copy(), np.copy(s), list(m), len(m), m.shape, m.size, m.ndim, m.nbytes
"""

EXACT = """
    np.where(b, m, 0), np.where(m, i, 1.5), np.where(v > 0, 1, 0), np.where(b, [1, 2, 3, 4], a)
    np.select([b, m > 0], [i, 2], -1), np.select([m > 0], [m], a)
    np.clip(m, -0.5, a), i.clip(0), i.clip(max=300), np.clip(m, v, None), np.clip(i, min=0.5)
    m.round(), np.round(m * 9, 2), np.round(m * 99, -1), np.round(i, -1), i.round(1)
    (m * 9).astype(int), i.astype("f4"), np.astype(m, bool), m.real, i.imag, m.conj()
    np.isclose(m, v, atol=0.5), np.nan_to_num(m / i.clip(0, 1)), np.polyval([1, 2.5, 3], m)
    np.add(i, i, dtype="i4"), np.multiply(m, a, dtype=float), np.subtract.outer(v, i), b**2, i**2
    np.divide(m, i, out=np.zeros_like(m), where=b), divmod(i, 7), -i, +m, ~b, abs(m), 2 - m, 7 // i
    m * [1, 2, 3, 4], m * np.arange(4, dtype="f4"), np.ones(4) + m, np.float32(2) * i, m + [s, a, 1, 2]
    m * (a * 2 + 1), m * np.negative(a), m * (a > 0), m * ((a > 0) + (a > 0)), m * a**-1, a, -a, a < 1
    np.result_type(m, a) == "f4", np.result_type(i, a) == "f8", np.iscomplexobj(m)
    i.sum(), i.sum(0, "i1"), b.sum(1, keepdims=True), i.prod(0), np.sum(i, where=b, initial=3)
    x.max(), x.min((0, 2)), np.amax(m, 1, initial=0.5), m.min(0, where=b, initial=9), s.max(0)
    m[:0].max(0, initial=-1), m[:0].sum(0), m.all(), b.any(0), b.all(1, where=m > 0), np.ptp(i, 0)
    x.argmax(), x.argmin(1), i.argmax(keepdims=True), s.argmin(), np.count_nonzero(b, 0)
    np.maximum.reduce(m), np.add.reduce(i, None), np.subtract.reduce(m, 1), np.bitwise_and.reduce(i)
    np.logical_xor.reduce(b, 1), np.bitwise_or.reduce(i, initial=64, where=b), np.nanmax(np.sqrt(m), 1)
    m[:0].max(0, initial=a), np.nanmin(i, 1), np.nanmax(np.sqrt(m), 0, initial=a, where=b)
    np.isclose(m, v, atol=abs(v)), m * np.allclose(m, v), m * np.allclose(m, v, atol=9), np.fix(m * 3), np.isposinf(m / b), np.isneginf(m / b)
    np.nan_to_num((m / b).astype("c8")), np.round(m + 1j * v, 1), np.kron(i, v), np.kron(s, b)
    i @ i.T, b @ b.T, np.dot(i, i[0]), np.einsum("ij,ij", i, i), np.einsum("ij,kj", b, b)
"""

CLOSE = """
    m.sum(), m.mean(0), i.mean(), x.mean((0, 2), float, keepdims=True), m.mean(1, where=b)
    m.var(), i.var(1, ddof=1), x.std(-1, keepdims=True), m.std(where=b), m[:1].var(0, ddof=1)
    np.nansum(np.sqrt(m)), np.nanmean(np.sqrt(m), 1), np.average(m, 1, v * v), np.average(i)
    np.linalg.norm(x), np.linalg.norm(m, axis=1, keepdims=True), np.linalg.norm(i, "fro")
    [np.linalg.norm(v, p) for p in (0, 1, 2, 3, np.inf, -np.inf)]
    [np.linalg.norm(m, p) for p in (1, -np.inf)], np.logaddexp.reduce(m, 1)
    m @ v, x @ m.T, v @ v, np.ones((2, 3)) @ m, x.dot(m.T), np.dot(m, x.mT), np.dot(s, v)
    np.outer(m, v), np.inner(x, m), np.vdot(m, m), np.vecdot(x, v), np.cross(m[:, :3], v[1:])
    np.tensordot(x, m), np.tensordot(x, x, ([2, 0], [2, 0])), np.tensordot(v, i, 0)
    np.einsum("bij,kj->bki", x, m), np.einsum("...j,j", x, v), np.einsum("ii", m[:, :3])
    np.einsum("ii->i", m[:, 1:]), np.einsum("ji", m), np.einsum("i...,...->...", x, m[:1])
    np.einsum("ij,kj,kl,l->i", m, m, i, v, optimize=True), np.einsum(",i", s, v)
    np.sinc(m), np.angle(m), scipy.special.erf(m), scipy.special.expit(i), scipy.special.xlogy(b, v)
    np.nanvar(np.sqrt(m), 0), np.nanstd(np.sqrt(m), 1, ddof=2), np.var(m, dtype="c8")
    np.cov(m), np.cov(v), np.cov(i, m, False, True), np.cov(m + 1j * v, ddof=0), np.corrcoef(m + 1j * v, v)
    np.abs(m + 1j * v), np.var(m * (1 + 2j)), np.vdot(v * 1j, v + 1j), (m * 1j).imag
"""

INDEXING = """
    m[k], m[:, k], x[k[0, 0] % 2], x[0, :, k], x[:, k, k], x[[1, 0], :, [[1], [-1]]], x[..., k[0], None]
    m[np.arange(2), k[0, :2]], m[[True, False, True]], m[np.eye(3, 4) > 0], m[[]], x[:, 0, ..., [1]]
    np.take(m, k), m.take(k, 1), np.take(v, i, mode="wrap"), np.take(v, i, mode="clip"), m.take(2)
    np.take_along_axis(m, k[:1, :].T, 1), np.take_along_axis(m, m.argmax(0, keepdims=True), 0)
    np.repeat(v, [1, 0, 2, 3]), np.roll(v, k[0, 1]), np.roll(m, k[0, 0].astype("u1"))
    np.searchsorted([0, 1, 1, np.nan], np.sqrt(m).round()), np.searchsorted([0, 1, np.nan], np.sqrt(m).round(), "right")
"""

SAMPLED = """
    [np.correlate(m.ravel()[:p], x.ravel()[:q], "same") for p, q in [(6, 4), (4, 6), (3, 4), (4, 5)]]
    np.convolve(v, m.ravel()), np.convolve(v[:2], v, "same"), np.correlate(v, v[:2] * 1j), np.convolve(s, v)
    np.convolve(i[0], i[1]), np.convolve(b[0], b[1], "valid"), np.convolve(v, [1, np.inf])
    np.gradient(i, a), np.gradient(m, [0, 1, 3], 2, edge_order=2), np.gradient(v[:2], [1, 3], axis=0)
    np.trapezoid(i, v), np.trapezoid(m, m * m, axis=0), np.trapezoid(x, dx=a, axis=1)
    np.linspace(0, a, 5), np.linspace(s, 1, 4, False), np.linspace(v, m, 3), np.linspace(i[0], 9, 1)
    np.interp(np.sqrt(m), [0.2, 0.5, 1], v[:3], 9, a), np.interp(np.sqrt(v), [0], [3])
    np.interp(m, [-1, 0, 1], [np.inf, np.inf, 1])
"""


def operands(rng):
    x, m, v, s = (random_array(rng, shape) for shape in [(2, 3, 4), (3, 4), 4, ()])
    i, b = (random_array(rng, (3, 4), dtype) for dtype in ("int8", "bool"))
    return x, m, v, s, i, b, np.array([[2, -1, 0], [-3, 1, 1]], "int32"), 0.75


@pytest.mark.parametrize("lines", [MOVING, EXACT, CLOSE, INDEXING, SAMPLED], ids=lambda _: "")
def test_functions_and_methods(lines, rng):
    function = evaluator(lines, "x, m, v, s, i, b, k, a", scipy=scipy)
    check(function, *operands(rng), exact=lines not in (CLOSE, SAMPLED))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float16", "float32", "float64"])
def test_every_ufunc_on_corner_values(dtype):
    values = corners("float32" if dtype == "float16" else dtype).astype(dtype)
    values = values[~(abs(values) > 1e5) | np.isinf(values)]  # so that one scale serves
    x, y = (a.ravel() for a in np.meshgrid(values, values))

    def takes(ufunc):
        try:
            return ufunc(*(x, y)[: ufunc.nin]) is not None
        except (TypeError, ValueError):
            return False

    formulas = [ufunc for ufunc in ufuncs.FORMULAS if isinstance(ufunc, np.ufunc)]
    chosen = [*formulas, *ufuncs.EMITTERS] if dtype == "float32" else formulas
    chosen = list(filter(takes, chosen))
    if dtype in ("bool", "int8", "uint32"):
        chosen.remove(np.reciprocal)  # NumPy's of 0 is whatever C makes of an infinity
    check(lambda *xy: {u.__name__: u(*xy[: u.nin]) for u in chosen}, x, y)


@pytest.mark.parametrize("dtype, far", [("float32", 9), ("float64", 26)])
def test_the_special_functions(dtype, far):
    x = np.concatenate([np.linspace(-2, 2, 65), [np.inf, -np.inf, np.nan, 50, -50]]).astype(dtype)
    tail = np.linspace(-3, far, 200, dtype=dtype)
    chosen = {name: getattr(scipy.special, name) for name in special.FORMULAS}

    def function(x, tail):
        every = {name: u(*(x, x[::-1])[: u.nin]) for name, u in chosen.items()}
        return every, scipy.special.erfc(tail), scipy.special.ndtr(-tail)

    every, *tails = cl.jit(function)(x, tail)
    assert_agrees(every, function(x, tail)[0])
    with mpmath.workdps(30):  # SciPy's own lose bits in the tail
        exact = [
            [float(f(mpmath.mpf(float(t)))) for t in tail]
            for f in (mpmath.erfc, lambda t: mpmath.ncdf(-t))
        ]
    np.testing.assert_allclose(tails, exact, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_interpolation_of_many_points(is_sorted, rng):
    xs = np.sort(rng.integers(0, 200, 300)) / 7  # with repeats
    ys, x = rng.normal(size=300), np.append(rng.uniform(-2, 31, 5000), [*xs, np.nan, np.inf])
    ys[[5, 6, 100, -1]] = np.inf, np.inf, np.nan, -np.inf

    def function(x, xs, ys):
        table = np.interp(x.reshape(2, -1).T.astype("f4"), [0, 3, 9], [1, 5, 2], -1, right=ys[0])
        return np.interp(x, xs, ys), table

    check(function, np.sort(x) if is_sorted else x, xs, ys)


@pytest.mark.parametrize("count", [10, 5000])
def test_interpolation_in_lists_of_data_and_before_a_nan(count, rng):
    def function(x, xs, low):
        return np.interp(x, [x.min(), x.max()], (low, 1), low), np.interp(x, xs, [0, 10, 20, 30])

    check(function, rng.uniform(-1, 4, count), np.array([0, 1, 2, np.nan]), 0.25)


def test_filters_along_a_dynamic_axis(rng):
    def function(x, v):
        return (
            np.correlate(x, v, "same"),
            np.convolve(v, x, "valid"),
            np.gradient(x),
            x.max(initial=v[0]),
        )

    jitted, v = cl.jit(function, dynamic={"x": [0]}), random_array(rng, 4)
    for x in (random_array(rng, n) for n in (2, 3, 4, 9)):
        assert_agrees(jitted(x, v), function(x, v))
    with pytest.raises(cl.ShapeError, match="gradient needs 2"):
        jitted(v[:1], v)


@pytest.mark.parametrize(
    "gather",
    [lambda table, ids: table[ids], np.take, lambda table, ids: np.take_along_axis(table, ids, 0)],
)
def test_a_data_index_out_of_range_in_the_last_lane(gather):
    lookup, table = cl.jit(lambda table, ids: gather(table, ids)), np.arange(10.0)
    ids = np.arange(-8, 8)
    np.testing.assert_array_equal(lookup(table, ids), table[ids])
    for wrong in (10, -11):
        with pytest.raises(cl.BoundsError, match="'take' indexes"):
            lookup(table, np.append(ids[:-1], wrong))


@pytest.mark.parametrize(
    "line",
    [
        "m.sum(where=i)", "np.nanmax(m[:0])", "np.average(m, 1, m[:1])", "np.linalg.norm(x, axis=(0, 1, 2))",
        "np.einsum('ii', m[:1])", "np.take(m, v, mode='clip')", "np.moveaxis(x, None, None)", "np.convolve(v, v[:0])",
        "np.convolve(m, v)", "np.correlate(v, v, 'half')", "np.gradient(b)", "np.gradient(v[:1])", "np.gradient(v, [1, 2, 3])",
        "np.interp(m, v, v[:3])", "np.searchsorted(m, v)", "np.cov(x)",
    ],
)  # fmt: skip
def test_what_numpy_refuses_is_refused(line, rng):
    function, arguments = evaluator(line, "x, m, v, s, i, b, k, a"), operands(rng)
    with pytest.raises((ValueError, TypeError)):
        function(*arguments)
    with pytest.raises((cl.ShapeError, cl.DTypeError, cl.BoundsError), match=r"^<string>:1: "):
        cl.jit(function)(*arguments)


@pytest.mark.filterwarnings("ignore:Degrees of freedom")
def test_a_result_is_a_view_where_numpys_is(rng):
    function, arguments = (
        evaluator("".join(s.rstrip() for s in (MOVING, EXACT, CLOSE)), "x, m, v, s, i, b, k, a"),
        operands(rng),
    )

    def leaves(tree):
        if not isinstance(tree, tuple | list | dict):
            return [tree]
        return [x for t in (tree.values() if isinstance(tree, dict) else tree) for x in leaves(t)]

    function.__globals__["scipy"] = scipy
    shared = [
        isinstance(result, np.ndarray) and any(np.shares_memory(result, a) for a in arguments)
        for result in leaves(function(*arguments))
    ]
    assert sum(shared) > 30

    def wrong(*arguments):
        given, found = {id(x._held.memory) for x in arguments if isinstance(x, np.ndarray)}, []
        for result, is_shared in zip(leaves(function(*arguments)), shared, strict=True):
            if type(result) is Traced and isinstance(result, np.ndarray) and result.size:
                memory = result._held.memory
                found += [repr(result)] * (
                    not memory.refusal and is_shared != (id(memory) in given)
                )
        return found

    assert cl.jit(wrong)(*arguments) == []


def test_rows_name_their_parameters_as_numpy_does():
    for function, row in FUNCTIONS.items():
        if isinstance(function, str):
            module, _, name = function.rpartition(".")
            function = getattr(import_module(module), name)
        if "scipy.fft" in function.__module__:  # whose first parameter has another name
            continue
        theirs = list(inspect.signature(function).parameters.values())
        for n, ours in enumerate(row.signature.parameters.values()):
            if ours.kind is ours.KEYWORD_ONLY:
                assert {ours.name, "kwargs"} & {"casting", *(p.name for p in theirs)}, function
            elif theirs[min(n, len(theirs) - 1)].kind is ours.POSITIONAL_OR_KEYWORD:
                assert ours.name == theirs[n].name, function


def test_the_page_of_what_is_supported_is_current():
    assert (ROOT / "docs/supported.md").read_text() == supported.page()


def test_importing_cinnlite_fills_the_table():
    code = "from cinnlite.tracing.registry import FUNCTIONS; print(len(FUNCTIONS))"
    assert python(code) == str(len(FUNCTIONS))

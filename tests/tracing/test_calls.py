"""Arguments, results, and when a function is traced again."""

import array
import collections
import dataclasses
import functools
import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy

import cinnlite as cl
from tests.support import assert_same, python, random_array
from tests.tracing.compare import assert_agrees, check

X = np.arange(6, dtype="float32")
SCALE = 2
Pair = collections.namedtuple("Pair", "first second")


def scaled(x):
    return x * SCALE


@cl.jit
def doubled(x):
    return x * 2


def test_floats_are_weak_and_need_one_kernel():
    f = cl.jit(lambda x, alpha=0.5, *, beta=1.0: x * alpha + beta)
    for alpha in (0.1, -0.0, 1e30):
        assert_same(f(X, alpha), X * alpha + 1.0)
    assert f.kernel(X) is f.kernel(X, 3.0) is f.kernel(beta=2.0, alpha=1.0, x=X + 1)


def test_a_numpy_float64_widens_and_explain_points_at_the_line():
    def f(x, alpha):
        return x * alpha

    kernel = check(f, X, np.float64(0.1), exact=True).kernel(X, np.float64(3))
    assert f"test_calls.py:{f.__code__.co_firstlineno + 1}: multiply widens" in kernel.explain()
    assert "widens" not in doubled.kernel(X).explain()


def test_constants_that_compare_equal_are_kept_apart():
    @dataclasses.dataclass(frozen=True)
    class Options:
        value: object

    f = cl.jit(lambda *values: repr(values), static="values")
    for value in [1, True, 1.0, 0.0, -0.0, (1,), (1.0,), Options(1), Options(1.0), X, -X]:
        assert f(value) == repr((value,))


def test_containers_in_and_out():
    def f(params, *rest, **named):
        y = params["w"] * params["pair"].first + params["pair"].second[1] - rest[0] * named["k"]
        return {"y": Pair(y, [y.sum(), None]), "n": len(rest), "mode": params["mode"], "X": X}

    arguments = {"w": X, "pair": Pair(2.0, [3, X]), "mode": "a"}, X
    jitted = cl.jit(f)
    jitted(*arguments, k=1.5)["X"][:] = 9  # each call's results are its own
    assert_agrees(jitted(*arguments, k=2.5), f(*arguments, k=2.5), exact=True)


def test_one_kernel_serves_every_length_of_a_dynamic_axis(rng):
    def f(x, y):
        n = x.shape[0]
        moved = np.roll(x, 2, 0), np.diff(x, axis=0), x[: n - 1], x.reshape(n * 2, -1), x[n // 2 :]
        return *moved, (x + y[:, None]).sum(0) / (n + 1), x.max(0, initial=0), np.tril(x), n

    jitted, kernels = cl.jit(f, dynamic={"x": [0], "y": 0}), set()
    for n in (1, 2, 37):
        x, y = random_array(rng, (n, 4)), random_array(rng, n)
        assert_agrees(jitted(x, y), f(x, y))
        kernels.add(jitted.kernel(x, y))
    assert len(kernels) == 1
    with pytest.raises(cl.ShapeError):
        jitted(x, y[1:])
    assert_same(cl.jit(lambda x: x[: x.shape[0] - 3], dynamic={"x": [0]})(X[:2]), X[:1])
    with pytest.raises(cl.TraceError, match="negative"):
        cl.jit(lambda x: -x[: x.shape[0] - 3], dynamic={"x": [0]})(X[:2])


def test_large_calls_with_a_short_dynamic_axis_get_versions(rng):
    def f(x):
        return x / np.abs(x).max(1, keepdims=True)

    jitted, counts = cl.jit(f, dynamic={"x": [0, 1]}), []
    for shape in [
        (50, 3),
        (9000, 40),
        (9000, 3),
        (7000, 3),
        (9000, 5),
        (9001, 32),
        (3, 3),
        (70, 33),
    ]:
        assert_same(jitted(x := random_array(rng, shape)), f(x))
        counts.append(len(jitted._variants))
    assert counts == [1, 1, 2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize("columns", [9, 9000])
def test_a_dynamic_axis_of_one_stretches_in_no_version(columns):
    jitted = cl.jit(lambda x, y: x + y, dynamic={"x": [0], "y": [0]})
    with pytest.raises(cl.ShapeError):
        jitted(np.ones((1, columns)), np.ones((40, columns)))
    assert_same(jitted(np.ones((1, columns)), np.ones((1, columns))), np.full((1, columns), 2.0))


def test_a_permuted_argument_is_a_transpose(rng):
    x = random_array(rng, (3, 20, 24)).transpose(2, 0, 1)
    kernel = check(doubled, x, exact=True).kernel(x)
    assert_same(kernel(x.transpose(1, 2, 0)), x * 2)


def test_dlpack_buffers_and_mapped_files(tmp_path):
    class Shared:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    X.tofile(tmp_path / "x")
    for x in (Shared(), array.array("f", X), memoryview(X), np.memmap(tmp_path / "x", "f4")):
        assert_same(doubled(x), X * 2)
        assert doubled.kernel(x) is doubled.kernel(X)


def test_rebinding_is_noticed(monkeypatch):
    config, table, offset = types.SimpleNamespace(shift=1), {"k": 1}, 0
    inner, bound = cl.jit(lambda x: scaled(x) + offset), functools.partial(lambda x: table["k"])
    f = cl.jit(lambda x: (inner(x).size * SCALE + config.shift, bound(x), offset))
    assert f(X) == (13, 1, 0)
    config.shift = 2
    assert f(X) == (14, 1, 0)
    table["k"] = 5
    assert f(X) == (14, 5, 0)
    offset = 7
    assert f(X) == (14, 5, 7)
    g = cl.jit(lambda x: inner(x))
    assert_same(g(X), X * 2 + 7)
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert_same(g(X), X * 3 + 7)


def test_methods_follow_their_objects():
    class Layer:
        gain = 1

        def __init__(self, w):
            self.w = w

        @property
        def weights(self):
            return self.w * self.gain

        @cl.jit
        def forward(self, x):
            return x * self.weights

    a, b = Layer(2), Layer(3)
    assert_same([a.forward(X), b.forward(X)], [X * 2, X * 3])
    a.w, Layer.gain = 1, 3
    b.w = 1
    b.gain = 2
    assert_same([a.forward(X), b.forward(X)], [X * 3, X * 2])
    assert a.forward.kernel(X) is a.forward.kernel(X + 1)


def test_a_kernel_takes_large_captured_arrays_and_holds_small_ones(rng):
    small, large = X.copy(), random_array(rng, (50, 6))
    kernel = cl.jit(lambda x: x * small + large).kernel(X)
    assert repr(kernel) == "<kernel lambda(x, large)>"
    assert_same(kernel(X, -large), X * small - large)


def test_endless_retracing_warns_once():
    f = cl.jit(lambda x, step: list(range(step)))
    with pytest.warns(RuntimeWarning, match="step keeps changing") as caught:
        assert [len(f(X, step)) for step in range(40)] == list(range(40))
    assert [warning.filename for warning in caught] == [__file__]


def test_isinstance_answers_as_in_numpy():
    def kinds(x, a, s):
        values = x, a, s, x.sum(), x[0], x[0, ...], a * 2, a > 0, np.exp(a), s.astype(int), x * s
        classes = np.ndarray, float, bool, np.floating, np.integer
        return [[np.isscalar(v), *(isinstance(v, c) for c in classes)] for v in values]

    check(kinds, X, 1.0, np.float32(2))


def test_writes_to_whole_arrays_of_its_own():
    def f(x):
        a = x * 2
        b, before, total = a, a.copy(), a.sum()
        first = total
        b += np.float64(0.1)
        b *= a[::-1]
        total += 1
        np.maximum(a, 9, out=a)
        return a, before, total, first

    check(f, X, exact=True)


def test_threads_share_one_trace(capsys):
    f = cl.jit(lambda x: print("traced") or doubled(x))
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(f, [X + n for n in range(8)])), [(X + n) * 2 for n in range(8)])
    assert capsys.readouterr().out == "traced\n"


def test_pickling():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_same(pickle.loads(pickle.dumps(cl.jit(np.negative)))(X), -X)


def test_fast_math_reaches_the_kernel():
    exact, fast = (cl.jit(lambda x: x / 3, fast_math=fast) for fast in (False, True))
    assert exact.kernel(X).source != fast.kernel(X).source
    assert_agrees(fast(X), X / 3)


def test_a_function_from_sympy():
    x, y = sympy.symbols("x y")
    pieces = sympy.Piecewise((x**2, x < 2), (sympy.sqrt(x) * y, True))
    formulas = [sympy.exp(-x) * sympy.sin(sympy.pi * y) / 3, pieces, sympy.Max(x, y, 1), abs(x - y)]
    check(sympy.lambdify((x, y), formulas, "numpy"), np.arange(6.0), 2.5)


def test_importing_stays_light():
    assert python("import sys; print({'scipy', 'sympy'} & set(sys.modules))") == "set()"


def test_an_object_whose_class_has_no_module_name():
    class Settings:
        __module__ = property(lambda self: "elsewhere")
        scale = 2

    settings = Settings()
    assert cl.jit(lambda x: x * settings.scale)(np.ones(2)).tolist() == [2, 2]

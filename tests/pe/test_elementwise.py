import itertools
import operator
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from tests.support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    RUNNABLE,
    assert_same,
    corners,
    like,
    long_except,
    random_array,
    run,
    steps_apart,
)

COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
BINARY = [
    *COMPARISONS,
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "mod",
    "maximum",
    "minimum",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "left_shift",
    "right_shift",
]
BINARY += ["fmod", "trunc_divide", "copysign", "logical_right_shift"]
BINARY += ["logical_and", "logical_or", "logical_xor"]
UNARY = ["negative", "abs", "bitwise_not", "sqrt", "floor", "ceil", "trunc", "round", "sign"]
UNARY += ["isnan", "isinf", "isfinite", "signbit", "logical_not", "clz", "popc"]


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def bit_count(count, x):
    if (x := np.asarray(x)).dtype.kind not in "iu":
        raise TypeError
    return np.vectorize(lambda n: count(int(n), 8 * x.itemsize), [x.dtype])(unsigned(x))


def trunc_divide(a, b):
    floored = np.floor_divide(a, b)
    if floored.dtype.kind == "f":
        return np.trunc(np.divide(a, b, dtype=floored.dtype))
    return floored + (np.fmod(a, b) != np.mod(a, b)).astype(floored.dtype)


def logical_right_shift(a, b):
    dtype = np.right_shift(a, b).dtype
    return np.asarray(unsigned(np.array(a, dtype)) >> unsigned(np.array(b, dtype))).view(dtype)


NOT_IN_NUMPY = {
    "clz": partial(bit_count, lambda n, bits: bits - n.bit_length()),
    "popc": partial(bit_count, lambda n, bits: n.bit_count()),
    "round": lambda x: np.rint(x) if np.asarray(x).dtype.kind == "f" else np.asarray(x),
    "trunc_divide": trunc_divide,
    "logical_right_shift": logical_right_shift,
}


def reference(name, *operands):
    """NumPy's result, or None where it has none."""
    try:
        result = (NOT_IN_NUMPY.get(name) or getattr(np, name))(*operands)
    except (TypeError, OverflowError):
        return None
    if name in ("maximum", "minimum"):  # of two zeros, the second
        result = np.where(np.equal(*operands), np.asarray(operands[1], result.dtype), result)
    return result


def all_pairs(a, b):
    return [grid.ravel() for grid in np.meshgrid(corners(a), corners(b))]


def check(cases, arrays, **options):
    """Each case is an emitter's name, and its operands as numbers of `arrays` or as (constant,)."""
    inputs, outputs, expected = like(*arrays), [], []
    for name, *picks in cases:
        wanted = reference(name, *(arrays[p] if isinstance(p, int) else p[0] for p in picks))
        operands = [inputs[p] if isinstance(p, int) else p[0] for p in picks]
        if wanted is None:
            with pytest.raises(cl.DTypeError):
                getattr(pe, name)(*operands)
        else:
            outputs.append(getattr(pe, name)(*operands))
            expected.append(wanted)
    plain = options.pop("plain", False)
    kernel = (
        cl.build(cl.Schedule(inputs, outputs), **options)
        if plain
        else cl.build(inputs, outputs, **options)
    )
    may_fall_back = any(array.dtype in ("int64", "uint64") for array in arrays + expected)
    assert may_fall_back or set(kernel.paths.values()) == {"scalar" if plain else "vector"}
    for got, wanted in zip(kernel(*arrays), expected, strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize("dtype", long_except(["int8", "uint32", "int64", *FLOATS], DTYPES))
@pytest.mark.parametrize("target", [*RUNNABLE, "scalar"], indirect=True)
def test_every_emitter_on_all_pairs_of_corner_values(dtype, target):
    arrays = [np.resize(a, max(len(a), 131)) for a in all_pairs(dtype, dtype)]
    cases = [(name, 0, 1) for name in BINARY] + [(name, 0) for name in UNARY]
    check(cases, arrays, **({"plain": True} if target == "scalar" else {"target": target}))


@pytest.mark.parametrize("left", DTYPES)
def test_promotion_between_dtypes(left):
    pairs = [all_pairs(left, right) for right in DTYPES]
    cases = [
        (name, 2 * n, 2 * n + 1) for n in range(len(pairs)) for name in ("add", "less", "equal")
    ]
    check(cases, [array for pair in pairs for array in pair])


@pytest.mark.parametrize("dtype", long_except(["uint8", "int32", "float32"], DTYPES))
def test_python_numbers_are_weak_and_numpy_scalars_are_not(dtype):
    constants = [0, 1, 3, 8, -1, -7, 300, 2**40, 2.5, True, np.float64(2), np.int16(5)]
    cases = [
        (name, 0, (c,))
        for name in ("multiply", "floor_divide", "mod", "right_shift", "greater")
        for c in constants
    ]
    cases += [("subtract", (c,), 0) for c in constants]
    check([case for case in cases if (case[0], dtype) != ("greater", "bool")], [corners(dtype)])


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source, target):
    values = corners(source)
    if source in FLOATS:
        edges = [
            sign * (2.0**bits + step)
            for bits in (7, 8, 15, 31, 32, 63, 64)
            for step in (-1, 0)
            for sign in (1, -1)
        ]
        values = np.concatenate([values, np.array(edges, source)])

    def converted(value, dtype):
        if source not in FLOATS or dtype not in INTEGERS:
            return value.astype(dtype)
        info = np.iinfo(dtype if np.dtype(dtype).itemsize >= 4 else "int32")
        whole = 0 if np.isnan(value) else int(max(info.min, min(float(value), info.max)))
        return np.array(whole, info.dtype).astype(dtype)

    results = run(lambda x: [x.astype(dtype) for dtype in DTYPES], values, target=target)
    for dtype, got in zip(DTYPES, results, strict=True):
        assert_same(got, np.array([converted(value, dtype) for value in values], dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, "int16", "uint16", "int32", "uint32"])
def test_division_of_any_bits(dtype, target, rng):
    a, b = rng.integers(0, 256, (2, 40_000 * 8), "uint8").view(dtype)
    if dtype in FLOATS:  # quotients of every size, and ones that are whole or nearly so
        b[::2] = a[::2] * 2 ** rng.uniform(-60, 2, len(a) // 2)
        a[::4] = b[::4] * np.round(2 ** rng.uniform(0, 30, len(a) // 4))
    else:
        b >>= rng.integers(0, 8 * b.itemsize, len(b), dtype)
    names = ["fmod", "trunc_divide", "floor_divide", "mod"]
    check([(name, 0, 1) for name in names], [a, b], target=target)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_division_by_constants(dtype, rng):
    info, a = np.iinfo(dtype), rng.integers(0, 256, 32_000, "uint8").view(dtype)
    a = np.concatenate([corners(dtype), a, a >> rng.integers(0, info.bits, len(a), dtype)])
    divisors = [1, 2, 7, 100, info.max // 3, info.max] + [-2, -7, info.min] * (info.min < 0)
    check([(name, 0, (b,)) for b in divisors for name in ("mod", "trunc_divide")], [a])


def test_int32_quotients_that_are_estimated_in_floats(target, rng):
    for divisor in 2**10 + 1, 1531, 1_000_003, 2**24 + 1, 2**30 - 1:
        last = 2**31 // divisor
        quotients = np.concatenate([rng.integers(-last, last, 500), last - np.arange(200)])
        near = quotients[:, None] * divisor + [-1, 0, 1, divisor // 2, divisor // 2 + 1]
        a = np.concatenate([corners("int32"), near.ravel(), -near.ravel()]).astype("int32")
        results = run(lambda x, b=divisor: list(divmod(x, b)), a, target=target)
        for got, expected in zip(results, divmod(a, divisor), strict=True):
            assert_same(got, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_beside_ties(dtype, target):
    whole = 2.0 ** np.finfo(dtype).nmant
    ties = np.array([0, 0.5, 1, 1.5, 2.5, whole / 2 + 0.5, whole - 0.5, whole, 2 * whole], dtype)
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    x = np.concatenate([x, -x])
    check([(name, 0) for name in ("floor", "ceil", "trunc", "round")], [x], target=target)
    away = np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x)
    assert_same(run(lambda x: pe.round(x, ties="Away"), x, target=target), away)
    with pytest.raises(cl.ArgumentError, match="round got ties='up'"):
        pe.round(1.5, ties="up")


def test_wide_integers_round_once_to_floats(target, rng):
    x = rng.integers(-(2**63), 2**63, 4000) >> rng.integers(0, 40, 4000)
    results = run(
        lambda a, b: [n.astype(t) for n in (a, b) for t in FLOATS], x, unsigned(x), target=target
    )
    expected = [n.astype(t) for n in (x, unsigned(x)) for t in FLOATS]
    for got, wanted in zip(results, expected, strict=True):
        assert_same(got, wanted)


def test_reinterpret():
    arrays = [np.resize(corners(dtype), 70) for dtype in DTYPES]
    inputs = like(*arrays)
    cases = [
        (n, t)
        for n, a in enumerate(arrays)
        for t in DTYPES[1:]
        if np.dtype(t).itemsize == a.itemsize
    ]
    results = cl.build(inputs, [pe.reinterpret(inputs[n], t) for n, t in cases])(*arrays)
    for got, (n, dtype) in zip(results, cases, strict=True):
        assert (got.dtype, got.tobytes()) == (dtype, arrays[n].tobytes())
    with pytest.raises(cl.DTypeError, match="reinterpret got float32 and int64"):
        pe.reinterpret(cl.placeholder(4), "int64")


def test_a_dtype_that_an_emitter_does_not_take():
    with pytest.raises(cl.DTypeError, match=r"popc does not take float32\. It takes integers"):
        pe.popc(cl.placeholder(4))


def test_integer_division_has_no_faults():
    a, b = np.int32([-7, 7, -(2**31), 5]), np.int32([3, -3, -1, 0])
    quotient, rest = run(lambda a, b: divmod(a, b), a, b)
    assert quotient.tolist() == [-3, -3, -(2**31), 0]
    assert rest.tolist() == [2, -2, 0, 0]


def test_shifts_past_the_width():
    x, counts = np.int32([5, -5]), [np.int32([32, 32]), np.int32([40, 40])]
    assert [r.tolist() for r in run(lambda x, a, b: [x << a, x >> b], x, *counts)] == [
        [0, 0],
        [0, -1],
    ]


def test_fusion_does_not_widen():
    assert run(lambda a: (a + a).astype("int32"), np.int8([90])).tolist() == [-76]


def test_powers():
    assert run(lambda x: x**21, np.int64([7])).tolist() == [558545864083284007]
    base, exponent = np.int32([3, -2, 1, -1, -1, 5, 0]), np.int32([40, 5, -3, -3, -4, -1, 0])
    assert run(operator.pow, base, exponent).tolist() == [3**40 % 2**32, -32, 1, -1, 1, 0, 1]
    x = corners("float32")
    square, root, inverse, other = run(lambda x: [x**2, x**0.5, x**-1, x**1.5], x)
    for got, expected in ((square, x * x), (root, np.sqrt(x)), (inverse, 1 / x)):
        assert_same(got, expected)
    assert steps_apart(other, np.power(x.astype("float64"), 1.5).astype("float32")).max() <= 2
    with pytest.raises(cl.DTypeError, match="negative power"):
        cl.placeholder(3, "int32") ** -1


def test_bools_are_logical_and_stored_as_0_or_1():
    a, b = np.uint8([0, 0, 7, 255] * 20).view(bool), np.uint8([0, 2, 0, 1] * 20).view(bool)
    nand, either = run(lambda a, b: [~(a * b), a + b], a, b)
    assert nand.view("uint8").tolist() == [1, 1, 1, 0] * 20
    assert either.view("uint8").tolist() == [0, 1, 1, 1] * 20


def test_no_identity_is_assumed_of_floats():
    assert run(lambda x: 1 / (x + 0), np.float32([-0.0])).tolist() == [np.inf]
    assert_same(
        run(lambda x: x * 0, np.float32([np.nan, np.inf, -2])), np.float32([np.nan, np.nan, -0.0])
    )


def test_products_are_never_contracted(target):
    def softmax(x):
        e = pe.exp(x * 0.7 - pe.reduce_max(x * 0.7))
        return e / pe.reduce_sum(e)

    assert run(softmax, np.float32([1.1e11, 3.3e11]), target=target).tolist() == [0, 1]


def test_constants_are_exact_in_the_c():
    constants = [
        np.inf,
        -np.inf,
        np.nan,
        5e-324,
        np.e,
        -0.0,
        np.float32(1e-45),
        np.float32(np.e),
        -(2**63),
        2**64 - 1,
    ]
    results = cl.build([], [cl.compute(9, lambda i, c=c: c) for c in constants])()
    for got, constant in zip(results, constants, strict=True):
        assert_same(got, np.full(9, constant))


@pytest.mark.parametrize(
    ("shape", "axis"), [((4, 5), 2), ((3, 4), 1), ((2,), 0), ((2, 1), 0), ((5,), -1), ((), 4)]
)
def test_axis_says_where_the_shorter_operand_starts(shape, axis, rng):
    x, y = random_array(rng, (2, 3, 4, 5)), random_array(rng, shape)
    aligned = y if axis == -1 else y.reshape(shape + (1,) * (4 - axis - len(shape)))
    first, second = run(lambda x, y: [pe.subtract(x, y, axis=axis), pe.less(y, x, axis=axis)], x, y)
    assert_same(first, x - aligned)
    assert_same(second, aligned < x)


def test_where_broadcasts_and_promotes(rng):
    c, x, y = (
        random_array(rng, (7, 1), "int8"),
        random_array(rng, 33, "uint8"),
        random_array(rng, (), "int8"),
    )
    mixed, weak = run(lambda c, x, y: [pe.where(c, x, y), pe.where(c > 0, x, 0.5)], c, x, y)
    assert_same(mixed, np.where(c, x, y))
    assert_same(weak, np.where(c > 0, x, 0.5))


BY_VALUE = [name for name in BINARY if name != "copysign"]  # the sign of a NaN is left open
expressions = st.recursive(
    st.integers(0, 2),
    lambda inner: (
        st.tuples(st.sampled_from(BY_VALUE), inner, inner | st.sampled_from([[2], [-3], [0.25]]))
        | st.tuples(st.sampled_from([name for name in UNARY if name != "signbit"]), inner)
        | st.tuples(st.just("where"), inner, inner, inner)
    ),
    max_leaves=7,
)


@pytest.mark.long
@settings(max_examples=40)
@given(
    st.lists(expressions, min_size=5, max_size=5),
    st.lists(st.sampled_from(DTYPES), min_size=3, max_size=3),
    st.integers(0, 80),
)
def test_random_expressions_agree_with_numpy(trees, dtypes, length):
    rng = np.random.default_rng(length)
    shapes = [(3, length), (length,), (3, 1)]
    arrays = [
        rng.choice(np.concatenate([corners(t), random_array(rng, 30, t)]), s)
        for t, s in zip(dtypes, shapes, strict=True)
    ]
    inputs = like(*arrays)

    def both(tree):
        """A tensor and an array. An operation that NumPy refuses gives its first operand."""
        if not isinstance(tree, tuple):
            return (tree[0],) * 2 if isinstance(tree, list) else (inputs[tree], arrays[tree])
        tensors, values = zip(*map(both, tree[1:]), strict=True)
        expected = reference(tree[0], *values)
        return (
            (tensors[0], values[0])
            if expected is None
            else (getattr(pe, tree[0])(*tensors), expected)
        )

    outputs, expected = zip(*map(both, trees), strict=True)
    for target in RUNNABLE:
        for got, wanted in zip(
            cl.build(inputs, outputs, target=target)(*arrays), expected, strict=True
        ):
            assert_same(got, wanted)


@pytest.mark.parametrize(
    ("a", "b"), list(itertools.product(["int64", "uint64", "uint8"], [-1, 2**63, 2**70]))
)
def test_integers_compare_by_their_true_values(a, b):
    x = corners(a)
    for name, got in zip(
        COMPARISONS,
        run(lambda x: [getattr(pe, each)(b, x) for each in COMPARISONS], x),
        strict=True,
    ):
        assert got.tolist() == [getattr(np, name)(b, int(value), dtype=object) for value in x]

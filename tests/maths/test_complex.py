import mpmath
import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.support import COMPLEX, DTYPES, assert_same, corners, like, run

each_type = pytest.mark.parametrize("dtype", COMPLEX)


def joined(real, imag, dtype):
    z = np.empty(np.shape(real), dtype)
    z.real, z.imag = real, imag
    return z


def scattered(rng, dtype, count):
    """Numbers from all over the range, with parts of like size and of unlike."""
    info = np.finfo(dtype)
    ends = [info.minexp - 20, info.minexp, -3, 0, info.maxexp // 2 - 1, info.maxexp - 1]
    exponent = np.where(
        rng.random(count) < 0.5, rng.choice(ends, count), rng.uniform(ends[0], ends[-1], count)
    )
    parts = rng.uniform(-2, 2, (2, count)) * 2.0 ** (
        exponent - rng.choice([0, 0, 0, 9, 70], (2, count))
    )
    return joined(*parts, dtype)


@each_type
def test_products_quotients_exp_and_abs_are_within_4_eps(dtype, target, rng):
    info, (z, w) = np.finfo(dtype), (scattered(rng, dtype, 700) for _ in range(2))
    reach = np.log(info.max) + 0.3
    real = np.where(rng.random(700) < 0.2, reach - rng.random(700), rng.uniform(-reach, reach, 700))
    u = joined(real, rng.standard_normal(700) * 10.0 ** rng.integers(-2, 9, 700), dtype)
    results = run(lambda z, w, u: [z * w, z / w, z**2, abs(z), pe.exp(u)], z, w, u, target=target)
    checked = 0
    with mpmath.workprec(120):
        for n, operands in enumerate(zip(z, w, u, strict=True)):
            a, b, c = (mpmath.mpc(complex(x)) for x in operands)
            for got, true in zip(
                results, [a * b, a / (b or mpmath.nan), a * a, abs(a), mpmath.exp(c)], strict=True
            ):
                if max(abs(true.real), abs(true.imag)) < 0.999 * float(info.max):
                    bound = 4 * float(info.eps) * max(abs(true), float(info.tiny))
                    assert abs(mpmath.mpc(complex(got[n])) - true) <= bound, operands
                    checked += 1
    assert checked > 2500


@each_type
def test_the_exact_operations_on_corner_values(dtype, target, rng):
    z, w = (joined(*rng.choice(corners(np.finfo(dtype).dtype), (2, 3001)), dtype) for _ in range(2))
    w[::5] = z[::5]

    def exact(xp, z, w):
        tests = [z == w, z != w, xp.isnan(z), xp.isinf(z), xp.isfinite(z), xp.logical_not(z)]
        return [
            z + w,
            z - w,
            -z,
            z.conj(),
            z.real,
            z.imag,
            xp.where(z.real > 0, z, w),
            z + 2j,
            *tests,
        ]

    results = run(lambda z, w: exact(pe, z, w), z, w, target=target)
    for got, expected in zip(results, exact(np, z, w), strict=True):
        assert_same(got, expected)


@each_type
def test_zeros_and_infinities(dtype):
    sizes = [0, 1, -2, np.inf, -np.inf, np.nan]
    z = joined(*(grid.ravel() for grid in np.meshgrid(sizes, sizes)), dtype)
    results = run(lambda z: [z[:, None] / z, z[:, None] * z, abs(z), pe.exp(z)], z)
    for got, expected in zip(
        results, [z[:, None] / z, z[:, None] * z, abs(z), np.exp(z)], strict=True
    ):
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(got), part(expected), 1e-6)


@each_type
def test_casts_and_promotion(dtype):
    z = np.resize(np.array([0, 1j, 2.5 - 1j, 100], dtype), 70)
    others = [*DTYPES, *COMPLEX]
    results = run(lambda z: [z.astype(t) for t in others] + [z.real.astype(dtype), z.real * 1j], z)
    expected = [(z if t in ("bool", *COMPLEX) else z.real).astype(t) for t in others]
    for got, wanted in zip(results, [*expected, z.real.astype(dtype), z.real * 1j], strict=True):
        assert_same(got, wanted)
    for other in others:
        assert (like(z)[0] * cl.placeholder(70, other)).dtype == np.result_type(dtype, other)


@pytest.mark.long
@each_type
def test_sums_and_matrix_products(dtype, rng):
    a, b = (joined(*rng.standard_normal((2, *shape)), dtype) for shape in [(37, 300), (300, 41)])

    def results(xp, a, b):
        return [xp[0](a), xp[0](a, 0), xp[1](a * a.conj(), 1), a @ b, a.real @ b, a @ b[:, 0]]

    got = run(lambda a, b: results((pe.reduce_sum, pe.reduce_mean), a, b), a, b)
    for result, expected in zip(got, results((np.sum, np.mean), a, b), strict=True):
        np.testing.assert_allclose(result, expected, atol=2000 * np.finfo(dtype).eps, strict=True)


def test_scalars_tables_and_bits():
    s, table = cl.placeholder((), "complex64"), pe.assign_value([1j, 2], "complex64")
    bits = pe.reinterpret(table, "uint64")
    outputs = [
        s * table,
        s + 1,
        bits,
        pe.reinterpret(bits, "complex64"),
        pe.pad(table, 1, constant_values=3j),
    ]
    z = np.complex64([1j, 2])
    expected = [z * 2j, np.complex64(1 + 2j), z.view("uint64"), z, np.pad(z, 1, constant_values=3j)]
    for got, wanted in zip(cl.build([s], outputs)(2j), expected, strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize(
    "operation",
    [
        lambda z: z < z,
        lambda z: z**3,
        lambda z: z // 2,
        lambda z: pe.maximum(z, 0),
        lambda z: pe.adds(z.real, 1j),
        lambda z: z.real > 1j,
        lambda z: pe.clip(z, 0, 1),
        lambda z: pe.arange(0, 3j),
        pe.floor,
        pe.sin,
        pe.reduce_max,
        pe.reduce_prod,
    ],
)
def test_what_complex_numbers_lack_is_refused(operation):
    with pytest.raises(cl.DTypeError, match="complex"):
        operation(cl.placeholder(3, "complex64"))


@pytest.mark.parametrize("product", [lambda a, b: a @ b, lambda a, b: np.tensordot(a, b, 1)])
def test_a_product_of_unfit_sizes_names_its_operands(product):
    f = cl.jit(product, dynamic={"a": [1], "b": [0]})
    with pytest.raises(cl.ShapeError, match=r"'a' of shape .* and 'b' of shape"):
        f(np.ones((3, 4), "complex64"), np.ones((5, 2), "complex64"))

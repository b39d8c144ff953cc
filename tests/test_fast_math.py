import numpy as np
import pytest

from cinnlite import pe
from cinnlite.target import TARGETS
from tests.support import assert_same, corners, run


@pytest.mark.parametrize("fast_math", [False, True])
def test_products_fuse_only_when_it_is_asked_for(fast_math, target, rng):
    a, b, c, d = rng.standard_normal((4, 99), "float32")
    got = run(
        lambda a, b, c, d: [a * b + c, c - a * d, b * d - c],
        a,
        b,
        c,
        d,
        target=target,
        fast_math=fast_math,
    )
    if fast_math and {"fma", "neon"} & set(TARGETS[target].features):
        a, b, c, d = (x.astype("float64") for x in (a, b, c, d))
    for result, expected in zip(got, [a * b + c, c - a * d, b * d - c], strict=True):
        assert_same(result, expected.astype("float32"))


def test_a_repeated_divisor_is_inverted(rng):
    x, y = rng.standard_normal((2, 9, 99), "float32")
    results = run(lambda x, y: [x / 3, x / y[:, :1], x / y], x, y, fast_math=True)
    for got, expected in zip(
        results, [x * (1 / np.float32(3)), x * (1 / y[:, :1]), x / y], strict=True
    ):
        assert_same(got, expected)


def test_nothing_else_changes():
    x = np.resize(corners("float32"), 99)

    def others(x):
        return [x + 0, x * 0, x - x, (x + 1e8) - 1e8, pe.isnan(x), pe.log(x), pe.sin(x), x // 3]

    for got, expected in zip(run(others, x, fast_math=True), run(others, x), strict=True):
        assert_same(got, expected)


def test_whole_quotients_stay_exact():
    def quotients(xp, a, d):
        return [
            *divmod(a, d),
            *divmod(a.astype("uint8"), d.astype("uint8")),
            xp.fmod(a * 1.0, d),
            a * 1.0 // d,
        ]

    a, d = np.arange(0, 49 * 99, 49, "int32"), np.int32(49)
    *results, truncated = run(
        lambda a, d: [*quotients(pe, a, d), pe.trunc_divide(a * 1.0, 49)], a, d, fast_math=True
    )
    for got, expected in zip(results, quotients(np, a, d), strict=True):
        assert_same(got, expected)
    assert_same(truncated, np.arange(99.0))

import numpy as np
import pytest

import cinnlite as cl
from benchmarks.operators import bias_gelu, blur, softmax
from cinnlite import pe
from tests.inspection import parallel_loops, scratch_bytes, site_of
from tests.support import EMITTERS, assert_same, like, random_array


def layer_norm(xp, x):
    d = x - xp.sum(x, axis=-1, keepdims=True) / 1000
    return d / (xp.sum(d * d, axis=-1, keepdims=True) / 1000 + 1e-5) ** 0.5


def thrice_blurred(xp, x):
    return blur(xp, blur(xp, xp.tanh(blur(xp, x))))


@pytest.mark.parametrize(
    "function", [softmax, layer_norm, blur, thrice_blurred, lambda xp, x: bias_gelu(xp, x, x[0])]
)
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_rows_and_stencils_keep_only_a_few_rows(function, is_symbolic, rng):
    values = random_array(rng, (700, 1500))
    x = cl.placeholder((cl.var("n"), cl.var("m")) if is_symbolic else values.shape)
    kernel = cl.build([x], function(EMITTERS, x))
    np.testing.assert_allclose(kernel(values), function(np, values), rtol=1e-5, atol=1e-6)
    assert scratch_bytes(kernel, n=700, m=1500) <= 40 * values[0].nbytes
    assert kernel.paths["out"] == "vector"
    assert site_of(kernel.schedule, "out").levels[0].mark.kind == "parallel"


def test_a_producer_is_inlined_once_but_not_recomputed_when_broadcast():
    x, b = cl.placeholder((500, 500)), cl.placeholder(500)
    kernel = cl.build([x, b], pe.exp(x, name="once") * pe.exp(b, name="reused"))
    assert set(kernel.paths) == {"reused", "out"}


def test_small_kernels_use_no_threads():
    x = cl.placeholder((8, 8))
    assert not parallel_loops(cl.build([x], pe.exp(x)))


@pytest.mark.parametrize("shape", [(300_001,), (3000, 101), (3, 100_003)])
def test_no_result_depends_on_the_number_of_threads(shape, rng):
    values = random_array(rng, shape)
    (x,) = like(values)
    kernel = cl.build([x], [pe.reduce_sum(pe.exp(x), axis) for axis in (None, 0, -1)])
    assert parallel_loops(kernel)
    try:
        results = [cl.set_num_threads(count) or kernel(values) for count in (1, 2, 7)]
    finally:
        cl.set_num_threads(None)
    for first, *others in zip(*results, strict=True):
        for other in others:
            assert_same(other, first)


def test_the_automatic_schedule_is_open_to_edits(rng):
    values = random_array(rng, (40, 300))
    (x,) = like(values)
    y = softmax(EMITTERS, x)
    s = cl.auto_schedule([x], y)
    assert cl.build(s).source == cl.build([x], y).source
    s[y].split(s[y].loops[0], 3)
    assert_same(cl.build(s)(values), cl.build([x], y)(values))


def squares(count):
    x = y = cl.placeholder(cl.var("n"), "int32")
    for _ in range(count):
        y = y * y + y
    return [x], y


def additions(count):
    x = y = cl.placeholder(cl.var("n"), "int32")
    for _ in range(count):
        y = y + x
    return [x], y


def many_inputs(count):
    inputs = [cl.placeholder(cl.var("n"), "int32") for _ in range(count)]
    return inputs, sum(inputs)


@pytest.mark.long
def test_long_and_wide_definitions_grow_linearly():
    values = squared = np.arange(37, dtype="int32")
    for _ in range(60):
        squared = squared * squared + squared
    for define, count, expected in [
        (squares, 60, squared),
        (additions, 5000, 5001 * values),
        (many_inputs, 500, 500 * values),
    ]:
        inputs, output = define(count)
        kernel = cl.build(inputs, output)
        assert_same(kernel(*[values] * len(inputs)), expected)
        assert len(kernel.source) < 12 * len(cl.build(*define(count // 10)).source)


def test_temporaries_share_their_memory(rng):
    values = random_array(rng, (64, 64))
    (x,) = like(values)
    y = x
    for _ in range(20):
        y = y.T + 1
    kernel = cl.build(cl.Schedule([x], y))
    np.testing.assert_allclose(kernel(values), values + 20, rtol=1e-5)
    assert scratch_bytes(kernel) <= 2 * values.nbytes

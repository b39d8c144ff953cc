"""`cl.gradient` of each emitter and reducer, against differences of the kernel itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.graph import Scatter, reduction_of
from cinnlite.ir.update import needs
from cinnlite.ir.walk import postorder
from tests.gradients.differences import differences, normal
from tests.support import mostly_long
from tests.tracing.writing import listed

UNARY = """abs acos asin asinh atan atanh cbrt ceil conj cos cosh erf exp exp2 expm1 floor gelu
identity imag log1p negative real relu round sigmoid sign silu sin sinh tan tanh trunc softmax
log_softmax sort transpose squeeze reduce_max reduce_mean reduce_min reduce_prod reduce_sum"""
BINARY = """add atan2 copysign divide floor_divide fmod hypot maximum minimum mod multiply remainder
subtract trunc_divide"""
CALLS = dict.fromkeys(UNARY.split(), "x") | dict.fromkeys(BINARY.split(), "x, v")
CALLS |= dict.fromkeys(["acosh", "log", "log10", "log2", "rsqrt", "sqrt"], "x + 2")
CALLS |= dict.fromkeys(["adds", "leaky_relu", "maxs", "mins", "muls"], "x, 0.3")
CALLS |= dict(
    line.split(": ")
    for line in listed("""
        attention: x, x * v, x * x, is_causal=True | avg_pool2d: image, 3, 2, 1, True, False
        batch_norm: x, v, v * v, v, v | broadcast_to: v, (2, 4) | cast: x, "complex128"
        clip: x, -0.5, v | concatenate: [x, x * x], 1 | elementwise_sum: [x, x * v, v]
        conv2d: image, filters, v, 2, 1, (1, 2), 2 | expand_dims: x, 1 | fft: x | pow: x + 2, v
        layer_norm: x, 4, v, v | matmul: x, v | max_pool2d: image, 3, 2, 1 | rms_norm: x, 4, v
        pad: x, (1, 2), "reflect" | reshape: x, (2, 6) | scatter_add: v, places, x[:, 0]
        solve: x[:, :3], x | take: x, places, 1 | tile: x, (2, 3) | top_k: x, 2
        where: x > 0, x, v | full_like: x, v[0] | full: (2,), v[0], "float64"
    """)
)
NO_GRADIENT = {
    "it gives bools or integers": """argsort bitwise_and bitwise_not bitwise_or bitwise_xor clz
        equal greater greater_equal invert isclose isfinite isinf isnan left_shift less less_equal
        logical_and logical_not logical_or logical_right_shift logical_xor not_equal popc reduce_all
        reduce_any right_shift shift_left shift_right signbit""",
    "it takes no tensor": "arange assign_value broadcast_shape",
    "it gives the bits of a float": "reinterpret",
}
SHAPES = {"x": (3, 4), "v": (4,), "image": (1, 2, 6, 5), "filters": (4, 1, 3, 2)}


def check(y, inputs, values):
    """With a random cotangent."""
    y = pe.real(y) + 2 * pe.imag(y) if y.dtype.kind == "c" else y
    forward, dy = cl.build(inputs, y), cl.placeholder(y.shape, y.dtype)
    weights = normal(*np.shape(forward(*values)), seed=1)
    slopes = cl.build([*inputs, dy], cl.gradient(y, inputs, cotangent=dy))(*values, weights)
    for number, got in enumerate(slopes):
        expected = differences(lambda *xs: np.sum(forward(*xs) * weights), values, number, 1e-5)
        np.testing.assert_allclose(got, expected, 1e-7, 1e-7, strict=True)


def test_each_emitter_has_a_rule_or_a_reason():
    assert sorted([*CALLS, *" ".join(NO_GRADIENT.values()).split()]) == sorted(pe.__all__)


@pytest.mark.parametrize("name", mostly_long(CALLS))
def test_emitters(name):
    used = {
        x: shape
        for x, shape in SHAPES.items()
        if x in compile(f"f({CALLS[name]})", "", "eval").co_names
    }
    inputs = {x: cl.placeholder(shape, "float64") for x, shape in used.items()}
    y = eval(
        f"pe.{name}({CALLS[name]})",
        {"pe": pe, "places": pe.assign_value([2, 0, 2], "int64"), **inputs},
    )
    values = [np.sin(3 * normal(*shape)) * 0.9 for shape in used.values()]
    check(y[0] if isinstance(y, tuple) else y, [*inputs.values()], values)


def test_reducers_and_scans_of_any_size():
    n, m = cl.var("n"), cl.var("m")
    x, k = cl.placeholder((n, m), "float64"), cl.reduce_axis(m)

    def both(state, item):
        return state[0] * item[0] + state[1], pe.sin(state[1] + item[1])

    for y in [
        cl.compute((n,), lambda i: cl.max(x[i, k] * x[0, k], k)),
        cl.compute((n,), lambda i: cl.prod(x[i, k], k)),
        cl.compute((n,), lambda i: cl.reduce(both, (1.0, 0.5), (x[i, k], x[0, k]), k)[0]),
        cl.compute((n,), lambda i: cl.sum(cl.select(k <= i, x[i, k] ** 2, 0), k)),
        cl.scan(lambda state, item: pe.tanh(state * item + 1), x[:, 0], x, 1),
        pe.reshape(x, (m, n)),
    ]:
        check(y, [x], [normal(3, 5)])


STEPS = st.tuples(*[st.integers(-3, 3)] * 3)


@pytest.mark.long
@settings(max_examples=40)
@given(STEPS, st.sampled_from(["{}", "{} // 2", "{} // 3 + k", "{} % 5", "pe.minimum({}, 33)"]))
def test_any_index(steps, form):
    x, k = cl.placeholder((70,), "float64"), cl.reduce_axis(4)
    index = eval("lambda i, j, k: " + form.format("({} * i + {} * j + {} * k + 30)".format(*steps)))
    check(cl.compute((5, 3), lambda i, j: cl.sum(x[index(i, j, k)] ** 2, k)), [x], [normal(70)])


def test_the_gradient_of_a_convolution_gathers():
    image = cl.placeholder((cl.var("n"), 2, 20, 20))
    filters = cl.placeholder((4, 2, 3, 3))
    y = pe.conv2d(image, filters, stride=2, padding=1)
    slopes = cl.gradient(pe.reduce_sum(y * y), [image, filters])
    folds = [reduction_of(x.body) for x in postorder([x._stage for x in slopes], needs)]
    assert any(folds) and not any(isinstance(fold, Scatter) for fold in folds)


def test_refusals():
    x, whole = cl.placeholder((3,)), cl.placeholder((3,), "int32")
    for y, by, message in [
        (x, x, "no real scalar"),
        (pe.reduce_sum(x * whole), whole, "takes floats"),
        (pe.reduce_sum(x), np.ones(3), "by tensors"),
        (pe.reduce_sum(pe.reinterpret(pe.reinterpret(x, "int32") + 1, "float32")), x, "no rule"),
    ]:
        with pytest.raises(cl.Error, match=rf"test_definitions\.py:\d+: .*{message}"):
            cl.gradient(y, by)

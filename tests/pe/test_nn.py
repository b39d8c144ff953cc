"""The layers of neural networks, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import cinnlite as cl
from cinnlite import pe
from tests.support import fenced, like, random_array


class Torch:
    attention = staticmethod(functional.scaled_dot_product_attention)

    def __getattr__(self, name):
        return getattr(functional, name)


def agree(layers, *arrays, kernel=None, tolerance=1e-5):
    """Check a list of results of `layers(pe, ...)` against those that PyTorch gives."""
    inputs = like(*arrays)
    kernel = kernel or cl.build(inputs, layers(pe, *inputs))
    exact = [torch.from_numpy(a if a.dtype == bool else a.astype("float64")) for a in arrays]
    for got, expected in zip(kernel(*map(fenced, arrays)), layers(Torch(), *exact), strict=True):
        assert (got.dtype, got.shape) == (arrays[0].dtype, expected.shape)
        np.testing.assert_allclose(got, expected.numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-6), ("f8", 1e-14), ("f2", 1e-3)])
def test_activations(dtype, tolerance):
    x = np.array([*np.linspace(-9, 9, 97), -120, 120, 0, np.nan], dtype)
    agree(
        lambda nn, x: [nn.relu(x), nn.gelu(x), nn.gelu(x, approximate="tanh"), nn.silu(x)],
        x,
        tolerance=tolerance,
    )


def test_softmaxes_serve_every_size(rng):
    def layers(nn, x):
        return [nn.softmax(x, -1), nn.softmax(x * 64, dim=0), nn.log_softmax(x * 64, 1)]

    x = cl.placeholder((cl.var("n"), cl.var("m")))
    kernel = cl.build([x], layers(pe, x))
    for shape in [(0, 3), (3, 0), (1, 1), (7, 45)]:
        agree(layers, random_array(rng, shape), kernel=kernel)
    agree(layers, np.float32([[1e11, 3e11], [-np.inf, 0], [np.nan, 1]]), kernel=kernel)


def test_normalizations(rng):
    agree(
        lambda nn, x, w, b, c: [
            nn.layer_norm(x, [19]),
            nn.layer_norm(x, (5, 19), w, b, eps=0.1),
            nn.rms_norm(x, (19,)),
            nn.rms_norm(x, [5, 19], weight=w, eps=0.5),
            nn.batch_norm(x, c[0], c[1] ** 2 + 1),
            nn.batch_norm(x[:, :, 0], c[0], c[1] ** 2, c[2], c[3], eps=0.25),
        ],
        *(random_array(rng, shape) for shape in [(3, 5, 19), (5, 19), (5, 19), (4, 5)]),
    )


def test_attention(rng):
    seen = rng.random((9, 21)) < 0.7
    seen[2] = False
    agree(
        lambda nn, q, k, v, added, seen: [
            nn.attention(q, k, v),
            nn.attention(q, k, v, is_causal=True, scale=0.5),
            nn.attention(q[0], k[0], v[0], attn_mask=seen),
            nn.attention(q, k[:, :1], v[:, :1], added),
        ],
        *(random_array(rng, s) for s in [(2, 3, 9, 8), (2, 3, 21, 8), (2, 3, 21, 5), (9, 21)]),
        seen,
    )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions(rng):
    agree(
        lambda nn, x, w, b: [
            nn.conv2d(x, w),
            nn.conv2d(x, w, b, stride=2, padding=1),
            nn.conv2d(x[0], w, padding="same", dilation=(2, 1)),
            nn.conv2d(x, w[:, :2], b, (1, 3), (0, 2), groups=2),
            nn.conv2d(x, w[:4, :1], padding="valid", groups=4),
        ],
        *(random_array(rng, shape) for shape in [(2, 4, 9, 21), (6, 4, 3, 2), 6]),
    )


def test_windows_over_images_of_any_size(rng):
    def layers(nn, x, w):
        return [
            nn.conv2d(x, w, padding=1, stride=(2, 1)),
            nn.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            nn.avg_pool2d(x, 2),
        ]

    x, w = cl.placeholder((cl.var("n"), 2, cl.var("h"), cl.var("w"))), cl.placeholder((3, 2, 3, 3))
    kernel, filters = cl.build([x, w], layers(pe, x, w)), random_array(rng, w.shape)
    for shape in [(1, 2, 2, 2), (0, 2, 4, 4), (2, 2, 7, 38)]:
        agree(layers, random_array(rng, shape), filters, kernel=kernel)
    with pytest.raises(cl.ShapeError, match=r"avg_pool2d got .* window of 2 by 2"):
        kernel(np.ones((1, 2, 1, 5), "float32"), filters)


pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@settings(max_examples=4)
@given(pairs, pairs, st.booleans(), st.booleans(), st.integers(7, 24))
def test_pools(size, stride, is_padded, ceil_mode, width):
    padding = [n // 2 * is_padded for n in size]
    agree(
        lambda nn, x: [
            nn.max_pool2d(x, size, stride, padding, (1, 2), ceil_mode),
            nn.avg_pool2d(x, size, stride, padding, ceil_mode),
            nn.avg_pool2d(x, size, stride, padding, ceil_mode, count_include_pad=False),
            nn.avg_pool2d(x, size, divisor_override=5),
        ],
        random_array(np.random.default_rng(width), (2, 8, width)),
    )


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x, w: pe.gelu(x, "fast"), "gelu got approximate='fast'"),
        (lambda x, w: pe.silu(x.astype("int32")), "silu got int32. It takes floats"),
        (lambda x, w: pe.softmax(x, 4), "softmax got axis 4"),
        (lambda x, w: pe.layer_norm(x, 7), r"layer_norm .* input. It takes the shape \(1, 4, 8, 7"),
        (lambda x, w: pe.rms_norm(x, 8, w), r"rms_norm .* weight. It takes the shape \(8,\)"),
        (lambda x, w: pe.batch_norm(x, w, w, training=True), "batch_norm got training=True"),
        (lambda x, w: pe.attention(x, w, w), "attention .* as its key"),
        (lambda x, w: pe.attention(x, x, x, dropout_p=0.1), "attention got a dropout_p"),
        (lambda x, w: pe.conv2d(x[0, 0], w), "conv2d .* 3 to 4 axes"),
        (lambda x, w: pe.conv2d(x, w[:, :3]), r"conv2d .* input. It takes the shape \(1, 3,"),
        (lambda x, w: pe.conv2d(x, w, groups=4), "conv2d got groups=4 for 6 filters"),
        (lambda x, w: pe.conv2d(x, w, stride=0), "conv2d got the stride 0"),
        (lambda x, w: pe.conv2d(x, w, stride=2, padding="same"), "conv2d got the padding 'same'"),
        (lambda x, w: pe.conv2d(x, w, dilation=4), "conv2d .* window of 9 by 9"),
        (lambda x, w: pe.max_pool2d(x, 2, padding=2), "max_pool2d got the padding 2"),
    ],
)
def test_bad_input(mistake, words):
    with pytest.raises(cl.Error, match=rf"test_nn.py:\d+: {words}"):
        mistake(cl.placeholder((1, 4, 8, 8)), cl.placeholder((6, 4, 3, 3)))

"""The layers of neural networks, with the arguments of `torch.nn.functional`.

Narrow floats are computed in float32 and rounded once, as in PyTorch.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, user_line
from cinnlite.lang import reducers
from cinnlite.lang.compute import as_tensor, compute
from cinnlite.lang.convert import MAX_RANK, as_axis, as_shape
from cinnlite.lang.tensor import Scalar, Tensor, Value
from cinnlite.pe import binary, functions
from cinnlite.pe.broadcast import elementwise
from cinnlite.pe.choice import cast, where
from cinnlite.pe.layers import finished, ranked, shaped, widened
from cinnlite.pe.listing import listed
from cinnlite.pe.making import arange
from cinnlite.pe.promotion import type_of
from cinnlite.pe.reduce import matmul, reduce_mean, reduce_sum
from cinnlite.pe.reshaping import expand_dims
from cinnlite.pe.slicing import transpose

__all__ = [
    "attention",
    "batch_norm",
    "gelu",
    "layer_norm",
    "log_softmax",
    "relu",
    "rms_norm",
    "silu",
    "softmax",
]

_MATRICES = range(2, MAX_RANK + 1)  # the ranks of a matrix, or of a stack of them


def relu(input: Value, *, name: str | None = None) -> Any:
    """`maximum(input, 0)`."""
    return elementwise("relu", lambda x: binary.maximum(x, 0), [input], name)


def gelu(input: Value, approximate: str = "none", *, name: str | None = None) -> Any:
    """`input` times the normal distribution function at it, or the form by "tanh" of that."""
    if approximate not in ("none", "tanh"):
        raise ArgumentError(
            f"{user_line()}: gelu got approximate={approximate!r}. It takes 'none' or 'tanh'."
        )

    def scalar(number: Any) -> Any:
        x = widened("gelu", number)
        if approximate == "tanh":
            odd = functions.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
        else:
            odd = functions.erf(x * math.sqrt(0.5))
        return _like(number, 0.5 * x * (1 + odd))

    return elementwise("gelu", scalar, [input], name)


def silu(input: Value, *, name: str | None = None) -> Any:
    """`input * sigmoid(input)`."""

    def scalar(number: Any) -> Any:
        x = widened("silu", number)
        return _like(number, x * functions.sigmoid(x))

    return elementwise("silu", scalar, [input], name)


def softmax(input: Tensor, dim: int = -1, *, name: str | None = None) -> Tensor:
    """`exp(input)`, scaled so that it sums to 1 along `dim`."""
    x = widened("softmax", input := as_tensor(input))
    powers = functions.exp(x - _greatest(x, as_axis(dim, x.ndim, "softmax")))
    return finished("softmax", name, powers / reduce_sum(powers, dim, keepdims=True), input)


def log_softmax(input: Tensor, dim: int = -1, *, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, with no underflow on the way."""
    x = widened("log_softmax", input := as_tensor(input))
    shifted = x - _greatest(x, as_axis(dim, x.ndim, "log_softmax"))
    total = reduce_sum(functions.exp(shifted), dim, keepdims=True)
    return finished("log_softmax", name, shifted - functions.log(total), input)


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    name: str | None = None,
) -> Tensor:
    """`input` with mean 0 and variance 1 over its last axes, times `weight`, plus `bias`."""
    x, axes = _normalizing("layer_norm", input := as_tensor(input), normalized_shape)
    x = x - reduce_mean(x, axes, keepdims=True)
    x = x * functions.rsqrt(reduce_mean(x * x, axes, keepdims=True) + eps)
    if weight is not None:
        x = x * shaped("layer_norm", "weight", weight, normalized_shape)
    if bias is not None:
        x = x + shaped("layer_norm", "bias", bias, normalized_shape)
    return finished("layer_norm", name, x, input)


def rms_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`input` with a mean square of 1 over its last axes, times `weight`."""
    x, axes = _normalizing("rms_norm", input := as_tensor(input), normalized_shape)
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    x = x * functions.rsqrt(reduce_mean(x * x, axes, keepdims=True) + eps)
    if weight is not None:
        x = x * shaped("rms_norm", "weight", weight, normalized_shape)
    return finished("rms_norm", name, x, input)


def batch_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    name: str | None = None,
) -> Tensor:
    """Each channel, along axis 1, normalized by the statistics given. For inference only."""
    x = widened("batch_norm", input := ranked("batch_norm", "input", input, _MATRICES))
    if training:
        raise ArgumentError(f"{user_line()}: batch_norm got training=True. It does inference only.")

    def per_channel(role: str, values: Tensor) -> Any:
        return expand_dims(shaped("batch_norm", role, values, x.shape[1]), range(1, x.ndim - 1))

    scale = functions.rsqrt(per_channel("running_var", running_var) + eps)
    scale = scale if weight is None else scale * per_channel("weight", weight)
    y = (x - per_channel("running_mean", running_mean)) * scale
    return finished("batch_norm", name, y if bias is None else y + per_channel("bias", bias), input)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`scaled_dot_product_attention`. A bool mask says what may be seen, and a float one is added.

    A query that may see nothing gives zeros.
    """
    if dropout_p or (is_causal and attn_mask is not None):
        raise ArgumentError(
            f"{user_line()}: attention got {'a dropout_p' if dropout_p else 'two masks'}. "
            "It takes no dropout, and attn_mask or is_causal but not both."
        )
    q, k, v = (
        widened("attention", ranked("attention", role, x, _MATRICES))
        for role, x in (("query", query), ("key", key), ("value", value))
    )
    k = shaped("attention", "key", k, (*k.shape[:-1], q.shape[-1]))
    v = shaped("attention", "value", v, (*v.shape[:-2], k.shape[-2], v.shape[-1]))
    factor = functions.rsqrt(cast(q.shape[-1], q.dtype)) if scale is None else scale
    scores = matmul(q, transpose(k, [*range(k.ndim - 2), -1, -2]), name="scores") * factor
    if is_causal:
        attn_mask = arange(k.shape[-2]) <= arange(q.shape[-2])[:, None]
    if attn_mask is not None:
        mask = as_tensor(attn_mask)
        is_bool = mask.dtype == bool
        scores = where(mask, scores, -math.inf) if is_bool else scores + widened("attention", mask)
    greatest = _greatest(scores, scores.ndim - 1)
    powers = functions.exp(scores - where(greatest == -math.inf, 0, greatest))
    total = reduce_sum(powers, -1, keepdims=True)
    return finished("attention", name, matmul(powers, v) / where(total == 0, 1, total), query)


def _like(number: Any, result: Scalar) -> Any:
    return result if isinstance(type_of(number), type) else cast(result, number.dtype)


def _greatest(x: Tensor, axis: int) -> Any:
    """The maximum along `axis`, which stays as 1. That of nothing is minus infinity."""
    k = reducers.reduce_axis(x.shape[axis])

    def body(*i: Any) -> Any:
        element = x[(*i[:axis], k, *i[axis + 1 :])]
        return reducers.reduce(
            lambda most, e: binary.maximum(e, most), -math.inf, element, k, commutative=True
        )

    return compute((*x.shape[:axis], 1, *x.shape[axis + 1 :]), body)


def _normalizing(what: str, x: Tensor, normalized_shape: Any) -> tuple[Any, range]:
    """`x`, which must end in `normalized_shape`, and the axes of that."""
    count = len(as_shape(normalized_shape))
    x = ranked(what, "input", x, range(count, MAX_RANK + 1))
    shape = (*x.shape[: x.ndim - count], *listed(normalized_shape))
    return shaped(what, "input", x, shape), range(x.ndim - count, x.ndim)

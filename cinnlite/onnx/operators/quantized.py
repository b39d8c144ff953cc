"""Quantizing and dequantizing, and products of the integers between."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from cinnlite.onnx.layouts import Rows
from cinnlite.onnx.operators.convolutions import convolved
from cinnlite.onnx.operators.elementwise import converted
from cinnlite.onnx.operators.products import product
from cinnlite.onnx.operators.windows import windows
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import along, dtype_of, is_known, sliced


def _spread(values: Any, x: Any, axis: int, block_size: int) -> Any:
    """One for the whole tensor, for each place along an axis or for each block, to broadcast."""
    if values.size == 1:
        return np.reshape(values, ())
    if not block_size:
        return along(values, axis, x.ndim)
    return sliced(np.repeat(values, block_size, axis), axis, slice(x.shape[axis]))


def _centred(x: Any, zero: Any) -> Any:
    return x.astype(np.int32) if zero is None else x.astype(np.int32) - zero.astype(np.int32)


def _rounded(x: Any, zero: Any, dtype: np.dtype[Any]) -> Any:
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    y = np.rint(x) if zero is None else np.rint(x) + zero.astype(np.float32)
    return np.clip(y, int(limits.min), int(limits.max)).astype(dtype)


@operator("QuantizeLinear")
def quantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    dtype = (
        zero.dtype
        if zero is not None
        else dtype_of(output_dtype)
        if output_dtype
        else np.dtype("u1")
    )
    own = (
        dtype_of(precision)
        if precision
        else scale.dtype
        if "float" in scale.dtype.name and scale.dtype.itemsize > 1
        else np.float32
    )
    y = (x.astype(own) / _spread(scale, x, axis, block_size).astype(own)).astype(np.float32)
    zero = None if zero is None else _spread(zero, x, axis, block_size)
    if "int" in dtype.name:
        return _rounded(y, zero, dtype)
    return converted(y if zero is None else y + zero.astype(np.float32), dtype, saturate)


@operator("DequantizeLinear")
def dequantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    y = x.astype(np.float32)
    y = y if zero is None else y - _spread(zero, x, axis, block_size).astype(np.float32)
    y = y * _spread(scale, x, axis, block_size).astype(np.float32)
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


def _rows(values: Any) -> Any:
    return values[:, None] if values is not None and values.ndim == 1 else values


@operator("MatMulInteger", Trait.PRODUCT)
def integer_product(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    a, b = _centred(a, _rows(a_zero) if a.ndim > 1 else a_zero), _centred(b, b_zero)
    if b.ndim != 2 or not _is_exact(b.T):
        return a @ b
    return product(a.astype(np.float32), b.astype(np.float32)).astype(np.int32)


def _is_exact(weights: Any) -> bool:
    """Whether float32, which is faster, holds every sum of bytes by one item of them."""
    if not is_known(weights) or not weights.size:
        return False
    return bool(255 * abs(weights).reshape(len(weights), -1).sum(1).max() <= 2**24)


@operator("QLinearMatMul", Trait.WIDE | Trait.PRODUCT)
def quantized_product(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    y = integer_product(a, b, a_zero, b_zero).astype(np.float32)
    return _rounded(y * (_rows(a_scale) * b_scale / _rows(scale)), _rows(zero), zero.dtype)


@operator("ConvInteger", Trait.CHANNELS_LAST | Trait.PRODUCT)
def integer_convolution(
    x: Any,
    w: Any,
    x_zero: Any = None,
    w_zero: Any = None,
    *,
    group: int,
    kernel_shape: Any = None,
    **how: Any,
) -> Any:
    w = _centred(w, None if w_zero is None else along(w_zero, 0, w.ndim))
    dtype = np.float32 if _is_exact(w) else np.int32
    rows = Rows(_centred(x, x_zero).astype(dtype), x.shape[:-1], 1)
    own = windows(rows.lead[1:], w.shape[2:], **how)
    return convolved(rows, w.astype(dtype), own, group, is_exact=True).whole.astype(np.int32)


@operator("QLinearConv", Trait.CHANNELS_LAST | Trait.PRODUCT)
def quantized_convolution(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    w: Any,
    w_scale: Any,
    w_zero: Any,
    scale: Any,
    zero: Any,
    bias: Any = None,
    **how: Any,
) -> Any:
    y = integer_convolution(x, w, x_zero, w_zero, **how)
    y = (y if bias is None else y + bias).astype(np.float32)
    return _rounded(y * (x_scale * w_scale / scale), zero, zero.dtype)

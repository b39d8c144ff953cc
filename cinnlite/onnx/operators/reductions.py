"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import along, listed, made, number, sliced


def limit(dtype: np.dtype[Any], is_greatest: bool) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if is_greatest else np.iinfo(dtype).min
    return is_greatest if dtype.kind == "b" else np.inf if is_greatest else -np.inf


def _log_of_sum(shifted: Any, axis: Any) -> Any:
    """Of the powers of values whose greatest is 0. Its power is kept out of the sum's rounding."""
    ties = (shifted == 0).sum(axis, shifted.dtype, keepdims=True) - 1  # each is 1, beside the first
    return np.log1p(np.where(shifted == 0, 0, np.exp(shifted)).sum(axis, keepdims=True) + ties)


def _log_sum_exp(x: Any, axis: Any, keepdims: bool) -> Any:
    x = x if x.dtype.kind == "f" else x.astype(float)
    top = np.max(x, axis, keepdims=True, initial=-np.inf)
    y = np.where(np.isfinite(top), top + _log_of_sum(x - top, axis), top)
    return y if keepdims else np.squeeze(y, axis)


_FOLDS: dict[str, Callable[..., Any]] = {
    "L1": lambda x, **how: np.sum(abs(x), **how),
    "L2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "LogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "LogSumExp": _log_sum_exp,
    "Max": lambda x, **how: np.max(x, initial=limit(x.dtype, False), **how),
    "Mean": np.mean,
    "Min": lambda x, **how: np.min(x, initial=limit(x.dtype, True), **how),
    "Prod": np.prod,
    "Sum": np.sum,
    "SumSquare": lambda x, **how: np.sum(x * x, **how),
}


def _reduce(
    fold: Any, x: Any, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Any:
    axes = listed(axes) or range(0 if noop_with_empty_axes else x.ndim)
    return fold(x, axis=(*axes,), keepdims=bool(keepdims)).astype(x.dtype)


def _position(find: Any, x: Any, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - _position(find, np.flip(x, axis), axis, keepdims)
    return find(x, axis, keepdims=bool(keepdims))


def _scan(ufunc: np.ufunc, x: Any, axis: Any, exclusive: int, reverse: int) -> Any:
    axis, order = number(axis), slice(None, None, -1 if reverse else 1)
    x = sliced(x, axis, order)
    if exclusive:
        first = np.full_like(sliced(x, axis, slice(1)), ufunc.identity)
        x = np.concatenate([first, sliced(x, axis, slice(-1))], axis)
    return sliced(ufunc.accumulate(x, axis, x.dtype), axis, order)


for _name, _fold in _FOLDS.items():
    operator(f"Reduce{_name}", Trait.WIDE)(partial(_reduce, _fold))
operator("ArgMax", Trait.WIDE)(partial(_position, np.argmax))
operator("ArgMin", Trait.WIDE)(partial(_position, np.argmin))
operator("CumSum", Trait.WIDE)(partial(_scan, np.add))
operator("CumProd", Trait.WIDE)(partial(_scan, np.multiply))


def _over_rows(function: Any, x: Any, axis: int, version: int) -> Any:
    """Before opset 13, the axes from `axis` on are one."""
    if any(type(n) is int and not n for n in x.shape):
        return x
    if version >= 13:
        return function(x, axis)
    return function(x.reshape(*x.shape[: range(x.ndim)[axis]], -1), -1).reshape(x.shape)


def _softmax(x: Any, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers * (1 / powers.sum(axis, keepdims=True))


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - _log_of_sum(shifted, axis)


def _hardmax(x: Any, axis: int) -> Any:
    places = along(made(np.arange, x.shape[axis]), axis, x.ndim)
    return (places == x.argmax(axis, keepdims=True)).astype(x.dtype)


for _name, _fold in {"Softmax": _softmax, "LogSoftmax": _log_softmax, "Hardmax": _hardmax}.items():
    operator(_name, Trait.WIDE)(partial(_over_rows, _fold))

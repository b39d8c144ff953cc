"""Normalizations and transforms."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import bounded, dtype_of, number, sliced

WIDE, IMAGE = Trait.WIDE, Trait.WIDE | Trait.CHANNELS_LAST


def _moments(x: Any, axes: Any) -> tuple[Any, Any]:
    mean = x.mean((*axes,), keepdims=True)
    return mean, np.square(x - mean).mean((*axes,), keepdims=True)


@operator("BatchNormalization", IMAGE)
def batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    epsilon: float,
    momentum: float,
    outputs: int,
    training_mode: int = 0,
) -> Any:
    running = []
    if training_mode or outputs > 1:
        own = [y.reshape(-1) for y in _moments(x, range(x.ndim - 1))]
        pairs = zip((mean, variance), own, strict=True)
        running = [(old * momentum + new * (1 - momentum)).astype(old.dtype) for old, new in pairs]
        (mean, variance), running = own, running + own
    factor = (scale / np.sqrt(variance + epsilon)).astype(x.dtype)
    return (x - mean.astype(x.dtype)) * factor + bias.astype(x.dtype), *running


@operator("InstanceNormalization", IMAGE)
def instance_norm(x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    mean, variance = _moments(x, range(1, x.ndim - 1))
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias


@operator("LayerNormalization")
def layer_norm(
    x: Any, scale: Any, bias: Any = None, *, axis: int, epsilon: float, stash_type: int
) -> Any:
    wide = x if x.dtype == float else x.astype(np.float32)
    mean, variance = _moments(wide, range(x.ndim)[axis:])
    factor, stash = 1 / np.sqrt(variance + epsilon), dtype_of(stash_type)
    y = ((wide - mean) * factor).astype(x.dtype) * scale
    return y if bias is None else y + bias, mean.astype(stash), factor.astype(stash)


@operator("LpNormalization", WIDE)
def lp_norm(x: Any, axis: int, p: int) -> Any:
    norm = (abs(x) ** p).sum(axis, keepdims=True) ** (1 / p)
    return np.where(norm == 0, 0, x / norm)


@operator("LRN", IMAGE)
def local_norm(x: Any, alpha: float, beta: float, bias: float, size: int) -> Any:
    bounded([*x.shape, size], x)
    squares = np.pad(x * x, [(0, 0)] * (x.ndim - 1) + [((size - 1) // 2, size // 2)])
    sums = np.lib.stride_tricks.sliding_window_view(squares, size, -1).sum(-1)
    return x / (bias + alpha / size * sums) ** beta


def _complex(x: Any) -> Any:
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


@operator("DFT", WIDE)
def fourier(x: Any, length: Any = None, axis: Any = None, *, inverse: int, onesided: int) -> Any:
    axis = range(x.ndim)[-2 if axis is None else number(axis)]
    length = None if length is None else bounded([number(length)])[0]
    if inverse and onesided:
        return np.fft.irfft(_complex(x), length, axis)[..., None]
    y = (np.fft.ifft if inverse else np.fft.fft)(_complex(x), length, axis)
    y = sliced(y, axis, slice(y.shape[axis] // 2 + 1)) if onesided else y
    return np.stack([y.real, y.imag], -1)


@operator("STFT", WIDE)
def short_time_fourier(
    x: Any, step: Any, window: Any = None, length: Any = None, *, onesided: int
) -> Any:
    length = len(window) if length is None else number(length)
    frames = np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, :: number(step)].swapaxes(
        2, 3
    )
    return fourier(
        frames if window is None else frames * window[:, None], inverse=0, onesided=onesided
    )

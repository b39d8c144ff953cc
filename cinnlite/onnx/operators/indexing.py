"""Gathers and scatters, and the operators whose shapes come from data."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import along, bounded, is_known, lifted, made, number, sliced

_FOLDS = {"add": np.add, "mean": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@operator("Gather")
def gather(x: Any, indices: Any, axis: int) -> Any:
    if is_known(indices) and not indices.ndim and type(x.shape[axis]) is int:
        return x[*[slice(None)] * range(x.ndim)[axis], number(indices), ...]
    bounded(
        [x.size // max(x.shape[axis], 1) * indices.size] if type(x.shape[axis]) is int else [],
        x,
        indices,
    )
    return np.take(lifted(x, indices), indices, axis)


def _places(indices: Any, axis: int) -> tuple[Any, ...]:
    """Of the element that each of `indices` stands for."""
    own = [along(made(np.arange, n), d, indices.ndim) for d, n in enumerate(indices.shape)]
    own[axis] = indices
    return (*own,)


@operator("GatherElements")
def gather_elements(x: Any, indices: Any, axis: int) -> Any:
    return lifted(x, indices)[_places(indices, axis)]


def _tuples(indices: Any, batch_dims: int = 0) -> tuple[Any, ...]:
    batch = [
        along(made(np.arange, indices.shape[d]), d, indices.ndim - 1) for d in range(batch_dims)
    ]
    return (*batch, *(indices[..., k] for k in range(indices.shape[-1])))


@operator("GatherND")
def gather_tuples(x: Any, indices: Any, batch_dims: int = 0) -> Any:
    bounded([*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]], x, indices)
    if not indices.shape[-1]:
        x = np.expand_dims(x, batch_dims)
        indices = np.zeros((*indices.shape[:-1], 1), int)
    return lifted(x, indices)[_tuples(indices, batch_dims)]


def _scattered(x: Any, places: Any, updates: Any, reduction: str) -> Any:
    y = lifted(x, *places, updates).copy()
    if reduction == "none":
        y[places] = updates
        return y
    _FOLDS[reduction].at(y, places, updates)
    if reduction == "mean":
        counts = np.ones_like(y)
        np.add.at(counts, places, 1)
        return y / counts if x.dtype.kind == "f" else y // counts
    return y


@operator("ScatterElements Scatter", Trait.WIDE)
def scatter_elements(x: Any, indices: Any, updates: Any, axis: int, reduction: str = "none") -> Any:
    return _scattered(x, _places(indices, axis), updates, reduction)


@operator("ScatterND", Trait.WIDE)
def scatter_tuples(x: Any, indices: Any, updates: Any, reduction: str = "none") -> Any:
    return _scattered(x, _tuples(indices), updates, reduction)


@operator("TensorScatter")
def update_cache(cache: Any, update: Any, starts: Any = None, *, axis: int, mode: str) -> Any:
    steps = made(np.arange, update.shape[axis]) + (0 if starts is None else starts[:, None])
    steps = steps % cache.shape[axis] if mode == "circular" else steps
    places = made(np.arange, cache.shape[0])[:, None], steps
    old, new = (np.moveaxis(x, axis, 1) for x in (cache, update))
    return np.moveaxis(_scattered(old, places, new, "none"), 1, axis)


@operator("OneHot")
def one_hot(indices: Any, depth: Any, values: Any, axis: int, version: int) -> Any:
    depth, at = int(number(depth)), np.expand_dims(indices.astype(np.int64), axis)
    bounded([depth]), bounded([*indices.shape, depth], indices, values)
    at = np.where(at < 0, at + depth, at) if version >= 11 else at
    return np.where(at == along(np.arange(depth), axis, at.ndim), values[1], values[0])


@operator("ReverseSequence")
def reverse_sequence(x: Any, lengths: Any, batch_axis: int, time_axis: int) -> Any:
    steps = along(made(np.arange, x.shape[time_axis]), time_axis, 2)
    lengths = along(lengths, batch_axis, 2)
    return lifted(x, lengths)[
        _places(np.where(steps < lengths, lengths - 1 - steps, steps), time_axis)
    ]


@operator("TopK", Trait.WIDE)
def top(x: Any, k: Any, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    """The first of equals comes first, and a NaN is greater than any number."""
    if not 0 <= number(k) <= x.shape[axis]:
        raise ValueError(f"k is {number(k)}, and the axis has {x.shape[axis]} elements")
    order = np.argsort(np.flip(x, axis) if largest else x, axis, kind="stable")
    order = x.shape[axis] - 1 - np.flip(order, axis) if largest else order
    order = sliced(order, axis, slice(number(k)))
    return np.take_along_axis(x, order, axis), order


@operator("NonZero")
def nonzero(x: Any) -> Any:
    return np.argwhere(x).T


@operator("Compress")
def compress(x: Any, condition: Any, axis: int | None = None) -> Any:
    return np.take(lifted(x, condition), np.flatnonzero(condition), axis)


@operator("Unique", Trait.WIDE)
def unique(x: Any, sorted: int, axis: int | None = None) -> Any:
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    if sorted:
        return values, first, inverse.ravel(), counts
    order = np.argsort(first)
    values = np.take(values, order, axis or 0)
    return values, first[order], np.argsort(order)[inverse.ravel()], counts[order]

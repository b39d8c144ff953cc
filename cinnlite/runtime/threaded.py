"""NumPy's routines on the kernels' own threads, for call backs. Each drops the GIL as it works."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from cinnlite.codegen._ffi import ffi
from cinnlite.codegen.replay import Plans
from cinnlite.runtime.arguments import Array
from cinnlite.runtime.libraries import runtime
from cinnlite.runtime.threads import get_num_threads

#: A part has at least so many elements, as handing over the GIL takes as long as sorting thousands.
SMALLEST = 2**14
#: A part is cut down to so many if it can be, so that its copies stay in the cache.
LARGEST = 2**17
#: LAPACK has threads of its own for a matrix with more elements.
SMALL_MATRIX = 64 * 64


def by_rows(*arrays: Array, function: Callable[..., Any], cost: int = 1, **keywords: Any) -> Any:
    """`function`, which takes each index of the first axis by itself, and gives arrays."""
    parts, made = _parts(arrays[0], cost), dict[int, Any]()
    if len(parts) < 2:
        return function(*arrays, **keywords)

    def task(n: int) -> None:
        made[-1] = result = function(*(x[parts[n]] for x in arrays), **keywords)
        for k, y in enumerate(result if isinstance(result, tuple) else [result]):
            if k not in made:
                made.setdefault(k, _plans().empty((len(arrays[0]), *y.shape[1:]), y.dtype))
            made[k][parts[n]] = y

    _in_threads(task, len(parts))
    kind = type(made.pop(-1))
    return made[0] if kind is np.ndarray else getattr(kind, "_make", kind)(made.values())


def by_matrices(function: Callable[..., Any], a: Array, /, *args: Any, **keywords: Any) -> Any:
    if a.shape[-2] * a.shape[-1] > SMALL_MATRIX:
        return function(a, *args, **keywords)
    return by_rows(a, function=lambda part: function(part, *args, **keywords), cost=16)


def sort(x: Array, kind: Any = None) -> Array:
    """Along the last axis. One long row is first cut at its quantiles, if ties may move."""
    out, count = _plans().empty(x.shape, x.dtype), min(get_num_threads(), x.size // SMALLEST)
    if x.size == x.shape[-1] and count > 1 and kind is None:
        out[...] = x
        pieces = [out.reshape(-1)]
        while 2 * len(pieces) <= count:
            _in_threads(lambda n: pieces[n].partition(len(pieces[n]) // 2), len(pieces))
            pieces[:] = [half for y in pieces for half in (y[: len(y) // 2], y[len(y) // 2 :])]
        _in_threads(lambda n: pieces[n].sort(), len(pieces))
        return out
    parts = _parts(x) if x.ndim > 1 else [slice(None)]

    def task(n: int) -> None:
        out[parts[n]] = x[parts[n]]
        out[parts[n]].sort(kind=kind)

    _in_threads(task, len(parts))
    return out


def at_ranks(x: Array, ranks: Array) -> Array:
    """`np.sort(x)[..., ranks]`. NumPy selects in vectors only if it is given one rank at a time."""
    wanted = sorted(set(ranks.tolist()))

    def of_rows(rows: Array) -> Array:
        (own := _plans().empty(rows.shape, rows.dtype))[...] = rows
        if rows.shape[-1] < 128 * len(wanted):
            own.sort()
        else:
            _select(own, wanted, 0)
        return own.take(ranks, -1)

    return by_rows(x, function=of_rows) if x.ndim > 1 else of_rows(x)


def _select(rows: Array, ranks: Sequence[int], start: int) -> None:
    """Put in place those of `ranks`, which count from `start` places before the rows."""
    if not ranks:
        return
    at = ranks[middle := (len(ranks) - 1) // 2] - start
    if not at and len(ranks) == 1:
        rows[..., 0] = np.fmin.reduce(rows, -1)
        return
    rows.partition(at)
    _select(rows[..., :at], ranks[:middle], start)
    _select(rows[..., at + 1 :], ranks[middle + 1 :], start + at + 1)


def _parts(x: Array, cost: int = 1) -> list[slice]:
    work, threads = x.size * cost, get_num_threads()
    count = min(work // SMALLEST, threads * (1 + work // (threads * LARGEST)), len(x)) or 1
    return [slice(*ends) for ends in pairwise(len(x) * n // count for n in range(count + 1))]


def _in_threads(task: Callable[[int], object], count: int) -> None:
    """Call `task` on each of `range(count)`. The first error in that order is raised."""
    if count == 1:
        task(0)
        return
    errors: dict[int, BaseException] = {}
    guarded = partial(_guarded, task, errors)
    runtime().cinnlite_in_threads(ffi.cast("void *", id(guarded)), count, get_num_threads())
    if interruption := _plans().raised.pop(threading.get_ident(), None):
        raise interruption
    if errors:
        raise errors[min(errors)]


@np.errstate(all="ignore")
def _guarded(task: Callable[[int], object], errors: dict[int, BaseException], number: int) -> None:
    try:
        if not errors or number < min(errors):
            task(number)
    except BaseException as error:
        errors[number] = error


@cache
def _plans() -> Plans:
    return Plans(runtime())

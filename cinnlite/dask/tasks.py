"""The tasks of a tile: they fetch its windows from the chunks around, and call its kernel."""

from __future__ import annotations

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, product
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from cinnlite import pickling
from cinnlite.dask.chunks import Edges
from cinnlite.dask.tiles import Tile
from cinnlite.driver import Compilation
from cinnlite.ir.graph import Stage
from cinnlite.ir.program import Program
from cinnlite.ir.text import show_all
from cinnlite.runtime import threads
from cinnlite.runtime.arguments import Array
from cinnlite.runtime.kernel import Kernel

Slices = tuple[Any, ...]

_compiling = threading.Lock()


def arrays_of(
    tile: Tile, like: Compilation, sources: Mapping[Stage, da.Array], checks: Sequence[da.Array]
) -> list[da.Array]:
    """An array for each value of each root, with an element for each chunk of a reduced axis.

    No chunk is computed until `checks` have been.
    """
    definition, rank = tile.definition(), len(tile.roots[0].axes)
    read = [sources[window.stage] for window in tile.windows]
    # As bytes, so that the scheduler does not compile it too.
    recipe = pickling.dumps(replace(like, program=Program.of(definition, several=True)))
    boxes = [[show_all(span) for span in window.box] for window in tile.windows]
    rounding = like.target.name, like.fast_math
    token = tokenize(definition.fingerprint, rounding, tile.grid, boxes, read, checks)
    name = f"{like.name}-{token}"
    chunks = [np.diff(edges).tolist() for edges in tile.grid]
    chunks[rank:] = [[1] * len(lengths) for lengths in chunks[rank:]]
    readers = [_Reader(array, f"{like.name}-edge-{token}-{n}") for n, array in enumerate(read)]
    passed = [TaskRef((check.name,)) for check in checks]
    layer: dict[Any, Task] = {}
    places = list(product(*(range(len(lengths)) for lengths in chunks)))
    for place in places:
        sizes, key = tile.sizes(place), (name, *place)
        shape = tuple(lengths[n] for lengths, n in zip(chunks, place, strict=True))
        windows = [r.window(w.at(sizes)) for r, w in zip(readers, tile.windows, strict=True)]
        layer[key] = Task(key, _call, recipe, shape, rank, *sizes.values(), *windows, *passed)
    for reader in readers:
        layer |= reader.tasks
    graph = HighLevelGraph.from_collections(name, layer, list[Any]([*read, *checks]))
    arrays = []
    for n, output in enumerate(definition.outputs):
        own, whole = name, graph
        if len(definition.outputs) > 1:
            own = f"{like.name}-result-{token}-{n}"
            getters = (Task((own, *at), getitem, TaskRef((name, *at)), n) for at in places)
            layers = {**graph.layers, own: {task.key: task for task in getters}}
            whole = HighLevelGraph(layers, {**graph.dependencies, own: {name}})
        meta = np.empty((0,) * len(chunks), output.dtypes[0].numpy)
        arrays.append(da.Array(whole, own, tuple(map(tuple, chunks)), meta=meta))
    return arrays


def edges_of(array: da.Array) -> list[Edges]:
    return [(0, *accumulate(map(int, lengths))) for lengths in array.chunks]


class _Reader:
    """Windows of an array. The small part of a chunk is cut out by a task, and travels alone."""

    def __init__(self, array: da.Array, name: str) -> None:
        self.array, self.name, self.edges = array, name, edges_of(array)
        self.tasks: dict[Any, Task] = {}
        self._keys: dict[Any, Any] = {}

    def window(self, box: Sequence[range]) -> Task:
        places, parts = [], []
        for crossing in product(*map(_crossed, self.edges, box)):
            place = tuple(n for n, _, _ in crossing)
            places.append(tuple(slice(r.start, r.stop) for _, _, r in crossing))
            parts.append(self._part(place, tuple(r for _, r, _ in crossing)))
        shape, dtype = tuple(map(len, box)), self.array.dtype.newbyteorder("=")
        return Task(None, _joined, shape, dtype, tuple(places), *parts)

    def _part(self, place: tuple[int, ...], box: tuple[range, ...]) -> Task | TaskRef:
        chunk, slices = (
            TaskRef((self.array.name, *place)),
            tuple(slice(r.start, r.stop) for r in box),
        )
        size = math.prod(lengths[n] for lengths, n in zip(self.array.chunks, place, strict=True))
        if 2 * math.prod(map(len, box)) > size:
            return Task(None, _view, chunk, slices)
        key = self._keys.setdefault((place, box), (self.name, len(self._keys)))
        self.tasks[key] = Task(key, _copy, chunk, slices)
        return TaskRef(key)


def _crossed(edges: Edges, span: range) -> list[tuple[int, range, range]]:
    """Each chunk that `span` meets: its number, and what they share, from the start of each."""
    first, stop = max(bisect_right(edges, span.start) - 1, 0), bisect_left(edges, span.stop)
    shared = {
        n: (max(span.start, edges[n]), min(span.stop, edges[n + 1]))
        for n in range(first, min(stop, len(edges) - 1))
    }
    return [
        (n, range(low - edges[n], high - edges[n]), range(low - span.start, high - span.start))
        for n, (low, high) in shared.items()
        if low < high
    ]


# The rest runs on the workers.


def _view(chunk: Any, slices: Slices) -> Array:
    return np.asarray(chunk)[(*slices, ...)]


def _copy(chunk: Any, slices: Slices) -> Array:
    return _view(chunk, slices).copy()


def _joined(shape: tuple[int, ...], dtype: Any, places: Sequence[Slices], *parts: Array) -> Array:
    if len(parts) == 1 and parts[0].shape == shape:
        return parts[0]
    window = np.zeros(shape, dtype)
    for place, part in zip(places, parts, strict=True):
        window[place] = part
    return window


def _call(recipe: bytes, shape: tuple[int, ...], rank: int, *arguments: Any) -> Any:
    with _compiling:
        kernel = _kernel(recipe)
    # A kernel's own results would keep memory back from Dask, for later ones.
    results = [np.empty(shape, dtype) for dtype in kernel._signature.output_dtypes]
    count = len(kernel._program.interface.arguments)
    with threads.serially():  # a task has one core
        kernel(*arguments[:count], out=tuple(array.reshape(shape[:rank]) for array in results))
    values = tuple(array if shape else array[()] for array in results)
    return values if len(values) > 1 else values[0]


@lru_cache(maxsize=64)
def _kernel(recipe: bytes) -> Kernel:
    return Kernel(pickling.loads(recipe))

"""A call back as the kernel makes it: the library's function, and a check of what that gives.

The kernel was built for one *outline* of the result, and for some of its lengths.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import DTypeError, Misprediction, OutOfMemoryError
from cinnlite.ir.index import Measured, Poly
from cinnlite.ir.routine import Strided
from cinnlite.lang.convert import as_dtype
from cinnlite.tracing.state.proxy import leaves, mapped
from cinnlite.tracing.state.values import has_contents, identity, is_named_tuple

#: A longer list stays an object.
MAX_ITEMS = 256

Shape = tuple[int, ...]


class Hole(NamedTuple):
    """Where the input of that number goes among the arguments, as a value of the class `kind`."""

    number: int
    kind: type
    is_copied: bool = False


class Held(NamedTuple):
    """An object that an earlier call back has given."""

    call: int
    leaf: int


class Leaf(NamedTuple):
    """An array or a number, or with no `dtype` None or another object."""

    kind: type
    dtype: np.dtype[Any] | None = None
    ndim: int = 0
    is_view: bool = False  # of an operand


class Branching(NamedTuple):
    """A tuple, a list, or a dict with those `keys`."""

    kind: Any
    parts: tuple[Outline, ...]
    keys: tuple[Hashable, ...] = ()


Outline = Leaf | Branching


class Lesson(NamedTuple):
    """What a call back has really given."""

    outline: Outline
    shapes: list[Shape]
    wrong: list[tuple[int, int]]  # each leaf and axis whose length was mispredicted


def outline_of(value: Any, operands: Sequence[Any], found: list[Any]) -> Outline:
    """It adds what is at the leaves to `found`."""
    kind = type(value)
    if kind is np.ndarray and (dtype := _supported(value.dtype)) is not None:
        found.append(value)
        for x in operands:
            if value is x or (
                value.base is not None and type(x) is np.ndarray and np.may_share_memory(value, x)
            ):
                return Leaf(kind, dtype, value.ndim, is_view=True)
        return Leaf(kind, dtype, value.ndim)
    if (kind in (tuple, list, dict) or is_named_tuple(kind)) and len(value) <= MAX_ITEMS:
        items, keys = (value.values(), tuple(value)) if kind is dict else (value, ())
        return Branching(kind, tuple([outline_of(x, operands, found) for x in items]), keys)
    found.append(value)
    if isinstance(value, np.generic) or kind in (bool, int, float, complex):
        return Leaf(kind, _supported(np.result_type(kind)))
    return Leaf(kind)


def shapes_of(found: Sequence[Any]) -> list[Shape]:
    return [
        x.shape if type(x) is np.ndarray and _supported(x.dtype) is not None else () for x in found
    ]


def leaves_of(outline: Outline) -> Iterator[Leaf]:
    if isinstance(outline, Leaf):
        yield outline
    else:
        for part in outline.parts:
            yield from leaves_of(part)


def rebuilt(outline: Outline, values: Iterator[Any]) -> Any:
    """The value that has `values` at its leaves."""
    if isinstance(outline, Leaf):
        return next(values)
    items = [rebuilt(part, values) for part in outline.parts]
    if outline.kind is dict:
        return dict(zip(outline.keys, items, strict=True))
    return getattr(outline.kind, "_make", outline.kind)(items)


class Invocation(NamedTuple):
    """A function and its arguments, any of which may be a `Hole` or `Held`."""

    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]

    def filled(self, inputs: Sequence[Any], objects: Mapping[Any, Any]) -> tuple[Any, list[Any]]:
        """Its parts, and the values that have gone into the holes."""
        given: list[Any] = []

        def fill(item: Any) -> Any:
            if type(item) is not Hole:
                return objects[item] if type(item) is Held else item
            value = inputs[item.number]
            if item.kind is np.ndarray:
                value = np.array(value) if item.is_copied else value
            elif item.kind is not object:
                value = item.kind(value[()])
            given.append(value)
            return value

        function = fill(self.function)
        args = [fill(x) if type(x) is Hole else mapped(fill, x) for x in self.args]
        return (function, args, self.kwargs and mapped(fill, self.kwargs)), given

    @property
    def key(self) -> str:
        def constant(x: Any) -> Any:
            if type(x) is np.ndarray:
                return x.dtype, x.shape, hash(x.tobytes())
            return x if type(x) in (Hole, Held) else identity(x)

        return ascii(mapped(constant, (*self,)))


@dataclass(eq=False)
class Callback:
    """`shapes` has one for each leaf. The `lengths` in them come from data, as further outputs."""

    invocation: Invocation
    inputs: Sequence[Strided]
    outline: Outline | None  # which is None until a call shows it
    shapes: Sequence[tuple[Poly, ...]]
    lengths: Sequence[Measured]
    number: int  # among the call backs of its trace
    site: Hashable
    title: str  # with the user's line

    @cached_property
    def key(self) -> str:
        views = [[list(map(str, polys)) for polys in x] for x in self.inputs]
        shapes = [[n.constant for n in shape] for shape in self.shapes]
        return ascii((self.invocation.key, views, self.outline, shapes, self.site))

    def __call__(
        self, inputs: Sequence[Any], sizes: Mapping[Poly, int], objects: dict[Any, Any]
    ) -> Sequence[Any]:
        (function, args, kwargs), given = self.invocation.filled(inputs, objects)
        found: list[Any] = []
        outline = outline_of(function(*args, **kwargs), given, found)
        for at, hole in self._copies:
            if not has_contents(given[at], inputs[hole.number]):
                raise Misprediction(f"{self.title} has written to its argument.", self.title)
        shapes = shapes_of(found)
        is_open = outline == self.outline and shapes != self._fixed_shapes
        lengths, wrong = self._lengths(shapes, sizes) if is_open else ([], [])
        if wrong or outline != self.outline:
            raise Misprediction(
                f"{self.title} has given a result of another shape or dtype than this kernel is "
                "for. Call the jitted function, which has a kernel for each.",
                self.site,
                Lesson(outline, shapes, wrong),
            )
        outputs: list[Any] = []
        for n, (leaf, value) in enumerate(zip(self._leaves, found, strict=True)):
            if leaf.dtype is None:
                objects[Held(self.number, n)] = value
                continue
            array = np.asarray(value, leaf.dtype, order="C")
            is_shared = leaf.is_view
            for other in outputs:
                is_shared |= np.may_share_memory(array, other)
            outputs.append(array if array.flags.carray and not is_shared else array.copy())
        return [*outputs, *map(np.array, lengths)]

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return list(leaves_of(self.outline)) if self.outline else []

    @property
    def has_objects(self) -> bool:
        return any(x.dtype is None and x.kind is not type(None) for x in self._leaves)

    @property
    def takes_objects(self) -> bool:
        return any(type(x) is Held for x in leaves((*self.invocation,)))

    @cached_property
    def _copies(self) -> list[tuple[int, Hole]]:
        holes = enumerate(holes_in(self.invocation))
        return [(at, x) for at, x in holes if x.is_copied and x.kind is np.ndarray]

    @cached_property
    def _fixed_shapes(self) -> list[Any]:
        return [tuple(n.constant for n in shape) for shape in self.shapes]

    def _lengths(self, shapes: Sequence[Shape], sizes: Mapping[Poly, int]) -> Any:
        """Those from data, and each leaf and axis that is not as expected."""
        found, wrong = dict[Any, int](), []
        for leaf, expected in enumerate(self.shapes):
            for d, (n, extent) in enumerate(zip(shapes[leaf], expected, strict=True)):
                if not extent.args:
                    known = extent.offset
                else:
                    known = sizes[extent] if extent in sizes else found.setdefault(extent.atom, n)
                if n != known:
                    wrong.append((leaf, d))
        for length in self.lengths:
            if found[length] >= (limit := length.trips.offset):
                raise OutOfMemoryError(
                    f"{self.title}: an axis whose length data decides has fewer than {limit:,} "
                    "elements here."
                )
        return [found[length] for length in self.lengths], wrong


def holes_in(invocation: Invocation) -> list[Hole]:
    return [x for x in leaves((*invocation,)) if type(x) is Hole]


def with_holes(invocation: Invocation, change: Callable[[Hole], Hole]) -> Invocation:
    return Invocation(*mapped(lambda x: change(x) if type(x) is Hole else x, (*invocation,)))


@cache
def _supported(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    try:
        return as_dtype(dtype).numpy
    except DTypeError:
        return None

"""Which slot holds each value. Where the temporaries lie is left to the storage pass.

What a loop carries is written in place, or goes round a ring, so that nothing is copied:

    for t in range(n):                   ring[(2 * t + 0) % 3] is new,
        old, u = u, new(u, old)          ring[(2 * t + 1) % 3] is u, and the next is old
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cinnlite.ir.control import Result
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Const
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import ONE, Poly, greatest, is_unbounded, maximum, poly, product
from cinnlite.ir.program import Operand, Region, Slot
from cinnlite.ir.table import Table
from cinnlite.ir.update import Entry, Exit, origin
from cinnlite.programs.graph import Graph
from cinnlite.programs.segments import Place

_ALIGNMENT = 64  # bytes, of each array in a ring


class Slots:
    def __init__(
        self, graph: Graph, parameters: Mapping[Stage, Slot], operands: Iterable[Place | Const]
    ) -> None:
        self._origins = graph.origins
        self._labels = {x.entry.initial: x.label for x in graph.exits}
        self._labels |= {x.output: x.label for x in graph.stages if isinstance(x, Result)}
        self._homes: dict[object, Operand] = {
            self._value(stage): Operand(slot) for stage, slot in parameters.items()
        }
        self._add_rings([x for x in graph.exits if not x.is_in_place])
        values = (x if isinstance(x, Const) else x.stage for x in operands)
        self._add_tables([x for x in dict.fromkeys(values) if isinstance(x, Const | Table)])

    def operand(self, place: Place | Const) -> Operand:
        if isinstance(place, Const):
            return self._homes[place]
        stage, part = value = self._value(place.stage, place.part)
        own = place.stage.label or stage.label or self._labels.get(stage)
        label = own or stage.name
        if value not in self._homes:
            slot = Slot(label, stage.dtypes[part], _size(stage), is_named=bool(own))
            self._homes[value] = Operand(slot)
        slot, start, _ = self._homes[value]
        return Operand(slot, start + place.offset, Region(label, stage.shape, place.offset))

    def _value(self, stage: Stage, part: int = 0) -> tuple[Stage, int]:
        return self._origins.get(stage, stage), part

    def _add_tables(self, constants: Sequence[Const | Table]) -> None:
        """Those of each dtype lie end to end."""
        by_dtype: defaultdict[DType, list[Const | Table]] = defaultdict(list)
        for x in constants:
            by_dtype[x.dtype if isinstance(x, Const) else x.dtypes[0]].append(x)
        for dtype, members in by_dtype.items():
            data, start = b"".join(x.data for x in members), 0
            slot = Slot("table", dtype, poly(len(data) // dtype.bytes), "table", data)
            for x in members:
                self._homes[x if isinstance(x, Const) else (x, 0)] = Operand(slot, poly(start))
                start += len(x.data) // dtype.bytes

    def _add_rings(self, exits: Sequence[Exit]) -> None:
        following: dict[Stage, Entry] = {origin(x.final): x.entry for x in exits}
        for first in sorted(following, key=lambda stage: isinstance(stage, Entry)):
            ring = [first]
            while (entry := following.pop(ring[-1], None)) and entry is not first:
                ring.append(entry)
            if isinstance(last := ring[-1], Entry) and ring[1:]:
                self._add_ring(ring, last.loop.counter.trips, poly(last.loop.counter))

    def _add_ring(self, ring: Sequence[Stage], trips: Poly, trip: Poly) -> None:
        """Each stage's memory is the next one's on the next trip."""
        dtype, size, count = ring[0].dtypes[0], _size(ring[0]), len(ring)
        line = _ALIGNMENT // dtype.bytes
        size = size if size is ONE else size.ceildiv(line) * line
        slot = Slot(ring[1].label or ring[1].name, dtype, size * count)
        for n, stage in enumerate(ring):
            times = {stage: trip}
            if isinstance(stage, Entry):
                times |= {stage.initial: poly(0), stage.loop.exits[stage]: trips}
            for holder, time in times.items():
                self._homes[holder, 0] = Operand(slot, (time * (count - 1) + n) % count * size)


def _size(stage: Stage) -> Poly:
    """The most that it can be. If data could make that huge, it is what it is at the time."""
    most = product(maximum(greatest(extent), 0) for extent in stage.shape)
    return product(stage.shape) if is_unbounded(product(stage.shape)) else most

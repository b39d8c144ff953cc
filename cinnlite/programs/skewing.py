"""Skewing: finds the steps that can take turns on strips of rows, while those are in the cache.

Each row of a step has a *position*, so that rows which touch the same memory lie near each other. A
step then needs no more than to stay a few positions behind those before it: its *lag*. That serves
the trips of a stencil's loop, and a run of writes. `schedules/waves.py` makes the loops.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cinnlite.ir.definition import Definition
from cinnlite.ir.index import ENDLESS, ONE, LoopIndex, poly
from cinnlite.ir.program import (
    Block,
    If,
    Loop,
    Program,
    Scope,
    Skew,
    Slot,
    Statement,
    Step,
    Strip,
    mapped,
    steps,
)
from cinnlite.programs.strips import Reach, is_plain, rows_of, span, strip_indices, strip_of

#: The bytes from which a loop is skewed, and a run of steps, which gains only on the last cache.
LEAST_FOR_LOOP, LEAST_FOR_RUN = 2**19, 2**22
LEAST_TRIPS = 4
#: A trip may fall behind by no more than this share of the positions.
MOST_LAG = 1 / 24
#: The bytes of all arrays in a strip, and its rows for each one that a step computes twice.
STRIP_BYTES, ROWS_PER_HALO = 2**15, 8
MAX_STEPS = 64


class _Access(NamedTuple):
    """The rows of `slot` that the first row of a step touches."""

    slot: Slot
    low: int
    high: int
    is_write: bool


def skew(program: Program) -> Program:
    skewer = _Skewer(program.definitions)
    body = tuple(skewer.block(program.body))
    if len(skewer.definitions) == len(program.definitions):
        return program
    used = sorted({step.definition for step in steps(body)})
    definitions = tuple(skewer.definitions[number] for number in used)

    def renumbered(old: Statement) -> Statement:
        return old._replace(definition=used.index(old.definition)) if isinstance(old, Step) else old

    return replace(program, definitions=definitions, body=mapped(renumbered, body))


class _Skewer:
    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.definitions = list(definitions)
        self._is_plain = cache(lambda number: is_plain(definitions[number]))
        self._rows = cache(lambda number: rows_of(definitions[number]))
        self._strips: dict[tuple[int, int], int] = {}

    def block(self, body: Block) -> Iterator[Statement]:
        run: list[Step] = []
        for statement in (*body, None):
            if isinstance(statement, Step) and self._joins(run, statement):
                run.append(statement)
                continue
            if _has_reuse(run) and (plan := self._plan(run, LEAST_FOR_RUN)):
                yield self._skewed(Loop(LoopIndex.over("once", ONE), (*run,), run[0].line), plan)
            else:
                yield from run
            run = [statement] if isinstance(statement, Step) else []
            if statement is not None and not isinstance(statement, Step):
                yield self._nest(statement)

    def _joins(self, run: list[Step], step: Step) -> bool:
        """Whether it has large arrays, and they can still be skewed with it."""
        is_large = _bytes([x.slot for x in step.operands]) >= LEAST_FOR_RUN // 4
        return bool(run) and is_large and bool(self._plan([*run, step], 0))

    def _nest(self, nest: Statement) -> Statement:
        if isinstance(nest, Loop) and (own := [x for x in nest.body if isinstance(x, Step)]):
            trips = nest.counter.trips
            is_long = trips is not ENDLESS and (
                trips.constant is None or trips.offset >= LEAST_TRIPS
            )
            if is_long and len(own) == len(nest.body) and (plan := self._plan(own, LEAST_FOR_LOOP)):
                return self._skewed(nest, plan)
        if isinstance(nest, If):
            nest = nest._replace(otherwise=tuple(self.block(nest.otherwise)))
        if isinstance(nest, If | Loop | Scope):
            return nest._replace(body=tuple(self.block(nest.body)))
        return nest

    def _plan(self, body: Sequence[Step], least: int) -> Skew | None:
        """Its strips have no indices yet."""
        size = _bytes([x.slot for step in body for x in step.operands])
        if size < least or len(body) > MAX_STEPS or (found := self._accesses(body)) is None:
            return None
        counts, accesses = zip(*found, strict=True)
        places = _places(accesses)
        lags, slope = _lags(accesses, places)
        extent = max(place + count for place, count in zip(places, counts, strict=True))
        if max(slope, *lags) > extent * MOST_LAG or 2 * max(counts) < extent:
            return None
        own = filter(None, (self._rows(step.definition) for step in body))
        halo = max(
            (after - before for rows in own for before, after in rows.halos.values()), default=0
        )
        height = max(STRIP_BYTES * extent // size, ROWS_PER_HALO * halo, 1)
        height -= height % 64 * (height > 64)
        strips = tuple(map(Strip, places, counts, lags))
        return Skew(strips, slope, extent, min(height, extent), size // extent)

    def _accesses(self, body: Sequence[Step]) -> list[tuple[int, list[_Access]]] | None:
        """For each step its rows, and what it touches of the slots that are written.

        The largest steps decide the pitch of each slot. One that has another is a single row.
        """
        if not all(self._is_plain(step.definition) for step in body):
            return None
        pitches, found = dict[Slot, int](), dict[int, tuple[int, list[_Access]]]()
        written = {x.slot for s in body for x in s.operands[len(self._of(s).inputs) :]}
        for n, step in sorted(enumerate(body), key=lambda pair: -self._of(pair[1]).points.offset):
            definition, rows = self._of(step), self._rows(step.definition)
            pairs = zip(definition.inputs + definition.outputs, step.operands, strict=True)
            own = [(stage, x) for stage, x in pairs if x.slot in written]
            if any(x.slot.grows or x.slot.size.args or x.slot.size is ONE for _, x in own):
                return None
            if any(x.region is None or x.region.offset.args for _, x in own):
                return None
            reaches = [rows.reaches.get(stage, []) if rows else [] for stage, _ in own]
            moves = {
                (x.slot, r.pitch) for (_, x), its in zip(own, reaches, strict=True) for r in its
            }
            is_even = len(dict(moves)) == len(moves)
            if rows and is_even and all(0 < p == pitches.get(slot, p) for slot, p in moves):
                pitches.update(moves)
            else:
                rows, reaches = None, [[span(stage)] for stage, _ in own]
            found[n] = rows.extent if rows else 1, []
            for (stage, (slot, _, region)), its in zip(own, reaches, strict=True):
                pitch = pitches.setdefault(slot, slot.size.offset)
                start = region.offset.offset if region else 0
                found[n][1].extend(_access(slot, start, pitch, r, not stage.is_input) for r in its)
        return [found[n] for n in range(len(body))]

    def _of(self, step: Step) -> Definition:
        return self.definitions[step.definition]

    def _skewed(self, loop: Loop, plan: Skew) -> Loop:
        body, strips = list[Step](), list[Strip]()
        for step, strip in zip(steps(loop.body), plan.strips, strict=True):
            if strip.rows > 1:
                strip = strip._replace(indices=strip_indices(strip.rows, plan.height))
                step = self._on_a_strip(step, strip, plan.height)
            body.append(step)
            strips.append(strip)
        return loop._replace(body=tuple(body), skew=plan._replace(strips=tuple(strips)))

    def _on_a_strip(self, step: Step, strip: Strip, height: int) -> Step:
        definition, rows = self._of(step), self._rows(step.definition)
        assert rows
        if (key := (step.definition, height)) not in self._strips:
            self._strips[key] = len(self.definitions)
            self.definitions.append(strip_of(definition, rows, height))
        operands = list(step.operands)
        for n, stage in enumerate(definition.outputs, len(definition.inputs)):
            _, offset, region = operands[n]
            move = poly(strip.indices[0]) * rows.reaches[stage][0].pitch
            region = region and region._replace(offset=region.offset + move)
            operands[n] = operands[n]._replace(offset=offset + move, region=region)
        sizes = *step.sizes, *map(poly, strip.indices)
        return Step(self._strips[key], sizes, tuple(operands), step.line)


def _has_reuse(run: Sequence[Step]) -> bool:
    """Whether one pass over their arrays is much less than a pass for each."""
    slots = [[x.slot for x in step.operands] for step in run]
    return sum(map(_bytes, slots)) > 1.25 * _bytes([slot for own in slots for slot in own])


def _bytes(slots: Sequence[Slot]) -> int:
    return sum((slot.size.constant or 0) * slot.dtype.bytes for slot in set(slots))


def _access(slot: Slot, start: int, pitch: int, reach: Reach, is_write: bool) -> _Access:
    return _Access(slot, (start + reach.low) // pitch, (start + reach.high) // pitch, is_write)


def _places(accesses: Sequence[list[_Access]]) -> list[int]:
    """The position of each step's first row. Any would be right, and these make the lags short."""
    origins: dict[Slot, int] = {}
    places: dict[int, int] = {}
    while pending := [n for n in range(len(accesses)) if n not in places]:
        n = next((n for n in pending if any(x.slot in origins for x in accesses[n])), pending[0])
        middles = {}
        for slot in {x.slot: None for x in sorted(accesses[n], key=lambda x: not x.is_write)}:
            own = [x for x in accesses[n] if x.slot is slot]
            middles[slot] = (min(x.low for x in own) + max(x.high for x in own)) // 2
        places[n] = next((origins[s] + row for s, row in middles.items() if s in origins), 0)
        origins = {slot: places[n] - row for slot, row in middles.items()} | origins
    return [places[n] - min(places.values()) for n in range(len(accesses))]


def _lags(accesses: Sequence[list[_Access]], places: Sequence[int]) -> tuple[list[int], int]:
    """The lag of each step, and how much a trip adds to them all.

    If two steps touch one element and either writes it, the later one lags behind the earlier by as
    much as their positions then differ, whichever way.
    """

    def distance(a: int, b: int) -> int | None:
        gaps = [
            abs(places[a] - places[b] + gap)
            for x in accesses[a]
            for y in accesses[b]
            if x.slot is y.slot and (x.is_write or y.is_write)
            for gap in (y.low - x.high, y.high - x.low)
        ]
        return max(gaps, default=None)

    every = range(len(accesses))
    gaps = {(a, b): gap for a in every for b in every if (gap := distance(a, b)) is not None}
    lags: list[int] = []
    for b in every:
        lags.append(max((lags[a] + gaps[a, b] for a in range(b) if (a, b) in gaps), default=0))
    return lags, max((lags[a] + gap - lags[b] for (a, b), gap in gaps.items()), default=0)

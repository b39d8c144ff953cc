r"""Time tiling: the loops that run several trips of a skewed loop on a tile, while it is cached.

    trips ^    __________      __________         First the threads take the trapezoids, which need
          |   /          \ 2 /          \         nothing of each other. Then they fill the gaps.
          |  /     1      \ /     1      \        Within each, a wave of strips moves forward, and
          +------------------------------> rows   each step follows the one before at its lag.

Every element is computed once, from the same values as before, so the bits are the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Named, index_value, nonnegative
from cinnlite.ir.index import ZERO, IndexOp, Poly, Var, maximum, minimum, poly
from cinnlite.ir.program import Loop, Skew, Step, steps
from cinnlite.ir.stmt import Body, For, If, Let, Stmt, substitute_in, transform
from cinnlite.ir.walk import find
from cinnlite.target import Caches

#: More trips at a time gain nothing, unless no step lags.
MAX_TRIPS, MAX_WITHOUT_LAGS = 16, 256
#: With fewer trips at a time in L2, more in the last cache are better.
FEW_TRIPS = 4
#: How many tiles there are if the lags allow it, and otherwise.
MANY_TILES, FEW_TILES = 128, 12
#: The share of the last cache that the wave of one thread may fill.
SHARE = 1 / 4


class Tiles(NamedTuple):
    trips: int  # at a time
    height: int  # in positions
    number: int


def tiles_of(loop: Loop, caches: Caches) -> Tiles:
    skew = loop.skew
    assert skew
    last, limit = max(strip.lag for strip in skew.strips), loop.counter.trips.constant
    trips = MAX_WITHOUT_LAGS
    if skew.slope:
        near, far = (_trips_in(skew, n) for n in (caches.l2 // 2, int(caches.l3 * SHARE)))
        steep = 1 + (skew.extent // FEW_TILES // 2 - last) // skew.slope
        trips = max(1, min(near if near >= FEW_TRIPS else far, steep, MAX_TRIPS))
    trips = -(-limit // -(-limit // trips)) if limit else trips
    lag = last + skew.slope * (trips - 1)
    wide = min(4 * lag, skew.extent // FEW_TILES) * (trips <= FEW_TRIPS)  # so that gaps are small
    height = max(2 * lag, wide, skew.extent // MANY_TILES, 1)
    height = -(-height // skew.height) * skew.height
    return Tiles(trips, height, -(-(skew.extent + lag) // height))


def _trips_in(skew: Skew, room: int) -> int:
    return (room // max(skew.row_bytes, 1) - skew.height) // skew.slope


def in_waves(
    loop: Loop, tiles: Tiles, run: Callable[[Step], Iterable[Stmt]], team: Callable[[For], For]
) -> For:
    """`run` gives the statements of a step, and `team` gives the loop over tiles to threads."""
    skew, trips = loop.skew, loop.counter.trips
    assert skew
    block, gaps, tile, wave, trip = map(Var, ("block", "gaps", "tile", "wave", "trip"))
    start, is_tile = poly(wave) * skew.height, 1 - poly(gaps)
    body: list[Stmt] = [Let(loop.counter, index_value(poly(block) * tiles.trips + trip))]
    for step, strip in zip(steps(loop.body), skew.strips, strict=True):
        # With its lag added to each position, a tile starts at twice the lag, where its gap ends.
        lag = poly(trip) * skew.slope + strip.lag
        origin = poly(tile) * tiles.height - lag - strip.place
        first = maximum(origin + start, origin + 2 * lag * is_tile, ZERO)
        end = minimum(
            origin + start + skew.height, origin + 2 * lag + is_tile * tiles.height, strip.rows
        )
        indices = map(Let, strip.indices, map(index_value, (first, end - first)))
        body.append(If(nonnegative(end - first - 1), (*indices, *run(step))))
    inner: Body = (For(trip, minimum(tiles.trips, trips - poly(block) * tiles.trips), (*body,)),)
    lags = skew.slope * (tiles.trips - 1) + max(strip.lag for strip in skew.strips)
    waves = is_tile * (tiles.height // skew.height) + poly(gaps) * -(-2 * lags // skew.height)
    phase = team(For(tile, poly(tiles.number), (For(wave, waves, inner),)))
    phases = For(gaps, poly(2 if lags else 1), (phase,))
    return For(block, trips.ceildiv(tiles.trips), (phases,), is_whole=True)


def with_named_strips(body: Body) -> Body:
    """For the reader of the C, once no pass needs to see into the ends of each strip."""

    def name(stmt: Stmt) -> Body:
        tests = find(Poly, [stmt.condition]) if isinstance(stmt, If) else []
        inner = {p for op in find(IndexOp, tests) for p in op.operands}
        ends = (x for p in tests if p not in inner for x in p.args if isinstance(x, IndexOp))
        names = {x: Named(INT64, "first" if x.name == "max" else "stop") for x in ends}
        lets = (Let(own, index_value(poly(x))) for x, own in names.items())
        return *lets, *substitute_in((stmt,), names)

    return transform(
        body, lambda x: transform((x,), name) if isinstance(x, For) and x.is_whole else (x,)
    )

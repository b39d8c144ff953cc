"""Turn strided vector loads and stores into dense ones and shuffles.

    r = x[0:12:3]        v0, v1, v2 = x[0:4], x[4:8], x[8:12]
    g = x[1:12:3]   ->   r = shuffle(v0, v1, v2, lanes 0, 3, 6, 9)
    b = x[2:12:3]        ... and g and b from the same three

- A stride of -1 is a dense vector, reversed.
- Accesses with a small stride, as to the channels of pixels, use the dense vectors that span them.
- As many adjacent strided vectors as there are lanes make a square tile, which is transposed.

What is left goes a lane at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cinnlite.ir.expr import TRUE, Expr, const, lane, op, shuffle
from cinnlite.ir.index import ONE, Poly
from cinnlite.ir.stmt import Body, Load, Stmt, Store, Write, transform
from cinnlite.ir.walk import find, substitute_all

MAX_INTERLEAVE = 4


def access(body: Body) -> Body:
    return transform(body, lambda stmt: (_store(stmt) if isinstance(stmt, Store) else stmt,))


def is_strided(load: Load) -> bool:
    return load.dtype.lanes > 1 and load.buffer.size is not None and load.stride is not ONE


def _store(store: Store) -> Stmt:
    values = [value for write in store.writes for value in write.values]
    strided = [load for load in find(Load, values) if is_strided(load)]
    dense = {
        load: value for run in _runs(strided) for load, value in zip(run, _load(run), strict=True)
    }
    new = iter(substitute_all(values, dense))
    pairs = {target: next(new) for write in store.writes for target in write.targets}
    if not dense and not any(map(is_strided, pairs)):
        return store
    for run in _runs([target for target in pairs if is_strided(target)]):
        pairs.update(_stored(run, [pairs.pop(target) for target in run]))
    return replace(store, writes=(Write(tuple(pairs), tuple(pairs.values())),))


def _runs(loads: Sequence[Load]) -> Iterator[list[Load]]:
    """`loads` in groups that are adjacent, each in the order of memory."""
    families: dict[tuple[object, ...], list[Load]] = {}
    for load in loads:
        family = (
            load.buffer,
            load.dtype,
            load.offset - load.offset.offset,
            load.stride,
            load.predicate,
        )
        families.setdefault(family, []).append(load)
    for members in families.values():
        members.sort(key=lambda load: load.offset.offset)
        first = members[0]
        reach = first.stride.offset if _is_small(first) else first.dtype.lanes
        while members:
            count = sum(load.offset.offset < members[0].offset.offset + reach for load in members)
            yield members[:count]
            del members[:count]


def _is_small(load: Load) -> bool:
    return 2 <= (load.stride.constant or 0) <= MAX_INTERLEAVE


def _load(run: list[Load]) -> Sequence[Expr]:
    first, lanes = run[0], run[0].dtype.lanes
    if first.stride.constant == -1:
        return [_reversed(_backwards(load)) for load in run]
    if (count := first.first_lanes) is not None:
        return _load_some(run, count)
    if first.predicate.dtype.lanes > 1:
        return run
    if _is_small(first):
        starts = [load.offset.offset - first.offset.offset for load in run]
        elements = [[start + first.stride.offset * n for n in range(lanes)] for start in starts]
        span = elements[-1][-1] + 1  # the last vector steps back, so as to read nothing beyond
        at = [min(start, span - lanes) for start in range(0, span, lanes)]
        vectors = [_dense(first, first.offset + start) for start in at]
        if span == 4 * lanes:
            channels = _unzipped(vectors)
            return [channels[start] for start in starts]
        return [
            _shuffle_from(vectors, [(e // lanes, e - at[e // lanes]) for e in wanted])
            for wanted in elements
        ]
    if len(run) == lanes:
        return _transposed([_dense(first, first.offset + first.stride * n) for n in range(lanes)])
    return run


def _load_some(run: list[Load], count: int) -> Sequence[Expr]:
    """The first `count` lanes of each. A square gets zeros for the rows that it lacks."""
    first, lanes = run[0], run[0].dtype.lanes
    if len(run) == lanes:
        rows = [first.rebuild([first.offset + first.stride * n, ONE, TRUE]) for n in range(count)]
        return _transposed([*rows, *[first.like(0)] * (lanes - count)])
    zeros = [const(0, first.dtype.scalar)] * (lanes - count)
    elements = ([x.buffer.at(x.offset + x.stride * n) for n in range(count)] for x in run)
    return [op("pack", *own, *zeros, dtype=first.dtype) for own in elements]


def _stored(run: list[Load], values: list[Expr]) -> dict[Load, Expr]:
    first, lanes, count = run[0], run[0].dtype.lanes, len(run)
    if first.stride.constant == -1:
        return {
            _backwards(target): _reversed(value) for target, value in zip(run, values, strict=True)
        }
    if first.predicate.dtype.lanes == 1 and _is_small(first) and count == first.stride.offset:
        return {
            _dense(first, first.offset + n * lanes): vector
            for n, vector in enumerate(_zipped(values))
        }
    if first.predicate.dtype.lanes == 1 and count == lanes:
        return {
            _dense(first, first.offset + first.stride * n): row
            for n, row in enumerate(_transposed(values))
        }
    if (some := first.first_lanes) is not None:
        pairs = zip(run, values, strict=True)
        return {
            x.buffer.at(x.offset + x.stride * n): lane(v, n) for x, v in pairs for n in range(some)
        }
    return dict(zip(run, values, strict=True))


def _dense(like: Load, offset: Poly) -> Load:
    return like.rebuild([offset, ONE, like.predicate])


def _backwards(load: Load) -> Load:
    predicate = _reversed(load.predicate) if load.predicate.dtype.lanes > 1 else load.predicate
    return load.rebuild([load.offset - (load.dtype.lanes - 1), ONE, predicate])


def _reversed(vector: Expr) -> Expr:
    return shuffle(vector, vector, range(vector.dtype.lanes)[::-1])


def _unzipped(vectors: Sequence[Expr]) -> list[Expr]:
    """Four channels, by taking the even and the odd elements twice over."""
    lanes = vectors[0].dtype.lanes
    for _ in range(2):
        vectors = [
            _shuffle_from(vectors[at : at + 2], [divmod(2 * n + odd, lanes) for n in range(lanes)])
            for odd in (0, 1)
            for at in (0, 2)
        ]
    return list(vectors)


def _zipped(channels: Sequence[Expr]) -> list[Expr]:
    """The elements of `channels` in turn. Four are zipped two by two."""
    count, lanes = len(channels), channels[0].dtype.lanes
    if count == 4:
        halves = zip(_zipped(channels[::2]), _zipped(channels[1::2]), strict=True)
        return [vector for pair in halves for vector in _zipped(pair)]
    return [
        _shuffle_from(channels, [(e % count, e // count) for e in range(at, at + lanes)])
        for at in range(0, count * lanes, lanes)
    ]


def _shuffle_from(vectors: Sequence[Expr], origins: Sequence[tuple[int, int]]) -> Expr:
    """The vector whose lanes are `origins`, each the number of a vector and of a lane in it."""
    lanes = len(origins)
    first, *others = sorted({source for source, _ in origins})
    result = vectors[first]
    if len({at for _, at in origins}) == lanes:  # no two share a lane: blend, then permute once
        owner = {at: source for source, at in origins}
        for other in others:
            result = shuffle(
                result, vectors[other], [n + lanes * (owner[n] == other) for n in range(lanes)]
            )
        return shuffle(result, result, [at for _, at in origins])
    block = 128 // result.dtype.bits
    order = sorted(origins, key=lambda origin: (origin[1] // block, origin))
    if len(others) == 1 and all(at // block == n // block for n, (_, at) in enumerate(order)):
        # Gather within 128-bit blocks, which is cheap everywhere, and then permute once.
        result = shuffle(result, vectors[others[0]], [at + lanes * (s != first) for s, at in order])
        return shuffle(result, result, list(map(order.index, origins)))
    where = [at for _, at in origins]
    for other in others or [first]:
        result = shuffle(
            result,
            vectors[other],
            [lanes + at if source == other else where[n] for n, (source, at) in enumerate(origins)],
        )
        where = list(range(lanes))
    return result


def _transposed(rows: Sequence[Expr]) -> list[Expr]:
    """Zip rows within 128-bit blocks, which is cheap everywhere, and then swap whole blocks."""
    lanes, rows = len(rows), list(rows)
    block = min(lanes, 128 // rows[0].dtype.bits)
    for _ in range(block.bit_length() - 1):
        rows = [
            shuffle(
                rows[at],
                rows[at + block // 2],
                [
                    n - n % block + n % block // 2 + r % 2 * block // 2 + n % 2 * lanes
                    for n in range(lanes)
                ],
            )
            for r in range(lanes)
            for at in [r - r % block + r % block // 2]
        ]
    while block < lanes:
        rows = [
            shuffle(
                rows[r & ~block],
                rows[r | block],
                [(n & ~block | r & block) + lanes * bool(n & block) for n in range(lanes)],
            )
            for r in range(lanes)
        ]
        block *= 2
    return rows

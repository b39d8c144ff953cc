"""Storage allocation: small buffers go on the stack, and the rest in one block of scratch memory.

    allocate a[n]; a = f(x)        a at scratch + 0
    allocate b[n]; b = g(a)   ->   b at scratch + 4 * n, rounded up to 64 bytes
    allocate c[n]; c = h(b)        c at scratch + 0, as a is dead by then

Buffers whose lifetimes do not overlap reuse the same bytes. In a parallel loop, each thread has
its own.
"""

from __future__ import annotations

from functools import partial

from cinnlite.ir.index import ZERO, Poly, Var, maximum, poly, total
from cinnlite.ir.stmt import (
    THREADS,
    WORKER,
    Allocate,
    Body,
    Buffer,
    For,
    Load,
    Stmt,
    all_nodes,
    map_bodies,
    statements,
    substitute_in,
)
from cinnlite.ir.walk import find

ALIGNMENT = 64
MAX_STACK_BUFFER = 4096  # bytes
MAX_STACK = 16384


def assign_storage(body: Body) -> tuple[Body, Poly]:
    """`body` with its buffers placed, and the bytes of scratch memory that it needs."""
    on_heap, stack = set(), 0
    for stmt in statements(body):
        if isinstance(stmt, Allocate) and stmt.buffer.size and stmt.buffer.role == "local":
            size = _bytes(stmt.buffer).constant
            if size is not None and 0 < size <= min(MAX_STACK_BUFFER, MAX_STACK - stack):
                stack += size
            else:
                on_heap.add(stmt.buffer)
    if not on_heap:
        return body, ZERO
    body, scratch = _place(body, ZERO, on_heap)
    return body, poly(ALIGNMENT) if scratch is ZERO else scratch  # an empty buffer has an address


def _place(body: Body, base: Poly, on_heap: set[Buffer]) -> tuple[Body, Poly]:
    slot_of, sizes = _slots(body, on_heap)
    used, inner_sizes = total(sizes), [ZERO]

    def place_inside(stmt: Stmt, inner: Body) -> Body:
        if isinstance(stmt, For) and stmt.kind == "parallel":
            start = Var("start")  # stands for the thread's own offset until its size is known
            inner, size = _place(inner, poly(start), on_heap)
            inner_sizes.append(size * THREADS)
            return (
                substitute_in(inner, {start: base + used + size * WORKER})
                if size is not ZERO
                else inner
            )
        inner, size = _place(inner, base + used, on_heap)
        inner_sizes.append(size)
        return inner

    placed = tuple(
        Allocate(stmt.buffer, base + total(sizes[: slot_of[stmt.buffer]]))
        if isinstance(stmt, Allocate) and stmt.buffer in slot_of
        else map_bodies(stmt, partial(place_inside, stmt))
        for stmt in body
    )
    return placed, used + maximum(*inner_sizes)


def _slots(body: Body, on_heap: set[Buffer]) -> tuple[dict[Buffer, int], list[Poly]]:
    """A slot for each heap buffer that `body` itself allocates, and the size of each slot."""
    born = {
        s.buffer: at for at, s in enumerate(body) if isinstance(s, Allocate) and s.buffer in on_heap
    }
    last_use = {
        load.buffer: at
        for at, s in enumerate(body if born else ())
        for load in find(Load, all_nodes((s,)))
    }
    slot_of, sizes, busy_until = dict[Buffer, int](), list[Poly](), list[int]()
    for buffer, at in born.items():
        slot = slot_of[buffer] = next(
            (n for n, end in enumerate(busy_until) if end < at), len(sizes)
        )
        if slot == len(sizes):
            sizes.append(ZERO)
            busy_until.append(0)
        sizes[slot], busy_until[slot] = (
            maximum(sizes[slot], _bytes(buffer)),
            last_use.get(buffer, at),
        )
    return slot_of, sizes


def _bytes(buffer: Buffer) -> Poly:
    assert buffer.size is not None
    return (buffer.size * buffer.dtype.bytes).ceildiv(ALIGNMENT) * ALIGNMENT

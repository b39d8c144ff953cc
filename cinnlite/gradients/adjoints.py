"""The cotangent of a stage as it adds up. All the versions of an array that is written share one.

Shares wait as long as they can, and are then summed in one stage. Only what must outlast a loop's
trip or an arm, or is small beside the array, goes into memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cinnlite.errors import TraceError
from cinnlite.gradients.building import Frame, Frames, written
from cinnlite.gradients.expressions import Zeros
from cinnlite.gradients.shares import (
    HELD,
    Share,
    covered,
    reduced,
    scattered,
    stage_of,
    summed,
    zeros_of,
)
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import TRUE, CheckedIndex, Expr, const, select
from cinnlite.ir.graph import Stage, backdated, open_axes
from cinnlite.ir.index import UNBOUNDED, Poly, dense_strides, likely, poly, product, total
from cinnlite.ir.walk import find, substitute_all
from cinnlite.lang.compute import new_axes
from cinnlite.lang.tensor import Tensor
from cinnlite.tracing.memory import Memory

#: A share for less of an array than this is added in place.
SMALL = 1 / 4
#: So is one that finds this many waiting.
MANY = 12


class Adjoint:
    def __init__(
        self,
        like: Stage,
        dtype: DType,
        shape: Callable[[], tuple[Poly, ...]],
        room: Sequence[Poly],
        frames: Frames,
        home: Frame,
        is_of_memory: bool,
    ) -> None:
        """Its memory would have the shape `room`, and be cleared where the frame `home` begins."""
        self._like, self._dtype, self._shape, self._room = like, dtype, shape, (*room,)
        self._frames, self._home, self.is_of_memory = frames, home, is_of_memory
        self._name = f"{like.label or like.name}_gradient"
        self._shares: list[tuple[Frame, Share]] = []
        self._memory: Memory | None = None
        self._is_stale = False  # whether its memory has been taken, and counts for nothing
        self._zeros = Zeros.UNREAD  # of its memory

    @property
    def shape(self) -> tuple[Poly, ...]:
        """On the trip that is being undone."""
        return self._shape()

    def __bool__(self) -> bool:
        return bool(self._shares) or (self._memory is not None and not self._is_stale)

    def add(self, share: Share) -> None:
        is_kept = self._memory or self._frames[-1] is not self._home or len(self._shares) >= MANY
        is_inside = share.guard is TRUE and not share.limits
        if is_kept and self._is_small(share) and self._add_in_place(reduced(share), is_inside):
            self._zeros = max(self._zeros, share.zeros)
        else:
            self._shares.append((self._frames[-1], share))
            self._frames[-1].changed[self] = None

    def take(self) -> tuple[Stage, Zeros]:
        """All of it so far, after which it is zero."""
        shares = [share for _, share in self._shares]
        is_held = self._memory is not None and not self._is_stale
        zeros = max(zeros_of(shares, self.shape), self._zeros if is_held else Zeros.NONE)
        made = self._sum(shares, is_held)
        self._shares, self._is_stale = [], self._memory is not None
        if self.is_of_memory:
            self._frames[-1].changed[self] = None
        return made, zeros

    def take_shares(self) -> list[Share]:
        """All of it as it came, unless some is in memory."""
        if self._memory is not None:
            return []
        shares, self._shares = [share for _, share in self._shares], []
        return shares

    def take_window(self, window: Share, offset: Poly) -> tuple[Stage, Zeros]:
        """What it has at the window's indices, over its axes, after which that is zero."""
        axes, line = new_axes(self.shape), window.line
        is_large = not self._is_small(window) or not (
            self._memory or len(self._shares) >= MANY or self._frames[1:]
        )
        if is_large and (inside := covered(reduced(window), axes)) is not None:
            whole, zeros = self.take()
            if inside is not TRUE:
                rest = select(inside, 0, whole.read(axes))
                self.add(Share(rest, axes, (*map(poly, axes),), line, max(zeros, Zeros.UNREAD)))
            return stage_of(self._name, line, window.axes, whole.read(window.indices)), zeros
        self.flush()
        old = self.hold().tensor._stage
        part = stage_of(HELD, line, window.axes, old.read(window.indices))
        offset = offset if self._room == self.shape else self._offset(window.indices)
        self._write(window, const(0, self._dtype), offset)
        return part, self._zeros

    def hold(self) -> Memory:
        if self._memory is None:
            if any((n.constant or 0) >= UNBOUNDED - 1 for n in self._room):
                raise TraceError(
                    f"{self._like.line}: a gradient cannot pass through a list or an array that "
                    "grows without a bound. Write into an array of a fixed length."
                )
            zeros = Stage(
                self._name,
                new_axes(self._room),
                (self._dtype,),
                (const(0, self._dtype),),
                self._like.line,
            )
            self._memory = Memory(Tensor(backdated(zeros, self._home.serial)), born=self._home.born)
        return self._memory

    def flush(self) -> None:
        """Put into memory what has changed in this frame."""
        frame = self._frames[-1]
        frame.changed.pop(self, None)
        shares = [share for its, share in self._shares if its is frame]
        self._shares = [pair for pair in self._shares if pair[0] is not frame]
        if not (shares or self._is_stale):
            return
        is_first = self._memory is None and frame is self._home
        memory = self.hold()
        self._zeros = max([self._zeros, *(share.zeros for share in shares)])
        new = self._sum(shares, not (self._is_stale or is_first))
        if memory.is_pinned or self._room != self.shape:
            whole = Share.of(new, Zeros.NONE)
            self._write(whole, whole.value, self._offset(whole.indices))
        else:
            memory.tensor = Tensor(new)
        self._is_stale = False

    def _sum(self, shares: Sequence[Share], with_memory: bool) -> Stage:
        if with_memory:
            return summed(shares, self.shape, HELD, self.hold().tensor._stage.read, self._like.line)
        if not shares:
            return stage_of(
                self._name, self._like.line, new_axes(self.shape), const(0, self._dtype)
            )
        return summed(shares, self.shape, self._name)

    def _is_small(self, share: Share) -> bool:
        return share.volume < SMALL * likely(product(self.shape), 1024) or bool(
            find(CheckedIndex, share.indices)
        )

    def _add_in_place(self, share: Share, is_inside: bool) -> bool:
        own = [open_axes(index) for index in share.indices]
        is_window = (
            all(len(axes) <= 1 for axes in own)
            and sum(map(len, own)) == len(share.axes)
            and all(
                getattr(i.slope(a), "constant", None)
                for i, axes in zip(share.indices, own, strict=True)
                for a in axes
            )
            and is_inside
        )
        is_from_data = bool(find(CheckedIndex, share.indices))
        if not (is_window or is_from_data):
            return False
        if self._is_stale:
            self.flush()
        old = self.hold().tensor._stage
        if is_from_data:
            new = scattered(old, share)
            offset = self._offset([*map(poly, new.axes)])
            self.hold().tensor = Tensor(written(old.read(new.axes), offset, new))
        else:
            self._write(share, old.read(share.indices) + share.value, self._offset(share.indices))
        return True

    def _write(self, window: Share, value: Expr, offset: Poly) -> None:
        memory, new = self.hold(), stage_of(self._name, window.line, window.axes, value)
        offset, *indices = substitute_all(
            [offset, *window.indices], dict(zip(window.axes, new.axes, strict=True))
        )
        memory.tensor = Tensor(written(memory.tensor._stage.read(indices), offset, new))

    def _offset(self, indices: Sequence[Poly]) -> Poly:
        return total(map(Poly.__mul__, indices, dense_strides(self._room)))

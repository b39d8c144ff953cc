"""Which elements an instruction reaches, counted from the starts of its tensors."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

BLOCK_BYTES = 32
BLOCKS = 8  # in a repeat


class UnaryRepeatParams(NamedTuple):
    """The steps from block to block of a repeat, and from repeat to repeat, in blocks."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class LaneRun(NamedTuple):
    """Lanes that are consecutive on both sides. With `bits`, only those whose bit is set."""

    dst: int
    src: int
    length: int
    bits: int | None = None

    @property
    def reach(self) -> int:
        return self.length if self.bits is None else self.bits.bit_length()

    @property
    def lanes(self) -> list[int]:
        return [n for n in range(self.length) if self.bits is None or self.bits >> n & 1]

    def leads_to(self, dst: int, src: int) -> bool:
        return self.bits is None and dst - self.dst == src - self.src == self.length


class AccessPattern(NamedTuple):
    """`runs`, `repeats` times, moving on by `steps` elements in dst and in src."""

    runs: tuple[LaneRun, ...]
    repeats: int = 1
    steps: tuple[int, int] = (0, 0)

    @classmethod
    def dense(cls, count: int) -> AccessPattern:
        return cls((LaneRun(0, 0, count),))

    def reach(self, side: int) -> int:
        """How many elements dst, which is side 0, or src must have."""
        ends = [run.reach + (run.dst, run.src)[side] for run in self.runs]
        return max(ends) + (self.repeats - 1) * self.steps[side]

    def clashes(self, gap: int) -> bool:
        """Whether a lane writes what another of its repeat reads, if dst is at `src + gap`."""
        match self:
            case AccessPattern(
                (LaneRun(dst, src, length, None),), 1
            ):  # which may be far longer than a repeat
                return 0 < abs(gap + dst - src) < length
        drift, gaps = self.steps[0] - self.steps[1], _clashing_gaps(self.runs)
        if not drift:
            return gap in gaps
        return any(map(range(gap, gap + self.repeats * drift, drift).__contains__, gaps))


@lru_cache(maxsize=1024)
def repeated(bits: int, repeats: int, params: UnaryRepeatParams, block: int) -> AccessPattern:
    """The pattern of the lanes in `bits`, with `block` elements to a block."""
    runs: list[LaneRun] = []
    for number in range(BLOCKS):
        if not (own := bits >> number * block & (1 << block) - 1):
            continue
        dst, src = number * block * params.dst_blk_stride, number * block * params.src_blk_stride
        skip, length = (own & -own).bit_length() - 1, own.bit_count()
        if own.bit_length() != skip + length:
            runs.append(LaneRun(dst, src, block, own))
        elif runs and runs[-1].leads_to(dst + skip, src + skip):
            runs[-1] = runs[-1]._replace(length=runs[-1].length + length)
        else:
            runs.append(LaneRun(dst + skip, src + skip, length))
    steps = params.dst_rep_stride * block, params.src_rep_stride * block
    return AccessPattern(tuple(runs), repeats, steps if repeats > 1 else (0, 0))


@lru_cache(maxsize=1024)
def _clashing_gaps(runs: tuple[LaneRun, ...]) -> frozenset[int]:
    pairs = [(run.dst + n, run.src + n) for run in runs for n in run.lanes]
    return frozenset(src - dst for dst, _ in pairs for other, src in pairs if other != dst)

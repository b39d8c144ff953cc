"""Outputs that are computed in another output's loop: which part falls to each iteration."""

from __future__ import annotations

from collections.abc import Collection

from cinnlite.ir.index import Axis
from cinnlite.schedules.language.plan import LoopHandle, Plan, Split


def block_shape(host: Plan, outer: Collection[LoopHandle]) -> dict[Axis, int] | None:
    """The extent of an iteration of `outer` along each axis that they cut.

    None unless the iterations are boxes: each axis is outside, inside, or first split in between.
    """
    is_outer: dict[LoopHandle, bool | None] = {loop: loop in outer for loop in host.loops}
    factors: dict[LoopHandle, int] = {}
    for cut in reversed(host.cuts):
        if isinstance(cut, Split):
            sides = is_outer[cut.outer], is_outer[cut.inner]
            is_outer[cut.whole] = sides[0] if sides[0] == sides[1] else None
            if sides == (True, False):
                factors[cut.whole] = cut.factor
        else:
            is_outer[cut.outer] = is_outer[cut.inner] = is_outer[cut.whole]
    cut_axes = {axis: loop for axis, loop in host.roots.items() if is_outer[loop] is not False}
    if any(loop.reduces or not (is_outer[loop] or loop in factors) for loop in cut_axes.values()):
        return None
    return {axis: factors.get(loop, 1) for axis, loop in cut_axes.items()}

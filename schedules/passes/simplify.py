"""Rid loops of the guards and divisions that they can do without, and bound each loop."""

from __future__ import annotations

from cinnlite.ir.stmt import Body
from cinnlite.schedules.facts import Facts
from cinnlite.schedules.passes.pieces import cut_into_pieces
from cinnlite.schedules.passes.prune import prune


def simplify(body: Body, facts: Facts) -> Body:
    return cut_into_pieces(prune(body, facts), facts)

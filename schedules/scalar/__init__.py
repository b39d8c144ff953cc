"""The passes over a linked program's own loops and scalar code, which no schedule covers.

forward.py      hands what a trip stores to the next in a variable
numbering.py    gives each value one name, which the passes below rely on
jumps.py        joins a branch to the one that has decided it
ranges.py       drops the tests that cannot fail
dead.py         drops what nothing uses
parallelize.py  finds the loops whose trips are independent (dependence.py, reductions.py),
                and gives them threads and lanes (trips.py, masks.py, lanes.py, speculation.py)
selects.py      chooses between a branch and a blend
hoisting.py     tests an index that moves evenly once, before its loop
naming.py       folds the values back into expressions that a person can read
"""

from __future__ import annotations

from collections.abc import Sequence

from cinnlite.ir.index import Var
from cinnlite.ir.stmt import Body, Function
from cinnlite.schedules.scalar.dead import without_dead_code
from cinnlite.schedules.scalar.forward import forward
from cinnlite.schedules.scalar.hoisting import hoist_checks
from cinnlite.schedules.scalar.jumps import thread_jumps
from cinnlite.schedules.scalar.naming import inline_values
from cinnlite.schedules.scalar.numbering import number_values, split_arrays
from cinnlite.schedules.scalar.parallelize import Parallelizer
from cinnlite.schedules.scalar.ranges import Ranges
from cinnlite.schedules.scalar.selects import with_blends, with_branches
from cinnlite.target import Target


def optimize(body: Body, steps: Sequence[Function], target: Target) -> tuple[Body, dict[Var, str]]:
    """The new body, and what has become of each loop. `steps` are those that it may run."""
    ranges = Ranges()
    body = number_values(forward(split_arrays(body)))
    body = _cleaned(ranges.simplified(_cleaned(thread_jumps(without_dead_code(body)))))
    parallelizer = Parallelizer(steps, ranges.nonnegative, target)
    body = _cleaned(with_branches(parallelizer.body(body)))
    body = _cleaned(hoist_checks(thread_jumps(body)))
    body = _cleaned(parallelizer.speculate(body))
    return inline_values(without_dead_code(with_blends(body))), parallelizer.notes


def _cleaned(body: Body) -> Body:
    return without_dead_code(number_values(body))

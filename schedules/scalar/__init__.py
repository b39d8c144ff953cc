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
    parallelizer = Parallelizer(steps, ranges.nonnegative, target)
    body = without_dead_code(number_values(forward(split_arrays(body))))
    for change in (
        thread_jumps,
        ranges.simplified,
        parallelizer.body,
        with_branches,
        thread_jumps,
        hoist_checks,
        parallelizer.speculate,
    ):
        if (changed := change(body)) != body:
            body = without_dead_code(number_values(changed))
    return inline_values(without_dead_code(with_blends(body))), parallelizer.notes

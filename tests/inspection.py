"""Facts about a kernel or a schedule, so that no test has to search printed text for them."""

import json

from cinnlite.ir.expr import LaneByLane, Op
from cinnlite.ir.index import evaluate
from cinnlite.ir.stmt import THREADS, Launch, Load, own_nodes
from cinnlite.ir.walk import find
from cinnlite.schedules.passes.access import is_strided
from cinnlite.schedules.passes.layout import Layout
from cinnlite.schedules.placement.regions import Placement


def steps_of(schedule, primitive=None):
    """Each `[stage, primitive, arguments...]`, or those of one primitive."""
    steps = json.loads(schedule.to_json())["steps"]
    return [step for step in steps if primitive in (None, step[1])]


def site_of(schedule, name):
    """Where a stage is computed and stored."""
    (site,) = (s for s in Placement.of(schedule._states[0]).sites.values() if s.plan.name == name)
    return site


def stored_shape(schedule, name):
    """The shape of a stage's buffer, with None for each symbolic extent."""
    return tuple(extent.constant for extent in Layout.of_site(site_of(schedule, name)).shape)


def loop_ir(kernel):
    return kernel._compilation.function


def statements_in(kernel, kind):
    return [stmt for stmt in loop_ir(kernel).statements() if isinstance(stmt, kind)]


def nodes_in(kernel, kind):
    return find(kind, [node for stmt in loop_ir(kernel).statements() for node in own_nodes(stmt)])


def parallel_loops(kernel):
    return len(statements_in(kernel, Launch))


def scratch_bytes(kernel, **sizes):
    """On one thread."""
    function = loop_ir(kernel)
    return evaluate(
        function.scratch, {THREADS: 1, **{size: sizes[size.name] for size in function.sizes}}
    )


def scalar_operations(kernel):
    """The name and the dtype of each operation that goes a lane at a time."""
    return {(op.name, str(op.operands[-1].dtype.scalar)) for op in nodes_in(kernel, LaneByLane)}


def is_all_vectors(kernel):
    """Whether every stage is vector code, and no access or operation goes a lane at a time."""
    return (
        set(kernel.paths.values()) == {"vector"}
        and not scalar_operations(kernel)
        and not any(map(is_strided, nodes_in(kernel, Load)))
        and not any(op.name == "pack" for op in nodes_in(kernel, Op))
    )


def loops(kernel):
    """The loops of its program, whose trips run one after another."""
    return [x for x in kernel._compilation.program.body if hasattr(x, "counter")]

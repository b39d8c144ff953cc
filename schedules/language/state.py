"""A schedule's state: the plan of every stage, and the primitives that led to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from cinnlite.ir.definition import Definition, fresh_name
from cinnlite.ir.graph import Stage
from cinnlite.ir.walk import postorder
from cinnlite.schedules.language.plan import LoopHandle, Plan


class PrimitiveCall(NamedTuple):
    """One call of a primitive, as plain data: stages and loops go by their names."""

    primitive: str
    stage: str
    arguments: tuple[Any, ...]


class State:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.plans = {
            stage: Plan.plain(stage, definition.names[stage]) for stage in definition.stages
        }
        self.names = dict(definition.names)
        self.by_name = {name: stage for stage, name in self.names.items()}
        self.primitives: list[PrimitiveCall] = []

    def copy(self) -> State:
        other = object.__new__(State)
        vars(other).update({k: v if k == "definition" else v.copy() for k, v in vars(self).items()})
        return other

    def update(self, *plans: Plan) -> None:
        for plan in plans:
            self.plans[plan.stage] = plan
            self.names[plan.stage] = plan.name
            self.by_name[plan.name] = plan.stage

    def new_name(self, name: str) -> str:
        return fresh_name(name, self.by_name)

    def upstream(self, stages: Sequence[Stage]) -> list[Stage]:
        """`stages` and all that they read, inputs too, each after those that it reads."""
        return postorder(stages, lambda stage: () if stage.is_input else self.plans[stage].sources)

    def before(self, stages: Sequence[Stage]) -> list[Stage]:
        """As `upstream`, with the outputs that are computed in their loops."""
        partners: defaultdict[Stage | None, list[Stage]] = defaultdict(list)
        for output in self.definition.outputs:
            partners[self.plans[output].partner].append(output)
        return postorder(
            stages, lambda s: () if s.is_input else partners[s] + self.plans[s].sources
        )

    def in_order(self) -> list[Plan]:
        return [self.plans[s] for s in self.before(self.definition.roots) if not s.is_input]

    def owner(self, loop: LoopHandle) -> Plan | None:
        return next((plan for plan in self.plans.values() if loop in plan.every_loop), None)

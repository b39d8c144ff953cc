"""Pointing out where NumPy's promotion turns float32 work into float64."""

from __future__ import annotations

from cinnlite.ir.dtype import FLOAT32, FLOAT64
from cinnlite.ir.graph import Stage, producers
from cinnlite.kernel import Kernel


class TracedKernel(Kernel):
    """The kernel of a jitted function."""

    def explain(self) -> str:
        stages = self._compilation.definition.stages
        notes = dict.fromkeys(
            f"\n  {stage.line}: {stage.name} widens float32 to float64, as in NumPy. If that is "
            "not meant, make its other operand float32, or a Python float."
            for stage in stages
            if _widens(stage)
        )
        return super().explain() + "\n\nPromotions:" * bool(notes) + "".join(notes)


def _widens(stage: Stage) -> bool:
    read = {dtype for source in producers(stage.body) for dtype in source.dtypes}
    return stage.dtypes == (FLOAT64,) and FLOAT32 in read and stage.name != "cast"

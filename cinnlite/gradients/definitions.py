"""`cl.gradient`: the gradient of a definition, as more tensors."""

from __future__ import annotations

import reprlib
from collections import defaultdict
from functools import partial
from typing import Any

from cinnlite import pe
from cinnlite.errors import ArgumentError, DTypeError, ShapeError, user_line
from cinnlite.gradients.expressions import Cotangent, Zeros, cotangent_type, leaves_of
from cinnlite.gradients.recomputing import at_hand
from cinnlite.gradients.shares import Share, summed, zeros_of
from cinnlite.gradients.stages import Pullback, at_its_axes
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.update import needs
from cinnlite.ir.walk import postorder
from cinnlite.lang.compute import as_tensor, define
from cinnlite.lang.tensor import Scalar, Tensor


def gradient(y: Any, inputs: Any, cotangent: Any = None) -> Any:
    """The derivative of `y` by each tensor of `inputs`, or by that one tensor.

    `y` has no axes, or else `cotangent` has its shape, and the derivative is that of
    `sum(y * cotangent)`.
    """
    wanted = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    result, line = as_tensor(y)._stage, user_line()
    for x in wanted:
        if not isinstance(x, Tensor):
            raise ArgumentError(
                f"{line}: cl.gradient differentiates by tensors, not by {reprlib.repr(x)}."
            )
    for x in as_tensor(y), *wanted:
        if not x._stage.dtypes[0].is_inexact:
            raise DTypeError(
                f"{line}: cl.gradient takes floats, not {x!r}. Convert it with .astype."
            )
    if cotangent is None and (result.axes or result.dtypes[0].is_complex):
        raise ShapeError(
            f"{line}: {as_tensor(y)!r} is no real scalar. Sum it, or give its cotangent=."
        )
    seed = pe.broadcast_to(as_tensor(1.0 if cotangent is None else cotangent), as_tensor(y).shape)
    seed = as_tensor(pe.cast(seed, cotangent_type(result.dtypes[0]).numpy))
    totals = _cotangents(result, seed._stage, {x._stage for x in wanted})
    every = postorder([result, seed._stage], needs)
    requires = tuple(dict.fromkeys(r for stage in every for r in stage.requires))
    results = []
    for x in wanted:
        total = totals.get(x._stage) or pe.full(x.shape, 0, x.dtype)._stage
        value = pe.cast(Scalar(total.read(total.axes)), x.dtype)
        made = define(f"{x.name}_gradient", None, total.axes, value, requires)
        results.append(made)
    return results if isinstance(inputs, list | tuple) else results[0]


def _cotangents(result: Stage, seed: Stage, wanted: set[Stage]) -> dict[Stage, Stage]:
    def sources(stage: Stage) -> list[Stage]:
        return [x.stage for x in leaves_of(stage.body) if isinstance(x, Read)]

    def varies(leaf: Expr) -> bool:
        return isinstance(leaf, Read) and leaf.stage in active

    order, active = postorder([result], sources), set(wanted)
    for stage in map(at_hand, order):
        active.update([stage] * (not active.isdisjoint(sources(stage))))
    shares = defaultdict[Stage, defaultdict[int, list[Share]]](lambda: defaultdict(list))
    shares[result][0].append(Share.of(seed, Zeros.NONE))
    totals = {}
    for stage in (stage for stage in reversed(order) if stage in shares):
        cotangents = {}
        for part, own in shares.pop(stage).items():
            total = totals[stage] = summed(own, stage.shape, f"{stage.name}_gradient")
            cotangents[part] = Cotangent(at_its_axes(total, stage), zeros_of(own, stage.shape))
        if stage.body:
            pullback = Pullback(stage, partial(stage.read, stage.axes), varies)
            for read, share in pullback.shares(cotangents):
                shares[read.stage][read.part].append(share)
    return totals

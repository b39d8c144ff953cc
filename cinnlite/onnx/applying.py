"""Calling an operator's function, with its operands as its traits ask for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite.onnx.layouts import Panels, Rows, aligned, as_they_lie, plain
from cinnlite.onnx.registry import OPERATORS, Operator, Trait
from cinnlite.onnx.sizes import TAKE_SIZES, as_data, is_sizes, on_sizes
from cinnlite.onnx.values import bounded, is_known, is_narrow


def applied(name: str, inputs: list[Any], attributes: dict[str, Any], extra: Any) -> list[Any]:
    """`extra` has further keywords, for a function that has those parameters."""
    its = OPERATORS[name]
    keywords = attributes | {key: x for key, x in extra.items() if key in its.parameters}
    if any(map(is_sizes, inputs)):
        if (found := on_sizes(name, its.function, inputs, keywords)) is not None:
            return [found]
        first = TAKE_SIZES.get(name, len(inputs))
        inputs = [*map(as_data, inputs[:first]), *inputs[first:]]
    operands, like = _laid_out(its, inputs)
    if like and Trait.ALONG in its.traits:
        keywords["place"] = like.place
    results = _called(its, operands, keywords)
    if like:
        count = len(results) if Trait.ALONG in its.traits else 1
        results[:count] = map(like.holding, results[:count])
    return [plain(y) if type(y) is Rows and is_known(y.array) else y for y in results]


def _laid_out(its: Operator, inputs: Sequence[Any]) -> tuple[list[Any], Rows | None]:
    """Its operands, and the one whose layout its results will have, if that is not the model's."""
    if Trait.POINTWISE in its.traits:
        operands, like = aligned(inputs)
        if all(map(is_known, operands)):
            bounded(np.broadcast_shapes(*(x.shape for x in operands if x is not None)))
        return operands, like
    if Trait.ALONG in its.traits:
        count = len(inputs) if Trait.JOINS in its.traits else 1
        return as_they_lie(inputs, count, Trait.GATHERS in its.traits)
    if not its.traits & (Trait.ROWS | Trait.CHANNELS_LAST):
        return [*(inputs if Trait.SHAPE in its.traits else map(plain, inputs))], None
    rows = Rows.of(inputs[0], 1 if Trait.CHANNELS_LAST in its.traits else -1)
    weights = [x for x in inputs[1:2] if its.packs and type(x) is Panels]
    others = [*weights, *map(plain, inputs[1 + len(weights) :])]
    return ([rows, *others], None) if Trait.ROWS in its.traits else ([rows.whole, *others], rows)


def _called(its: Operator, operands: list[Any], keywords: dict[str, Any]) -> list[Any]:
    is_wide = Trait.WIDE in its.traits
    narrow = operands[0].dtype if is_wide and is_narrow(operands[0]) else None
    operands = [x.astype(np.float32) if is_wide and is_narrow(x) else x for x in operands]
    with np.errstate(all="ignore"):
        found = its.function(*operands, **keywords)
    results = list(found) if type(found) in (tuple, list) else [found]
    return [
        y.astype(narrow) if narrow is not None and y.dtype == np.float32 else y for y in results
    ]

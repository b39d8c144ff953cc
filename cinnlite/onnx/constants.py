"""Passes at load: constants fold, some nodes join those before them, and weights are packed.

Each constant is dropped as soon as nothing reads it, so a model's weights are in memory once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, helper

from cinnlite.onnx.files import Source, domain_of, nodes_in
from cinnlite.onnx.graphs import Evaluator
from cinnlite.onnx.layouts import Panels
from cinnlite.onnx.registry import OPERATORS
from cinnlite.onnx.values import along, is_narrow, lasting


class Prepared(NamedTuple):
    """The nodes that are left, and the constants that they read."""

    nodes: list[Any]
    constants: dict[str, Any]


def prepare(source: Source, constants: dict[str, Any]) -> Prepared:
    """It takes over `constants`, which has those of the weights that no call replaces."""
    graph = source.proto.graph
    uses = Counter(name for node in graph.node for name in _read_by(node))
    uses.update(y.name for y in graph.output)

    def release(names: Any) -> None:
        for name in names:
            uses[name] -= 1
            if uses[name] <= 0:
                constants.pop(name, None)

    evaluator, nodes, makers = Evaluator(source), list[Any](), dict[str, Any]()
    for node in graph.node:
        is_flat = not any(x.type == AttributeProto.GRAPH for x in node.attribute)
        if is_flat and constants.keys() >= {*node.input} - {""}:
            constants |= evaluator.folded(node, constants)
            release(node.input)
        elif (maker := makers.get("".join(node.input[:1]))) and _joins(
            maker, node, constants, uses
        ):
            constants |= _joined(maker, node, constants)
            release([*maker.input[1:], *node.input[1:]])
            maker.input[1:], maker.output[0] = _names_for(node), node.output[0]
            uses.update(maker.input[1:])
        elif (total := _sum_of_powers(node, makers, uses)) is not None:
            nodes.remove(powers := makers[total.input[0]])
            total.op_type, total.input[0], total.output[0] = (
                "ReduceLogSumExp",
                powers.input[0],
                *node.output,
            )
        else:
            nodes.append(own := type(node)())
            own.CopyFrom(node)
            makers |= dict.fromkeys(own.output, own)
    for name, axis in _packed_axes(nodes, constants, uses).items():
        constants[name] = Panels.of(constants[name], axis)
    for name in [name for name in constants if not uses[name]]:
        del constants[name]
    return Prepared(nodes, constants)


def _read_by(node: Any) -> list[str]:
    """With all that its subgraphs read."""
    inner = [*nodes_in([node])]
    results = (y.name for x in inner for attribute in x.attribute for y in attribute.g.output)
    return [*(name for x in inner for name in x.input), *results]


def _attributes(node: Any) -> dict[str, Any]:
    return {x.name: helper.get_attribute_value(x) for x in node.attribute if not x.ref_attr_name}


def _is(node: Any, name: str) -> bool:
    return node is not None and (domain_of(node), node.op_type) == ("", name)


def _joins(conv: Any, norm: Any, constants: dict[str, Any], uses: Counter[str]) -> bool:
    """Whether `norm` is a batch norm by constants, which alone reads a convolution by constants."""
    if not (_is(conv, "Conv") and _is(norm, "BatchNormalization") and len(norm.output) == 1):
        return False
    names = [name for name in (*conv.input[1:], *norm.input[1:]) if name]
    if uses[norm.input[0]] > 1 or _attributes(norm).get("training_mode"):
        return False
    if not constants.keys() >= {*names} or is_narrow(weights := constants[names[0]]):
        return False
    return weights.ndim > 2 and all(constants[x].shape == weights.shape[:1] for x in names[1:])


def _joined(conv: Any, norm: Any, constants: dict[str, Any]) -> dict[str, Any]:
    weights, bias = (constants.get(name, 0) for name in [*conv.input, ""][1:3])
    scale, shift, mean, variance = (constants[name].astype(float) for name in norm.input[1:])
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + _attributes(norm).get("epsilon", 1e-5))
        both = weights * along(factor, 0, weights.ndim), (bias - mean) * factor + shift
        return dict(zip(_names_for(norm), (lasting(x, weights.dtype) for x in both), strict=True))


def _sum_of_powers(log: Any, makers: dict[str, Any], uses: Counter[str]) -> Any:
    """The ReduceSum, if `log` is its Log, and it is of an Exp. As one they lose no small terms."""
    total = makers.get(log.input[0]) if _is(log, "Log") and uses[log.input[0]] == 1 else None
    is_sum = total is not None and _is(total, "ReduceSum") and uses[total.input[0]] == 1
    return total if total and is_sum and _is(makers.get(total.input[0]), "Exp") else None


def _names_for(norm: Any) -> list[str]:
    return [f"{norm.output[0]}\0{part}" for part in ("weights", "bias")]


def _packed_axes(nodes: list[Any], constants: dict[str, Any], uses: Counter[str]) -> dict[str, int]:
    """Of the constants that are only ever the weights of products, each along one axis."""
    wanted = defaultdict[str, list[int | None]](list)
    for node in nodes_in(nodes):
        its, name = OPERATORS.get(node.op_type), "".join(node.input[1:2])
        if its and its.packs and not domain_of(node) and name in constants:
            wanted[name].append(its.packs(constants[name], _attributes(node)))
    return {
        name: axis
        for name, (axis, *others) in wanted.items()
        if axis is not None and others == [axis] * (uses[name] - 1)
    }

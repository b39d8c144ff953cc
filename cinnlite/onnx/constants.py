"""Passes at load: constants fold, some nodes join those before them, and weights are packed.

Each constant is dropped as soon as nothing reads it, so a model's weights are in memory once.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, helper

from cinnlite.onnx.files import Source, domain_of, nodes_in
from cinnlite.onnx.graphs import Evaluator
from cinnlite.onnx.layouts import Panels
from cinnlite.onnx.registry import OPERATORS, Trait
from cinnlite.onnx.values import along, lasting


class Prepared(NamedTuple):
    """The nodes that are left, and the constants that they read."""

    nodes: list[Any]
    constants: dict[str, Any]


def prepare(source: Source, constants: dict[str, Any]) -> Prepared:
    """It takes over `constants`, which has those of the weights that no call replaces."""
    rewriter = _Rewriter(source, constants)
    for node in source.proto.graph.node:
        if not (rewriter.fold(node) or rewriter.join_norm(node) or rewriter.join_log(node)):
            rewriter.keep(node)
    nodes, uses = [*rewriter.nodes.values()], rewriter.uses
    for name in [name for name in constants if not uses[name]]:
        del constants[name]
    for name, axis in _packed_axes(nodes, constants, uses).items():
        constants[name] = Panels.of(constants[name], axis)
    return Prepared(nodes, constants)


class _Rewriter:
    """Each method that is given a node tells whether it has dealt with it."""

    def __init__(self, source: Source, constants: dict[str, Any]) -> None:
        graph, self._evaluator, self._constants = source.proto.graph, Evaluator(source), constants
        self.uses = Counter(name for node in graph.node for name in _read_by(node))
        self.uses.update(y.name for y in graph.output)
        #: Copies of those that are kept, in order and by their ids, and by their results.
        self.nodes: dict[int, Any] = {}
        self._makers: dict[str, Any] = {}

    def keep(self, node: Any) -> None:
        own = copy(node)
        self.nodes[id(own)] = own
        self._makers |= dict.fromkeys(own.output, own)

    def fold(self, node: Any) -> bool:
        its = OPERATORS.get(node.op_type)
        has_loops = any(x.type == AttributeProto.GRAPH for x in node.attribute)
        if has_loops or (its and Trait.LOOPS in its.traits) or not self._are_known(node.input):
            return False
        self._constants |= self._evaluator.folded(node, self._constants)
        self._release(node.input)
        return True

    def join_norm(self, norm: Any) -> bool:
        """A batch norm by constants goes into the weights of a convolution."""
        conv = _is(norm, "BatchNormalization") and self._only_source(norm, "Conv")
        if not conv or len(norm.output) > 1 or _attributes(norm).get("training_mode"):
            return False
        if not self._are_known(
            names := [name for name in (*conv.input[1:], *norm.input[1:]) if name]
        ):
            return False
        weights, *vectors = (self._constants[name] for name in names)
        if weights.dtype not in (np.float32, np.float64) or weights.ndim < 3:
            return False
        if any((x.shape, x.dtype) != (weights.shape[:1], weights.dtype) for x in vectors):
            return False
        *bias, scale, shift, mean, variance = (x.astype(float) for x in vectors)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + _attributes(norm).get("epsilon", 1e-5))
            both = weights * along(factor, 0, weights.ndim), (sum(bias) - mean) * factor + shift
            conv.input[1:] = [f"{norm.output[0]}\0{part}" for part in ("weights", "bias")]
            for name, values in zip(conv.input[1:], both, strict=True):
                self._constants[name], self.uses[name] = lasting(values, weights.dtype), 1
        conv.output[0] = norm.output[0]
        self._release(names)
        return True

    def join_log(self, log: Any) -> bool:
        """As one operator, the Log of a ReduceSum of an Exp loses no small terms."""
        total = _is(log, "Log") and self._only_source(log, "ReduceSum")
        if not (powers := total and self._only_source(total, "Exp")):
            return False
        del self.nodes[id(powers)]
        total.op_type, total.input[0], total.output[0] = (
            "ReduceLogSumExp",
            powers.input[0],
            log.output[0],
        )
        return True

    def _only_source(self, node: Any, op_type: str) -> Any:
        """The node that makes its first input, if that is of this type and has no other reader."""
        maker = self._makers.get(node.input[0])
        return maker if _is(maker, op_type) and self.uses[node.input[0]] == 1 else None

    def _are_known(self, names: Sequence[str]) -> bool:
        return all(name in self._constants for name in names if name)

    def _release(self, names: Sequence[str]) -> None:
        for name in names:
            self.uses[name] -= 1
            if self.uses[name] <= 0:
                self._constants.pop(name, None)


def _read_by(node: Any) -> list[str]:
    """With all that its subgraphs read."""
    inner = [*nodes_in([node])]
    results = (y.name for x in inner for attribute in x.attribute for y in attribute.g.output)
    return [*(name for x in inner for name in x.input), *results]


def _attributes(node: Any) -> dict[str, Any]:
    return {x.name: helper.get_attribute_value(x) for x in node.attribute if not x.ref_attr_name}


def _is(node: Any, name: str) -> bool:
    return node is not None and (domain_of(node), node.op_type) == ("", name)


def _packed_axes(nodes: list[Any], constants: dict[str, Any], uses: Counter[str]) -> dict[str, int]:
    """Of the constants that are only ever the weights of products, each along one axis."""
    wanted = defaultdict[str, list[int | None]](list)
    for node in nodes_in(nodes):
        its = None if domain_of(node) else OPERATORS.get(node.op_type)
        if its and its.packs and (name := node.input[1]) in constants:
            wanted[name].append(its.packs(constants[name], _attributes(node)))
    return {
        name: axis
        for name, (axis, *others) in wanted.items()
        if axis is not None and others == [axis] * (uses[name] - 1)
    }

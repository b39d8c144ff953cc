"""Going through a graph's nodes, and those of its subgraphs and functions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from operator import index
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from cinnlite.errors import (
    ArgumentError,
    BoundsError,
    DTypeError,
    ShapeError,
    TraceError,
)
from cinnlite.onnx.applying import applied
from cinnlite.onnx.files import MAX_DEPTH, Source, domain_of, opsets_of, schema_of
from cinnlite.onnx.layouts import Rows, plain
from cinnlite.onnx.registry import OPERATORS
from cinnlite.onnx.sizes import as_data
from cinnlite.onnx.steps import Steps
from cinnlite.onnx.values import UnknownError, is_known, lasting
from cinnlite.tracing.state.world import ACTIVE

#: Limits on what a model unfolds to: the nodes that it runs, and the bytes of the constants that
#: they make, beyond four times its own.
MAX_NODES, MAX_FOLDED = 200_000, 2**30

_KINDS = ShapeError, DTypeError, BoundsError, TraceError
Scope = MutableMapping[str, Any]
Opsets = Mapping[str, int]


class Evaluator:
    def __init__(self, source: Source) -> None:
        self._source, self._opsets, self._depth = source, opsets_of(source.proto), 0
        self._nodes, self._room = MAX_NODES, MAX_FOLDED + 4 * source.bytes
        self._steps, self._flags = Steps(), set[str]()
        self.failed_at = ""  # the title of a node
        #: By id, each stand-in with the model's inputs whose values it comes from.
        self._origins: dict[int, tuple[Any, frozenset[str]]] = {}

    def run(
        self, nodes: Sequence[Any], constants: Mapping[str, Any], inputs: Mapping[str, Any]
    ) -> list[Any]:
        for name, value in inputs.items():
            self._origins[id(value)] = value, frozenset([name])
        self._flags = {
            name
            for name, x in inputs.items()
            if x.dtype == bool and all(type(n) is int and n == 1 for n in x.shape)
        }
        outputs = [y.name for y in self._source.proto.graph.output]
        return self._body(nodes, outputs, {**constants, **inputs}, self._opsets, {})

    def folded(self, node: Any, constants: Mapping[str, Any]) -> dict[str, Any]:
        """The results of a node whose inputs are all constants."""
        scope = {name: constants[name] for name in node.input if name}
        results = self._body([node], node.output, scope, self._opsets, {})
        return {
            name: lasting(y) if y is not None and y.flags.carray else y
            for name, y in zip(node.output, results, strict=True)
            if name
        }

    def origins(self, *values: Any) -> frozenset[str]:
        found = (self._origins.get(id(x)) for x in values if not is_known(x) or type(x) is Rows)
        return frozenset[str]().union(*(pair[1] for pair in found if pair))

    def _is_from_flags(self, value: Any) -> bool:
        """Whether it is of single bools. With a kernel for each, branches may differ freely."""
        return bool(names := self.origins(value)) and names <= self._flags

    def _body(
        self, nodes: Sequence[Any], outputs: Sequence[str], scope: Scope, opsets: Opsets, given: Any
    ) -> list[Any]:
        """`given` has the attributes of the function that it is in."""
        self._depth, self._nodes = self._depth + 1, self._nodes - max(len(nodes), 1)
        if self._nodes < 0:
            raise ArgumentError(f"it unfolds to over {MAX_NODES:,} nodes")
        if self._depth > MAX_DEPTH:
            raise ArgumentError(f"its graphs and functions are nested over {MAX_DEPTH} deep")
        try:
            for node in nodes:
                inputs = [scope[name] if name else None for name in node.input]
                results = self._node(node, inputs, scope, opsets, given)
                for name, value in zip(node.output, results, strict=False):
                    scope[name] = self._noted(value, inputs)
        finally:
            self._depth -= 1
        return [
            as_data(plain(scope.get(name))) if self._depth == 0 else plain(scope.get(name))
            for name in outputs
        ]

    def _noted(self, value: Any, inputs: Sequence[Any]) -> Any:
        if type(value) is Rows or not is_known(value):
            self._origins.setdefault(id(value), (value, self.origins(*inputs)))
            return value
        value = value if value is None else np.asarray(value)
        self._room -= 0 if value is None or _is_view(value, inputs) else value.nbytes
        if self._room < 0:
            raise ShapeError(f"the constants that it computes take over {MAX_FOLDED:,} bytes")
        return value

    def _node(self, node: Any, inputs: list[Any], scope: Scope, opsets: Opsets, given: Any) -> Any:
        try:
            node, domain = _resolved(node, given), domain_of(node)
            function = self._source.functions.get((domain, node.op_type, node.overload))
            schema = None if function else schema_of(node, opsets)
            defaults = function.attribute_proto if function else _defaults(schema)
            attributes = {x.name: x for x in (*defaults, *node.attribute)}
            if schema is not None and not domain and node.op_type in OPERATORS:
                keywords = {
                    name: self._attribute(x, scope, opsets, given) for name, x in attributes.items()
                }
                extra = {"version": opsets[""], "outputs": len(node.output), "place": index}
                if node.op_type == "If" and self._is_from_flags(inputs[0]):
                    raise UnknownError(inputs[0])
                self._steps.note(OPERATORS[node.op_type], inputs)
                return applied(node.op_type, inputs, keywords, extra)
            function = function or _function_of(
                schema, node, [as_data(plain(x)) for x in inputs], opsets[domain]
            )
            own = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
            return self._body(
                function.node, function.output, own, {**opsets, **opsets_of(function)}, attributes
            )
        except UnknownError as error:
            if self._depth == 1 and not self.origins(error.value):
                error.value = next((x for x in inputs if self.origins(x)), error.value)
            error.args = (_title(node),)
            raise
        except Exception as error:
            if self._depth > 1:
                raise
            self.failed_at = _title(node)
            kind = next((x for x in _KINDS if isinstance(error, x)), ArgumentError)
            raise kind(f"{_title(node)}: {error}") from error

    def _attribute(self, attribute: Any, scope: Scope, opsets: Opsets, given: Any) -> Any:
        value = helper.get_attribute_value(attribute)
        match attribute.type:
            case AttributeProto.TENSOR | AttributeProto.SPARSE_TENSOR:
                return self._source.array(value)
            case AttributeProto.GRAPH:
                return partial(self._subgraph, value, scope, opsets, given)
            case AttributeProto.STRING:
                return value.decode()
            case AttributeProto.STRINGS:
                return [x.decode() for x in value]
        return value

    def _subgraph(self, graph: Any, outer: Scope, opsets: Opsets, given: Any, *inputs: Any) -> Any:
        own = self._source.initializers(graph) | dict(
            zip((x.name for x in graph.input), inputs, strict=False)
        )
        return self._body(
            graph.node, [y.name for y in graph.output], ChainMap(own, outer), opsets, given
        )


def _is_view(value: Any, inputs: Sequence[Any]) -> bool:
    """One that stretches counts in full at load, where it may come to be packed."""
    if ACTIVE.get() is not None and 0 in value.strides:
        return True
    arrays = (x for x in inputs if type(x) is np.ndarray and x.size >= value.size)
    return any(np.may_share_memory(value, x) for x in arrays)


def _resolved(node: Any, given: Mapping[str, Any]) -> Any:
    """With the function's own attributes in place of references to them."""
    if not any(x.ref_attr_name for x in node.attribute):
        return node
    own = onnx.NodeProto()
    own.CopyFrom(node)
    del own.attribute[:]
    for x in node.attribute:
        if (found := given.get(x.ref_attr_name) if x.ref_attr_name else x) is not None:
            own.attribute.append(found)
            own.attribute[-1].name = x.name
    return own


def _defaults(schema: Any) -> list[Any]:
    return [x.default_value for x in schema.attributes.values() if x.default_value.type]


def _function_of(schema: Any, node: Any, inputs: Sequence[Any], opset: int) -> Any:
    """The body that ONNX defines the operator by."""

    def nearest(versions: Sequence[int]) -> int:
        return max((n for n in versions if n <= opset), default=min(versions))

    if not schema.has_context_dependent_function:
        text = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
        return onnx.FunctionProto.FromString(text)
    types = [onnx.TypeProto() if x is None else _type_of(x) for x in inputs]
    version = nearest(schema.context_dependent_function_opset_versions)
    texts = node.SerializeToString(), [x.SerializeToString() for x in types]
    function = onnx.FunctionProto.FromString(
        schema.get_context_dependent_function_with_opset_version(version, *texts)
    )
    if not function.output:
        raise ArgumentError("ONNX does not define it for these inputs and attributes")
    return function


def _type_of(x: Any) -> Any:
    shape = [n if type(n) is int else None for n in x.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def _title(node: Any) -> str:
    return f"{node.op_type} node {node.name or ''.join(node.output[:1])!r}"

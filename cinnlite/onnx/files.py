"""Reading and checking a model. Nothing in it is trusted."""

from __future__ import annotations

import io
import math
import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from cinnlite.errors import ArgumentError, user_line
from cinnlite.onnx.registry import OPERATORS
from cinnlite.onnx.values import bounded, dtype_of, is_compiled, lasting
from cinnlite.onnx.wire import without

#: How deep graphs and functions may be nested, and the first opset that is read.
MAX_DEPTH, FIRST_OPSET = 32, 9
_INITIALIZERS = onnx.ModelProto.GRAPH_FIELD_NUMBER, onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_FAULTS = (
    DecodeError,
    OSError,
    ValueError,
    TypeError,
    KeyError,
    IndexError,
    onnx.checker.ValidationError,
)


class Source:
    """A model that has passed its checks, with its weights as arrays."""

    def __init__(self, model: Any) -> None:
        is_path = isinstance(model, str | os.PathLike)
        if not (is_path or isinstance(model, bytes | bytearray | memoryview | onnx.ModelProto)):
            raise ArgumentError(
                f"{user_line()}: a model is a path, bytes or a ModelProto, "
                f"not {reprlib.repr(model)}."
            )
        self.name = Path(model).stem if is_path else "model"
        self._folder = os.path.dirname(os.path.abspath(model)) if is_path else None
        title = f"{user_line()}: {os.fspath(model) if is_path else 'the model'}"
        try:
            text = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
            with open(model, "rb") if is_path else io.BytesIO(text) as file:
                self.weights: dict[str, Any] = {}
                self.proto = onnx.ModelProto.FromString(without(file, _INITIALIZERS, self._keep))
            graph = self.proto.graph
            self.bytes = self.proto.ByteSize() + sum(x.nbytes for x in self.weights.values())
            bounded([sum(math.prod(x.dims) for x in graph.sparse_initializer)])
            self.weights |= self.initializers(graph)
            if self._folder:
                external_data_helper.load_external_data_for_model(self.proto, self._folder)
            del graph.sparse_initializer[:]
            #: The weights that a call may replace, as ONNX Runtime has it.
            self.defaults = {x.name for x in graph.input if self.proto.ir_version >= 4}
            self.defaults &= self.weights.keys()
            _declare(graph, self.weights)
            self.functions = {(f.domain, f.name, f.overload): f for f in self.proto.functions}
            unsupported = sorted({*self._unsupported()})
            if not unsupported:
                onnx.checker.check_model(self.proto)
        except _FAULTS as error:
            raise ArgumentError(f"{title} cannot be read as an ONNX model: {error}") from None
        if unsupported:
            raise ArgumentError(
                f"{title} has what cinnlite does not support: {', '.join(unsupported)}."
            )

    def _keep(self, file: BinaryIO, length: int) -> None:
        tensor = onnx.TensorProto.FromString(file.read(length))
        name, array = tensor.name, self.array(tensor)
        del tensor
        if name in self.weights:
            raise ValueError(f"two of its weights are named {name!r}")
        self.weights[name] = lasting(array)

    def initializers(self, graph: Any) -> dict[str, Any]:
        dense = {x.name: self.array(x) for x in graph.initializer}
        return dense | {x.values.name: self.array(x) for x in graph.sparse_initializer}

    def array(self, tensor: Any) -> Any:
        if isinstance(tensor, onnx.SparseTensorProto):
            values, places = self.array(tensor.values), self.array(tensor.indices)
            dense = np.zeros(bounded(tensor.dims), values.dtype)
            dense.put(
                np.ravel_multi_index(places.T, dense.shape) if places.ndim > 1 else places, values
            )
            return dense
        if self._folder is None and external_data_helper.uses_external_data(tensor):
            raise ValueError(f"{tensor.name!r} lies in another file, so load it by its path")
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"{tensor.name!r} has the shape {[*tensor.dims]}")
        return numpy_helper.to_array(tensor, self._folder or "")

    def _unsupported(self) -> Iterator[str]:
        graph, opsets = self.proto.graph, opsets_of(self.proto)
        for value in (*graph.input, *graph.output):
            kind, code = value.type.WhichOneof("value"), value.type.tensor_type.elem_type
            if kind not in ("tensor_type", None):
                yield f"inputs or outputs of a {kind.replace('_', ' ')}"
            elif code and value.name not in self.weights and not is_compiled(dtype_of(code)):
                yield f"inputs or outputs of {onnx.TensorProto.DataType.Name(code).lower()}"
        if not FIRST_OPSET <= opsets.get("", FIRST_OPSET) <= onnx.defs.onnx_opset_version():
            old = [x for x in nodes_in(graph.node) if not is_as_in(FIRST_OPSET, x, opsets)]
            yield from (f"{x.op_type} of opset {opsets['']}" for x in old)
        owners: list[Any] = [graph, *self.proto.functions]
        for owner in owners:
            own = opsets if owner is graph else {**opsets, **opsets_of(owner)}
            for node in nodes_in(owner.node):
                is_local = (node.domain, node.op_type, node.overload) in self.functions
                if not (is_local or is_supported(schema_of(node, own))):
                    yield f"{node.domain}.{node.op_type}".lstrip(".")


def opsets_of(owner: Any) -> dict[str, int]:
    return {domain_of(x): x.version for x in owner.opset_import}


def domain_of(node: Any) -> str:
    return "" if node.domain == "ai.onnx" else str(node.domain)


def schema_of(node: Any, opsets: Mapping[str, int]) -> Any:
    named = node.op_type, opsets.get(domain_of(node), 0), domain_of(node)
    return onnx.defs.get_schema(*named) if onnx.defs.has(*named) else None


def is_supported(schema: Any) -> bool:
    if schema is None or schema.name in ("Bernoulli", "SequenceMap"):  # whose bodies are not
        return False
    is_function = schema.has_function or schema.has_context_dependent_function
    return bool(is_function or (not schema.domain and schema.name in OPERATORS))


def is_as_in(opset: int, node: Any, opsets: Mapping[str, int]) -> bool:
    """Whether an older opset has the same version of the operator as that one."""
    own, other = schema_of(node, opsets), schema_of(node, {**opsets, "": opset})
    return opsets[""] < opset and bool(own and other) and own.since_version == other.since_version


def nodes_in(nodes: Sequence[Any]) -> Iterator[Any]:
    """Those of their subgraphs too. The parser limits how deep they lie."""
    for node in nodes:
        yield node
        for x in node.attribute:
            yield from nodes_in(x.g.node)


def _declare(graph: Any, weights: Mapping[str, Any]) -> None:
    """As inputs, so that the graph passes its checks without them."""
    names = {x.name for x in graph.input}
    for name, x in weights.items():
        if name not in names:
            code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, code, x.shape))

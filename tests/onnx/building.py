"""Small models, from ONNX's own text format or from one node."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cinnlite.onnx import load


def parsed(text, opset=21, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def of_node(op, *inputs, opset=22, are_constant=False, **attributes):
    """The result of one node. Lists of floats are float32."""
    arrays = {f"x{n}": np.array(x) for n, x in enumerate(inputs) if x is not None}
    arrays = {name: x.astype("f4") if x.dtype == float else x for name, x in arrays.items()}
    names = [f"x{n}" * (x is not None) for n, x in enumerate(inputs)]
    types = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    )
    result = helper.make_tensor_value_info(
        "y", helper.np_dtype_to_tensor_dtype(arrays["x0"].dtype), []
    )
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], **attributes)], "g", types, [result]
    )
    graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in arrays.items() if are_constant
    )
    if are_constant:
        del graph.input[:]
    model = load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]))
    return model() if are_constant else model(**arrays)

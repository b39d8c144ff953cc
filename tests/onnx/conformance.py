"""ONNX's own node tests on plain numeric tensors.

`python -m tests.onnx.conformance [PATTERN]` runs those whose names match, and counts the verdicts.
"""

import re
import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import cinnlite as cl
from cinnlite.onnx import backend

#: These are outside ONNX's tolerance, and the manual says why.
KNOWN = re.compile(
    "attention_4d_causal_fp16|geglu_tanh|dft_inverse"
    "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)


@cache
def cases():
    def is_numeric(value):
        return value.type.tensor_type.elem_type not in (0, onnx.TensorProto.STRING)

    with warnings.catch_warnings(action="ignore"):
        every = load_model_tests(kind="node")
    return {
        x.name: x
        for x in every
        if all(map(is_numeric, [*x.model.graph.input, *x.model.graph.output]))
    }


def arrays(values):
    return [
        onnx.numpy_helper.to_array(x) if type(x) is onnx.TensorProto else np.asarray(x)
        for x in values
    ]


def compare(got, expected, case):
    """With the tolerances of ONNX's own runner."""
    for ours, theirs in zip(got, arrays(expected), strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (np.ndarray, theirs.dtype, theirs.shape)
        if "float" not in theirs.dtype.name:
            np.testing.assert_array_equal(ours, theirs)
            continue
        rtol = max(case.rtol, 2**-6) if theirs.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, case.atol)


def verdict(case):
    try:
        model = backend.prepare(case.model)
        for inputs, expected in case.data_sets:
            compare(model.run(arrays(inputs)), expected, case)
    except cl.Error as error:
        return f"refused: {error}"
    except AssertionError as error:
        return f"wrong: {' '.join(str(error).split())}"
    return "passed"


if __name__ == "__main__":
    counts = Counter()
    for name in filter(re.compile("".join(sys.argv[1:])).search, cases()):
        kind = (found := verdict(cases()[name])).partition(":")[0]
        counts["known to differ" if kind == "wrong" and KNOWN.search(name) else kind] += 1
        if found != "passed":
            print(name, found[:200], flush=True)
    print(dict(counts))
    sys.exit(counts["wrong"] > 0)

"""Operators where they are delicate, and a sample of ONNX's own tests."""

import re

import numpy as np
import pytest

from docs import operators
from tests.onnx.building import of_node
from tests.onnx.conformance import KNOWN, cases, verdict
from tests.support import ROOT, mostly_long

FOUR, TENS, LEAST = [[[1.0, 2, 3, 4]]], [10.0, 20, 30, 40], -(2**63)
CEIL = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
MATRIX, NONE = [[1.0, -2], [3, 4]], np.zeros(0, int)
DELICATE = [
    ("MaxPool", [[[[-1.0, -2, -3]]]], CEIL, [[[-1, -2]]]),
    ("AveragePool", [[[[2.0, 4, 6]]]], CEIL, [[[2, 5]]]),
    (
        "AveragePool",
        [[[[3.0, 6, 9, 12]]]],
        CEIL | {"kernel_shape": [3], "count_include_pad": 1},
        [[[3, 9, 6]]],
    ),
    ("Conv", [FOUR, [[[1.0, 10]]]], {"auto_pad": "SAME_UPPER"}, [[[21, 32, 43, 4]]]),
    ("Conv", [FOUR, [[[1.0, 10]]]], {"auto_pad": "SAME_LOWER"}, [[[10, 21, 32, 43]]]),
    (
        "Conv",
        [FOUR, [[[1.0, 10]]]],
        {"auto_pad": "SAME_LOWER", "dilations": [2]},
        [[[20, 31, 42, 3]]],
    ),
    ("Conv", [FOUR, [[[1.0, 10, 100]]]], {"auto_pad": "SAME_UPPER", "strides": [2]}, [[[321, 43]]]),
    (
        "Conv",
        [FOUR, [[[1.0, 10, 100]]]],
        {"auto_pad": "SAME_LOWER", "strides": [2]},
        [[[210, 432]]],
    ),
    ("Softmax", [np.zeros((1, 2, 2))], {"opset": 11}, np.full((1, 2, 2), 0.25)),
    ("Softmax", [np.zeros((1, 2, 2))], {"opset": 13}, np.full((1, 2, 2), 0.5)),
    ("Resize", [TENS, None, None, [2]], {}, [10, 30]),
    ("Resize", [TENS, None, None, [2]], {"nearest_mode": "round_prefer_ceil"}, [20, 40]),
    ("Resize", [TENS[:3], None, [1.5]], {}, [10, 10, 20, 30]),
    ("Resize", [TENS[:2], None, [2.0]], {"nearest_mode": "floor"}, [10, 10, 10, 20]),
    ("MatMul", [TENS, TENS], {}, 3000),
    ("Gather", [MATRIX, -1], {"axis": 1}, [-2, 4]),
    (
        "ReduceLogSumExp",
        [[[-np.inf, -np.inf], [np.inf, 0]], [1]],
        {"keepdims": 0},
        [-np.inf, np.inf],
    ),
    ("Div", [[-9, 9], [2, -4]], {}, [-4, -2]),
    ("Mod", [[-9, 9], [2, -4]], {}, [1, -3]),
    ("Mod", [[-9, 9], [2, -4]], {"fmod": 1}, [-1, 1]),
    ("ReduceSum", [MATRIX, NONE], {}, [[6]]),
    ("ReduceSum", [MATRIX, NONE], {"noop_with_empty_axes": 1}, MATRIX),
    ("ReduceSumSquare", [MATRIX, NONE], {"noop_with_empty_axes": 1}, [[1, 4], [9, 16]]),
    ("ReduceSum", [MATRIX, [0, 1]], {"keepdims": 0}, 6),
    ("Slice", [[5, 6, 7, 8], [-1], [LEAST], [0], [-2]], {}, [8, 6]),
    ("Slice", [[5, 6, 7, 8], [1], [3], [0], [-1]], {}, []),
    ("Slice", [[5, 6, 7, 8], [3], [-1], [0], [-1]], {}, []),
]


@pytest.mark.parametrize("are_constant", [False, True])
@pytest.mark.parametrize(("op", "inputs", "attributes", "expected"), DELICATE)
def test_delicate_points(op, inputs, attributes, expected, are_constant):
    got = of_node(op, *inputs, are_constant=are_constant, **attributes)
    assert got.tolist() == np.array(expected).tolist()


@pytest.mark.parametrize("part", mostly_long(range(3)))
def test_a_sample_of_onnxs_own(part):
    names = [name for name in cases() if not KNOWN.search(name)][part * 17 :: 53]
    found = {name: verdict(cases()[name]) for name in names}
    assert not {name: text for name, text in found.items() if text.startswith("wrong")}
    assert [*found.values()].count("passed") > 0.75 * len(names)


@pytest.mark.long
@pytest.mark.parametrize(
    "pattern", ["nonmax.*two_classes", "roialign_aligned_true", "deform_conv_with_mask"]
)
def test_detection(pattern):
    assert {verdict(x) for name, x in cases().items() if re.search(pattern, name)} == {"passed"}


def test_the_manuals_table_is_current():
    assert (ROOT / "docs/operators.md").read_text() == operators.page()

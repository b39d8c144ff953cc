import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.support import DTYPES, INTEGERS, assert_same, corners, like

REFERENCES = {
    "adds": np.add,
    "muls": np.multiply,
    "maxs": lambda x, s: np.where(x == s, s, np.maximum(x, s)),
    "mins": lambda x, s: np.where(x == s, s, np.minimum(x, s)),
    "leaky_relu": lambda x, s: np.where(x >= 0, x, s * x),
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_corner_as_a_run_time_scalar(dtype):
    values = np.resize(corners(dtype), 131)
    x, scalar = like(values, values[0])
    names = [name for name in REFERENCES if "shift" not in name or dtype in INTEGERS]
    kernel = cl.build([x, scalar], [getattr(pe, name)(x, scalar) for name in names])
    for s in corners(dtype):
        for name, got in zip(names, kernel(values, s), strict=True):
            assert_same(got, REFERENCES[name](values, s))


def test_the_scalar_takes_the_dtype_of_the_tensor():
    x, n, s = like(floats := np.float32([1, -2]), ints := np.int8([100, -3]), np.float64(0))
    outputs = [pe.muls(x, np.float64(0.1)), pe.leaky_relu(x, s), pe.adds(n, 30.9), pe.maxs(n, s)]
    tenth = np.float32(0.1)
    expected = [floats * tenth, np.float32([1, -2 * tenth]), ints + np.int8(30), np.int8([100, 0])]
    for got, wanted in zip(cl.build([x, n, s], outputs)(floats, ints, 0.1), expected, strict=True):
        assert_same(got, wanted)


def test_bad_input():
    x = cl.placeholder(4)
    with pytest.raises(cl.DTypeError, match=r"shift_left got float32\. It takes integers"):
        pe.shift_left(x, 1)
    with pytest.raises(cl.ShapeError, match=r"adds got .* as its scalar"):
        pe.adds(x, x)
    with pytest.raises(cl.DTypeError, match="300 does not fit in uint8"):
        pe.adds(x.astype("uint8"), 300)

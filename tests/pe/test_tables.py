import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.inspection import loop_ir
from tests.support import DTYPES, assert_same, corners, like


def test_every_dtype_keeps_its_corner_values():
    tables = [pe.assign_value(corners(dtype), dtype) for dtype in DTYPES]
    for got, dtype in zip(cl.build([], tables)(), DTYPES, strict=True):
        assert_same(got, corners(dtype))


def test_a_table_is_read_like_any_tensor(rng):
    weights, values = rng.standard_normal((40, 30)).T, rng.standard_normal((3000, 30))
    (x,), table = like(values), pe.assign_value(weights, "float64", name="int")
    kernel = cl.build([x], [x @ table, pe.pad(table, 9), pe.assign_value(2.5) + table[1, 2]])
    product, padded, one = kernel(values)
    np.testing.assert_allclose(product, values @ weights, atol=1e-12)
    assert_same(padded, np.pad(weights, 9))
    assert one == 2.5 + weights[1, 2]
    assert weights.tobytes() in [table.data for table in loop_ir(kernel).tables]


def test_the_values_are_copied_and_are_part_of_the_cache_key():
    values = np.float32([1, 2])
    first = pe.assign_value(values)
    values[1] = 3
    results = [cl.build([], table)().tolist() for table in (first, pe.assign_value(values))]
    assert results == [[1, 2], [1, 3]]


@pytest.mark.parametrize(
    ("values", "dtype", "error"),
    [
        ([], "float32", cl.ShapeError),
        (np.zeros(2**20 + 1), "float32", cl.ShapeError),
        ([[1], [2, 3]], "float32", cl.DTypeError),
        (["1"], "float32", cl.DTypeError),
        ([1, None], "float32", cl.DTypeError),
        ([300], "uint8", cl.DTypeError),
        ([np.nan], "int32", cl.DTypeError),
        (np.array([1j]), "float32", cl.DTypeError),
    ],
)
def test_bad_values(values, dtype, error):
    with pytest.raises(error, match="assign_value got"):
        pe.assign_value(values, dtype)

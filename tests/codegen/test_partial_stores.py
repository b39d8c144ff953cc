import pytest

from cinnlite.ir.dtype import FLOAT32, INT64
from cinnlite.ir.expr import Op, const
from cinnlite.ir.index import ONE, ZERO, poly
from cinnlite.ir.stmt import Buffer, Load


@pytest.mark.parametrize(("count", "lanes"), [(-5, 0), (3, 3), (8, 8), (27, 8)])
def test_a_prefix_stores_no_more_than_its_vector_has(count, lanes):
    dtype = FLOAT32.with_lanes(8)
    mask = Op(dtype.mask, "prefix", (const(count, INT64),))
    assert Load(dtype, Buffer("y", FLOAT32, poly(99)), ZERO, ONE, mask).first_lanes == lanes

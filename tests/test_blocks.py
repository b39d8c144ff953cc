import numpy as np

import cinnlite as cl
from cinnlite import blocks
from tests.support import assert_same


def test_a_block_is_used_again_only_when_its_last_view_has_gone():
    x, values = cl.placeholder(2**21), np.ones(2**21, "float32")
    kernel = cl.build([x], x + 1)
    first = kernel(values)
    address, view = first.ctypes.data, first[5:8]
    del first
    second = kernel(-values)
    assert second.ctypes.data != address
    assert view.tolist() == [2, 2, 2]
    del view
    third = kernel(values * 3)
    assert third.ctypes.data == address
    assert third.flags.carray
    assert_same(second, values * 0)


def test_no_more_is_held_than_the_cap():
    arrays = [blocks.empty((2**24 + n,), np.dtype("float32")) for n in range(9)]
    del arrays
    assert 2**27 < sum(map(len, blocks._free)) <= blocks.MAX_HELD_BYTES

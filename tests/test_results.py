"""The memory of large results."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import cinnlite as cl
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


def test_a_result_owns_its_data():
    x, values = cl.placeholder(2**20), np.arange(2**20, dtype="float32")
    kernel, usual = cl.build([x], x + 1), get_handler_name()
    for length in (2**21, 5, 0):  # the first call is checked, and the others are replayed
        result = kernel(values)
        assert result.flags.owndata
        assert result.ctypes.data % 64 == 0
        assert_same(pickle.loads(pickle.dumps(result)), values + 1)
        result.resize(length, refcheck=False)
        assert_same(result, np.pad(values + 1, (0, 2**20))[:length])
        assert get_handler_name() == usual


def test_a_result_with_no_room_leaves_numpy_as_it_was():
    n, usual = cl.var("n"), get_handler_name()
    kernel = cl.build([n], cl.compute((n,), lambda i: i))
    with pytest.raises(cl.OutOfMemoryError):
        kernel(2**47)
    assert get_handler_name() == usual


_HOLDING = """
import psutil
import cinnlite as cl
n = cl.var("n")
kernel = cl.build([n], cl.compute((n,), lambda i: i))
kernel(8)
before = psutil.Process().memory_info().rss
results = [kernel(2**23 + k) for k in range(9)]
del results
print((psutil.Process().memory_info().rss - before) >> 20)
"""


def test_no_more_is_held_than_the_cap():
    assert 128 < int(subprocess.check_output([sys.executable, "-c", _HOLDING])) <= 256

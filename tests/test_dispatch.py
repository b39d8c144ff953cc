import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.expr import PRIMITIVES
from cinnlite.maths import dispatch
from cinnlite.target import TARGETS
from tests.inspection import is_all_vectors, scalar_operations
from tests.support import INTEGERS, assert_same, corners, like


def inverting(target):
    arrays = [np.resize(corners(dtype), 131) for dtype in INTEGERS]
    inputs = like(*arrays)
    outputs = [pe.invert(x, name=dtype) for x, dtype in zip(inputs, INTEGERS, strict=True)]
    kernel = cl.build(inputs, outputs, target=target)
    if TARGETS[target].runs_here:
        for got, x in zip(kernel(*arrays), arrays, strict=True):
            assert_same(got, ~x)
    return kernel


@pytest.mark.parametrize("name", TARGETS)
def test_invert_has_a_vector_form_for_every_integer_on_every_target(name):
    kernel = inverting(name)
    assert kernel.paths == dict.fromkeys(INTEGERS, "vector")
    assert is_all_vectors(kernel)


def test_the_table_decides(monkeypatch, tmp_path):
    monkeypatch.setenv("CINNLITE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(dispatch, "TABLE", [dispatch.Fallback("not", "int8 uint64", "avx2")])
    kernel = inverting("portable")
    assert [name for name, path in kernel.paths.items() if path == "scalar"] == ["int8", "uint64"]
    assert scalar_operations(kernel) == {("not", "int8"), ("not", "uint64")}
    assert set(inverting("avx2").paths.values()) == {"vector"}


def test_one_operation_falls_back_alone(target):
    a, b = np.arange(-50, 50), np.arange(100) % 7 - 3
    x, y = like(a, b)
    alone, among = (
        pe.floor_divide(x, y, name="alone"),
        pe.add(pe.tan(x * 0.5) * pe.erf(y * 0.5) * pe.asinh(x * 2.0), (x + 1) // y, name="among"),
    )
    kernel = cl.build([x, y], [alone, among], target=target)
    assert kernel.paths["among"] == "vector"
    assert kernel.paths["alone"] == "scalar" or target == "portable"  # two lanes are soon done
    assert ("div", "int64") in scalar_operations(cl.build([x, y], among, target=target))
    assert_same(kernel(a, b)[0], a // b)


def test_the_table_names_primitives_and_dtypes():
    for row in dispatch.TABLE:
        assert set(row.primitives.split()) <= set(PRIMITIVES)
        assert all(np.dtype(name).name == name for name in f"{row.operand} {row.result}".split())

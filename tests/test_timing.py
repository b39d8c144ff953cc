import ml_dtypes
import numpy as np
import pytest

import cinnlite as cl


@pytest.fixture(scope="module")
def kernel():
    x = cl.placeholder(3)
    return cl.build([x], x * 2)


def test_each_function_is_timed(kernel):
    timings = cl.benchmark(
        kernel, np.float32([1, np.nan, np.inf]), against={"numpy": lambda x: x + x}, seconds=0.01
    )
    assert list(timings.seconds) == ["cinnlite", "numpy"] and min(timings.seconds.values()) > 0
    assert "numpy" in str(timings)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda x: x * 2.01, "differ"),
        (lambda x: x[:2], "shape"),
        (lambda x: x * np.nan, "nan"),
        (lambda x: (x, x), "2 results"),
    ],
)
def test_results_must_agree(other, words, kernel):
    with pytest.raises(cl.Error, match=words):
        cl.benchmark(kernel, np.float32([1, 2, 3]), against={"other": other})


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.complex64])
def test_narrow_and_complex_results_agree_within_their_epsilon(dtype):
    x, step = np.ones(3, dtype), float(ml_dtypes.finfo(dtype).eps)
    near = {"near": lambda x: (x + step).astype(dtype)}
    assert "near" in cl.benchmark(np.copy, x, against=near, seconds=0).seconds
    with pytest.raises(cl.Error, match="results differ"):
        cl.benchmark(np.copy, x, against={"far": lambda x: x + x}, seconds=0)


def test_writes_are_compared_and_put_back():
    def up(x):
        x += 1

    def down(x):
        x -= 1000

    x = np.zeros(3)
    assert "numpy" in cl.benchmark(cl.jit(up), x, against={"numpy": up}, seconds=0.01).seconds
    with pytest.raises(cl.Error, match="differ"):
        cl.benchmark(cl.jit(up), x, against={"numpy": down}, seconds=0.01)
    assert not x.any()

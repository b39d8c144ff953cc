"""`cinnlite.torch.function`, under PyTorch's own checks."""

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.torch import function
from tests.gradients.differences import normal

pytestmark = pytest.mark.long


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def layer(x, w, rows, scale):
    y = np.tanh(x @ w)
    y[1:] *= y[:-1]
    return y[rows] * scale, y.sum(), y.argmax()


def test_gradcheck(torch):
    x, w = (torch.tensor(normal(*shape), requires_grad=True) for shape in [(3, 4), (2, 4)])
    arguments = x, w.T, torch.tensor([2, 0, 2]), 1.5
    assert torch.autograd.gradcheck(function(layer), arguments)
    assert torch.autograd.gradgradcheck(function(layer), arguments)


def test_a_view_and_complex_numbers(torch):
    z = torch.tensor(normal(3) + 1j, requires_grad=True)
    assert torch.autograd.gradcheck(function(lambda z: (z[::-1], z * z)), z)


def test_nothing_is_copied(torch, monkeypatch):
    seen, call = [], cl.jit(np.sin).__class__.__call__

    def spy(self, *arrays):
        seen.extend([*arrays, *(results := call(self, *arrays))])
        return results

    monkeypatch.setattr(cl.jit(np.sin).__class__, "__call__", spy)
    y = function(lambda x: x + 1)(x := torch.ones(5))
    assert [array.ctypes.data for array in seen] == [x.data_ptr(), y.data_ptr()]


def test_what_autograd_could_not_follow_is_refused(torch):
    x = torch.ones(3, requires_grad=True)
    rng, log = np.random.default_rng(0), []
    for impure in (
        lambda x: np.negative(x, x),
        lambda x: x * rng.random(3),
        lambda x: log.append(1) or x,
    ):
        with pytest.raises(cl.TraceError, match="runs it again"):
            function(impure)(x)
    assert not log and x.tolist() == [1, 1, 1]
    with pytest.raises(cl.ArgumentError, match="argument of its own"):
        function(lambda p: p[0].sum())([x])
    with pytest.raises(cl.DTypeError, match="BFloat16"):
        function(np.sin)(x.bfloat16())


def test_results_and_arrays_are_its_own(torch):
    x, scale = torch.ones(2, requires_grad=True), np.float32([2, 3])
    a, b = function(lambda x, scale: (y := x * scale, y))(x, scale)
    scale[:] = 0
    total = (a.mul_(3) + b).sum()
    assert total == 20 and torch.autograd.grad(total, x)[0].tolist() == [8, 12]

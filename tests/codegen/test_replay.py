"""A call that is like an earlier one skips Python's checks, and must behave as if it had not."""

import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from cinnlite.codegen import replay
from cinnlite.codegen.source import runtime_source
from cinnlite.codegen.toolchain import Compiler
from tests.support import assert_same, random_array

N, M = cl.var("n"), cl.var("m")


@pytest.fixture(scope="module")
def scaled():
    x, scale = cl.placeholder((N, M), name="x"), cl.placeholder((), name="scale")
    return cl.build([x, scale], [x.T * scale, pe.reduce_max(x * 0) + scale])


def replayed(kernel, *arguments, out=None):
    """The result of a call that Python has no part in."""
    result = kernel._replay(arguments, out, 1)
    assert not isinstance(result, bytes)
    return result


@pytest.mark.parametrize("scales", [(2.0, 1e300, 0.1), (np.float32(2), np.float32(3)), (4, 4)])
def test_a_replay_reads_its_own_arguments(scales, scaled, rng):
    scaled(np.ones((5, 40), "float32")[::-1, :30], scales[0])
    for scale in scales:
        x = random_array(rng, (5, 40))[::-1, :30]
        product, total = replayed(scaled, x, scale)
        assert_same(product, x.T * np.float32(scale))
        assert product.flags.c_contiguous and product.flags.owndata and product.flags.writeable
        assert type(total) is np.float32 and total == np.float32(scale)


def test_a_replay_returns_the_arrays_of_out(scaled):
    x = np.ones((2, 3), "float32")
    first, second = ((np.zeros((3, 2), "float32"), np.zeros((), "float32")) for _ in range(2))
    scaled(x, 2.0, out=first)
    assert [id(a) for a in replayed(scaled, x, 3.0, out=second)] == [id(a) for a in second]
    assert (first[0] == 2).all() and (second[0] == 3).all() and (first[1], second[1]) == (2, 3)


def test_ints_tell_plans_apart():
    start = cl.placeholder((), "int8")
    kernel = cl.build([N, start], cl.compute(N, lambda i: i.astype("int8") + start))
    for n, first in [(3, 1), (3, -1), (2, 1), (0, 1)] * 2:
        assert kernel(n, first).tolist() == list(range(first, first + n))
    for bad in [(True, 1), (3, 2**64 - 1), (3, 1.0), (3.0, 1), (3,), (3, 1, 1)]:
        with pytest.raises(cl.Error):
            kernel(*bad)


def views(memory):
    """Arrays that are alike but for one thing, and that overlap or not."""
    locked = memory[:36].reshape(6, 6)
    locked.flags.writeable = False
    square = memory[:36].reshape(6, 6)
    return [
        *(memory[at : at + 36].reshape(6, 6) for at in (0, 1, 35, 36)),
        memory.view("uint8")[1:145].view("float32").reshape(6, 6),
        *(square.T, square[::-1], square.view(">f4"), square.view("int32"), square.reshape(4, 9)),
        *(square.view(np.ma.MaskedArray), locked, memory[36:].reshape(6, 6)[::-1], None, ()),
    ]


@pytest.fixture(scope="module")
def turned():
    x = cl.placeholder((N, N))
    return cl.build([x], x.T)


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), min_size=30, max_size=30))
def test_earlier_calls_never_change_an_outcome(turned, calls):
    def outcome(call, x, out):
        memory = np.arange(72, dtype="float32")
        choices = views(memory)
        try:
            return call(choices[x], choices[out]).tobytes(), memory.tobytes()
        except cl.Error as error:
            return str(error), memory.tobytes()

    for x, out in calls:
        checked = outcome(lambda x, out: turned._checked_call((x,), out, b""), x, out)
        assert outcome(lambda x, out: turned(x, out=out), x, out) == checked


def test_replays_leak_nothing(scaled):
    x, out = np.ones((2, 3), "float32"), (np.zeros((3, 2), "float32"), np.zeros((), "float32"))

    def calls():
        for _ in range(1000):
            scaled(x, 2.0), scaled(x, 2.0, out=out)
        return [sys.getrefcount(thing) for thing in (x, x.dtype, *out)]

    counts = calls()
    tracemalloc.start()
    assert calls() == counts
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 4000


def test_plans_are_dropped_while_other_threads_follow_them(monkeypatch):
    monkeypatch.setattr(replay, "MAX_PLANS", 2)
    x = cl.placeholder(N)
    kernel = cl.build([x], x + 1)

    def calls(length):
        for n in range(200):
            assert (kernel(np.zeros(length + n // 3 % 2, "float32")) == 1).all()

    threads = [threading.Thread(target=calls, args=(n,)) for n in (10, 1000, 50_000)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert len(kernel._plans._plans) <= 4


@pytest.mark.parametrize(("count", "rank"), [(64, 1), (65, 1), (10, 30)])
def test_calls_at_and_past_the_limits(count, rank):
    inputs = [cl.placeholder((1,) * rank) for _ in range(count)]
    kernel = cl.build(inputs, sum(inputs))
    for value in (1, 2):
        assert kernel(*[np.full((1,) * rank, value, "float32")] * count).item() == count * value


def test_the_runtime_compiles_without_warnings():
    command = [*Compiler.find().command, "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=runtime_source(), text=True, check=True)

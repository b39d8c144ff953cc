"""Random numbers, the clock and other library calls are fresh on each call, or refused."""

import functools
import io
import itertools
import queue
import random
import statistics
import time
from types import SimpleNamespace

import numpy as np
import pytest

import cinnlite as cl
from tests.support import assert_same
from tests.tracing.compare import check_calls

X = np.array([3.0, -1, 4])
AT_ITS_LINE = r"^test_unrepeatable.py:\d+: "


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: x + rng.normal(size=3),
        lambda rng, x: x * rng.random() if rng.random() < 0.5 else rng.integers(9),
        lambda rng, x: rng.permutation(x),
        lambda rng, x: rng.shuffle(x),
    ],
)
def test_a_generator_draws_as_in_python(draw):
    check_calls(draw, lambda: np.random.default_rng(0), calls=8)


def test_a_shuffle_keeps_every_row():
    check_calls(
        lambda rows, x: np.random.default_rng(0).shuffle(rows), lambda: np.arange(8.0).reshape(4, 2)
    )


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(3),
        lambda: random.gauss(),
        lambda: statistics.NormalDist().samples(1)[0],
        lambda: np.asarray(__import__("numpy.matlib").matlib.rand(3))[0],
    ],
)
def test_the_global_generators(draw):
    check_calls(lambda _, x: x + draw(), lambda: random.seed(0) or np.random.seed(0))


def test_the_clock():
    stamped = cl.jit(lambda x: x * time.perf_counter())
    for _ in range(3):
        before = time.perf_counter()
        assert before <= stamped(np.ones(3))[0] <= time.perf_counter()


def test_a_file_is_read_and_written_once_for_each_call(tmp_path):
    path, log = tmp_path / "gain", io.StringIO()

    @cl.jit
    def amplified(x):
        log.write(text := path.read_text())
        return x * int(text)

    for gain in (1, 2, 1):
        path.write_text(str(gain))
        assert_same(amplified(X), X * gain)
    assert log.getvalue() == "121"


def test_tofile_is_refused(tmp_path):
    with pytest.raises(cl.TraceError, match=AT_ITS_LINE):
        cl.jit(lambda: X.tofile(tmp_path / "x"))()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("make", [itertools.count, lambda: (n for n in range(3))])
@pytest.mark.parametrize(
    "take", [lambda items: next(items), lambda items: [*zip("a", items, strict=False)]]
)
def test_an_iterator_is_refused_and_keeps_its_items(make, take):
    with pytest.raises(cl.TraceError, match=AT_ITS_LINE):
        cl.jit(take)(items := make())
    assert next(items) == 0


def test_a_refusal_puts_back_draws_and_makes_no_store():
    @cl.jit
    def noisy(state, x):
        state.noise = state.rng.random(3)
        return state.rng.normal(x * 2).strides

    with pytest.raises(cl.TraceError, match=AT_ITS_LINE):
        noisy(state := SimpleNamespace(rng=np.random.default_rng(0)), X)
    assert list(vars(state)) == ["rng"]
    assert state.rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("fail", [lambda x, ids: {}["key"], lambda x, ids: x[ids]])
def test_a_failure_takes_no_second_item_from_a_queue(fail):
    @cl.jit
    def step(state, x, ids):
        state.last = x * items.get_nowait()
        return fail(x, ids)

    items = queue.SimpleQueue()
    for item in (1, 2):
        items.put(item)
    with pytest.raises(cl.TraceError, match=AT_ITS_LINE):
        step(state := SimpleNamespace(), X, np.array([3]))
    assert items.get_nowait() == 2 and not vars(state)


def test_a_failure_after_the_clock_is_pythons():
    def step(log, x):
        log.append(time.time() > 0)
        raise KeyError

    check_calls(step, list)


def test_a_library_call_that_changes_what_the_function_has_read_is_refused():
    state, misses = SimpleNamespace(misses=0), 0

    @functools.cache
    def look_up(key):
        nonlocal misses
        misses, state.misses = misses + 1, state.misses + 1
        return 0

    for function in (lambda: state.misses + look_up(1), lambda: look_up(2) + misses):
        with pytest.raises(cl.TraceError, match="has changed"):
            cl.jit(function)()
    assert cl.jit(lambda: look_up(3) + state.misses)() == 3

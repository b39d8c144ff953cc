"""What a jitted function changes, it changes on every call."""

import contextlib
import copy
import dataclasses
import functools
import operator
import sys
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace

import numpy as np
import pytest

import cinnlite as cl
from examples import adam
from tests.support import assert_same
from tests.tracing import stateful
from tests.tracing.compare import check_calls

X = np.array([3.0, -1, 4])
CALLS = 0


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    assert stateful.check(seed) == "agreed"


def test_adam_trains_as_in_numpy_with_few_builds(monkeypatch):
    step, builds = cl.jit(adam.Trainer.step), []
    monkeypatch.setattr(step, "_build", lambda x, build=step._build: builds.append(x) or build(x))
    (plain, _), (jitted, _) = adam.train(adam.Trainer.step), adam.train(step)
    assert jitted.optimizer.t == len(jitted.losses) == 1000 and 1 <= len(builds) <= 3
    assert jitted.optimizer.rate == plain.optimizer.rate
    np.testing.assert_allclose(jitted.losses, plain.losses, rtol=1e-9)
    for name, expected in plain.parameters.items():
        np.testing.assert_allclose(jitted.parameters[name], expected, rtol=1e-9)


@pytest.mark.parametrize(("make", "key"), [(lambda: {"u": X}, "u"), (lambda: [0, X], -1)])
def test_an_item_of_an_argument_is_rebound(make, key):
    def step(state, x):
        state[key] = state[key] * 2

    check_calls(step, make)


@dataclasses.dataclass
class Body:
    position: np.ndarray
    velocity: np.ndarray


def test_a_write_to_an_array_in_an_object():
    def step(body, x):
        body.position += 0.5 * body.velocity

    check_calls(step, lambda: Body(np.zeros(2), np.ones(2)))


def test_a_method_rebinds_its_attribute():
    class Total:
        value = 0.0

        @cl.jit
        def add(self, x):
            self.value = self.value + x
            return self.value

    total = Total()
    total.add(X)
    assert total.add(X) is total.value and type(total.value) is np.ndarray
    assert_same(total.value, 2 * X)
    assert Total.value == 0


def test_a_class_from_exec_is_the_users():
    exec("class State: t = 0", names := {})
    check_calls(lambda state, x: [setattr(state, "t", state.t + 1), state.t], names["State"])


def test_a_global_a_nonlocal_and_a_captured_array(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)
    last, total = None, np.zeros(3)

    @cl.jit
    def step(x):
        global CALLS
        nonlocal last
        CALLS, last = CALLS + 1, x * 2
        total[:] += x

    for n in range(1, 4):
        step(X * n)
        assert n == CALLS
        assert_same(last, X * n * 2)
    assert_same(total, X * 6)


def test_a_counter_and_a_rate_need_no_trace_for_each_value(capsys):
    def step(state, x):
        print("ran")
        state.t += 1
        state.log.append(x * state.rate / state.t)

    def make():
        return SimpleNamespace(t=0, rate=1.0, log=[])

    check_calls(step, make, lambda state, call: setattr(state, "rate", 0.5**call), calls=30)
    assert len(capsys.readouterr().out.split()) <= 30 + 3


@pytest.mark.parametrize(
    "change",
    [
        lambda s: setattr(s, "list", s.list + [2]),  # noqa: RUF005
        lambda s: setattr(s, "list", [2] + s.list),  # noqa: RUF005
        lambda s: setattr(s, "deque", deque([2]) + s.deque),
        lambda s: setattr(s, "list", operator.iadd(s.list, [2])),
        lambda s: setattr(s, "other", typing.cast(list, s.list)),
        lambda s: list.append(s.list, len(s.list)),
        lambda s: s.deque.append(sum(s.deque)),
        lambda s: s.set.add(len(s.set) + 1),
        lambda s: s.groups[len(s.groups)].append(1),
        lambda s: s.tally.update("aab"),
        lambda s: vars(s).update(other=copy.deepcopy(s.groups)),
    ],
)
def test_changes_to_containers(change):
    def make():
        state = SimpleNamespace(list=[1], deque=deque([1], 2), set={1}, tally=Counter())
        state.groups, state.first = defaultdict(list), state.list
        return state

    check_calls(lambda state, x: change(state), make)


def test_an_operator_in_place_on_a_container_of_its_own():
    def gathered(state, x):
        items, members = both = [0], {0}
        items += state.items
        members |= state.members
        return both

    check_calls(gathered, lambda: SimpleNamespace(items=[1], members={1}))


def test_the_keywords_of_a_partial():
    def step(scale, x):
        scale.keywords["by"] += 1
        return scale(x)

    check_calls(step, lambda: functools.partial(lambda x, by: x * by, by=1))


def test_a_set_takes_no_list():
    def add(members, x):
        try:
            members.add([1])
        except TypeError:
            members.add(1)

    check_calls(add, set)


class Filling(dict):
    def __missing__(self, key):
        dict.__setitem__(self, key, 5)
        return 7


class Doubling(OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)


class Tally(defaultdict):
    def __init__(self):
        super().__init__(int)


class Window(deque):
    def __init__(self):
        super().__init__([], 2)


@pytest.mark.parametrize("kind", [Filling, Doubling, Tally])
def test_a_subclass_of_a_dict(kind):
    def count(table, x):
        new = kind()
        new["a"] = table["a"] = 1 + (table.get("a", 0) if kind is Doubling else table["a"])
        return new

    check_calls(count, kind)


def test_a_new_container_keeps_its_factory_and_its_limit():
    tally, window = cl.jit(lambda: (Tally(), Window()))()
    assert (tally["new"], window.maxlen) == (0, 2)


def test_a_method_that_would_pass_by_an_override_is_refused():
    with pytest.raises(cl.TraceError, match="one by one"):
        cl.jit(lambda table: table.update(a=1))(table := Doubling())
    assert not table


def test_a_dataclass_is_replaced():
    replace = getattr(copy, "replace", dataclasses.replace)
    check_calls(lambda body, x: replace(body, position=x * 2), lambda: Body(X, X))


@pytest.mark.parametrize("error", [KeyError, SystemExit])
def test_an_error_comes_after_the_changes_before_it(error):
    @cl.jit
    def step(state):
        state.t += 1
        state.u += 1
        raise error(state.u * 2)

    with pytest.raises(error) as raised:
        step(state := SimpleNamespace(t=0, u=np.zeros(3)))
    assert state.t == 1 and (state.u == 1).all() and (raised.value.args[0] == 2).all()


def test_exit_comes_after_the_changes_before_it():
    with pytest.raises(SystemExit):
        cl.jit(lambda log: log.append(1) or sys.exit())(log := [])
    assert log == [1]


def test_a_bad_index_comes_between_two_stores():
    def step(state, x):
        state.before = x * 2
        state.after = x[state.ids]

    check_calls(step, SimpleNamespace, lambda s, call: setattr(s, "ids", np.array([call])), 5)


def test_a_bad_index_leaves_a_with_block():
    @contextlib.contextmanager
    def counted(state):
        try:
            yield
        finally:
            state.exits += 1

    def step(state, x):
        with counted(state):
            return x[state.ids]

    check_calls(
        step,
        lambda: SimpleNamespace(exits=0),
        lambda state, call: setattr(state, "ids", np.array([call])),
    )


def test_a_bad_index_inside_try_is_refused_and_not_hidden():
    @cl.jit
    def step(log, x, ids):
        try:
            return x[ids]
        finally:
            log.append(1)

    with pytest.raises(cl.TraceError) as raised:
        step(log := [], X, np.array([3]))
    assert not log and not isinstance(raised.value, IndexError)


@pytest.mark.parametrize(
    "keep",
    [
        lambda x: f"total {x.sum()}",
        lambda x: {"text": str([x]).encode()},
        lambda x: {id(x * 2): 1},
        lambda x: lambda: x,
    ],
)
def test_a_stand_in_is_never_kept(keep):
    log = []
    for function in (keep, lambda x: log.append(keep(x))):
        with pytest.raises(cl.TraceError, match=r"^test_effects.py:\d+: "):
            cl.jit(function)(X)
    assert not log


def test_a_kernel_is_made_with_no_change():
    state = SimpleNamespace(t=0, u=np.zeros(3), rng=np.random.default_rng(0))

    @cl.jit
    def step(x):
        state.t += 1
        state.u += x * state.rng.random()

    step.kernel(X)
    assert state.t == 0 and not state.u.any()
    assert state.rng.random() == np.random.default_rng(0).random()

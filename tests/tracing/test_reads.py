"""Whatever a jitted function reads is current at each call."""

import dataclasses
import enum
import functools
import os
import sys
import types
from collections import ChainMap, deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import cinnlite as cl
from tests.support import assert_same
from tests.tracing.compare import check_calls

X = np.array([3.0, -1, 4])
TABLE = np.ones(3)


def follows(function, change):
    """After each `change(n)`, the jitted function gives the new result of the plain one."""
    jitted, results = cl.jit(function), set()
    for n in range(2, 6):
        change(n)
        assert_same(jitted(X), expected := function(X))
        results.add(expected.tobytes())
    assert len(results) > 1


@dataclasses.dataclass
class Layer:
    weights: np.ndarray


@dataclasses.dataclass(frozen=True, slots=True)
class SlottedLayer:
    weights: np.ndarray


@pytest.mark.parametrize("kind", [Layer, SlottedLayer])
def test_an_array_in_a_dataclass_argument(kind):
    check_calls(
        lambda layer, x: x * layer.weights,
        lambda: kind(np.ones(3)),
        lambda layer, call: layer.weights.fill(call),
    )


@pytest.mark.parametrize("size", [3, 300])
def test_new_contents_of_a_captured_array_need_no_new_trace(size, capsys):
    weights = np.ones(size)

    @cl.jit
    def weighted(x):
        print("traced")
        return x * weights[:3]

    for n in range(4):
        weights.fill(n)
        assert_same(weighted(X), X * n)
    assert len(capsys.readouterr().out.split()) == 1


def test_an_array_in_a_global_or_a_default():
    default = np.ones(3)
    follows(lambda x: x * TABLE, TABLE.fill)
    follows(lambda x, weights=default: x * weights, default.fill)


def test_an_array_whose_values_the_trace_needs():
    table = np.array([4.0, 3, 1])
    follows(lambda x: x * np.sort(table), lambda n: table.put(2, n))
    follows(lambda x: x if table[2] > 3 else -x, lambda n: table.put(2, n))


def test_an_attribute_that_the_function_once_set():
    def scaled(options, x):
        if options.scale is None:
            options.scale = 2.0
        return x * options.scale

    check_calls(
        scaled,
        lambda: SimpleNamespace(scale=None),
        lambda options, call: call == 2 and setattr(options, "scale", 5.0),
    )


def test_getattr_of_an_argument_and_of_a_captured_object():
    def change(options, call):
        if call:
            options.gain = call * 2.0

    check_calls(lambda options, x: x * getattr(options, "gain", 1.0), SimpleNamespace, change)
    config = SimpleNamespace()
    follows(lambda x: x * getattr(config, "gain", 1.0), functools.partial(change, config))


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (set, lambda s: 2 if 3 in s else 1, set.add),
        (set, len, set.add),
        (lambda: deque([1.0], 2), lambda d: d[-1], deque.append),
        (lambda: [1.0] * 257, lambda gains: gains[0], lambda gains, n: gains.insert(0, n)),
        (lambda: [1] * 5000, sum, list.append),
        (lambda: ChainMap({}, {"k": 1}), lambda c: c["k"], lambda c, n: c.maps[1].update(k=n)),
        (lambda: {"a": [{"b": 1}]}, lambda d: d["a"][0]["b"], lambda d, n: d["a"][0].update(b=n)),
    ],
)
def test_a_container_that_is_captured_or_passed(make, read, change):
    captured = make()
    follows(lambda x: x * read(captured), lambda n: change(captured, n))
    check_calls(lambda given, x: x * read(given), make, change)


def test_a_set_keeps_its_order():
    def make():
        numbers = set(range(100))
        numbers -= numbers - {7, 8, 33, 64}
        return numbers

    check_calls(lambda numbers, x: list(numbers), make)


def test_a_sum_of_changing_floats_rounds_as_pythons():
    check_calls(
        lambda terms, x: sum(terms),
        lambda: [1e16, 0.0, -1e16],
        lambda terms, call: terms.__setitem__(1, call + 0.5),
    )


def test_the_environment(monkeypatch):
    follows(lambda x: x * int(os.environ["GAIN"]), lambda n: monkeypatch.setenv("GAIN", str(n)))


def test_a_module_that_is_imported_inside(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_config", module := types.ModuleType("my_config"))

    def amplified(x):
        import my_config
        from my_config import GAIN

        return x * my_config.GAIN + GAIN

    follows(amplified, lambda n: setattr(module, "GAIN", n))


def test_code_that_is_replaced():
    def helper(x):
        return x

    codes = (lambda x: x + 5).__code__, (lambda x: x * 5).__code__
    follows(lambda x: helper(x), lambda n: setattr(helper, "__code__", codes[n % 2]))
    follows(helper, lambda n: setattr(helper, "__code__", codes[n % 2]))


def test_defaults_that_are_replaced():
    def line(x, slope=1.0, *, offset=1.0):
        return x * slope + offset

    follows(line, lambda n: setattr(line, "__defaults__", (float(n),)))
    follows(line, lambda n: line.__kwdefaults__.update(offset=float(n)))


def test_static_leaves_a_decorators_own_default_alone():
    def add(x, offset=1):
        return x + offset

    @functools.wraps(add)
    def add_more(x, offset=10):
        return add(x, offset)

    assert_same(cl.jit(add_more, static=["offset"])(X), X + 10)


@pytest.mark.parametrize("kind", [frozenset, tuple, set])
def test_equal_constants_of_two_types(kind):
    scale, counts = cl.jit(lambda x, factors: x * max(factors)), np.array([100, 120], "int8")
    for factor in (2, 2.0):
        assert_same(scale(counts, kind([factor])), counts * factor)


def test_what_a_named_tuple_or_an_enum_holds_besides_constants():
    pair = namedtuple("Pair", "first second")
    follows(lambda x: x * pair(1, 2).gain, lambda n: setattr(pair, "gain", n))
    mode = enum.Enum("Mode", {"FAST": [1]})
    follows(lambda x: x * mode.FAST.value[-1], mode.FAST.value.append)


def test_a_metaclass_and_the_items_of_a_class():
    class Listing(type):
        def __getitem__(cls, index):
            return cls.gains[index]

        def __len__(cls):
            return len(cls.gains)

        last = property(lambda cls: cls.gains[-1])

    gains = []
    listed = Listing("Listed", (), {"gains": gains})
    follows(lambda x: x * listed[-1] + len(listed) * listed.last, gains.append)

    class Indexed:
        def __class_getitem__(cls, index):
            return gains[index]

    follows(lambda x: x * Indexed[-1], gains.append)


def test_a_class_that_looks_up_its_own_attributes():
    class Lenient:
        def __getattribute__(self, name):
            return object.__getattribute__(self, name)

        def __getattr__(self, name):
            return 0

    options = Lenient()
    follows(lambda x: x * options.gain + options.other, lambda n: setattr(options, "gain", n))


def test_single_dispatch():
    gain = functools.singledispatch(lambda value: 1)
    follows(lambda x: x * gain(x) + gain(1), lambda n: gain.register(np.ndarray, lambda _: n))


@pytest.mark.parametrize("name", ["base", "flags", "strides"])
def test_how_a_captured_array_lies_in_memory_is_refused(name):
    view = np.zeros(6)[::2]
    with pytest.raises(cl.TraceError, match=rf"^test_reads.py:\d+: .*\.{name}"):
        cl.jit(lambda x: x if getattr(view, name) else -x)(X)


@pytest.mark.long
def test_the_weights_of_a_torch_module():
    import torch

    layer = torch.nn.Linear(3, 3)
    follows(lambda x: x * layer.weight.detach().numpy()[0], layer.weight.data.fill_)

"""`cl.tune`. Most tests search a made-up landscape, with kernels that only move a fake clock."""

import json
import math
import shutil
import threading
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.tuning import records, search, timing
from tests.support import python

X = cl.placeholder((cl.var("n"), 64), name="x")
Y = cl.compute(X.shape, lambda i, j: X[i, j] * 2, name="y")
XS = np.ones((8, 64), "float32")
DEFAULT = None


@dataclass(frozen=True)
class Choices:
    rows: int = field(default=2, metadata={"options": (2, 3, 4)})
    columns: int = field(default=8, metadata={"options": (8, 16, 32)})
    idle: bool = field(default=True, metadata={"options": (True, False)})


def tile_of(state):
    tiles = [step.arguments[2:] for step in state.primitives if step.primitive == "tile"]
    return tiles[0] if len(state.primitives) == 1 and tiles else DEFAULT


def tune(*arguments, seconds=1000):
    return tile_of(cl.tune([X], Y, *(arguments or [XS]), seconds=seconds)._states[0])


class World:
    """A build takes a second, and a call what `ms` says of its tile. 4x32 is three moves away."""

    def __init__(self):
        self.now, self.built, self.scheduled, self.faults = 0.0, [], [], {}
        self.ms = {DEFAULT: 10, (2, 8): 10, (3, 8): 9, (3, 32): 7, (4, 32): 5}

    def perf_counter(self):
        return self.now

    def schedule(self, definition, target, choices, typical):
        self.scheduled.append((choices, list(typical.values())))
        s = cl.Schedule([X], Y)
        s[Y].tile(*s[Y].loops, choices.rows, choices.columns)
        return s._states[0]

    def kernel(self, compilation):
        tile = tile_of(compilation.schedules[0])
        self.now += 1
        self.built.append(tile)
        fault = self.faults.get(tile, lambda: 0)

        def call(x):
            self.now += self.ms.get(tile, 12) / 1000
            return (x * 2 + fault(),)

        return call


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CINNLITE_TUNING_DIR", str(tmp_path / "records"))
    return tmp_path / "records"


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(timing, "time", world)
    monkeypatch.setattr(search, "time", world)
    monkeypatch.setattr(search, "Choices", Choices)
    monkeypatch.setattr(search, "Kernel", world.kernel)
    monkeypatch.setattr(search, "schedule_automatically", world.schedule)
    return world


def raising(error):
    def fault():
        raise error

    return fault


def test_the_search_finds_the_best_and_builds_each_schedule_once(world, capsys):
    assert tune() == (4, 32)
    assert len(world.built) == len(set(world.built)) < len(world.scheduled)
    assert {tuple(sizes) for _, sizes in world.scheduled} == {(8,)}
    assert f"{len(world.built) - 1} tried, 2.00x the default's speed" in capsys.readouterr().err


def test_short_searches_keep_to_their_budgets_and_add_up(world):
    found = []
    for _ in range(5):
        start = world.now
        found.append(tune(seconds=4))
        assert world.now - start < 4 + 1.5
    assert found[0] == (3, 8) and found[-1] == (4, 32)
    assert len(world.scheduled) == len({choices for choices, _ in world.scheduled})


def test_ctrl_c_loses_nothing(world):
    world.faults[4, 32] = raising(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        tune()
    world.faults, world.built = {}, []
    assert tune(seconds=0) == (3, 32) and not world.built
    assert tune() == (4, 32) and not {(2, 8), (3, 8), (3, 16)} & {*world.built}


def test_a_tie_keeps_the_default(world):
    world.ms = {DEFAULT: 10, (2, 8): 10, (3, 8): 9.9}
    assert cl.tune([X], Y, XS).to_json() == cl.auto_schedule([X], Y).to_json()


def test_a_winner_that_is_not_confirmed_gives_way_until_it_wins_again(world):
    world.faults[4, 16] = lambda: world.ms.update({(4, 32): 11}) or 0  # tried after 4x32 has won
    assert tune() is tune(seconds=0) is DEFAULT
    world.faults, world.ms[4, 32] = {}, 5
    assert tune() == (4, 32)


def test_wrong_and_failing_schedules_are_passed_over(world):
    world.faults = {(4, 32): lambda: 1, (3, 16): raising(cl.OutOfMemoryError)}
    world.ms[3, 16] = 1
    with pytest.warns(RuntimeWarning, match="results differ"):
        assert tune() == (3, 32)
    world.built = []
    assert tune() == (3, 32) and world.built == [DEFAULT, (3, 32)]


@pytest.mark.parametrize(
    ("ms", "seconds", "ratio", "laps"),
    [
        ([9], 100, 0.9, 20),
        ([9, 9, 9, 30], 100, 0.9, 20),
        ([8, 8, 11], 100, 1, 18),  # a better median is not enough
        ([11], 100, 1.1, 6),
        ([30], 100, 3, 2),
        ([30], 0, 3, 1),
        ([9], 0, 0.9, 3),
    ],
)
def test_a_race(ms, seconds, ratio, laps, world):
    calls = []

    def call(times):
        calls.append(times)
        world.now += next(times) / 1000

    ours, theirs = cycle(ms), cycle([10])
    assert math.isclose(timing.race(partial(call, ours), partial(call, theirs), (), seconds), ratio)
    assert calls == ([theirs, ours, ours, theirs] * laps)[: 2 * laps]


def test_a_kernel_is_tuned_with_its_own_options(world):
    relaxed = cl.build([X], Y, fast_math=True)
    assert tile_of(cl.tune(relaxed, XS, seconds=1000)._states[0]) == (4, 32)
    assert tune(seconds=0) is DEFAULT
    assert tile_of(cl.tune(relaxed, XS, seconds=0)._states[0]) == (4, 32)


def test_a_record_applies_to_its_own_key_alone(world, monkeypatch):
    assert tune() == tune(2 * XS, seconds=0) == (4, 32)
    assert tune(XS[:5], seconds=0) is DEFAULT
    thrice = cl.compute(X.shape, lambda i, j: X[i, j] * 3, name="y")
    assert tile_of(cl.tune([X], thrice, XS, seconds=0)._states[0]) is DEFAULT
    for name, value in (("cpu", "another"), ("get_num_threads", 1000)):
        with monkeypatch.context() as patch:
            patch.setattr(records, name, lambda *_, value=value: value)
            assert tune(seconds=0) is DEFAULT


@pytest.mark.parametrize(("ms", "found"), [(1, (7, 5)), (11, (4, 32))])
def test_version_1_from_another_release(ms, found, world, folder, monkeypatch):
    monkeypatch.setattr(records, "cpu", lambda target: "x86_64 25 1 AMD EPYC avx2")
    monkeypatch.setattr(records, "get_num_threads", lambda: 2)
    (sample,) = shutil.copytree(Path(__file__).with_name("version_1"), folder).iterdir()
    text, world.ms[7, 5] = sample.read_text(), ms
    assert tune(seconds=0) == (7, 5) and list(folder.iterdir()) == [sample]
    assert tune() == tune(seconds=0) == found and sample.read_text() == text


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda record: "", "not JSON"),
        (lambda record: json.dumps(record)[:200], "not JSON"),
        (lambda record: "[]", "lacks"),
        (lambda record: json.dumps(record | {"version": 2}), "version 2.*Upgrade"),
        (lambda record: json.dumps(record | {"trials": {"a": "b"}}), "trials are damaged"),
        (lambda record: json.dumps(record | {"trials": {"a": 0}}), "trials are damaged"),
        (lambda record: json.dumps(record | {"schedule": None}), "something else"),
        (lambda record: json.dumps(record).replace("tile", "tilt"), "damaged at step 1"),
    ],
)
def test_a_damaged_or_newer_record_is_refused_and_kept(damage, words, world, folder):
    tune()
    (path,) = folder.glob("*.json")
    text = damage(json.loads(path.read_text()))
    path.write_text(text)
    for seconds in (0, 10):
        with pytest.raises(cl.ScheduleError, match=f"{path.name} .*{words}"):
            tune(seconds=seconds)
    assert path.read_text() == text


def test_where_records_go(world, folder, monkeypatch):
    folder.write_text("a file is in the way")
    with pytest.raises(cl.ScheduleError, match="Set CINNLITE_TUNING_DIR"):
        tune()
    monkeypatch.delenv("CINNLITE_TUNING_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(folder.parent))
    tune()
    assert len(list(folder.parent.glob("cinnlite/tuning/*.json"))) == 1


def test_a_second_tuner_takes_the_best_so_far_or_waits(world):
    reached, go_on, found = threading.Event(), threading.Event(), []
    world.faults[4, 32] = lambda: reached.set() or not go_on.wait(60)
    tuners = [threading.Thread(target=lambda: found.append(tune())) for _ in range(2)]
    for tuner in tuners:
        tuner.start()
    try:
        assert reached.wait(60) and tune(seconds=0.01) == tune(seconds=0) == (3, 32)
    finally:
        go_on.set()
        for tuner in tuners:
            tuner.join()
    assert found == [(4, 32)] * 2
    assert len(world.scheduled) == len({choices for choices, _ in world.scheduled})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        *(
            (partial(cl.tune, [X], Y, XS, seconds=s), cl.ArgumentError, "seconds is a finite")
            for s in (-1, math.nan, math.inf, "30", None, True)
        ),
        (cl.tune, cl.ArgumentError, "call cl.tune"),
        (partial(cl.tune, np.tanh, XS), cl.ArgumentError, "from cl.jit"),
        (partial(cl.tune, [X], Y, XS, second=1), cl.ArgumentError, "call cl.tune"),
        (partial(cl.tune, cl.Schedule([X], Y), XS), cl.ArgumentError, "call cl.tune"),
        (partial(cl.tune, [XS], Y, XS), cl.ArgumentError, "an input is a cl.placeholder"),
        (partial(cl.tune, [X], Y), cl.ArgumentError, "lacks x"),
        (partial(cl.tune, [X], Y, XS.T), cl.ShapeError, "has shape"),
        (partial(cl.tune, [X], Y, XS.astype(int)), cl.DTypeError, "takes float32"),
        (partial(cl.tune, cl.jit(lambda x: x), XS, y=1), cl.ArgumentError, "keyword"),
    ],
)
def test_bad_input(call, error, words, folder):
    with pytest.raises(error, match=words):
        call()
    assert not folder.exists()


@pytest.fixture
def first_rival_wins(monkeypatch):
    """The real scheduler and real kernels. A race takes a second, and only the first is won."""
    clock, kernels = World(), []

    def race(kernel, *_):
        clock.now += 1
        kernels.append(kernel)
        return 0.5 if kernel is kernels[0] else 1

    monkeypatch.setattr(search, "time", clock)
    monkeypatch.setattr(search, "race", race)
    return kernels


def test_a_later_process_takes_the_schedule_without_scheduler_or_compiler(first_rival_wins):
    source = "f, xs = cl.jit(lambda x: (x * x).sum(axis=0)), np.ones((300, 500), 'float32')\n"
    exec(source, made := {"cl": cl, "np": np})
    f, xs = made["f"], made["xs"]
    default = f.kernel(xs).source
    s = cl.tune(f, xs, seconds=2)
    assert default != f.kernel(xs).source == first_rival_wins[0].source
    heavy = ["islpy", "sympy", "tqdm", "filelock", "cinnlite.schedules.auto"]
    later = f"""import sys
print("cinnlite.tuning.records" in sys.modules)
cl.codegen.toolchain.Compiler.compile = None
{source}s = cl.tune(f, xs, seconds=0)
print(f(xs)[0], [name for name in {heavy} if name in sys.modules])
print(f.kernel(xs).schedule.to_json())
"""
    assert python(later) == f"False\n300.0 []\n{s.to_json().strip()}"


def test_a_method_with_keywords_captured_arrays_and_nested_results(first_rival_wins, rng):
    class Layer:
        weights = rng.standard_normal(500)

        @cl.jit(dynamic={"x": [0]})
        def apply(self, x, *, scale):
            return {"total": [(x * self.weights).sum(axis=0) * scale]}

    layer, xs = Layer(), rng.standard_normal((300, 500))
    s = cl.tune(layer.apply, xs, scale=2.0, seconds=1)
    assert layer.apply.kernel(xs[:9], scale=3.0).source == first_rival_wins[0].source
    assert s.to_json() == first_rival_wins[0].schedule.to_json()
    (total,) = layer.apply(xs[:9], scale=3.0)["total"]
    np.testing.assert_allclose(total, 3 * xs[:9].sum(axis=0) * layer.weights, rtol=0, atol=1e-12)

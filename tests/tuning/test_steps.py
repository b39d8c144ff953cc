"""The schedules of a kernel of several steps: reading, editing, saving and tuning them."""

import copy
import json
import pickle

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import vector
from cinnlite.runtime import profiling
from cinnlite.runtime.arguments import Signature
from cinnlite.schedules.language import stored
from cinnlite.schedules.language.state import State
from cinnlite.tracing.trace import Assumptions
from cinnlite.tuning import search
from cinnlite.tuning.records import Records
from tests.support import define, python

SOURCE = """
def settle(u, ids):
    for _ in range(30):
        u[1:-1] = 0.25 * (u[2:] + u[:-2])
        u[0] += 1.0
    return u[ids].sum(axis=0)
"""
settle = define(SOURCE, "settle")


@pytest.fixture
def arguments(rng):
    return rng.standard_normal((60, 300)), np.array([59, 3, -7])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CINNLITE_TUNING_DIR", str(tmp_path / "records"))
    return tmp_path / "records"


def check(kernel, u, ids):
    ours, theirs = u.copy(), u.copy()
    np.testing.assert_allclose(kernel(ours, ids), settle(theirs, ids), rtol=1e-13)
    np.testing.assert_array_equal(ours, theirs)


def test_each_step_is_scheduled_by_hand_saved_and_pickled(arguments, tmp_path):
    kernel = cl.jit(settle).kernel(*arguments)
    s = cl.Schedule(kernel)
    assert len(s.steps) == len(kernel.schedule.steps) > 1
    assert set(cl.build(s).paths.values()) == {"scalar"}
    plain = copy.copy(s)
    for step in s.steps:
        last = step.stages[-1]
        last.vectorize(last.split(last.loops[0], 7)[1])
    assert plain.to_json() == cl.Schedule(kernel).to_json() != s.to_json()
    check(cl.build(s), *arguments)

    s.save(tmp_path / "s.json")
    exec(s.as_python(), names := {"cl": cl, "kernel": kernel})
    loaded = cl.Schedule.load(tmp_path / "s.json", cl.jit(settle).kernel(*arguments))
    for again in (loaded, names["s"], pickle.loads(pickle.dumps(s))):
        assert cl.build(again).source == cl.build(s).source
    assert cl.build(kernel.schedule, name="settle").source == kernel.source


def test_what_a_schedule_of_steps_refuses(arguments):
    kernel = cl.jit(settle).kernel(*arguments)
    s, other = kernel.schedule, cl.jit(np.negative).kernel(np.ones(3))
    damaged = json.dumps(json.loads(s.to_json()) | {"schedules": [1]})
    for use, error, words in [
        (lambda: s["add"], cl.ScheduleError, r"s.steps\[0\]"),
        (lambda: cl.Schedule.from_json(s.to_json(), other), cl.ScheduleError, "another kernel"),
        (lambda: cl.Schedule.from_json(damaged, kernel), cl.ScheduleError, "damaged"),
        (lambda: cl.Schedule([cl.placeholder(3)]), cl.ArgumentError, "or of a kernel"),
        (lambda: cl.build(s.steps[0]), cl.ArgumentError, "call cl.build"),
    ]:
        with pytest.raises(error, match=words):
            use()


def test_tuning_leaves_the_arguments_and_serves_a_later_process(arguments, monkeypatch):
    winners = []

    def race(kernel, *_):
        winners.append(kernel)
        return 0.5 if kernel is winners[0] else 1

    def one_change(cost):
        """The first choice that gives another schedule."""
        for _ in descend(cost):
            if not winners:
                yield
            else:
                return

    descend = search.descend
    monkeypatch.setattr(search, "race", race)
    monkeypatch.setattr(search, "descend", one_change)
    f, before = cl.jit(settle), arguments[0].copy()
    default = f.kernel(*arguments).schedule.to_json()
    s = cl.tune(f, *arguments, seconds=1000)
    np.testing.assert_array_equal(arguments[0], before)
    assert default != s.to_json() == f.kernel(*arguments).schedule.to_json()
    check(f, *arguments)
    later = f"""import sys
{SOURCE}
s = cl.tune(cl.jit(settle), np.ones((60, 300)), np.arange(3), seconds=0)
print("cinnlite.schedules.auto" in sys.modules, s.to_json())
"""
    assert python(later) == f"False {s.to_json().strip()}"


def test_the_seconds_are_shared_by_the_time_of_the_steps(arguments, monkeypatch):
    kernel, budgets = cl.jit(settle).kernel(*arguments), {}
    steps = [step for step, _ in kernel._program.timers]
    weights = {0: 0.25, 1: 0.745, 2: 0.005}

    def lap(*given):
        seconds = np.array([weights.get(n, 0) / steps.count(n) for n in steps])
        return profiling.lap(*given)._replace(seconds=seconds)

    class Contest(search.Contest):
        def __init__(self, track, step, records, seconds):
            budgets[step] = seconds / search.RACE_SHARE
            super().__init__(track, step, records, seconds)

    monkeypatch.setattr(search, "lap", lap)
    monkeypatch.setattr(search, "Contest", Contest)
    monkeypatch.setattr(search, "descend", lambda cost: ())
    cl.tune(kernel, *arguments, seconds=10_000)
    assert list(budgets) == [1, 0]  # and what the first leaves goes to the second
    assert budgets == pytest.approx({1: 7490, 0: 10_000}, rel=0.01)


@pytest.mark.long
def test_a_real_search_of_a_kernel_with_a_read_only_example(arguments):
    kernel = cl.jit(settle).kernel(*arguments)
    arguments[0].flags.writeable = False
    check(cl.build(cl.tune(kernel, *arguments, seconds=4)), *arguments)


def test_vector_instructions_leave_nothing_to_choose():
    f, x = vector.jit(lambda dst, src: vector.adds(dst, src, 1.5, count=8)), np.zeros(8, "f4")
    assert cl.tune(f, x, x).steps == cl.tune(f.kernel(x, x), x, x).steps == () and not x.any()
    kernel = pickle.loads(pickle.dumps(cl.build(f.kernel(x, x).schedule)))
    assert [kernel(x, x), kernel(x, x)] == [None, None] and (x == 3).all()


@pytest.mark.parametrize("captures", [False, True])
def test_a_record_of_a_loop_that_an_earlier_release_unrolled(captures, folder, rng):
    x, scale = rng.random(500), np.full(500, 0.5) if captures else 0.5

    def relax(x):
        for _ in range(70):
            x = x * scale + 1
        return x

    f = cl.jit(relax)
    assert len(f.kernel(x).schedule.stages) < 70
    variant, inputs = f._standalone([x], {}, Assumptions(freezes_all=True, unrolls_all=True))
    old = f._compilation(variant.recorded)
    (own,) = Records.of_steps(old, Signature("relax", old.program).bind(inputs)[-1])
    folder.mkdir()
    own.write(plain := State(old.program.interface), {})
    own.path.rename(folder / f"{own.parts[0]}-{'0' * 16}-{'0' * 16}.json")

    f = cl.jit(relax)
    assert cl.tune(f, x, seconds=0).to_json() == stored.to_json([plain])
    assert set(f.kernel(x).paths.values()) == {"scalar"}
    np.testing.assert_allclose(f(x), relax(x), rtol=1e-14)

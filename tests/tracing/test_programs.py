"""What a function with writes or long loops is compiled to: its steps, its memory and its C."""

import ctypes
import math
import pickle
import subprocess

import numpy as np
import pytest

import cinnlite as cl
from benchmarks import programs
from benchmarks.time_programs import ARGUMENTS, arguments, outcome
from cinnlite.driver import Compilation
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import INT64
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import LoopIndex, poly
from cinnlite.ir.program import Loop, Operand, Program, Step, parameters_of
from cinnlite.ir.stmt import Run
from cinnlite.ir.update import Window
from cinnlite.lang.compute import new_axes
from cinnlite.target import find_target
from cinnlite.tuning.timing import check_agreement
from tests.inspection import scratch_bytes, statements_in
from tests.support import assert_same, python, random_array
from tests.tracing.test_writes import check_writes


def relax(steps, u):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def relax_purely(steps, u):
    for _ in range(steps):
        u = 0.5 * (u[::-1] + u[:, ::-1])
    return u


def calls(kernel):
    return statements_in(kernel, Run)


@pytest.mark.parametrize(("f", "grids"), [(relax, 1), (relax_purely, 3)])
def test_a_time_loop_grows_in_neither_code_nor_memory(f, grids, rng):
    u = random_array(rng, (400, 400))
    kernel = check_writes(f, 200, u)
    assert len(kernel.source) < 3 * len(cl.jit(f).kernel(4, u).source)
    assert scratch_bytes(kernel) <= grids * u.nbytes
    assert "vector" in kernel.paths.values()


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("a[1:-1] += b[2:] * a[1:-1]; a[a < 0] = 0; a[0] = a[-1]; a[1::2] = a[::2]", 0),
        ("a -= a.max(1, keepdims=True)", 1),
        ("for k in range(9): a[:] = np.minimum(a, a[:, k, None] + a[k])", 2),
        ("a[::-1, [3, 1]] = b[:, :2]; np.add.at(a[1:], [0, 7, 0], b[:3])", 0),
        ("a[[5, 0]] += a[[0, 1]]", 2),
        ("a[1:] = a[:-1]", 599),
        ("c = a.copy(); a[1:] = c[:-1]; b[1:] += c[:-1]", 600),
    ],
)
def test_a_temporary_holds_only_what_overlaps(line, rows, rng):
    names = {"np": np}
    exec(f"def f(a, b):\n    {line}", names)
    kernel = check_writes(names["f"], *random_array(rng, (2, 600, 600), "float64"))
    assert rows * 4800 <= scratch_bytes(kernel) <= rows * 4800 + 64 * rows


def test_offsets_and_constants_may_change_with_the_trip(rng):
    weights = random_array(rng, (40, 7))

    def f(a, x, now):
        for t in range(1, 40):
            now += 0.1
            a[t, 0] = math.sin(t) * now
            for j in range(5):
                a[t, j + 1 : j + 8] += a[t - 1, j : j + 7] * weights[t] + x[j] * (t + j)

    kernel = check_writes(f, random_array(rng, (40, 12)), random_array(rng, 5), 0.3)
    assert len(kernel.schedule.steps) == 5 and len(calls(kernel)) < 24


def test_extents_may_change_with_the_trip(rng):
    def f(a, x):
        for k in range(len(a) - 1):
            column = a[k + 1 :, k] * 3
            a[k + 1 :, k + 1 :] -= np.outer(column, a[k, k + 1 :])
            x[k] += a[k, :k] @ x[:k][::-1] + column.max()

    kernel = check_writes(f, random_array(rng, (70, 70), "int32"), random_array(rng, 70, "int32"))
    assert len(kernel.schedule.steps) < 20
    assert len(calls(kernel)) < 40


def test_a_guarded_read_stays_inside_a_window_that_moves(rng):
    def f(a, out):
        for k in reversed(range(0, 40, 10)):
            out += np.pad(a[k : k + 10], 1000)

    check_writes(f, random_array(rng, 40, "int32"), random_array(rng, 2010, "int32"))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_textbook_programs(name):
    function, given = getattr(programs, name), arguments(name, scale=0.04)
    check_agreement(outcome(cl.jit(function), given), outcome(function, given), name, 1e-12)


def test_a_function_with_no_writes_or_long_loop_is_one_definition():
    x = np.ones((40, 40), "f4")
    plain = cl.jit(lambda x: x @ x).kernel(x)
    copied = cl.jit(lambda x: (x.copy() @ x).astype("f4")).kernel(x)
    assert copied.source == plain.source and str(copied.schedule) == str(plain.schedule)


def test_windows_that_differ_only_in_their_strides_are_cached_apart():
    def f(a, step):
        a[: 4 * step : step] = 1

    for step in (1, 2):
        check_writes(f, np.zeros(8), step)


def test_a_row_that_is_updated_in_place_ends_without_repeating_an_element(rng):
    def f(a):
        a[:, 1:] += 1

    check_writes(f, random_array(rng, (3, 100), "uint8"))


def test_a_program_pickles(rng):
    ours = random_array(rng, (9, 9))
    theirs = ours.copy()
    pickle.loads(pickle.dumps(cl.jit(relax).kernel(3, ours)))(ours[::-1])
    relax(3, theirs[::-1])
    assert_same(ours, theirs)


def test_an_exported_program_runs_alone(tmp_path, rng):
    def paths(d, ids):
        for k in range(len(d)):
            d[:] = np.minimum(d, d[:, k, None] + d[k] + k / 64)
        return d[ids]

    ours, ids, out = abs(random_array(rng, (300, 300))), np.array([3, 1]), np.empty((2, 300), "f4")
    theirs = ours.copy()
    source, header = cl.jit(paths).kernel(ours, ids).export(tmp_path)
    assert "d: inout, float32" in header.read_text()
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread"]
    subprocess.run(["cc", *flags, source, "-o", tmp_path / "paths.so"], check=True)
    exported = ctypes.CDLL(tmp_path / "paths.so").paths
    pointers = [ctypes.c_void_p(x.ctypes.data) for x in (ours, ids, out)]
    assert exported(*pointers) == 0
    assert_same(out, paths(theirs, ids))
    assert_same(ours, theirs)
    ids[0] = 300
    assert exported(*pointers) > 1


def test_a_warm_start_does_not_schedule():
    script = """
import sys, numpy as np, cinnlite as cl
@cl.jit
def f(u):
    for t in range(9):
        u[1:] += u[:-1] * t
f(np.ones(9))
print([name for name in sys.modules if "schedules.auto" in name or name == "islpy"] == [])
"""
    assert [python(script) for _ in range(2)] == ["False", "True"]


def test_a_counter_that_runs_out_of_bounds_fails_after_the_writes_before_it(tmp_path):
    """`for k in range(9): a[k] = b[k * k]`, where nothing has tested the last trip beforehand."""
    k, one = LoopIndex.over("k", poly(9)), (poly(1),)
    a, b = (Window(n, new_axes([poly(30)]), (INT64,), (), "", strides=one) for n in "ab")
    read = Stage("read", (), (INT64,), (b.read([poly(k) * k]),), "")
    slots = parameters_of(interface := Definition([a, b], []))
    body = (Step(0, (poly(k),), (Operand(slots[1]), Operand(slots[0], poly(k))), ""),)
    definitions = (Definition([k, b], [read]),)
    program = Program(interface, slots, definitions, (Loop(k, body, ""),), written=(0,))
    kernel, got = cl.Kernel(Compilation(program, "f", find_target("host"))), np.zeros(60, int)[::2]
    with pytest.raises(cl.BoundsError) as caught:
        kernel(got, np.arange(30))
    assert caught.value.is_from_data and got[:8].tolist() == [0, 1, 4, 9, 16, 25, 0, 0]
    assert "unless a later step" in kernel.export(tmp_path)[1].read_text()

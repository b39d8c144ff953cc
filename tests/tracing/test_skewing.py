"""Loops and runs of writes that go through their arrays a tile at a time."""

import copy

import numpy as np
import pytest

import cinnlite as cl
from benchmarks import programs
from tests.inspection import loops
from tests.support import assert_same, long, long_except
from tests.tracing import stencils


def adam(p, g, m, v):
    m *= 0.9
    m += 0.1 * g
    v *= 0.99
    v += 0.01 * g * g
    p -= 0.01 * m / (np.sqrt(v) + 1e-8)


def on_a_ring(steps, u):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        u[0] = u[-2]


def until_settled(steps, u):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        if u[5, 5] > 0.9:
            break


def checked(function, *arguments):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    (jitted := cl.jit(function))(*ours)
    function(*theirs)
    for got, expected in zip(ours, theirs, strict=True):
        assert_same(got, expected)
    return jitted.kernel(*arguments)


@pytest.mark.parametrize("seed", long_except(range(6), range(40)))
def test_random_stencils(seed):
    stencils.check_program(seed)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (programs.jacobi_2d, [(500, 301)]),
        long(programs.heat_3d, [(120, 31, 40)] * 2),
        long(programs.red_black, [(402, 400)] * 2),
        long(programs.jacobi_1d, [(100_003,)] * 2),
    ],
)
def test_a_stencil_takes_several_trips_at_a_time(function, shapes, rng):
    kernel = checked(function, 38, *(rng.random(shape) for shape in shapes))
    assert [loop for loop in loops(kernel) if loop.skew]
    assert "at a time, on each of" in kernel.explain()


def test_a_run_of_writes_is_one_pass(rng):
    (loop,) = loops(checked(adam, *rng.random((4, 300_001))))
    assert loop.skew and len(loop.body) >= 3


@pytest.mark.parametrize("function", [on_a_ring, until_settled])
def test_what_ties_far_rows_together_goes_a_trip_at_a_time(function, rng):
    assert not any(loop.skew for loop in loops(checked(function, 40, rng.random((400, 300)))))


def test_any_number_of_trips_and_of_threads(rng):
    jitted, u = cl.jit(programs.jacobi_2d), rng.random((500, 301))
    try:
        for steps, threads in zip([20, 21, 33, 1, 17, 0, 50], [1, 2, 3, 5, 7, 2, 64], strict=True):
            cl.set_num_threads(threads)
            jitted(steps, ours := u.copy())
            programs.jacobi_2d(steps, u)
            assert_same(ours, u)
    finally:
        cl.set_num_threads(None)


def test_each_step_of_a_tiled_loop_is_profiled(rng):
    profile = cl.jit(programs.jacobi_2d).profile(20, rng.random((500, 301)))
    assert [step.runs >= 20 and step.seconds > 0 for step in profile.steps] == [True, True]

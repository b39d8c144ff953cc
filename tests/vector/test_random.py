"""Random programs against a lane-by-lane model. Elements that no lane reaches are compared too."""

import copy
import random

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import vector
from cinnlite.ir.dtype import DTYPES
from tests.support import RUNNABLE, assert_same, fenced, long_except
from tests.vector.model import ARITHMETIC, Model, Refused

SIZE = 1200
REAL = [dtype for dtype in DTYPES if not dtype.is_bool and not dtype.is_complex]


def random_mask(choose, lanes, counting):
    if counting:
        return choose.randint(0, 3 * lanes)
    lanes = min(lanes, 128)
    if choose.random() < 0.5:
        return choose.choice([1, lanes, choose.randint(1, lanes)])
    bits = choose.getrandbits(lanes)
    if choose.random() < 0.6:  # runs of lanes
        ends = sorted(choose.sample(range(lanes + 1), 4))
        bits = sum(sign << end for sign, end in zip((-1, 1, -1, 1), ends, strict=True))
    return [bits % 2**64 or 1, bits >> 64]


def random_step(choose, dtype, counting):
    """A function of the module, the tensors and the run-time scalar."""
    lanes = 256 // dtype.bytes
    mask = random_mask(choose, lanes, counting)
    if choose.random() < 0.25:
        name = choose.choice(["set_vector_mask", "reset_mask", "set_mask_count", "set_mask_norm"])
        words = mask[::-1] if isinstance(mask, list) else [mask]
        return lambda v, *_: getattr(v, name)(*words * (name == "set_vector_mask"))
    name = choose.choice([n for n in ARITHMETIC if dtype.is_integer or "shift" not in n])
    scalar = choose.choice([None, choose.randint(0, 9), 0.75 if dtype.is_inexact else 3])
    if "shift" in name:
        scalar = choose.choice([1, 2, 3, choose.randint(0, dtype.bits)])
    strides = choose.choices([1, 1, 1, 2, 3, 0], k=2) + choose.choices([8, 8, 8, 0, 1, 5, 16], k=2)
    params = vector.UnaryRepeatParams(strides[0] or 1, *strides[1:])
    params = params if choose.random() < 0.7 else vector.UnaryRepeatParams()
    form = (mask, choose.randint(0, 3), params)
    form = (choose.randint(0, 3 * lanes),) if choose.random() < 0.3 else form
    dst, src = ((choose.randrange(3), choose.choice([0, 0, 1, 8, lanes, 301])) for _ in "ds")
    is_set_mask = choose.random() < 0.7
    trips, moves = choose.choice([1, 1, 1, 4]), choose.choices([0, 3, lanes // 2], k=2)

    def step(v, tensors, amount):
        for trip in range(trips):
            views = (
                tensors[which][at + trip * move :]
                for (which, at), move in zip((dst, src), moves, strict=True)
            )
            value = amount if scalar is None else scalar
            getattr(v, name)(*views, value, *form, is_set_mask=is_set_mask)

    return step


@pytest.mark.parametrize("seed", long_except(range(6), range(len(REAL) + 5)))
def test_random_programs(seed):
    choose, dtype = random.Random(seed), REAL[(seed + 8) % len(REAL)]
    # gcc takes a minute over narrow floats in vectors that are wider than the processor's.
    targets = [name for name in RUNNABLE if name != "wide" or not dtype.is_narrow]
    target, amount = choose.choice(targets), 2.5
    values = np.random.default_rng(seed).uniform(-100, 100, (2, SIZE))
    if dtype.is_inexact:
        values[:, 1::37] = np.resize([np.nan, np.inf, -np.inf, -0.0], values[:, 1::37].shape)
    start = (values if dtype.is_inexact else values.astype(int)).astype(dtype.numpy)

    def program(steps):
        def function(a, b, amount):
            tensors = a, b, vector.local(SIZE, dtype.numpy)
            for step in steps:
                step(vector, tensors, amount)
            vector.adds(b[SIZE // 2 :], tensors[2], 0, SIZE // 2)

        return vector.jit(function, target=target)

    arrays = [fenced(row, at_end=choose.random() < 0.5) for row in start]
    model, expected, steps = Model(), [*start.copy(), np.zeros_like(start[0])], []
    while len(steps) < 14:
        step = random_step(choose, dtype, model.counting)
        trial = Model(), copy.deepcopy(expected)
        vars(trial[0]).update(vars(model))
        try:
            step(*trial, amount)
        except Refused:
            with pytest.raises(cl.Error):
                program([*steps, step])(*arrays, amount)
        else:
            (model, expected), steps = trial, [*steps, step]
    model.adds(expected[1][SIZE // 2 :], expected[2], 0, SIZE // 2)
    program(steps)(*arrays, amount)
    for got, wanted in zip(arrays, expected, strict=False):
        assert_same(*(a.astype(float) if dtype.is_inexact else a for a in (got, wanted)))

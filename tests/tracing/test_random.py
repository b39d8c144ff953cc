"""Seeded random NumPy programs of exact operations, bit for bit."""

import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import random_array
from tests.tracing.compare import check, evaluator

DTYPES = ["bool", "int8", "uint8", "int16", "int32", "uint64", "int64", "f2", "f4", "f8", ">f4"]
LAYOUTS = [
    lambda a: a,
    lambda a: a.copy("F"),
    lambda a: np.flip(a).copy()[(..., *[slice(None, None, -1)] * a.ndim)],
    lambda a: np.stack([a, a], -1)[..., 0],
    lambda a: np.broadcast_to(a[:1], a.shape) if a.ndim else a[()],
]
STEPS = """
    A + B; A - B; A * B; A / B; A // B; A % B; A & B; A ^ B; A >> 1; A < B; A == B; A * 3; A + 0.5
    A * f; f - A; -A; ~A; abs(A); A ** 2; np.sqrt(A); np.floor(A); np.sign(A); np.square(A)
    np.where(A > 0, B, 1); np.where(A, f, B); np.logical_or(A, B); np.isnan(A); np.clip(A, 1, 9)
    A.astype("f4"); A.astype(bool); A.T; A[::-1]; A[..., 1:]; A[None]; A[..., ::2]; A[-1]; A.ravel()
    A.reshape(-1, 2); np.squeeze(A); np.roll(A, 1); np.tile(A, 2); np.repeat(A, 2, 0); np.diff(A)
    np.pad(A, 1); np.tril(A); np.concatenate([A, B]); np.stack([A, B], -1); np.zeros_like(A)
    (abs(A) + 0).max(0); A.argmin(-1); A.any(0); A.all(); (A > 1).sum(-1, keepdims=True)
    (A > 0) @ (B > 0); np.multiply.outer(A, B); np.swapaxes(A, 0, -1)
"""
STEPS = [step.strip() for step in STEPS.replace("\n", ";").split(";") if step.strip()]


def program(rng, steps):
    """Lines of NumPy that name their results, and the arguments that they run on."""
    values = {}
    for name in "abcd":
        shape = [(), (5,), (3, 5), (3, 1), (2, 3, 5), (0, 5), (5, 5)][rng.integers(7)]
        array = random_array(rng, shape, rng.choice(DTYPES))
        values[name] = LAYOUTS[rng.integers(len(LAYOUTS))](array)
    names, lines, arguments = list(values), [], [*values.values(), 1.25]
    while len(lines) < steps:
        first, second = rng.choice(names, 2)
        line = rng.choice(STEPS).replace("A", first).replace("B", second)
        try:
            with warnings.catch_warnings(action="ignore"):
                result = eval(line, {"np": np, "f": 1.25}, values)
        except (ValueError, TypeError, IndexError):
            continue
        if result.size <= 200 and result.ndim <= 4:
            names.append(f"v{len(lines)}")
            values[names[-1]] = result
            lines.append(f"native({names[-1]} := {line})")
    return "\n".join(lines), arguments


def native(x):
    return x.astype(x.dtype.newbyteorder("="))


def check_program(seed):
    lines, arguments = program(np.random.default_rng(seed), 16)
    check(evaluator(lines, "a, b, c, d, f", native=native), *arguments, exact=True)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_random_programs(seed):
    check_program(seed)

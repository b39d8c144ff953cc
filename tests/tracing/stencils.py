"""Random loops of stencils and writes, run in tiles however small they are, against NumPy's bits.

`python -m tests.tracing.stencils FIRST COUNT` runs those of some seeds.
"""

import random
import sys
import textwrap
from unittest.mock import patch

import numpy as np

import cinnlite as cl
from cinnlite.ir.program import Loop, walk
from cinnlite.programs import skewing
from tests.support import assert_same, define, fenced

SHAPES = [(97,), (40_000,), (61, 9), (150, 301), (203, 40), (45, 6, 11), (70, 30, 33)]
#: I is the interior, R a window like it, and A, B and C are arrays. E is an expression of windows.
#: None only adds to an array, as a loop of those is a sum, which may be taken in another order.
STATEMENTS = """
    A[I] = E | A[I] = E | A[I] += E - 0.5 * A[I] | A[R] = E | A, B = B, A | A[0] = A[1]
    A[-1] = t | A[-2:] = B[-4:-2] | A[..., 0] = B[..., 1] | A[9] = 1 - A[9] | A[0] = A[-1]
    A[20:33] = B[21:34] * 0.5 | A = B.copy(); A[I] = E | A = np.pad(E, 2) | A[1::2] = 1 - B[1::2]
    A = np.pad(E, 2, "edge") | A[2:-2:2] = 0.5 * (B[1:-3:2] + B[3:-1:2]) | A, B = 0.5 * (A + B), A
    A[B > 0.3] = 0.25 | A = np.roll(B, 1, -1) | A[I] = np.abs(B)[R] - np.abs(B)[R]
    w = np.sqrt(np.abs(A) + 1); B[I] = w[R] - w[R] + w[R] | A[1:] = np.maximum(A[1:], B[:-1])
    A[:] = B.max(-1, keepdims=True) - A | A[I] = windows(B, 5, 0).max(-1)[J] | A[:] = row - A
    A *= 0.5; A += B | v = np.pad(np.sqrt(np.abs(A) + 1), 2); B[:] = v[R] - v[R]
"""
EXPRESSIONS = "A[R] | 0.5 * (A[R] + B[R]) | 0.25 * B[R] - A[R] | np.minimum(C[R], A[R] + t)"


def eagerly(strip_bytes):
    """Skew whatever can be."""
    return patch.multiple(
        skewing, LEAST_FOR_LOOP=0, LEAST_FOR_RUN=0, MOST_LAG=0.4, STRIP_BYTES=strip_bytes
    )


def statement(choose, rank):
    def window(margins):
        return ", ".join(f"{2 + n}:{n - 2 or ''}" for n in margins)

    text = choose.choice([x.strip() for x in STATEMENTS.strip().replace("\n", "|").split("|")])
    text = text.replace("E", choose.choice(EXPRESSIONS.split("|")).strip())
    text = text.replace("I", window([0] * rank)).replace(
        "J", ", ".join([":", *["2:-2"] * rank][:rank])
    )
    while "R" in text:
        text = text.replace("R", window(choose.choices([-2, -1, -1, 0, 0, 1, 1, 2], k=rank)), 1)
    names = choose.sample("abc", 3) if choose.random() < 0.7 else choose.choices("abc", k=3)
    return text.translate(dict(zip(map(ord, "ABC"), names, strict=True)))


def check_program(seed):
    """Whether some of it ran in tiles."""
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    shape, dtype = choose.choice(SHAPES), choose.choice(["float32", "float64"])
    body = "\n".join(statement(choose, len(shape)) for _ in range(choose.randint(1, 4)))
    loop = f"for t in range({choose.choice([7, 18, 37])}):\n{textwrap.indent(body, '    ')}"
    text = textwrap.indent(
        f"{loop if choose.random() < 0.8 else body}\nreturn a * 1, b * 1", "    "
    )
    source = f"def program(a, b, c, row, t=2):\n{text}"
    windows = np.lib.stride_tricks.sliding_window_view
    function = define(source, "program", np=np, windows=windows)
    theirs = [rng.uniform(-1, 1, n).astype(dtype) for n in (shape, shape, shape, shape[1:] or 1)]
    ours, jitted = list(map(fenced, theirs)), cl.jit(function)
    try:
        with eagerly(choose.choice([1, 300, 2**13])):
            got = jitted(*ours)
        for a, b in zip((*got, *ours), (*function(*theirs), *theirs), strict=True):
            assert_same(a + 0, b + 0)
    except Exception as error:
        error.add_note(f"seed {seed}, of {dtype}{shape}:\n{source}")
        raise
    body = jitted._variants[0].kernel._program.body
    return any(isinstance(x, Loop) and x.skew for x in walk(body))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tiled = sum(map(check_program, range(first, first + count)))
    print(f"{count} programs agree, and {tiled} of them ran in tiles")

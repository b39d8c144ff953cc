"""Random scalar programs of loops, branches and exits, against CPython.

`python -m tests.tracing.branching FIRST COUNT` runs those of some seeds. Each is called on several
inputs, so that one kernel takes many paths. Every value is a small whole number, so that sums are
exact in any order, and a variable's class may differ from Python's but not its value. Two programs
in three are built `eagerly`, and one in eleven meets ever new lengths.
"""

import copy
import math
import os
import random
import re
import sys
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import cinnlite as cl
from cinnlite.ir.stmt import substitute_in
from cinnlite.schedules.scalar import parallelize, trips
from cinnlite.tracing import trace
from tests.support import define
from tests.tracing.compare import outcome
from tests.tracing.writing import listed

# I is an int, F a float, C a condition, K an index, and V and W variables of those two kinds.
FORMS = {
    "I": listed("""
        V | V | V | J | J | 0 | 1 | 2 | -1 | 5 | int(a[K]) | int(a[K]) | int(m[K, K]) | int(u[K])
        len(a) | (I + I) | (I - I) | (I * I % 11) | (I // 2) | (I % 3) | (I // I) | (I & 7) | abs(I)
        min(I, I) | max(I, I) | (I if C else I) | int(F) | (I or I) | int(C) | find(a, I)
        int(a[K:K].sum())
    """),
    "F": listed("""
        W | W | x[K] | x[K] | y[K] | 1.0 | 0.0 | float(I) | (F + F) | (F - 1) | (F % 7) | abs(F)
        min(F, F) | max(F, F) | (F if C else F) | x[K:].sum() | (F * 2 % 9) | x.max() | (a[K] + 0.0)
    """),
    "C": listed("""
        I < I | I == I | F > F | F <= I | a[K] > 0 | x[K] < 1 | u[K] | (C and C) | (C or C)
        (not C) | 0 <= I < 5 | J % 2 | I != 2
    """),
    "K": listed("J | J | J | J | J - 1 | J + 1 | 0 | -1 | 2 | I % 6 | I % 6 | V % 4 | a[J] | V"),
}
STATEMENTS = listed("""
    V = I % 17 | V = I % 17 | V += 1 | V -= bool(C) | V, V = V, I % 5 | W = F % 13 | W += x[K]
    W = min(W, F) | a[K] = I % 5 | a[K] = I % 5 | x[K] = F % 8 | x[K] = F % 8
    y[K] = (y[K] + F) % 6 | m[K, K] = I % 9 | m[K][K] = I % 9 | u[K] = I % 7
    x[K], x[K] = x[K], x[K] | a[K:K] = 1 | m[K] = m[K][::-1] | z = I % 4 | t = np.roll(t, 1)
    t = t * 2 % 5 + 1 | t[K] = F % 3 | t[J] = x[J] | x[:] = t | V = z | table[K] += 1
    st.append(I % 9) | V = st.pop() | V = st[K] if st else 2 | a[J] = a[J - 1] + a[K] % 2
""")
HEADS = listed("""
    range(6) | range(6) | range(len(a)) | range(1, 5) | range(5, -1, -1) | range(J)
    range(J + 1, 6) | range(2) | range(I % 7) | range(a[K], 6) | range(I % 6, -1, -2)
    range(0, 6, I % 3)
""")
# Of a loop over `e`, which counts to 40 at most.
LONG = listed("range(40) | range(37) | range(3, 36) | range(39, 0, -2) | range(int(m[0, 0]) * 4)")
OWN = listed("""
    V = I % 17 | V = I % 17 | V += 1 | V -= bool(C) | V, V = V, I % 5 | W = F % 13 | W += x[K]
    W = min(W, F) | out[e] = F % 8 | out[e] += 1 | grid[K, e] = I % 9 | grid[J, e] += 1 | s += F
    n += 1 | n += bool(C) | least = min(least, F) | V = I % 17 | W = F % 13 | out[e] = F % 8
""")
EXITS = listed("break | break | continue | continue | return I, F | raise KeyError(3) | assert C")


class Writer:
    def __init__(self, seed):
        self.choose, self.lines, self.loops = random.Random(seed), [], 0
        self.most = self.choose.choice([4, 7, 10, 16])  # lines: a short one raises less often

    def fill(self, text, counters, depth=0):
        def one(letter):
            if letter in FORMS:
                forms = FORMS[letter]
                simple = [x for x in forms if not set(x) & set("IFC")]
                return self.fill(
                    self.choose.choice(simple if depth > 1 else forms), counters, depth + 1
                )
            names = {"V": "pqr", "W": "vw", "J": counters or "013"}
            return self.choose.choice(names[letter]) if letter in names else letter

        return "".join(map(one, text.replace("KeyError", "@"))).replace("@", "KeyError")

    def block(self, depth, counters, in_loop):
        def add(text):
            self.lines.append("    " * depth + self.fill(text, counters))

        for _ in range(self.choose.randint(1, 3) if len(self.lines) < self.most else 1):
            kind = self.choose.random() if depth < 4 and len(self.lines) < self.most else 1
            if kind < 0.25:
                self.loops += 1
                add(f"for i{self.loops} in {self.choose.choice(HEADS)}:")
                self.body(depth, [*counters, f"i{self.loops}"], counters, in_loop)
            elif kind < 0.33:
                self.loops += 1
                add(f"n{self.loops} = 0")
                add(f"while n{self.loops} < 5 and C:")
                add(f"    n{self.loops} += 1")
                self.body(depth, [*counters, f"n{self.loops}"], counters, in_loop)
            elif kind < 0.5:
                add("if C:")
                self.block(depth + 1, counters, in_loop)
                for head in self.choose.choice([[], [], ["else:"], ["elif C:", "else:"]]):
                    add(head)
                    self.block(depth + 1, counters, in_loop)
            elif kind < 0.62:
                add("if C:")
                add("    " + self.choose.choice(EXITS if in_loop else EXITS[4:]))
            else:
                add(self.choose.choice(STATEMENTS))

    def body(self, depth, inside, outside, in_loop):
        self.block(depth + 1, inside, True)
        if self.choose.random() < 0.15:
            self.lines.append("    " * depth + "else:")
            self.block(depth + 1, outside, in_loop)

    def source(self):
        self.block(1, [], False)
        self.block(1, [], False)
        start = ["p, q, r, v, w = 0, 1, int(a[0]), 0.0, x[1]", "t, table = x + 1, np.zeros(6)"]
        has_list = "st" in re.findall(r"\w+", " ".join(self.lines))
        start += ["st = [4, 5]"] * has_list
        start += ["if a[1] > 2:", "    z = 3"] if "z" in "".join(self.lines) else []
        end = (
            "return p + 20 * q + 400 * r + int(table @ np.arange(6)), v + 50 * w + t @ np.arange(6)"
        )
        end += " + sum(st)" * has_list
        lines = [*(f"    {line}" for line in start), *self.lines, f"    {end}"]
        return "\n".join(["def program(a, m, u, x, y):", *lines])


class MapWriter(Writer):
    """Of a long loop whose trips are independent, or nearly."""

    def fill(self, text, counters, depth=0):
        if depth == 0 and text in STATEMENTS:
            text = self.choose.choice(OWN if self.choose.random() < 0.97 else STATEMENTS)
        return super().fill(text, counters, depth)

    def source(self):
        self.lines = [
            "    out, grid, s, n, least = np.zeros(40), np.zeros((6, 40), int), 0.0, 0, 3.0",
            f"    for e in {self.fill(self.choose.choice(LONG), [])}:",
            "        p, q, r, v, w, k = e % 7 - 1, int(a[e % 6]), 1, x[e % 6], 0.0, e % 6",
        ]
        self.block(2, ["k"], True)
        self.block(2, ["k"], True)
        end = (
            "        out[e] += p + 20 * q + 400 * r + v + 50 * w",
            "    return out, grid, s, n, least",
        )
        text = "\n".join(
            [
                "def program(a, m, u, x, y):",
                "    t = table = x + 1",
                "    st = [4]",
                *self.lines,
                *end,
            ]
        )
        return re.sub(r"return (?!out).*", "continue", text).replace(
            "\n            break", "\n            continue"
        )


def find(items, wanted):
    for at, item in enumerate(items):
        if item == wanted:
            return at
    return -1


def arguments(rng, is_twin, more=0):
    x, y = rng.integers(-2, 5, (2, 6)).astype(float)
    a, m, u = (
        rng.integers(-2, 6, 6 + more),
        rng.integers(0, 9, (6, 6 + more), "i4"),
        rng.integers(0, 3, 6, "u1"),
    )
    return [a, m, u, x.copy(), y.astype("f4")] if not is_twin else [a, m, u, *[x.copy()] * 2]


@contextmanager
def eagerly(with_lanes):
    """Each loop that may have threads, or lanes, has them however short it is.

    Its last trip runs first, so that a dependence shows on every run.
    """

    def backwards(loop, *others):
        if loop.kind != "parallel":
            return trips.together(loop, *others)

        def run(ready):
            turned = {ready.var: ready.stop - 1 - ready.var}
            return (replace(ready, body=substitute_in(ready.body, turned)),)

        return trips.together(loop, *others[:-1], run)

    limits = {"LEAST_FOR_THREADS": 0, "LEAST_FOR_LANES": 0 if with_lanes else math.inf}
    with (
        TemporaryDirectory() as cache,
        patch.dict(os.environ, CINNLITE_CACHE_DIR=cache),
        patch.multiple(parallelize, together=backwards, MOST_LEFT=math.inf, **limits),
    ):
        yield


def check_program(seed):
    """Whether it agreed, or else why it was refused."""
    with (
        eagerly(seed % 3 == 2) if seed % 3 else nullcontext(),
        patch.object(trace, "MAX_OPERATIONS", 1100),  # a longer one has been unrolled, and is slow
    ):
        return _check((MapWriter if seed % 5 > 2 else Writer)(seed).source(), seed)


def without_unused_reads(source, given):
    """A read that nothing uses is not checked. Here a bad one leaves a value that any use shows."""
    lines, pattern = source.splitlines(), r"( +)([pqrvwz](?:, [pqr])?) \+?= .*"
    while True:
        function, own = define("\n".join(lines), "program", np=np, find=find), copy.deepcopy(given)
        with warnings.catch_warnings(action="ignore"):
            try:
                return function(*own), own
            except Exception as error:
                at = traceback.extract_tb(error.__traceback__)[1].lineno - 1
                if type(error) is not IndexError or not (found := re.fullmatch(pattern, lines[at])):
                    return outcome(function, *(own := copy.deepcopy(given))), own
        indent, name = found[1], found[2].replace(",", " =")
        poison = "np.nan" if name in "vw" else "10**9 + 7"
        lines[at : at + 1] = (
            f"{indent}{x}"
            for x in ("try:", f" {lines[at].strip()}", "except IndexError:", f" {name} = {poison}")
        )


def _check(source, seed):
    rng = np.random.default_rng(seed)
    function = define(source, "program", np=np, find=find)
    jitted = cl.jit(function)
    for call in range(6):
        theirs = arguments(rng, seed % 7 == 0, call * (seed % 11 == 0))
        given, ours, got = copy.deepcopy(theirs), copy.deepcopy(theirs), None
        with warnings.catch_warnings(action="ignore"):
            expected = outcome(function, *theirs)
        try:
            with warnings.catch_warnings(action="error"):
                got = outcome(jitted, *ours)
            if expected == "IndexError" and got != "IndexError":
                expected, theirs = without_unused_reads(source, given)
            np.testing.assert_equal((got, ours), (expected, theirs))
        except cl.TraceError as error:
            return f"refused: {str(error).partition(': ')[2][:170]}"
        except Exception as error:
            error.add_note(f"seed {seed}: {got!r} for {expected!r}\n{source}")
            raise
    return "agreed"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    os.environ.pop("LD_PRELOAD", None)  # the sanitizers' runtime is for this process, not for gcc
    for verdict, times in Counter(map(check_program, range(first, first + count))).most_common():
        print(f"{times:6} {verdict}")

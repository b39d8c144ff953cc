"""Random programs of views, writes, loops and branches, against central differences.

`python -m tests.gradients.programs FIRST COUNT` runs those of some seeds. One in three has no room
for a tape, and so runs its loops again from checkpoints.
"""

import copy
import random
import sys
from collections import Counter
from unittest.mock import patch

import numpy as np

import cinnlite as cl
from cinnlite.gradients import reversal
from tests.gradients.differences import differences
from tests.support import define
from tests.tracing.writing import listed

# F is a float, A six floats, P a place for six, C a condition, K an index, W and V variables.
FORMS = {
    "F": listed("""
        W | W | x[K] | V[K] | m[K, K] | 0.7 | t | (F + F) | F * F | bump(F) | abs(F) | min(F, F)
        (F if C else F) | A.sum() | x[K:].sum() | A.max() | (A @ A / 4) | m[:K, 1:].sum()
    """),
    "A": listed("""
        x | V | V | P | P | x[k] | (A + A) | (A * A) | (A * F) | bump(A) | np.roll(A, 1)
        np.where(A > 0, A, F) | (m @ A / 3) | np.cumsum(A) | np.maximum(A, F) | m.mean(0)
    """),
    "P": listed("""
        x[:] | x[::-1] | V[:] | m[K] | m[:, K] | m.T[K, ::-1] | m.reshape(-1)[::7] | row[:]
        m.reshape(4, 9)[1, 2:8]
    """),
    "C": listed("F > 0.1 | F < F | x[K] > 0 | k[K] > 2 | J % 2 | (C and C) | (not C)"),
    "K": listed("J | J | J | J - 1 | 0 | -1 | 2 | k[J]"),
}
STATEMENTS = listed("""
    W = bump(F) | W += bump(F) | W *= bell(F) | W, W = W, bump(F) | x[K] = bump(F)
    m[K, K] += bump(F) | V[K] *= bell(F) | x[K], x[K] = x[K], x[K] | x[K:] *= bell(F)
    V = bump(A) | V = V * bell(A) | P = bump(A) | P += bump(A) | P *= bell(A) | P = P * 1
    x[1:] += bump(x[:-1]) / 2 | x[k] = bump(A) | np.add.at(V, k, bump(A)) | V[V < 0.1] *= 0.5
    m[1:-1, 1:-1] = (m[2:, 1:-1] + m[1:-1, :-2]) * bell(F) | m[:K] *= 0.9 | u, v = v + 0, bump(u)
""")
HEADS = listed("""
    range(6) | range(1, 5) | range(5, -1, -1) | range(J) | range(J + 1, 6) | range(2) | range(k[J])
""")


def bump(z):
    return z / (1 + z * z)


def bell(z):
    return 1 / (1 + z * z)


class Writer:
    def __init__(self, seed):
        self.choose, self.lines, self.loops = random.Random(seed), [], 0
        self.most = self.choose.choice([3, 5, 8])

    def fill(self, text, counters, depth=0):
        def one(letter):
            if letter in FORMS:
                simple = [x for x in FORMS[letter] if not set(x) & set("FAC")]
                form = self.choose.choice(simple if depth > 1 else FORMS[letter])
                return self.fill(form, counters, depth + 1)
            names = {"V": "uv", "W": "pq", "J": counters or "013"}
            return self.choose.choice(names[letter]) if letter in names else letter

        return "".join(map(one, text))

    def block(self, depth, counters):
        def add(text):
            self.lines.append("    " * depth + self.fill(text, counters))

        for _ in range(self.choose.randint(1, 3) if len(self.lines) < self.most else 1):
            kind = self.choose.random() if depth < 4 and len(self.lines) < self.most else 1
            name = f"i{len(self.lines)}"
            if kind < 0.25:
                add(f"for {name} in {self.choose.choice(HEADS)}:")
                self.block(depth + 1, [*counters, name])
            elif kind < 0.33:
                add(f"{name} = 0")
                add(f"while {name} < 5 and C:")
                add(f"    {name} += 1")
                self.block(depth + 1, [*counters, name])
            elif kind < 0.48:
                for head in ["if C:", "else:"][: self.choose.randint(1, 2)]:
                    add(head)
                    self.block(depth + 1, counters)
            elif kind < 0.56:
                add("if C:")
                add(
                    "    "
                    + self.choose.choice(["return F", *["break", "continue"] * len(counters)])
                )
            else:
                add(self.choose.choice(STATEMENTS))

    def source(self):
        self.block(1, [])
        self.block(1, [])
        start = "    p, q, u, v, row = t, x[1], x * t, np.full(6, 0.3), m[2]"
        end = "    return p * q + (x + 2 * u) @ (v + x[::-1]) + (m * m.T[0]).sum()"
        return "\n".join(["def program(x, m, t, k):", start, *self.lines, end])


def check_program(seed):
    """Whether it agreed, or else why it was refused."""
    source, rng = Writer(seed).source(), np.random.default_rng(seed)
    function = define(source, "program", np=np, bump=bump, bell=bell)
    jitted, compared = cl.value_and_grad(function, (0, 1, 2)), 0
    for _ in range(3):
        given = rng.normal(size=6), rng.normal(size=(6, 6)), rng.normal(), rng.integers(0, 6, 6)
        try:
            with patch.object(reversal, "BUDGET", reversal.BUDGET if seed % 3 else 100):
                value, slopes = jitted(*given)
            np.testing.assert_allclose(value, function(*copy.deepcopy(given)), 1e-7, 1e-9)
            for number, got in enumerate(slopes):
                fine, coarse = (differences(function, given, number, h) for h in (1e-6, 1e-5))
                margin = 1e-6 * np.abs(fine).max(initial=1)
                is_smooth = np.abs(fine - coarse) < margin  # with no jump between the points
                np.testing.assert_allclose(np.where(is_smooth, got, fine), fine, 0, margin)
                compared += is_smooth.sum()
        except cl.TraceError as error:
            return f"refused: {str(error).partition(': ')[2][:170]}"
        except Exception as error:
            error.add_note(f"seed {seed}:\n{source}")
            raise
    return "agreed" if compared > 64 else "too rough to compare"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for verdict, times in Counter(map(check_program, range(first, first + count))).most_common():
        print(f"{times:6} {verdict}")

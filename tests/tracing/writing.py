"""Random NumPy programs of views, writes and loops, whose operations are all exact.

`python -m tests.tracing.writing FIRST COUNT` runs those of some seeds.
"""

import sys
import textwrap
import warnings
from contextlib import nullcontext

import numpy as np

import cinnlite as cl
from tests.support import define
from tests.tracing.compare import assert_agrees
from tests.tracing.stencils import eagerly

SHAPES = [
    (),
    (6,),
    (6,),
    (37,),
    (4, 6),
    (6, 6),
    (6, 6),
    (6, 19),
    (19, 19),
    (2, 3, 6),
    (0, 6),
    (1, 6),
]
DTYPES = ["float64", "float32", "float32", "int32", "int32", "int64", "uint8", "float16", "bool"]
LAYOUTS = [
    *[lambda a: a.copy()] * 4,
    lambda a: a.copy("F"),
    lambda a: np.stack([a, a], -1)[..., 0],
    lambda a: np.concatenate([a, a], -1)[..., : a.shape[-1]] if a.ndim else a.copy(),
]


def listed(text):
    return [part.strip() for part in text.replace("\n", "|").split("|") if part.strip()]


# A, B and S are views, E is an expression, M a mask, and K a small int that may count trips.
VIEWS = listed("""
    [1:] | [:-1] | [1:-1] | [::2] | [1::2] | [::-1] | [K] | [-1] | [K:K + 2]
    [K:] | [:K] | [..., K:] | [K + 1:, K + 1:] | [K::-1] | [..., K] | [..., 1:]
    [..., :-1] | [..., ::-1] | [..., ::2] | [..., 1::2] | [:, K, None] | [None] | [...] | .T | .T
    [1:-1, 1:-1] | [2:, 1:-1] | [1:-1, :-2] | .reshape(-1) | .reshape(2, -1) | .reshape(-1, 3)
    .ravel() | .squeeze() | .swapaxes(0, -1) | .diagonal() | [ids[0]]
""")
EXPRESSIONS = listed("""
    A | A | A + B | A - B | A * 2 | A * 0.5 + B | A + K | A * f | -A | np.minimum(A, B) | K | f
    np.where(A > B, A, 1) | A.max(0) | A.min() | A - A.max(-1, keepdims=True) | np.roll(A, 1, -1)
    A.copy() | A.astype("f4") | (A > 1).sum(0) | A.argmax(-1) | A[ids] | np.pad(A[1:-1], 1)
    A.astype("i2") @ B.astype("i2") | np.concatenate([A[1:], A[:1]]) | np.zeros(A.shape)
    np.ones_like(A) | np.arange(6) | np.full((4, 6), K) | np.eye(6) | np.array([A, B]) | table[K]
    table[ids] | np.asarray(A) | np.array(A) | np.ascontiguousarray(A)
""")
STATEMENTS = listed("""
    A[...] = E | A[...] = E | A[:] = E | A[K] = E | A[1:] = E | A[...] += E | A[1:-1] -= E
    A[..., K] *= 2 | N += E | N -= E | V = E | V = E | V = A | V = A | N = E | N, V = E, N
    A[M] = K | A[M] += 1 | S[mask(S)] *= S[S > 2] | S[mask(S)] = B[mask(S)] - 1
    A[..., M] = f | np.add(A, E, out=B) | np.max(A, 0, out=B) | np.fill_diagonal(A, K)
    np.copyto(A, E * 1, where=M) | A[...].fill(K) | np.maximum(A, 1, out=A, where=M) | A[ids] = E
    np.add.at(S, ids, 1); S[:0] = 0 | A[ids] += 1 | A[ids[1]] += 1 | A[..., [0, -1]] = K
""")
#: In loops only. P and Q are two variables, and L is a list.
CARRYING = listed("""
    P, Q = Q, P | P, Q = Q, E | P, Q = E, P | P = P + 1 - K % 3 | P = np.minimum(P, E) | P = P[::-1]
    P = np.roll(P, 1) | P = P * 1; P[K] = E | f = f + 1 - 2 * (K % 2) | f += A.max() - A.min()
    P[K] = E | P[K] += E | P[..., K] = Q[..., K] + 1 | P[K] = P[K - 1] | P[:K] -= 1 | P[0] += Q[K]
    L.append(E) | L.append(P) | L.append(A.max()) | n += 1 | n = 1 - n | P[n] = K
""")
HEADS = listed("""
    K in range(T) | K in range(T) | K in range(T) | K in range(1, T, 2) | K in reversed(range(T))
    K in range(T, -2, -3) | K in range(len(P)) | K, _ in enumerate(P) | K, _ in zip(range(T), P.T)
""")
INNER_HEADS = listed("K in range(step) | K in range(step + 1, T) | K in range(T) | K in range(2)")
#: Where NumPy's own layout is not known, or it would compute in the dtype of `out`.
REFUSALS = "which memory", "is not contiguous", "out= takes", "this loop is unrolled"
TABLE = np.arange(24).reshape(4, 6) % 7


def mask(x):
    if not x.size:
        raise IndexError("NumPy takes an empty mask for an axis of any length")
    return x > 2


class Writer:
    """It keeps each statement that NumPy runs without an error."""

    def __init__(self, rng):
        self.rng, self.names, self.lines = rng, ["a", "b", "c"], []
        self.arrays = [self.array() for _ in self.names]
        self.layouts = [self.pick(LAYOUTS) for _ in self.names]
        self.is_twin = rng.random() < 0.15

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def array(self):
        return np.array(self.rng.integers(0, 6, self.pick(SHAPES)), self.pick(DTYPES))

    def arguments(self):
        a, b, c = (layout(x) for layout, x in zip(self.layouts, self.arrays, strict=True))
        return a, a if self.is_twin else b, c, np.array([1, 0, 1, -1]), 1.5

    def fill(self, template, counters, fresh):
        first, second = self.rng.permutation(self.names)[:2]
        template = template.replace("P", first).replace("Q", second).replace("L", "items")

        def view():
            steps = [self.pick(VIEWS) for _ in range(self.pick([0, 0, 1, 1, 1, 2, 3]))]
            return self.pick(self.names) + "".join(steps)

        template = template.replace("None", "none").replace("M", self.pick(["mask(S)", "mask(B)"]))
        while "E" in template:
            template = template.replace("E", self.pick(EXPRESSIONS), 1)
        first = view()
        for letter, text in [("A", first), ("B", self.pick([view(), first[0] + view()[1:]]))]:
            template = template.replace(letter, text, 1) if self.rng.random() < 0.3 else template
            template = template.replace(letter, self.pick([text, view()]))
        template = (
            template.replace("S", first).replace("None", "none").replace("N", self.pick(self.names))
        )
        small = self.pick([*counters, *counters, "0", "1", "2"])
        return template.replace("V", fresh).replace("K", small).replace("none", "None")

    def function(self, lines):
        lines = [
            "items, n = [], 0",
            *lines,
            f"return {', '.join(self.names)}, f, n, np.array(items)",
        ]
        source = "def program(a, b, c, ids, f):\n" + textwrap.indent("\n".join(lines), "    ")
        return define(source, "program", np=np, table=TABLE, mask=mask), source

    def open_loop(self, indent, heads, counter):
        trips = str(self.pick([2, 3, 4, 5, 6, 6, 9, 18, 19, 37, 45, 70, 130][: 13 - 4 * indent]))
        head = self.pick(heads).replace("(T", f"({trips}").replace(" T", f" {trips}")
        head = head.replace("K", counter).replace("P", self.pick(self.names))
        lines = [f"{'    ' * indent}for {head}:", f"{'    ' * indent}    pass"]
        try:
            self.function([*self.lines, *lines])[0](*self.arguments())
        except (TypeError, AttributeError):
            return self.open_loop(indent, heads, counter)
        self.lines += lines

    def add(self, indent, counters):
        fresh = f"v{len(self.names)}"
        template = self.pick(CARRYING if indent and self.rng.random() < 0.5 else STATEMENTS)
        names = [*self.names, *[fresh] * ("V" in template)]
        for _ in range(30):
            line = "    " * indent + self.fill(template, counters, fresh)
            if "np." not in line and ("= table" in line or ", table" in line):
                continue  # a view of it would be written to
            old, self.names = self.names, names
            try:
                results = self.function([*self.lines, line])[0](*self.arguments())
                if all(np.size(x) < 8000 and np.all(np.abs(x) <= 127) for x in results):
                    self.lines.append(line)
                    return
            except (ValueError, TypeError, IndexError, AttributeError, OverflowError, NameError):
                pass
            self.names = old

    def write(self):
        for _ in range(self.rng.integers(2, 6)):
            if self.rng.random() < 0.5:
                self.add(0, [])
                continue
            self.open_loop(0, HEADS, "step")
            for _ in range(self.rng.integers(1, 5)):
                if self.rng.random() < 0.8:
                    self.add(1, ["step", "step % 2"])
                    continue
                self.open_loop(1, INNER_HEADS, "j")
                for _ in range(self.rng.integers(1, 3)):
                    self.add(2, ["step", "j", "j", "j % 2"])
        kept = [name for name in self.names if self.rng.random() < 0.6]
        self.names = kept or self.names[-1:]
        return self.function(self.lines)


def _twins(values):
    arrays = [x for x in values if isinstance(x, np.ndarray)]
    return [[a is b for a in arrays] for b in arrays]


def check_program(seed):
    """Whether it was compiled, and not refused."""
    with warnings.catch_warnings(action="ignore"):
        writer = Writer(np.random.default_rng(seed))
        function, source = writer.write()
        theirs, ours = writer.arguments(), writer.arguments()
        expected = function(*theirs)
    try:
        with eagerly(64) if seed % 2 else nullcontext():
            got = cl.jit(function)(*ours)
        pairs = zip((*got, *ours), (*expected, *theirs), strict=True)
        assert_agrees(*([np.asarray(x) for x in side] for side in zip(*pairs, strict=True)), True)
        assert _twins((*got, *ours)) == _twins((*expected, *theirs))
    except Exception as error:
        if any(reason in str(error) for reason in REFUSALS):
            return False
        error.add_note(f"seed {seed}, for {[(x.shape, x.dtype) for x in ours[:3]]}:\n{source}")
        raise
    return True


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    compiled = sum(map(check_program, range(first, first + count)))
    print(f"{compiled} programs agree with NumPy, and {count - compiled} were refused.")

"""Lists and arrays whose lengths data decides, against plain Python."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from tests.support import mostly_long
from tests.tracing.compare import outcome
from tests.tracing.test_control import check, function_of

INPUTS = [3, 1, 4, 1, 5, 9, 2, 6], [0] * 8, [7, 6, 5, 4, 3, 2, 1, 0]
ODD = "out = []\nfor v in x:\n    if v % 2:\n        out.append(v)\n"

CASES = {
    "a result": ODD + "return out",
    "an array": ODD + "return np.array(out)",
    "later work": ODD
    + "a = np.array(out, float)\nreturn (a - a.sum()) * 2, np.cumsum(a), len(out)",
    "a padded array": ODD + "return np.concatenate([np.array(out, int), x])",
    "a table of pairs": ODD + "a = np.array(out, int)\nreturn np.abs(a[:, None] - a).sum(0)",
    "built-in functions": ODD + "return sum(out), max(out), min(out), 9 in out, any(out)",
    "indices": ODD + "out[0] += 1\nout[-1] = 7\nreturn out[x[1]], out[-x[3]], out",
    "slices": ODD + "other = out[::-1]\nout.reverse()\nother.pop()\nreturn other, out[1:3], out",
    "a loop over it": ODD + "s = 0\nfor i, v in enumerate(out):\n    s += i * v\nreturn s",
    "extending": ODD + "out += [1, 2]\nout.extend(x)\nout.extend(out)\nreturn out",
    "a comprehension": "return [i * 0.5 for i in range(8) if x[i] > 2 if i != 4]",
    "nested loops": "return [(i, j) for i in range(8) if x[i] for j in range(i) if x[j] > x[i]]",
    "pairs as rows": "return np.array([(i, v) for i, v in enumerate(x) if v > 4])",
    "a while": """
        n, factors, p = int(x[0] + 2) * 360, [], 2
        while n > 1:
            while n % p == 0:
                factors.append(p)
                n //= p
            p += 1
        return factors
        """,
    "a monotonic stack": """
        spans, stack = np.zeros(len(x), int), []
        for i in range(len(x)):
            while stack and x[stack[-1]] <= x[i]:
                stack.pop()
            spans[i] = i - stack[-1] if len(stack) > 0 else i + 1
            stack.append(i)
        return spans
        """,
    "quicksort": """
        todo = [(0, len(x) - 1)]
        while todo:
            low, high = todo.pop()
            if low >= high:
                continue
            at = low
            for j in range(low, high):
                if x[j] < x[high]:
                    x[at], x[j] = x[j], x[at]
                    at += 1
            x[at], x[high] = x[high], x[at]
            todo.append((low, at - 1))
            todo.append((at + 1, high))
        """,
    "a queue": """
        queue, order, seen = [0], [], np.zeros(10, bool)
        while len(queue):
            u = queue.pop(0)
            order.append(u)
            for v in (x[u % 8], (u + 3) % 10):
                if not seen[v]:
                    seen[v] = True
                    queue.append(v)
            if len(order) == 6:
                break
        return order, queue
        """,
    "a helper's name for it": """
        def push(items, v):
            if v > 2:
                items.append(v * 1.5)
        a, b = [], [0.0]
        for v in x:
            push(a, v)
            push(b, v - 2)
        return a, b
        """,
    "one helper for two types": """
        def large(values):
            return [v for v in values if v > 2]
        return [np.array(large(values)) for values in (x, x * 0.5)]
        """,
    "one for each trip": """
        counts = np.zeros(8, int)
        for i in range(8):
            smaller = [v for v in x if v < x[i]]
            counts[i] = len(smaller) + sum(smaller)
        return counts
        """,
    "read while it grows": """
        out = [x[0]]
        for i in range(9000):
            out.append((out[-1] * 5 + x[i % 8]) % 101)
        return np.array(out)
        """,
    "rows of lengths from data": "return [i + j for i in range(8) for j in range(x[i])]",
    "a long loop in a branch": """
        out = []
        if x[0]:
            for i in range(5000):
                out.append(x[i % 8])
        return out
        """,
    "a copy of another type": ODD + "b = out[:]\nb.append(0.5)\nreturn np.array(out) // 2, b",
    "joining": ODD + "r = [1]\nr.extend(out)\nq = []\nq += out\nreturn r + list(q), out == []",
    "slices of an array": "r = []\nfor i in range(8):\n    r.extend(x[: x[i]])\nreturn r",
    "an early return": "if x[0] > 5:\n    return []\nif x[0] < 1:\n    return [8, 9]\n"
    + ODD
    + "return out",
    "levels": """
        todo, count = [x[0]], 0
        while todo:
            found = []
            for v in todo:
                if v > 1:
                    found.extend([v // 2, v - 2])
            todo.clear()
            todo.extend(found)
            count += len(todo)
        return count
        """,
    "a table in a list": """
        ways = [0] * 3000
        ways[0] = 1
        for coin in x:
            for total in range(coin + 1, 3000):
                ways[total] = (ways[total] + ways[total - coin - 1]) % 1009
        return ways[-1], ways[x[0]]
        """,
    "two lengths from data": "return np.ones((x[0], x[1])).sum(0), np.arange(x[0], x[5], 2)",
    "a number beside a list": "return float(x[0]) == [3.0], x[1] + [1, 2]",
    "an empty one is popped": "s = [1]\nfor v in x:\n    x[0] += 1\n    if v > 3:\n        s.pop()",
    "an array of a length from data": """
        counts = np.zeros(x.max() + 1, int)
        for v in x:
            counts[v] += 1
        return counts, np.arange(x[0] - 1), np.ones((x[1], 2)) * np.full((x[1], 1), 3)
        """,
    "a negative length": "return np.zeros(x[0] - 5)",
    "a slice as a result": "return x[: x[0]].copy(), x[x[1] : 5] * 2",
}


@pytest.mark.parametrize("name", mostly_long(CASES))
def test_a_case(name):
    check(CASES[name], *INPUTS)


def test_the_classes_of_the_results():
    jitted = cl.jit(function_of(ODD + "return out, [i for i in range(8) if x[i]], np.array(out)"))
    numpys, pythons, array = jitted(np.array(INPUTS[0], "int16"))
    assert (type(numpys[0]), type(pythons[0]), array.dtype) == (np.int16, int, np.int16)
    assert array.flags.writeable
    assert jitted(np.zeros(8, "int16"))[2].dtype == float


PROGRAM = cl.jit(
    function_of("""
        stack = []
        for code in x:
            if code >= 0:
                stack.append(code)
            elif code == -1:
                stack.pop()
            elif code == -2:
                stack.pop(0)
            elif code == -3:
                stack.extend(stack[:40])
            elif code == -4:
                stack.reverse()
            else:
                stack[code + 5] = len(stack)
        return stack
        """),
    dynamic={"x": 0},
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.integers(-7, 20), max_size=150))
def test_any_run_of_operations(codes):
    x = np.array(codes, int)
    assert outcome(PROGRAM, x) == outcome(PROGRAM.__wrapped__, x)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (ODD + "out.sort()", "data decides the length of out, so it has no .sort"),
        (ODD + "for v in out:\n    out.append(v)", "out changes its length under the `for`"),
        ("out = []\nif x[0]:\n    out.append(x)\nreturn out", "its items are numbers, or tuples"),
        ("return [1, 2] * x[0]", "has no value until the kernel runs"),
        ("return (1, 2) * int(x[0])", "has no value until the kernel runs"),
        (ODD + "out.append((1, 2))", "its items must be alike"),
    ],
)
def test_what_is_refused(body, message):
    with pytest.raises(cl.TraceError, match=message):
        cl.jit(function_of(body))(np.array(INPUTS[0]))


@pytest.mark.long
def test_such_a_kernel_can_be_tuned_timed_and_pickled():
    jitted, x = cl.jit(function_of(ODD + "return np.array(out) * 0.5")), np.arange(999)
    cl.tune(jitted, x, seconds=0.3)
    cl.benchmark(jitted, x)
    for call in jitted, pickle.loads(pickle.dumps(jitted.kernel(x))):
        np.testing.assert_array_equal(call(x), x[1::2] * 0.5)


def test_a_long_result_is_freed():
    jitted, x = cl.jit(function_of(ODD + "return np.array(out)")), np.arange(2_000_000)
    np.testing.assert_array_equal(jitted(x), x[1::2])
    before = resident()
    for _ in range(40):
        jitted(x)
    assert resident() - before < 80e6


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def test_exported_c_hands_its_result_to_the_caller(tmp_path):
    kernel = cl.jit(function_of(ODD + "return np.array(out)")).kernel(np.array(INPUTS[0]))
    source, header = kernel.export(tmp_path)
    assert "for the caller to free()" in header.read_text()
    (tmp_path / "main.c").write_text("""
        #include <stdlib.h>
        #include "f.h"
        int main(void) {
            int64_t x[] = {3, 1, 4, 1, 5, 9, 2, 6}, record[2];
            if (f(x, record) || record[1] != 5) return 1;
            int64_t *odd = (int64_t *)(intptr_t)record[0], last = odd[4];
            free(odd);
            return last != 9;
        }""")
    flags = "-O2", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-pthread"
    subprocess.run(["gcc", *flags, source, tmp_path / "main.c", "-o", tmp_path / "a"], check=True)
    subprocess.run([tmp_path / "a"], check=True)
    with pytest.raises(cl.ArgumentError, match="takes no out="):
        kernel(np.array(INPUTS[0]), out=np.zeros(2, int))
    assert kernel.profile(np.array(INPUTS[0])).seconds > 0
    assert "return " in kernel.explain()

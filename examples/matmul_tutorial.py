"""A matrix product, from plain loops to the machine's peak: `python examples/matmul_tutorial.py`.

Each step edits the same schedule, and shows its loops and its time. Pass a size to try another.
"""

import sys

import numpy as np

import cinnlite as cl

n = int(sys.argv[1]) if len(sys.argv) > 1 else 768
a, b = cl.placeholder((n, n), name="a"), cl.placeholder((n, n), name="b")
r = cl.reduce_axis(n, name="k")
c = cl.compute((n, n), lambda i, j: cl.sum(a[i, r] * b[r, j], axis=r), name="c")
arrays = np.random.default_rng(0).standard_normal((2, n, n), dtype="float32")
expected = arrays[0] @ arrays[1]


def report(title, function):
    np.testing.assert_allclose(function(*arrays), expected, atol=1e-3)
    seconds = cl.benchmark(function, *arrays, seconds=0.2).seconds["cinnlite"]
    print(f"{title}: {seconds * 1e3:.2f} ms, {2 * n**3 / seconds / 1e9:.1f} GFLOP/s\n")


def show(title):
    print(s)
    report(title, cl.build(s))


s = cl.Schedule([a, b], c)
i, j, k = s[c].loops
show("1. Plain loops, which walk down the columns of b")

# With j innermost, both b and c are read along their rows, so vectors can be loaded whole.
s[c].reorder(k, j)
s[c].vectorize(j)
show("2. Vectors along rows")

# Each multiply-add still loads and stores c. A tile of 6 rows by 16 columns stays in registers
# for the whole of k, and uses each vector of b six times. No factor needs to divide n.
io, jo, ii, ji = s[c].tile(i, j, 6, 16)
s[c].reorder(jo, io, k, ii, ji)
s[c].unroll(ii)
show("3. A register tile")

# A tile reads 16 columns of b, a row apart. Copy them into one panel for all the tiles below it:
# b[k, j] becomes b_cache[j // 16, k, j % 16].
panel = s[s[c].cache_read(b, layout=[1, 0, (1, 16)])]
panel.compute_at(c, jo)
panel.vectorize(panel.loops[-1])
show("4. A packed panel of b")

# The same for a, once for the whole product. And four steps of k for each turn of its loop.
rows = s[s[c].cache_read(a, layout=[0, 1, (0, 6)])]
rows.unroll(rows.loops[-1])
ko, ki = s[c].split(k, 4)
s[c].unroll(ki)
show("5. Packed rows of a, and k unrolled")

s[c].parallel(jo)
rows.parallel(rows.loops[0])
show("6. Threads")

report("NumPy", np.matmul)
print(s.as_python())

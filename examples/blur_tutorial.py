"""A blur, from stage by stage to a sliding window: `python examples/blur_tutorial.py`.

Each step edits the same schedule, and shows its loops and its time. Pass a size to try another.
"""

import sys

import numpy as np

import cinnlite as cl

n, m = cl.var("n"), cl.var("m")
x = cl.placeholder((n, m), name="x")
h = cl.compute((n, m - 2), lambda i, j: (x[i, j] + x[i, j + 1] + x[i, j + 2]) / 3, name="h")
v = cl.compute((n - 2, m - 2), lambda i, j: (h[i, j] + h[i + 1, j] + h[i + 2, j]) / 3, name="v")

size = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
image = np.random.default_rng(0).random((size, size), dtype="float32")
across = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
expected = (across[:-2] + across[1:-1] + across[2:]) / 3


def show(title):
    blur = cl.build(s)
    np.testing.assert_array_equal(blur(image), expected)  # no schedule changes a bit
    seconds = cl.benchmark(blur, image, seconds=0.2).seconds["cinnlite"]
    print(f"{s}\n{title}: {seconds * 1e3:.2f} ms\n")


s = cl.Schedule([x], v)
i, j = s[v].loops
show("1. Stage by stage")

s[h].vectorize(s[h].loops[-1])
s[v].vectorize(j)
show("2. Vectors. All of h still goes out to memory and comes back")

s[h].compute_at(v, i)
show("3. Three rows of h for each row of v: in the cache, but each computed three times")

# With its storage one loop further out, h keeps the two rows that the next iteration needs again.
strip, row = s[v].split(i, 64)
s[h].store_at(v, strip)
show("4. A sliding window down strips of 64 rows")

# Each strip starts its window afresh, so strips are independent.
s[v].parallel(strip)
s[h].prefetch(x, row)
s[v].prefetch(v, row)
show("5. Threads, and the next rows prefetched")

print(s.as_python())

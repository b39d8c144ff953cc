"""A tiled operator with a masked tail: `python examples/masked_tiles.py [LENGTH]`.

It computes min(leaky_relu(x * gain), 6) a tile at a time, as on an accelerator's vector unit.
"""

import sys

import numpy as np

import cinnlite as cl
from cinnlite import vector

LANES = 64  # of float32 in a repeat
TILE = 32 * LANES


@vector.jit
def activate(y, x, gain):
    scratch = vector.local(TILE, "float32")

    def steps(at, mask, repeats):
        vector.muls(scratch, x[at:], gain, mask, repeats)  # sets the mask for the next two
        vector.leaky_relu(scratch, scratch, 0.1, mask, repeats, is_set_mask=False)
        vector.mins(y[at:], scratch, 6.0, mask, repeats, is_set_mask=False)

    whole = x.size - x.size % LANES
    for at in range(0, whole, TILE):
        steps(at, LANES, min(TILE, whole - at) // LANES)
    if whole < x.size:
        steps(whole, x.size - whole, 1)


def with_numpy(x, gain):
    scaled = x * gain
    return np.minimum(np.where(scaled >= 0, scaled, 0.1 * scaled), 6)


def draw(*form):
    """Run one instruction, and show the elements that it wrote: a repeat to a line."""
    dst = np.zeros((2, 8, 8), "float32")
    vector.jit(lambda dst: vector.adds(dst, vector.local(128), 1, *form))(dst)
    print(f"\nadds(dst, src, 1, {', '.join(map(repr, form))})")
    for repeat in np.where(dst, "#", "."):
        print("   ", *map("".join, repeat))


def main(length):
    x = np.random.default_rng(0).normal(0, 3, length).astype("float32")
    y = np.empty_like(x)

    def ours(x, gain):
        activate(y, x, gain)
        return y

    if not np.array_equal(ours(x, 1.5), with_numpy(x, 1.5)):
        sys.exit("the kernel and NumPy disagree")
    lines = activate.kernel(y, x, 1.5).source.count("\n")
    print(
        f"{length} elements, a tail of {length % LANES}, {lines} lines of C: as NumPy, bit for bit"
    )
    print(cl.benchmark(ours, x, 1.5, against={"numpy": with_numpy}, seconds=0.2))
    draw(70)
    draw(10, 2)
    draw([0xF0F5, 0], 2)
    draw(12, 2, vector.UnaryRepeatParams(dst_blk_stride=2))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_003)

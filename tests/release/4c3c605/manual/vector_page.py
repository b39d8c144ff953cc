import numpy as np
from cinnlite import vector


@vector.jit
def bump(dst, src, amount):
    tmp = vector.local(128, "float32")  # scratch, zeroed in every call
    vector.adds(tmp, src[64:], amount, count=100)
    vector.muls(dst, tmp, 2.0, mask=10, repeat_times=2)


dst, src = np.zeros(128, "float32"), np.arange(164, dtype="float32")
bump(dst, src, 1.5)  # writes dst in place
assert dst[0] == (64 + 1.5) * 2 and np.count_nonzero(dst) == 20
print(bump.kernel(dst, src, 1.5).source)

@vector.jit
def spread(dst, src):
    vector.set_mask_count()
    vector.set_vector_mask(12)
    every_other_block = vector.UnaryRepeatParams(dst_blk_stride=2)
    vector.adds(dst, src, 0, None, 1, every_other_block, is_set_mask=False)


dst[:] = -1
spread(dst, src)
assert dst[:20].tolist() == [*range(8), *[-1] * 8, *range(8, 12)]

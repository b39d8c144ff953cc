"""The instructions, a lane at a time on NumPy arrays. It has the interface of `cinnlite.vector`."""

import numpy as np

# Python does the comparing, as en-dtypes' scalars do not order by value.
ARITHMETIC = {
    "adds": lambda x, a: x + a,
    "muls": lambda x, a: x * a,
    "maxs": lambda x, a: x if x.item() > a.item() or x != x else a,
    "mins": lambda x, a: x if x.item() < a.item() or x != x else a,
    "leaky_relu": lambda x, a: x if x.item() >= 0 else a * x,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}


class Refused(Exception):
    pass


class Model:
    def __init__(self):
        self.mask, self.counting = None, False

    def local(self, size, dtype):
        return np.zeros(size, dtype)

    def set_vector_mask(self, *words):
        self.mask = words[0] if len(words) == 1 else [words[1], words[0]]

    def reset_mask(self):
        self.mask = None

    def set_mask_count(self):
        self.counting = True

    def set_mask_norm(self):
        self.counting = False

    def __getattr__(self, name):
        return lambda *arguments, **named: self._run(ARITHMETIC[name], *arguments, **named)

    def _run(self, arithmetic, dst, src, scalar, *form, is_set_mask=True):
        block = 32 // dst.itemsize
        dst_blk, src_blk, dst_rep, src_rep = form[2] if len(form) == 3 else (1, 1, 8, 8)
        for r, lanes in enumerate(self._lanes(8 * block, form, is_set_mask)):
            into = [(r * dst_rep + n // block * dst_blk) * block + n % block for n in lanes]
            out_of = [(r * src_rep + n // block * src_blk) * block + n % block for n in lanes]
            if max(into) >= len(dst) or max(out_of) >= len(src):
                raise Refused
            gap = (dst.ctypes.data - src.ctypes.data) // dst.itemsize
            writer = {d + gap: lane for lane, d in enumerate(into)}
            if any(writer.get(s, lane) != lane for lane, s in enumerate(out_of)):
                raise Refused
            for d, s in zip(into, out_of, strict=True):
                dst[d] = arithmetic(src[s], dst.dtype.type(scalar))

    def _lanes(self, width, form, is_set_mask):
        """The active lanes of each repeat."""
        if len(form) == 1 and is_set_mask:
            self.mask, self.counting, total = None, False, form[0]
        elif (len(form) == 1 and not self.counting) or (len(form) == 3 and width == 256):
            raise Refused
        else:
            self.mask = form[0] if is_set_mask else self.mask
            if not self.counting:
                return [self._picked(width)] * form[1]
            if self.mask is None or (isinstance(self.mask, list) and self.mask[1]):
                raise Refused
            total = self.mask[0] if isinstance(self.mask, list) else self.mask
        return (range(min(width, total - done)) for done in range(0, total, width))

    def _picked(self, width):
        if isinstance(self.mask, list):
            lanes = [n for n in range(128) if self.mask[n // 64] >> n % 64 & 1]
        else:
            lanes = range(width if self.mask is None else self.mask)
        if not lanes or lanes[-1] >= width:
            raise Refused
        return lanes

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.support import COMPLEX, DTYPES, NARROW, fenced, like


def moved(xp, x, choice):
    return [
        xp.tile(x, (2, 1, 3)),
        x.T,
        x[::-1, ::-2],
        xp.reshape(x, (-1, 19)),
        xp.broadcast_to(x[:, None], (19, 2, 35)),
        xp.concatenate([x, x[:, :3]], 1),
        xp.pad(x, 2),
        xp.pad(x, 2, mode="wrap"),
        xp.where(choice, x, x[::-1]),
    ]


@pytest.mark.parametrize("dtype", [*DTYPES[1:], *NARROW, *COMPLEX], ids=str)
def test_data_moves_bit_for_bit(dtype, rng):
    """Any bytes will do, and many with their top bits set, which are NaNs with payloads."""
    size = np.dtype(dtype).itemsize
    raw = np.where(rng.random((19, 35 * size)) < 0.4, 0x7F, rng.integers(0, 256, (19, 35 * size)))
    raw = np.where(rng.random(raw.shape) < 0.3, 0xFF, raw).astype("uint8")
    choice = rng.random((19, 35)) < 0.5
    inputs = like(values := fenced(raw.view(dtype)), choice)
    results = cl.build(inputs, moved(pe, *inputs))(values, choice)
    for got, expected in zip(results, moved(np, values, choice), strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (
            expected.dtype,
            expected.shape,
            expected.tobytes(),
        )

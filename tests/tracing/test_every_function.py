"""Each of NumPy's numeric functions does what the manual's page says of it."""

import warnings

import numpy as np
import pytest

import cinnlite as cl
from docs import supported
from tests.tracing.compare import assert_agrees

FUNCTIONS = supported.functions()
#: A function takes the first of these that NumPy accepts. The kernel computes each array.
USUAL = """
    m | v | k | m, m | v, v | k, k | m, 2 | v, 2 | m, k | m, 0, 1 | v, v, v | k, k, k | m, k, 2
    | m, (2, 8) | m, v > 2, 1 | [m, m], | n | n, n | m, k, m[0, 0], 0 | m, 1, 1
"""
OWN = {
    "np.apply_along_axis": "np.sum, 0, m",
    "np.apply_over_axes": "np.sum, m, 0",
    "np.astype": "m, 'f4'",
    "np.broadcast_to": "v, (2, 4)",
    "np.dsplit": "m[None], 2",
    "np.einsum": "'ij,j', m, v",
    "np.polyfit": "v, m[0], 2",
    "np.fromfunction": "np.add, (n, n)",
    "np.fromiter": "v, float",
    "np.frompyfunc": "abs, n - 2, 1",
    "np.histogramdd": "m, 2",
    "np.mask_indices": "n, np.triu",
    "np.nested_iters": "m, [[0], [1]]",
    "np.piecewise": "v, [v > 2], [np.sqrt, 0]",
    "np.put_along_axis": "m, k[None], 1, 0",
    "np.quantile": "m, 0.3",
    "np.nanquantile": "m, 0.3",
    "np.ravel_multi_index": "(k, k), (4, 4)",
    "np.select": "[v > 2], [v]",
    "np.take_along_axis": "m, k[None], 0",
    "np.unpackbits": "k.astype('u1'),",
    "np.unravel_index": "k, (2, 2)",
    "np.where": "v > 2,",
    "np.linalg.cross": "v[1:], v[:3]",
    "np.cross": "v[1:], v[:3]",
    "np.linalg.tensorinv": "m, 1",
    "np.empty": "n,",
    "np.empty_like": "m[:0],",
}


def operands():
    m = np.random.default_rng(0).random((4, 4))
    return m @ m.T + np.eye(4), np.array([1.0, 2, 4, 8]), np.array([1, 0, 3, 3])


def caller(name):
    for arguments in [OWN[name]] if name in OWN else USUAL.split("|"):
        body = f"(f({arguments.strip()}), m)"
        source = f"lambda m, v, k: (lambda m, v, k, n: {body})(m * 1, v * 1, k * 1, k.max())"
        function = eval(source, {"np": np, "f": FUNCTIONS[name]})
        try:
            return function, function(*operands())
        except Exception:
            continue
    raise AssertionError("NumPy takes none of the arguments")


def check(name):
    with warnings.catch_warnings(action="ignore"):
        function, expected = caller(name)
        warnings.filterwarnings("error", ".* has run as plain Python")
        if supported.kind_of(FUNCTIONS[name]) == "refused":
            with pytest.raises(cl.TraceError):
                cl.jit(function)(*operands())
            return
        got = cl.jit(function)(*operands())
    assert_agrees(
        got[1:] if name == "np.empty" else got, expected[1:] if name == "np.empty" else expected
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [n for n, f in FUNCTIONS.items() if supported.kind_of(f) != "compiled"]
)
def test_it_is_called_or_refused(name):
    check(name)


def test_few_are_refused():
    kinds = list(map(supported.kind_of, FUNCTIONS.values()))
    assert len(kinds) > 370 and kinds.count("refused") < 0.05 * len(kinds)

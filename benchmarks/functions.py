"""Times each supported NumPy function alone under `cl.jit`, on a million elements, beside NumPy.

A ufunc runs on each of float32, float64, int64 and bool that it has a loop for. A view is copied on
both sides, as NumPy would otherwise do no work. Each result is checked against NumPy's first.
"""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.special
from tqdm import tqdm

import cinnlite as cl
import cinnlite.numpy_ops
from benchmarks import report
from benchmarks.processes import new_process
from cinnlite.tracing import registry
from cinnlite.tuning.timing import check_agreement

#: Those that tell of a shape or a dtype, and touch no element.
NO_WORK = {"np.iscomplexobj", "np.ndim", "np.result_type", "np.shape", "np.size", "np.empty_like"}
#: `x`, `y`, `z` (complex), `b` (bool), `i` and `t` (sorted) are lines. `m` and `n` are square.
CALLS = """
    allclose(x, x); angle(z); around(x, 2); astype(x, "f4"); clip(x, 0.2, 0.7); copy(x); fix(x)
    full_like(x, 2); imag(z); isclose(x, y); isneginf(x); isposinf(x); nan_to_num(x); ones_like(x)
    polyval(y[:6], x); real(z); round(x); select([x > 0.5, y > 0.5], [x, y]); sinc(x)
    where(b, x, y); zeros_like(x)
    all(b); all(x); any(b); any(x); any(m, 0); any(m, 1); amax(x); amin(m, 0); max(m, 1); min(i)
    argmax(x); argmax(b); argmax(m, 0); argmin(m, 1); argmin(i); average(x, weights=y)
    count_nonzero(b); count_nonzero(x); linalg.norm(x); linalg.norm(m, axis=1); mean(x); mean(m, 0)
    nanmax(x); nanmean(x); nanmin(x); nanprod(x); nanstd(x); nansum(x); nanvar(x); prod(x); ptp(x)
    std(x); sum(x); sum(b); sum(i); sum(z); sum(m, 0); sum(m, 1); var(m, 0)
    cross(x[1:].reshape(-1, 3), y[1:].reshape(-1, 3)); dot(x, y); dot(m, n); inner(m, n)
    einsum("ij,ij->i", m, n); kron(m[:100, :100], n[:10, :10]); outer(m[0], n[0]); tensordot(m, n)
    vdot(z, z); matmul(m, n); matvec(m, n[0]); vecmat(m[0], n); vecdot(m, n)
    append(x, y); array_split(x, 3); atleast_1d(x); atleast_2d(x); broadcast_arrays(m, n[0])
    broadcast_to(m[0], m.shape); column_stack([x, y]); concatenate([x, y]); diag(m[0]); diagonal(m)
    diff(x); dstack([m, n]); expand_dims(x, 0); flip(x); fliplr(m); flipud(m); hsplit(m, 2)
    hstack([m, n]); lib.stride_tricks.sliding_window_view(x, 3); matrix_transpose(m)
    meshgrid(m[0], n[0]); moveaxis(m, 0, 1); pad(m, 2); pad(m, 2, "reflect"); pad(x, 9, "wrap")
    ravel(m); repeat(x, 2); reshape(x, (-1, 10)); roll(x, 5); roll(m, 5, 1); rot90(m); split(x, 4)
    squeeze(x[None]); stack([x, y]); swapaxes(m, 0, 1); tile(x, 2); trace(m); transpose(m); tril(m)
    triu(m); unstack(x.reshape(4, -1)); vsplit(m, 2); vstack([m, n])
    take(x, i); take_along_axis(m, i.reshape(m.shape), 1); bincount(i, minlength=1000)
    bincount(i, x, 1000); cumprod(x); cumsum(x); cumsum(i); cumsum(m, 0); cumulative_prod(m, axis=1)
    cumulative_sum(m, axis=1); nancumprod(x); nancumsum(x)
    convolve(x, y[:9]); convolve(x, y[:200], "same"); correlate(x, y[:31]); gradient(x); gradient(m)
    interp(x, t[::1000], y[:1000]); interp(t, t[::1000], y[:1000]); linspace(x[0], 2, len(x))
    searchsorted(t, x); searchsorted(t[::1000], t); trapezoid(x, t); corrcoef(m); cov(m)
    copyto(y, x); copyto(y, x, where=b); fill_diagonal(n, 1.5)
"""
_KINDS = {"f": "xf", "d": "x", "l": "i", "?": "b"}


def expressions() -> list[str]:
    found = [f"np.{call.strip()}" for call in re.split("[;\n]", CALLS.strip())]
    for ufunc in [*registry.EMITTERS, *registry.FORMULAS]:
        name = f"scipy.special.{ufunc}" if isinstance(ufunc, str) else registry.title(ufunc)
        own = getattr(scipy.special, ufunc) if isinstance(ufunc, str) else ufunc
        for code, array in _KINDS.items():
            if any(loop.startswith(code * own.nin + "->") for loop in own.types):
                found.append(f"{name}({', '.join([array, f'{array}2'][: own.nin])})")
    timed = {expression.partition("(")[0] for expression in found}
    lacking = set(map(registry.title, [*registry.FUNCTIONS, *registry.GENERALIZED]))
    assert not lacking - timed - NO_WORK, lacking - timed - NO_WORK
    return found


@cache
def arrays() -> dict[str, Any]:
    rng, size = np.random.default_rng(7), 10**6
    x, y, x2, m, n = rng.uniform(0.05, 0.95, (5, size))
    i, i2 = rng.integers(1, 1000, (2, size))
    lines = {"x": x, "y": y, "x2": x2, "xf": x.astype("f4"), "xf2": x2.astype("f4"), "i": i}
    lines |= {"i2": i2 % 20 + 1, "b": x > 0.5, "b2": y > 0.5, "z": x + 1j * y, "t": np.sort(x)}
    return lines | {"m": m.reshape(1000, -1), "n": n.reshape(1000, -1)}


def copied(result: Any) -> Any:
    return [x.copy() for x in result] if isinstance(result, list | tuple) else result.copy()


def checked_call(expression: str, engine: str) -> Callable[[], Any]:
    names = sorted(set(re.findall(r"(?<![\w\".])\w+(?![\w\"(=])", expression)) & set(arrays()))
    views = (f for f, its in registry.FUNCTIONS.items() if its.gives is registry.Gives.VIEW)
    is_view = expression.partition("(")[0] in {*map(registry.title, views)} - {"np.diff", "np.diag"}
    text = f"lambda {', '.join(names)}: {f'copied({expression})' if is_view else expression}"
    function = eval(text, {"np": np, "scipy": scipy, "copied": copied})
    own, theirs = ([arrays()[name].copy() for name in names] for _ in range(2))
    call = partial(cl.jit(function) if engine == "cinnlite" else function, *own)
    check_agreement([call(), own], [function(*theirs), theirs], engine, tolerance=1e-5)
    return call


def measure(expression: str, engine: str, seconds: float) -> float:
    np.seterr(all="ignore")
    call = checked_call(expression, engine)
    spins = 0.2 * bool(re.search("dot|inner|mat|co[vr]|norm|conv", expression))  # BLAS's threads
    time.sleep(spins * (engine == "cinnlite"))
    least = min(cl.benchmark(call, seconds=seconds / 3).seconds["cinnlite"] for _ in range(3))
    time.sleep(spins * (engine == "numpy"))
    return least


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.functions", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the calls")
    parser.add_argument("--seconds", type=float, default=0.06, help="of timing, for each engine")
    options = parser.parse_args()
    chosen = [each for each in expressions() if re.search(options.pattern, each)]
    if not chosen or options.seconds <= 0:
        parser.error("the pattern must match a call, and --seconds be above 0")
    times = {}
    with new_process() as ours, new_process() as theirs:
        for each in tqdm(chosen, disable=None):
            times[each] = {
                engine: process.submit(measure, each, engine, options.seconds).result()
                for engine, process in (("cinnlite", ours), ("numpy", theirs))
            }
    rows = [
        [f"`{each}`", *(f"{t * 1e6:.1f}" for t in own.values()), f"{report.lead(own):.2f}x"]
        for each, own in sorted(times.items(), key=lambda item: report.lead(item[1]))
    ]
    mean = geometric_mean(map(report.lead, times.values()))
    rows.append([f"geometric mean of {len(times)}", "", "", f"{mean:.2f}x"])
    print(report.table(["µs", "cinnlite", "numpy", "vs NumPy"], rows))


if __name__ == "__main__":
    main()

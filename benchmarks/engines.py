"""Running workloads on one engine, each in its best ordinary use."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

import cinnlite as cl
from benchmarks.suites import WORKLOADS, Workload
from cinnlite.tuning.timing import check_agreement

Call = Callable[[], Any]
#: Seconds after a call, in which idle threads may still take a core.
BLAS_SPINS, OTHERS_SPIN = 0.2, 0.03


_ALIKE_IN_TORCH = (
    "abs arcsin arctan clip concatenate cos exp log mean reshape sin sqrt stack sum tanh where"
)


def with_cinnlite(workload: Workload, arrays: list[Any]) -> Call:
    if workload.dynamic is not None:
        dynamic = {"x": [workload.dynamic]}
        jitted = cl.jit(lambda x, *rest: workload.function(np, x, *rest), dynamic=dynamic)
        return partial(jitted, *arrays)
    if workload.schedule is None:
        return partial(cl.jit(lambda *inputs: workload.function(np, *inputs)), *arrays)
    inputs = [cl.placeholder(array.shape, array.dtype) for array in arrays]
    return partial(cl.build(workload.schedule(*inputs)), *arrays)


def with_numpy(workload: Workload, arrays: list[Any]) -> Call:
    return partial(workload.function, np, *arrays)


def with_jax(workload: Workload, arrays: list[Any]) -> Call:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", arrays[0].dtype == "float64")
    own = {"conv2d": lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID")}
    function = own.get(workload.function.__name__, partial(workload.function, jax.numpy))
    jitted, resident = jax.jit(function), jax.device_put(arrays)
    return lambda: jitted(*resident).block_until_ready()


def with_torch(workload: Workload, arrays: list[Any], compiled: bool = False) -> Call:
    """PyTorch has its own fused op where there is one. Its compiler gets the plain function."""
    torch = import_module("torch")
    torch.set_grad_enabled(False)
    torch.compiler.reset()  # or it stops compiling after a few workloads
    nn, name = torch.nn.functional, workload.function.__name__
    xp = SimpleNamespace(**{name: getattr(torch, name) for name in _ALIKE_IN_TORCH.split()})
    xp.transpose, xp.astype = torch.permute, lambda x, dtype: x.to(dtype)
    xp.max, xp.min, xp.maximum, xp.minimum = (
        torch.amax,
        torch.amin,
        torch.clamp_min,
        torch.clamp_max,
    )
    fused = {
        "bias_gelu": lambda x, b: nn.gelu(x + b, approximate="tanh"),
        "softmax": lambda x: torch.softmax(x, -1),
        "add_layer_norm": lambda x, skip, g, b: nn.layer_norm(x + skip, g.shape, g, b),
        "instance_norm": lambda x: nn.instance_norm(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1),
        "dense_relu": lambda x, w, b: torch.addmm(b, x, w).relu_(),
        "attention": lambda q, kt, v: nn.scaled_dot_product_attention(
            q[None], kt.mT.contiguous()[None], v[None]
        )[0],
    }
    function = nn.conv2d if name == "conv2d" else partial(workload.function, xp)
    function = torch.compile(function, dynamic=False) if compiled else fused.get(name, function)
    return partial(function, *map(torch.from_numpy, arrays))


def with_numba(workload: Workload, arrays: list[Any]) -> Call:
    module = import_module(f"{workload.function.__module__}_numba")
    return partial(getattr(module, workload.function.__name__), *arrays)


ENGINES = {
    "cinnlite": with_cinnlite,
    "numpy": with_numpy,
    "torch": with_torch,
    "jax": with_jax,
    "torch.compile": partial(with_torch, compiled=True),
    "numba": with_numba,
    "fixed": lambda workload, arrays: with_cinnlite(workload._replace(dynamic=None), arrays),
}


@lru_cache(maxsize=1)
def checked_call(engine: str, name: str, scale: float) -> Call:
    workload = WORKLOADS[name]
    arrays = workload.arrays(scale)
    call = ENGINES[engine](workload, arrays)
    check_agreement(call(), workload.function(np, *workload.arrays(scale)), engine, tolerance=1e-5)
    time.sleep(BLAS_SPINS * bool(workload.flops))
    return call


def measure(engine: str, name: str, scale: float, seconds: float) -> float:
    """The median seconds of a call. The engine's threads are asleep when this returns."""
    median = cl.benchmark(checked_call(engine, name, scale), seconds=seconds).seconds["cinnlite"]
    time.sleep(BLAS_SPINS if WORKLOADS[name].flops else OTHERS_SPIN)
    return median

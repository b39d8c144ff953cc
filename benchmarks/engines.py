"""Running one workload on one engine."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import cinnlite as cl
from benchmarks.suites import WORKLOADS
from benchmarks.workloads import Workload
from cinnlite import pe
from cinnlite.timing import check_agreement

EMITTERS = SimpleNamespace(exp=pe.exp, tanh=pe.tanh, max=pe.reduce_max, sum=pe.reduce_sum)


def with_cinnlite(workload: Workload, arrays: list[Any]) -> Callable[[], Any]:
    inputs = [cl.placeholder(array.shape, array.dtype) for array in arrays]
    if workload.schedule is None:
        return partial(cl.build(inputs, workload.function(EMITTERS, *inputs)), *arrays)
    return partial(cl.build(workload.schedule(*inputs)), *arrays)


def with_numpy(workload: Workload, arrays: list[Any]) -> Callable[[], Any]:
    return partial(workload.function, np, *arrays)


def with_jax(workload: Workload, arrays: list[Any]) -> Callable[[], Any]:
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    jitted, resident = jax.jit(partial(workload.function, jax.numpy)), jax.device_put(arrays)
    return lambda: jitted(*resident).block_until_ready()


ENGINES = {"cinnlite": with_cinnlite, "numpy": with_numpy, "jax": with_jax}


def measure(engine: str, name: str, scale: int) -> float:
    """The median seconds of a call."""
    workload = WORKLOADS[name].scaled(scale)
    arrays = workload.arrays()
    call = ENGINES[engine](workload, arrays)
    check_agreement(call(), workload.function(np, *arrays), engine, tolerance=1e-5)
    time.sleep(0.3)  # until the threads of NumPy's BLAS have stopped spinning
    return cl.benchmark(call, seconds=1).seconds["cinnlite"]

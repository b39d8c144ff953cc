"""What is timed, on which inputs, and beside which peers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from benchmarks import algorithms, applications, awkward, by_hand, irregular, operators, products

EVERY_PEER = ("numpy", "torch", "jax", "torch.compile", "numba")


class Input(NamedTuple):
    """A negative extent is one that `--scale` multiplies."""

    shape: tuple[int, ...]
    dtype: Any = "float32"
    between: tuple[float, float] | None = None  # else it is normal
    then: Callable[[Any], Any] = np.asarray

    def make(self, rng: np.random.Generator, scale: float) -> Any:
        shape = [max(1, round(-n * scale)) if n < 0 else n for n in self.shape]
        if self.between:
            values = rng.uniform(*self.between, shape)
        else:
            values = rng.standard_normal(shape, "float32")
        if np.dtype(self.dtype).kind == "c":
            values = values + 1j * rng.permutation(values)
        return self.then(values).astype(self.dtype)


class Workload(NamedTuple):
    function: Callable[..., Any]
    inputs: tuple[Input | irregular.Starts, ...]
    peers: tuple[str, ...] = EVERY_PEER
    flops: float = 0  # at a scale of 1, where arithmetic is the limit and not memory
    schedule: Callable[..., Any] | None = None  # by hand, in place of the automatic one
    dynamic: int | None = None  # an axis of the first input. The peer `fixed` has none.

    def arrays(self, scale: float = 1) -> list[Any]:
        rng = np.random.default_rng(7)
        return [each.make(rng, scale) for each in self.inputs]


def floats(*shapes: tuple[int, ...], dtype: Any = "float32") -> tuple[Input, ...]:
    return tuple(Input(shape, dtype) for shape in shapes)


def _product(rows: int, depth: int, columns: int, dtype: str) -> Workload:
    inputs = floats((-rows, depth), (depth, columns), dtype=dtype)
    flops = 2 * rows * depth * columns * np.dtype(dtype).itemsize / 4  # as float32 would count
    return Workload(operators.matmul, inputs, ("numpy", "jax"), flops, by_hand.matmul)


def _sparse_product(rows: int, entries: int) -> Workload:
    columns, values = Input((-entries,), "int32", (0, rows)), Input((-entries,), "float64")
    inputs = irregular.Starts(rows, entries), columns, values, Input((rows,), "float64")
    return Workload(irregular.csr_product, inputs, ("numpy",), schedule=irregular.csr_schedule)


def _beside_numpy(function: Callable[..., Any], *shapes: Any, dtype: Any = "float32") -> Workload:
    return Workload(function, floats(*shapes, dtype=dtype), ("numpy",))


def _products(n: int) -> dict[str, Workload]:
    """Each has sides of `n` or, where its shape rules that out, a side of about that."""

    def product(function: Any, *shapes: Any, dtype: str = "float32", **more: Any) -> Workload:
        flops = math.prod(shapes[0]) * shapes[-1][-1] * {"float32": 2, "float64": 4}.get(dtype, 8)
        flops /= 2 if function in (products.symmetric, products.triangular) else 1
        return Workload(function, floats(*shapes, dtype=dtype), ("numpy",), flops, **more)

    square, plain, half = (n, n), products.plain, (n // 2, n // 2)
    shapes = {
        "square": product(plain, square, square),
        "float64": product(plain, square, square, dtype="float64"),
        "odd": product(plain, (n - 23, n + 7), (n + 7, n - 3)),
        "left_transposed": product(products.left_transposed, square, square),
        "right_transposed": product(products.right_transposed, square, square),
        "deep": product(plain, (n // 4, 16 * n), (16 * n, n // 4)),
        "shallow": product(plain, (2 * n, 64), (64, 2 * n)),
        "skinny": product(plain, (8 * n, n), (n, 24)),
        "few_rows": product(plain, (8, 8 * n), (8 * n, n)),
        "batched": product(plain, (n // 16, 128, n // 8), (n // 16, n // 8, 128)),
        "complex": product(plain, half, half, dtype="complex64"),
        "symmetric": product(products.symmetric, square),
        "triangular": product(
            products.triangular, square, square, schedule=products.triangular_schedule
        ),
    }
    return {f"{name}_{n}": workload for name, workload in shapes.items()}


def _awkward(function: Any, *inputs: Input, peers: Any = ("numpy",), **more: Any) -> Workload:
    return Workload(function, inputs, peers, **more)


def _doubles(*shapes: tuple[int, ...]) -> tuple[Input, ...]:
    return floats(*shapes, dtype="float64")


_IMAGES, _CHANNELS, _MILLION = (-16, 64, 112, 112), (1, 64, 1, 1), (-1_000_000,)
_OPERATORS = [
    Workload(operators.bias_gelu, floats((-512, 3072), (3072,))),
    Workload(operators.scale_shift_add_relu, floats(_IMAGES, _CHANNELS, _CHANNELS, _IMAGES)),
    Workload(operators.haversine, (Input(_MILLION, "float64", (0.5, 2)),) * 4),
    Workload(operators.hash_mix, (Input((-2_000_000,), "int32", (0, 2**31 - 1)),)),
    Workload(operators.softmax, floats((-2048, 1000))),
    Workload(operators.add_layer_norm, floats((-2048, 768), (-2048, 768), (768,), (768,))),
    Workload(operators.column_sum_of_squares, floats((-8192, 1000))),
    Workload(operators.transpose_add, floats((2000, -2000), (-2000, 2000))),
    Workload(operators.blur, floats((-1538, 2562))),
    Workload(operators.harris, floats((-1540, 2564))),
    Workload(operators.matmul, floats((-1024, 1024), (1024, 1024)), flops=2 * 1024**3),
    Workload(
        operators.dense_relu, floats((-128, 768), (768, 3072), (3072,)), flops=2 * 128 * 768 * 3072
    ),
    Workload(
        operators.attention,
        floats((-12, 512, 64), (-12, 64, 512), (-12, 512, 64)),
        flops=4 * 12 * 512 * 512 * 64,
    ),
    Workload(
        operators.nearest_distance, floats((-20000, 16), (256, 16)), flops=3 * 20000 * 256 * 16
    ),
]
_ALGORITHMS = [
    Workload(algorithms.gamma_correction, floats((-720, 1280, 3))),
    Workload(algorithms.lennard_jones, floats((-2500, 3), dtype="float64"), flops=32 * 2500**2),
    Workload(algorithms.best_match, floats((200, 256), (-10000, 256)), flops=2 * 200 * 256 * 10000),
    Workload(
        algorithms.lstm_cell,
        floats((-96, 1024), (-96, 512), (1024, 2048), (2048,)),
        flops=2 * 96 * 1024 * 2048,
    ),
    Workload(algorithms.kl_divergence, (Input((-4096, 500), "float32", (0.001, 0.003)),) * 2),
    Workload(algorithms.wave_3d, floats((-150, 150, 150), (-150, 150, 150))),
    Workload(algorithms.dilation, floats((-1500, 2001))),
    Workload(algorithms.instance_norm, floats((-16, 64, 64, 48))),
    Workload(algorithms.kernel_density, floats((-8000,), (500,), dtype="float64")),
    Workload(algorithms.small_matvecs, floats((-8000, 24, 24), (-8000, 24))),
]
_APPLICATIONS = [
    Workload(
        applications.wet_bulb,
        (Input((-721, 1440), "float32", (0, 45)), Input((-721, 1440), "float32", (5, 99))),
    ),
    Workload(
        applications.planck_radiance,
        (Input((-1500,), "float64", (200, 320)), Input((701,), "float64", (3, 15))),
    ),
    Workload(applications.sinkhorn_step, (Input((-32, 300, 257), "float32", (0.01, 1)),)),
    Workload(
        applications.eddy_heat_flux,
        (
            Input((-28, 17, 73, 144), "float32", (-20, 20)),
            Input((-28, 17, 73, 144), "float32", (-40, 30)),
        ),
    ),
    Workload(applications.patchify, floats((-24, 3, 224, 224))),
    Workload(applications.life_step, (Input((-3002, 4002), "uint8", (0, 2)),)),
    Workload(applications.upwind_advection, floats(*[(-901, 1201)] * 3, dtype="float64")),
    Workload(
        applications.log_mel,
        (*floats((-6000, 257), (-6000, 257)), Input((80, 257), "float32", (0, 0.05))),
        flops=2 * 6000 * 257 * 80,
    ),
    Workload(
        applications.portfolio_risk,
        (Input((-600, 503), "float64", (0, 0.004)), Input((503, 503), "float64", (0.01, 0.09))),
        flops=4 * 600 * 503 * 503,
    ),
    Workload(
        applications.ranking_loss,
        (Input((-256, 200)), Input((-256, 200), "float32", (0, 4))),
        flops=5 * 256 * 200 * 200,
    ),
]
_NUMBA, _UNIT = ("numpy", "numba"), Input(_MILLION, "float64", (0, 1))
_ONE_IN_100 = Input(_MILLION, "bool", (0, 1), lambda x: x < 0.01)
_AWKWARD = [
    _awkward(awkward.any_early, Input((-10_000_000,), "bool", (1, 2))),
    _awkward(awkward.autocorrelation, *_doubles((5000,))),
    _awkward(
        awkward.resample,
        *(Input(shape, "float64", (0, 1), np.sort) for shape in (_MILLION, (1000,), (1000,))),
    ),
    _awkward(awkward.few_written, _UNIT, _ONE_IN_100),
    _awkward(awkward.few_computed, _UNIT, _UNIT, _ONE_IN_100),
    _awkward(awkward.smooth_reflected, *_doubles(_MILLION, (31,))),
    _awkward(
        awkward.dense_layer, *floats((1, 784), (784, 512), (512,)), peers=("fixed",), dynamic=0
    ),
    _awkward(awkward.unit_vectors, *floats((-500_000, 3)), peers=("fixed",), dynamic=1),
    _awkward(awkward.wide_network, *floats((8, 30000), (30000, 2000), (2000, 10))),
    _awkward(awkward.max_pool, *floats((-16, 32, 112, 112)), peers=EVERY_PEER),
    _awkward(awkward.potentials, *_doubles((2500, 3), (2500,)), peers=_NUMBA),
    _awkward(awkward.both_products, *_doubles((4000, 4000), (4000,), (4000,))),
    _awkward(awkward.normal_product, *_doubles((4000, 4000), (4000,))),
    _awkward(awkward.logistic_gradient, *_doubles((100_000, 200), (100_000,), (200,))),
    _awkward(awkward.proximal_steps, *_doubles((100, 300), (100,)), peers=_NUMBA),
    _awkward(awkward.forward_substitution, *_doubles((600, 600), (600,)), peers=_NUMBA),
    _awkward(awkward.spin_precession, *floats((4, 4), (4,), dtype="complex128"), peers=_NUMBA),
    _awkward(awkward.argmax_rows, *floats((-4000, 1000))),
    _awkward(awkward.complex_matvec, *floats((1500, 1500), (1500,), dtype="complex128")),
    _awkward(awkward.short_softmax, *floats((-200_000, 10)), peers=EVERY_PEER[:-1]),
    _awkward(
        awkward.quotients, Input(_MILLION, "int64", (-1e18, 1e18)), Input((1,), "int64", (99, 999))
    ),
    _awkward(awkward.running_total, _UNIT),
    _awkward(
        awkward.logistic_map,
        *(Input((100_000,), "float64", ends) for ends in ((0, 1), (2, 2.9))),
        peers=_NUMBA,
    ),
    _awkward(awkward.relaxation, _UNIT, _UNIT, peers=_NUMBA),
]
_BY_NAME = {workload.function.__name__: workload for workload in _OPERATORS}
_FLOAT8 = {"e4m3fn": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}

SUITES = {
    "operators": _BY_NAME,
    "algorithms": {workload.function.__name__: workload for workload in _ALGORITHMS},
    "applications": {workload.function.__name__: workload for workload in _APPLICATIONS},
    "awkward": {workload.function.__name__: workload for workload in _AWKWARD},
    "products": _products(1024),
    "large_products": _products(4096),
    "convolution": {
        "conv2d": Workload(
            operators.conv2d,
            floats((-8, 64, 58, 58), (64, 64, 3, 3)),
            EVERY_PEER[:-1],
            2 * 8 * 56**2 * 64**2 * 9,
        ),
    },
    "by_hand": {
        "matmul_by_hand": _product(1024, 1024, 1024, "float32"),
        "matmul_float64": _product(1024, 1024, 1024, "float64"),
        "matmul_odd": _product(1000, 999, 1001, "float32"),
        "matmul_odd_float64": _product(1000, 999, 1001, "float64"),
        **{
            f"{name}_by_hand": _BY_NAME[name]._replace(
                peers=("numpy", "jax"), schedule=getattr(by_hand, name)
            )
            for name in ("transpose_add", "blur")
        },
    },
    "copies": {
        "tile": _beside_numpy(lambda xp, x: xp.tile(x, (3, 4)), (-500, 300)),
        "tile_short_rows": _beside_numpy(lambda xp, x: xp.tile(x, (1, 4)), (-100_000, 3)),
        "broadcast_to": _beside_numpy(
            lambda xp, x: xp.broadcast_to(x, (x.shape[0], 20, 100)).copy(), (-1000, 1, 100)
        ),
        "concatenate_rows": _beside_numpy(
            lambda xp, *xs: xp.concatenate(xs), (-900, 1000), (-1100, 1000)
        ),
        "concatenate_columns": _beside_numpy(
            lambda xp, *xs: xp.concatenate(xs, 1), (-2000, 300), (-2000, 77), (-2000, 623)
        ),
    },
    "irregular": {
        "cumsum_down_columns": _beside_numpy(irregular.cumsum_down_columns, (-2000, 2000)),
        "cumsum_along_rows": _beside_numpy(irregular.cumsum_along_rows, (-2000, 2000)),
        "histogram": Workload(
            irregular.histogram, (Input((-2000, 2000), "uint8", (0, 256)),), ("numpy",)
        ),
        "csr_short_rows": _sparse_product(100_000, 1_000_000),
        "csr_long_rows": _sparse_product(10_000, 2_000_000),
    },
    "narrow": {
        **{
            f"muladd_{np.dtype(t)}": _beside_numpy(
                lambda xp, a, b: a * b + a, _MILLION, _MILLION, dtype=t
            )
            for t in (np.float16, ml_dtypes.bfloat16)
        },
        **{
            f"to_{n}": _beside_numpy(lambda xp, x, t=t: x.astype(t), _MILLION)
            for n, t in _FLOAT8.items()
        },
        **{
            f"from_{n}": _beside_numpy(lambda xp, x: x.astype("float32"), _MILLION, dtype=t)
            for n, t in _FLOAT8.items()
        },
    },
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}

"""What is timed: workloads under the automatic schedule, and some under a schedule by hand."""

from __future__ import annotations

from benchmarks import by_hand
from benchmarks.workloads import Workload, bias_gelu, blur, matmul, softmax, transpose_add

SQUARE, ODD = ((1024, 1024), (1024, 1024)), ((1000, 999), (999, 1001))

SUITES = {
    "automatic": {
        "bias_gelu": Workload(bias_gelu, ((512, 3072), (3072,))),
        "softmax": Workload(softmax, ((2048, 1000),)),
        "blur": Workload(blur, ((1538, 2562),)),
    },
    "by hand": {
        "matmul": Workload(matmul, SQUARE, "float32", by_hand.matmul),
        "matmul_float64": Workload(matmul, SQUARE, "float64", by_hand.matmul),
        "matmul_odd": Workload(matmul, ODD, "float32", by_hand.matmul),
        "matmul_odd_float64": Workload(matmul, ODD, "float64", by_hand.matmul),
        "transpose_add": Workload(
            transpose_add, ((2000, 2000),) * 2, "float32", by_hand.transpose_add
        ),
        "blur_by_hand": Workload(blur, ((1538, 2562),), "float32", by_hand.blur),
    },
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}

"""Prints `emitters.md`, from the emitters, the dispatch table and the measured errors."""

import json
from pathlib import Path

import cinnlite as cl
from cinnlite import pe
from cinnlite.ir.dtype import DTYPES
from cinnlite.ir.expr import Call, Expr, Op, Temp
from cinnlite.ir.walk import rewrite, usual_nodes
from cinnlite.lang.tensor import Scalar
from cinnlite.maths import dispatch
from cinnlite.pe import binary, functions, scalars, unary
from cinnlite.pe.rows import ROWS
from cinnlite.schedules.passes.lanes import widen
from cinnlite.target import TARGETS

MEASURED = json.loads((Path(__file__).parents[1] / "tests/maths/measured.json").read_text())
NAMES = ["portable", "neon", "avx2", "avx512"]
KINDS = {"b": "bool", "i": "int", "u": "int", "c": "complex"}
NOT_IN_CINN = {*scalars.__all__, "conj", "copysign", "exp2", "expm1", "fmod", "hypot", "imag"}
NOT_IN_CINN |= {"invert", "log1p", "real", "signbit", "trunc_divide"}
SPELLINGS = {
    "isfinite": "IsFinite",
    "isinf": "IsInf",
    "isnan": "IsNan",
    "logical_xor": "LogicalXOr",
}
FAMILIES = [
    ("Maths functions", functions, 1),
    ("Exact, of one operand", unary, 1),
    ("Of two operands", binary, 2),
    ("Of a tensor and a scalar", scalars, 2),
]

HEAD = """\
# Emitters

An emitter is a function in `cinnlite.pe` that defines a tensor, such as `pe.exp(x)`. This page
lists the elementwise ones. Those that create, reshape and join tensors are in [Shapes](shapes.md).
[Language](language.md) has the rest, and says what each operation means.
`python docs/emitters.py` prints this page.

- **Takes** lists the kinds of dtype. Operands are promoted as in NumPy, so a maths function of
  integers is a float. `float` includes the narrow floats.
- **Error** is the worst distance from the correctly rounded value, in units in the last place
  (ULP), for float32 and for float64. It holds with fused multiply-add and without.
  [Performance](performance.md#accuracy) has the method.
- **Scalar** lists the dtypes and targets where part of the operation runs one element at a time.
  Everything else is vector code, on every target.
- **MKL** is the routine that `library="mkl"` calls, without its prefix `vs` or `vd`.
- **In CINN** is the operation's name in CINN, the tensor compiler that cinnlite is modelled on.
"""
TAIL = """
## Coming from CINN

The other emitters have CINN's names too, in lower case with underscores: `BroadcastTo` is
`broadcast_to`, and `IsClose` is `isclose`. These differ in meaning:

| In CINN | Here |
|---|---|
| Operands are never promoted. | They are promoted as in NumPy. |
| `Divide` of integers truncates. | `divide` gives a float, and `trunc_divide` truncates. |
| `FloorDivide` of floats is `floor(a / b)`. | It is NumPy's, which agrees with `mod`. |
| `Round` sends ties away from zero. | They go to even, unless `ties="away"`. |
| `Maximum` with a NaN gives its second operand. | It gives NaN. |
| `Atan2` ignores the sign of zero. | The sign counts. |
| `IsClose` adds an epsilon. | It adds none. |
| In `Reshape`, 0 copies an extent. | 0 is an extent. |
| `BroadcastTo` sorts its axes. | They must ascend. |
| `ExpandDims` takes the output shape. | The shape is inferred. |
| `Pow` takes a target. | The target is `build`'s. |"""


def applied(name, dtype, count):
    """The emitter's expression, or None if it does not take `dtype`."""
    x, y = (Scalar(Temp(dtype, letter)) for letter in "xy")
    try:
        return getattr(pe, name)(*[x, 2 if name == "pow" and dtype.is_complex else y][:count])._expr
    except cl.DTypeError:
        return None


def has_scalar_step(value, target):
    (value,) = rewrite([value], lambda n: n.function(*n.operands) if isinstance(n, Call) else n)
    widest = max(node.dtype.bits for node in usual_nodes([value]) if isinstance(node, Expr))
    lanes = target.vector_bytes * 8 // max(widest, 8)
    vectors = widen(
        [value], lambda e: Temp(e.dtype.with_lanes(lanes), "x") if type(e) is Temp else e
    )
    rows = (dispatch.lack(node, target) for node in usual_nodes(vectors) if isinstance(node, Op))
    return any(row and not row.sequence for row in rows)


def cells(name, count):
    values = {t: value for t in DTYPES if (value := applied(name, t, count)) is not None}
    scalar = {}
    for dtype, value in values.items():
        if not dtype.is_narrow and not dtype.is_complex:
            names = [name for name in NAMES if has_scalar_step(value, TARGETS[name])]
            scalar.setdefault("all" if names == NAMES else "/".join(names), []).append(str(dtype))
    emitter = getattr(pe, name)
    return {
        "Name": f"`{name}`",
        "Gives": emitter.__doc__.replace("|", r"\|"),
        "Takes": " ".join(dict.fromkeys(KINDS.get(dtype.kind, "float") for dtype in values)),
        "Error": ", ".join(map(str, MEASURED.get(name, []))),
        "Scalar": "; ".join(f"{', '.join(t)} on {where}" for where, t in scalar.items() if where),
        "MKL": ROWS[name].mkl or "" if name in ROWS else "",
        "In CINN": ""
        if name in NOT_IN_CINN
        else SPELLINGS.get(name, name.title().replace("_", "")),
    }


def page():
    lines = [HEAD.rstrip()]
    for title, module, count in FAMILIES:
        rows = [cells(name, count) for name in sorted(module.__all__)]
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        lines += [f"\n## {title}\n", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
        lines += [f"| {' | '.join(row[c] for c in columns)} |" for row in rows]
    return "\n".join([*lines, TAIL]) + "\n"


if __name__ == "__main__":
    print(page(), end="")

"""What the tracer must know of NumPy's functions, beside their results."""

from cinnlite.tracing.registry import TRAITS, WAYS_OUT, Trait, named

_TRAITS = {
    Trait.WRITES: "copyto fill_diagonal",
    Trait.READ_ONLY: "broadcast_to diag diagonal lib.stride_tricks.sliding_window_view",
    Trait.KEEPS_ORDER: """
        arange array astype clip concatenate copy dot empty empty_like full full_like ones ones_like
        outer pad roll stack where zeros zeros_like
    """,
    Trait.FLATTENS: "ravel",
    Trait.PART: "real imag",
    Trait.IS_SAME: "astype atleast_1d atleast_2d diff real round around squeeze",
    Trait.CONVERTS: "astype",
    Trait.TAKES_INTS: "array asarray clip copyto fill_diagonal full full_like select where",
    Trait.ELEMENTWISE: "astype clip imag real round where",
    Trait.TAKES_WHERE: "all any mean prod std sum var",
}
TRAITS |= {trait: set(named(names)) for trait, names in _TRAITS.items()}

_WAYS_OUT = {
    "nonzero flatnonzero argwhere unique compress extract trim_zeros": (
        "Its shape depends on the data: keep the mask, and use np.where(mask, x, 0)"
    ),
    "item tolist tobytes": "It needs the value: keep it an array, and convert the result",
    "put putmask place at": "Assign to it, as in a[ids] = v or a[mask] = v",
}
WAYS_OUT |= {name: way for names, way in _WAYS_OUT.items() for name in names.split()}

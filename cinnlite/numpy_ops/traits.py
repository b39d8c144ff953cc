"""What the tracer must know of NumPy's functions, beside their results."""

from cinnlite.tracing.registry import TRAITS, Trait, named

_TRAITS = {
    Trait.WRITES: "copyto fill_diagonal place put put_along_axis putmask",
    Trait.READ_ONLY: "broadcast_to diag diagonal lib.stride_tricks.sliding_window_view",
    Trait.KEEPS_ORDER: """
        arange array astype clip concatenate copy dot empty empty_like full full_like ones ones_like
        outer pad roll stack where zeros zeros_like
    """,
    Trait.FLATTENS: "ravel",
    Trait.PART: "real imag",
    Trait.IS_SAME: """
        astype atleast_1d atleast_2d diff linalg.matrix_power real round around squeeze
    """,
    Trait.CONVERTS: "astype",
    Trait.TAKES_INTS: "array asarray clip copyto fill_diagonal full full_like select where",
    Trait.ELEMENTWISE: "astype clip imag real round where",
    Trait.REGULAR: """
        linalg.cholesky linalg.cond linalg.det linalg.eigh linalg.eigvalsh linalg.inv linalg.pinv
        linalg.qr linalg.slogdet linalg.solve linalg.svd linalg.svdvals scipy.linalg.cho_factor
        scipy.linalg.cho_solve scipy.linalg.solve_triangular
    """,
    Trait.BATCHED: """
        linalg.cholesky linalg.det linalg.eigh linalg.eigvalsh linalg.inv linalg.qr linalg.slogdet
        linalg.svd linalg.svdvals
    """,
    Trait.SEES_MEMORY: "frombuffer isfortran lib.stride_tricks.as_strided",
    Trait.TAKES_WHERE: "all any mean prod std sum var",
}
TRAITS |= {trait: set(named(names)) for trait, names in _TRAITS.items()}

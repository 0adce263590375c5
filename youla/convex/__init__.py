"""The convex step: the best readout θ for signals that are affine in it.

`solve` runs the pipeline: `statement` (cvxpy, on the signals), `scaling` with `whitening`, and then
either `reference` (Clarabel) or `presolve` and `interior_point`. That one steps from `iterate` to
iterate by `newton`, which rests on `blocks` and `schur`, and sheds rows by `screening`.
"""

from typing import TYPE_CHECKING, Any

from youla.convex.readout import Link, Readout, Residuals

if TYPE_CHECKING:
    from youla.convex.solve import solve_readout

__all__ = ["Link", "Readout", "Residuals", "solve_readout"]


def __getattr__(name: str) -> Any:
    # cvxpy takes a second to import, and running a saved law must not need it.
    if name == "solve_readout":
        from youla.convex.solve import solve_readout

        return solve_readout
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""The compiled kernel that runs any `Explicit`. It needs numba, but not torch."""

from ren.kernel.program import Program
from ren.kernel.stepper import Stepper

__all__ = ["Program", "Stepper"]

"""Recurrent equilibrium networks. torch and numba are imported only by the parts that use them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ren.certificate import Certificate
from ren.errors import Error, InputError
from ren.explicit import Explicit

if TYPE_CHECKING:
    from ren.contracting import ContractingREN

__all__ = ["Certificate", "ContractingREN", "Error", "Explicit", "InputError"]


def __getattr__(name: str) -> Any:
    if name == "ContractingREN":
        return import_module("ren.contracting").ContractingREN
    if name in ("kernel", "rollout"):
        return import_module(f"ren.{name}")
    raise AttributeError(f"module 'ren' has no attribute {name!r}")

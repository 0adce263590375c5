"""How a user's cost or constraints receive the signals."""

from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from types import SimpleNamespace
from typing import Any

import numpy as np

from youla.errors import Error, InputError


class _UnknownSignalError(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works on the namespace."""


class _Signals(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise _UnknownSignalError(
            f"There is no signal named {name!r}. The signals are {', '.join(vars(self))}."
        )


def call_with_signals(function: Callable[..., Any], signals: Mapping[str, Any]) -> Any:
    """Call `function` with the signals that it asks for.

    Parameters named after signals get them (`lambda z, u: ...`), and `**rest` gets the others.
    A function with one parameter of any other name gets a namespace (`lambda s: s.z`).
    Other parameters must have defaults, which they keep.
    """
    names = ", ".join(signals)
    try:
        parameters = signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InputError(
            f"Expected a function of the signals ({names}), found {function!r}."
        ) from None

    single = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    takes_rest = any(p.kind is p.VAR_KEYWORD for p in parameters)
    given = {p.name: signals[p.name] for p in single if p.name in signals}
    unknown = [p.name for p in single if p.name not in signals and p.default is Parameter.empty]

    if len(unknown) == 1 and not given and not takes_rest:
        given = {unknown[0]: _Signals(**signals)}
    elif unknown or not (given or takes_rest):
        found = f"asks for {', '.join(unknown)}" if unknown else "asks for no signal"
        raise InputError(
            f"The function {found}, but the signals are {names}. Name its parameters after "
            "signals, or give it one parameter, which gets them all as attributes."
        )
    elif takes_rest:
        given = dict(signals)
    positional = [given.pop(p.name, p.default) for p in single if p.kind is p.POSITIONAL_ONLY]
    try:
        return function(*positional, **given)
    except Error:
        raise
    except Exception as error:  # cvxpy raises bare `Exception`s too
        shapes = ", ".join(f"{name} {np.shape(signal)}" for name, signal in signals.items())
        raise InputError(
            f"The cost or constraints fail on the cvxpy signals {shapes}: {error}"
        ) from error

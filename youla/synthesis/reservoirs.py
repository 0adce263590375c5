"""The kinds of reservoir that a user can ask for."""

from dataclasses import dataclass
from typing import Literal

from youla.errors import InputError
from youla.model.arguments import whole_number


@dataclass(frozen=True)
class TunedReservoir:
    neurons: int


@dataclass(frozen=True)
class RandomReservoir:
    states: int
    neurons: int
    activation: Literal["relu", "tanh"]


def tuned_reservoir(neurons: int = 24) -> TunedReservoir:
    """The default: linear memory, and `neurons` tuned through the saturated closed loop.

    With no neurons, the law is the best linear Q, clipped.
    """
    return TunedReservoir(whole_number(neurons, "neurons", 0, 512))


def random_reservoir(
    states: int = 50, neurons: int = 500, activation: Literal["relu", "tanh"] = "relu"
) -> RandomReservoir:
    """The published method: a random contracting REN, and a convex solve for its readout.

    For a stable plant with `model_error=0, delay_error=0` that is all: there is no base feedback,
    and the limits are constraints on the training samples. Otherwise it is added to the usual base
    controller. Little of a random network survives a margin, so expect little gain from it then.
    """
    if activation not in ("relu", "tanh"):
        raise InputError(f'activation must be "relu" or "tanh"; found {activation!r}')
    return RandomReservoir(
        whole_number(states, "states", 0, 1_000),
        whole_number(neurons, "neurons", 0, 2_000),
        activation,
    )

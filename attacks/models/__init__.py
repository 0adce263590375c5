"""Models of attacks on a simulated loop, at the command, the actuator or the sensor.

Each takes the point, a size, and the keywords `channel`, `start` and `duration`. They add with `+`.
"""

from collections.abc import Callable

from attacks.models.attack import POINTS, Attack, on_off, points_of
from attacks.models.distortion import delay, denial, replay, scaling
from attacks.models.forgery import covert, takeover
from attacks.models.injection import bias, impulse, noise, ramp, sine
from attacks.models.stealth import stealthy

__all__ = [
    "KINDS", "POINTS", "Attack", "bias", "covert", "delay", "denial", "impulse", "noise", "on_off",
    "points_of", "ramp", "replay", "scaling", "sine", "stealthy", "takeover",
]  # fmt: skip

_ALL: tuple[Callable[..., Attack], ...] = (
    impulse, noise, bias, ramp, sine, scaling, delay, denial, replay, takeover, covert, stealthy,
)  # fmt: skip
KINDS = {make.__name__: make for make in _ALL}

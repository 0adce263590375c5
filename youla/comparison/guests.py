"""The user's own controllers: checked before anything is tuned, then run under watch."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.baselines import Baseline
from youla.errors import InputError
from youla.laws.controller import Controller
from youla.model.problem import Problem
from youla.simulation.simulator import Installed, Stepping, command


class Watch:
    """Counts a controller's commands past the limits, and turns its faults into lost runs."""

    def __init__(self, controller: Stepping, problem: Problem) -> None:
        self.controller, self.limits = controller, problem.u_limits
        self.samples, self.violations, self.excess = 0, 0, 0.0
        self.fault: str | None = None
        self._lost = False

    def reset(self) -> None:
        self._lost = False
        try:
            self.controller.reset()
        except Exception as error:
            self._lose(f"reset raised {_described(error)}")

    def step(self, y: Array) -> Array:
        low, high = self.limits
        if not self._lost:
            try:
                u = command(self.controller, y, len(low))
            except Exception as error:
                self._lose(f"step raised {_described(error)}")
            else:
                if np.isfinite(u).all():
                    excess = float(np.maximum(low - u, u - high).max())
                    self.samples += 1
                    self.violations += excess > 0
                    self.excess = max(self.excess, excess)
                    return u
                self._lose("step returned NaN or infinity")
        return np.full(len(low), np.nan)

    def _lose(self, fault: str) -> None:
        self._lost, self.fault = True, self.fault or fault


def admit(controllers: Any, problem: Problem, taken: Collection[str]) -> list[Baseline]:
    """Return the user's controllers ready to run, or raise if one cannot even start."""
    if not isinstance(controllers, Mapping):
        raise InputError(
            'controllers must map names to controllers, as in {"mine": controller}; '
            f"found {type(controllers).__name__}"
        )
    for name, controller in controllers.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"a controller's name must be one line of text; found {name!r:.80}")
        if name in taken:
            raise InputError(f"the name {name!r} is taken by a built-in entry; choose another")
        _require_working(name, controller, problem)
    return [Baseline(name, _law(own, problem), own, {}) for name, own in controllers.items()]


def install(controller: Stepping, problem: Problem) -> Installed:
    """Put a controller at the problem's operating point, behind its actuator."""
    return Installed(controller, problem.u_rest, problem.y_rest, problem.u_limits)


def _require_working(name: str, controller: Any, problem: Problem) -> None:
    plant = problem.plant
    assert plant.dt
    if not isinstance(controller, Stepping):
        raise InputError(
            f"the controller {name!r} needs the methods reset() and step(y); "
            f"found {type(controller).__name__}"
        )
    if isinstance(controller, Controller) and abs(controller.dt / plant.dt - 1) > 1e-9:
        raise InputError(
            f"the controller {name!r} is for dt = {controller.dt:g}, but this problem has "
            f"dt = {plant.dt:g}; design it for the same sample time"
        )
    watch = Watch(controller, problem)
    watch.reset()
    for sign in (0, 1, -1):
        watch.step(problem.y_rest + sign * problem.noise)
    if watch.fault:
        raise InputError(
            f"the controller {name!r} fails with the plant at rest: {watch.fault}. step(y) gets "
            f"an array of shape ({plant.ny},), and must return {plant.nu} finite number(s)"
        )


def _law(controller: Stepping, problem: Problem) -> Any:
    """Return what `simulate` takes. A saved law for this very rig runs compiled."""
    if type(controller) is Controller and all(
        np.array_equal(getattr(controller, part), getattr(problem, part))
        for part in ("u_rest", "y_rest", "u_limits")
    ):
        return controller.law
    return install(Watch(controller, problem), problem)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.200}"

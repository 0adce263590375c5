"""What `youla.design` returns."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ren.explicit import Array, Explicit
from youla.convex import Readout
from youla.errors import InputError
from youla.laws.controller import Controller
from youla.model.arguments import real_array, whole_number
from youla.model.disturbances import Disturbance
from youla.model.margin import Corner
from youla.model.problem import Problem
from youla.proof.certificate import Certificate
from youla.report import summary
from youla.simulation.simulator import simulate
from youla.simulation.validation import Validation
from youla.synthesis.reservoirs import RandomReservoir, TunedReservoir

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Response:
    """One run: times in seconds, and arrays (time, channel). z is the deviation from rest."""

    t: Array
    d: Array
    z: Array
    u: Array
    y: Array


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A controller, what is proved of it, and how it tested.

    Attributes
    ----------
    chosen, candidates
        The name of the returned law, and the validation of each law that met the margin.
    laws
        Those laws, from the simplest to the richest. Only the returned one has a certificate.
    readouts
        The result of each convex solve.
    """

    controller: Controller
    certificate: Certificate
    problem: Problem
    reservoir: TunedReservoir | RandomReservoir
    samples: int | None
    seed: int
    chosen: str
    candidates: dict[str, Validation]
    laws: dict[str, Explicit]
    readouts: tuple[Readout, ...]
    seconds: float

    @property
    def validation(self) -> Validation:
        """How the returned law did on scenarios that it was not tuned on."""
        return self.candidates[self.chosen]

    def __repr__(self) -> str:
        return summary.text(self)

    def summary(self) -> dict[str, Any]:
        """Return what `print` shows, as data for JSON."""
        return summary.data(self)

    def simulate(
        self,
        disturbance: Any = None,
        *,
        noise: bool = False,
        gain: float = 1.0,
        delay: int = 0,
        seed: int = 0,
        law: Literal["designed", "base", "none"] = "designed",
    ) -> Response:
        """Run the loop from rest, on the nonlinear plant where there is one.

        `disturbance` is an array (time, channel) or a generator; the default is one scenario of the
        kind that was designed for. The plant receives the input times `gain`, `delay` samples late.
        """
        problem, plant = self.problem, self.problem.plant
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        if disturbance is None or isinstance(disturbance, Disturbance):
            d = problem.scenarios(rng, 1, disturbance, unseen=True)[0][:, :, 0]
        else:
            d = real_array(disturbance, "the disturbance")
            d = d[:, None] if d.ndim == 1 else d
        if d.shape[1:] != (plant.nd,):
            raise InputError(
                f"the disturbance must have shape (time, channel) = (any, {plant.nd}); "
                f"found {d.shape}"
            )
        base = next(iter(self.laws.values()))
        idle = replace(base, weights=0 * base.weights)
        laws = {"designed": self.certificate.law, "base": base, "none": idle}
        if law not in laws:
            raise InputError(f"law must be one of {', '.join(laws)}; found {law!r}")
        sensors = noise * problem.noise * rng.standard_normal((len(d), plant.ny))
        corner = Corner(float(real_array(gain, "gain")), whole_number(delay, "delay", 0, 1_000))
        run = simulate(
            problem.nonlinear or plant, laws[law], d[:, :, None], sensors[:, :, None], corner
        )
        u = np.clip(run.u[:, :, 0] + problem.u_rest, *problem.u_limits)
        times = np.arange(len(d)) * self.controller.dt
        return Response(times, d, run.z[:, :, 0], u, run.y[:, :, 0] + problem.y_rest)

    def plot(self, path: str | PathLike[str] | None = None, disturbance: Any = None) -> "Figure":
        """Draw one run beside the base controller's, and save it if there is a `path`."""
        from youla.report.plot import plot_design, save_figure

        figure = plot_design(self, disturbance)
        if path is not None:
            save_figure(figure, path)
        return figure

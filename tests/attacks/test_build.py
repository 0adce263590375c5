"""Building: the fitted parts, the calibration's promise, and a plant with two inputs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import attacks
import rl
import youla
from attacks.build import build
from attacks.detection import calibration, fitting, observer
from attacks.detection.detectors import STATISTICS
from attacks.problems import guarded
from attacks.rehearsal import Rehearsal
from attacks.supervisor import Supervisor
from youla.model.posing import pose
from youla.model.scenarios import Run


def test_fresh_runs_stay_under_the_requested_rate(problem, guard):
    rehearsal = Rehearsal(problem, guard.nominal)
    scenarios = rehearsal.draw(np.random.default_rng(11), 250, 15)
    _, peaks, _ = rehearsal.watched(scenarios, guard.supervisor.parts, 3)
    hours = scenarios.count * scenarios.length * problem.plant.dt / 3600
    alone, fused = (peaks > limits for limits in guard.supervisor.parts.thresholds)
    assert hours >= 10
    assert 1 < fused.any(axis=1).sum() / hours <= 10
    assert max(alone[:, :4].any(axis=1).sum(), *alone[:, 4:].sum(axis=0)) / hours <= 10
    assert 0 < guard.calibration.watermark_cost <= 0.02


def test_the_margin_holds_for_a_known_distribution():
    rng, rates = np.random.default_rng(0), []
    for _ in range(200):
        peaks = rng.exponential(size=(3_000, len(STATISTICS)))
        thresholds, _ = calibration.calibrate(peaks, expected=30)
        rates.append(3_000 * np.exp(-thresholds.fused).sum() / 30)
    assert np.quantile(rates, 0.99) < 1
    assert np.median(rates) > 0.4 / 1.5  # a third of the alarms is kept back for their echoes


def test_the_curvature_explains_a_leaning_pole():
    problem, rng = guarded("cartpole"), np.random.default_rng(0)
    time = np.linspace(0, 6, 300)[:, None, None]
    y = np.array([[0.5], [0.1]]) * np.sin(3 * time)
    model = fitting.fit_observers(problem, Run(y, 0 * time, y, 0 * time), rng)[0]
    x, u = np.array([0.3, 0.5, 0.25, -0.5]), np.array([8.0])
    state, true = np.append(x, 0.0), problem.nonlinear.advance(x, u)
    linear = (model.A @ state + model.B @ u)[:4]
    observer.predict(model, state, u, np.zeros(1), np.zeros(5), np.ones(6))
    assert np.linalg.norm(state[:4] - true) < 0.1 * np.linalg.norm(linear - true)


class Proportional:
    """A user's controller, which knows nothing of the applied input."""

    def reset(self):
        pass

    def step(self, y):
        return 3 - 2 * (np.asarray(y) - [6.2, 6.35])


@pytest.fixture(scope="module")
def tanks():
    """Two inputs with rate limits, away from zero, and corrected by the critic's own policy."""
    given = youla.read_problem(Path(youla.catalogue.__file__).with_name("quadruple-tank.toml"))
    limits = {"du_limits": (-0.5, 0.5), "y_limits": (1, 12)}
    problem = pose(**given | limits | {"disturbance": youla.steps(0.3, (30, 60))})
    critic = rl.train(problem, steps=900).critic
    own = {"nominal": Proportional(), "critic": critic, "corrective": "sarsa"}
    return problem, build(problem, **own, false_alarms=0.5)


def test_limits_hold_in_every_mode_with_two_inputs(tanks, tmp_path):
    problem, guard = tanks
    guard.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["supervisor.json"]
    supervisor, plant = attacks.load(tmp_path / "supervisor.json"), problem.plant
    rng, x, sent, modes = np.random.default_rng(0), np.zeros(plant.nx), [problem.u_rest], []
    for t in range(500):
        y = problem.y_rest + plant.C2 @ x + problem.noise * rng.standard_normal(2)
        command = [guard.nominal.step(y)[0], 1e9] if 50 <= t < 150 else guard.nominal.step(y)
        decision = supervisor.step(y if t < 400 else None, command)
        x = plant.A @ x + plant.B2 @ (decision.u - problem.u_rest)
        assert np.abs(plant.C2 @ x).max() < 3
        sent.append(decision.u)
        modes.append(decision.mode)
    assert [modes[t] for t in (49, 50, 149, 399, 499)] == [
        "nominal", "corrective", "corrective", "nominal", "stopped",
    ]  # fmt: skip
    assert 0 <= np.min(sent) <= np.max(sent) <= 10
    assert np.abs(np.diff(sent, axis=0)).max() <= 0.5
    assert np.array_equal(sent[-1], problem.u_rest)


def test_loading_checks_the_fallbacks_certificate(guard, tmp_path):
    """A certificate that was proved for another law is refused, whatever the checksum."""
    proved = youla.load(Path(__file__).parents[1] / "youla/laws/saved/controller-2.json")
    certificate = replace(proved.certificate, basis=0 * proved.certificate.basis)
    names = proved.u_rest, proved.y_rest, proved.u_limits, proved.inputs, proved.measured
    forged = youla.Controller(proved.law, proved.dt, *names, certificate, proved.tracked)
    old = guard.supervisor
    unchecked = Supervisor(old.parts, old.dt, old.y_rest, 0)
    unchecked.parts = replace(old.parts, fallback=forged)
    unchecked.save(tmp_path / "supervisor.json")
    with pytest.raises(youla.FileError, match="certificate does not hold"):
        attacks.load(tmp_path / "supervisor.json")


class Reckless(Proportional):
    def step(self, y, reference):
        return 1.0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"false_alarms": 0}, "above 0"),
        ({"false_alarms": np.nan}, "above 0"),
        ({"false_alarms": 1e-9}, "ask for at least"),
        ({"corrective": "hope"}, '"youla" or "sarsa"'),
        ({"watermark": -1}, "from 0 to 0.5"),
        ({"nominal": "pid"}, r"reset\(\) and step"),
        ({"nominal": Reckless()}, "leaves the safe set"),
        ({"critic": 3}, "must be a Critic"),
    ],
)
def test_refusals(problem, arguments, message):
    with pytest.raises(youla.Error, match=message):
        build(problem, **arguments)


def test_parts_of_another_problem_are_refused(problem, tanks):
    with pytest.raises(youla.InputError, match="made for this problem"):
        build(problem, critic=tanks[1].supervisor.critic)

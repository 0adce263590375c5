"""The mathematics inside a design: the affine link, the innovation, the gradient and the base."""

from dataclasses import replace

import control
import numpy as np
import pytest
import torch

import youla
from youla.laws.loop import unlimited
from youla.model.posing import pose
from youla.simulation.simulator import simulate
from youla.synthesis import lqg
from youla.synthesis.base import best_base
from youla.synthesis.curriculum import Family, Lesson, Pool
from youla.synthesis.link import linearise, stepped
from youla.synthesis.network import Network
from youla.synthesis.readout import Fitting
from youla.synthesis.wiring import wire


@pytest.fixture(
    scope="module",
    params=["echo", "quadruple-tank", "oscillating-masses", "tank-levels", "motor-speed"],
)
def parts(request):
    """A problem, scenarios, and a law with a small random readout."""
    problem, rng = pose(**youla.catalogue.problem(request.param)), np.random.default_rng(1)
    # Without a governor, only a large load and reference bring the tank's pumps to a limit.
    scenarios = problem.scenarios(rng, 4).scaled(4 if problem.y_limited.any() else 1)
    network = Network(problem, best_base(problem, scenarios)[0], 6, scenarios)
    start = network.start(rng)
    shaken = start.readout + 0.003 * torch.from_numpy(rng.standard_normal(start.readout.shape))
    parameters = start._replace(readout=shaken)
    return problem, scenarios, network, parameters


def flat(signal):
    return signal.transpose(2, 0, 1).reshape(-1, signal.shape[1])


def test_the_affine_prediction_is_the_closed_loop_while_the_pattern_holds(parts):
    problem, scenarios, network, parameters = parts
    draft = network.draft(parameters)
    linear = linearise(problem, draft, scenarios, "zy")
    v = linear.links["v"]
    assert 0.02 < np.mean(np.isinf([linear.floor, linear.ceiling]).any(axis=0)) < 0.9

    direction = np.random.default_rng(0).standard_normal(v.Phi.shape[-1])
    change = v.Phi @ direction
    with np.errstate(divide="ignore", invalid="ignore"):
        room = np.where(change > 0, linear.ceiling - v.offset, linear.floor - v.offset) / change
    longest = np.nanmin(np.abs(room))
    for step, exact in ((0.99 * longest * direction, True), (0.3 * direction, False)):
        run = simulate(problem.plant, stepped(draft, step).wired.law, scenarios)
        run = replace(run, z=problem.errors(run.z, run.r)[0])
        for name, link in ((name, linear.links[name]) for name in "zuy"):
            error = np.abs(link.signal(step) - flat(getattr(run, name))).max()
            assert (error < 1e-4 * np.abs(link.Phi @ step).max()) == exact


def test_the_features_do_not_depend_on_the_control(parts):
    problem, scenarios, network, parameters = parts
    wired = network.draft(parameters).wired
    other = replace(wired, law=unlimited(wired.with_readout(-3 * wired.theta).law))
    first, second = (w.record(problem.plant, w.features, scenarios) for w in (wired, other))
    np.testing.assert_allclose(first, second, atol=1e-7 * np.abs(first).max())


def test_a_solve_with_the_pattern_held_predicts_its_own_cost(parts):
    problem, scenarios, network, parameters = parts
    draft = network.draft(parameters)
    fitting = Fitting(problem, draft, scenarios)
    readout = youla.solve_readout(*fitting.statement(draft, [], hold=True), regulariser=1e-3)
    before, after = (fitting.standing(d).cost for d in (draft, stepped(draft, readout.theta)))
    assert after < before
    predicted = readout.objective - 1e-3 * readout.theta @ readout.theta
    assert after / before == pytest.approx(predicted, rel=1e-5)


def test_the_tuning_gradient_is_that_of_the_real_loop(parts):
    problem, scenarios, network, parameters = parts
    scenarios = replace(scenarios, r=0 * scenarios.r + scenarios.r[0])
    pool = Pool(problem, np.random.default_rng(0))
    pool.draw = lambda count: scenarios
    pool.changes = lambda: []
    corner = problem.margin.corners[-1]
    lesson = Lesson(network, corner, [Family(4, 1.0)], pool)
    values = network.values(network.weights(parameters)).numpy()
    gradient = lesson.gradients(values, most=1e-3).sum(axis=1) * 1e-3

    def cost(values):
        weights = network.wired.law.weights.copy()
        weights[network.entries] = values
        law = replace(network.wired.law, weights=weights)
        run = simulate(problem.plant, law, scenarios, corner)
        return (
            pool.loss.cost(np.concatenate([run.z, run.u, run.y], axis=1), run.r)[0].sum()
            if problem.y_limited.any()
            else problem.norms_cost(run).sum()
        )

    step = 1e-6 * network.units * np.random.default_rng(1).standard_normal(len(values))
    assert gradient @ step == pytest.approx(
        (cost(values + step) - cost(values - step)) / 2, rel=0.02
    )


def test_the_wiring_is_the_textbook_observer_and_feedback():
    problem = pose(**youla.catalogue.problem("simplex-pendulum"))
    scenarios = problem.scenarios(np.random.default_rng(0), 1)
    base, model = best_base(problem, scenarios)[0], problem.model
    run = simulate(model, wire(problem, base).law, scenarios)
    S, E = base.disturbance.S, base.disturbance.E
    x, xi = np.zeros(model.nx), np.zeros(len(S))
    for y, found in zip((run.y + scenarios.noise)[:, :, 0], run.u[:, :, 0], strict=True):
        x, xi = np.split(np.concatenate([x, xi]) + base.L @ (y - model.C2 @ x), [model.nx])
        np.testing.assert_allclose(
            found, np.clip(-base.K @ x - base.Kd @ xi, *problem.room), atol=1e-7
        )
        x, xi = model.A @ x + model.B1 @ E @ xi + model.B2 @ found, S @ xi


def test_the_regulator_is_the_lqr_of_the_augmented_plant():
    asked = youla.catalogue.problem("quadruple-tank") | {"disturbance": youla.noise(2, 5)}
    problem = pose(**asked)
    fitted = lqg.disturbance_models(problem, problem.scenarios(np.random.default_rng(0), 64).d)[0]
    np.testing.assert_allclose(fitted.S, np.exp(-1 / 5) * np.eye(2), atol=0.02)
    model = problem.model
    A = np.block([[model.A, model.B1 @ fitted.E], [np.zeros((2, 4)), fitted.S]])
    C = np.hstack([model.C1, np.zeros((2, 2))])
    Q = C.T @ C
    expected = control.dlqr(
        A, np.vstack([model.B2, np.zeros((2, 2))]), (Q + Q.T) / 2, 1e-4 * np.eye(2)
    )[0]
    np.testing.assert_allclose(
        np.hstack(lqg.regulator(problem, fitted, 0.0)), expected, rtol=1e-5, atol=1e-6
    )

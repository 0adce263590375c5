import numpy as np
import pytest

from youla.baselines import Objective, tune_mpc
from youla.comparison import timing


def test_a_slow_sample_is_the_worst_step_and_an_interruption_is_not(design, monkeypatch):
    class Uneven:
        now, calls = 0, 0

        def reset(self):
            self.t = 0

        def step(self, y):
            self.t, self.calls = self.t + 1, self.calls + 1
            self.now += (5_000 if self.t == 50 else 1_000) + 10**6 * (self.calls % 101 == 0)
            return 2.0

    problem, uneven = design.problem, Uneven()
    monkeypatch.setattr(timing, "perf_counter_ns", lambda: uneven.now)
    _, recorder = timing.record(uneven, problem, problem.scenarios(np.random.default_rng(0), 2))
    found = timing.step_times({"uneven": recorder})["uneven"]
    expected = (1e-6, 1e-6 + 4e-6 / problem.horizon, 5e-6)
    assert (found.median, found.mean, found.worst) == pytest.approx(expected)


def test_a_replay_repeats_the_closed_loop_exactly(design):
    problem, rng = design.problem, np.random.default_rng(0)
    for controller in (design.controller, tune_mpc(Objective(problem, rng)).controller):
        run, recorder = timing.record(controller, problem, problem.scenarios(rng, 1))
        controller.reset()
        replayed = [controller.step(y) - problem.u_rest for y, _ in recorder.runs[0]]
        np.testing.assert_array_equal(replayed, run.u[:, :, 0])

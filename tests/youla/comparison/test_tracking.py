import base64
import csv
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import control
import numpy as np
import pytest
import scipy.stats

import youla
from youla.baselines.baseline import explicit, unable
from youla.comparison import figures, guests, pipeline, timing
from youla.comparison.offset import offsets
from youla.simulation import validation
from youla.simulation.simulator import Installed

LEVEL = "=<i>$x{$"
# The second output is the plant's own state, which leads the first: a fast rise breaks its limit.
A, B = np.array([[0.7, 0.3], [0, 0.5]]), np.array([[0], [0.5]])
U_REST, Y_REST, MOVE, MOST = 2, np.array([10, 20]), 0.8, 21.1


class Proportional:
    """Feeds the reference forward, so its only offset is from a load or a gain error."""

    def __init__(self, gain, move=np.inf):
        self.gain, self.move = gain, move

    def reset(self):
        self.u = U_REST

    def step(self, y, reference):
        wanted = U_REST + reference[0] - Y_REST[0] + self.gain * (reference[0] - y[0])
        self.u += np.clip(wanted - self.u, -self.move, self.move)
        return self.u


@pytest.fixture(scope="module")
def design(few_scenarios):
    return youla.design(
        control.ss(A, B, np.eye(2), 0, dt=1, outputs=[LEVEL, "flow"]),
        reference=youla.steps(1, hold=20),
        tracked=LEVEL,
        disturbance=youla.steps(0.05, hold=30),
        initial_state=0.1,
        operating_point={"u": U_REST, "y": Y_REST},
        u_limits=(-3, 7),
        du_limits=(-MOVE, MOVE),
        y_limits=(None, [None, MOST]),
        delay_error=0,
        reservoir=youla.tuned_reservoir(neurons=4),
    )


@pytest.fixture(scope="module")
def comparison(design):
    """A gentle controller stands in for MPC, so that it is known who breaks the limit more."""
    own = {
        "rash": Proportional(1.5),
        "smooth": Proportional(1.5, MOVE),
        "saved": design.controller,
    }
    (gentle,) = guests.admit({"MPC": Proportional(-0.5, MOVE)}, design.problem, ())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "_SCENARIOS", 12)
        patch.setattr(pipeline, "_FORESEEN", 2)
        patch.setattr(pipeline, "tune_all", lambda *_: {"PID": unable("PID"), "MPC": gentle})
        return youla.compare(design, own)


def written_out(scenarios, gain):
    """Return y, as (time, channel, scenario), of `Proportional(gain)` behind the actuator."""
    x, u, ys = scenarios.x0, 0, []
    for d, noise, (r,) in zip(scenarios.d, scenarios.noise, scenarios.r, strict=True):
        ys.append(x)
        u = np.clip(np.clip(r + gain * (r - x[0] - noise[0]), u - MOVE, u + MOVE), -5, 5)
        x = A @ x + B * (u + d)
    return np.array(ys)


@pytest.mark.parametrize("case", ["unseen", "held step", "ramps instead"])
def test_a_users_controller_gets_the_reference_and_the_initial_state(comparison, case):
    scenarios = comparison.exam.cases[case].scenarios
    assert scenarios.x0.all()
    errors = written_out(scenarios, 1.5) - scenarios.r
    assert comparison.costs("rash", case) == pytest.approx((errors**2).sum(axis=1).mean(axis=0))


def test_breaches_and_their_paired_intervals_are_those_of_a_loop_written_out(comparison):
    scenarios = comparison.exam.cases["unseen"].scenarios
    rash, gentle = (
        np.maximum(written_out(scenarios, gain)[:, 1] + Y_REST[1] - MOST, 0) for gain in (1.5, -0.5)
    )
    own, more = comparison.breaches("rash"), comparison.breaches("rash", less="MPC")
    assert own.often.value == pytest.approx((rash > 0).mean())
    assert own.far["flow"].value == pytest.approx(rash.max(axis=0).mean())
    assert comparison.worst_breach("rash") == {"flow": pytest.approx(rash.max())}
    for found, figure in (
        (more.often, lambda y: (y > 0).mean(0)),
        (more.far["flow"], lambda y: y.max(0)),
    ):
        low, high = scipy.stats.ttest_rel(figure(rash), figure(gentle)).confidence_interval()
        assert (found.value - found.error, found.value + found.error) == pytest.approx((low, high))


def altered(entry, **changes):
    """Return `entry` with another outcome of the unseen case."""
    cases = entry.validation.cases
    cases = cases | {"unseen": replace(cases["unseen"], **changes)}
    return replace(entry, validation=replace(entry.validation, cases=cases))


def test_a_cost_that_is_bought_by_breaking_the_limits_is_marked(comparison):
    cheap = altered(comparison.entries["rash"], costs=comparison.costs("MPC") / 2)
    text = " ".join(str(replace(comparison, entries=comparison.entries | {"rash": cheap})).split())
    assert re.search(r"rash † \S+ ± \S+ † 0.500", text)
    assert "rash costs less than MPC, but breaks the output limits more" in text
    assert not comparison.breaks_more("MPC")
    assert not comparison.breaks_more("PID")


def test_the_rival_is_marked_if_it_breaks_them_more_than_the_design(comparison):
    entries = comparison.entries
    swapped = replace(
        comparison, entries=entries | {"Youla-REN": entries["MPC"], "MPC": entries["rash"]}
    )
    assert (swapped.breaks_more("MPC"), swapped.breaks_more("Youla-REN")) == (True, False)


def test_without_mpc_the_rival_is_the_best_baseline(comparison):
    entries = comparison.entries | {"MPC": comparison.entries["PID"]}
    assert replace(comparison, entries=entries).rival == "Youla-REN"
    rash = entries["rash"]
    cheap = altered(rash, costs=rash.validation.cases["unseen"].costs / 2, penalty=1e3)
    assert replace(comparison, entries=entries | {"PID": cheap, "LQG": rash}).rival == "LQG"


def test_a_lost_run_is_left_out_of_how_far_the_limits_are_broken(comparison):
    outcome = comparison.entries["rash"].validation.cases["unseen"]
    costs, far = outcome.costs.copy(), outcome.beyond_by.copy()
    costs[0] = far[1, 0] = np.inf
    lost = altered(comparison.entries["rash"], costs=costs, beyond_by=far)
    changed = replace(comparison, entries=comparison.entries | {"rash": lost})
    rival = comparison.entries["MPC"].validation.cases["unseen"].beyond_by
    assert changed.worst_breach("rash") == {"flow": far[1, 1:].max()}
    more = changed.breaches("MPC", less="rash").far["flow"]
    assert more.value == pytest.approx((rival - far)[1, 1:].mean())


def test_moves_past_the_rate_limit_are_counted_and_clipped(comparison):
    rash, smooth = comparison.entries["rash"], comparison.entries["smooth"]
    assert rash.past_rate_limits > 0.01
    assert rash.past_rate_limits_by > 1
    assert smooth.past_rate_limits == smooth.past_limits == 0
    assert comparison.costs("rash") == pytest.approx(comparison.costs("smooth"))
    assert re.search(r"rash commanded up to \S+ past a rate limit", str(comparison))


def test_a_move_is_counted_from_rest_in_each_run(design):
    watch = guests.Watch(Proportional(0), design.problem)
    for _ in range(2):
        watch.reset()
        for reference in (11, 11, 11.5, 10):
            watch.step(Y_REST, np.array([reference]))
    assert (watch.moves.share, watch.moves.excess) == (0.5, pytest.approx(1.5 - MOVE))


def test_the_offset_is_that_of_the_steady_state(design, comparison):
    # With a gain g and a load d, y = g·(r + k·(r − y)) + d; here r = 0.4 and d = 0.2 × 0.05.
    g, k = 1.1, 1.5
    expected = (g * (1 + k) + 0.01 / 0.4) / (1 + g * k) - 1
    assert comparison.entries["rash"].offset_share == pytest.approx(expected)
    assert offsets(design.problem, comparison.entries["rash"].law).max() < 1e-12


def test_a_saved_law_is_compiled_only_for_the_same_rate_limits(design, comparison):
    assert comparison.entries["saved"].law is design.controller.law
    slower = replace(design.problem, du_limits=(np.array([-0.1]), np.array([0.1])))
    (guest,) = guests.admit({"saved": design.controller}, slower, ())
    assert isinstance(guest.law, Installed)


def test_a_tracking_law_stays_at_its_resting_reference_where_there_is_none(design):
    problem = replace(design.problem, reference=None, tracked=np.zeros(0, int))
    (guest,) = guests.admit({"saved": design.controller}, problem, ())
    scenarios = design.problem.scenarios(np.random.default_rng(0), 1)
    without = pipeline.simulate(problem.plant, guest.law, replace(scenarios, r=scenarios.r[:, :0]))
    at_rest = replace(scenarios, r=0 * scenarios.r)
    expected = pipeline.simulate(problem.plant, design.controller.law, at_rest)
    assert without.u == pytest.approx(expected.u, abs=1e-9)


def test_a_controller_that_cannot_track_this_is_refused_before_any_tuning(design, monkeypatch):
    class Blind(Proportional):
        def step(self, y):
            return U_REST

    class Wide(Proportional):
        def step(self, y, reference):
            return reference[1]

    monkeypatch.setattr(pipeline, "tune_all", lambda *_: pytest.fail("tuned first"))
    other = replace(design.problem, tracked=np.array([1]))
    for controller, message in (
        (Blind(0), "'mine' cannot be given the reference .* step\\(y, reference\\)"),
        (Wide(0), r"IndexError.* shapes \(2,\) and \(1,\)"),
        (
            explicit("", other, design.controller.law, {}).controller,
            r"tracks flow, .*tracked=\[0\]",
        ),
    ):
        with pytest.raises(youla.InputError, match=message):
            youla.compare(design, {"mine": controller})


def test_a_replay_gives_the_same_references(design):
    class Listening(Proportional):
        def step(self, y, reference):
            heard.append(reference[0])
            reference[:] = np.nan
            return U_REST

    heard, scenarios = [], design.problem.scenarios(np.random.default_rng(0), 1)
    _, recorder = timing.record(Listening(0), design.problem, scenarios)
    assert timing.step_times({"mine": recorder})["mine"].median > 0
    np.testing.assert_array_equal(heard[-scenarios.length :], scenarios.r[:, 0, 0] + Y_REST[0])


def test_the_traces_are_in_the_users_units(comparison):
    _, level, flow = figures.responses(comparison).axes
    run = comparison.entries["Youla-REN"].run
    np.testing.assert_array_equal(level.lines[0].get_ydata(), run.y[:, 0, 0] + Y_REST[0])
    np.testing.assert_array_equal(level.lines[-1].get_ydata(), run.r[:, 0, 0] + Y_REST[0])
    assert list(flow.lines[-1].get_ydata()) == [MOST, MOST]


def test_every_file_holds_the_breaches_and_the_offset(comparison, tmp_path):
    paths = comparison.save(tmp_path, margins=[])
    more = comparison.breaches("rash", "held step", less="MPC").far["flow"]
    summary = json.loads(paths["json"].read_text())
    entry = summary["entries"]["rash"]
    assert (summary["rival"], summary["tracked"]) == ("MPC", [LEVEL])
    assert entry["cases"]["held step"]["beyond_by_over_rival_error"] == {"flow": more.error}
    assert entry["cases"]["unseen"]["breaks_more"] is True

    lines = paths["csv"].read_text(encoding="utf-8").splitlines()
    assert len(set(map(len, csv.reader(lines)))) == 1
    row = {(row["controller"], row["case"]): row for row in csv.DictReader(lines)}[
        "rash", "held step"
    ]
    assert float(row["beyond_by_over_rival:flow"]) == more.value
    assert float(row["offset_share"]) == comparison.entries["rash"].offset_share

    page = paths["report"].read_text(encoding="utf-8")
    assert more.brief(signed=True) in page
    assert "<i>" not in page
    traces = base64.b64decode(re.findall(r'base64,([^"]+)"', page)[0])
    assert {f"output {LEVEL}", "reference", "output limit"} <= set(
        ElementTree.fromstring(traces).itertext()
    )

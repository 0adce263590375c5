import base64
import csv
import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pytest

import youla
from youla.baselines.baseline import explicit
from youla.comparison import pipeline, trade
from youla.main import main
from youla.model.margin import Margin
from youla.model.posing import pose
from youla.simulation.validation import Exam

ODD = "=1+1 <script>[/red] $x{$ 名"


class Own:
    def __init__(self, step):
        self.step = step

    def reset(self):
        pass


def proportional(y):
    return 2 - 0.7 * (y - 10)


def fragile(fault):
    return Own(lambda y: fault() if abs(y[0] - 10) > 2.0 else proportional(y))


@pytest.fixture(scope="module")
def comparison(design):
    controllers = {
        ODD: Own(proportional),
        "_clipped": Own(lambda y: np.clip(proportional(y), 1, 3)),
        "saved": design.controller,
        "raises": fragile(lambda: 1 / 0),
        "nan": fragile(lambda: np.nan),
        "shape": fragile(lambda: [1, 2]),
    }
    return youla.compare(design, controllers, seed=design.seed)


def test_a_users_cost_is_that_of_a_loop_written_out(comparison):
    case = comparison.exam.cases["gain +10%"].scenarios
    x, costs = np.zeros(case.d.shape[2]), 0
    for d, noise in zip(case.d[:, 0], case.noise[:, 0], strict=True):
        costs += x**2 / len(case.d)
        x = 0.8 * x + d + 1.1 * np.clip(-0.7 * (x + noise), -1, 1)
    assert comparison.costs(ODD, "gain +10%") == pytest.approx(costs)


def test_the_runs_are_paired_and_bounded_by_foresight(comparison):
    same = comparison.ratio("saved", to="Youla-REN")
    assert (same.value, same.error) == (1, 0)
    assert comparison.ratio("Youla-REN").value == pytest.approx(1, abs=0.05)
    assert comparison.ratio("LQG").value > 1.1
    for name in pipeline.BUILT_IN:
        assert (comparison.foresight < comparison.costs(name)[:16]).all()
        assert 0.1 < comparison.unavoidable(name).value < 1


def test_the_design_has_not_seen_the_scenarios_even_with_the_same_seed(design, comparison):
    for stream in np.random.default_rng(design.seed).spawn(2):
        seen = Exam(design.problem, stream).cases["unseen"].scenarios.d
        assert not np.isin(comparison.exam.cases["unseen"].scenarios.d, seen).any()


def test_commands_past_the_limits_are_counted_and_clipped(comparison):
    wild, tame = comparison.entries[ODD], comparison.entries["_clipped"]
    assert wild.past_limits > 0.1
    assert wild.past_limits_by > 0.5
    assert tame.past_limits == 0
    np.testing.assert_array_equal(comparison.costs(ODD), comparison.costs("_clipped"))


@pytest.mark.parametrize(
    ("name", "fault"), [("raises", "ZeroDivisionError"), ("nan", "NaN"), ("shape", "[1, 2]")]
)
def test_a_fault_loses_only_its_own_run(comparison, name, fault):
    costs, entry = comparison.costs(name), comparison.entries[name]
    kept = np.isfinite(costs)
    assert 0 < entry.validation.cases["unseen"].lost == (~kept).sum() < len(costs)
    np.testing.assert_array_equal(costs[kept], comparison.costs(ODD)[kept])
    assert fault in entry.fault


@pytest.mark.parametrize(
    ("controllers", "message"),
    [
        ([Own(proportional)], "must map names"),
        ({"MPC": Own(proportional)}, "is taken"),
        ({"a\x1b[2J": Own(proportional)}, "one line of text"),
        ({"mine": proportional}, r"reset\(\) and step"),
        ({"mine": Own(lambda y: y[3])}, "'mine' fails .* IndexError"),
        ({"mine": Own(lambda y: np.nan)}, "NaN"),
        ({"mine": Own(lambda y: None)}, "1 real number"),
    ],
)
def test_a_bad_controller_is_refused_before_any_tuning(design, monkeypatch, controllers, message):
    monkeypatch.setattr(pipeline, "tune_all", lambda *_: pytest.fail("tuned first"))
    with pytest.raises(youla.InputError, match=message):
        youla.compare(design, controllers)


def test_baselines_that_cannot_hold_the_plant_are_shown(design, untuned, tmp_path):
    comparison = youla.compare(design)
    assert re.search(r"MPC +cannot hold the plant", str(comparison))
    paths = comparison.save(tmp_path, margins=[])
    assert json.loads(paths["json"].read_text())["entries"]["PID"] == {"holds_plant": False}
    rows = list(csv.reader(paths["csv"].read_text(encoding="utf-8").splitlines()))
    assert len(set(map(len, rows))) == 1
    assert ["MPC", "unseen", "False", ""] in [row[:4] for row in rows]


def test_broken_constraints_are_counted_for_each_entry(design, untuned):
    problem = replace(design.problem, constraints=lambda u: [cp.abs(u - 2) <= 0.01])
    found = youla.compare(replace(design, problem=problem), {"idle": Own(lambda y: 2)}).summary()
    broken = [found["entries"][name]["cases"]["unseen"]["broken"] for name in ("Youla-REN", "idle")]
    assert broken == [[1], [0]]


def test_the_best_baseline_sets_one_charge_for_all_lost_runs(design, untuned):
    plant = youla.Plant(1.05, 1.0, 1.0, 1.0, 1.0, dt=1)
    problem = pose(plant, disturbance=youla.steps(1.1, hold=50), u_limits=(-1, 1), delay_error=0)
    law = design.certificate.law
    untuned["PID"] = explicit("PID", problem, replace(law, weights=0 * law.weights), {})
    untuned["LQG"] = explicit("LQG", problem, design.laws["base controller"], {})
    comparison = youla.compare(replace(design, problem=problem))
    ceiling = 100 * np.quantile(comparison.costs("LQG"), 0.4, method="lower")
    assert comparison.yardstick == "LQG"
    assert {comparison.costs(name).max() for name in ("Youla-REN", "PID", "LQG")} == {ceiling}


def test_names_stay_text_in_every_file(comparison, tmp_path):
    paths = comparison.save(tmp_path / "new", margins=[])
    assert ODD in str(comparison)
    summary = json.loads(paths["json"].read_text())
    assert summary["entries"][ODD]["cases"]["unseen"]["cost"] == comparison.cost(ODD).value
    rows = list(csv.DictReader(paths["csv"].read_text(encoding="utf-8").splitlines()))
    own = next(row for row in rows if row["controller"] == f"'{ODD}")
    assert float(own["ratio_to_mpc"]) == comparison.ratio(ODD).value

    page = paths["report"].read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<i>|href=|https?:", page)
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(images) == page.count("src=") == 4
    words = [set(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in images]
    assert {ODD, "_clipped", "input <i>$x{$"} <= words[1]


def test_each_margin_is_designed_once_and_a_refusal_is_shown(comparison, monkeypatch, tmp_path):
    solve, asked = trade.solve, []

    def picky(problem, *rest):
        asked.append(problem.margin)
        if problem.margin.model_error > 0.5:
            raise youla.MarginError("too <wide>")
        return solve(problem, *rest)

    monkeypatch.setattr(trade, "solve", picky)
    own, wide, refused = comparison.trades([(0.9, 3), (0.5, 3)])
    assert own.cost == comparison.cost("Youla-REN")
    assert wide.cost.value > 1.05 * own.cost.value
    assert refused.refusal == "too <wide>"
    report = comparison.save(tmp_path, margins=[(0.9, 3), (0.5, 3)])["report"]
    assert "refused: too &lt;wide&gt;" in report.read_text(encoding="utf-8")
    assert asked == [Margin(0.5, 3), Margin(0.9, 3)]


def test_an_interrupted_save_leaves_no_file(comparison, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(trade, "solve", interrupt)
    with pytest.raises(KeyboardInterrupt):
        comparison.save(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def command(design, monkeypatch, capsys, tmp_path):
    """Run `youla compare` with the design as mine.json; return its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    design.controller.save("mine.json")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["youla", "compare", *arguments, "--with", "mine.json"])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_command(command, problem_file, untuned):
    code, out, err = command(str(problem_file), "--json", "--no-margins", "-o", "here")
    found = json.loads(out)
    assert (code, found["seed"]) == (0, 5)
    assert "testing mine.json" in err
    assert found["entries"]["mine.json"]["cases"] == found["entries"]["Youla-REN"]["cases"]
    assert set(map(Path, found["files"].values())) == set(Path("here").iterdir())


def test_the_command_refuses_a_law_for_another_plant_before_it_designs(command, monkeypatch):
    monkeypatch.setitem(vars(youla), "design", lambda **_: pytest.fail("designed first"))
    code, _, err = command("cartpole")
    assert code == 1
    assert "'mine.json' is for dt = 1" in err
    assert not Path("out").exists()

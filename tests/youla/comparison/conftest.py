import pytest

import youla
from youla.baselines import objective
from youla.baselines.baseline import unable
from youla.comparison import pipeline
from youla.simulation import validation

# Resting away from zero, so that a mix-up of deviations and the user's units shows.
SMALL = """seed = 5
u_limits = [1, 3]
delay_error = 0
[operating_point]
u = 2
y = 10
[plant]
dt = 1
A = 0.8
B = 1
C = 1
inputs = ["<i>$x{$"]
[disturbance]
kind = "steps"
amplitude = 1.5
hold = 20
[reservoir]
kind = "tuned"
neurons = 4
"""


@pytest.fixture(scope="package", autouse=True)
def few_scenarios():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objective, "_SAMPLES", {False: 1_600, True: 1_600})
        patch.setattr(validation, "_SCENARIOS", 32)
        yield


@pytest.fixture(scope="package")
def problem_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("problem") / "small.toml"
    path.write_text(SMALL)
    return path


@pytest.fixture(scope="package")
def design(few_scenarios, problem_file):
    return youla.design(**youla.read_problem(problem_file))


@pytest.fixture
def untuned(monkeypatch):
    """Stand in for the tuning, with baselines that cannot hold the plant."""
    baselines = {name: unable(name) for name in pipeline.NAMES}
    monkeypatch.setattr(pipeline, "tune_all", lambda *_: baselines)
    return baselines

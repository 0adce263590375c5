import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import attacks
import rl
from attacks import models
from attacks.problems import guarded
from attacks.report.animation import animate
from attacks.report.plot import plot_run
from attacks.trace import Trace
from youla.main import main

# The problem of the shared guard.
SPRING = """dt = 0.05
tracked = [0]
u_limits = [-1, 1]
y_limits = [[-1.5, -inf], [1.5, inf]]
noise = [1e-3, 4e-3]
[plant]
dt = 0
A = [[0, 1], [-1, -1]]
B = [[0], [4]]
C = [[1, 0], [0, 1]]
[disturbance]
kind = "noise"
std = 0.02
[reference]
kind = "steps"
amplitude = 0.3
hold = [40, 60]
[cost]
kind = "l2"
z = [1, 0]
u = 0.1
"""


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, guard):
    """Run `youla` beside spring.toml and its guard, and return the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    Path("spring.toml").write_text(SPRING)
    guard.save("out/spring")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["youla", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_build(command, monkeypatch):
    monkeypatch.setitem(vars(rl), "train", partial(rl.train, steps=900))
    code, out, _ = command(
        "guard build spring.toml -o own --corrective sarsa --false-alarms 60 --json "
        "--nominal out/spring/nominal.json"
    )
    report = json.loads(out)
    assert code == 0
    assert {p.name for p in Path("own").iterdir()} == {
        "supervisor.json",
        "nominal.json",
        "learning.png",
    }
    assert report["calibration"]["alarms"]["fused"] <= report["calibration"]["requested"] == 60
    assert attacks.load(report["files"]["supervisor"]).fallback is None
    assert Path("own/nominal.json").read_text() == Path("out/spring/nominal.json").read_text()


def test_run(command):
    code, out, _ = command("attack run spring.toml --size 1 --duration 60 --json")
    report = json.loads(out)
    assert code == 0
    assert report["attack"] == "takeover of 1 at the command"
    assert report["survived"]
    assert report["delay"] <= 1
    assert report["start"] < report["unguarded"]["left_at"] < report["end"]
    assert [each["mode"] for each in report["switches"]] == ["corrective", "nominal"]
    assert Image.open(report["files"]["plot"]).format == "PNG"


def test_run_tells_of_a_combined_attack_that_is_not_survived(command):
    code, out, _ = command("attack run spring.toml -a bias,point=actuator,size=3 -a covert -o b")
    assert code == 0
    assert "bias of 3 at the actuator + covert at the sensor" in out
    assert "none in time" in out
    assert out.count("left its safe set") == 2


def test_campaign(command):
    code, out, _ = command(
        "attack campaign spring.toml -a takeover --size 1 --runs 4 --no-baselines --json"
    )
    report = json.loads(out)
    failed = {name: each["all"]["share"] for name, each in report["failures"].items()}
    assert code == 0
    assert failed == {"no guard": 1, "SARSA policy": 0, "guard": 0, "perfect alarm": 0}
    assert "Attacks at the command" in Path("out/spring/campaign.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("guard build spring.toml -o spring.toml/below", "cannot write to spring.toml/below"),
        ("guard build spring.toml -o new --false-alarms 0", "above 0"),
        ("guard build spring.toml -o new --nominal out/spring/supervisor.json", "no controller"),
        ("guard build cartpole -o new --nominal out/spring/nominal.json", "is for dt = 0.05"),
        ("attack run spring.toml -g new", "there is no supervisor.json in new"),
        ("attack run out/spring", "add --guard out/spring"),
        ("attack run cartpole -g out/spring -o new", "built for another sample time"),
        ("attack campaign heavy.toml -g out/spring -o new", "built for another plant"),
        ("attack run spring.toml -o new --animate", "only a cart-pole can be animated"),
        ("attack run spring.toml -o new --point sensor", "acts at the command"),
        ("attack run spring.toml -o new -a bias --point wire", "no point 'wire'"),
        ("attack run spring.toml -o new -a covert --size 1", "takes no size"),
        ("attack campaign spring.toml -o new --detector luck", "no detector 'luck'"),
    ],
)
def test_refusals_come_before_any_file(command, line, message):
    Path("heavy.toml").write_text(SPRING.replace("[[0], [4]]", "[[0], [3]]"))
    code, out, err = command(line)
    assert (code, out) == (1, "")
    assert message in err
    assert "%" not in err
    assert not Path("new").exists()


@pytest.fixture(scope="module")
def rolling():
    """A cart that rolls to the right and leaves the track at sample 25."""
    y = np.zeros((40, 2, 1))
    y[:, 0, 0] = 0.099 * np.arange(40)
    u, flags = y[:, :1], np.zeros((40, 1), int)
    signals = {"command": u, "actuator": u}
    attack = models.bias("command", 1, start=10, duration=5)
    decisions = flags + 90.0, flags > 0, flags, {"fused": flags + 0.5}
    return Trace(guarded("cartpole"), attack, y, 0 * u, u, signals, signals, *decisions)


def test_the_animation_follows_the_cart_until_it_fails(rolling, tmp_path):
    animate(rolling, tmp_path / "cart.gif")
    places = []
    with Image.open(tmp_path / "cart.gif") as gif:
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red, _, blue = np.asarray(gif.convert("RGB"), int)[gif.height // 3 :].T
            places.append(np.nonzero(blue - red > 100)[0].mean())
        assert places[0] == pytest.approx(gif.width / 2, abs=2)
    assert len(places) == 14
    assert (np.diff(places) > 0).all()


def test_the_plot_ends_each_run_where_it_fails(rolling):
    figure = plot_run(replace(rolling, y=rolling.y / 2), rolling)
    titles = [axes.get_title() for axes in figure.axes]
    assert titles[0] == "true position"
    assert titles[-3::2] == ["health", "alarm and mode"]
    assert [len(line.get_xdata()) for line in figure.axes[0].lines[:2]] == [40, 26]

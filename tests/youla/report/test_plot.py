from types import SimpleNamespace

import matplotlib.image
import numpy as np
import pytest

from youla.errors import InputError
from youla.model.disturbances import steps
from youla.model.plant import Plant
from youla.model.posing import pose
from youla.report.plot import MOST_CHANNELS, plot_design, save_figure

WAVE = np.cos(np.arange(50) / 4)[:, None]


def stand_in(units, pole=0.5, base=2.0, names=None, **asked):
    """A design whose z is one wave in the given units, `base` times larger under the base."""
    C = np.array(units, dtype=float)[:, None]
    plant = Plant(pole, 1, 1, C, 1, dt=1, inputs=["drive"], performance=names)

    problem = pose(plant, u_limits=(None, 1.5), **(asked or {"disturbance": steps(1)}))

    def simulate(disturbance, law="designed"):
        size = {"designed": 1, "base": base, "none": 3}[law]
        wave, rest = size * WAVE, problem.y_rest
        return SimpleNamespace(
            t=np.arange(50), d=WAVE * problem.disturbed, z=wave * units, u=wave, y=rest + wave,
            r=rest + 0.5 * WAVE,
        )  # fmt: skip

    return SimpleNamespace(problem=problem, simulate=simulate)


def peaks(axes):
    return {line.get_label(): round(np.max(line.get_ydata()), 1) for line in axes.lines}


def test_each_panel_has_its_curves():
    _, z, u = plot_design(stand_in([10])).axes
    assert peaks(z) == {"designed law": 10, "base controller": 20, "open loop": 30}
    assert peaks(u) == {"designed law": 1, "base controller": 2, "input limit": 1.5}


def test_tracking_is_shown_in_the_users_units_against_every_limit():
    asked = {"reference": steps(1), "y_limits": (None, 9), "du_limits": (-0.4, None)}
    y, z, u, moves = plot_design(stand_in([10], operating_point={"y": 5}, **asked)).axes
    assert peaks(y) == {
        "designed law": 6,
        "base controller": 7,
        "reference": 5.5,
        "output limit": 9,
    }
    assert z.get_title() == "output z[0], less its steady value"
    assert peaks(u)["input limit"] == 1.5
    assert peaks(moves)["rate limit"] == -0.4
    np.testing.assert_allclose(np.cumsum(moves.lines[0].get_ydata()), WAVE[:, 0])


def test_an_unstable_open_loop_is_left_out():
    assert "open loop" not in peaks(plot_design(stand_in([1], pole=1.1)).axes[1])


@pytest.mark.parametrize("base", [1e9, 1e308, np.nan])
def test_neither_units_nor_a_lost_base_flatten_the_designed_law(base):
    units = np.array([1e-6, 1.0])
    for axes, unit in zip(plot_design(stand_in(units, base=base)).axes[1:3], units, strict=True):
        assert unit <= axes.get_ylim()[1] <= 12 * unit


def test_too_many_channels_are_counted():
    figure = plot_design(stand_in(np.ones(MOST_CHANNELS + 3)))
    assert "3 more channels" in figure.get_supxlabel()


def test_saving_with_a_name_that_is_not_mathematics(tmp_path):
    figure = plot_design(stand_in([1], names=[r"$\cost{$"]))
    with pytest.raises(InputError, match="plot format"):
        save_figure(figure, tmp_path / "plot.txt")
    save_figure(figure, tmp_path / "plot.PNG")
    assert matplotlib.image.imread(tmp_path / "plot.PNG").std() > 0
    assert len(list(tmp_path.iterdir())) == 1

"""`youla/CartPole-v0`: balancing one of the catalogue's cart-poles."""

import numpy as np

import youla
from rl.environments.plant import PlantEnv, PlantVectorEnv
from rl.environments.task import REACH, STEPS
from youla.errors import InputError
from youla.model.cartpole import PRESETS
from youla.model.posing import pose
from youla.model.problem import Problem
from youla.problem_file import suggestion


def cartpole(preset: str = "classic") -> Problem:
    """Return the problem of keeping a preset's pole up and its cart on the track."""
    if not isinstance(preset, str) or preset not in PRESETS:
        raise InputError(f"there is no cart-pole {preset!r}; {suggestion(str(preset), PRESETS)}")
    listed = youla.catalogue.problem("cartpole" if preset == "classic" else f"cartpole-{preset}")
    track, limit = PRESETS[preset].track, listed["u_limits"][1]
    safe = np.array([track, np.pi / 2])
    return pose(
        PRESETS[preset],
        disturbance=youla.noise(0.02 * limit),
        reference=youla.steps(track / 5, hold=150),
        tracked="position",
        u_limits=listed["u_limits"],
        y_limits=(-safe, safe),
        noise=listed["noise"],
        cost=youla.l2(z=[1 / track, 1.5], u=0.2 / limit),
    )


def single(preset: str = "classic", reach: float = REACH, render_mode: None = None) -> PlantEnv:
    """The entry point of `gymnasium.make`, which adds the limit on the steps itself."""
    _require_no_picture(render_mode)
    return PlantEnv(cartpole(preset), None, reach)


def vectorised(
    num_envs: int = 1,
    preset: str = "classic",
    reach: float = REACH,
    max_episode_steps: int = STEPS,
    render_mode: None = None,
) -> PlantVectorEnv:
    """The entry point of `gymnasium.make_vec`."""
    _require_no_picture(render_mode)
    return PlantVectorEnv(cartpole(preset), num_envs, max_episode_steps, reach)


def _require_no_picture(render_mode: object) -> None:
    if render_mode is not None:
        raise InputError(f"youla/CartPole-v0 does not render; leave out {render_mode=}")

import numpy as np

import youla
from attacks.fallback import under_attack
from attacks.problems import guarded
from youla.model.posing import pose


def test_the_attacker_replaces_pushes_at_the_input():
    problem = guarded("cartpole")
    attacked = under_attack(problem)
    d = attacked.scenarios(np.random.default_rng(0), 64).d
    assert attacked.plant is problem.plant
    assert 7.5 < np.abs(d).max() < 14


def test_a_disturbance_elsewhere_is_kept_beside_the_attacker():
    plant = youla.Plant([[0.9, 0.1], [0, 0.8]], [1, 0], [0, 1], [1, 0], [1, 0], dt=1)
    problem = pose(plant, disturbance=youla.steps(0.1), u_limits=(-4, 4), y_limits=(-9, 9))
    attacked = under_attack(problem)
    np.testing.assert_array_equal(attacked.plant.B1, np.eye(2))
    own, attack = np.abs(attacked.scenarios(np.random.default_rng(0), 64).d).max(axis=(0, 2))
    assert 0.09 < own <= 0.1
    assert 3 < attack < 6

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from ren import Certificate, ContractingREN, InputError
from ren.kernel import Program, Stepper
from ren.reference import plain_rollout

SIZES = [(2, 4, 6, 3), (2, 0, 6, 3), (2, 3, 0, 3), (2, 0, 0, 3)]


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(1))


def scrambled(sizes=SIZES[0], scale=1.0, **options):
    """A model whose parameters owe nothing to the initialisation."""
    model = ContractingREN(*sizes, seed=0, **{"dtype": torch.float64} | options)
    generator = torch.Generator().manual_seed(2)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=scale, generator=generator)
    return model


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(
    ("activation", "dtype"), [("relu", torch.float32), ("tanh", torch.float64)]
)
def test_forward_runs_the_explicit_form(sizes, activation, dtype):
    model = scrambled(sizes, 0.5, activation=activation, dtype=dtype)
    u, x0 = normal(16, 7, 2, dtype=dtype), normal(16, model.nx, dtype=dtype)
    system = model.explicit()
    assert system.tanh.tolist() == [activation == "tanh"] * model.nv
    y, x = plain_rollout(
        system, torch.tensor(system.weights, dtype=dtype), u.permute(1, 2, 0), x0.T
    )
    torch.testing.assert_close(model(u, x0), (y.permute(2, 0, 1), x.T))


def test_gradcheck_reaches_every_parameter():
    model = scrambled((1, 2, 3, 1), activation="tanh", rate=0.9)
    names, parameters = zip(*model.named_parameters(), strict=True)

    def run(u, x0, *values):
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)), (u, x0))

    u, x0 = normal(1, 4, 1).requires_grad_(), normal(1, 2).requires_grad_()
    assert torch.autograd.gradcheck(run, (u, x0, *parameters))
    model(u)[0].sum().backward()
    assert all(parameter.grad.any() for parameter in parameters)


def test_other_devices_take_the_plain_loop():
    model = ContractingREN(2, 3, 4, 1, seed=0, device="meta")
    y, x = model(torch.empty(5, 2, 2, device="meta"))
    assert (y.shape, x.shape, y.device.type) == ((5, 2, 1), (5, 3), "meta")


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("scale", [0.0, 1e-6, 1.0, 1e6])
@pytest.mark.parametrize("rate", [1.0, 0.3])
def test_any_parameters_are_certified(sizes, scale, rate):
    assert scrambled(sizes, scale, rate=rate, dtype=torch.float32).certificate().verify()


def test_a_large_singular_x_is_certified():
    model = scrambled(dtype=torch.float32)
    with torch.no_grad():
        model.X.copy_(1e8 * torch.outer(model.X[0], model.X[1]))
    assert model.certificate().verify()


@pytest.mark.parametrize("init", ["random", "long_memory"])
@pytest.mark.parametrize("sizes", [*SIZES, (1, 31, 2, 1), (1, 1, 40, 1)])
def test_initial_models_are_certified(init, sizes):
    assert ContractingREN(*sizes, init=init, rate=0.95, seed=0).certificate().verify()


def test_tampered_certificates_fail():
    good = ContractingREN(1, 4, 8, 1, seed=0).certificate()
    weights = good.explicit.weights.copy()
    weights[good.explicit.rows["x"]] *= 1.5
    assert good.verify()
    for change in (
        {"P": -good.P},
        {"P": good.P * np.nan},
        {"P": 1e3 * good.P},
        {"Lambda": -good.Lambda},
        {"Lambda": 1e3 * good.Lambda},
        {"rate": 0.5},
        {"rate": -1.0},
        {"explicit": replace(good.explicit, weights=weights)},
    ):
        assert not replace(good, **change).verify(), change
    with pytest.raises(InputError, match=r"P must have shape \(4, 4\); found \(3, 3\)"):
        replace(good, P=np.eye(3))


@pytest.mark.parametrize(
    ("pole", "P", "rate", "valid"),
    [(0.89, 1, 0.9, True), (0.9, 1, 0.9, False), (2, -1, 1, False), (1.1, 1, 1.2, False)],
)
def test_verify_on_a_scalar_system(first_order, pole, P, rate, valid):
    assert Certificate(first_order(pole), [[P]], [], rate).verify() is valid


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("rate", [1.0, 0.7])
def test_trajectories_converge_at_the_rate(activation, rate):
    model = ContractingREN(1, 6, 12, 1, rate=rate, activation=activation, seed=0).double()
    P = torch.tensor(model.certificate().P)
    x, distances = 5 * normal(16, 6), []
    for u in normal(20):
        difference = x[1:] - x[0]
        distances.append(((difference @ P) * difference).sum(1).sqrt())
        x = model(u.expand(16, 1, 1), x)[1]
    ratios = torch.stack(distances[1:]) / torch.stack(distances[:-1])
    assert 0.9 * rate < ratios.max() < rate


def test_streaming():
    model, u = scrambled(), normal(3, 10, 2)
    first, x = model(u[:, :4])
    second, x = model(u[:, 4:], x)
    torch.testing.assert_close((torch.cat([first, second], 1), x), model(u), rtol=0, atol=0)


def test_the_output_uses_the_present_state():
    model = ContractingREN(1, 3, 0, 1, seed=0, dtype=torch.float64)
    y = model(torch.ones(1, 2, 1).double())[0] - model(torch.zeros(1, 2, 1).double())[0]
    assert y[0, 0] == 0
    assert y[0, 1] != 0


def test_a_random_reservoir_remembers_and_switches():
    system = ContractingREN(1, 50, 500, 1, seed=0).explicit()
    stepper, signals = Stepper(system), []
    u = np.random.default_rng(0).normal(size=1000)
    for sample in u:
        stepper.step([sample])
        signals.append(stepper.signals.copy())
    x, w = (np.array(signals)[100:, system.columns[part]] for part in "xw")
    active = (w > 0).mean(axis=0)
    assert ((active > 0.05) & (active < 0.95)).mean() > 0.8
    recall = np.linalg.lstsq(np.c_[x, np.ones(len(x))], u[90:-10])[1]
    assert recall / len(x) < 0.1, "the state should hold the input of ten steps ago"
    assert system.bv.all()
    assert system.bx.all()
    assert not Program(system.at_rest()).run(np.zeros((5, 1, 1)))[0].any()


def test_long_memory_starts_with_slow_poles():
    system = ContractingREN(1, 20, 10, 1, init="long_memory", seed=0).explicit()
    assert np.abs(np.linalg.eigvals(system.A)).min() > 0.94


def test_a_seed_is_repeatable_and_private():
    before = torch.get_rng_state()
    a, b, c = (ContractingREN(1, 3, 4, 1, seed=seed).explicit().weights for seed in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), before)
    assert (a == b).all()
    assert (a != c).any()


def test_training_fits_a_filter_and_stays_certified():
    model = ContractingREN(1, 3, 5, 1, seed=0, dtype=torch.float64)
    u = normal(16, 30, 1)
    with torch.inference_mode():
        model(u)
    model = copy.deepcopy(model)
    target = torch.nn.functional.pad(u, (0, 0, 1, -1)).tanh()
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(200):
        optimiser.zero_grad()
        loss = (model(u)[0] - target).square().mean()
        loss.backward()
        optimiser.step()
    assert loss < 0.05 * target.var()
    assert model.certificate().verify()


@pytest.mark.parametrize(
    "option",
    [
        {"nx": -1},
        {"nv": 2.5},
        {"rate": 0},
        {"rate": 1.1},
        {"rate": float("nan")},
        {"activation": "gelu"},
        {"init": "orthogonal"},
        {"seed": "one"},
        {"dtype": torch.float16},
    ],
)
def test_bad_options(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        ContractingREN(**{"nu": 1, "nx": 2, "nv": 3, "ny": 1} | option)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(5, 2),), r"\(batch, time, 2\); found \(5, 2\)"),
        ((torch.zeros(1, 5, 3),), r"\(batch, time, 2\); found \(1, 5, 3\)"),
        ((torch.zeros(1, 5, 2), torch.zeros(4, 1)), r"\(1, 4\); found \(4, 1\)"),
        ((torch.zeros(1, 5, 2).double(),), r"float64 on cpu, but the model is torch\.float32"),
        ((np.zeros((1, 5, 2)),), "torch tensor; found ndarray"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        ContractingREN(*SIZES[0], seed=0)(*arguments)

"""What all directly parameterised RENs share (Revay, Wang and Manchester, arXiv 2104.05942).

Any positive definite H, in blocks of sizes (nx, nv, nx), defines the implicit model::

    E x⁺ = H31 x + H32 w + B2 u,      E = (H11 + H33/rate² + Y − Yᵀ)/2
    Λ v  = −H21 x − L w + D12 u,      Λ = diag(H22)/2,  L = H22 below its diagonal

for which H ≻ 0 is the contraction inequality. The biases are added in the explicit form.
"""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ren.certificate import Certificate
from ren.errors import InputError
from ren.explicit import Explicit
from ren.initial import Init, initial_parameters
from ren.kernel import Program
from ren.reference import plain_rollout
from ren.rollout import rollout

Activation = Literal["relu", "tanh"]
Parameters = dict[str, Tensor]

_DTYPES = {torch.float32: np.float32, torch.float64: np.float64}


class REN(torch.nn.Module, ABC):
    """A REN with acyclic neurons. A subclass supplies `_inequality`.

    Parameters
    ----------
    nu, nx, nv, ny
        Numbers of inputs, states, neurons and outputs. Any may be zero.
    rate
        In (0, 1]. Trajectories approach each other at least as fast as rateᵗ.
    activation
        "relu" or "tanh".
    init
        "random" draws oscillating modes coupled to the neurons, and suits a reservoir.
        "long_memory" starts A near rate·I, with the neurons not yet coupled to the state.
    seed
        Seeds a private generator. By default torch's global one is used.
    device, dtype
        As for torch's own modules; float32 or float64.
    """

    X: Tensor

    def __init__(
        self,
        nu: int,
        nx: int,
        nv: int,
        ny: int,
        *,
        rate: float = 1.0,
        activation: Activation = "relu",
        init: Init = "random",
        seed: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        dtype = torch.get_default_dtype() if dtype is None else dtype
        for name, count in {"nu": nu, "nx": nx, "nv": nv, "ny": ny, "seed": seed or 0}.items():
            if not isinstance(count, int | np.integer) or count < 0:
                raise InputError(f"{name} must be an integer, at least 0; found {count!r}")
        if not isinstance(rate, int | float | np.floating) or not 0 < rate <= 1:
            raise InputError(f"rate must be in (0, 1]; found {rate!r}")
        _check_choice("activation", activation, get_args(Activation))
        _check_choice("init", init, get_args(Init))
        _check_choice("dtype", dtype, tuple(_DTYPES))
        self.nu, self.nx, self.nv, self.ny = sizes = int(nu), int(nx), int(nv), int(ny)
        self.rate, self.activation = float(rate), activation
        generator = None if seed is None else torch.Generator().manual_seed(int(seed))
        for name, value in initial_parameters(*sizes, self.rate, init, generator).items():
            self.register_parameter(name, torch.nn.Parameter(value.to(device, dtype)))

    @abstractmethod
    def _inequality(self, free: Parameters) -> tuple[Tensor, Tensor]:
        """H and D22, which between them give the model its guarantee."""

    def forward(self, u: Tensor, x0: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the outputs (batch, time, ny) and the last state (batch, nx).

        `u` has shape (batch, time, nu). `x0` has shape (batch, nx), and is zero by default.
        """
        _check_choice("the model's dtype", self.X.dtype, tuple(_DTYPES))
        self._check_tensor("u", u, ("batch", "time", self.nu))
        if x0 is not None:
            self._check_tensor("x0", x0, (len(u), self.nx))
            x0 = x0.T
        weights, u = self.weights(), u.permute(1, 2, 0)
        program, entries = self._program()
        if u.is_cpu:
            y, x = rollout(program, weights.flatten().index_select(0, entries), u, x0)
        else:
            y, x = plain_rollout(program.explicit, weights, u, x0)
        return y.permute(2, 0, 1).contiguous(), x.T.contiguous()

    def weights(self) -> Tensor:
        """The explicit form's `weights`, as a differentiable tensor of the model's dtype."""
        return self._realise()[0].to(self.X.dtype)

    def explicit(self) -> Explicit:
        """The present weights as plain data, in float64."""
        with torch.no_grad():
            return _explicit(
                self._realise()[0].numpy(force=True), self.nx, self.nv, self.activation
            )

    def certificate(self) -> Certificate:
        """The proof that the present weights contract at `rate`."""
        with torch.no_grad():
            weights, E, H33, Lambda = (part.numpy(force=True) for part in self._realise())
        P = E.T @ np.linalg.solve(H33, E)
        explicit = _explicit(weights, self.nx, self.nv, self.activation)
        return Certificate(explicit, (P + P.T) / 2, Lambda, self.rate)

    def extra_repr(self) -> str:
        names = ("nu", "nx", "nv", "ny", "rate", "activation")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _realise(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The explicit form's weights, and the implicit form's E, H33 and Λ."""
        # In float32, forming XᵀX can lose more than the margin that keeps it definite.
        precision = torch.float32 if self.X.is_mps else torch.float64
        names = ("X", "Y", "B2", "D12", "C2", "D21", "D22", "bx", "bv", "by")
        free = {name: getattr(self, name).to(precision) for name in names}
        H, D22 = self._inequality(free)
        sizes = [self.nx, self.nv, self.nx]
        (H11, _, _), (H21, H22, _), (H31, H32, H33) = (r.split(sizes, 1) for r in H.split(sizes))
        E = (H11 + H33 / self.rate**2 + free["Y"] - free["Y"].T) / 2
        Lambda = H22.diagonal() / 2
        state = torch.linalg.solve(E, torch.cat([H31, free["B2"], H32], 1))
        neurons = torch.cat([-H21, free["D12"], -H22.tril(-1)], 1) / Lambda[:, None]
        linear = torch.cat([neurons, state, torch.cat([free["C2"], D22, free["D21"]], 1)])
        before, after = linear.split([self.nx + self.nu, self.nv], 1)
        bias = torch.cat([free["bv"], free["bx"], free["by"]])
        return torch.cat([before, bias[:, None], after], 1), E, H33, Lambda

    def _program(self) -> tuple[Program, Tensor]:
        return _dense_program(self.nu, self.nx, self.nv, self.ny, self.activation, self.X.dtype)

    def _check_tensor(self, name: str, value: Tensor, shape: tuple[int | str, ...]) -> None:
        if not isinstance(value, Tensor):
            raise InputError(f"{name} must be a torch tensor; found {type(value).__name__}")
        if value.ndim != len(shape) or any(
            isinstance(size, int) and size != found
            for size, found in zip(shape, value.shape, strict=True)
        ):
            expected = ", ".join(map(str, shape))
            raise InputError(f"{name} must have shape ({expected}); found {tuple(value.shape)}")
        if (value.dtype, value.device) != (self.X.dtype, self.X.device):
            raise InputError(
                f"{name} is {value.dtype} on {value.device}, but the model is {self.X.dtype} on "
                f"{self.X.device}; convert one of them with .to()"
            )


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {choices}; found {value!r}")


def _explicit(weights: np.ndarray, nx: int, nv: int, activation: Activation) -> Explicit:
    is_tanh = activation == "tanh"
    low = np.full(nv, -np.inf if is_tanh else 0.0)
    return Explicit(weights, nx, low, np.full(nv, np.inf), np.full(nv, is_tanh))


@lru_cache(maxsize=16)
def _dense_program(
    nu: int, nx: int, nv: int, ny: int, activation: Activation, dtype: torch.dtype
) -> tuple[Program, Tensor]:
    """A program whose every weight is trainable, and those weights' flat indices."""
    free = np.tri(nv + nx + ny, nx + nu + 1 + nv, nx + nu, dtype=bool)
    blank = _explicit(np.zeros(free.shape), nx, nv, activation)
    rows, columns = np.nonzero(free)
    # The indices outlive this call, and autograd refuses tensors made in inference mode.
    with torch.inference_mode(False):
        entries = torch.from_numpy(np.flatnonzero(free))
    return Program(blank, (rows, columns), _DTYPES[dtype]), entries

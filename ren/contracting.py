"""The REN that contracts for every value of its parameters."""

import torch
from torch import Tensor

from ren.model import REN, Parameters

# Relative to the size of H, so that round-off cannot swallow it however large X grows.
_MARGIN = 1e-4


class ContractingREN(REN):
    """A recurrent network that forgets its initial state, whatever training does to it.

    Call it as `y, x = model(u, x0=None)`, with `u` of shape (batch, time, nu). It has
    H = XᵀX + εI, with X free; see `ren.model.REN` for the arguments.
    """

    def _inequality(self, free: Parameters) -> tuple[Tensor, Tensor]:
        X = free["X"]
        epsilon = _MARGIN * (_MARGIN + X.square().sum() / max(len(X), 1))
        return X.T @ X + epsilon * torch.eye(len(X), dtype=X.dtype, device=X.device), free["D22"]

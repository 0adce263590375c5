"""Time one gradient of a ContractingREN against the same model in a plain PyTorch loop.

Both sides start from the free parameters, run in float32 on one thread, and must agree.
"""

import argparse
import time
from collections.abc import Callable

import torch
from torch import Tensor

from ren import ContractingREN
from ren.reference import plain_rollout

SIZES = [(4, 16), (16, 64), (75, 150)]
BATCHES = [1, 64]


def gradient(
    model: ContractingREN, run: Callable[[], Tensor], repeats: int
) -> tuple[float, Tensor]:
    """The best time in milliseconds, and the gradient for X."""
    times = []
    for _ in range(repeats):
        model.zero_grad()
        start = time.perf_counter()
        run().square().mean().backward()
        times.append(time.perf_counter() - start)
    assert model.X.grad is not None
    return 1e3 * min(times), model.X.grad


def compare(nx: int, nv: int, batch: int, steps: int, repeats: int, seed: int) -> str:
    model = ContractingREN(1, nx, nv, 1, seed=seed)
    structure = model.explicit()
    u = torch.randn(batch, steps, 1, generator=torch.Generator().manual_seed(seed))
    fast, ours = gradient(model, lambda: model(u)[0], 10 * repeats)
    slow, reference = gradient(
        model, lambda: plain_rollout(structure, model.weights(), u.permute(1, 2, 0))[0], repeats
    )
    difference = (ours - reference).norm() / reference.norm()
    if not difference < 1e-2:
        raise SystemExit(f"the gradients differ by {difference:.1e} at ({nx}, {nv})")
    return f"| ({nx}, {nv}) | {batch} | {fast:.2f} | {slow:.0f} | {slow / fast:.0f}× |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="length of each sequence")
    parser.add_argument("--repeats", type=int, default=3, help="timings of the plain loop")
    parser.add_argument("--seed", type=int, default=0, help="for the model and its input")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| (nx, nv) | batch | kernel, ms | plain loop, ms | ratio |\n|---|---|---|---|---|")
    for nx, nv in SIZES:
        for batch in BATCHES:
            print(compare(nx, nv, batch, options.steps, options.repeats, options.seed), flush=True)


if __name__ == "__main__":
    main()

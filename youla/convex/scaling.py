"""Take the user's units out of a program, so that one starting point and tolerance suit all."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from youla.convex.program import Program, scaled, selection
from youla.convex.readout import Link
from youla.convex.whitening import whiten
from youla.errors import InputError

NESTING = 8  # how deep atoms may nest before their variables keep the user's units
THETA_SPREAD = 1e3  # the longest basis vector over the shortest, where the user restricts θ
OUTSIZED = 1e4  # a feature's size, over that of a modest feature of its channel
UNRESOLVED = 1e7  # a channel's scale, over its largest offset
DIVERGED = 1e12  # a sample's size, over that of a modest sample of its channel


def normalise(program: Program, links: Mapping[str, Link]) -> Program:
    """An equivalent program with white features, and with variables and rows of size about 1.

    Its cost is about 1 for each row, so that the multipliers are about 1 too.
    """
    gain, T = _basis(program, links)
    step = _typical_step(program, gain)
    _refuse_if_offsets_vanish(links, gain, step)
    columns = _column_sizes(program, gain * step)
    rows = 1 / _row_sizes(program, columns)
    H, c, T = scaled(program.H, columns, columns), program.c * columns, T * step
    Q = T.T @ program.Q @ T

    count = max(len(program.b), len(T), int(np.count_nonzero(H.diagonal())))
    unit = (np.abs(c).sum() + H.diagonal().sum() or np.trace(Q) or count) / count
    # Shorten the directions in which the regulariser is steeper than the rest of the cost.
    shrink = 1 / np.sqrt(1 + np.diag(Q) / unit * len(Q) / count)
    return replace(
        program,
        H=H / unit,
        c=c / unit,
        constant=program.constant / unit,
        A=scaled(program.A, rows, columns),
        b=program.b * rows,
        origin=program.origin * _reciprocal(columns),
        link_scale=_reciprocal(gain * step),
        T=T * shrink,
        Q=Q * np.outer(shrink, shrink) / unit,
        cost_unit=unit,
    )


def _basis(program: Program, links: Mapping[str, Link]) -> tuple[np.ndarray, np.ndarray]:
    """The basis T, and how far each signal entry moves when the entries of η are about 1."""
    features = program.features
    used = np.zeros(len(program.c), dtype=bool)
    used[program.A.indices] = used[program.H.indices] = used[program.c != 0] = True

    gain, first, theta = np.zeros(features.size), 0, None
    for (name, link), Phi in zip(links.items(), features.matrices, strict=True):
        entries, first = slice(first, first + len(Phi)), first + len(Phi)
        if name == "theta":
            theta = entries
            continue
        channels = _channels(link)
        gains = _channel_gains(name, Phi.reshape(-1, channels, features.P))
        gain[entries] = np.tile(gains, len(Phi) // channels) * used[entries]

    rows = np.flatnonzero(gain)
    T, N = whiten(features, selection(rows, _reciprocal(gain)))
    T *= np.sqrt(len(rows) / max(T.shape[1], 1))
    if theta is not None:
        # θ is itself a signal, so no direction is idle, and none may dwarf the others in it.
        lengths = np.linalg.norm(T, axis=0)
        longest = THETA_SPREAD * lengths.min() if len(lengths) else 1.0
        lengths = np.minimum(lengths, longest)
        T = np.hstack([T * lengths / np.linalg.norm(T, axis=0), N * lengths.max(initial=0)])
        T = T if len(lengths) else N
        gain[theta] = np.linalg.norm(T, axis=1)
    return gain, T


def _channel_gains(name: str, Phi: np.ndarray) -> np.ndarray:
    """The typical norm of each channel's features. Phi is (sample, channel, feature)."""
    squares = np.einsum("tcj,tcj->tc", Phi, Phi)
    gains = np.sqrt(squares.mean(axis=0))
    for channel in np.flatnonzero(gains > OUTSIZED):
        sizes = np.sqrt(squares[:, channel])
        if not sizes.max() < min(DIVERGED * _modest(sizes), 1e100):
            raise InputError(
                f"The features of link {name!r} reach {np.abs(Phi[:, channel]).max():.0e}, beyond "
                "what double precision resolves beside the other samples. Check whether the "
                "system that produced them has diverged."
            )
        # Whitening will shrink an outsized feature, so it says nothing of the channel's units.
        sizes = np.sqrt(np.einsum("tj,tj->j", Phi[:, channel], Phi[:, channel]) / len(Phi))
        gains[channel] = np.linalg.norm(np.minimum(sizes, OUTSIZED * _modest(sizes)))
    return gains


def _modest(sizes: np.ndarray) -> float:
    """A small one of these sizes, but at least 1: features that die away do no harm."""
    return max(float(np.quantile(sizes[sizes > 0], 0.1, method="lower")), 1.0)


def _typical_step(program: Program, gain: np.ndarray) -> float:
    """The size of η that the problem asks for, judged by what is amiss at θ = 0."""
    n = len(gain)
    reach = abs(program.A) @ np.pad(gain, (0, len(program.c) - n))
    distance = program.b * _reciprocal(reach)
    slope = np.abs(program.c[:n]) * _reciprocal(program.H.diagonal()[:n] * gain)
    equalities = program.cones.zero
    wanted = np.concatenate([np.abs(distance[:equalities]), -distance[equalities:], slope])
    for sizes in (wanted, distance):
        if (sizes > 0).any():
            # Not the median: near an ℓ1 optimum, most residuals can be zero but for rounding.
            typical = float(np.quantile(sizes[sizes > 0], 0.9))
            return max(typical, 1e-3 * wanted.max())
    return 1.0


def _refuse_if_offsets_vanish(links: Mapping[str, Link], gain: np.ndarray, step: float) -> None:
    """Raise if huge features give a channel a scale at which the tolerance swallows its offsets."""
    ends = np.cumsum([link.offset.size for link in links.values()])
    for (name, link), gains in zip(links.items(), np.split(gain, ends[:-1]), strict=True):
        if gains.max(initial=0) > UNRESOLVED:
            shape = (-1, _channels(link))
            offsets = np.abs(link.offset.astype(float)).reshape(shape).max(axis=0)
            scales = gains.reshape(shape).max(axis=0) * step
            if ((offsets > 0) & (scales > UNRESOLVED * np.maximum(offsets, 1))).any():
                raise InputError(
                    f"The features of link {name!r} reach {gains.max():.0e}, out of all proportion "
                    "to its offsets and to the other channels. Scale them down, or check whether "
                    "the system that produced them has diverged."
                )


def _channels(link: Link) -> int:
    """The last axis counts channels, each in its own units."""
    return link.offset.shape[-1] if link.offset.ndim > 1 else 1


def _column_sizes(program: Program, signal_sizes: np.ndarray) -> np.ndarray:
    """The size of each variable. An auxiliary one is as large as the terms that it bounds."""
    A, n = abs(program.A), len(signal_sizes)
    inverse = sparse.csr_array((1 / A.data, A.indices, A.indptr), shape=A.shape).T
    pattern = sparse.csr_array((np.ones(A.nnz), A.indices, A.indptr), shape=A.shape).T
    sizes = np.pad(signal_sizes, (0, A.shape[1] - n))
    unknown = np.arange(len(sizes)) >= n
    for _ in range(NESTING):
        if not unknown.any():
            break
        terms = A @ sizes + np.maximum(-program.b, 0)
        mean = inverse @ terms * _reciprocal(pattern @ (terms > 0))
        sizes[unknown] = mean[unknown]
        unknown &= sizes == 0
    sizes[unknown] = 1
    return sizes


def _row_sizes(program: Program, columns: np.ndarray) -> np.ndarray:
    """The norm of each row with its bound. The rows of one cone must share a scale."""
    sizes = np.sqrt(program.A.power(2) @ columns**2 + program.b**2)
    cones = program.cones
    lengths = [
        *cones.soc,
        *(n * (n + 1) // 2 for n in cones.psd),
        *[3] * (cones.exp + len(cones.p3d)),
        *(len(powers) + 1 for powers in cones.pnd),
    ]
    if lengths:
        starts = cones.zero + cones.nonneg + np.cumsum([0, *lengths[:-1]])
        sizes[starts[0] :] = np.repeat(np.maximum.reduceat(sizes, starts), lengths)
    return np.where(sizes > 0, sizes, 1)


def _reciprocal(x: np.ndarray) -> np.ndarray:
    """1/x, and 0 where x is 0."""
    return np.divide(1.0, x, out=np.zeros(len(x)), where=x != 0)

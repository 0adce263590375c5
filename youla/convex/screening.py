"""Set aside the rows that look slack, in the manner of Portnoy and Koenker (1997).

Dropping a row relaxes the program. Where that leaves an auxiliary variable in one row, as t ≥ z is
left of t ≥ |z|, the row is tight and its multiplier is known. It then folds into the linear cost,
and its row of B goes too. An optimum of what remains is the optimum, if it meets the dropped rows.
"""

from dataclasses import replace

import numpy as np

from youla.convex import tall
from youla.convex.iterate import Point
from youla.convex.newton import CROWDED
from youla.convex.presolve import Reduced


def choose(problem: Reduced, point: Point, risk: np.ndarray, count: int) -> np.ndarray:
    """A mask of the rows that hold the auxiliary variables, and the `count` riskiest others."""
    A = problem.G[:, len(problem.B) :].tocoo()
    keep = np.bincount(A.row, minlength=len(risk)) > CROWDED
    force = np.abs(A.data) * point.lam[A.row] * ~keep[A.row]
    strongest = np.zeros(A.shape[1])
    np.maximum.at(strongest, A.col, force)
    keep[A.row[force == strongest[A.col]]] = True
    keep[np.argpartition(np.where(keep, 0, -risk), count)[:count]] = True
    return keep


class Screen:
    """A program cut down to the rows in `keep`. Points are laid out as x = (v, a, η)."""

    def __init__(self, whole: Reduced, keep: np.ndarray) -> None:
        self._whole, linked = whole, len(whole.B)
        G = whole.G.tocoo()
        entries = np.flatnonzero(keep[G.row])
        row, column, value = G.row[entries], G.col[entries], G.data[entries]
        uses = np.bincount(np.concatenate([column, whole.F.indices]), minlength=len(whole.c))

        alone = (column >= linked) & (uses[column] == 1) & (whole.c[column] * value <= 0)
        alone &= np.bincount(row[alone], minlength=len(keep))[row] == 1
        self._tight, self._folded, self._pivots = row[alone], column[alone], value[alone]
        self._known = np.zeros(len(keep))  # the multipliers of the rows that are set aside
        self._known[self._tight] = -whole.c[self._folded] / self._pivots

        self._rows = keep.copy()
        self._rows[self._tight] = False
        self._columns = np.arange(len(whole.c)) >= linked
        self._columns[self._folded] = False
        self._columns[column[self._rows[row]]] = self._columns[whole.F.indices] = True
        self.linked = np.count_nonzero(self._columns[:linked])  # the rows of B that remain

    def problem(self) -> Reduced:
        """What remains of the program."""
        whole, linked = self._whole, len(self._whole.B)
        c = whole.c + self._known @ whole.G
        folded = tall.transposed_times(whole.B, c[:linked])
        c[:linked] = 0
        return replace(
            whole,
            F=whole.F[:, self._columns],
            c=c[self._columns],
            G=whole.G[self._rows][:, self._columns],
            h=whole.h[self._rows],
            B=whole.B[self._columns[:linked]],
            q=whole.q + folded,
            folded=whole.folded + folded,
            constant=whole.constant - self._known @ whole.h,
            owner=whole.owner[self._rows],
        )

    def restrict(self, point: Point) -> Point:
        """The part of a point that remains."""
        columns = np.pad(self._columns, (0, len(self._whole.q)), constant_values=True)
        return Point(point.x[columns], point.s[self._rows], point.lam[self._rows])

    def lift(self, point: Point) -> Point:
        """The point of the whole program. Its s is negative in the dropped rows that it breaks."""
        whole = self._whole
        inner, eta = np.split(point.x, [np.count_nonzero(self._columns)])
        e = np.zeros(len(whole.c))
        e[self._columns] = inner
        e[: len(whole.B)] = tall.times(whole.B, eta)
        e[self._folded] = (whole.h - whole.G @ e)[self._tight] / self._pivots
        s, lam = whole.h - whole.G @ e, self._known.copy()
        s[self._tight] = 0
        s[self._rows], lam[self._rows] = point.s, point.lam
        return Point(np.concatenate([e, eta]), s, lam)

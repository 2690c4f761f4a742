"""Carrying the uncertainty of the coefficients over to a quantity, row by row.

ML uses the delta method, and MCMC evaluates the quantity at every draw. In a large job, a row
whose predictors are known so well that the quantity is quadratic in them uses that quadratic.
Each quadratic is checked against the quantity itself, as far out as the draws reach. With group
effects, both methods evaluate every draw, those of ML coming from its normal law.
"""

import functools
import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.assess.fitted import Designs, Fitted, predictors, some_rows
from simplax.assess.quantities import Quantity, evaluate

EXACT_PAIRS = 2**19
"""Up to this many rows times draws, no quadratic is tried."""
TOLERANCE = 0.01
"""A quadratic may err by this many posterior sds at the farthest draws, and far less elsewhere."""
_BLOCK = 2**17
_EXTREMES = 4


def row_blocks(rows: int, draws: int) -> list[slice]:
    """Slices of the rows whose draws fit in the cache together."""
    step = max(1, 1 << (_BLOCK // draws).bit_length())
    return [slice(first, first + step) for first in range(0, rows, step)]


@functools.cache
def _pairs(parts: int) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(range(parts), 2))


def _monomials(u: np.ndarray) -> np.ndarray:
    return np.array([np.ones_like(u[0]), *u, *(u[j] * u[k] for j, k in _pairs(len(u)))])


class Uncertainty:
    """How uncertain the predictors of some rows are. `u` stands for them in sds from the centre."""

    def __init__(self, fitted: Fitted, designs: Designs) -> None:
        self.fitted, self.layout, self.designs = fitted, fitted.layout, designs
        self.centre = fitted.predictors(designs, fitted.centre[:, None])[..., 0]
        self.parts, self.rows = self.centre.shape

    def _covariance(self, j: int, k: int) -> np.ndarray:
        block = self.fitted.covariance[self.layout.slices[j], self.layout.slices[k]]
        return ((block @ self.designs[k].columns) * self.designs[j].columns).sum(axis=0)

    @cached_property
    def sd(self) -> Float[np.ndarray, "parts rows"]:
        variance = np.array([self._covariance(j, j) for j in range(self.parts)])
        return np.sqrt(np.maximum(variance, 1e-200))

    def _at(self, kind: str, argument: Any, steps: np.ndarray) -> Float[np.ndarray, "points rows"]:
        return evaluate(self.layout, kind, self.centre[:, None] + steps, argument)

    def linear(self, quantity: Quantity) -> tuple[np.ndarray, Float[np.ndarray, "dimension rows"]]:
        """The quantity at the centre, and its gradient in the coefficients.

        Central differences serve every family, also where a quantile has no derivative rule.
        """
        step = 1e-3 * np.fmin(self.sd, 1 + np.abs(self.centre))
        units = np.hstack([np.zeros((self.parts, 1)), np.eye(self.parts), -np.eye(self.parts)])
        value, *sides = self._at(quantity.kind, quantity.argument, units[..., None] * step[:, None])
        slopes = np.subtract(*np.split(np.array(sides), 2)) / (2 * step)
        pieces = zip(self.designs, slopes, strict=True)
        return value, np.concatenate([design.columns * slope for design, slope in pieces])

    @cached_property
    def large(self) -> bool:
        # A mixture has too many predictors, and posteriors too far from normal, for a quadratic.
        smooth = self.fitted.simple and not self.fitted.coder.components
        return smooth and self.rows * self.fitted.draws.shape[1] > EXACT_PAIRS

    def at_centre(self, quantity: Quantity) -> Float[np.ndarray, " rows"]:
        centre = self.fitted.centre[:, None]
        return self.fitted.evaluate(quantity.kind, self.designs, centre, quantity.argument)[:, 0]

    def _standard(self, rows: slice | np.ndarray) -> Float[np.ndarray, "parts rows draws"]:
        """`u` at every draw."""
        designs = tuple(
            design._replace(columns=design.columns / sd[rows], offset=None)
            for design, sd in zip(some_rows(self.designs, rows), self.sd, strict=True)
        )
        return predictors(self.layout, designs, self.fitted.draws - self.fitted.centre[:, None])

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of `u` that fix a quadratic, and those that check it."""
        axes = np.eye(self.parts)
        diagonals = [axes[j] + axes[k] for j, k in _pairs(self.parts) if j < k]
        near = np.column_stack([*axes, *diagonals])
        reach = np.abs(self._standard(slice(0, None, max(1, self.rows // 16)))).max()
        far = reach * np.column_stack([*axes, np.full(self.parts, 0.7)])
        return np.sqrt(3) * np.hstack([0 * near[:, :1], near, -near]), np.hstack([far, -far])

    def _quadratic(
        self, kind: str, argument: Any, line: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients of `_monomials` for `line` of a quantity, and its far values: as the
        quadratic has them, and as they are."""
        near, far = self._points
        values = self._at(kind, argument, np.hstack([near, far])[..., None] * self.sd[:, None])
        inner = line(values[: near.shape[1]])
        with np.errstate(all="ignore"):
            terms = np.linalg.pinv(_monomials(near).T) @ (inner - inner[0])
            terms[0] += inner[0]
            return terms, _monomials(far).T @ terms, values[near.shape[1] :]

    def _exact(
        self, kind: str, argument: Any, rows: np.ndarray, reduce: Callable[..., np.ndarray]
    ) -> list[np.ndarray]:
        """`reduce` of each block of these rows at every draw."""
        argument = np.broadcast_to(argument, self.rows)

        def one(block: slice) -> np.ndarray:
            own = rows[block]
            designs, draws = some_rows(self.designs, own), self.fitted.draws
            return reduce(self.fitted.evaluate(kind, designs, draws, argument[own, None]), own)

        return list(runtime.parallel(one, row_blocks(len(rows), self.fitted.draws.shape[1])))

    def describe(self, quantity: Quantity, level: float) -> Float[np.ndarray, "4 rows"]:
        """For each row, the quantity's estimate, sd and interval."""
        if self.fitted.simple and not self.fitted.bayesian:
            value, gradient = self.linear(quantity)
            sd = delta_sd(self.fitted, gradient)
            return np.array([value, sd, *intervals.wald(value, sd, quantity.scale, level)])
        result, trusted = np.empty((4, self.rows)), np.zeros(self.rows, bool)
        if self.large:
            trusted = self._describe_quadratic(quantity, level, result)
        if len(rows := np.flatnonzero(~trusted)):
            arguments = quantity.kind, quantity.argument, rows
            found = self._exact(*arguments, lambda draws, _: intervals.describe(draws, level))
            result[:, rows] = np.hstack(found)
        if not self.fitted.bayesian:
            result[0] = np.where(
                self.fitted.settled(self.designs), self.at_centre(quantity), result[0]
            )
        return result

    @np.errstate(all="ignore")
    def _describe_quadratic(self, quantity: Quantity, level: float, out: np.ndarray) -> np.ndarray:
        """Fill in the rows for which a quadratic on the quantity's link scale is good."""
        scale = quantity.scale

        def line(values: np.ndarray) -> np.ndarray:
            inside = np.clip(values, scale.lower + 1e-300, np.nextafter(scale.upper, 0))
            return intervals.to_line(scale, inside)

        terms, guessed, far = self._quadratic(quantity.kind, quantity.argument, line)
        error = np.abs(intervals.from_line(scale, guessed) - far).max(axis=0)
        # A quantile can rest on a mass, and a probability can round to 0 or 1.
        flat = (np.ptp(far, axis=0) == 0) & ~terms[1:].any(axis=0)
        out[:, flat] = far[0, flat] * np.array([[1], [0], [1], [1]])
        hopeful = np.flatnonzero(~flat & (error <= TOLERANCE * np.ptp(far, axis=0)))

        def one(block: slice) -> None:
            rows = hopeful[block]
            u, (value, *rest) = self._standard(rows), terms[:, rows, None]
            slopes, bends = rest[: self.parts], dict(zip(_pairs(self.parts), rest[self.parts :]))  # noqa: B905
            for j, slope in enumerate(slopes):
                value = value + u[j] * sum((bends[j, k] * u[k] for k in range(j, len(u))), slope)
            out[:, rows] = intervals.describe(intervals.from_line(scale, value), level)

        list(runtime.parallel(one, row_blocks(len(hopeful), self.fitted.draws.shape[1])))
        flat[hopeful] = error[hopeful] <= TOLERANCE * out[1, hopeful] + 1e-15 * out[0, hopeful]
        return flat

    @cached_property
    def _moments(self) -> Float[np.ndarray, "terms rows"]:
        """The mean of each of `_monomials`."""
        products = [
            self._covariance(j, k) / (self.sd[j] * self.sd[k]) for j, k in _pairs(self.parts)
        ]
        return np.vstack([np.ones(self.rows), np.zeros_like(self.sd), products])

    def expectation(self, kind: str, argument: Any, tolerance: Any) -> Float[np.ndarray, " rows"]:
        """For each row, a quantity's mean over the draws. A quadratic may err by `tolerance` at
        the farthest of them."""
        result, trusted = np.empty(self.rows), np.zeros(self.rows, bool)
        if self.large:
            terms, guessed, far = self._quadratic(kind, argument)
            result = (terms * self._moments).sum(axis=0)
            trusted = np.abs(guessed - far).max(axis=0) <= tolerance
        if len(rows := np.flatnonzero(~trusted)):
            result[rows] = np.concatenate(self._exact(kind, argument, rows, _defined_mean))
        return result

    def total(self, quantity: Quantity, weights: np.ndarray) -> Float[np.ndarray, " draws"]:
        """At each draw, the weighted sum of a quantity over the rows."""
        kind, argument, draws = quantity.kind, quantity.argument, self.fitted.draws
        if self.large:
            totals = self._total_quadratic(self._quadratic(kind, argument)[0] * weights)
            extremes = np.roll(np.argsort(totals), _EXTREMES)[: 2 * _EXTREMES]
            at = predictors(self.layout, self.designs, draws[:, extremes])
            errors = weights @ evaluate(self.layout, kind, at, argument) - totals[extremes]
            if np.abs(errors).max() <= TOLERANCE * totals.std() + 1e-14 * np.abs(weights).sum():
                return totals
        rows = np.arange(self.rows)
        return np.sum(self._exact(kind, argument, rows, lambda x, own: weights[own] @ x), axis=0)

    def _total_quadratic(self, terms: np.ndarray) -> np.ndarray:
        """The sum of the rows' quadratics, which is one quadratic in the coefficients."""
        shift = self.fitted.draws - self.fitted.centre[:, None]
        steps = [shift[where] for where in self.layout.slices]
        columns = [design.columns / sd for design, sd in zip(self.designs, self.sd, strict=True)]
        totals = terms[0].sum() + sum(
            columns[j] @ terms[1 + j] @ steps[j] for j in range(self.parts)
        )
        for (j, k), bend in zip(_pairs(self.parts), terms[1 + self.parts :], strict=True):
            totals += (steps[j] * ((columns[j] * bend) @ columns[k].T @ steps[k])).sum(axis=0)
        return totals


def _defined_mean(values: np.ndarray, _: np.ndarray) -> np.ndarray:
    """The mean of each row, without draws that put a parameter outside its range."""
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=1, where=defined) / defined.sum(axis=1)


def delta_sd(fitted: Fitted, gradient: Float[np.ndarray, "dimension *rows"]) -> np.ndarray:
    return np.sqrt(np.maximum(((fitted.covariance @ gradient) * gradient).sum(axis=0), 0))

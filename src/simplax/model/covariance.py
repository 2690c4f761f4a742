"""The covariance of one group term's effects: its parameters, its priors, and their positions.

Its *values* are the sds and then the correlations, of the effects of the raw columns. Inside, the
columns are scaled, and also centred unless a user's prior concerns the raw ones.

For ML the position is the Cholesky factor, of either sign. A variance of zero is then an ordinary
smooth maximum. For MCMC it is the sds and the partial correlations, mapped to the real line.
"""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import betaln, multigammaln
from jaxtyping import Array, Bool, Float

from simplax import special
from simplax.model import ranges
from simplax.model.layout import GroupTerm
from simplax.model.priors import Priors
from simplax.target import Scalar

Vector = Float[Array, " parameters"]
Matrix = Float[Array, "columns columns"]

SD_WIDTH, CONCENTRATION = 2.5, 2.0
"""The default priors: the scale of a half-normal sd, in units, and the LKJ law's parameter."""
GROUP_SHARE = 0.5
"""The guess at how much of a predictor's unexplained variance lies between groups."""
_CONFLICT = 1.0
_EDGE = 1e-6
"""A diagonal of the Cholesky factor this far below the noise is zero."""


def cholesky(matrix: Any, xp: Any = jnp) -> Any:
    """For a matrix that may be singular, in the first two axes of an array of `xp`."""
    columns, sizes = [], [matrix[k, k] for k in range(len(matrix))]
    for k, size in enumerate(sizes):
        regular = matrix[k, k] > 1e-13 * size
        column = xp.where(regular, matrix[:, k] / xp.sqrt(xp.where(regular, matrix[k, k], 1)), 0)
        columns.append(xp.concatenate([0 * column[:k], column[k:]]))
        matrix = matrix - columns[-1][:, None] * columns[-1]
    return xp.stack(columns, axis=1)


def covariance_of(term: GroupTerm, values: Any, xp: Any = jnp) -> Any:
    """From the term's values, which may have further axes. An undefined correlation counts as 0."""
    sd, zero = values[: term.size], 0 * values[0]
    cells = [[zero + (j == k) for k in range(term.size)] for j in range(term.size)]
    for (j, k), value in zip(term.pairs, xp.nan_to_num(values[term.size :]), strict=True):
        cells[j][k] = cells[k][j] = value
    return xp.array(cells) * sd * sd[:, None]


def values_of(term: GroupTerm, root: Any, xp: Any = jnp) -> Any:
    """The inverse of `covariance_of`, from any root of the covariance."""
    sd = xp.sqrt((root**2).sum(axis=1))
    unit = root / sd[:, None]
    return xp.stack([*sd, *((unit[j] * unit[k]).sum(axis=0) for j, k in term.pairs)])


def correlation_root(term: GroupTerm, partial: Any, like: Any, xp: Any = jnp) -> Any:
    """The Cholesky factor of the correlation matrix that has these partial correlations."""
    cells, left = [[0 * like] * term.size for _ in range(term.size)], [1 + 0 * like] * term.size
    for (earlier, row), value in zip(term.pairs, partial, strict=True):
        cells[row][earlier], left[row] = value * left[row], left[row] * xp.sqrt(1 - value**2)
    for row in range(term.size):
        cells[row][row] = left[row]
    return xp.array(cells)


def partial_shapes(term: GroupTerm, concentration: Any) -> Any:
    """Under the LKJ law, (1 + each partial correlation) / 2 is beta with both shapes this."""
    return concentration + (term.size - 2 - np.array([earlier for earlier, _ in term.pairs])) / 2


class TermPriors(eqx.Module):
    """What a user gave for one term."""

    scalars: Priors
    concentration: Scalar
    """Of the LKJ law, or the inverse Wishart's degrees of freedom."""
    wishart_scale: Matrix | None
    centred: bool = eqx.field(static=True)


class Covariance(eqx.Module):
    term: GroupTerm = eqx.field(static=True)
    priors: TermPriors | None
    """None for ML."""
    centre: Float[Array, " columns"]
    scale: Float[Array, " columns"]
    noise: Scalar
    """Roughly the sd of one row, on the scale of the predictor."""
    default_sd: Float[Array, " columns"]
    share: float = eqx.field(static=True, default=GROUP_SHARE)
    """Of the noise's variance, what the term starts with."""

    @property
    def to_raw(self) -> Matrix:
        """Takes the effects of the inner columns to those of the raw ones."""
        return (jnp.eye(self.term.size) - jnp.eye(self.term.size)[:, :1] * self.centre) / self.scale

    def _ends(self) -> tuple[Any, Any]:
        assert self.priors is not None
        if survey := self.priors.scalars.survey:
            return survey.lower, survey.upper
        return tuple(np.array([(each.lower, each.upper) for each in self.term.scales]).T)

    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each coordinate of an ML position lies in the Cholesky factor."""
        columns, rows = np.array([(k, k) for k in range(self.term.size)] + self.term.pairs).T
        return rows, columns

    def root(self, position: Vector) -> Matrix:
        """Lower triangular, for the inner columns."""
        size = self.term.size
        if self.priors is None:
            places = np.zeros((size, size, position.size))
            places[*self._cells(), np.arange(position.size)] = 1
            return (position * places).sum(axis=-1) * self.noise
        held = ranges.constrain(position, *self._ends())[0]
        return (held[:size] * self.scale)[:, None] * correlation_root(
            self.term, held[size:], held[0]
        )

    def values(self, position: Vector) -> Vector:
        if self.priors is None:
            # At exactly zero an sd would have no slope, and a correlation no value.
            zero = (np.arange(position.size) < self.term.size) & (jnp.abs(position) < _EDGE**2)
            position += lax.stop_gradient(jnp.where(zero, _EDGE**2 - position, 0))
        return values_of(self.term, (self.to_raw[..., None] * self.root(position)).sum(axis=1))

    def position_of(self, values: Vector) -> Vector:
        to_inner = jnp.diag(self.scale) + jnp.eye(self.term.size)[:, :1] * self.centre
        return self._position(cholesky(to_inner @ covariance_of(self.term, values) @ to_inner.T))

    def _position(self, root: Matrix) -> Vector:
        if self.priors is None:
            return root[self._cells()] / self.noise
        tails = jnp.sqrt(jnp.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
        partial = (root / tails)[self._cells()][self.term.size :]
        held = jnp.concatenate([tails[:, 0] / self.scale, partial])
        steps = jnp.concatenate([self.noise / self.scale, jnp.ones_like(partial)]) / 10
        return ranges.unconstrain(held, *self._ends(), steps)

    def guess(self) -> Vector:
        slope = (np.arange(self.term.size) > 0) | (not self.term.intercept)
        return self._position(jnp.diag(np.where(slope, 0.5, 1) * self.share**0.5 * self.noise))

    def prior_peak(self) -> Vector | None:
        """The guess, with each sd that has a user's prior moved to that prior's highest peak.

        It is NaN if the guess is nearly as likely, so that the prior can hold no mode of its own.
        """
        if self.priors is None:
            return None
        guess, size = self.guess(), self.term.size
        held = ranges.constrain(guess, *self._ends())[0]
        if (scale := self.priors.wishart_scale) is not None:
            peaks = jnp.sqrt(jnp.diagonal(scale) / self.priors.concentration)
        elif self.priors.scalars.given[:size].any() and (survey := self.priors.scalars.survey):
            peaks = jnp.asarray(survey.peaks)[:size, 0]
        else:
            return None
        moved = held.at[:size].set(jnp.where(jnp.isnan(peaks), held[:size], peaks))
        start = ranges.unconstrain(moved, *self._ends(), 0 * held)
        return jnp.where(self.log_prior(start) - self.log_prior(guess) > _CONFLICT, start, jnp.nan)

    def log_prior(self, position: Vector) -> Scalar:
        """As a density of the position."""
        if self.priors is None:
            return jnp.zeros(())
        term, priors = self.term, self.priors
        held, log_slopes = ranges.constrain(position, *self._ends())
        sd, partial = held[: term.size], held[term.size :]
        log_room = special.log1p(-(partial**2))
        if priors.wishart_scale is not None:
            root = sd[:, None] * correlation_root(term, partial, sd[0])
            jacobian = term.size * (math.log(2) + special.log(sd).sum())
            jacobian += log_room @ partial_shapes(term, 0.0)
            own = _log_inverse_wishart(root, priors.concentration, priors.wishart_scale)
            return own + jacobian + log_slopes.sum()
        shapes = partial_shapes(term, priors.concentration)
        defaults = (
            math.log(2 / math.pi) / 2
            - special.log(self.default_sd)
            - (sd / self.default_sd) ** 2 / 2,
            (shapes - 1) * log_room - betaln(shapes, 0.5) if term.pairs else log_room,
        )
        given = priors.scalars.log_densities(held)
        return (
            jnp.where(priors.scalars.given, given, jnp.concatenate(defaults)) + log_slopes
        ).sum()

    def on_boundary(self, position: Vector) -> Bool[Array, ""]:
        return jnp.abs(position[: self.term.size]).min() < _EDGE


def _log_inverse_wishart(root: Matrix, df: Scalar, scale: Matrix) -> Scalar:
    # Written out, as batched LAPACK calls can deadlock (see elimination.py).
    size, scale_root = len(root), cholesky(scale)
    ratio = jnp.zeros((0, size))
    for row in range(size):
        solved = (scale_root[row] - (root[row, :row, None] * ratio).sum(axis=0)) / root[row, row]
        ratio = jnp.vstack([ratio, solved])
    return (
        df * jnp.log(jnp.diagonal(scale_root) / math.sqrt(2)).sum()
        - (df + size + 1) * jnp.log(jnp.diagonal(root)).sum()
        - (ratio**2).sum() / 2
        - multigammaln(df / 2, size)
    )

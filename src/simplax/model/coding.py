"""The three forms of a regression's parameters, and the maps between them.

*Values* are what users see. *Coefficients* multiply the centred and scaled columns; that of a
constant is its coordinate. A *position* is what engines move: the coefficients, except where a
prior narrows a parameter's range, and there its value mapped to the real line. For a growth
curve, the height at the last date also stands in for the asymptote: before a plateau the data fix
that height, but leave the asymptote on a long, bent ridge.
"""

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from simplax import special
from simplax.families.links import POSITIVE, REAL
from simplax.model import ranges
from simplax.model.layout import Layout
from simplax.model.priors import Priors

Vector = Float[Array, " parameters"]


class Coding(eqx.Module):
    layout: Layout = eqx.field(static=True)
    priors: Priors
    centre: Vector
    scale: Vector
    last: Float[Array, ""] | None = None
    """A growth curve's last date, if its height there is to be a coordinate."""

    def _log_share(self, coefficients: Vector) -> Vector:
        """What the position adds to the log asymptote. That depends on the other coefficients
        alone, so it has no Jacobian."""
        if self.last is None:
            return jnp.zeros(())
        family: Any = self.layout.family
        rest = (coefficients[where.start] for where in self.layout.slices[1 : family.locations])
        share = family.curve.mean([self.last], jnp.zeros(()), *rest)
        return jnp.where(np.arange(coefficients.size) == 0, special.log(share + 1e-300), 0)

    @property
    def direct(self) -> bool:
        """Whether a position is just the coefficients."""
        return self.last is None and not any(self.priors.narrowed)

    def _centring(self, numbers: Vector) -> Vector:
        """At each intercept, the sum of its part's slopes times their columns' centres."""
        shifts = jnp.zeros_like(numbers)
        for part, where in zip(self.layout.parts, self.layout.slices, strict=True):
            if part.intercept and part.size > 1:
                first = np.arange(self.layout.dimension) == where.start
                shifts += first * (self.centre[where] * numbers[where]).sum()
        return shifts

    def uncentred(self, coefficients: Vector) -> Vector:
        slopes = coefficients / self.scale
        return slopes - self._centring(slopes)

    def values_of(self, coefficients: Vector) -> Vector:
        return self.layout.unlink(self.uncentred(coefficients))

    def coefficients_of(self, values: Vector) -> Vector:
        linked = self.layout.link(values)
        return linked * self.scale + self._centring(linked)

    def log_slopes(self, coefficients: Vector) -> Vector:
        """The diagonal of log(d values / d coefficients), a triangular map."""
        logs = -jnp.log(self.scale)
        for scale in dict.fromkeys(self.layout.scales):
            if scale != REAL:
                width = math.log(scale.upper - scale.lower)
                own = (
                    coefficients
                    if scale == POSITIVE
                    else width + special.logistic_log_density(coefficients)
                )
                logs = jnp.where(
                    np.array([each == scale for each in self.layout.scales]), own, logs
                )
        return logs

    def decode(self, position: Vector) -> tuple[Vector, Vector, Vector]:
        """The coefficients, the values, and the diagonal of log(d values / d position)."""
        survey, narrowed = self.priors.survey, np.array(self.priors.narrowed)
        if survey is None or not narrowed.any():
            coefficients = position - self._log_share(position)
            return coefficients, self.values_of(coefficients), self.log_slopes(coefficients)
        held, log_slopes = ranges.constrain(position, survey.lower, survey.upper)
        slopes = jnp.where(narrowed, self.layout.link(held), position / self.scale)
        coefficients = jnp.where(narrowed, slopes * self.scale + self._centring(slopes), position)
        shift = self._log_share(coefficients)
        values = jnp.where(narrowed, held, self.values_of(coefficients - shift))
        log_slopes = jnp.where(narrowed, log_slopes, self.log_slopes(position - shift))
        return coefficients - shift, values, log_slopes

    def position_of(self, coefficients: Vector) -> Vector:
        """The position of some coefficients, brought inside the priors' support."""
        survey, narrowed = self.priors.survey, np.array(self.priors.narrowed)
        if survey is None or not narrowed.any():
            return coefficients + self._log_share(coefficients)
        values = self.values_of(coefficients)
        free = ranges.unconstrain(values, survey.lower, survey.upper, 0.1 / self.scale)
        position = jnp.where(narrowed, free, coefficients)
        return (
            position if self.last is None else position + self._log_share(self.decode(position)[0])
        )

"""Errors around a curve, as one more family, and how its fit starts itself."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from simplax import special
from simplax.curves import PAPER, Curve, Sigmoid
from simplax.errors import ModelError
from simplax.families.base import INPUT, Composite, Family, Parameter
from simplax.families.links import REAL
from simplax.families.symmetric import typical_size
from simplax.model import starts
from simplax.model.elimination import inverse_factor
from simplax.model.layout import Data, Layout
from simplax.model.priors import Priors

_POLISHES = 30
_LEAST_NOISE = 0.01
"""Of the response's spread. A curve through few points may leave no residuals to guess from."""


@dataclass(frozen=True)
class Curved(Composite):
    """The curve's parameters take the place of `mu`. Its columns come last, as parts that have
    no coefficients and the column for an offset."""

    family: Family
    curve: Curve

    def __post_init__(self) -> None:
        family = self.family
        if family.component is not family or family.parameters[0].scale != REAL:
            raise ModelError(
                f"A curve takes errors on the whole line, and not the {family.name} family. Choose "
                'from "normal", "logistic", "laplace", "student_t" and "stable".'
            )
        taken = [*(each.name for each in family.parameters), "weight"]
        if twice := [each.name for each in self.curve.parameters if each.name in taken]:
            raise ModelError(f"The name {twice[0]!r} is taken. Rename that parameter of the curve.")

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.name

    @property
    def locations(self) -> int:
        return len(self.curve.parameters)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        inputs = (Parameter(f"column {name}", REAL, INPUT) for name in self.curve.columns)
        return *self.curve.parameters, *self.family.parameters[1:], *inputs

    @property
    def quantities(self) -> tuple[Parameter, ...]:
        paper = PAPER * isinstance(self.curve, Sigmoid)
        derived = (replace(self.curve.parameters[0], name=name) for name in paper)
        return self.family.parameters[0], *self.parameters[: -len(self.curve.columns)], *derived

    def blurred(self, width: Any) -> "Curved":
        return replace(self, family=self.family.blurred(width))

    def plain(self, *coordinates: Any) -> tuple[Any, ...]:
        first, count = self.locations, len(self.curve.columns)
        mu = self.curve.mean(coordinates[-count:], *coordinates[:first])
        return mu, *coordinates[first:-count]

    def log_density(self, y: Array, *coordinates: Any) -> Array:
        return self.family.log_density(y, *self.plain(*coordinates))

    def cdf(self, y: Array, *coordinates: Any) -> Array:
        return self.family.cdf(y, *self.plain(*coordinates))

    def sf(self, y: Array, *coordinates: Any) -> Array:
        return self.family.sf(y, *self.plain(*coordinates))

    def icdf(self, p: Array, *coordinates: Any) -> Array:
        return self.family.icdf(p, *self.plain(*coordinates))

    def sample(self, key: PRNGKeyArray, *coordinates: Any) -> Array:
        return self.family.sample(key, *self.plain(*coordinates))

    def mean(self, *coordinates: Any) -> Array:
        return self.family.mean(*self.plain(*coordinates))

    def variance(self, *coordinates: Any) -> Array:
        return self.family.variance(*self.plain(*coordinates))

    def value(self, name: str, *coordinates: Any) -> Array:
        if name in PAPER and isinstance(self.curve, Sigmoid):
            return jnp.exp(self.curve.paper(coordinates)[PAPER.index(name)])
        return self.plain(*coordinates)[0] if name == "mu" else super().value(name, *coordinates)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array, ...]:
        inputs = [jnp.zeros(())] * len(self.curve.columns)
        return *self.family.guess_spread(working, mu, weights), *inputs

    def __str__(self) -> str:
        return f"{self.family} around a {self.curve}"


def _polished(curve: Curve, x: list[Array], y: Array, weights: Array, start: Array) -> Array:
    """Levenberg and Marquardt's steps toward least squares."""

    def residuals(at: Array) -> Array:
        return y - curve.mean(x, *at)

    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        at, damping = state
        slopes, now = jax.jacfwd(residuals)(at).T, residuals(at)
        gram = (slopes * weights) @ slopes.T
        root = inverse_factor(gram + jnp.diag(damping * jnp.diagonal(gram) + 1e-300))
        trial = at - root.T @ (root @ (slopes @ (weights * now)))
        better = weights @ residuals(trial) ** 2 < weights @ now**2
        return jnp.where(better, trial, at), damping * jnp.where(better, 0.2, 6)

    return lax.fori_loop(0, _POLISHES, step, (start, jnp.ones(())))[0]


def last_date(layout: Layout, priors: Priors, data: Data) -> Array | None:
    """For `Coding`, if the first coefficient of each of a sigmoid's parts is its typical value."""
    family, pairs = layout.family, list(zip(layout.parts, data.designs, strict=True))
    if not (isinstance(family, Curved) and isinstance(family.curve, Sigmoid)) or priors.narrowed[0]:
        return None
    usual = (p.intercept and p.canonical and d.offset is None for p, d in pairs[: family.locations])
    return data.designs[-1].shift.max() if all(usual) else None


def at_paper_peak(layout: Layout, prior: Priors, first: Array) -> Array:
    """The first guess, with the rate that puts the paper's beta at the peak of its prior."""
    family: Any = layout.family
    assert prior.survey is not None
    now = family.curve.paper(first)[1]
    shapes = now - jnp.exp(first[1]) * first[2]
    return first.at[1].set(special.log((special.log(prior.survey.peaks[0, 0]) - shapes) / first[2]))


def sketch(layout: Layout, data: Data, inverses: list[Array]) -> starts.Sketch:
    family, y, weights = layout.family, data.working, starts.row_weights(data)
    assert isinstance(family, Curved)
    curve, count = family.curve, len(family.curve.columns)
    x = [design.shift for design in data.designs[-count:]]
    floor = _LEAST_NOISE * typical_size(y - weights @ y, weights)

    def ranked(candidates: Array) -> Array:
        """By the sum of squares, and by a loss that an outlier hardly moves."""

        def losses(at: Array) -> Array:
            squares = (y - curve.mean(x, *at)) ** 2
            return jnp.stack([squares, special.log(squares + (4 * floor) ** 2)]) @ weights

        found = lax.map(losses, candidates, batch_size=max(1, 2**14 // y.size))
        return jnp.where(jnp.isfinite(found), found, jnp.inf).T

    candidates = curve.candidates(x, y, weights)
    squares, robust = ranked(candidates)
    chosen = candidates[lax.top_k(-squares, curve.starts)[1]]
    if curve.starts > 1:
        chosen = lax.map(lambda at: _polished(curve, x, y, weights, at), chosen)
        chosen = chosen[jnp.argsort(ranked(chosen)[0])]
    if family.family.redescends or family.kinked:
        # The first guess sizes the priors, and a custom curve's best is the one that was polished.
        both = candidates[robust.argmin()], chosen
        chosen = jnp.vstack(both if curve.starts == 1 else both[::-1])

    def coefficients(own: Array, fitted_by: Array) -> Array:
        sigma, *rest = family.guess_spread(y, curve.mean(x, *fitted_by), weights)
        every = *own, jnp.maximum(sigma, special.log(floor)), *rest
        pieces = zip(layout.parts, data.designs, inverses, every, strict=True)
        return jnp.concatenate(
            [starts.project(p, d, inverse, weights, at + 0 * y) for p, d, inverse, at in pieces]
        )

    mean, sd = curve.default_priors(x, y, weights, chosen[0])
    guesses = jax.vmap(coefficients)(jnp.vstack([chosen, mean]), jnp.vstack([chosen, chosen[0]]))
    raw = family.guess_spread(y, jnp.full_like(y, weights @ y), weights)
    useful = jnp.asarray(np.ones(len(chosen), bool))
    return starts.Sketch(
        starts.Guesses(guesses[:-1], useful, raw), guesses[-1], list(sd / starts.LEVEL_SD)
    )

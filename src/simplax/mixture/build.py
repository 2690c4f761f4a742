"""From a data set's arrays to a mixture's target."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from simplax.mixture import starts
from simplax.mixture.layout import MixtureLayout
from simplax.mixture.priors import ODDS_SD, RATE_RATE, Defaults
from simplax.mixture.target import Mixing
from simplax.model.build import DEPENDENT, ModelPriors, build_any, standardize
from simplax.model.coding import Coding
from simplax.model.grid import Gridded
from simplax.model.groups import Groups, times
from simplax.model.layout import Data
from simplax.model.marginal import Marginal
from simplax.model.priors import Priors
from simplax.model.regression import Regression
from simplax.model.starts import Guesses, gram_inverse


def _defaults(layout: MixtureLayout, component: Regression) -> Defaults:
    data, weights, location = component.data, component.row_weights, layout.stated.parts[0]
    rough = layout.inner.family.guess_location(data.working, weights)
    width = jnp.ptp(rough)
    mean, sd = (jnp.pad(own, (0, layout.stated.parts[-1].size)) for own in component.defaults)
    sd = sd.at[layout.weights].set(ODDS_SD)
    if location.intercept and location.canonical:
        middle = rough.min() + width / 2 - (weights * data.designs[0].shift).sum()
        mean, sd = mean.at[0].set(middle), sd.at[0].set(width)
    raw = component.guesses.raw_spread[0] - (weights * data.designs[1].shift).sum()
    variance = weights @ (rough - weights @ rough) ** 2
    return Defaults(mean, sd, raw, RATE_RATE * variance / width**2)


def _with_groups(layout: MixtureLayout, target: Mixing, single: Marginal) -> Gridded:
    """`single` has one component. Its group effects are taken as known in the search for starts."""
    mixed, first = single.mixed, single.start(jnp.array(0))
    roots, zeros = mixed.roots(first), mixed.groups.zeros()
    u = jax.tree.map(jnp.nan_to_num, mixed.mode(mixed.predictors(first), roots, zeros)[0])
    weights = target.component.row_weights
    known: list[Any] = [jnp.zeros_like(weights) + design.shift for design in target.designs]
    shifts = mixed.groups.shifted(known, times(roots, u))
    designs = tuple(d._replace(offset=s) for d, s in zip(target.designs, shifts, strict=True))
    target = replace(target, guesses=starts.guess(target, designs))
    own = jnp.diagonal(single.axes)[: layout.weights.start]
    own = jnp.append(own, np.ones(layout.stated.parts[-1].size))
    steps = own[layout.free_cells % layout.stated.dimension]
    axes = jnp.diag(jnp.pad(steps, (0, layout.free - len(steps)), constant_values=1))
    return Gridded(replace(mixed, layout=layout, regression=target), axes, single.clones)  # type: ignore[arg-type]


def build_mixture(
    layout: MixtureLayout, priors: ModelPriors, data: Data, groups: Groups | None
) -> tuple[Mixing | Gridded, Array]:
    """The target, and whether each stated part and each group term has dependent columns."""
    inner, stated, parts = layout.inner, layout.stated, len(layout.inner.parts)
    none = ModelPriors(Priors.arrange({}, inner.fixed.scales), priors.terms)
    single, dependent = build_any(inner, none, data._replace(designs=data.designs[:-1]), groups)
    component, weighting = single.regression.blurred(None), data.designs[-1]
    weights, size = component.row_weights, stated.parts[-1].size
    centre, scale, loose = jnp.zeros(size), jnp.ones(size), jnp.array(False)
    if not layout.dirichlet:
        weighting, centre, scale = standardize(stated.parts[-1], weighting, weights)
        loose = ~(jnp.trace(gram_inverse(weighting.columns, weights)) < 1 / DEPENDENT)
    centre = jnp.append(component.coding.centre, centre)
    scale = jnp.append(component.coding.scale, scale)
    means = [design.columns @ weights for design in data.designs]
    offsets = [(weights * design.shift).sum() for design in data.designs]
    target = Mixing(
        layout.fixed,  # type: ignore[arg-type]
        component,
        weighting,
        Coding(stated, Priors.arrange({}, stated.scales), centre, scale),
        priors.coefficients,
        _defaults(layout, component),
        jnp.hstack([*means, *offsets]),
        Guesses(jnp.zeros((0, len(layout.free_cells))), jnp.zeros(0, bool), ()),
    )
    dependent = jnp.insert(dependent, parts, loose)
    if layout.family.unknown:
        return target, dependent
    if not isinstance(single, Marginal):
        return replace(target, guesses=starts.guess(target, target.designs)), dependent
    return _with_groups(layout, target, single), dependent

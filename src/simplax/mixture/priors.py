"""The priors of a mixture.

The defaults are Richardson and Green's (1997), carried over to any family. A location is normal,
with the data's midpoint as its mean and their range as its sd. Each precision is Gamma(2, rate),
and the rate that they share is Gamma(0.2, h). Other coefficients keep a regression's defaults.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.special import gammaln

from simplax import special
from simplax.mixture.layout import MixtureLayout
from simplax.model.laws import Law

SHAPE, RATE_SHAPE, RATE_RATE = 2.0, 0.2, 10.0
"""Of a precision, of the rate, and h times the squared range."""
ODDS_SD = 2.5


class Defaults(NamedTuple):
    mean: Float[Array, " columns"]
    sd: Float[Array, " columns"]
    raw: Float[Array, ""]
    """The spread's coordinate if all rows were one sample. Precisions are measured in its units."""
    h: Float[Array, ""]


class MixturePriors(eqx.Module):
    """What a user gave."""

    laws: tuple[Law, ...]
    cells: tuple[tuple[tuple[int, ...], int], ...] = eqx.field(static=True)
    """The components and the column of each law."""
    log_mass: Float[Array, " laws"]
    ends: Float[Array, "2 components columns"]
    outline: Float[Array, "2 columns"]
    """The centre and scale of a logistic law near each prior of a plain mixture, or NaN."""
    conjugate: dict[int, Float[Array, "2 components"]]
    """For each parameter that can be drawn exactly, its normal or gamma priors; NaN by default."""
    concentration: Float[Array, ""]
    log_dirichlet: Float[Array, " counts"]
    """The normalising constant for each number of components, from 0."""
    log_counts: Float[Array, " counts"]
    """The log of k! P(k), as reversible jump treats the components as a set."""

    def given(self, layout: MixtureLayout) -> Bool[np.ndarray, "components columns"]:
        mask = np.zeros(layout.places.shape, bool)
        for components, column in self.cells:
            mask[components, column] = True
        return mask

    def pooled(self, layout: MixtureLayout) -> Bool[np.ndarray, "components columns"]:
        """The cells that are precisions with a common rate."""
        spread, mask = layout.stated.parts[1], np.zeros(layout.places.shape, bool)
        usable = spread.intercept and spread.canonical and spread.parameter.sharpness
        mask[:, layout.stated.slices[1].start] = bool(usable)
        return mask & ~self.given(layout)

    def log_densities(self, layout: MixtureLayout, values: Array, columns: range) -> Array:
        """In some columns of a table of values; 0 where there is no law."""
        logs: list[Any] = [jnp.zeros(layout.size) for _ in columns]
        for number, (law, (components, column)) in enumerate(
            zip(self.laws, self.cells, strict=True)
        ):
            if column in columns:
                at = columns.index(column)
                own = law.build().log_prob(values[:, column]) - self.log_mass[number]
                logs[at] = jnp.where(np.isin(range(layout.size), components), own, logs[at])
        return jnp.stack(logs, axis=1)


def look_up(table: Any, count: Array) -> Array:
    """`table[count]`, in a form that XLA fuses."""
    return jnp.where(np.arange(len(table)) == count[..., None], table, 0).sum(axis=-1)


def log_pooling(h: Array, loads: Array, count: Array, most: int) -> Array:
    """What integrating the rate out leaves, for `count` precisions whose sum is `loads`."""
    constants = gammaln(RATE_SHAPE + SHAPE * np.arange(most + 1)) - gammaln(RATE_SHAPE)
    power = RATE_SHAPE + SHAPE * count
    return look_up(constants, count) + RATE_SHAPE * special.log(h) - power * special.log(h + loads)


def log_normal(x: Array, mean: Any, sd: Any) -> Array:
    return -(((x - mean) / sd) ** 2 + special.LOG_2PI) / 2 - special.log(sd)


def over_baselines(layout: MixtureLayout, log_prior: Any, table: Array) -> Array:
    """A prior on log odds, averaged over the components that could equally be the first."""
    orders = np.tile(np.arange(layout.size), (layout.size, 1))
    orders[np.diag_indices(layout.size)], orders[:, 0] = 0, np.arange(layout.size)
    orders = orders[np.array(layout.classes) == layout.classes[0]]
    logs = jax.vmap(lambda own: log_prior(layout.against_first(own)))(table[orders])
    return special.log_sum_exp(logs) - np.log(len(orders))

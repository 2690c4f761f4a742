"""A mixture of regressions as a target, with the allocations summed out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from simplax import special
from simplax.mixture.layout import ABSENT, MixtureLayout, Table
from simplax.mixture.priors import (
    SHAPE,
    Defaults,
    MixturePriors,
    log_normal,
    log_pooling,
    look_up,
    over_baselines,
)
from simplax.model import ranges
from simplax.model.coding import Coding
from simplax.model.layout import Data, Design
from simplax.model.regression import Derivatives, Regression, differentiate, sum_over_rows
from simplax.model.starts import SHARPEST, Guesses
from simplax.target import Expansion, Position, Scalar, Target

COLLAPSED = SHARPEST / 2
"""A log-precision this far above the raw response's is a component that sits on tied values."""
_MOST_WRITTEN_OUT = 8
Cells = Float[Array, "components rows"]


class Mixing(Target):
    """Its tables hold coefficients of standardised columns, and the logs of any probabilities."""

    layout: MixtureLayout = eqx.field(static=True)
    component: Regression
    """The model with one component."""
    weighting: Design
    coding: Coding
    priors: MixturePriors
    defaults: Defaults
    typical: Float[Array, " means"]
    guesses: Guesses

    @property
    def regression(self) -> "Mixing":
        return self

    @property
    def data(self) -> Data:
        return self.component.data

    @property
    def response(self) -> Any:
        return self.component.response

    @property
    def designs(self) -> tuple[Design, ...]:
        return *self.data.designs, self.weighting

    @property
    def real(self) -> Bool[Array, " rows"]:
        return self.data.real

    @property
    def kinked(self) -> bool:
        return self.component.kinked

    def blurred(self, width: Any) -> "Mixing":
        return replace(self, component=self.component.blurred(width))

    @property
    def longest_step(self) -> np.ndarray | None:
        own = self.layout.stated.longest_step
        return own if own is None else np.tile(own, self.layout.size)[self.layout.free_cells]

    # Positions, tables and values.

    @property
    def _spreading(self) -> np.ndarray:
        """Each cell's place in a position, or -1."""
        layout = self.layout
        places = np.full(len(layout.cells) + 1, -1)
        places[layout.places.ravel()[layout.free_cells]] = range(len(layout.free_cells))
        return places[layout.places]

    def table(self, position: Position) -> Table:
        table = jnp.append(position, 0)[self._spreading]
        if not self.layout.dirichlet:
            return table
        return self.weighted(table, table[:, self.layout.weights], self.layout.present)

    def weighted(self, table: Table, logs: Array, present: Any) -> Table:
        """The table with new weights, from their logs plus any constant."""
        logs = jnp.where(present, logs, ABSENT)
        logs = jnp.where(present, logs - special.log_sum_exp(logs), ABSENT)
        return jnp.hstack([table[:, : self.layout.weights.start], logs])

    def position(self, table: Table) -> Position:
        return self.layout.against_first(table).ravel()[self.layout.free_cells]

    def present(self, table: Table) -> Any:
        """Which components have a weight, in each column of the weights."""
        return table[:, -1:] > ABSENT / 2 if self.layout.family.unknown else self.layout.present

    def values(self, table: Table) -> Table:
        values, first = jax.vmap(self.coding.values_of)(table), self.layout.weights.start
        if not self.layout.dirichlet:
            return values
        return jnp.hstack([values[:, :first], jnp.exp(table[:, first:])])

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        """The prior is a density of the position, and needs no Jacobian."""
        return self.layout.flat(self.values(self.table(position))), jnp.zeros(())

    def straightened(self, position: Position) -> Array:
        return self.layout.link(self.constrain(position)[0])

    def position_of(self, values: Array) -> Position:
        layout = self.layout
        table = jax.vmap(self.coding.coefficients_of)(layout.table(values))
        if layout.dirichlet:
            shares = jnp.where(layout.places >= 0, table, 1)[:, layout.weights]
            table = self.weighted(table, special.log(shares), layout.present)
        return self.position(table)

    def inside(self, table: Table) -> Table:
        """A table brought into the support of the priors."""
        if not self.priors.laws:
            return table
        values, (lower, upper) = jax.vmap(self.coding.values_of)(table), self.priors.ends
        free = ranges.unconstrain(values, lower, upper, 0.1 / self.coding.scale)
        out = (values <= lower) | (values >= upper)
        held = jnp.where(out, ranges.constrain(free, lower, upper)[0], values)
        return jnp.where(out.any(), jax.vmap(self.coding.coefficients_of)(held), table)

    @property
    def symmetries(self) -> int:
        return self.layout.symmetries

    def order(self, table: Table) -> Int[Array, " components"]:
        raw = jax.vmap(self.coding.uncentred)(lax.stop_gradient(table))
        return self.layout.sort(self.layout.keys(raw, self.typical))

    def canonical(self, position: Position) -> Position:
        table = self.table(position)
        return self.position(table[self.order(table)])

    def start_count(self) -> Int[Array, ""]:
        return self.guesses.useful.sum()

    def start(self, index: Int[Array, ""]) -> Position:
        return self.guesses.coefficients[index]

    def guess_at(self, position: Position) -> Position:
        return position[: self.layout.free]

    # The likelihood. A predictor's axes are the components, the rows, and any draws.

    def predictors_of(self, table: Array, designs: Sequence[Design] | None = None) -> list[Array]:
        stated, found = self.layout.stated, []
        for part, design, where in zip(
            stated.parts, designs or self.designs, stated.slices, strict=True
        ):
            own, along = table[:, where], (..., *[None] * (table.ndim - 2))
            if part.size > _MOST_WRITTEN_OUT:
                eta = jnp.einsum("cn,kc...->kn...", design.columns, own)
            else:
                # XLA fuses this into the kernel, where it would call a library for a product.
                eta = sum(  # type: ignore[assignment]
                    own[:, at, None] * (1 if part.intercept and not at else column[along])
                    for at, column in enumerate(design.columns)
                )
            found.append(eta if design.offset is None else eta + design.offset[along])
        return found

    def predictors(self, position: Position) -> list[Array]:
        return self.predictors_of(self.table(position))

    def densities(self, response: Any, predictors: Sequence[Array]) -> Cells:
        inner = self.layout.inner
        family = self.component.kernel
        kernel = family.log_density_apart if self.layout.plain else family.log_density
        return lax.optimization_barrier(kernel(response, *inner.coordinates(predictors[:-1])))

    def log_weights(self, predictors: Sequence[Array]) -> Cells:
        odds = predictors[-1]
        return odds if self.layout.dirichlet else odds - special.log_sum_exp(odds)

    def joint(self, response: Any, predictors: Sequence[Array]) -> Cells:
        return self.log_weights(predictors) + self.densities(response, predictors)

    def log_densities(self, predictors: Sequence[Array]) -> Float[Array, " rows"]:
        return jnp.where(self.real, special.log_sum_exp(self.joint(self.response, predictors)), 0)

    def log_likelihood(self, position: Position) -> Float[Array, " rows"]:
        return self.log_densities(self.predictors(position))

    def derivatives(self, predictors: Sequence[Array], parts: Sequence[int]) -> Derivatives:
        """In a shift of some predictors that is the same for all components."""

        def shifted(shifts: list[Array]) -> Array:
            return self.log_densities(list(map(jnp.add, predictors, shifts, strict=True)))

        return differentiate(shifted, [jnp.zeros(())] * len(predictors), parts, self.real)

    def total_log_likelihood(self, positions: Float[Array, "dimension draws"]) -> Array:
        if self.layout.family.tabulated:
            return lax.map(self.summed_log_likelihood, positions.T)
        tables = lax.optimization_barrier(jax.vmap(self.table, 1, 2)(positions))

        def logs(response: Any, designs: tuple[Design, ...]) -> Array:
            return special.log_sum_exp(self.joint(response, self.predictors_of(tables, designs)))

        data = self.data._replace(designs=self.designs)
        return sum_over_rows(logs, self.response, data, positions.shape[1])

    def expand_log_likelihood(self, position: Position) -> Expansion:
        if self.layout.family.tabulated:
            return super().expand_log_likelihood(position)
        # Louis's identity, whose cost does not grow with a derivative for each coefficient.
        layout, inner, (size, width) = self.layout, self.layout.inner, self.layout.places.shape
        predictors, roles = self.predictors(position), range(len(inner.parts))
        real = jnp.broadcast_to(self.real, (size, self.real.size))
        logs, first, bends = differentiate(
            lambda at: self.component.kernel.log_density(self.response, *inner.coordinates(at)),
            predictors[:-1],
            roles,
            real,
        )
        log_weights = self.log_weights(predictors)
        rows = special.log_sum_exp(log_weights + logs)
        shares, weights = jnp.exp(log_weights + logs - rows) * real, jnp.exp(log_weights) * real
        first, bends = jax.tree.map(lambda own: jnp.where(shares > 0, own, 0), (first, bends))
        slopes, columns = [*first.values(), 1.0], [design.columns for design in self.designs]
        every = range(len(columns))

        def block(j: int, k: int) -> Array:
            cells = shares * (slopes[j] * slopes[k] - bends.get((j, k), 0))
            cells -= weights * (j == k == len(roles))
            return (cells[:, None] * columns[j]) @ columns[k].T

        scores = jnp.hstack([(shares * slopes[j])[:, None] * columns[j] for j in every])
        usual = jnp.pad(weights[:, None] * columns[-1], ((0, 0), (layout.weights.start, 0), (0, 0)))
        spread = np.equal.outer(range(position.size), self._spreading).astype(float)
        scores, usual = (
            spread.reshape(-1, size * width) @ own.reshape(size * width, -1)
            for own in (scores, usual)
        )
        within = jnp.block([[block(j, k) for k in every] for j in every])
        hessian = jnp.einsum("ajc,jcd,bjd->ab", spread, within, spread)
        ones = self.real.astype(float)
        return Expansion(
            rows @ ones, (scores - usual) @ ones, hessian - scores @ scores.T + usual @ usual.T
        )

    def simulate(self, key: PRNGKeyArray, position: Position) -> Float[Array, " rows"]:
        return self.sample(key, self.predictors(position))

    def sample(self, key: PRNGKeyArray, predictors: Sequence[Array]) -> Float[Array, " rows"]:
        shape, at = (self.layout.size, self.real.size), self.layout.stated.coordinates(predictors)
        return self.layout.family.sample(key, *(j for a in at for j in jnp.broadcast_to(a, shape)))

    # The prior.

    def gains(self, table: Table) -> Float[Array, " components"]:
        """Each log-precision in a typical row, above the raw response's."""
        raw = jax.vmap(self.coding.uncentred)(table)
        spread = self.layout.typical_coordinates(raw, self.typical)[1]
        return self.sharpness * (spread - self.component.guesses.raw_spread[0])

    @property
    def sharpness(self) -> float:
        return self.layout.stated.parts[1].parameter.sharpness

    def counted(self, table: Table) -> Any:
        """The cells before the weights that have a prior. A shared column has just one."""
        shared = self.layout.shared[: self.layout.weights.start]
        first = np.arange(self.layout.size)[:, None] == 0
        return (shared & first) | (~shared & self.present(table).any(axis=1, keepdims=True))

    def pooled(self, table: Table) -> Any:
        return self.counted(table) & self.priors.pooled(self.layout)[:, : self.layout.weights.start]

    def _cell_priors(self, table: Table, columns: range) -> Array:
        given = self.priors.log_densities(self.layout, self.values(table), columns)
        where = slice(columns.start, columns.stop)
        mean, sd = self.defaults.mean[where], self.defaults.sd[where]
        return jnp.where(
            self.priors.given(self.layout)[:, where],
            given + jax.vmap(self.coding.log_slopes)(table)[:, where],
            log_normal(table[:, where], mean, sd),
        )

    def component_priors(self, table: Table) -> tuple[Array, Array]:
        """Each component's log prior but for the common rate, and what that rate multiplies."""
        first, pooled = self.layout.weights.start, self.pooled(table)
        logs = jnp.where(self.counted(table), self._cell_priors(table, range(first)), 0)
        if not self.priors.pooled(self.layout).any():
            return logs.sum(axis=1), jnp.zeros(self.layout.size)
        gain = jnp.where(pooled, self.sharpness * (table[:, :first] - self.defaults.raw), 0)
        own = SHAPE * gain + math.log(abs(self.sharpness)) - math.lgamma(SHAPE)
        logs = jnp.where(pooled, jnp.where(gain < SHARPEST, own, -jnp.inf), logs)
        return logs.sum(axis=1), jnp.where(pooled, jnp.exp(gain), 0).sum(axis=1)

    def weight_prior(self, table: Table) -> Scalar:
        """As a density of the log odds."""
        layout, priors = self.layout, self.priors
        if layout.dirichlet:
            present = self.present(table)
            logs = jnp.where(present, table[:, layout.weights], 0).sum()
            constants = look_up(priors.log_dirichlet, present.sum(axis=0))
            return priors.concentration * logs + constants.sum()
        columns = range(layout.weights.start, layout.weights.stop)
        return over_baselines(layout, lambda t: self._cell_priors(t, columns)[1:].sum(), table)

    def table_prior(self, table: Table) -> Scalar:
        logs, loads = self.component_priors(table)
        total = logs.sum() + self.weight_prior(table)
        if not self.priors.pooled(self.layout).any():
            return total
        count = jnp.asarray(self.pooled(table).sum())
        return total + log_pooling(self.defaults.h, loads.sum(), count, self.layout.size)

    def log_prior(self, position: Position) -> Scalar:
        return self.table_prior(self.table(position))

    @property
    def default_priors(self) -> Float[np.ndarray, "*batch 2 columns"]:
        """As a regression's, for the stated columns. A pooled precision has h and NaN."""
        mean, sd, raw, h = map(np.asarray, self.defaults)
        found = np.stack([mean, sd], axis=-2) / np.asarray(self.coding.scale)[..., None, :]
        for column in np.flatnonzero(self.priors.pooled(self.layout).any(axis=0)):
            found[..., 0, column], found[..., 1, column] = h * np.exp(self.sharpness * raw), np.nan
        return found

    def on_boundary(self, position: Position, precision: Array) -> Bool[Array, ""]:
        """Whether a component has collapsed, has too few rows for its coefficients, or is gone."""
        layout, table = self.layout, self.table(position)
        predictors = self.predictors_of(table)
        joint = self.joint(self.response, predictors)
        sizes = jnp.where(self.real, jnp.exp(joint - special.log_sum_exp(joint)), 0).sum(axis=1)
        own = (~layout.shared[: layout.weights.start]).sum()
        spreads = layout.inner.coordinates(predictors[:-1])[1] - self.defaults.raw
        edge = (sizes.min() < own - 0.5) | ((self.sharpness * spreads).max() > COLLAPSED)
        if layout.dirichlet:
            edge |= (layout.present & (table[:, layout.weights] < -18)).any()
        return edge

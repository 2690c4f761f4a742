"""One Gibbs sweep of one chain: allocate the rows, and update everything given the allocation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from simplax import special, variates
from simplax.inference.dice import GAMMA_UNIFORMS, Dice, either
from simplax.mixture.layout import MixtureLayout, Table
from simplax.mixture.priors import RATE_SHAPE, SHAPE
from simplax.mixture.target import COLLAPSED, Cells, Mixing
from simplax.model.elimination import inverse_factor
from simplax.model.groups import product


class Update(NamedTuple):
    """Columns of one parameter that move together: in each component apart, or in all at once."""

    role: int
    columns: np.ndarray
    shared: bool


def updates(layout: MixtureLayout) -> list[Update]:
    found = []
    for role, where in enumerate(layout.stated.slices[: -1 if layout.dirichlet else None]):
        columns = np.arange(where.start, where.stop)
        found += [
            Update(role, columns[layout.shared[columns] == each], each) for each in (False, True)
        ]
    return [update for update in found if len(update.columns)]


def row_sums(cells: Array) -> Array:
    """A sum that XLA fuses into the kernel before it runs without vectors."""
    return lax.optimization_barrier(cells).sum(axis=-1)


class Swept(NamedTuple):
    table: Table
    members: Bool[Array, "components rows"]
    accepted: Float[Array, " updates"]
    collapsed: Bool[Array, ""]


class Sweeper:
    """Holds what all sweeps of one target share."""

    def __init__(self, target: Mixing) -> None:
        self.target, self.layout, self.updates = target, target.layout, updates(target.layout)
        everyone = target.real / jnp.maximum(target.data.length, 1)
        self.rough = self.layout.inner.family.guess_location(target.data.working, everyone)
        columns = jnp.vstack([design.columns for design in target.designs])
        self.axes = [
            inverse_factor((own * everyone) @ own.T + 1e-9 * jnp.eye(len(own)))
            if len(own) > 1
            else jnp.ones((1, 1))
            for own in (columns[update.columns] for update in self.updates)
        ]

    @property
    def uniforms(self) -> int:
        """The most that one sweep needs."""
        size, columns = self.layout.places.shape
        gammas = 1 + size * (1 + self.layout.stated.parts[-1].size)
        walks = size * (columns + len(self.updates))
        return self.target.real.size + GAMMA_UNIFORMS * gammas + walks

    def __call__(self, table: Table, shifts: Sequence[Any], log_steps: Array, dice: Dice) -> Swept:
        target, layout, size, first = self.target, self.layout, self.layout.size, table

        def predictors(at: Table) -> list[Array]:
            return [
                eta + shift for eta, shift in zip(target.predictors_of(at), shifts, strict=True)
            ]

        # The allocation.
        logs = lax.optimization_barrier(target.densities(target.response, predictors(table)))
        joint = logs + target.log_weights(predictors(table))
        chosen = variates.category(joint, dice.uniform(target.real.size))
        chosen = lax.optimization_barrier(chosen)
        members = lax.optimization_barrier((chosen == np.arange(size)[:, None]) & target.real)

        def total(values: Cells) -> Array:
            return row_sums(jnp.where(members, values, 0))

        # The gamma variates of the common rate, the precisions and the weights, all at once.
        sizes = total(jnp.ones(()))
        counts = sizes[:, None]
        if layout.family.active:
            counts = row_sums(jnp.where(members[:, None], target.weighting.columns, 0))
        shape = self._conjugate(1, SHAPE, 1.0)[0] + sizes / 2
        count = RATE_SHAPE + SHAPE * target.pooled(table).sum()
        shapes = jnp.hstack([count, shape, (target.priors.concentration + counts).ravel()])
        gammas = lax.optimization_barrier(dice.log_gammas(shapes))
        rate = jnp.exp(gammas[0]) / (target.defaults.h + target.component_priors(table)[1].sum())
        if layout.dirichlet:
            fresh = gammas[1 + size :].reshape(counts.shape)
            table = lax.optimization_barrier(target.weighted(table, fresh, target.present(table)))

        def prior(at: Table) -> Array:
            own, loads = target.component_priors(at)
            return own - rate * loads

        def height(at: Table, update: Update) -> Array:
            if update.role == len(layout.inner.parts):
                return total(target.log_weights(predictors(at))).sum() + target.weight_prior(at)
            own = total(target.densities(target.response, predictors(at))) + prior(at)
            return own.sum() if update.shared else own

        # Each update in turn: exactly where its prior is conjugate, and else by a random walk.
        known: Any = total(logs) + prior(table)
        accepted = []
        centres = total(self.rough) / jnp.maximum(sizes, 1)
        for number, update in enumerate(self.updates):
            column = np.arange(table.shape[1]) == update.columns[0]
            if update.role in target.priors.conjugate:
                at = layout.inner.coordinates(predictors(table)[:-1])
                if update.role:
                    deviance = total(layout.inner.family.deviance(target.response, at[0]))  # type: ignore[attr-defined]
                    drawn = self._precisions(gammas[1 : 1 + size], deviance, rate)
                else:
                    drawn = self._means(sizes, centres, at[1][:, 0], dice.uniform(size))
                table, known = either(column, drawn[:, None], table), None
                accepted.append(jnp.ones(()))
                continue
            apart = not update.shared and update.role < len(layout.inner.parts)
            before = known if apart and known is not None else height(table, update)
            noise = dice.logistic(size, len(update.columns))
            steps = self._steps(number, table, sizes, centres, noise)
            offer = lax.optimization_barrier(table + jnp.exp(log_steps[number]) * steps)
            after = height(offer, update)
            moves = dice.passes(after - before)
            table = either(moves[..., None], offer, table)
            known = jnp.where(moves, after, before) if apart else None
            accepted.append((moves * (sizes + 1e-9)).sum() / (sizes + 1e-9).sum())
        # The chance of a missed gamma depends on the allocation alone, so waiting a turn is exact.
        table = either(jnp.isnan(gammas.sum()), first, table)
        collapsed = ((target.gains(table) > COLLAPSED) & (sizes > 1)).any()
        return Swept(table, members, jnp.stack(accepted), collapsed)

    def _conjugate(self, role: int, *defaults: Any) -> list[Array]:
        given: Any = self.target.priors.conjugate.get(role, np.full((2, self.layout.size), np.nan))
        return [
            jnp.where(jnp.isnan(own), usual, own)
            for own, usual in zip(given, defaults, strict=True)
        ]

    def _precisions(self, log_gammas: Array, deviance: Array, rate: Array) -> Array:
        sharpness, raw = self.target.sharpness, self.target.defaults.raw
        prior_rate = self._conjugate(1, 0.0, rate * jnp.exp(-sharpness * raw))[1]
        return (log_gammas - special.log(prior_rate + deviance / 2)) / sharpness

    def _means(self, sizes: Array, centres: Array, log_sd: Array, uniform: Array) -> Array:
        mean, sd = self._conjugate(0, self.target.defaults.mean[0], self.target.defaults.sd[0])
        data = sizes * jnp.exp(-2 * log_sd)
        precision = data + sd**-2
        normal = jax.scipy.special.ndtri(uniform)
        return (data * centres + mean / sd**2) / precision + normal * lax.rsqrt(precision)

    def _steps(
        self, number: int, table: Table, sizes: Array, centres: Array, noise: Array
    ) -> Table:
        """A random walk's steps, about as long as its columns' conditional sd.

        That length depends on the allocation and on other columns alone, so the walk is symmetric.
        """
        target, layout, update = self.target, self.layout, self.updates[number]
        if update.role == 0:
            spread = target.gains(table) + target.sharpness * target.component.guesses.raw_spread[0]
            information = sizes * jnp.exp(spread - 2 * layout.inner.family.log_width(centres))
        else:
            sharpness = layout.stated.parts[update.role].parameter.sharpness or 1
            information = sizes * sharpness**2 / 2
        if update.shared:
            information, noise = information.sum(keepdims=True), noise[:1]
        width = 1.8 * jnp.nan_to_num(target.priors.outline[1, update.columns[0]], nan=jnp.inf)
        least = jnp.where(jnp.isinf(width), target.defaults.sd[update.columns[0]], width) ** -2
        lengths = lax.rsqrt((information + least) * len(update.columns))[:, None]
        steps = lengths * product(self.axes[number].T, noise.T).T
        places = np.equal.outer(np.arange(table.shape[1]), update.columns)
        return product(jnp.asarray(places, float), steps.T).T

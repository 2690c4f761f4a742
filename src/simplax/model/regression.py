"""A distributional regression as a target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from simplax import special
from simplax.families.base import Family
from simplax.model import starts
from simplax.model.coding import Coding, Vector
from simplax.model.curved import Curved
from simplax.model.layout import Data, Design, Layout
from simplax.target import Expansion, Position, Scalar, Target, expand_through

_LEAST_INFORMATION = 1e-6
"""With less, a predictor's standard error is above 1,000."""
_THIN = 4


class DefaultPriors(NamedTuple):
    """Independent normal priors on the coefficients."""

    mean: Vector
    sd: Vector


Derivatives = tuple[Array, dict[int, Array], dict[tuple[int, int], Array]]


def differentiate(
    function: Callable[[list[Array]], Array],
    predictors: Sequence[Array],
    parts: Sequence[int],
    real: Bool[Array, "*cells"],
) -> Derivatives:
    """An elementwise function, with its slopes and minus its bends in some of its arguments."""

    def scores(own: dict[int, Array]) -> tuple[dict[int, Array], Array]:
        values, pull_back = jax.vjp(
            lambda at: function([at.get(part, eta) for part, eta in enumerate(predictors)]), own
        )
        return pull_back(real.astype(values.dtype))[0], values

    at = {part: jnp.broadcast_to(predictors[part], real.shape) for part in parts}
    first, push, logs = jax.linearize(scores, at, has_aux=True)
    second = {k: push({j: jnp.full(real.shape, -float(j == k)) for j in parts}) for k in parts}
    upper = {(j, k): second[k][j] for k in parts for j in parts if j <= k}
    # Without the barrier, XLA computes each row's derivatives again for every use.
    first, upper = lax.optimization_barrier((first, upper))
    return logs * real, first, upper | {(k, j): rows for (j, k), rows in upper.items()}


def _cross(left: Float[Array, "j rows"], right: Float[Array, "k rows"]) -> Float[Array, "j k"]:
    """`left @ right.T`. XLA is quicker with a few vectors than with a thin matrix."""
    if len(right) > _THIN:
        return left @ right.T
    return jnp.stack([left @ column for column in right], axis=1)


def sum_over_rows(
    function: Callable[[Any, tuple[Design, ...]], Array], response: Any, data: Data, draws: int
) -> Float[Array, " draws"]:
    """The sum of a function of some rows' responses and designs, which gives (rows, draws).

    A few rows at a time meet all draws: the block stays in the cache, the sum needs no reduction
    inside the loop, and the loop ends where the padding begins.
    """
    size = data.working.size
    height = int(np.clip(2 ** int(np.log2(size)) // 64, 8, 256))

    def add(block: Array, totals: Array) -> Array:
        own, designs, real = jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, block * height, height, -1),
            (response, data.designs, data.real),
        )
        logs = function(jax.tree.map(lambda leaf: leaf[:, None], own), designs)
        return totals + jnp.where(real[:, None], logs, 0)

    blocks = (data.length + height - 1) // height
    return lax.fori_loop(0, blocks, add, jnp.zeros((height, draws))).sum(axis=0)


class Regression(Target):
    """Independent responses from one family, each parameter with its own linear predictor."""

    coding: Coding
    data: Data
    """With standardised columns."""
    response: Any
    """The response as the family's kernel takes it."""
    defaults: DefaultPriors
    guesses: starts.Guesses
    level: Vector
    choices: Int[Array, " parameters"] | None
    units: Float[Array, " parts"]
    """For each predictor, the unit of its default priors."""
    blur: Float[Array, ""] | None = None

    @property
    def layout(self) -> Layout:
        return self.coding.layout

    @property
    def regression(self) -> "Regression":
        """Itself, as a model with group terms has one too."""
        return self

    @property
    def kernel(self) -> Family:
        return self.layout.family.blurred(self.blur)

    @property
    def kinked(self) -> bool:
        return self.layout.family.kinked

    @property
    def longest_step(self) -> np.ndarray | None:
        return self.layout.longest_step

    def blurred(self, width: Any) -> "Regression":
        return replace(self, blur=width)

    def information(self, position: Position) -> Array:
        """Fisher's, for Laplace: 1 for a row's log scale and for its location in scales."""

        def laws(at: Position) -> Array:
            coordinates = self.layout.family.plain(*self.layout.coordinates(self.predictors(at)))
            return jnp.stack([jnp.where(self.data.real, own, 0) for own in coordinates])

        location, scale = jax.jacfwd(laws)(position)
        location *= jnp.exp(-laws(position)[1])[:, None]
        return location.T @ location + scale.T @ scale

    @property
    def funnel(self) -> int:
        count = self.layout.family.locations
        curved = isinstance(self.layout.family, Curved)
        scale = self.layout.parts[count]
        return self.layout.slices[count].start * (curved and scale.intercept and scale.canonical)

    def log_noise(self, position: Position) -> Scalar:
        return self.coding.decode(position)[0][self.funnel]

    def predictors(self, position: Position) -> list[Array]:
        return self.layout.predictors(self.data.designs, self.coding.decode(position)[0])

    def _log_densities(self, response: Any, predictors: Sequence[Array]) -> Array:
        return self.kernel.log_density(response, *self.layout.coordinates(predictors))

    @property
    def row_weights(self) -> Float[Array, " rows"]:
        return starts.row_weights(self.data)

    def log_densities(self, predictors: Sequence[Array]) -> Float[Array, " rows"]:
        return jnp.where(self.data.real, self._log_densities(self.response, predictors), 0)

    def derivatives(self, predictors: Sequence[Array], parts: Sequence[int]) -> Derivatives:
        """Each row's log-density, with its slopes and minus its bends in some of the predictors."""
        return differentiate(
            lambda at: self._log_densities(self.response, at), predictors, parts, self.data.real
        )

    def log_likelihood(self, position: Position) -> Float[Array, " rows"]:
        return self.log_densities(self.predictors(position))

    def log_prior(self, position: Position) -> Scalar:
        coefficients, values, log_slopes = self.coding.decode(position)
        mean, sd = self.defaults
        normal = -(((coefficients - mean) / sd) ** 2 + special.LOG_2PI) / 2 - jnp.log(sd)
        priors = self.coding.priors
        logs = jnp.where(priors.given, priors.log_densities(values), normal - log_slopes)
        if priors.paper is not None:
            # The prior of the paper's beta takes the place of the inflection's.
            _, log_beta, log_rate = self._curve.paper(self.layout.link(values))
            own = priors.paper.log_densities(jnp.exp(log_beta)[None])[0] + log_beta + log_rate
            logs = logs.at[2].set(own)
        return logs.sum()

    @property
    def _curve(self) -> Any:
        family: Any = self.layout.family
        return family.curve

    def constrain(self, position: Position) -> tuple[Vector, Scalar]:
        _, values, log_slopes = self.coding.decode(position)
        return values, log_slopes.sum()

    def straightened(self, position: Position) -> Vector:
        return self.coding.uncentred(self.coding.decode(position)[0])

    def position_of(self, values: Vector) -> Position:
        return self.coding.position_of(self.coding.coefficients_of(values))

    def start_count(self) -> Int[Array, ""]:
        count = self.guesses.useful.sum()
        return count if self.choices is None else count + starts.prior_start_count(self.choices)

    def start(self, index: Int[Array, ""]) -> Position:
        guesses, passed = self.guesses.coefficients, jnp.cumsum(self.guesses.useful)
        start = guesses[(passed <= index).sum()]
        if self.choices is not None:
            own = self.coding, self.data, guesses[0], self.level, self.choices, index - passed[-1]
            start = lax.cond(index < passed[-1], lambda: start, lambda: starts.prior_start(*own))
        return self.coding.position_of(start)

    def guess_at(self, position: Position) -> Vector:
        """The entry of `guesses` that starts at a position, which may go on to group terms."""
        return self.coding.decode(position[: self.layout.dimension])[0]

    def simulate(self, key: PRNGKeyArray, position: Position) -> Float[Array, " rows"]:
        return self.sample(key, self.predictors(position))

    def sample(self, key: PRNGKeyArray, predictors: Sequence[Array]) -> Float[Array, " rows"]:
        return self.layout.sample(key, predictors, self.data.working.size)

    @property
    def default_priors(self) -> Float[np.ndarray, "*batch 2 parameters"]:
        """The mean and sd of each, per unit of its uncentred column. For use on the host."""
        return np.stack(self.defaults, axis=-2) / np.asarray(self.coding.scale)[..., None, :]

    def on_boundary(self, position: Position, precision: Array) -> Bool[Array, ""]:
        coordinates = self.layout.coordinates(self.predictors(position))
        first = self.layout.family.locations
        spreads = zip(
            self.layout.parts[first:], coordinates[first:], self.guesses.raw_spread, strict=True
        )
        gains = [part.parameter.sharpness * (at - raw) for part, at, raw in spreads]
        # Either all rows are fitted exactly, or some are, far more closely than the rest.
        extents = [jnp.maximum(gain.max(), 2 * (gain.max() - gain.min())) for gain in gains]
        exact = jnp.max(jnp.array(extents)) > starts.SHARPEST
        family = self.layout.family
        names = [*family.masses.values(), *["mu"] * family.location_moves_masses]
        names += [
            each.name
            for each in family.parameters
            if each.prior_sd or (each.name == "shape" and first > 1)
        ]
        return exact | self._separated(precision, names) if names else exact

    def _separated(self, precision: Array, names: list[str]) -> Bool[Array, ""]:
        """Whether a mass or a shape has run to the end of its range in some rows.

        The climb then ends where the information in some direction has all but vanished.
        """
        weights = self.row_weights
        places: list[int] = []
        grams = []
        for part, design, where in zip(
            self.layout.parts, self.data.designs, self.layout.slices, strict=True
        ):
            if part.parameter.name in names:
                places += range(where.start, where.stop)
                grams.append((design.columns * weights) @ design.columns.T)
        information = precision[np.ix_(places, places)]
        floor = _LEAST_INFORMATION * jax.scipy.linalg.block_diag(*grams)
        return jnp.isnan(jnp.linalg.cholesky(information - floor)).any()

    def total_log_likelihood(
        self, positions: Float[Array, "dimension draws"]
    ) -> Float[Array, " draws"]:
        if self.layout.family.tabulated:
            return lax.map(self.summed_log_likelihood, positions.T)
        coefficients = jax.vmap(lambda at: self.coding.decode(at)[0], 1, 1)(positions)

        def logs(response: Any, designs: tuple[Design, ...]) -> Array:
            return self._log_densities(response, self.layout.predictors(designs, coefficients))

        return sum_over_rows(logs, self.response, self.data, positions.shape[1])

    def expand_log_likelihood(self, position: Position) -> Expansion:
        if self.layout.family.tabulated:
            return super().expand_log_likelihood(position)
        # Differentiating by predictor costs the same however many coefficients there are.
        columns = [design.columns for design in self.data.designs]
        parts = [k for k, own in enumerate(columns) if len(own)]
        logs, first, weights = self.derivatives(self.predictors(position), parts)
        upper = {
            (j, k): -_cross(columns[j] * weights[j, k], columns[k]) for j, k in weights if j <= k
        }
        hessian = jnp.block(
            [[upper[j, k] if j <= k else upper[k, j].T for k in parts] for j in parts]
        )
        gradient = jnp.concatenate([columns[k] @ first[k] for k in parts])
        outer = Expansion(logs @ jnp.ones_like(logs), gradient, hessian)
        if self.coding.direct:
            return outer
        return expand_through(lambda at: self.coding.decode(at)[0], outer, position)

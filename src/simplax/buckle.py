"""Buckle's (1995) sampler for stable errors, which needs no stable density.

Each row has a latent angle, on the side of a dividing angle that the sign of its residual sets.
Without that restriction the likelihood could not see skewness. The angle is held as the logit of
its place on its side, less the value that is usual for its residual. So it follows when the
parameters move, and they mix about as fast as they would with the angles integrated out.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import runtime, special, stable, variates
from simplax.families.stable import Stable
from simplax.inference.dice import Dice, either
from simplax.inference.modes import Modes
from simplax.inference.rung import Job, block_length, report
from simplax.inference.thinning import Series, ThinnedChains
from simplax.model.regression import Regression
from simplax.programs import Program
from simplax.target import Position, Target, log_base_density

Rows = Float[Array, " rows"]
_MOST_THINNING = 512


class Walkers(NamedTuple):
    position: Float[Array, "*chains dimension"]
    latent: Float[Array, "*chains rows"]
    logs: Float[Array, "*chains rows"]
    """Each row's `log_joint` there, less the log of its scale."""


def log_joint(z: Rows, latent: Rows, alpha: Any, skewness: Any) -> Rows:
    """The density of a standard variate in Buckle's form, together with its latent number."""
    eta = skewness * jnp.minimum(alpha, 2 - alpha) * math.pi / 2
    # A negative residual is a positive one of the mirrored law.
    eta, log_z = jnp.where(z < 0, -eta, eta), special.log(jnp.abs(z) + 1e-300)
    side = math.pi / 2 + eta / alpha
    logit = latent + log_z + (alpha - 1) * special.softplus(log_z)
    near, far = side * special.expit(logit), side * special.expit(-logit)
    power, log_cos = alpha / (alpha - 1), special.log(jnp.sin(far))
    log_u = power * (log_z - special.log(jnp.sin(alpha * near)) + log_cos)
    log_u += special.log(jnp.sin(alpha * near + far)) - log_cos
    slope = special.log(jnp.abs(power) * side / math.pi) + special.logistic_log_density(logit)
    return slope + log_u - jnp.exp(log_u) - log_z


def _rows(target: Regression, position: Position, latent: Rows) -> Rows:
    family: Any = target.layout.family
    errors: Stable = getattr(family, "family", family)
    coordinates = target.layout.coordinates(target.predictors(position))
    location, scale, alpha, beta = errors.law(*family.plain(*coordinates))
    skewness, own_scale = stable.to_buckle(alpha, beta, scale)
    z = (target.response - location + stable.s1_shift(alpha, beta, scale)) / own_scale
    logs = log_joint(z, latent, alpha, skewness) - special.log(own_scale)
    return jnp.where(target.row_weights > 0, jnp.where(jnp.isnan(logs), -jnp.inf, logs), 0)


def _run(target: Regression, walkers: Walkers, axes: Array, thin: Array, stream: Array) -> Any:
    (chains, dimension), rows = walkers.position.shape, walkers.latent.shape[1]
    key = runtime.as_key(stream, stepwise=True)

    def sweep(walker: Walkers, uniforms: Array) -> Walkers:
        """A random walk of each latent number, and then one of all the parameters."""
        (position, latent, logs), dice = walker, Dice(uniforms)
        offer = latent + 1.5 * 0.1 ** dice.uniform() * dice.logistic(rows)
        after = _rows(target, position, offer)
        moves = dice.passes(after - logs) | (logs == -jnp.inf)
        latent, logs = either(moves, (offer, after), (latent, logs))
        step = 1.5 * 0.1 ** dice.uniform() * dice.logistic(dimension) / math.sqrt(dimension)
        moved = position + axes @ step
        after = _rows(target, moved, latent)
        base = jax.vmap(lambda at: log_base_density(target, at))(jnp.stack([moved, position]))
        moves = dice.passes((after - logs).sum() + base[0] - base[1])
        return either(moves, Walkers(moved, latent, after), Walkers(position, latent, logs))

    def step(number: Array, walkers: Walkers) -> Walkers:
        shape, own = (chains, 2 * rows + dimension + 3), jax.random.fold_in(key, number)
        uniforms = variates.open_uniform(lax.optimization_barrier(own), shape, float)
        return jax.vmap(sweep)(walkers, lax.optimization_barrier(uniforms))

    def draw(walkers: Walkers, number: Array) -> tuple[Walkers, Array]:
        walkers = lax.fori_loop(number * thin, (number + 1) * thin, step, walkers)
        return walkers, walkers.position

    walkers, path = lax.scan(draw, walkers, jnp.arange(block_length(chains)))
    return walkers, report(target, path.swapaxes(0, 1))[0], path.T


@partial(Program, fenced=True)
def _advance(targets: Target, active: Array, own: tuple) -> Any:
    return runtime.each(_run, active, targets, *own)


class _Chains(ThinnedChains):
    def __init__(self, job: Job) -> None:
        super().__init__(job, _MOST_THINNING)
        targets: Any = job.targets
        size, rows = targets.data.working.shape
        latent = np.zeros((size, job.chains, rows))
        first: Any = job.modes.homes(job.chains).position, latent, latent - np.inf
        self._walkers = Walkers(*first)
        self.thin *= 4
        self._warm_up()

    def _step(self, active: np.ndarray, adapt: bool) -> tuple[Series, Series]:
        own = self._walkers, self._job.modes.curvature.factor[:, 0], self.thin, self._streams()
        walkers, self._draws, self._path = _advance(self._job.targets, active, own)
        self._walkers = runtime.choose(active, walkers, self._walkers)
        return self._draws, self._path

    def positions(self) -> np.ndarray:
        return np.moveaxis(self._path, 1, -1)

    def latent(self) -> np.ndarray:
        return self._draws[:, :0]


@dataclass(frozen=True)
class Buckle:
    name: str = "buckle"
    patience: int = 40

    def suits(self, targets: Target, modes: Modes, reason: np.ndarray) -> np.ndarray | bool:
        return True

    def warm_up(self, job: Job) -> _Chains:
        return _Chains(job)

"""Coordinates without the funnel that few rows make.

With few rows the noise is uncertain, and the location's coefficients spread in proportion to it.
So each direction among them is measured in its own sd given the noise, as far as the likelihood
and not the prior decides that sd. This only changes variables.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from simplax import runtime, special
from simplax.inference.modes import Modes, curvature
from simplax.programs import Program
from simplax.target import (
    Expansion,
    Position,
    Scalar,
    Target,
    Wrapper,
    expand,
    expand_through,
    log_base_density,
)


class Stretched(Wrapper):
    anchor: Position
    axes: Float[Array, "funnel funnel"]
    inverse: Float[Array, "funnel funnel"]
    share: Float[Array, " funnel"]
    """Of each axis's precision at the anchor, the likelihood's."""

    def _moved(self, position: Position, power: int = 1) -> tuple[Position, Scalar]:
        """The inner position and the log-Jacobian, or with a power of -1 the way back."""
        size, inner = len(self.share), self.inner
        sharper = jnp.exp(
            2 * jnp.clip(inner.log_noise(self.anchor) - inner.log_noise(position), -30, 30)
        )
        logs = -power * special.log1p(self.share * (sharper - 1)) / 2
        apart = (self.inverse * (position - self.anchor)[:size]).sum(axis=1) * jnp.exp(logs)
        own = self.anchor[:size] + (self.axes * apart).sum(axis=1)
        return jnp.concatenate([own, position[size:]]), logs.sum()

    def log_likelihood(self, position: Position) -> Array:
        return self.inner.log_likelihood(self._moved(position)[0])

    def total_log_likelihood(self, positions: Array) -> Array:
        return self.inner.total_log_likelihood(jax.vmap(self._moved, 1, (1, 0))(positions)[0])

    def expand_log_likelihood(self, position: Position) -> Expansion:
        outer = self.inner.expand_log_likelihood(self._moved(position)[0])
        return expand_through(lambda at: self._moved(at)[0], outer, position)

    def information(self, position: Position) -> Array:
        slopes = jax.jacfwd(lambda at: self._moved(at)[0])(position)
        return slopes.T @ self.inner.information(self._moved(position)[0]) @ slopes

    def log_prior(self, position: Position) -> Scalar:
        return self.inner.log_prior(self._moved(position)[0])

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        at, log_slope = self._moved(position)
        values, inner_slope = self.inner.constrain(at)
        return values, inner_slope + log_slope

    def start(self, index: Int[Array, ""]) -> Position:
        return self._moved(self.inner.start(index), -1)[0]

    def start_count(self) -> Any:
        return self.inner.start_count()


@Program
def _prior_bends(targets: Target, active: Array, positions: Array) -> Array:
    return runtime.each(
        lambda own, at: -expand(partial(log_base_density, own), at).hessian,
        active,
        targets,
        positions,
    )


def stretch(targets: Target, active: np.ndarray, modes: Modes) -> Stretched:
    """A chunk of targets, each stretched about its first mode."""
    size, anchor = targets.funnel, modes.position[:, 0]
    whitener = modes.curvature.whitener[:, 0, :, :size]
    shape = curvature(whitener.mT @ whitener)
    prior = np.nan_to_num(
        _prior_bends(targets, active, anchor)[:, :size, :size], posinf=0, neginf=0
    )
    shares, turn = np.linalg.eigh(shape.factor.mT @ prior @ shape.factor)
    fields: Any = (
        anchor,
        shape.factor @ turn,
        turn.mT @ shape.whitener,
        np.clip(1 - shares, 0, 0.98),
    )
    return Stretched(targets, *fields)

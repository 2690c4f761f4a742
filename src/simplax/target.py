"""The protocol between models and engines. An engine knows nothing else about a model."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

Position = Float[Array, " dimension"]
Scalar = Float[Array, ""]


class Expansion(NamedTuple):
    """A function's value, gradient and Hessian at one position."""

    value: Scalar
    gradient: Position
    hessian: Float[Array, "dimension dimension"]


def expand(function: Callable[[Position], Scalar], position: Position) -> Expansion:
    """Differentiate a scalar function twice, tracing it once."""

    def gradient(at: Position) -> tuple[Position, tuple[Scalar, Position]]:
        value, slope = jax.value_and_grad(function)(at)
        return slope, (value, slope)

    hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(position)
    return Expansion(value, slope, hessian)


class Target(eqx.Module):
    """One data set under one model, as functions of a *position* in unconstrained space.

    Subclass it, declare the data as array fields, and write the methods for a single data set.
    Engines take a *batch*: one instance whose arrays all have a leading axis of replicates.
    Only static fields and shapes decide whether an engine compiles again.

    A position may hold latent blocks, such as group effects, after the global parameters.
    Whatever `constrain` leaves out is sampled, but not reported.
    """

    @abc.abstractmethod
    def log_likelihood(self, position: Position) -> Float[Array, " rows"]:
        """The log-likelihood of each row; zero for padding."""

    @abc.abstractmethod
    def log_prior(self, position: Position) -> Scalar:
        """The normalised log prior density of the constrained parameters."""

    @abc.abstractmethod
    def constrain(self, position: Position) -> tuple[Float[Array, " parameters"], Scalar]:
        """The reported parameters, and the log-Jacobian of the map to constrained space."""

    @abc.abstractmethod
    def start(self, index: Int[Array, ""]) -> Position:
        """Starting point number `index`. One that holds a NaN is skipped."""

    def start_count(self) -> Int[Array, ""] | int:
        """How many starts there are.

        A target that may have several modes needs a start near each. No diagnostic is sure to
        see a mode that was never visited.
        """
        return 1

    def simulate(self, key: PRNGKeyArray, position: Position) -> Any:
        """New responses, drawn from the model at a position."""
        raise NotImplementedError(f"{type(self).__name__} does not define simulate.")

    def position_of(self, values: Float[Array, " parameters"]) -> Position:
        """The inverse of `constrain`."""
        raise NotImplementedError(f"{type(self).__name__} does not define position_of.")

    def on_boundary(self, position: Position) -> Bool[Array, ""]:
        """Whether a position is, to rounding, at the edge of the parameter space."""
        return jnp.array(False)

    # The rest follows from the methods above. A target overrides it only to be faster.

    def total_log_likelihood(
        self, positions: Float[Array, "dimension draws"]
    ) -> Float[Array, " draws"]:
        """The log-likelihood of all rows, at each of many positions."""
        return jax.vmap(lambda position: self.log_likelihood(position).sum(), 1)(positions)

    def expand_log_likelihood(self, position: Position) -> Expansion:
        """The log-likelihood of all rows, with its first two derivatives."""
        return expand(lambda at: self.log_likelihood(at).sum(), position)


def log_base_density(target: Target, position: Position) -> Scalar:
    """The prior as a density of the position: all of the posterior but the likelihood."""
    return target.log_prior(position) + target.constrain(position)[1]


def log_density(target: Target, position: Position, posterior: bool = True) -> Scalar:
    """The unnormalised log posterior, or the log-likelihood alone; -inf where undefined."""
    value = target.log_likelihood(position).sum()
    if posterior:
        value += log_base_density(target, position)
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)

"""The protocol between models and engines. An engine knows nothing else about a model."""

import abc
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

Position = Float[Array, " dimension"]
Scalar = Float[Array, ""]
SINGULAR = 1e-13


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


def expand_through(
    inner: Callable[[Position], Position], outer: Expansion, position: Position
) -> Expansion:
    """The chain rule, for a function whose expansion at `inner(position)` is `outer`."""
    here = inner(position)

    def quadratic(at: Position) -> Scalar:
        step = inner(at) - here
        return outer.value + step @ (outer.gradient + outer.hessian @ step / 2)

    return expand(quadratic, position)


class Target(eqx.Module):
    """One data set under one model, as functions of a *position* in unconstrained space.

    Subclass it, declare the data as array fields, and write the methods for a single data set.
    Engines take a *batch*: one instance whose arrays all have a leading axis of replicates.
    Only static fields and shapes decide whether an engine compiles again.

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

    def on_boundary(self, position: Position, precision: Array) -> Bool[Array, ""]:
        """Whether a maximum with this information is, to rounding, at the parameters' edge."""
        return jnp.array(False)

    def settled(self, index: Int[Array, ""], peak: Any) -> Any:
        """What a sampler is to make of the `Peak` that start number `index` has led to."""
        return peak

    def straightened(self, position: Position) -> Float[Array, " parameters"]:
        """The reported parameters, each on a scale where its profile likelihood is regular."""
        return self.constrain(position)[0]

    @property
    def longest_step(self) -> np.ndarray | None:
        """For each coordinate, how far a climb may trust one step, if not all the way."""
        return None

    def flatness_error(self) -> Scalar:
        """An information is singular if, at a unit diagonal, it has an eigenvalue below this."""
        return jnp.array(SINGULAR)

    @property
    def symmetries(self) -> int:
        """How many linear maps of the position, such as relabellings, leave the model as it is."""
        return 1

    def canonical(self, position: Position) -> Position:
        """The one of a position's `symmetries` images that stands for all of them."""
        return position

    @property
    def kinked(self) -> bool:
        """Whether the log-likelihood has corners. If so, climbs use the next two methods."""
        return False

    def blurred(self, width: Any) -> "Target":
        """With its corners rounded over a `width` of about 1 or less; with None, as they are."""
        return self

    def information(self, position: Position) -> Float[Array, "dimension dimension"]:
        """What stands in for minus the Hessian, where corners leave that useless."""
        scores = jax.jacfwd(self.log_likelihood)(position)
        return scores.T @ scores

    @property
    def workspace(self) -> int:
        """The bytes that one replicate's fit needs, where its data's size does not show that."""
        return 0

    @property
    def funnel(self) -> int:
        """How many of the first coordinates spread with the noise, where that matters."""
        return 0

    def log_noise(self, position: Position) -> Scalar:
        """A function of the coordinates after the `funnel`."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_noise.")

    def cloned(self, clones: Any, capacity: int) -> "Target":
        """The target of `clones` copies of the data. Any number up to `capacity` compiles once."""
        return Cloned(self, clones)

    # The rest follows from the methods above. A target overrides it only to be faster.

    def summed_log_likelihood(self, position: Position) -> Scalar:
        return self.log_likelihood(position).sum()

    def total_log_likelihood(
        self, positions: Float[Array, "dimension draws"]
    ) -> Float[Array, " draws"]:
        """The log-likelihood of all rows, at each of many positions."""
        return jax.vmap(self.summed_log_likelihood, 1)(positions)

    def expand_log_likelihood(self, position: Position) -> Expansion:
        """The log-likelihood of all rows, with its first two derivatives."""
        return expand(self.summed_log_likelihood, position)


class LatentTarget(Target):
    """A target whose position ends in latent coordinates, each roughly standard normal.

    Given the global coordinates before them, they fall into independent clusters.
    `log_likelihood` has a term for each cluster, which includes the prior of its coordinates.
    Start 0 is the mode.
    """

    cluster: Int[Array, " latent"]
    cluster_count: int = eqx.field(static=True)

    @abc.abstractmethod
    def latent_values(self, position: Position) -> Float[Array, " values"]:
        """What the latent coordinates stand for. Their draws are kept, but not judged."""

    @abc.abstractmethod
    def from_integrated(self, position: Position) -> tuple[Position, Position]:
        """The global coordinates for a position of the integrated target, and their slopes."""


class IntegratedTarget(Target):
    """A target whose likelihood integrates latent variables out, perhaps approximately.

    ML maximises it. MCMC takes only its modes, and samples the exact `LatentTarget`.
    """

    @abc.abstractmethod
    def with_latent(self, anchor: Position) -> LatentTarget:
        """The exact target, with its coordinates tuned at a mode."""


class Wrapper(Target):
    """Another target, with some of its methods changed."""

    inner: Target

    def log_likelihood(self, position: Position) -> Array:
        return self.inner.log_likelihood(position)

    def log_prior(self, position: Position) -> Scalar:
        return self.inner.log_prior(position)

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        return self.inner.constrain(position)

    def start(self, index: Int[Array, ""]) -> Position:
        return self.inner.start(index)

    @property
    def kinked(self) -> bool:
        return self.inner.kinked

    @property
    def workspace(self) -> int:
        return self.inner.workspace

    @property
    def longest_step(self) -> np.ndarray | None:
        return self.inner.longest_step

    def blurred(self, width: Any) -> Target:
        return replace(self, inner=self.inner.blurred(width))

    def information(self, position: Position) -> Array:
        return self.inner.information(position)


class Cloned(Wrapper):
    """The target of several copies of the data."""

    clones: Int[Array, ""]

    def log_likelihood(self, position: Position) -> Array:
        return self.clones * self.inner.log_likelihood(position)

    def total_log_likelihood(self, positions: Array) -> Array:
        return self.clones * self.inner.total_log_likelihood(positions)

    def expand_log_likelihood(self, position: Position) -> Expansion:
        return Expansion(*(self.clones * own for own in self.inner.expand_log_likelihood(position)))

    def information(self, position: Position) -> Array:
        return self.clones * self.inner.information(position)

    def start_count(self) -> Int[Array, ""] | int:
        return self.inner.start_count()

    @property
    def symmetries(self) -> int:
        return self.inner.symmetries

    def canonical(self, position: Position) -> Position:
        return self.inner.canonical(position)


def log_base_density(target: Target, position: Position) -> Scalar:
    """The prior as a density of the position: all of the posterior but the likelihood."""
    return target.log_prior(position) + target.constrain(position)[1]


def log_density(target: Target, position: Position, posterior: bool = True) -> Scalar:
    """The unnormalised log posterior, or the log-likelihood alone; -inf where undefined."""
    value = target.summed_log_likelihood(position)
    if posterior:
        value += log_base_density(target, position)
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)

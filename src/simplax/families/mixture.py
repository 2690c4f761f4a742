"""Finite mixtures of any family."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from simplax import special, variates
from simplax.errors import ModelError, options_of, whole_number
from simplax.families.base import Composite, Family, Parameter
from simplax.families.links import REAL, UNIT

MAX_COMPONENTS = 50
WEIGHT = Parameter("weight", REAL, "log odds")
_FARTHEST_LOGIT = 1e300


class _Table(dict):
    """A dict that can be part of a program's structure."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def level_text(level: Any) -> str:
    """The same for 3, 3.0 and "3"."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _components(given: Any) -> int | tuple[int, ...]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(zip(range(MAX_COMPONENTS + 1), given if is_many else [given], strict=False))
    counts = tuple(whole_number("components", count, 1) for _, count in items)
    if max(counts, default=0) > MAX_COMPONENTS:
        raise ModelError(f"components is {given!r}, and the limit is {MAX_COMPONENTS}.")
    if is_many and (len(counts) < 2 or counts != tuple(range(counts[0], counts[-1] + 1))):
        raise ModelError(
            f"components is {given!r}. Give one number, or every number that k may be: "
            "range(1, 6), or in a study file [1, 2, 3, 4, 5]."
        )
    return counts if is_many else counts[0]


def _active(given: Any, most: int) -> _Table:
    pairs = list(given.items()) if isinstance(given, Mapping) else [given]
    match pairs:
        case [(str(column), Mapping() as counts)] if counts:
            levels = _Table(
                (level_text(level), whole_number(f"active.{column}.{level}", count, 1))
                for level, count in counts.items()
            )
        case _:
            raise ModelError(
                f"active is {given!r}. Give one column, and the number of components at each of "
                'its levels: {"time": {1: 2, 2: 3, 3: 3}}.'
            )
    if len(levels) < len(counts):
        raise ModelError(f"active lists a level of {column!r} twice. Keep one.")
    if max(levels.values()) != most:
        raise ModelError(
            f"The largest number in active is {max(levels.values())}, and components is {most}. "
            "They must be equal."
        )
    return _Table({column: levels})


@dataclass(frozen=True)
class Mixture(Composite):
    """Each row comes from one of several components, all of one `family`.

    Args:
        components: their number, or a range of numbers to make it unknown.
        shared: parameters ("phi") or coefficients ("mu.x") that all components have in common.
        order_by: a parameter or coefficient that rises with the component in every draw.
        active: for one column, how many of the first components each of its levels has.

    >>> [parameter.name for parameter in Mixture("simplex").parameters]
    ['mu[1]', 'mu[2]', 'sigma2[1]', 'sigma2[2]', 'weight[1]', 'weight[2]']
    """

    family: Any = "beta"
    components: Any = 2
    shared: Any = ()
    order_by: str | None = None
    active: Any = None

    name = "mixture"

    def __post_init__(self) -> None:
        from simplax.families import as_family

        family = as_family(self.family)
        if isinstance(family, Mixture):
            raise ModelError("A mixture of mixtures is a mixture. Raise components instead.")
        one = isinstance(self.shared, str) or not isinstance(self.shared, Iterable)
        # A value on a bound could have come from any component, so the masses are common to all.
        given = () if self.shared is None else [self.shared] if one else self.shared
        shared = {*map(str, given), *family.masses.values()}
        object.__setattr__(self, "family", family)
        object.__setattr__(self, "components", _components(self.components))
        object.__setattr__(self, "shared", tuple(sorted(shared)))
        if not isinstance(self.order_by, str | None):
            raise ModelError(f'order_by is {self.order_by!r}. Name one parameter, such as "mu".')
        if self.active is not None:
            if self.unknown:
                raise ModelError("active fixes the numbers of components. Give components one.")
            object.__setattr__(self, "active", _active(self.active, self.size))

    @property
    def unknown(self) -> bool:
        """Whether the number of components is to be inferred."""
        return isinstance(self.components, tuple)

    @property
    def size(self) -> int:
        """The most components."""
        return self.components[-1] if self.unknown else self.components

    @property
    def levels(self) -> dict[str, int]:
        """The number of components at each level of the `active` column."""
        return next(iter(self.active.values())) if self.active else {}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Each of the inner family's for every component, and then the weights, whose coordinates
        are their logs plus any constant."""
        return tuple(
            replace(each, name=each.name if each.name in self.shared else f"{each.name}[{j + 1}]")
            for each in (*self.family.parameters, Parameter("weight", UNIT, "probability"))
            for j in range(self.size)
        )

    @property
    def stated(self) -> tuple[Parameter, ...]:
        return *self.family.parameters, WEIGHT

    @property
    def component(self) -> Family:
        return self.family

    @property
    def masses(self) -> dict[int, str]:
        return self.family.masses

    @property
    def interior(self) -> "Mixture":
        return replace(self, family=self.family.interior)

    @property
    def coupled(self) -> tuple[str, ...]:
        return self.family.coupled

    def admits(self, *values: Any) -> Any:
        return self.family.admits(*values)

    def with_constants(self, names: Collection[str]) -> "Mixture":
        return replace(self, family=self.family.with_constants(names))

    def with_size(self, components: int) -> "Mixture":
        return replace(self, components=components)

    def encode(self, working: Array) -> Any:
        return self.family.encode(working)

    def _stacked(self, coordinates: tuple[Any, ...], *like: Any) -> tuple[list[Array], Array]:
        """The inner coordinates and the log weights, each with a first axis of components.

        Each keeps the axes along which it does not vary, so that a kernel can share its work.
        """
        rank = max(map(jnp.ndim, jax.tree.leaves((coordinates, like))))
        whole = [jnp.array(each, ndmin=rank) for each in coordinates]
        *inner, logs = (
            jnp.stack(jnp.broadcast_arrays(*whole[first : first + self.size]))
            for first in range(0, len(coordinates), self.size)
        )
        return inner, logs - special.log_sum_exp(logs)

    def _average(self, method: str, coordinates: tuple[Any, ...], *y: Any) -> Array:
        inner, logs = self._stacked(coordinates, y)
        return _weighted(logs, getattr(self.family, method)(*y, *inner))

    def joint_log_densities(self, y: Any, *coordinates: Any) -> Array:
        """The log of each component's weight times its density."""
        inner, logs = self._stacked(coordinates, y)
        return logs + self.family.log_density(y, *inner)

    def log_density(self, y: Any, *coordinates: Any) -> Array:
        return special.log_sum_exp(self.joint_log_densities(y, *coordinates))

    def cdf(self, y: Any, *coordinates: Any) -> Array:
        return jnp.minimum(self._average("cdf", coordinates, y), 1)

    def sf(self, y: Any, *coordinates: Any) -> Array:
        return jnp.minimum(self._average("sf", coordinates, y), 1)

    def mass(self, y: Any, *coordinates: Any) -> Array:
        return self._average("mass", coordinates, y)

    def mean(self, *coordinates: Any) -> Array:
        return self._average("mean", coordinates)

    def variance(self, *coordinates: Any) -> Array:
        inner, logs = self._stacked(coordinates)
        means = self.family.mean(*inner)
        return _weighted(logs, self.family.variance(*inner) + (means - _weighted(logs, means)) ** 2)

    def value(self, name: str, *coordinates: Any) -> Array:
        role, j = divmod([each.name for each in self.parameters].index(name), self.size)
        inner, logs = self._stacked(coordinates)
        if role == len(inner):
            return jnp.exp(logs[j])
        return self.family.value(self.family.parameters[role].name, *(each[j] for each in inner))

    def sample(self, key: PRNGKeyArray, *coordinates: Any) -> Array:
        inner, logs = self._stacked(tuple(jnp.broadcast_arrays(*coordinates)))
        for_component, for_response = jax.random.split(key)
        luck = variates.open_uniform(for_component, logs.shape[1:], logs.dtype)
        chosen = variates.category(logs, luck)[None]
        own = (jnp.take_along_axis(each, chosen, axis=0)[0] for each in inner)
        return self.family.sample(for_response, *own)

    def _guess_quantile(self, p: Array, inner: list[Array], logs: Array, own: Array) -> Array:
        """As if the components lay apart, in the order of their `own` p-quantiles."""
        weights, places = jnp.exp(logs), jnp.arange(self.size).reshape(-1, *[1] * (own.ndim - 1))
        before = sum(
            weights[j] * ((own[j] < own) | ((own[j] == own) & (j < places)))
            for j in range(self.size)
        )
        level = jnp.where(weights > 0, (p - before) / weights, -1)
        chosen = jnp.abs(level - 0.5).argmin(axis=0)[None]
        level, *law = (
            jnp.take_along_axis(jnp.broadcast_to(each, own.shape), chosen, axis=0)[0]
            for each in (level, *inner)
        )
        return self.family.icdf(jnp.clip(level, 1e-3 * p, 1 - 1e-3 * (1 - p)), *law)

    def icdf(self, p: Array, *coordinates: Any) -> Array:
        """Newton's steps, inside the bracket that the components' own quantiles make."""
        inner, logs = self._stacked(coordinates, p)
        own = jnp.clip(self.family.icdf(p, *inner), -_FARTHEST_LOGIT, _FARTHEST_LOGIT)
        own = jnp.where(jnp.exp(logs) > 0, own, own[0])
        tail, upper = jnp.minimum(p, 1 - p), jnp.asarray(p > 0.5)

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            count, x, low, high, stride, moving = state
            y, none = self.encode(x), partial(jnp.zeros_like, x)
            above = lax.cond(upper.any(), lambda: self.sf(y, *coordinates), none)
            below = lax.cond(upper.all(), none, lambda: self.cdf(y, *coordinates))
            excess = jnp.where(upper, tail - above, below - tail)
            slope = self.log_density(y, *coordinates)
            slope += special.logistic_log_density(x) if self.bounded else 0
            low, high = jnp.where(excess < 0, x, low), jnp.where(excess < 0, high, x)
            newton = x - excess * jnp.exp(-slope)
            # Steps that do not shrink give way to bisection.
            trusted = (low <= newton) & (newton <= high)
            trusted &= (count % 3 != 2) | (jnp.abs(newton - x) < stride / 2)
            middle = jnp.sinh((jnp.arcsinh(low) + jnp.arcsinh(high)) / 2)
            middle = jnp.where(count % 2, jnp.clip(middle, low, high), low / 2 + high / 2)
            moving &= (jnp.abs(excess) > 1e-12 * tail) & (high - low > 4e-16 * jnp.abs(x))
            following = jnp.where(moving, jnp.where(trusted, newton, middle), x)
            return count + 1, following, low, high, jnp.abs(following - x), moving

        low, high = own.min(axis=0), own.max(axis=0)
        start = jnp.fmin(jnp.fmax(self._guess_quantile(p, inner, logs, own), low), high)
        on_mass = {
            end: self.mass(self.encode(jnp.full_like(low, end)), *coordinates) >= share
            for end, share in ((-jnp.inf, p), (jnp.inf, 1 - p))
            if self.masses
        }
        for applies in on_mass.values():
            low, high = jnp.where(applies, start, low), jnp.where(applies, start, high)
        first: Any = jnp.array(0), start, low, high, high - low, jnp.ones(low.shape, bool)
        root = lax.while_loop(lambda state: state[5].any() & (state[0] < 300), step, first)[1]
        for end, applies in on_mass.items():
            root = jnp.where(applies, end, root)
        return jnp.where(jnp.abs(root) >= _FARTHEST_LOGIT, root * jnp.inf, root)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array, ...]:
        return self.family.guess_spread(working, mu, weights)

    def __str__(self) -> str:
        options = {name: value for name, value in options_of(self).items() if value}
        if self.unknown:
            options["components"] = f"{self.components[0]} to {self.size}"
        if self.shared:
            options["shared"] = " and ".join(self.shared)
        return f"mixture({', '.join(f'{name}={value}' for name, value in options.items())})"


def _weighted(log_weights: Array, values: Array) -> Array:
    """A component with no weight adds nothing, even if its value is infinite."""
    weights = jnp.exp(log_weights)
    return jnp.where(weights == 0, 0, weights * values).sum(axis=0)

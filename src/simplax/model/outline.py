"""Reading a NumPyro model: its sites, and its terms at one position."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import constrain_fn

from simplax import families, runtime
from simplax.distributions import bounded
from simplax.errors import ModelError
from simplax.target import Position, Scalar

Arrays = dict[str, Array]
Sites = dict[str, dict[str, Any]]
MAX_DIMENSION = 2000
_START_REACH = 8.0
"""A start from a vague prior is brought this near to zero, unless its support is the real line."""

# NumPyro keeps one stack of handlers for all threads.
_lock = threading.RLock()


class Site(NamedTuple):
    name: str
    shape: tuple[int, ...]
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def elements(self) -> list[str]:
        """The name of each, as in `b[0]`."""
        places = itertools.product(*map(range, self.shape))
        return [self.name + f"[{','.join(map(str, at))}]" * bool(at) for at in places]


def split(sites: tuple[Site, ...], flat: Any) -> dict[str, Any]:
    """A last axis that runs through the sites' elements, as an array for each site."""
    ends = itertools.accumulate(site.size for site in sites)
    return {
        site.name: flat[..., end - site.size : end].reshape((*flat.shape[:-1], *site.shape))
        for site, end in zip(sites, ends, strict=True)
    }


def joined(sites: tuple[Site, ...], arrays: Mapping[str, Any]) -> Array:
    return jnp.concatenate([jnp.ravel(arrays[site.name]).astype(float) for site in sites])


def trace(model: Callable[..., Any], data: Mapping[str, Any]) -> Sites:
    with _lock:
        return handlers.trace(model).get_trace(**data)


def _is_latent(site: Mapping[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _plain(law: Any) -> Any:
    """A distribution without the wrappers that only repeat it."""
    repeats = isinstance(law, dist.ExpandedDistribution | dist.Independent)
    return _plain(law.base_dist) if repeats else law


def starting_value(reach: Any, site: Mapping[str, Any], from_prior: bool = True) -> Array | None:
    """A value for a latent site: from its prior, or within `reach` of zero on the real line."""
    if not _is_latent(site) or site["value"] is not None:
        return None
    law, key, extra = site["fn"], site["kwargs"]["rng_key"], site["kwargs"]["sample_shape"]
    if law.support.is_discrete:
        raise ModelError(
            f"The site {site['name']!r} is discrete and not observed. If it is the response, give "
            "its data. If it is latent, sum it out, as MixtureSameFamily does."
        )
    transform = biject_to(law.support)
    free = reach * jax.random.uniform(key, transform.inverse_shape(law.shape(extra)), minval=-1)
    if from_prior and not isinstance(_plain(law), dist.ImproperUniform):
        free = transform.inv(law.sample(key, extra))
        if _plain(law).support is not dist.constraints.real:
            free = jnp.clip(free, -_START_REACH, _START_REACH)
    return transform(free)


def free_value(site: Mapping[str, Any]) -> Array:
    return biject_to(site["fn"].support).inv(site["value"])


def _site(site: Mapping[str, Any], shape: tuple[int, ...]) -> Site:
    """With the ends of its support, if they are the same at every position and for all elements."""
    support = _plain(site["fn"]).support if site["type"] == "sample" else None
    if support is dist.constraints.simplex:
        return Site(site["name"], shape, 0.0, 1.0)
    ends = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
    fixed = not any(isinstance(end, jax.core.Tracer) or np.unique(end).size > 1 for end in ends)
    return Site(site["name"], shape, *(float(np.max(end)) for end in ends if fixed))


@dataclass(frozen=True, eq=False)
class Outline:
    """What a model is, for data of one shape. Each new one compiles again."""

    model: partial
    """It has the arguments that are not arrays, and takes the arrays by name."""
    starts: int
    free: tuple[Site, ...]
    """The latent sites, on the real line."""
    reported: tuple[Site, ...]
    """The latent sites, and then the deterministic ones."""
    observed: tuple[Site, ...]
    """In the shapes of their log-likelihoods."""
    responses: dict[str, str]
    """The argument that each site observes, where it observes one just as it was given."""

    @classmethod
    @runtime.float64()
    def of(
        cls, model: Callable[..., Any], data: Mapping[str, np.ndarray], starts: int
    ) -> "Outline":
        found: list[Outline] = []

        def survey(arrays: Arrays) -> None:
            drawing = partial(starting_value, 0.0, from_prior=False)
            sites = trace(
                handlers.substitute(handlers.seed(model, 0), substitute_fn=drawing), arrays
            )
            found.append(cls._from_sites(model, starts, sites, arrays))

        jax.eval_shape(survey, dict(data))
        return found[0]

    @classmethod
    def _from_sites(cls, model: Any, starts: int, sites: Sites, data: Arrays) -> "Outline":
        for name in (name for name, site in sites.items() if site["type"] == "param"):
            raise ModelError(f"The site {name!r} is a numpyro.param. Sample it from a prior.")
        latent = list(filter(_is_latent, sites.values()))
        derived = [site for site in sites.values() if site["type"] == "deterministic"]
        observed = [site for site in sites.values() if site.get("is_observed")]
        observed = [site for site in observed if site["type"] == "sample"]
        if not latent or not observed:
            lacking = "observes nothing in these data" if latent else "has no parameters"
            raise ModelError(f"The model {lacking}. It was given {sorted(data)}.")
        free = tuple(Site(site["name"], jnp.shape(free_value(site))) for site in latent)
        if (size := sum(site.size for site in free)) > MAX_DIMENSION:
            raise ModelError(f"The model has {size:,} parameters. The limit is {MAX_DIMENSION:,}.")
        return cls(
            model,
            starts,
            free,
            tuple(_site(site, jnp.shape(site["value"])) for site in latent + derived),
            tuple(Site(site["name"], jnp.shape(_log_density(site))) for site in observed),
            {s["name"]: name for s in observed for name, own in data.items() if s["value"] is own},
        )

    @property
    def dimension(self) -> int:
        return sum(site.size for site in self.free)

    @cached_property
    def names(self) -> list[str]:
        return [name for site in self.reported for name in site.elements]

    @cached_property
    def evaluate(self) -> Callable[[Arrays, Position], "Terms"]:
        """It is traced once for each program, and XLA drops the terms that are not used."""
        return jax.jit(partial(_terms, self))


class Terms(NamedTuple):
    values: Float[Array, " parameters"]
    log_jacobian: Scalar
    log_prior: Scalar
    log_likelihood: Float[Array, " rows"]
    outside: Bool[Array, " observed"]
    """Whether each observed site has a value that its distribution does not allow."""


def _log_density(site: Mapping[str, Any]) -> Array:
    law, value, inner = site["fn"], site["value"], _plain(site["fn"])
    if type(inner) in (dist.Beta, dist.BetaProportion):
        # NumPyro's form is slow, and has a false mode at a huge precision.
        total = inner.concentration1 + inner.concentration0
        odds, shape = inner.concentration1 / inner.concentration0, jnp.shape(value)
        logs = bounded.log_density(families.Beta(), value, [jnp.log(odds), jnp.log(total)])
        logs = jnp.broadcast_to(logs, jnp.broadcast_shapes(shape, law.shape()))
        logs = logs.sum(axis=range(-law.event_dim, 0))
    else:
        logs = law.log_prob(value)
    return logs if site["scale"] is None else site["scale"] * logs


def _allowed(law: Any, value: Array) -> Any:
    """A mask is the model's own way to say which values count, and a factor has no value."""
    return isinstance(_plain(law), dist.MaskedDistribution | dist.Unit) or law.support(value)


def _terms(outline: Outline, data: Arrays, position: Position) -> Terms:
    free = split(outline.free, position)
    with _lock:
        values = constrain_fn(outline.model, (), data, free)
    sites = trace(handlers.substitute(outline.model, values), data)
    jacobians = (
        biject_to(sites[name]["fn"].support).log_abs_det_jacobian(own, values[name]).sum()
        for name, own in free.items()
    )
    logs, outside = {}, []
    for name, *_ in outline.observed:
        site = sites[name]
        allowed = _allowed(site["fn"], site["value"])
        logs[name] = jnp.where(allowed, _log_density(site), -jnp.inf)
        outside.append(~jnp.all(allowed))
    return Terms(
        joined(outline.reported, {name: site["value"] for name, site in sites.items()}),
        sum(jacobians, jnp.zeros(())),
        sum((_log_density(sites[name]).sum() for name in free), jnp.zeros(())),
        joined(outline.observed, logs),
        jnp.stack(outside),
    )

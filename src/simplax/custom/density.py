"""`DensityModel`."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import numpyro
from jaxtyping import Array, PRNGKeyArray
from numpyro.distributions import Distribution, ImproperUniform, constraints

from simplax.custom.arguments import Data
from simplax.custom.models import NumPyroModel
from simplax.errors import ModelError, whole_number
from simplax.formula.priors import as_distribution
from simplax.model.outline import Outline


class LogDensity(Protocol):
    def __call__(self, parameters: Mapping[str, Array], data: Data, /) -> Array:
        """One term for each row, or their sum."""


class Simulator(Protocol):
    def __call__(self, key: PRNGKeyArray, parameters: Mapping[str, Array], data: Data, /) -> Data:
        """New responses by name, drawn in JAX."""


class DensityModel(NumPyroModel):
    """A log-density in JAX: a function of a dict of parameters and a dict of data.

    Each of `parameters` is a prior (a NumPyro distribution, or its text), or else flat over a
    NumPyro constraint, over real numbers of a given shape, or over a pair of the two. ML drops
    the priors and maximises the function. `calibrate` also needs `simulate`.

    >>> import jax
    >>> def log_density(p, data):
    ...     return jax.scipy.stats.expon.logpdf(data["y"], scale=p["mean"])
    >>> model = DensityModel(log_density, {"mean": "InverseGamma(3, 2)"})
    >>> round(float(model.fit({"y": [1.0, 4.0]}, "ml").summary().loc["mean", "estimate"]), 6)
    2.5
    """

    def __init__(
        self,
        log_density: LogDensity,
        parameters: Mapping[str, Any],
        *,
        simulate: Simulator | None = None,
        starts: int = 8,
    ) -> None:
        if not callable(log_density) or not isinstance(parameters, Mapping):
            raise ModelError(
                "Give a function of the parameters and the data, and a dict of priors."
            )
        priors = {name: _prior(name, value) for name, value in parameters.items()}

        def model(**data: Any) -> None:
            drawn = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
            numpyro.factor("log_density", log_density(drawn, data))

        model.__name__ = getattr(log_density, "__name__", "function")
        super().__init__(model, starts=starts)
        self._simulate = simulate

    def _require_simulation(self, outline: Outline) -> None:
        if self._simulate is None:
            raise ModelError(
                "A log-density cannot draw data by itself. Give the DensityModel a function "
                "simulate(key, parameters, data)."
            )


def _prior(name: str, value: Any) -> Distribution:
    if isinstance(value, str | Distribution):
        what = f"the prior for {name!r}"
        return as_distribution(value, what) if isinstance(value, str) else value
    pieces = list(value) if isinstance(value, tuple | list) else [value]
    flat = pieces and isinstance(pieces[0], constraints.Constraint)
    support = pieces.pop(0) if flat else constraints.real
    sizes = np.ravel(np.array(pieces, object))
    return ImproperUniform(
        support, (), tuple(whole_number(f"The size of {name!r}", n, 1) for n in sizes)
    )

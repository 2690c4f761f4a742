"""Priors whose means and variances are those of many related fits' estimates."""

import math
from collections.abc import Callable, Mapping

import pandas as pd

from simplax.errors import DataError, ModelError, check_names

_LEAST_FITS = 3


def _lognormal(mean: float, variance: float) -> tuple[float, float]:
    square = math.log1p(variance / mean**2)
    return math.log(mean) - square / 2, math.sqrt(square)


def _inverse_gamma(mean: float, variance: float) -> tuple[float, float]:
    return 2 + mean**2 / variance, mean * (1 + mean**2 / variance)


_LAWS: dict[str, Callable[[float, float], tuple[float, float]]] = {
    "Normal": lambda mean, variance: (mean, math.sqrt(variance)),
    "LogNormal": _lognormal,
    "Gamma": lambda mean, variance: (mean**2 / variance, mean / variance),
    "InverseGamma": _inverse_gamma,
    "GammaPrecision": _inverse_gamma,
}


def match(estimates: pd.DataFrame, laws: Mapping[str, str]) -> dict[str, str]:
    """From a row for each fit and a column for each parameter."""
    if not isinstance(laws, Mapping) or not laws:
        raise ModelError(f'laws is {laws!r}. Give one for each parameter: {{"rate": "Gamma"}}.')
    check_names("parameter", laws, estimates.columns)
    check_names("law for an empirical prior", laws.values(), _LAWS)
    if len(estimates) < _LEAST_FITS:
        raise DataError(
            f"Only {len(estimates)} of the fits have the status ok, and a prior needs at least "
            f"{_LEAST_FITS}. Look at their reasons."
        )
    priors = {}
    for name, law in laws.items():
        values = estimates[name]
        if law != "Normal" and not (values > 0).all():
            raise DataError(f"Some estimates of {name} are not above 0, so {law} cannot fit them.")
        # That law makes the square of an sd inverse gamma.
        values = values**2 if law == "GammaPrecision" else values
        if not 0 < values.var() < math.inf:
            raise DataError(f"The estimates of {name} have no finite spread to give a prior.")
        priors[name] = "{}({:.8g}, {:.8g})".format(law, *_LAWS[law](values.mean(), values.var()))
    return priors

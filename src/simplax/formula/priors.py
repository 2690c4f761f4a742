"""Users' priors, as objects or as text such as "Gamma(2, 0.5)". The text is read, never run."""

import ast
import functools
import math
from typing import Any

import numpy as np
import numpyro.distributions as numpyro_distributions
from numpyro.distributions import LKJ, Dirichlet, Distribution, InverseWishart, LKJCholesky

from simplax import distributions, runtime
from simplax.errors import ModelError, unknown, whole_number
from simplax.formula.expressions import number_in, parse
from simplax.formula.limits import MAX_VARYING
from simplax.model.laws import Law, describe
from simplax.model.priors import Prior
from simplax.model.survey import support

# In text, Beta is NumPyro's, with its two shapes.
_NAMED: dict[str, Any] = {
    name: getattr(module, name)
    for module in (distributions, numpyro_distributions)
    for name in module.__all__
    if name[0].isupper()
}


class WholePrior:
    """A Dirichlet law for all the weights, or a discrete one for k."""

    def __init__(self, name: str, distribution: Distribution) -> None:
        self.name, self.distribution, self.text = name, distribution, describe(distribution)
        self.law = Law.of(distribution)
        if isinstance(distribution, Dirichlet):
            own = np.ravel(distribution.concentration)
            if name != "weight" or np.ptp(own) or not 0 < own[0] < math.inf:
                raise ModelError(
                    f'The prior for {name!r} is {self.text}. A Dirichlet law is for "weight", '
                    'with one positive concentration for all components, as in "Dirichlet(2)".'
                )
        elif name != "k" or distribution.shape() or not distribution.support.is_discrete:
            raise ModelError(
                f'The prior for {name!r} is {self.text}. "weight" takes a Dirichlet law, such as '
                '"Dirichlet(2)", and "k" a discrete one, such as "Poisson(3)".'
            )


class MatrixPrior:
    """An inverse Wishart law for a covariance matrix, or an LKJ law for a correlation matrix."""

    @runtime.float64()
    def __init__(self, name: str, distribution: Any) -> None:
        self.name, self.distribution, self.size = name, distribution, distribution.event_shape[0]
        self.concentration = np.asarray(distribution.concentration, float)
        self.scale: np.ndarray | None = None
        least = 0
        if isinstance(distribution, InverseWishart):
            self.scale, least = np.asarray(distribution.scale_matrix, float), self.size - 1
            self.text = f"InverseWishart({describe(self.concentration)}, {describe(self.scale)})"
        else:
            self.text = f"LKJ({self.size}, {describe(self.concentration)})"
        self.law = self.concentration, self.scale
        proper = self.scale is None or np.isfinite(self.scale).all()
        if distribution.batch_shape or not (proper and self.concentration > least):
            raise ModelError(
                f"The prior for {name!r} is {self.text}. It needs one concentration above {least}, "
                "and any scale must be positive definite."
            )


def as_prior(name: str, value: Any, mixture: bool = False) -> Prior | MatrixPrior | WholePrior:
    distribution = as_distribution(value, f"the prior for {name!r}")
    if isinstance(distribution, InverseWishart | LKJ | LKJCholesky):
        return MatrixPrior(name, distribution)
    if (mixture and name in ("weight", "k")) or isinstance(distribution, Dirichlet):
        return WholePrior(name, distribution)
    return Prior(name, distribution)


def as_distribution(value: Any, what: str) -> Distribution:
    """A distribution from itself or from its text. `what` names it in an error."""
    try:
        result = _read(value) if isinstance(value, str) else value
    except ModelError as error:
        raise ModelError(f"In {what}: {error}") from None
    if not isinstance(result, Distribution) or result.support is None:
        raise ModelError(
            f"{what[0].upper()}{what[1:]} is {value!r}. "
            'Give a NumPyro distribution, or text such as "Normal(0, 10)".'
        )
    with runtime.float64():
        lower, upper = support(result)
    if lower > upper or (lower == upper and not result.support.is_discrete):
        raise ModelError(
            f"In {what}, the ends are {lower:g} and {upper:g}. Put the lower one first."
        )
    return result


@functools.lru_cache(maxsize=256)
@runtime.float64()
def _read(text: str) -> Any:
    return _value(parse(text))


def _value(node: ast.expr) -> Any:
    if (constant := number_in(node)) is not None:
        return constant
    match node:
        case ast.List(elts=elements) if None not in map(number_in, elements):
            return np.array([number_in(element) for element in elements])
        case ast.List(elts=rows) if all(isinstance(row, ast.List) for row in rows):
            values = [_value(row) for row in rows]
            if len({row.shape for row in values}) == 1:
                return np.array(values)
        case ast.Call(func=ast.Name(id=name)) if all(keyword.arg for keyword in node.keywords):
            if name not in _NAMED:
                raise ModelError(unknown("distribution", name, sorted(_NAMED)))
            arguments = [_value(argument) for argument in node.args]
            options = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
            try:
                if name.startswith("LKJ") and arguments:
                    arguments[0] = whole_number("The dimension", int(arguments[0]), 2)
                    if arguments[0] > MAX_VARYING:
                        raise ValueError(f"its dimension is above the limit of {MAX_VARYING}")
                if name == "Dirichlet":
                    arguments = list(map(np.atleast_1d, arguments))
                return _NAMED[name](*arguments, **options)
            except (TypeError, ValueError, AssertionError, AttributeError, OverflowError) as error:
                raise ModelError(f"{ast.unparse(node)} is not valid: {error}") from None
    raise ModelError(
        f"{ast.unparse(node)[:80]!r} is not allowed. Write a distribution's name with numbers, "
        'lists of numbers or other distributions in brackets, such as "Normal(0, 10)".'
    )

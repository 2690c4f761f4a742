"""Distributions written as text, such as "Gamma(2, 0.5)". The text is read, never run."""

import ast
import functools
from typing import Any

import numpy as np
import numpyro.distributions as numpyro_distributions
from numpyro.distributions import Distribution

from simplax import distributions, runtime
from simplax.errors import ModelError, unknown, whole_number
from simplax.formula.expressions import number, parse
from simplax.formula.limits import MAX_VARYING
from simplax.model.survey import support

# In text, Beta is NumPyro's, with its two shapes.
_NAMED: dict[str, Any] = {
    name: getattr(module, name)
    for module in (distributions, numpyro_distributions)
    for name in module.__all__
    if name[0].isupper()
}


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
    if (constant := number(node)) is not None:
        return constant
    match node:
        case ast.List(elts=elements) if None not in map(number, elements):
            return np.array([number(element) for element in elements])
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

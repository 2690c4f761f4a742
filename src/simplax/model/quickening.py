"""Running a user's function with our log1p and gamma functions in the place of XLA's.

On a CPU ours are the faster, above all the gamma functions, which XLA does not vectorise.
The swap is made after any differentiation, so it changes no derivative rule.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Literal
from jaxtyping import Array

from simplax import runtime, special
from simplax.stable import angles

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}


def _reflected(x: Array) -> tuple[Array, Array, Array, Array]:
    """Whether x is negative; x or else 1 - x; and sin(pi x) / pi and cos(pi x), up to one sign."""
    rest = x - jnp.round(x)
    sine, cosine = angles.sinc(math.pi * rest), angles.cosine(math.pi * rest)
    return x < 0, jnp.where(x < 0, 1 - x, x), rest * sine, cosine


def log_gamma(x: Array) -> Array:
    negative, z, sine, _ = _reflected(x)
    high = z + special.SHIFT
    steps = special.rising_factorial(z, special.SHIFT, 1 / high)
    stirling = (z - 0.5) * special.log(high) - high + special.stirling_error(high)
    found = stirling - special.log(steps / jnp.where(negative, jnp.abs(sine), 1))
    found += special.LOG_2PI / 2
    return jnp.where(jnp.isinf(x), jnp.inf, jnp.where(negative, -found, found))


def digamma(x: Array) -> Array:
    negative, z, sine, cosine = _reflected(x)
    found = special.log(z) + special.digamma_remainder(z) / z
    return jnp.where(negative, found - cosine / sine, found)


def trigamma(x: Array) -> Array:
    negative, z, sine, _ = _reflected(x)
    value, slope = jax.jvp(special.digamma_remainder, (z,), (jnp.ones_like(z),))
    found = (1 + slope - value / z) / z
    return jnp.where(negative, 1 / sine**2 - found, found)


_SWAPS: dict[str, Callable[..., Array]] = {
    "log1p": special.log1p,
    "lgamma": log_gamma,
    "digamma": digamma,
}


def quickened(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, which is not to be differentiated."""
    if not runtime.on_cpu():
        return function(*arguments)
    code, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    results = _evaluate(code, jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _evaluate(code: ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
    body = code.jaxpr
    known = dict(zip([*body.constvars, *body.invars], [*code.consts, *arguments], strict=True))

    def read(name: Any) -> Any:
        return name.val if isinstance(name, Literal) else known[name]

    for step in body.eqns:
        inputs, primitive = list(map(read, step.invars)), step.primitive
        double = bool(step.invars) and getattr(step.invars[-1].aval, "dtype", None) == jnp.float64
        if primitive.name in _CALLS:
            found = _evaluate(step.params[_CALLS[primitive.name]], inputs)
        elif primitive.name in _SWAPS and double:
            found = [_SWAPS[primitive.name](jnp.asarray(inputs[0], float))]
        elif primitive.name == "polygamma" and double and _is_one(inputs[0]):
            found = [trigamma(jnp.asarray(inputs[1], float))]
        else:
            found = primitive.bind(*inputs, **primitive.get_bind_params(step.params))
            found = found if primitive.multiple_results else [found]
        known.update(zip(step.outvars, found, strict=True))
    return list(map(read, body.outvars))


def _is_one(order: Any) -> bool:
    return not isinstance(order, jax.core.Tracer) and jnp.ndim(order) == 0 and float(order) == 1

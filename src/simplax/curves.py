"""Growth curves, for `sx.Model(..., curve=...)`."""

import abc
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import runtime, special
from simplax.errors import ModelError, check_names, from_table, number, to_table
from simplax.families.base import Parameter
from simplax.families.links import POSITIVE, REAL

__all__ = ["Custom", "Gompertz", "Logistic", "Richards"]

Candidates = Float[Array, "candidates parameters"]
PAPER = ("curve.alpha", "curve.beta", "curve.gamma")
"""The garlic paper's parameters: the asymptote, exp(rate x inflection), and the rate."""
_CUSTOM_CANDIDATES = 1024


@dataclass(frozen=True)
class Curve(abc.ABC):
    """Its methods take each parameter as its coordinate, and `x` as one array for each column."""

    name: ClassVar[str]
    starts: ClassVar[int] = 1
    """How many of the best candidates to start from."""

    @property
    @abc.abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @property
    @abc.abstractmethod
    def parameters(self) -> tuple[Parameter, ...]: ...

    @property
    def table(self) -> dict[str, Any]:
        """All that a file can hold of it."""
        return {key: value for key, value in to_table(self).items() if key != "function"}

    @abc.abstractmethod
    def mean(self, x: Sequence[Array], *coordinates: Any) -> Array: ...

    @abc.abstractmethod
    def candidates(self, x: Sequence[Array], y: Array, weights: Array) -> Candidates:
        """Rough coordinates, of which some are near the best."""

    @abc.abstractmethod
    def default_priors(
        self, x: Sequence[Array], y: Array, weights: Array, best: Array
    ) -> tuple[Array, Array]:
        """The mean and the sd of each coordinate, given the `best` guess."""


@dataclass(frozen=True)
class Sigmoid(Curve):
    """It rises from 0 to its `asymptote`, fastest at its `inflection`."""

    x: str

    def __post_init__(self) -> None:
        if not isinstance(self.x, str):
            raise ModelError(f'The curve has x={self.x!r}. Name one column, such as "day".')

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.x,)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("asymptote", POSITIVE, "asymptote"),
            Parameter("rate", POSITIVE, "rate"),
            Parameter("inflection", REAL, "inflection"),
        )

    @abc.abstractmethod
    def share(self, age: Array, *shapes: Any) -> Array:
        """Of the asymptote, where `age` is the rate times the distance past the inflection."""

    def mean(
        self, x: Sequence[Array], asymptote: Array, rate: Array, inflection: Array, *shapes: Array
    ) -> Array:
        return jnp.exp(asymptote) * self.share(jnp.exp(rate) * (x[0] - inflection), *shapes)

    def paper(self, coordinates: Any, xp: Any = jnp) -> Any:
        """The logs of the `PAPER` parameters, from coordinates along the first axis."""
        asymptote, rate, inflection, *shapes = coordinates[: len(self.parameters)]
        return xp.stack([asymptote, xp.exp(rate) * inflection + sum(shapes), rate])

    def candidates(self, x: Sequence[Array], y: Array, weights: Array) -> Candidates:
        low, span = x[0].min(), jnp.ptp(x[0])
        axes = np.linspace(0, 4.2, 8), np.linspace(-0.2, 1.5, 18), [-1.2, 0.0, 1.2]
        points = list(itertools.product(*axes[: len(self.parameters) - 1]))
        rate, place, *shapes = np.transpose(points)
        grid = jnp.column_stack([rate - special.log(span), low + span * place, *shapes])

        def with_asymptotes(rest: Array) -> Array:
            """By least squares, and by least absolute errors."""
            unit = self.mean(x, jnp.zeros(()), *rest)
            found = [(weights @ (unit * y)) / (weights @ unit**2)]
            for _ in range(4):
                heft = weights / (jnp.abs(y - found[-1] * unit) + 1e-3 * (weights @ jnp.abs(y)))
                found.append((heft @ (unit * y)) / (heft @ unit**2))
            return jnp.stack([jnp.append(special.log(found[k]), rest) for k in (0, -1)])

        found = lax.map(with_asymptotes, grid, batch_size=max(1, 2**14 // y.size))
        return found.reshape(-1, len(self.parameters))

    def default_priors(
        self, x: Sequence[Array], y: Array, weights: Array, best: Array
    ) -> tuple[Array, Array]:
        span = jnp.ptp(x[0])
        highest = self.mean([x[0].max()], *best)
        means = [special.log(highest), special.log(6 / span), x[0].min() + span / 2, 0.0]
        sds = [1.5, 1.25, span, 1.0]
        return jnp.array(means[: len(best)]), jnp.array(sds[: len(best)])

    def __str__(self) -> str:
        return f"{self.name} curve in {self.x}"


@dataclass(frozen=True)
class Logistic(Sigmoid):
    """asymptote / (1 + exp(-rate (x - inflection))), or alpha / (1 + beta exp(-gamma x))."""

    name = "logistic"

    def share(self, age: Array) -> Array:
        return special.expit(age)


@dataclass(frozen=True)
class Gompertz(Sigmoid):
    """asymptote exp(-exp(-rate (x - inflection))), or alpha exp(-beta exp(-gamma x))."""

    name = "gompertz"

    def share(self, age: Array) -> Array:
        # The cut keeps slopes finite where the curve is 0 to rounding.
        return jnp.exp(-jnp.exp(-jnp.maximum(age, -10)))


@dataclass(frozen=True)
class Richards(Sigmoid):
    """asymptote (1 + shape exp(-rate (x - inflection)))^(-1 / shape).

    That is alpha (1 + beta exp(-gamma x))^(-1 / shape). A shape of 1 is logistic, and one near 0 is
    Gompertz.
    """

    name = "richards"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *super().parameters, Parameter("shape", POSITIVE, "shape")

    def share(self, age: Array, shape: Array) -> Array:
        return jnp.exp(-special.softplus(shape - age) * jnp.exp(-shape))


@dataclass(frozen=True)
class Custom(Curve):
    """Any elementwise JAX function: of the columns `x`, and then of its parameters.

    Args:
        positive: the parameters that must be above 0. They are sampled as logs.
        start: rough values for any of the parameters. The others are searched for.

    >>> curve = Custom(lambda dose, top, half: top * dose / (half + dose), "dose", positive="half")
    >>> [parameter.name for parameter in curve.parameters]
    ['top', 'half']
    """

    function: Callable[..., Any]
    x: Any
    positive: Any = ()
    start: Any = None

    name = "custom"
    starts = 6

    def __post_init__(self) -> None:
        for option in ("x", "positive"):
            given = getattr(self, option)
            object.__setattr__(self, option, (given,) if isinstance(given, str) else tuple(given))
        if not callable(self.function):
            raise ModelError(
                "A custom curve needs its Python function, which no file holds. Pass the curve "
                "itself, as in sx.load(path, curve=curve)."
            )
        names = [each.name for each in self.parameters]
        if not names or not self.x:
            raise ModelError(
                "A curve's function takes its columns and then its parameters, as in "
                "lambda day, top, rate: top * (1 - jnp.exp(-rate * day))."
            )
        start = dict(self.start or {})
        check_names("parameter of the curve", [*self.positive, *start], names)
        start = {name: number(f"start.{name}", value) for name, value in start.items()}
        if low := [name for name in self.positive if start.get(name, 1) <= 0]:
            raise ModelError(f"{low[0]} is positive, so its start must be above 0.")
        object.__setattr__(self, "start", tuple(start.items()))
        self._require_jax(len(self.x) + len(names))

    @runtime.float64()
    def _require_jax(self, count: int) -> None:
        arguments = [jax.ShapeDtypeStruct((3, 2), float)] * count
        try:
            shape = jax.eval_shape(self.function, *arguments).shape
        except (TypeError, AttributeError, jax.errors.JAXTypeError) as error:
            raise ModelError(
                "The curve's function must be written in jax.numpy, with jnp.where for any if: "
                + str(error).partition("\n")[0]
            ) from None
        if shape != (3, 2):
            raise ModelError("The curve's function must give one number for each element.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.x

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        names = list(inspect.signature(self.function).parameters)[len(self.x) :]
        return tuple(Parameter(n, POSITIVE if n in self.positive else REAL, n) for n in names)

    def mean(self, x: Sequence[Array], *coordinates: Any) -> Array:
        pairs = zip(self.parameters, coordinates, strict=True)
        return self.function(*x, *(each.scale.link.inverse(at) for each, at in pairs))

    def candidates(self, x: Sequence[Array], y: Array, weights: Array) -> Candidates:
        """Each parameter takes, at random, the size of a number, the response, x or a ratio."""
        rng, shape = np.random.default_rng(0), (_CUSTOM_CANDIDATES, len(self.parameters))
        height, span = jnp.abs(y).max(), jnp.ptp(x[0])
        sizes = jnp.array([1, height, weights @ jnp.abs(x[0]), span, 2 / span, height / span])
        values = sizes[rng.integers(len(sizes), size=shape)] * np.exp(rng.normal(0, 0.8, shape))
        signs, start = rng.choice([1, -1], shape, p=[0.75, 0.25]), dict(self.start)
        columns = []
        for each, own, sign in zip(self.parameters, values.T, signs.T, strict=True):
            if each.name in start:
                own = jnp.full_like(own, start[each.name])
            elif each.scale == REAL:
                own = own * sign
            columns.append(each.scale.link.forward(own))
        return jnp.stack(columns, axis=1)

    def default_priors(
        self, x: Sequence[Array], y: Array, weights: Array, best: Array
    ) -> tuple[Array, Array]:
        """Wide enough to double a parameter, and to move the curve by the response's sd."""
        slopes = jax.jacfwd(lambda at: self.mean(x, *at))(best)
        reach = jnp.sqrt(weights @ (y - weights @ y) ** 2 / (weights @ slopes**2))
        positive = np.array([each.scale == POSITIVE for each in self.parameters])
        return best, 2.5 * jnp.where(positive, 1, jnp.maximum(jnp.abs(best), reach))

    def __str__(self) -> str:
        return f"curve {getattr(self.function, '__name__', 'custom')} in {', '.join(self.x)}"


CURVES = {curve.name: curve for curve in (Logistic, Gompertz, Richards, Custom)}


def as_curve(curve: Curve | Mapping[str, Any]) -> Curve:
    """A curve from itself, or from a table of its name and options."""
    if isinstance(curve, Curve):
        return curve
    if not isinstance(curve, Mapping) or "x" not in curve:
        raise ModelError(
            f'curve is {curve!r}. Give one with its column: sx.curves.Gompertz("day"), or in a '
            'study file { name = "gompertz", x = "day" }.'
        )
    if curve.get("name") == "custom":
        # No file holds the function, and `Custom` says what to do about that.
        curve = {"function": None, **curve}
    return from_table("curve", curve, CURVES)

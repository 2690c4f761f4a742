"""Functions of the response's law, such as its mean, at any number of linear predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from simplax import runtime, special
from simplax.errors import ModelError, check_names, number, probability
from simplax.families import Mixture
from simplax.families.links import POSITIVE, REAL, UNIT, Scale
from simplax.formula.specification import Specification
from simplax.model.layout import Layout
from simplax.programs import Program

_TILE = 128, 256
"""Compiled code sees only arrays of this shape, so it serves inputs of any size."""
_SIZE = _TILE[0] * _TILE[1]


def _shapeless(layout: Layout) -> Layout:
    """All layouts of one family and links share their programs."""
    parts = (replace(part, size=1, intercept=True, constant=False) for part in layout.parts)
    return replace(layout, parts=tuple(parts), terms=())


@Program
def _kernel(predictors: list[Array], argument: Array, layout: Layout, kind: str | int) -> Array:
    family, at = layout.family, layout.coordinates(predictors)
    match kind:
        case int(component):
            assert isinstance(family, Mixture)
            return family.joint_log_densities(family.encode(argument), *at)[component]
        case "density":
            return jnp.exp(family.log_density(family.encode(argument), *at))
        case "mean" | "variance":
            return getattr(family, kind)(*at)
        case "log_density" | "cdf" | "sf" | "mass":
            return getattr(family, kind)(family.encode(argument), *at)
        case "icdf" | "quantile":
            working = family.icdf(argument, *at)
            return special.expit(working) if family.bounded and kind == "quantile" else working
        case "standardized":
            return (argument - family.mean(*at)) / jnp.sqrt(family.variance(*at))
        case "inverse_sd":
            return 1 / jnp.sqrt(family.variance(*at))
        case "sample":
            return family.sample(runtime.as_key(argument), *at)
    return family.value(kind, *at)


def _size(layout: Layout, kind: str | int) -> int:
    """Where each element is an integral, a tile's padding would cost seconds."""
    costly = layout.family.component.tabulated and kind in ("cdf", "sf", "icdf", "quantile")
    return _TILE[0] * 2 if costly else _SIZE


def _tiles(array: np.ndarray, size: int) -> list[np.ndarray]:
    flat = array.reshape(-1)
    pieces = [flat[first : first + size] for first in range(0, flat.size, size)]
    if (short := size - pieces[-1].size) > 0:
        pieces[-1] = np.append(pieces[-1], np.full(short, flat[-1]))
    return [piece.reshape(_TILE[0], -1) for piece in pieces]


def _run(layout: Layout, kind: str | int, predictors: np.ndarray, arguments: list) -> np.ndarray:
    size = _size(layout, kind)
    layout, result = _shapeless(layout), np.empty(len(arguments) * size)
    tiles = list(zip(*(_tiles(part, size) for part in predictors), strict=True))

    def one(place: int) -> None:
        found = _kernel(list(tiles[place]), arguments[place], layout=layout, kind=kind)
        result[place * size : (place + 1) * size] = found.reshape(-1)

    list(runtime.parallel(one, list(range(len(arguments)))))
    return result[: predictors[0].size].reshape(predictors.shape[1:])


def evaluate(
    layout: Layout, kind: str, predictors: Float[np.ndarray, "parts *shape"], argument: Any = 0.0
) -> Float[np.ndarray, "*shape"]:
    """A method of the family or one of its parameters. `argument` is a working response or p."""
    argument = np.broadcast_to(np.asarray(argument, float), predictors.shape[1:])
    return _run(layout, kind, predictors, _tiles(argument, _size(layout, kind)))


def log_densities(
    layout: Layout,
    predictors: Float[np.ndarray, "parts rows draws"],
    working: np.ndarray,
    component: int | None = None,
) -> Float[np.ndarray, "rows draws"]:
    """`evaluate` for the log-density, with each response encoded once for many draws.

    A `component` of a mixture has only its own term.
    """
    draws, kind = predictors.shape[-1], "log_density" if component is None else component
    if draws == 1:
        return _run(layout, kind, predictors, _tiles(working, _SIZE))
    if short := -draws % _TILE[1]:
        predictors = np.pad(predictors, ((0, 0), (0, 0), (0, short)), mode="edge")
    responses = _tiles(working.repeat((draws + short) // _TILE[1]), _TILE[0])
    return _run(layout, kind, predictors, responses)[:, :draws]


def sample(
    layout: Layout, predictors: Float[np.ndarray, "parts *shape"], stream: runtime.Streams
) -> Float[np.ndarray, "*shape"]:
    """One response for each set of predictors, on the working scale."""
    streams = stream + np.arange(-(-predictors[0].size // _SIZE), dtype=np.uint64)
    return _run(layout, "sample", predictors, list(streams))


@dataclass(frozen=True)
class Quantity:
    """Something to report for each row. On the response's scale it is `shift + unit * value`."""

    kind: str
    scale: Scale
    label: str
    argument: Any = 0.0
    shift: float = 0.0
    unit: float = 1.0

    @classmethod
    def named(
        cls,
        specification: Specification,
        what: str,
        p: float | None = None,
        threshold: float | None = None,
        others: Sequence[str] = (),
    ) -> "Quantity":
        """`others` are further names that the caller takes, for the message."""
        family, name = specification.family, specification.response.text
        scales = {parameter.name: parameter.scale for parameter in family.quantities}
        if isinstance(family, Mixture) and family.unknown:
            scales = {own: scale for own, scale in scales.items() if own in family.shared}
        kinds = ["mean", "median", "quantile", "exceedance", "variance", *scales, *others]
        check_names("quantity", [what], kinds)
        for option, value, owner in (("p", p, "quantile"), ("threshold", threshold, "exceedance")):
            if (value is None) == (what == owner):
                raise ModelError(f'what="{owner}" and {option}= go together. Give both or neither.')
        (low, high), width = specification.bounds, specification.width
        scale = UNIT if family.bounded else POSITIVE if family.positive else REAL
        match what:
            case "mean":
                return cls(what, scale, f"Mean of {name}", 0.0, low, width)
            case "median":
                return cls("quantile", scale, f"Median of {name}", 0.5, low, width)
            case "quantile":
                return cls(what, scale, f"{p} quantile of {name}", probability("p", p), low, width)
            case "variance":
                return cls(what, POSITIVE, f"Variance of {name}", unit=width**2)
            case "exceedance":
                limit = number("threshold", threshold)
                if family.bounded and not (low < limit < high or (limit == low and family.masses)):
                    raise ModelError(f"threshold is {limit:g}, not between {low:g} and {high:g}.")
                working = specification.working_of(np.float64(limit))
                return cls("sf", UNIT, f"P({name} > {limit:g})", working)
        return cls(what, scales[what], what)

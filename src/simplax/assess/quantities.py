"""Functions of the response's law, such as its mean, at any number of linear predictors."""

import itertools
import math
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

_TILE, _SHARED_TILE, _SMALL_TILE = (128, 256), (64, 128), (128, 2)
"""Compiled code sees only arrays of these shapes, so it serves inputs of any size. In a line of
the second, all elements share their shapes. The third is for where each is an integral."""
_INVERSES = ("icdf", "quantile")
_SHARING = ("cdf", "sf", "density", "log_density", *_INVERSES)
Shape = tuple[int, int]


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


def _tiles(array: np.ndarray, shape: Shape) -> list[np.ndarray]:
    flat, size = array.reshape(-1), math.prod(shape)
    pieces = [flat[first : first + size] for first in range(0, flat.size, size)]
    if (short := size - pieces[-1].size) > 0:
        pieces[-1] = np.append(pieces[-1], np.full(short, flat[-1]))
    return [piece.reshape(shape) for piece in pieces]


def _run(layout: Layout, kind: str | int, parts: list[list], arguments: list, shape: Shape) -> Any:
    """The kernel on each part's tiles and the argument's, as one array of lines."""
    layout, result = _shapeless(layout), np.empty((len(arguments), *shape))

    def one(place: int) -> None:
        own = [tiles[place] for tiles in parts]
        result[place] = _kernel(own, arguments[place], layout=layout, kind=kind)

    list(runtime.parallel(one, list(range(len(arguments)))))
    return result.reshape(-1, shape[1])


def _flat(
    layout: Layout, kind: str | int, predictors: np.ndarray, arguments: list, shape: Shape = _TILE
) -> np.ndarray:
    found = _run(layout, kind, [_tiles(part, shape) for part in predictors], arguments, shape)
    return found.reshape(-1)[: predictors[0].size].reshape(predictors.shape[1:])


def _by_lines(
    layout: Layout, kind: str | int, inputs: list[np.ndarray], fixed: list[int], axis: int
) -> np.ndarray:
    """For the predictors and then the argument, of which the `fixed` do not vary along `axis`."""
    inputs, (height, width) = [np.moveaxis(each, axis, -1) for each in inputs], _SHARED_TILE
    *others, length = inputs[0].shape
    lines = -(-length // width)

    def tiled(place: int, array: np.ndarray) -> list[np.ndarray]:
        if place in fixed:
            return _tiles(array[..., :1].repeat(lines, axis=-1), (height, 1))
        padding = [(0, 0)] * len(others) + [(0, -length % width)]
        return _tiles(np.pad(array, padding, mode="edge"), _SHARED_TILE)

    *parts, arguments = itertools.starmap(tiled, enumerate(inputs))
    found = _run(layout, kind, parts, arguments, _SHARED_TILE)[: math.prod(others) * lines]
    return np.moveaxis(found.reshape(*others, -1)[..., :length], -1, axis)


def _shared_axis(layout: Layout, fixed: list[np.ndarray]) -> int | None:
    """The longest axis along which none of these vary, if it is worth a line's padding."""
    shape, least = fixed[0].shape, 4 if layout.family.tabulated else _SHARED_TILE[1] // 2
    for axis in np.argsort(shape)[::-1]:
        if shape[axis] >= least and all((each == each.take([0], axis)).all() for each in fixed):
            return int(axis)
    return None


def evaluate(
    layout: Layout,
    kind: str | int,
    predictors: Float[np.ndarray, "parts *shape"],
    argument: Any = 0.0,
) -> Float[np.ndarray, "*shape"]:
    """A method of the family or one of its parameters. `argument` is a working response or p.

    A number as the `kind` gives that component's term of a mixture's log-density.
    """
    argument = np.broadcast_to(np.asarray(argument, float), predictors.shape[1:])
    if layout.shapes and (kind in _SHARING or isinstance(kind, int)):
        inputs = [*predictors, argument]
        fixed = layout.shapes + [len(predictors)] * (kind in _INVERSES)
        if (axis := _shared_axis(layout, [inputs[place] for place in fixed])) is not None:
            return _by_lines(layout, kind, inputs, fixed, axis)
    integrals = layout.family.tabulated and kind in ("cdf", "sf", *_INVERSES)
    shape = _SMALL_TILE if integrals else _TILE
    return _flat(layout, kind, predictors, _tiles(argument, shape), shape)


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
    if draws == 1 or layout.family.tabulated:
        return evaluate(layout, kind, predictors, working[:, None])
    if short := -draws % _TILE[1]:
        predictors = np.pad(predictors, ((0, 0), (0, 0), (0, short)), mode="edge")
    responses = _tiles(working.repeat((draws + short) // _TILE[1]), (_TILE[0], 1))
    return _flat(layout, kind, predictors, responses)[:, :draws]


def sample(
    layout: Layout, predictors: Float[np.ndarray, "parts *shape"], stream: runtime.Streams
) -> Float[np.ndarray, "*shape"]:
    """One response for each set of predictors, on the working scale."""
    streams = stream + np.arange(-(-predictors[0].size // math.prod(_TILE)), dtype=np.uint64)
    return _flat(layout, "sample", predictors, list(streams))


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

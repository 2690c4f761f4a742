"""Draws as the trees of arrays that ArviZ reads."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float
from xarray.core import indexing

from simplax.assess import criteria, simulation
from simplax.assess.derived import extended
from simplax.assess.fitted import Fitted, check_size
from simplax.assess.grouped import Grouped
from simplax.assess.propagation import row_blocks
from simplax.formula import checks, groupings
from simplax.formula.coder import Coder
from simplax.mixture.layout import MixtureLayout

Draws = Float[np.ndarray, "parameters chains draws"]
_SAMPLE = ("chain", "draw")


def _sample_coordinates(chains: int, draws: int) -> dict[str, Any]:
    return {"chain": np.arange(chains), "draw": np.arange(draws)}


Variables = dict[str, tuple[Any, dict[str, list[Any]]]]
"""For each variable, its places among the parameters, and the labels along each of their axes."""


def _mixture_variables(coder: Coder, layout: MixtureLayout) -> Variables:
    found: Variables = {}
    components = {"component": list(range(1, layout.size + 1))}
    for (name, terms), where in zip(coder.terms.items(), layout.stated.slices, strict=True):
        places, shared = layout.places[:, where], layout.shared[where]
        if name == "weight" and (terms or layout.size == 1):
            own = np.sort(places[places >= 0])
            found[name] = own, {"weight_term": [coder.names[at].removeprefix(name) for at in own]}
            continue
        common = name if shared.all() else f"{name}_shared"
        for label, own, axes, mask in (
            (name, places, components, ~shared),
            (common, places[0], {}, shared),
        ):
            if terms and mask.any():
                found[label] = (
                    own[..., mask],
                    axes | {f"{label}_term": np.array(terms)[mask].tolist()},
                )
            elif mask.any():
                found[label] = own[..., 0], axes
    return {name: own for name, own in found.items() if own[0].size}


def _variables(coder: Coder) -> Variables:
    if coder.jumps:
        return {name: (place, {}) for place, name in enumerate(coder.names)}
    if coder.components:
        found = _mixture_variables(coder, coder.components.layout)
    else:
        found = {
            name: (np.r_[where], {f"{name}_term": terms}) if terms else (where.start, {})
            for (name, terms), where in zip(coder.terms.items(), coder.layout.slices, strict=False)
        }
    for place in range(len(coder.layout.owners), coder.layout.dimension):
        kind, _, term = coder.names[place][:-1].partition("(")
        name = kind.replace(".", "_")
        places, axes = found.setdefault(name, ([], {f"{name}_term": []}))
        places.append(place)
        axes[f"{name}_term"].append(term)
    return found


def parameters(coder: Coder, draws: Draws) -> xr.Dataset:
    """`mu`, `phi`, `mu_sd` and so on, along `component`, `mu_term` and the like."""
    values = np.moveaxis(draws, 0, -1)
    variables = {
        name: xr.DataArray(values.take(places, axis=-1), axes, (*_SAMPLE, *axes))
        for name, (places, axes) in _variables(coder).items()
    }
    extra = zip(coder.reported[len(draws) :], extended(coder, draws)[len(draws) :], strict=True)
    variables |= {name.replace(".", "_"): xr.DataArray(own, dims=_SAMPLE) for name, own in extra}
    return xr.Dataset(variables, _sample_coordinates(*draws.shape[1:]))


def draws_of(coder: Coder, dataset: xr.Dataset) -> Draws:
    """The inverse of `parameters`."""
    values = np.empty((*(dataset.sizes[name] for name in _SAMPLE), len(coder.names)))
    for name, (places, _) in _variables(coder).items():
        values[..., places] = dataset[name].to_numpy()
    return np.moveaxis(values, -1, 0)


def _effects(fitted: Fitted) -> dict[str, xr.DataArray]:
    """For a grouping `site`, `site_effect` along `site_effect_term` and `site_level`."""
    if not isinstance(fitted, Grouped):
        return {}
    draws, found = np.moveaxis(fitted.outcomes.effects[fitted.index], 0, -1), {}
    for (grouping, terms), levels in zip(fitted.coder.effects.items(), fitted.levels, strict=True):
        name = _without_slash(grouping)
        own, draws = np.split(draws, [len(terms) * len(levels)], axis=-1)
        coordinates = {f"{name}_effect_term": terms, f"{name}_level": groupings.names(levels)}
        shaped = own.reshape(*own.shape[:2], len(terms), -1).astype(float)
        found[f"{name}_effect"] = xr.DataArray(shaped, coordinates, (*_SAMPLE, *coordinates))
    return found


def _without_slash(name: str) -> str:
    """netCDF takes one for a path."""
    return name.replace("/", "\N{DIVISION SLASH}")


class _Deferred(xr.backends.BackendArray):
    """An array that is computed when it is first read."""

    def __init__(self, compute: Callable[[], np.ndarray], shape: tuple[int, ...]) -> None:
        self.shape, self.dtype, self._compute = shape, np.dtype(float), functools.cache(compute)

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda at: self._compute()[at]
        )

    def __deepcopy__(self, memo: Any) -> "_Deferred":
        return self

    def __reduce__(self) -> Any:
        return indexing.NumpyIndexingAdapter, (self._compute(),)


def by_row(coder: Coder, index: Any, values: Any) -> xr.Dataset:
    """One variable, named for the response, whose last axis is the rows."""
    name = _without_slash(coder.specification.response.text)
    name += "_" * (name in (*_SAMPLE, "row"))
    sample = _sample_coordinates(*values.shape[:2]) if len(values.shape) > 1 else {}
    variable = xr.Variable((*sample, "row"), values)
    return xr.Dataset(
        {name: variable}, sample | {"row": ("row", np.asarray(index.to_flat_index()))}
    )


def observed(coder: Coder, frame: Any) -> xr.Dataset:
    return by_row(coder, frame.index, checks.response_values(coder.specification, frame))


def posterior_tree(fitted: Fitted) -> xr.DataTree:
    """The two groups that hold a number for every draw and row take no room until they are read."""
    coder, draws = fitted.coder, fitted.outcomes.draws[fitted.index]
    rows, count = len(fitted.working), draws[0].size

    def log_likelihood() -> np.ndarray:
        return np.vstack([criteria.log_likelihood(fitted, own) for own in row_blocks(rows, count)])

    def replicates() -> np.ndarray:
        working = simulation.replicates(fitted, count, fitted.stream(None, "simulate"))
        return coder.specification.as_column(working)

    def deferred(compute: Callable[[], np.ndarray]) -> xr.Dataset:
        def shaped() -> np.ndarray:
            check_size(count, rows)
            return compute().T.reshape(shape)

        shape = (*draws.shape[1:], rows)
        lazy = indexing.LazilyIndexedArray(_Deferred(shaped, shape))
        return by_row(coder, fitted.frame.index, lazy)

    attributes = {"inference_library": "simplax", "sampler": fitted.outcomes.sampler[fitted.index]}
    groups = {
        "posterior": parameters(coder, draws).assign(_effects(fitted)).assign_attrs(attributes),
        "log_likelihood": deferred(log_likelihood),
        "posterior_predictive": deferred(replicates),
        "observed_data": observed(coder, fitted.frame),
    }
    return xr.DataTree.from_dict(groups)


def prior_tree(coder: Coder, frame: Any, values: np.ndarray, working: np.ndarray) -> xr.DataTree:
    """From parameters and responses whose last axis is the draws."""
    groups = {
        "prior": parameters(coder, values[:, None]).drop_vars(["loglik"] * coder.jumps),
        "prior_predictive": by_row(
            coder, frame.index, coder.specification.as_column(working).T[None]
        ),
        "observed_data": observed(coder, frame),
    }
    return xr.DataTree.from_dict(groups)

"""Draws as the trees of arrays that ArviZ reads."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float
from xarray.core import indexing

from simplax.assess import criteria, simulation
from simplax.assess.fitted import Fitted
from simplax.assess.propagation import row_blocks
from simplax.formula import checks
from simplax.formula.coder import Coder

Draws = Float[np.ndarray, "parameters chains draws"]
_SAMPLE = ("chain", "draw")


def _sample_coordinates(chains: int, draws: int) -> dict[str, Any]:
    return {"chain": np.arange(chains), "draw": np.arange(draws)}


def parameters(coder: Coder, draws: Draws) -> xr.Dataset:
    """A variable for each parameter of the family. Coefficients lie along `mu_term` and so on."""
    values, variables = np.moveaxis(draws, 0, -1).copy(), {}
    for (name, terms), where in zip(coder.terms.items(), coder.layout.slices, strict=True):
        variables[name] = (
            xr.DataArray(values[..., where], {f"{name}_term": terms}, (*_SAMPLE, f"{name}_term"))
            if terms
            else xr.DataArray(values[..., where.start], dims=_SAMPLE)
        )
    return xr.Dataset(variables, _sample_coordinates(*draws.shape[1:]))


def draws_of(coder: Coder, dataset: xr.Dataset) -> Draws:
    """The inverse of `parameters`."""
    pieces = [np.atleast_3d(dataset[name].to_numpy()) for name in coder.terms]
    return np.moveaxis(np.concatenate(pieces, axis=-1), -1, 0).astype(float)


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
    # netCDF takes a slash for a path.
    name = coder.specification.response.text.replace("/", "\N{DIVISION SLASH}")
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
            simulation.check_size(count, rows)
            return compute().T.reshape(shape)

        shape = (*draws.shape[1:], rows)
        lazy = indexing.LazilyIndexedArray(_Deferred(shaped, shape))
        return by_row(coder, fitted.frame.index, lazy)

    attributes = {"inference_library": "simplax", "sampler": fitted.outcomes.sampler[fitted.index]}
    groups = {
        "posterior": parameters(coder, draws).assign_attrs(attributes),
        "log_likelihood": deferred(log_likelihood),
        "posterior_predictive": deferred(replicates),
        "observed_data": observed(coder, fitted.frame),
    }
    return xr.DataTree.from_dict(groups)


def prior_tree(coder: Coder, frame: Any, values: np.ndarray, working: np.ndarray) -> xr.DataTree:
    """From parameters and responses whose last axis is the draws."""
    groups = {
        "prior": parameters(coder, values[:, None]),
        "prior_predictive": by_row(
            coder, frame.index, coder.specification.as_column(working).T[None]
        ),
        "observed_data": observed(coder, frame),
    }
    return xr.DataTree.from_dict(groups)

"""Truths that a user brings: a Python generator, or a NumPyro model."""

import threading
from collections.abc import Mapping
from numbers import Real
from typing import Any, Protocol

import jax
import numpy as np
import pandas as pd

from simplax import runtime
from simplax.custom.models import NumPyroModel
from simplax.errors import DataError, ModelError, check_names, listed, number
from simplax.formula import frames
from simplax.formula.coder import Coder
from simplax.formula.specification import Specification
from simplax.inference.methods import ML
from simplax.model.outline import Outline, split
from simplax.study.covariates import Covariates
from simplax.study.grouping import Cells
from simplax.study.sample import Listed, Sample, Stacked, as_frame
from simplax.study.settings import Settings, check_keys, section, shown
from simplax.study.truth import frozen_coder

TRIED = 16
"""How many data sets show a user's levels, and try out a user's estimator."""

users_turn = threading.RLock()
"""Users' functions run one at a time. Few are written for threads, and most hold the GIL anyway."""


class Generator(Protocol):
    def __call__(self, rng: np.random.Generator, n: int, values: Mapping[str, Any], /) -> Any:
        """One data set, as a frame or a dict of arrays. All its randomness comes from `rng`."""


class OwnTruth:
    specification = None
    id: str
    n: int
    values: dict[str, float]
    description: dict[str, Any]

    def simulate(self, replicates: np.ndarray) -> Sample:
        raise NotImplementedError

    def _describe(self, seed: int, description: dict[str, Any]) -> None:
        """A function is known by what it makes: its name says nothing of its body."""
        self.id = runtime.fingerprint(seed, description)
        first, again = (as_frame(self.simulate(np.zeros(1, int)).table(0)) for _ in range(2))
        if not first.equals(again):
            raise ModelError(
                "The generator gave two different data sets for one random stream, so the study "
                "could not be resumed or replayed. Draw everything from its argument rng."
            )
        probe = {}
        for name, column in first.items():
            numeric = column.dtype.kind in "fiub"
            cells = column.to_numpy(float) if numeric else pd.factorize(column, sort=True)[0]
            weights = np.cos(np.arange(len(cells)))
            probe[str(name)] = float(np.nan_to_num(cells, posinf=0, neginf=0) @ weights)
        self.description = description | {"probe": probe}

    def code(self, specification: Specification, method: ML | None = None) -> Coder:
        """Freeze a model's levels, knots and scalings on the first data sets."""
        names = [*specification.covariates, *specification.grouping_columns]
        frame, counts = self.simulate(np.arange(TRIED)).stacked(specification.columns)
        complete = frame.notna().all(axis=1).to_numpy()
        owner = np.repeat(np.arange(TRIED), counts)[complete]
        covariates = frame.loc[complete, list(dict.fromkeys(names))]
        return frozen_coder(specification, covariates, np.bincount(owner), method)


class Generated(OwnTruth):
    """The data sets of a Python function."""

    def __init__(self, settings: Settings, seed: int) -> None:
        check_keys(settings, "a truth with a generator", ("generator", "n"), ("values",), ())
        self._generator: Generator = settings["generator"]
        if not callable(self._generator):
            raise ModelError(
                f"generator is {self._generator!r}. Give a Python function of rng, n and values. "
                "A study file cannot hold one, as nothing in it is run as code."
            )
        self.n, self._given = Cells(settings).n, section(settings, "values")
        self.values = {
            name: number(name, value)
            for name, value in self._given.items()
            if isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))
        }
        named = {name: shown(value) for name, value in self._given.items()}
        for name in (name for name, text in named.items() if " at 0x" in str(text)):
            raise ModelError(
                f"The value of {name} prints differently in each process, so it cannot seed the "
                "data. Give it as a name or as numbers, and build the object in the generator."
            )
        self._describe(seed, {"n": self.n, "values": named | self.values})

    def simulate(self, replicates: np.ndarray) -> Sample:
        streams = runtime.streams(replicates, self.id, "generator").tolist()
        with users_turn, runtime.float64():
            return Listed([self._one(stream) for stream in streams])

    def _one(self, stream: int) -> frames.Table:
        table = self._generator(np.random.default_rng(stream), self.n, dict(self._given))
        if isinstance(table, Mapping):
            return {k: np.asarray(v) if isinstance(v, jax.Array) else v for k, v in table.items()}
        if not hasattr(table, "columns"):
            raise DataError(
                f"The generator returned a {type(table).__name__}. Return a frame, or a dict of "
                "arrays by name."
            )
        return table


def _site_values(outline: Outline, stated: Settings) -> tuple[dict[str, float], dict[str, Any]]:
    """The true values that are stated for latent sites: by element, and as an array by site."""
    sites = {site.name: site for site in outline.reported[: len(outline.free)]}
    values: dict[str, Any] = {}
    for name, value in stated.items():
        if name in sites and np.shape(value) not in ((), sites[name].shape):
            raise ModelError(f"{name} has the shape {sites[name].shape}, but its value is {value}.")
        if name in sites:
            cells_of = np.broadcast_to(np.array(value, object), sites[name].shape).flat
            values = dict(zip(sites[name].elements, cells_of, strict=True)) | values
        else:
            values[name] = value
    elements = [name for site in sites.values() for name in site.elements]
    check_names("parameter in the truth's values", values, dict.fromkeys([*sites, *elements]))
    given = tuple(site for site in sites.values() if values.keys() & site.elements)
    names = [name for site in given for name in site.elements]
    if absent := [name for name in names if name not in values]:
        raise ModelError(f"The truth has no value for {listed(absent)}. Give all of a site.")
    numbers = {name: number(name, values[name]) for name in names}
    arrays = split(given, np.array([*numbers.values()]))
    for site in given:
        if not np.all((site.lower <= arrays[site.name]) & (arrays[site.name] <= site.upper)):
            raise ModelError(f"{site.name} must lie between {site.lower:g} and {site.upper:g}.")
    return numbers, arrays


class Modelled(OwnTruth):
    """The data sets of a NumPyro model. A latent site with no true value is drawn for each."""

    def __init__(self, settings: Settings, seed: int) -> None:
        tables = "values", "covariates", "groups"
        check_keys(
            settings, "a truth with a model", ("model", "n", "group_size", "fixed"), tables, ()
        )
        self.model = as_model(settings["model"])
        cells = Cells(settings)
        self.n, self._covariates = cells.n, Covariates(settings, cells, seed)
        self._template = self.model._template(self._covariates.typical(), self.n)
        outline = self.model._batches([self._template])[0][1].outline
        self.values, self._given = _site_values(outline, section(settings, "values"))
        description = {"n": self.n, "values": dict(self.values), **cells.description}
        self._describe(seed, description | self._covariates.description)
        self._add_derived(outline.names)

    def _add_derived(self, names: list[str]) -> None:
        """A deterministic site that is the same in every data set has a true value too."""
        values = self._generate(np.arange(TRIED))[1]
        same = np.ptp(values, axis=0) == 0
        self.values = {
            name: own
            for name, own, kept in zip(names, values[0].tolist(), same, strict=True)
            if kept
        }

    def _generate(self, replicates: np.ndarray) -> tuple[Sample, np.ndarray]:
        frame = self._covariates.frame(replicates, self.id)
        for name in self._covariates.cells:
            # Groups index arrays, so they count from 0.
            frame[name] -= 1
        counts = np.full(len(replicates), self.n)
        tables = [self._template | own for own in frames.unstack(frame, counts)]
        ((_, targets),) = self.model._batches(tables)
        streams = runtime.streams(replicates, self.id, "response")
        values, drawn = self.model._generated(targets, streams, self._given)
        if any(own.shape[1:] != (self.n,) for own in drawn.values()):
            each = range(len(tables))
            return Listed([tables[place] | runtime.take(drawn, place) for place in each]), values
        return Stacked(frame.assign(**{k: own.ravel() for k, own in drawn.items()}), counts), values

    def simulate(self, replicates: np.ndarray) -> Sample:
        return self._generate(replicates)[0]


def as_model(model: Any) -> NumPyroModel:
    if isinstance(model, NumPyroModel):
        return model
    raise ModelError(
        f"model is {model!r}. Give a simplax.NumPyroModel or a simplax.DensityModel. For a model "
        "of formulas, give its formula and family instead."
    )

"""`NumPyroModel`."""

import inspect
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from simplax import runtime
from simplax.assess.calibration import Trials
from simplax.custom.arguments import Data, columns_of, taken
from simplax.custom.outcomes import CustomOutcomes
from simplax.custom.results import CustomFit, CustomFits
from simplax.errors import ModelError, listed, whole_number
from simplax.fitting import Fittable
from simplax.formula import frames
from simplax.inference.methods import MCMC, Method
from simplax.model.outline import Outline, split
from simplax.model.traced import Traced
from simplax.programs import Program

_lock = threading.Lock()


@Program
def _generate(targets: Traced, active: Array, streams: Array, given: Any, simulate: Any) -> Any:
    def one(target: Traced, stream: Array) -> Any:
        first, second = jax.random.split(runtime.as_key(stream))
        values, drawn = target.generate(first, given)
        if simulate is not None:
            data = target.outline.model.keywords | target.data
            drawn = simulate(second, split(target.outline.reported, values), data)
        return values, drawn

    return runtime.each(one, active, targets, streams)


@Program
def _probed(target: Traced) -> Array:
    odd = jnp.cos(jnp.arange(target.outline.dimension))
    terms = target.terms(odd / 2)
    weighted = terms.values @ jnp.cos(jnp.arange(terms.values.size))
    return jnp.stack([weighted, terms.log_prior, terms.log_likelihood.sum()])


class NumPyroModel(Fittable[CustomFit, CustomFits]):
    """A NumPyro model, fitted in batches by the same engines as a `Model`.

    Its arguments come from the data by name. Latent sites are the parameters, and deterministic
    sites are reported beside them. The search for modes begins from `starts` points.

    >>> import numpyro
    >>> import numpyro.distributions as dist
    >>> def counts(y=None):
    ...     numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(2, 1))), obs=y)
    >>> fit = NumPyroModel(counts).fit({"y": [2, 0, 3, 5]}, method="ml")
    >>> round(float(fit.summary().loc["rate", "estimate"]), 6)
    2.5
    """

    _simulate: Any = None

    def __init__(self, model: Callable[..., Any], *, starts: int = 8) -> None:
        if not callable(model):
            raise ModelError(f"The model is {model!r}. Give the function itself.")
        self._model, self._starts = model, whole_number("starts", starts, 1)
        self._arguments = dict(inspect.signature(model).parameters)
        self._outlines: dict[Hashable, Outline] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_outlines": {}}

    def _batches(self, tables: Iterable[frames.Table]) -> list[tuple[np.ndarray, Traced]]:
        """The positions and the targets of each set of tables that share their structure."""
        sets: dict[Hashable, list[tuple[int, Data]]] = {}
        for place, data in enumerate(taken(table, self._arguments) for table in tables):
            structure: Hashable = tuple(
                (name, own.shape, own.dtype) if isinstance(own, np.ndarray) else (name, own)
                for name, own in sorted(data.items())
            )
            sets.setdefault(structure, []).append((place, data))
        found = []
        for structure, members in sets.items():
            index, each = zip(*members, strict=True)
            names = [name for name, own in each[0].items() if isinstance(own, np.ndarray)]
            arrays: Any = {name: np.stack([data[name] for data in each]) for name in names}
            with _lock:
                if structure not in self._outlines:
                    self._outlines[structure] = self._outline(each[0], names)
            found.append((np.array(index), Traced(self._outlines[structure], arrays)))
        return found

    def _outline(self, data: Data, arrays: Sequence[str]) -> Outline:
        model = partial(self._model, **{name: data[name] for name in data if name not in arrays})
        try:
            return Outline.of(model, {name: data[name] for name in arrays}, self._starts)
        except jax.errors.JAXTypeError as error:
            raise ModelError(
                "The model is compiled once for many data sets, so it cannot look at their values "
                "in Python or NumPy. Use jax.numpy, and pass a size, such as a number of groups, "
                f"as an int. JAX said: {str(error).splitlines()[0]}"
            ) from error

    def _run(
        self,
        tables: Iterable[frames.Table],
        method: Method,
        streams: runtime.Streams,
        level: float,
        progress: runtime.Progress,
    ) -> list[tuple[np.ndarray, CustomOutcomes]]:
        return [
            (index, CustomOutcomes(targets, method, streams[index], level, progress))
            for index, targets in self._batches(tables)
        ]

    def _one(self, data: frames.Table) -> Any:
        return [data]

    def _several(self, tables: list[frames.Table]) -> Any:
        return tables

    def _split(self, data: frames.Table, by: str) -> tuple[Any, pd.Index]:
        frame, counts, labels = frames.split(frames.select(data, list(columns_of(data))), by)
        return frames.unstack(frame.drop(columns=by), counts), labels

    def _fit(
        self, data: Any, labels: pd.Index, method: Method, seed: int, progress: runtime.Progress
    ) -> CustomFits:
        streams = runtime.streams(np.arange(len(labels)), seed)
        return CustomFits(self._run(data, method, streams, 0.95, progress), labels, seed)

    def _generated(
        self, targets: Traced, streams: runtime.Streams, given: Mapping[str, Any]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """For each target, the reported values and the responses drawn at them."""
        self._require_simulation(targets.outline)

        def run(own: Traced, keys: runtime.Streams) -> Any:
            def one(chunk: runtime.Chunk) -> Any:
                arguments = chunk.select(own), chunk.active, chunk.select(keys), given
                return chunk.trim(_generate(*arguments, simulate=self._simulate))

            return runtime.join(map(one, runtime.chunks(own)))

        first = runtime.take(targets, slice(1))
        others = {name: 2 * first.data[name] + 1 for name in targets.outline.responses.values()}
        try:
            found = run(targets, streams)
            again = run(replace(first, data=first.data | others), streams[:1])
        except NotImplementedError:
            raise ModelError(
                "The model has a distribution that cannot be drawn from, such as an improper prior."
            ) from None
        if not all(
            np.allclose(again[1][name], found[1][name][:1], equal_nan=True) for name in others
        ):
            raise ModelError(
                f"The model reads the values of {listed(others)} besides observing them, so it "
                "cannot simulate them. For a study, write a generator."
            )
        return found

    def _require_simulation(self, outline: Outline) -> None:
        if absent := [site.name for site in outline.observed if site.name not in outline.responses]:
            raise ModelError(
                f"The model cannot simulate {listed(absent)}. That needs each observed site to be "
                "a distribution whose obs is one of the model's arguments, unchanged."
            )

    def _template(self, covariates: pd.DataFrame, n: int) -> Data:
        """The covariates, with a blank column for each further argument that the model observes."""
        given = {name: covariates[name].to_numpy() for name in covariates}
        blank = {
            name: np.zeros(n)
            for name, each in self._arguments.items()
            if name not in (*given, "n") and each.default in (None, each.empty)
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        }
        if not blank:
            raise ModelError(
                "A truth's model needs an argument for its response that is not a covariate, such "
                "as y=None. For a log-density, write a generator."
            )
        observed = self._batches([given | blank])[0][1].outline.responses.values()
        if unused := [name for name in blank if name not in observed]:
            raise ModelError(
                f"The model takes {listed(unused)}, but does not observe it, and the truth has no "
                "such covariate. Add one, or fix its value with functools.partial."
            )
        return given | blank

    def _probe(self, table: frames.Table) -> tuple[list[str], list[float]]:
        """The parameters' names, and some numbers that change if the model does."""
        ((_, targets),) = self._batches([table])
        return targets.outline.names, np.nan_to_num(_probed(runtime.take(targets, 0))).tolist()

    def _from_priors(
        self, data: frames.Table, streams: runtime.Streams, method: MCMC, progress: runtime.Progress
    ) -> Trials:
        ((_, one),) = self._batches([data])
        values, drawn = self._generated(runtime.take(one, np.zeros(len(streams), int)), streams, {})
        fixed = taken(data, self._arguments)
        tables = [fixed | runtime.take(drawn, place) for place in range(len(streams))]
        ((_, outcomes),) = self._run(
            tables, method, runtime.streams(streams, "fit"), 0.95, progress
        )
        return Trials.of(outcomes.names, values, outcomes.draws, outcomes.status)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({getattr(self._model, '__name__', self._model)})"

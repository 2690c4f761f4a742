"""A truth's covariates and grouping columns."""

from typing import Any

import numpy as np
import pandas as pd

from simplax import runtime
from simplax.errors import ModelError, check_names, listed
from simplax.study.grouping import Cells
from simplax.study.settings import Settings, as_list, section
from simplax.study.sources import Source


class Covariates:
    def __init__(self, settings: Settings, cells: Cells, seed: int) -> None:
        self._n, self._seed, self.cells = cells.n, seed, cells.columns()
        given = section(settings, "covariates")
        self._per = {key[:-4]: value for key, value in given.items() if key.endswith(".per")}
        """The grouping of each covariate that is drawn once for each group."""
        sources = {key: value for key, value in given.items() if not key.endswith(".per")}
        for name in self._per:
            if f"{name}.from" not in sources:
                raise ModelError(
                    f'covariates.{name} needs a source: {{ from = "Normal(0, 1)", per = ... }}.'
                )
            sources[name] = sources.pop(f"{name}.from")
        check_names("grouping in per", self._per.values(), self.cells)
        if twice := sorted(sources.keys() & self.cells):
            raise ModelError(f"{listed(twice)} is in both covariates and groups. Keep it in one.")
        self._sources = {name: Source(own, f"covariates.{name}") for name, own in sources.items()}
        fixed = settings.get("fixed", False)
        self._fixed = sorted(sources if fixed is True else as_list(fixed or []), key=str)
        check_names("covariate in fixed", self._fixed, sources)

    @property
    def names(self) -> list[str]:
        return [*self._sources, *self.cells]

    @property
    def description(self) -> dict[str, Any]:
        texts = {
            name: source.text + f" per {self._per.get(name)}" * (name in self._per)
            for name, source in self._sources.items()
        }
        return {"covariates": texts, "fixed": self._fixed}

    def _draw(self, name: str, streams: runtime.Streams) -> np.ndarray:
        """A covariate's value in each row, for each stream."""
        if name not in self._per:
            return self._sources[name].draw(streams, self._n)
        level = self.cells[self._per[name]]
        return self._sources[name].draw(streams, level.max())[:, level - 1]

    def _shared(self, name: str) -> np.ndarray:
        """The one draw of a covariate that all conditions of this size have in common."""
        labels = self._seed, name, self._sources[name].text, self._n
        return self._draw(name, runtime.streams(np.zeros(1), *labels))[0]

    def typical(self, names: list[str] | None = None) -> pd.DataFrame:
        """One draw of some columns, or of all, in which each possible level occurs."""
        columns = {}
        for name in self.names if names is None else names:
            if name in self.cells:
                columns[name] = self.cells[name]
                continue
            columns[name], levels = self._shared(name), self._sources[name].levels
            if levels is not None and name not in self._fixed:
                columns[name] = np.append(columns[name][len(levels) :], levels)[-self._n :]
        return pd.DataFrame(columns, pd.RangeIndex(self._n))

    def frame(self, replicates: np.ndarray, truth: str) -> pd.DataFrame:
        """Those of the numbered data sets, one below the other."""
        count = len(replicates)
        columns = {
            name: np.tile(self._shared(name), count)
            if name in self._fixed
            else self._draw(name, runtime.streams(replicates, truth, "covariate", name)).ravel()
            for name in self._sources
        } | {name: np.tile(level, count) for name, level in self.cells.items()}
        return pd.DataFrame(columns, pd.RangeIndex(count * self._n))

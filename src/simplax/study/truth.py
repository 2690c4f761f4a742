"""The data-generating process of one condition."""

import functools
import math
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import basis_spline
from formulaic.utils.stateful_transforms import stateful_transform
from jaxtyping import Array

from simplax import runtime
from simplax.errors import ModelError, check_names, listed, number, whole_number
from simplax.formula import checks, frames
from simplax.formula.coder import Coder
from simplax.formula.datasets import gather, padded_rows
from simplax.formula.expressions import FUNCTIONS
from simplax.formula.specification import Specification
from simplax.model.layout import Design, Layout, padded_length
from simplax.programs import Program
from simplax.study.settings import Settings, check_keys, is_list, named, section
from simplax.study.sources import Source

_VALUES, _TABLES = (
    ("formula", "bounds", "n", "fixed"),
    ("links", "values", "covariates", "contamination"),
)
KEYS = (*_VALUES, *_TABLES, "family")
MAX_ROWS = 10**7

# Fresh covariates may fall outside the knots that a condition has frozen.
_SPLINE = stateful_transform(functools.partial(basis_spline.__wrapped__, extrapolation="extend"))


@Program
def _simulate(
    designs: tuple[Design, ...], streams: Array, active: Array, values: Array, layout: Layout
) -> Array:
    coefficients = layout.link(values)
    return runtime.each(
        lambda own, stream: layout.simulate(runtime.as_key(stream), own, coefficients),
        active,
        designs,
        streams,
    )


def formulas(value: Any) -> list[str]:
    return list(value) if is_list(value) else [value]


def describe_model(specification: Specification) -> dict[str, Any]:
    """A model's structure, the same however its formulas are spaced or ordered."""
    return {
        "response": specification.response.text,
        "terms": {name: terms and str(terms) for name, terms in specification.terms.items()},
        "family": str(specification.family),
        "links": {name: link.name for name, link in specification.links.items()},
        "bounds": list(specification.bounds),
    }


class Truth:
    """Simulates data sets. Each depends only on the seed, these settings and its own number."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self.settings, self._seed = settings, seed
        check_keys(settings, "[truth]", _VALUES, _TABLES, ["family"])
        for key in ("formula", "family", "n"):
            if named(settings, key) is None:
                raise ModelError(f"The truth has no {key}. Set it under [truth] or in the grid.")
        self.n = whole_number("n", settings["n"], 2)
        if self.n > MAX_ROWS:
            raise ModelError(f"n is {self.n:,}, and the limit is {MAX_ROWS:,}.")
        self.specification = specification = Specification(
            formulas(settings["formula"]),
            named(settings, "family"),
            section(settings, "links"),
            bounds=settings.get("bounds"),
        )
        self.response = specification.response.text
        if (
            specification.response.columns != [self.response]
            or self.response in specification.covariates
        ):
            raise ModelError(
                f"The truth's response must be a name of its own, not {self.response!r}."
            )

        covariates = section(settings, "covariates")
        self._covariates = {
            name: Source(value, f"covariates.{name}") for name, value in covariates.items()
        }
        fixed = settings.get("fixed", False)
        self._fixed = sorted(covariates if fixed is True else formulas(fixed or []), key=str)
        check_names("covariate in fixed", self._fixed, covariates)
        self._outliers, self._outlier_source = self._contamination(
            section(settings, "contamination")
        )

        self.coder = self.code(specification)
        values = section(settings, "values")
        check_names("parameter in the truth's values", values, self.coder.names)
        if absent := [name for name in self.coder.names if name not in values]:
            raise ModelError(
                f"The truth has no value for {listed(absent)}. Set each in values or the grid."
            )
        self.values = {name: number(name, values[name]) for name in self.coder.names}
        for (name, value), scale in zip(self.values.items(), self.coder.layout.scales, strict=True):
            if not scale.lower < value < scale.upper:
                raise ModelError(
                    f"{name} is {value:g}. It must lie between {scale.lower:g} and {scale.upper:g}."
                )
        coupled = {name: self.values[name] for name in specification.family.coupled}
        if not specification.family.admits(*coupled.values()):
            raise ModelError(f"The values {coupled} leave the interior no probability.")

        self.description = {
            **describe_model(specification),
            "n": self.n,
            "values": self.values,
            "covariates": {name: source.text for name, source in self._covariates.items()},
            "fixed": self._fixed,
            "contamination": self._outlier_source and [self._outliers, self._outlier_source.text],
        }
        self.id = runtime.fingerprint(seed, self.description)

    def _contamination(self, settings: Settings) -> tuple[int, Source | None]:
        check_names("setting of contamination", settings, ("share", "from"))
        if not settings:
            return 0, None
        if len(settings) < 2:
            raise ModelError(
                "contamination needs a share and a source: "
                '{ share = 0.05, from = "Uniform(0.9, 1)" }.'
            )
        share = number("contamination.share", settings["share"])
        if not 0 <= share <= 1:
            raise ModelError(
                f"contamination.share is {share:g}. Give a number from 0 to 1, such as 0.05."
            )
        count, source = (
            math.floor(share * self.n + 0.5 + 1e-9),
            Source(settings["from"], "contamination.from"),
        )
        if source.draw(np.zeros(1, np.uint64), 1).dtype.kind not in "fiub":
            raise ModelError(f"contamination.from is {source.text}. It must give numbers.")
        return count, source if count else None

    def _shared(self, name: str) -> np.ndarray:
        """The one draw of a covariate that all conditions of this size have in common."""
        source = self._covariates[name]
        return source.draw(
            runtime.streams(np.zeros(1), self._seed, name, source.text, self.n), self.n
        )[0]

    def code(self, specification: Specification) -> Coder:
        """Freeze a model's levels, knots and scalings on one draw of the covariates."""
        check_names("covariate", specification.covariates, self._covariates)
        columns = {}
        for name in specification.covariates:
            columns[name], levels = self._shared(name), self._covariates[name].levels
            if levels is not None and name not in self._fixed:
                columns[name] = np.append(columns[name][len(levels) :], levels)[-self.n :]
        frame = frames.plain(pd.DataFrame(columns, pd.RangeIndex(self.n)), specification.labels)
        checks.require_none(checks.covariate_faults(specification, frame))
        return Coder(specification, frame, {**FUNCTIONS, "bs": _SPLINE})

    def simulate(self, replicates: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """The numbered data sets, one below the other, and their responses on the working scale."""
        count, n, specification = len(replicates), self.n, self.specification
        columns = {
            name: np.tile(self._shared(name), count)
            if name in self._fixed
            else source.draw(runtime.streams(replicates, self.id, "covariate", name), n).ravel()
            for name, source in self._covariates.items()
        }
        frame = pd.DataFrame(columns, pd.RangeIndex(count * n))
        covariates = frames.plain(frame[specification.covariates], specification.labels)
        rows = padded_rows(n * np.arange(count), np.full(count, n), padded_length(n))
        designs = gather(self.coder.designs(covariates), rows)
        streams = runtime.streams(replicates, self.id, "response")
        values = np.array(list(self.values.values()))

        def draw(chunk: runtime.Chunk) -> np.ndarray:
            arguments = *chunk.select((designs, streams)), chunk.active, values
            return chunk.trim(_simulate(*arguments, layout=self.coder.layout))[:, :n]

        working = np.concatenate([draw(chunk) for chunk in runtime.chunks(designs)])
        y = specification.from_working(working).copy()
        if self._outlier_source is not None:
            lots = Source("Uniform(0, 1)", "").draw(runtime.streams(replicates, self.id, "rows"), n)
            hit = np.arange(count)[:, None], np.argsort(lots, axis=1)[:, : self._outliers]
            outliers = self._outlier_source.draw(
                runtime.streams(replicates, self.id, "outliers"), self._outliers
            )
            y[hit], working[hit] = outliers, specification.to_working(outliers.astype(float))
        frame[self.response] = y.ravel()
        return frame, working.ravel()

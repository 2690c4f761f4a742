"""The data-generating process of one condition."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import basis_spline
from formulaic.utils.stateful_transforms import stateful_transform
from jaxtyping import Array

from simplax import runtime
from simplax.assess.grouped import draw_effects
from simplax.errors import ModelError, check_names, listed, number, unknown
from simplax.families.links import SKEWNESS, STABILITY
from simplax.formula import checks, frames
from simplax.formula.coder import Coder
from simplax.formula.datasets import gather, padded_rows
from simplax.formula.expressions import FUNCTIONS
from simplax.formula.groupings import Membership
from simplax.formula.specification import Specification
from simplax.inference.methods import ML
from simplax.model.covariance import covariance_of
from simplax.model.layout import Design, Layout, padded_length
from simplax.model.quadrature import Rule
from simplax.programs import Program
from simplax.study.covariates import Covariates
from simplax.study.grouping import Cells
from simplax.study.sample import Stacked
from simplax.study.settings import Settings, as_list, check_keys, named, section
from simplax.study.sources import Contamination, Source

_VALUES = ("formula", "bounds", "n", "group_size", "fixed")
_TABLES = ("links", "values", "covariates", "groups", "contamination")
KEYS = (*_VALUES, *_TABLES, "family", "curve")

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


def frozen_coder(
    specification: Specification, covariates: pd.DataFrame, counts: np.ndarray, method: ML | None
) -> Coder:
    """A model's levels, knots and scalings, frozen on some data sets' covariates."""
    frame = frames.plain(covariates, specification.labels)
    checks.require_none(checks.covariate_faults(specification, frame))
    coder = Coder(specification, frame, {**FUNCTIONS, "bs": _SPLINE})
    if specification.groupings:
        membership = Membership(specification.groupings, frame, counts)
        membership.require_small_border(coder.layout)
        if method is not None and not (coder.components or coder.layout.family.kinked):
            rule = Rule(method.integration, method.points)
            rule.settled(membership.crossed, coder.layout.varying_parts)
    return coder


def _with_weights(coder: Coder, values: Settings) -> Settings:
    """Check that each set of a mixture's weights sums to 1. One of each may be left out."""
    if not (coder.components and (layout := coder.components.layout).dirichlet):
        return values
    values = dict(values)
    for places in layout.places[:, layout.weights].T:
        names = [coder.names[place] for place in places if place >= 0]
        absent = [name for name in names if name not in values]
        left = 1 - sum(number(name, values[name]) for name in names if name in values)
        if len(absent) == 1:
            values[absent[0]] = round(left, 14)
        elif names and not absent and abs(left) > 1e-9:
            raise ModelError(
                f"{listed(names)} sum to {1 - left:g}. Make that 1, or leave one of them out."
            )
    return values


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
        check_keys(settings, "[truth]", _VALUES, _TABLES, ["family", "curve"])
        for key in ("formula", "family"):
            if named(settings, key) is None:
                raise ModelError(f"The truth has no {key}. Set it under [truth] or in the grid.")
        cells = Cells(settings)
        self.n = cells.n
        self.specification = specification = Specification(
            as_list(settings["formula"]),
            named(settings, "family"),
            section(settings, "links"),
            bounds=settings.get("bounds"),
            curve=named(settings, "curve"),
        )
        self.response = specification.response.text
        if (
            specification.response.columns != [self.response]
            or self.response in specification.covariates
        ):
            raise ModelError(
                f"The truth's response must be a name of its own, not {self.response!r}."
            )

        self._covariates = Covariates(settings, cells, seed)
        self._outliers = Contamination(section(settings, "contamination"), self.n)

        self.coder = self.code(specification)
        if self.coder.jumps:
            raise ModelError("The truth needs one number of components. A fit may leave it open.")
        values = _with_weights(self.coder, section(settings, "values"))
        check_names("parameter in the truth's values", values, self.coder.names)
        if absent := [name for name in self.coder.names if name not in values]:
            raise ModelError(
                f"The truth has no value for {listed(absent)}. Set each in values or the grid."
            )
        self.values = {name: number(name, values[name]) for name in self.coder.names}
        self._check_values()
        coupled = {name: self.values[name] for name in specification.family.coupled}
        if not specification.family.admits(*coupled.values()):
            raise ModelError(f"The values {coupled} leave the interior no probability.")

        self.description = {
            **describe_model(specification),
            "n": self.n,
            "values": self.values,
            **cells.description,
            **self._covariates.description,
            "contamination": self._outliers.description,
        }
        self.id = runtime.fingerprint(seed, self.description)

    def _check_values(self) -> None:
        layout, scales = self.coder.layout, self.coder.layout.scales
        for place, (name, value) in enumerate(self.values.items()):
            scale = scales[place]
            # A group term's sd may be 0 and its correlation 1, and a stable alpha may be 2.
            closed = place >= len(layout.owners) or scale in (STABILITY, SKEWNESS)
            on_edge = closed and value in (scale.lower, scale.upper)
            if not (scale.lower < value < scale.upper or on_edge):
                raise ModelError(
                    f"{name} is {value:g}. It must lie between {scale.lower:g} and {scale.upper:g}."
                )
        for term, where in zip(layout.terms, layout.term_slices, strict=True):
            values = np.array([1.0] * term.size + [*self.values.values()][where][term.size :])
            if np.linalg.eigvalsh(covariance_of(term, values, np))[0] < -1e-12:
                names = listed(self.coder.names[where][term.size :])
                raise ModelError(f"No effects can have such correlations: {names}. Weaken them.")

    def code(self, specification: Specification, method: ML | None = None) -> Coder:
        """Freeze a model's levels, knots and scalings on one draw of the covariates."""
        names = [*specification.covariates, *specification.grouping_columns]
        known = self._covariates.names
        if absent := [name for name in names if name not in known]:
            kind = "covariate" if absent[0] in specification.covariates else "grouping"
            hint = f" Set its number of levels, as in groups = {{ {absent[0]} = 20 }}."
            raise ModelError(unknown(kind, absent[0], known) + hint * (kind == "grouping"))
        frame = self._covariates.typical(names)
        return frozen_coder(specification, frame, np.array([self.n]), method)

    def _with_effects(self, frame: pd.DataFrame, replicates: np.ndarray) -> tuple[Design, ...]:
        """The designs of some data sets, with their drawn group effects among the offsets."""
        layout, designs = self.coder.layout, list(self.coder.designs(frame))
        counts, values = np.full(len(replicates), self.n), np.array([*self.values.values()])
        membership = Membership(self.specification.groupings, frame, counts)
        owner, normal = np.arange(len(replicates)).repeat(self.n), Source("Normal(0, 1)", "")
        for each, (name, terms) in enumerate(self.coder.effects.items()):
            streams = [runtime.streams(replicates, self.id, "effect", name, term) for term in terms]
            # A stream's first numbers depend on how many are drawn, so that must not vary.
            z = np.array([normal.draw(own, self.n).T for own in streams])
            effects = draw_effects(layout, each, values[:, None], z)
            shifts = effects[:, membership.level[each], owner] * self.coder.varying(frame)[each]
            for part, shift in zip(layout.varying_parts[each], shifts, strict=True):
                designs[part] = designs[part]._replace(offset=designs[part].shift + shift)
        return tuple(designs)

    def simulate(self, replicates: np.ndarray) -> Stacked:
        count, n, specification = len(replicates), self.n, self.specification
        frame = self._covariates.frame(replicates, self.id)
        used = [name for name in specification.columns if name != self.response]
        covariates = frames.plain(frame[used], specification.labels)
        rows = padded_rows(n * np.arange(count), np.full(count, n), padded_length(n))
        designs = gather(self._with_effects(covariates, replicates), rows)
        streams = runtime.streams(replicates, self.id, "response")
        layout = self.coder.layout.fixed
        values = np.array(list(self.values.values()))[: layout.dimension]

        def draw(chunk: runtime.Chunk) -> np.ndarray:
            arguments = *chunk.select((designs, streams)), chunk.active, values
            return chunk.trim(_simulate(*arguments, layout=layout))[:, :n]

        working = np.concatenate([draw(chunk) for chunk in runtime.chunks(designs)])
        y = specification.from_working(working).copy()
        if self._outliers.count:
            hit, outliers = self._outliers.draw(replicates, self.id)
            y[hit], working[hit] = outliers, specification.to_working(outliers.astype(float))
        frame[self.response] = y.ravel()
        return Stacked(frame, np.full(count, n), working.ravel())

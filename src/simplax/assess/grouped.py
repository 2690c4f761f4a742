"""A fit with group terms: its effects, and which of them a prediction is to use."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from simplax import intervals, runtime
from simplax.assess.averaging import Population
from simplax.assess.empirical_bayes import NormalLaw, normal_law
from simplax.assess.fitted import (
    WILD,
    Designs,
    Fitted,
    Scene,
    by_scale,
    check_size,
    predictors,
)
from simplax.assess.mixtures import Jumped
from simplax.errors import DataError, ModelError, check_names, listed
from simplax.formula import frames, groupings
from simplax.model.covariance import cholesky, covariance_of
from simplax.model.layout import Layout, Varying
from simplax.outcomes import Outcomes

GROUPS = ("known", "new", "typical", "population")


def view_of(outcomes: Outcomes, index: int) -> Fitted:
    if outcomes.coder.jumps:
        return Jumped(outcomes, index)
    return (Grouped if outcomes.coder.layout.terms else Fitted)(outcomes, index)


def with_effects(
    layout: Layout, designs: Designs, columns: Sequence[np.ndarray], places: Sequence[np.ndarray]
) -> Designs:
    """Designs with their group terms, from each grouping's columns and their effects' places."""
    parts = np.concatenate(layout.varying_parts)
    whole = Varying(np.concatenate(columns), np.concatenate(places))
    return tuple(
        design._replace(varying=runtime.take(whole, parts == part)) if part in parts else design
        for part, design in enumerate(designs)
    )


def table_places(layout: Layout, level: Sequence[np.ndarray], counts: Any) -> list[np.ndarray]:
    """Where each row's effects lie among the coefficients, after the parameters."""
    places, first = [], layout.dimension
    for parts, own, count in zip(layout.varying_parts, level, counts, strict=True):
        places.append(first + count * np.arange(len(parts))[:, None] + own)
        first += count * len(parts)
    return places


def draw_effects(
    layout: Layout, grouping: int, values: np.ndarray, z: Float[np.ndarray, "columns levels draws"]
) -> Float[np.ndarray, "columns levels draws"]:
    """Effects from standard normals, under each draw of the parameters."""
    result = np.empty(z.shape)
    for place in layout.groupings[grouping]:
        own = layout.term_columns[place]
        covariance = covariance_of(layout.terms[place], values[layout.term_slices[place]], np)
        result[own] = (cholesky(covariance, np)[:, :, None] * z[own]).sum(axis=1)
    return result


class Grouped(Fitted):
    """Its coefficients are the parameters, and then each grouping's effects, column by column."""

    simple = False

    def __init__(self, outcomes: Outcomes, index: int) -> None:
        super().__init__(outcomes, index)
        datasets = outcomes.datasets
        self.counts = datasets.membership.counts[:, index]
        self.level = [own[self.rows] for own in datasets.membership.level]
        self.columns = [own[:, self.rows] for own in datasets.varying]
        self.fixed_designs = self.designs
        places = table_places(self.layout, self.level, self.counts)
        self.designs = with_effects(self.layout, self.designs, self.columns, places)
        self.known = self.layout.dimension + self.counts @ [len(own) for own in self.columns]

    @cached_property
    def levels(self) -> list[pd.MultiIndex]:
        datasets = self.outcomes.datasets
        return [
            groupings.keys(
                datasets.frame.iloc[datasets.membership.first_rows(each, self.index)], columns
            )
            for each, columns in enumerate(self.specification.groupings)
        ]

    @property
    def clusters(self) -> np.ndarray:
        return self.outcomes.datasets.membership.clusters(self.rows)

    @property
    def cluster_names(self) -> pd.Index:
        membership = self.outcomes.datasets.membership
        top = membership.chain[-1]
        names = ["all"] if membership.crossed else groupings.names(self.levels[top])
        return pd.Index(names, name=None if membership.crossed else list(self.coder.effects)[top])

    @cached_property
    def _normal_law(self) -> NormalLaw:
        target, covariance = runtime.take(self.target, 0), self.outcomes.covariance[self.index]
        if np.isnan(np.diagonal(covariance)[: len(self.layout.owners)]).any():
            raise DataError(
                f"This fit is {self.outcomes.status[self.index]}, and has no standard errors for "
                'its effects to rest on. Only groups="typical" can be predicted.'
            )
        # What has run off is held where it is, as is a correlation with no value or on its bound.
        held = np.isnan(np.diagonal(covariance)) | self.run_off
        return normal_law(target, self.counts, self.estimate, covariance, held)

    @cached_property
    def draws(self) -> Float[np.ndarray, "coefficients draws"]:
        if self.bayesian:
            values, effects = self.values, self.outcomes.effects[self.index]
        else:
            values, _, _, effects = self._normal_law
        lines = by_scale(intervals.to_line, self.layout, values)
        return np.vstack([lines, effects.reshape(len(effects), -1)])

    @cached_property
    def centre(self) -> np.ndarray:
        if self.bayesian:
            return self.draws.mean(axis=1)
        lines = by_scale(intervals.to_line, self.layout, self.estimate)
        return np.concatenate([lines, self._normal_law.modes])

    @property
    def at_estimate(self) -> np.ndarray:
        effects = self.outcomes.effects[self.index].mean(axis=(1, 2), dtype=float)
        return np.concatenate([super().at_estimate, effects])

    @property
    def run_off(self) -> np.ndarray:
        layout, errors = self.layout, self.outcomes.columns["sd"][self.index]
        wild = np.append(self._typical.run_off, errors[len(layout.owners) :] >= WILD)
        for term, where in zip(layout.terms, layout.term_slices, strict=True):
            wild[where] &= wild[layout.slices[term.part]].any()
        return wild

    def effects_table(self, level: float) -> pd.DataFrame:
        if self.bayesian:
            columns = intervals.describe(self.draws[self.layout.dimension :], level)
        else:
            _, modes, sd, _ = self._normal_law
            columns = np.array(
                [modes, sd, *(modes + ndtri((1 + s * level) / 2) * sd for s in (-1, 1))]
            )
        rows = [
            (grouping, term, name)
            for (grouping, terms), levels in zip(
                self.coder.effects.items(), self.levels, strict=True
            )
            for term in terms
            for name in groupings.names(levels)
        ]
        index = pd.MultiIndex.from_tuples(rows, names=["grouping", "term", "level"])
        return pd.DataFrame(columns.T, index, ["estimate", "sd", "lower", "upper"])

    @cached_property
    def _typical(self) -> Fitted:
        return Fitted(self.outcomes, self.index, self.layout.fixed)

    def scene(self, table: frames.Table, groups: str | None = None) -> Scene:
        groups = "known" if groups is None else groups
        check_names("value of groups", [groups], GROUPS)
        if groups == "typical":
            return self._typical.scene(table)._replace(labels=groups)
        wanted = self.specification.grouping_columns
        present = wanted if table is None else frames.present(table, wanted)
        if groups == "known" and present != wanted:
            raise DataError(
                f"The data have no column {listed(sorted(set(wanted) - set(present)))}. Add it, "
                'or say whose prediction you want: groups="typical", "population" or "new".'
            )
        frame, mask, index = self.new_rows(table, present if groups != "population" else [])
        view = copy.copy(self) if groups != "population" else _Averaged(self)
        places = [np.zeros((len(own), len(frame)), int) for own in self.columns]
        labels: Any = groups
        if groups != "population":
            places, new = self._places(frame, groups == "new")
            labels = np.where((np.vstack(places) >= self.known).any(axis=0), "new", "known")
            view.draws = np.vstack([self.draws, *new]) if new else self.draws
            view.centre = np.append(self.centre, np.zeros(len(view.draws) - self.known))

        def code(rows: pd.DataFrame) -> Designs:
            if rows is frame and table is None:
                return with_effects(self.layout, self.fixed_designs, self.columns, places)
            return with_effects(
                self.layout, self.coder.designs(rows), self.coder.varying(rows), places
            )

        return Scene(view, frame, mask, index, code, labels)

    def _places(
        self, frame: pd.DataFrame, all_new: bool
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The places of some rows' effects, and draws for the levels that the fit has not seen."""
        layout, count = self.layout, self.draws.shape[1]
        frame = frame.assign(
            **{n: "" for n in self.specification.grouping_columns if n not in frame}
        )
        keys = [groupings.keys(frame, columns) for columns in self.specification.groupings]
        level = [known.get_indexer(own) for known, own in zip(self.levels, keys, strict=True)]
        places, new, first = table_places(layout, level, self.counts), [], self.known
        # Evenly spread normals, shuffled, make each new level's law exact whatever its seed.
        normals = ndtri((np.arange(count) + 0.5) / count)
        for each, (name, terms) in enumerate(self.coder.effects.items()):
            unseen = (level[each] < 0) | all_new
            if not unseen.any():
                continue
            codes, fresh = keys[each][unseen].factorize()
            check_size(count, len(fresh) * len(terms))
            streams = [runtime.streams(self.stream(None, "new"), name, key) for key in fresh]
            tiled = np.tile(normals, (len(terms), 1))
            z = [np.random.default_rng(own.item()).permuted(tiled, axis=1) for own in streams]
            values = by_scale(intervals.from_line, layout, self.draws[: layout.dimension])
            new.append(draw_effects(layout, each, values, np.stack(z, axis=1)).reshape(-1, count))
            places[each][:, unseen] = first + len(fresh) * np.arange(len(terms))[:, None] + codes
            first += len(new[-1])
        return places, new

    def settled(self, designs: Designs) -> np.ndarray:
        places = [design.varying.places for design in designs if design.varying is not None]
        return (np.vstack(places) < self.known).all(axis=0)


class _Averaged(Fitted):
    """A fit whose quantities are the population's: those of a row from a random group."""

    simple = False

    def __init__(self, fit: Grouped) -> None:
        super().__init__(fit.outcomes, fit.index)
        size = self.layout.dimension
        self.draws, self.centre = fit.draws[:size], fit.centre[:size]

    def predictors(self, designs: Designs, coefficients: np.ndarray) -> np.ndarray:
        return predictors(
            self.layout, tuple(d._replace(varying=None) for d in designs), coefficients
        )

    def evaluate(
        self, kind: str, designs: Designs, coefficients: np.ndarray, argument: Any
    ) -> np.ndarray:
        layout, centre = self.layout, self.predictors(designs, coefficients)
        values = by_scale(intervals.from_line, layout, coefficients)
        variance, used = np.zeros(centre.shape), [0] * len(designs)
        for place in np.concatenate(layout.groupings):
            term = layout.terms[place]
            varying: Any = designs[term.part].varying
            z = varying.columns[used[term.part] : used[term.part] + term.size]
            covariance = covariance_of(term, values[layout.term_slices[place]], np)
            variance[term.part] += np.tensordot(z[:, None] * z, covariance, ((0, 1), (0, 1)))
            used[term.part] += term.size
        flat = (own.reshape(len(own), -1) for own in (centre, np.sqrt(np.maximum(variance, 0))))
        arguments = np.broadcast_to(argument, centre.shape[1:]).ravel()
        return Population(layout, *flat).evaluate(kind, arguments).reshape(centre.shape[1:])


def require_groups(fitted: Fitted, what: str) -> Grouped:
    if not isinstance(fitted, Grouped):
        raise ModelError(f'{what} needs a model with a group term, such as "y ~ x + (1|site)".')
    return fitted

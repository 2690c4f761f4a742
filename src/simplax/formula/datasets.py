"""Many data sets in one frame: screened, coded once, and cut into padded batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from simplax.errors import DataError
from simplax.formula import checks, frames
from simplax.formula.coder import Coder
from simplax.formula.groupings import Membership
from simplax.formula.specification import Specification
from simplax.model.groups import Groups
from simplax.model.layout import Data, Design, padded_length


def padded_rows(starts: np.ndarray, counts: np.ndarray, length: int) -> np.ndarray:
    """For each data set, its rows in a stacked array. Padding repeats the last."""
    return starts[:, None] + np.minimum(np.arange(length), counts[:, None] - 1)


def gather(designs: tuple[Design, ...], rows: np.ndarray) -> tuple[Design, ...]:
    """Stacked designs as a batch."""
    return jax.tree.map(lambda leaf: np.moveaxis(leaf[..., rows], -2, 0), designs)


class Screen:
    """The rows of a stacked frame that are still in use, and why any data set was refused."""

    def __init__(self, frame: pd.DataFrame, counts: np.ndarray) -> None:
        self.frame = frame
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.reason = np.full(len(counts), "", object)
        self.message = np.full(len(counts), "", object)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.reason))

    def keep(self, rows: np.ndarray) -> None:
        if not rows.all():
            self.frame, self.owner = self.frame[rows], self.owner[rows]

    def refuse(self, dataset: int, reason: str, message: str) -> None:
        if not self.reason[dataset]:
            self.reason[dataset], self.message[dataset] = reason, message

    def apply(self, faults: Iterable[checks.Fault]) -> np.ndarray:
        """Refuse each data set that has a fault. Returns which rows are left."""
        for fault in faults:
            positions = np.flatnonzero(fault.rows)
            datasets, firsts = np.unique(self.owner[positions], return_index=True)
            for dataset, own in zip(
                datasets.tolist(), np.split(positions, firsts)[1:], strict=True
            ):
                self.refuse(dataset, fault.reason, fault.explain(own))
        left = (self.reason == "")[self.owner]
        self.keep(left)
        return left


@dataclass(frozen=True)
class Datasets:
    """Coded data sets, one below the other. A refused one has no rows."""

    coder: Coder
    frame: pd.DataFrame
    working: np.ndarray
    designs: tuple[Design, ...]
    """Of the stated parts."""
    varying: tuple[np.ndarray, ...]
    membership: Membership
    counts: np.ndarray
    dropped: np.ndarray
    """How many rows each lost for missing values."""
    reason: np.ndarray
    """In a few words, why a data set was refused; "" if it was not."""
    message: np.ndarray

    @classmethod
    def code(
        cls,
        model: Specification | Coder,
        frame: pd.DataFrame,
        counts: np.ndarray,
    ) -> "Datasets":
        """Screen and code data sets. A specification learns its coding from the sound ones."""
        specification = model.specification if isinstance(model, Coder) else model
        screen = Screen(frame, counts)
        for name in frame:
            if name not in specification.labels and frames.looks_numeric(screen.frame[name]):
                screen.apply([checks.numbers_as_text(screen.frame[name])])
                screen.frame = screen.frame.assign(**{name: pd.to_numeric(screen.frame[name])})
        absent = checks.missing_values(screen.frame)
        dropped = np.bincount(screen.owner[absent.rows], minlength=len(counts))
        if specification.missing == "drop":
            screen.keep(~absent.rows)
        else:
            screen.apply([absent])
        for dataset in np.flatnonzero(screen.counts == 0).tolist():
            screen.refuse(dataset, "no rows", "The data have no complete rows.")

        screen.frame = frames.plain(screen.frame, specification.labels)
        y = checks.response_values(specification, screen.frame)
        faults = [
            *checks.response_faults(specification, screen.frame, y),
            *checks.covariate_faults(specification, screen.frame),
        ]
        y = y[screen.apply(faults)]
        y = y[screen.apply([checks.constant_response(specification, y, screen.owner)])]
        y = y[screen.apply(list(checks.constant_inputs(specification, screen.frame, screen.owner)))]
        membership = Membership(specification.groupings, screen.frame, screen.counts)
        if (membership.counts == 1).any():
            y = y[screen.apply(checks.lone_levels(membership, screen.owner))]
            membership = Membership(specification.groupings, screen.frame, screen.counts)

        frame = frames.plain(screen.frame, specification.labels)
        if isinstance(model, Coder):
            coder, designs, varying = model, model.stated_designs(frame), model.varying(frame)
        elif len(frame) or not specification.factors:
            coder = Coder(specification, frame)
            designs, varying = coder.first_designs, coder.first_varying
        else:
            several = "No data set can be fitted. In the first: " * (len(counts) > 1)
            raise DataError(several + screen.message[0])
        if varying:
            membership.require_small_border(coder.layout)
        arrays = specification.to_working(y), designs, varying, membership, screen.counts, dropped
        return cls(coder, frame, *arrays, screen.reason, screen.message)

    @cached_property
    def response(self) -> np.ndarray:
        """The observed response, within its bounds even if it was given as a logit."""
        specification = self.coder.specification
        if specification.given_as_logit:
            return specification.from_working(self.working)
        return checks.response_values(specification, self.frame)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each data set, the sum of a value over its rows."""
        owner = np.repeat(np.arange(len(self.counts)), self.counts)
        return np.bincount(owner, values, len(self.counts))

    @cached_property
    def log_stretch(self) -> np.ndarray:
        """What the width of the bounds takes from each log-likelihood. A mass loses nothing."""
        specification = self.coder.specification
        dense = (
            self.total(np.isfinite(self.working)) if specification.family.masses else self.counts
        )
        return dense * np.log(specification.width)

    def rows(self, dataset: int) -> slice:
        return slice(self.starts[dataset], self.starts[dataset] + self.counts[dataset])

    def buckets(self, index: np.ndarray) -> np.ndarray:
        """For each data set, its padded number of rows, and of each grouping's levels."""
        sizes, which = np.unique(self.counts[index], return_inverse=True)
        # Growth curves are often fitted to a dozen rows.
        least = 16 if self.coder.specification.curve else 64
        lengths = np.array([padded_length(rows, least) for rows in sizes], int)[which]
        return np.column_stack([lengths, *self.membership.padded_counts(index)])

    def batch(self, index: np.ndarray) -> tuple[Data, Groups | None]:
        """Some data sets that share their buckets."""
        rows = padded_rows(self.starts[index], self.counts[index], self.buckets(index[:1])[0, 0])
        fields: Any = self.working[rows], gather(self.designs, rows), self.counts[index]
        if not self.varying:
            return Data(*fields), None
        return Data(*fields), self.membership.batch(self.coder.layout, self.varying, index, rows)

    def explain_dependence(self, dataset: int, part: int) -> str:
        """The message for a data set with dependent columns in a part or, past those, a term."""
        coder, layout, rows = self.coder, self.coder.stated, self.rows(dataset)
        if part < len(layout.parts):
            columns = np.asarray(self.designs[part].columns[:, rows])
            return checks.explain_dependence(coder.stated_names[layout.slices[part]], columns)
        place = part - len(layout.parts)
        term, names = layout.terms[place], coder.group_terms[place].parameters
        columns = self.varying[term.grouping][layout.term_columns[place], rows]
        return checks.explain_dependence(names[: term.size], columns)

"""A mixture after the fit: its number of components, and which rows belong to which."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import softmax

from simplax import intervals, runtime
from simplax.assess.fitted import Designs, Fitted, by_scale, predictors, some_rows
from simplax.assess.propagation import row_blocks
from simplax.assess.quantities import log_densities
from simplax.errors import ModelError, listed
from simplax.formula import checks, frames
from simplax.formula.components import Components
from simplax.formula.datasets import Datasets
from simplax.mixture.layout import ABSENT
from simplax.outcomes import Outcomes

_MOST_DRAWS = 1024
"""Memberships average over this many draws, which is about as many as are effective."""


class Jumped(Fitted):
    """A fit with an unknown k. Its draws have all the components, and some of them no weight."""

    simple = False

    def __init__(self, outcomes: Outcomes, index: int) -> None:
        super().__init__(outcomes, index)
        counts, *_, heights = outcomes.draws[index].reshape(len(self.coder.names), -1)
        self._best = np.where(counts == likeliest(outcomes, index), heights, -np.inf).argmax()
        self.estimate = self.values[:, self._best]

    @property
    def values(self) -> Float[np.ndarray, "dimension draws"]:
        return self.outcomes.effects[self.index].reshape(self.layout.dimension, -1)

    @cached_property
    def draws(self) -> Float[np.ndarray, "dimension draws"]:
        lines = by_scale(intervals.to_line, self.layout, self.values)
        return np.nan_to_num(lines, neginf=ABSENT, posinf=-ABSENT)

    @cached_property
    def centre(self) -> np.ndarray:
        """A mean over k would be no mixture, so the best draw at the likeliest k stands in."""
        return self.draws[:, self._best]


def components_of(outcomes: Outcomes, what: str, unknown: bool) -> Components:
    found = outcomes.coder.components
    if found is None or found.family.unknown != unknown:
        wanted = (
            'a mixture whose number of components is unknown: sx.Mixture("beta", range(1, 6))'
            if unknown
            else "a mixture with a fixed number of components"
        )
        hint = " Choose one first, as in fit.given(k=2)." * (found is not None and not unknown)
        raise ModelError(f"{what} needs {wanted}.{hint}")
    return found


def counts_table(outcomes: Outcomes, index: int) -> pd.DataFrame:
    counts = components_of(outcomes, "The posterior of k", True).family.components
    chance, error = (
        outcomes.columns[name][index, 1 : 1 + len(counts)] for name in ("estimate", "mcse")
    )
    return pd.DataFrame({"probability": chance, "mcse": error}, pd.Index(counts, name="k"))


def likeliest(outcomes: Outcomes, index: int) -> int:
    return int(counts_table(outcomes, index)["probability"].idxmax())


def given(outcomes: Outcomes, index: int, k: Any) -> Outcomes:
    """The fit of one data set with k fixed, which is its posterior given k."""
    family = components_of(outcomes, "given", True).family
    if isinstance(k, bool) or np.ndim(k) or k not in family.components:
        raise ModelError(f"k is {k!r}. In this fit it may be {listed(family.components)}.")
    outcomes.priors  # noqa: B018 (priors that a file has lost cannot be used again)
    specification, datasets = copy.copy(outcomes.coder.specification), outcomes.datasets
    specification.family = family.with_size(int(k))
    specification.priors = {name: own for name, own in specification.priors.items() if name != "k"}
    frame = datasets.frame.iloc[datasets.rows(index)]
    own = Datasets.code(specification, frame, np.array([len(frame)]))
    own.dropped[0] = datasets.dropped[index]
    streams = runtime.streams(outcomes.streams[index : index + 1], "given", int(k))
    return Outcomes(own, outcomes.method, streams, outcomes.level).run()


def some_draws(fitted: Fitted, most: int) -> np.ndarray:
    """Evenly spaced posterior draws, or the MLE alone."""
    if not fitted.bayesian:
        return fitted.centre[:, None]
    return fitted.spaced_draws(min(most, fitted.draws.shape[1]))


def joint_logs(
    fitted: Fitted, designs: Designs, working: np.ndarray, draws: np.ndarray
) -> Float[np.ndarray, "components rows draws"]:
    """The log of each component's weight times its density."""
    at, count = predictors(fitted.layout, designs, draws), fitted.layout.family.size  # type: ignore[attr-defined]
    return np.array([log_densities(fitted.layout, at, working, j) for j in range(count)])


def membership(fitted: Fitted, table: frames.Table) -> pd.DataFrame:
    size = components_of(fitted.outcomes, "Membership", False).family.size
    scene, working, specification = fitted.scene(table), fitted.working, fitted.specification
    if table is not None:
        frame = frames.select(table, specification.response.columns)[scene.mask]
        absent = checks.missing_values(frame)
        checks.require_none([] if specification.missing == "drop" else [absent])
        frame = frames.plain(frame[~absent.rows], set())
        y = checks.response_values(specification, frame)
        checks.require_none(checks.response_faults(specification, frame, y))
        working = np.full(len(absent.rows), np.nan)
        working[~absent.rows] = specification.to_working(y)
    draws = some_draws(scene.fitted, _MOST_DRAWS)

    def shares(designs: Designs) -> np.ndarray:
        def block(rows: slice) -> np.ndarray:
            logs = joint_logs(fitted, some_rows(designs, rows), working[rows], draws)
            known = ~np.isnan(working[rows, None])
            return np.where(known, softmax(logs, axis=0).mean(axis=-1).T, np.nan)

        return np.vstack(list(runtime.parallel(block, row_blocks(len(working), draws.shape[1]))))

    return scene.table(pd.RangeIndex(1, size + 1, name="component"), shares)


def classify(shares: pd.DataFrame) -> pd.Series:
    labels = pd.Series(shares.to_numpy().argmax(axis=1) + 1, shares.index, "Int64", "component")
    return labels.mask(shares.isna().any(axis=1).to_numpy())

"""One fitted model."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simplax.assess import (
    bootstrap,
    criteria,
    effects,
    evidence,
    mixtures,
    profiles,
    residuals,
    simulation,
    summaries,
)
from simplax.assess.effects import Variables
from simplax.assess.fitted import Fitted, Scene
from simplax.assess.grouped import require_groups, view_of
from simplax.assess.predict import predict, predict_response, predictive
from simplax.assess.quantities import Quantity
from simplax.curves import Custom
from simplax.errors import probability
from simplax.formula import frames
from simplax.inference.bridge import Evidence
from simplax.outcomes import Outcomes
from simplax.report import tables
from simplax.results import description
from simplax.results.base import BaseFit, Columns

if TYPE_CHECKING:
    import xarray

    from simplax.results.pictures import Pictures


class Fit(BaseFit):
    """The result of `Model.fit`, or one of the results of `Model.fit_many`.

    A method that simulates takes a `seed`. Without one, its draws follow from the fit's own.
    """

    _outcomes: Outcomes

    def __init__(self, outcomes: Outcomes, index: int, seed: int) -> None:
        super().__init__(outcomes, index, seed)
        self._coder = outcomes.coder
        self.nobs = int(outcomes.datasets.counts[index])

    @cached_property
    def _fitted(self) -> Fitted:
        return view_of(self._outcomes, self._index)

    def _columns(self, level: float, interval: str | None) -> Columns:
        index = np.array([self._index])
        return self._coder.reported, summaries.columns(self._outcomes, index, level, interval)

    def _draws(self) -> np.ndarray:
        return self._fitted.outcomes.draws[self._index]

    @property
    def data(self) -> pd.DataFrame:
        """The rows and columns that were fitted, with their original index."""
        datasets = self._outcomes.datasets
        return datasets.frame.iloc[datasets.rows(self._index)]

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The draws for ArviZ. Coefficients lie along `mu_term`, `phi_term` and so on."""
        self._require(True, "idata")
        from simplax.results.idata import posterior_tree

        return posterior_tree(self._fitted)

    @property
    def priors(self) -> dict[str, str]:
        """The prior of each parameter, as text. Empty for ML, which uses none."""
        return description.priors(self._outcomes, self._index)

    @property
    def notes(self) -> list[str]:
        """Advice that is not a failure."""
        return description.notes(self._outcomes, self._index)

    def predict(
        self,
        data: frames.Table = None,
        what: str = "mean",
        level: float = 0.95,
        *,
        groups: str | None = None,
        p: float | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """A quantity for each row of `data`, or of the fitted rows, with its sd and interval.

        `what` is "mean" (masses included), "median", "variance", "quantile" (with `p`),
        "exceedance" (P(Y > `threshold`)), or a parameter of the family, such as "mu". With
        "response", the sd and the interval are those of a new observation.

        With group terms, `groups` says whose prediction it is: each row's own group ("known", the
        default, where an unseen level gets a new effect), a "new" group, the "typical" group
        whose effects are zero, or the "population" of all groups.
        """
        level = probability("level", level)
        if what == "response" and p is None and threshold is None:
            return predict_response(self._drawn_scene(data, groups), level)
        quantity = Quantity.named(self._coder.specification, what, p, threshold, ["response"])
        return predict(self._fitted.scene(data, groups), quantity, level)

    def _drawn_scene(self, data: frames.Table, groups: str | None) -> Scene:
        """A response drawn from the population is one from a new group."""
        if groups == "population" and self._coder.layout.terms:
            return self._fitted.scene(data, "new")._replace(labels=groups)
        return self._fitted.scene(data, groups)

    def predictive(
        self,
        at: float | Sequence[float],
        what: str = "density",
        level: float = 0.95,
        *,
        data: frames.Table = None,
        groups: str | None = None,
    ) -> pd.DataFrame:
        """The response's "density", "cdf" or "exceedance" at each value, averaged over the rows."""
        return predictive(self._fitted.scene(data, groups), at, what, probability("level", level))

    def probability(
        self, parameter: str, *, above: float | None = None, below: float | None = None
    ) -> pd.Series:
        """The posterior probability that a parameter is in a range, with its Monte Carlo error."""
        return summaries.probability_of(self._fitted, parameter, above, below)

    def membership(self, data: frames.Table = None) -> pd.DataFrame:
        """For each row of a mixture, the probability that it came from each component."""
        return mixtures.membership(self._fitted, data)

    def classify(self, data: frames.Table = None) -> pd.Series:
        """Each row's likeliest component."""
        return mixtures.classify(self.membership(data))

    def components(self) -> pd.DataFrame:
        """Where k is unknown, the probability of each k, with its Monte Carlo error."""
        return mixtures.counts_table(self._fitted.outcomes, self._index)

    def given(self, k: int) -> "Fit":
        """Where k is unknown, the fit with k components. It is a new run, with its own checks."""
        return Fit(mixtures.given(self._fitted.outcomes, self._index, k), 0, self.seed)._warned()

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each level's effects: posterior means, or for ML the empirical Bayes modes."""
        fitted = require_groups(self._fitted, "group_effects")
        return fitted.effects_table(probability("level", level))

    def effects(
        self,
        variables: Variables = None,
        what: str = "mean",
        level: float = 0.95,
        *,
        data: frames.Table = None,
        by: str | None = None,
        pairwise: bool = False,
        groups: str | None = None,
        p: float | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """Average marginal effects and contrasts of a quantity of `predict`.

        A number gets its slope, averaged over the rows. A factor gets each level's average
        difference from the first, or with `pairwise` from every other. `{"dose": [0, 10]}`
        contrasts the given values. `by` averages within each value of a column.
        """
        quantity = Quantity.named(self._coder.specification, what, p, threshold)
        level = probability("level", level)
        return effects.effects(self._fitted, variables, data, by, groups, pairwise, quantity, level)

    def margins(
        self,
        variables: Variables = None,
        what: str = "mean",
        level: float = 0.95,
        *,
        data: frames.Table = None,
        by: str | None = None,
        groups: str | None = None,
        p: float | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """Average predictions, with all rows set to each level, quartile or given value in turn."""
        quantity = Quantity.named(self._coder.specification, what, p, threshold)
        level = probability("level", level)
        return effects.margins(self._fitted, variables, data, by, groups, quantity, level)

    def criteria(
        self, names: str | Sequence[str] | None = None, *, likelihood: str | None = None
    ) -> pd.DataFrame:
        """Information criteria, as `simplax.compare` gives them."""
        from simplax.results.comparison import compare

        table = compare({"": self}, names, likelihood=likelihood).droplevel("model")
        return table.drop(columns=["difference", "difference_se"])

    def pointwise(self, *, likelihood: str | None = None) -> pd.DataFrame:
        """Each row's log-likelihood at the estimate; for MCMC also its elpd and Pareto k.

        A marginal likelihood has a term for each outermost group instead.
        """
        fitted: Any = self._fitted
        if criteria.is_marginal([self._outcomes], likelihood):
            rows, index = criteria.marginal(fitted, fitted.clusters), fitted.cluster_names
        else:
            rows, index = fitted.remember(criteria.pointwise), self.data.index
        columns = {} if self._coder.jumps else {"loglik": rows.at_estimate}
        if self._outcomes.bayesian:
            names = "lppd", "elpd_waic", "elpd_loo"
            columns |= {name: rows.terms(name, 0, self.nobs)[0] for name in names}
            columns["pareto_k"] = rows.pareto_k
        return pd.DataFrame(columns, index)

    def marginal_likelihood(self, method: str = "bridge") -> Evidence:
        """Its log and Monte Carlo error, by "bridge" sampling or by "chib" and Jeliazkov's way."""
        return self._fitted.remember(evidence.of_one, method)

    def harmonic_mean(self) -> Evidence:
        """The harmonic mean estimate of the log marginal likelihood.

        It is often wrong by several units, and is here only to compare with papers that use it.
        """
        self._fitted.require(True, "The harmonic mean")
        return evidence.harmonic_mean(criteria.total_log_likelihood(self._fitted))

    def convergence(self) -> pd.DataFrame:
        """Geweke's and Heidelberger and Welch's tests of each chain, beside R-hat and the ESS."""
        return summaries.convergence(self._fitted)

    def cloning(self) -> pd.DataFrame:
        """Data cloning's check: in an identified model, every variance falls as 1 / clones."""
        return summaries.cloning(self._fitted)

    def profile(self, parameters: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each parameter's profile deviance, at values out to the ends of a 99.9% interval."""
        return profiles.curves(self._fitted, self._fitted.chosen(parameters))

    def bootstrap(
        self, resamples: int = summaries.RESAMPLES, *, seed: int | None = None
    ) -> pd.DataFrame:
        """The estimates and status of each refit to a response simulated at the MLE."""
        estimates, status = bootstrap.bootstrap(self._fitted, resamples, seed)
        table = pd.DataFrame(estimates, columns=self._coder.names).rename_axis("resample")
        return table.assign(status=status.astype(str))

    def residuals(self, kind: str = "quantile", *, seed: int | None = None) -> pd.Series:
        """The kind is "quantile" (normal if the model is right), "standardized" or "response"."""
        return residuals.residuals(self._fitted, kind, seed)

    def envelope(
        self,
        kind: str = "quantile",
        level: float = 0.95,
        *,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The sorted residuals, each with its mean and interval over simulated data sets."""
        return residuals.envelope(self._fitted, kind, draws, probability("level", level), seed)

    def order_statistics(
        self, level: float = 0.95, *, draws: int | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The sorted responses, each with its mean and interval over simulated data sets."""
        return residuals.order_statistics(self._fitted, draws, probability("level", level), seed)

    def simulate(
        self,
        data: frames.Table = None,
        *,
        draws: int = 100,
        groups: str | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """New responses, one column for each draw: posterior predictive, or at the MLE."""
        return simulation.simulate(self._drawn_scene(data, groups), draws, seed)

    @property
    def plot(self) -> "Pictures":
        """`fit.plot()` gives an overview, and `fit.plot.density()` and the like one picture."""
        from simplax.results.pictures import Pictures

        return Pictures(self._fitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data to a netCDF file, which `simplax.load` opens."""
        from simplax.results import saving

        saving.save(self._fitted.outcomes, self._index, self.seed, path)

    def _report(self, level: float = 0.95, interval: str | None = None) -> tables.FitReport:
        facts = description.facts(self._outcomes, self._index, self.seed)
        name = summaries.interval_name(interval, self._outcomes.bayesian)
        facts["Interval"] = f"{100 * level:g}%, {summaries.INTERVAL_TITLES[name]}"
        return tables.FitReport(facts, self.summary(level, interval), self.priors, self.notes)


def load(path: str | os.PathLike[str], *, curve: Custom | None = None) -> Fit:
    """Open a fit that `Fit.save` wrote. Nothing in the file is run as code.

    So a fit of a custom curve needs that `curve` again.
    """
    from simplax.results import saving

    outcomes, seed = saving.load(path, curve)
    return Fit(outcomes, 0, seed)

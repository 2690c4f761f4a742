"""Running coded data sets through an engine: the one path of `fit`, `fit_many` and studies."""

import numpy as np
from scipy.special import expit, logit, ndtri

from simplax import inference, runtime
from simplax.diagnostics import Statistics
from simplax.errors import Status, probability
from simplax.families.links import POSITIVE, UNIT, Scale
from simplax.formula.datasets import Datasets
from simplax.inference.methods import MCMC, Method
from simplax.model.build import build_batch
from simplax.model.layout import padded_length
from simplax.model.priors import Priors
from simplax.model.regression import Regression

_BATCH_ROWS = 2**20


def wald_interval(
    estimate: np.ndarray, sd: np.ndarray, scale: Scale, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The Wald interval on the unconstrained scale, mapped back."""
    margin = ndtri((1 + level) / 2) * np.array([-sd, sd])
    with np.errstate(all="ignore"):
        if scale == POSITIVE:
            lower, upper = estimate * np.exp(margin / estimate)
        elif scale == UNIT:
            lower, upper = expit(logit(estimate) + margin / (estimate * (1 - estimate)))
        else:
            lower, upper = estimate + margin
    return np.where(sd == 0, estimate, lower), np.where(sd == 0, estimate, upper)


class Outcomes:
    """The fits of many data sets, as arrays with one row for each."""

    def __init__(
        self,
        datasets: Datasets,
        method: Method,
        streams: runtime.Streams,
        level: float = 0.95,
        progress: runtime.Progress = lambda done: None,
    ) -> None:
        self.datasets, self.method, self.level = datasets, method, level
        self.coder = coder = datasets.coder
        count, size = len(datasets.counts), coder.layout.dimension
        self.bayesian = isinstance(method, MCMC)
        names = Statistics._fields if self.bayesian else Statistics._fields[:4]
        self.columns = {name: np.full((count, size), np.nan) for name in names}
        self.status = np.empty(count, object)
        self.status[:] = Status.INVALID_DATA
        self.reason, self.message = datasets.reason.copy(), datasets.message.copy()
        self.sampler = np.full(count, "", object)
        self.draws = np.empty(count, object)
        self.modes = np.zeros(count, int)
        self.default_priors = np.full((count, 2, size), np.nan)
        """The mean and sd of each default prior, per unit of its uncentred column."""
        self.loglik = np.full(count, np.nan)
        self.covariance = np.full((count, size, size * (not self.bayesian)), np.nan)

        priors = coder.priors if self.bayesian else Priors.arrange({}, coder.layout.scales)
        sizes, which = np.unique(datasets.counts, return_inverse=True)
        lengths = np.array([padded_length(rows) * (rows > 0) for rows in sizes])[which]
        progress(float((lengths == 0).sum()))
        for length in np.unique(lengths[lengths > 0]):
            members = np.flatnonzero(lengths == length)
            # Padded copies of the data are made a batch at a time.
            step = max(_BATCH_ROWS // length, runtime.workers())
            for index in np.array_split(members, -(-len(members) // step)):
                targets, dependent = build_batch(
                    coder.layout, priors, datasets.batch(index, length)
                )
                sound = ~dependent.any(axis=1)
                for dataset, parts in zip(index[~sound], dependent[~sound], strict=True):
                    self.reason[dataset] = "the columns are linearly dependent"
                    self.message[dataset] = datasets.explain_dependence(dataset, parts.argmax())
                    progress(1)
                if not sound.all():
                    index, targets = index[sound], runtime.take(targets, sound)
                if len(index) and isinstance(method, MCMC):
                    self._sample(index, targets, method, streams[index], progress)
                elif len(index):
                    self._maximize(index, targets, progress)
        if not self.bayesian:
            self.columns["lower"], self.columns["upper"] = self.wald_intervals(slice(None), level)

    def _sample(
        self,
        index: np.ndarray,
        targets: Regression,
        method: MCMC,
        streams: runtime.Streams,
        progress: runtime.Progress,
    ) -> None:
        found = inference.sample(targets, method, streams, level=self.level, progress=progress)
        for name, values in found.statistics._asdict().items():
            self.columns[name][index] = values
        self.status[index], self.reason[index] = found.status, found.reason
        self.sampler[index], self.modes[index] = found.sampler, found.modes
        self.draws[index] = found.draws
        self.default_priors[index] = (
            np.stack(targets.defaults, axis=1) / targets.coding.scale[:, None]
        )

    def _maximize(self, index: np.ndarray, targets: Regression, progress: runtime.Progress) -> None:
        found = inference.maximize(targets, progress=progress)
        self.columns["estimate"][index] = found.estimate
        self.columns["sd"][index] = np.sqrt(np.diagonal(found.covariance, axis1=1, axis2=2))
        self.status[index], self.reason[index] = found.status, found.reason
        self.covariance[index] = found.covariance
        stretch = np.log(self.coder.specification.width)
        self.loglik[index] = found.loglik - self.datasets.counts[index] * stretch

    def wald_intervals(self, rows: slice, level: float) -> np.ndarray:
        """The lower and the upper ends, for some of the data sets."""
        estimate, sd = self.columns["estimate"][rows], self.columns["sd"][rows]
        ends = [
            wald_interval(estimate[..., place], sd[..., place], scale, level)
            for place, scale in enumerate(self.coder.layout.scales)
        ]
        return np.moveaxis(np.array(ends), 0, -1)

    def columns_at(self, rows: slice, level: float) -> dict[str, np.ndarray]:
        """The summary columns of some data sets, with intervals at any level."""
        columns = {name: values[rows].copy() for name, values in self.columns.items()}
        if probability("level", level) == self.level:
            return columns
        if not self.bayesian:
            columns["lower"], columns["upper"] = self.wald_intervals(rows, level)
        for place, draws in enumerate(self.draws[rows]):
            if draws is not None:
                ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(1, 2))
                columns["lower"][place], columns["upper"][place] = ends
        return columns

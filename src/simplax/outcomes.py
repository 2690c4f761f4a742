"""Running coded data sets through an engine: the one path of `fit`, `fit_many` and studies."""

from collections.abc import Iterator

import numpy as np

from simplax import inference, intervals, runtime
from simplax.diagnostics import Statistics
from simplax.errors import ModelError, Status, listed
from simplax.formula.datasets import Datasets
from simplax.inference.methods import MCMC, Method
from simplax.model.build import build_batch
from simplax.model.layout import padded_length
from simplax.model.priors import Priors
from simplax.model.regression import Regression

_BATCH_ROWS = 2**20


class Outcomes:
    """The fits of many data sets, as arrays with one row for each. `run` fills them in."""

    def __init__(
        self, datasets: Datasets, method: Method, streams: runtime.Streams, level: float = 0.95
    ) -> None:
        self.datasets, self.method, self.streams, self.level = datasets, method, streams, level
        self.coder = datasets.coder
        count, size = len(datasets.counts), self.coder.layout.dimension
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
        self.lost_priors: dict[str, str] = {}
        """In a fit from a file, the text of any priors that cannot be rebuilt from it."""

    @property
    def priors(self) -> Priors:
        if not self.bayesian:
            return Priors.arrange({}, self.coder.layout.scales)
        if self.lost_priors:
            raise ModelError(
                f"The priors for {listed(self.lost_priors)} were Python objects that a file holds "
                "only as a description. Fit the model again to use them."
            )
        return self.coder.priors

    @property
    def estimated(self) -> np.ndarray:
        """Whether each fit has estimates, be they good or not."""
        return ~np.isnan(self.columns["estimate"]).all(axis=1)

    def targets(self, index: np.ndarray) -> Iterator[tuple[np.ndarray, Regression, np.ndarray]]:
        """Some data sets in batches: their numbers, their targets, and their dependent parts."""
        sizes, which = np.unique(self.datasets.counts[index], return_inverse=True)
        lengths = np.array([padded_length(rows) for rows in sizes], int)[which]
        for length in np.unique(lengths):
            members = index[lengths == length]
            # Padded copies of the data are made a batch at a time.
            step = max(_BATCH_ROWS // length, runtime.workers())
            for some in np.array_split(members, -(-len(members) // step)):
                data = self.datasets.batch(some, length)
                yield some, *build_batch(self.coder.layout, self.priors, data)

    def run(self, progress: runtime.Progress = lambda done: None) -> "Outcomes":
        datasets = self.datasets
        progress(float((datasets.counts == 0).sum()))
        for index, targets, dependent in self.targets(np.flatnonzero(datasets.counts)):
            sound = ~dependent.any(axis=1)
            for dataset, parts in zip(index[~sound], dependent[~sound], strict=True):
                self.reason[dataset] = "the columns are linearly dependent"
                self.message[dataset] = datasets.explain_dependence(dataset, parts.argmax())
                progress(1)
            if not sound.all():
                index, targets = index[sound], runtime.take(targets, sound)
            if len(index) and isinstance(self.method, MCMC):
                self._sample(index, targets, self.method, progress)
            elif len(index):
                self._maximize(index, targets, progress)
        if not self.bayesian:
            self.columns["lower"], self.columns["upper"] = self.wald(slice(None), self.level)
        self._mark_absent_masses()
        return self

    def _sample(
        self, index: np.ndarray, targets: Regression, method: MCMC, progress: runtime.Progress
    ) -> None:
        streams = self.streams[index]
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
        self.loglik[index] = found.loglik - self.datasets.log_stretch[index]

    def _mark_absent_masses(self) -> None:
        specification = self.coder.specification
        for bound, name in specification.family.masses.items():
            absent = self.datasets.total(self.datasets.working == (2 * bound - 1) * np.inf) == 0
            marked = absent & ((self.status == Status.OK) | (self.status == Status.BOUNDARY))
            self.status[marked] = Status.BOUNDARY
            self.reason[marked] = (
                f"no response equals {specification.bounds[bound]:g}, so the data push {name} to "
                "the end of its range"
            )

    def wald(self, rows: slice | np.ndarray, level: float) -> np.ndarray:
        """The lower and the upper ends, for some of the data sets."""
        estimate, sd = self.columns["estimate"][rows], self.columns["sd"][rows]
        ends = [
            intervals.wald(estimate[..., place], sd[..., place], scale, level)
            for place, scale in enumerate(self.coder.layout.scales)
        ]
        return np.moveaxis(np.array(ends), 0, -1)

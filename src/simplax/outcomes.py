"""Running coded data sets through an engine: the one path of `fit`, `fit_many` and studies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from simplax import devices, edges, inference, intervals, runtime
from simplax.buckle import Buckle
from simplax.diagnostics import Statistics
from simplax.errors import ModelError, Status, listed
from simplax.formula.coder import Coder
from simplax.formula.datasets import Datasets
from simplax.inference.ladder import Ladder, plain_search
from simplax.inference.methods import MCMC, ML, DataCloning, Method
from simplax.mixture import sampling
from simplax.mixture.build import build_mixture
from simplax.model.build import ModelPriors, build_any, build_batch
from simplax.model.grid import Gridded, has_grid, require_rule
from simplax.model.groups import Groups
from simplax.model.marginal import Marginal
from simplax.model.quadrature import Rule

_BATCH_ROWS = 2**20


def without_spare(groups: Groups, counts: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """The rows of a flat array of effects that belong to real levels."""
    pairs = zip(groups.shapes, counts, strict=True)
    return effects[np.concatenate([np.tile(np.arange(n) < real, q) for (q, n), real in pairs])]


def require_supported(coder: Coder, method: Method) -> None:
    """Refuse a method that this model does not have, before any work."""
    if method.precision == "float32" and (coder.layout.terms or coder.components):
        raise ModelError('Models with group terms and mixtures run only in precision="float64".')
    if isinstance(method, DataCloning) and coder.layout.family.kinked and not coder.layout.terms:
        raise ModelError(
            f"The {coder.layout.family.component.name} likelihood has corners at its maximum, so "
            'the spread of its clones is no standard error. Use method="ml".'
        )
    if isinstance(method, MCMC) and method.sampler == "buckle":
        if coder.layout.family.name != "stable" or coder.layout.terms:
            raise ModelError('sampler="buckle" is for the stable family, without group terms.')
    elif coder.components:
        sampling.require_mixture_method(coder.components.layout, method)
    elif coder.layout.terms and coder.layout.family.kinked and isinstance(method, ML):
        require_rule(coder.layout, Rule(method.integration, method.points))


class BaseOutcomes:
    """The fits of many data sets under any model, as arrays with one row for each."""

    def __init__(
        self,
        names: list[str],
        scales: Sequence[intervals.Range],
        method: Method,
        count: int,
        level: float,
    ) -> None:
        self.names, self._scales, self.method, self.level = names, scales, method, level
        self.bayesian, size = isinstance(method, MCMC), len(names)
        columns = Statistics._fields[:4] if isinstance(method, ML) else Statistics._fields
        self.columns = {name: np.full((count, size), np.nan) for name in columns}
        self.status = np.empty(count, object)
        self.status[:] = Status.INVALID_DATA
        self.reason, self.message = np.full(count, "", object), np.full(count, "", object)
        """Why a status is not `ok`: in a few words, and in full where there is more to say."""
        self.sampler = np.full(count, "", object)
        self.draws = np.empty(count, object)
        self.loglik = np.full(count, np.nan)
        self.covariance = np.full((count, size, 0 if self.bayesian else size), np.nan)

    @property
    def estimated(self) -> np.ndarray:
        """Whether each fit has estimates, be they good or not."""
        return ~np.isnan(self.columns["estimate"]).all(axis=1)

    def wald(self, index: np.ndarray, level: float) -> np.ndarray:
        """The lower and the upper ends, for some of the data sets."""
        estimate, sd = self.columns["estimate"][index], self.columns["sd"][index]
        return intervals.wald_each(estimate, sd, self._scales, level)

    def _record(
        self, index: np.ndarray, found: inference.Posteriors | inference.Maxima | inference.Clonings
    ) -> None:
        """Keep what an engine found for some of the data sets."""
        self.status[index], self.reason[index] = found.status, found.reason
        if isinstance(found, inference.Maxima):
            sd = np.sqrt(np.diagonal(found.covariance, axis1=1, axis2=2))
            columns, self.loglik[index] = {"estimate": found.estimate, "sd": sd}, found.loglik
        else:
            columns = found.statistics._asdict()
        for name, values in columns.items():
            self.columns[name][index] = values
        if isinstance(found, inference.Posteriors):
            self.sampler[index], self.draws[index] = found.sampler, found.draws
        else:
            self.covariance[index] = found.covariance
            ends = self.wald(index, self.level)
            self.columns["lower"][index], self.columns["upper"][index] = ends

    def _loglik_at_estimates(self, index: np.ndarray, targets: Any) -> np.ndarray:
        values = self.columns["estimate"][index, :, None]
        return inference.log_likelihood_at(targets, values).sum(axis=(1, 2))


class Outcomes(BaseOutcomes):
    """The fits of a model of formulas. `run` fills them in."""

    def __init__(
        self, datasets: Datasets, method: Method, streams: runtime.Streams, level: float = 0.95
    ) -> None:
        self.datasets, self.coder, self.streams = datasets, datasets.coder, streams
        require_supported(self.coder, method)
        count, size = len(datasets.counts), len(self.coder.names)
        super().__init__(self.coder.names, self.coder.layout.scales, method, count, level)
        self.reason[:], self.message[:] = datasets.reason, datasets.message
        self.effects = np.empty(count, object)
        """The draws of any group effects or, where k is unknown, of the components."""
        steps = len(method.clones) if isinstance(method, DataCloning) else 0
        self.cloned = np.full((count, steps, size, size), np.nan)
        """The posterior covariance at each number of clones."""
        self.modes = np.zeros(count, int)
        self.default_priors = np.full((count, 2, self.coder.stated.dimension), np.nan)
        """The mean and sd of each default prior, per unit of its uncentred column."""
        self.lost_priors: dict[str, str] = {}
        """In a fit from a file, the text of any priors that cannot be rebuilt from it."""

    @property
    def priors(self) -> ModelPriors:
        if self.lost_priors:
            raise ModelError(
                f"The priors for {listed(self.lost_priors)} were Python objects that a file holds "
                "only as a description. Fit the model again to use them."
            )
        return self.coder.priors

    def targets(
        self, index: np.ndarray, sampled: bool = False
    ) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        """Some data sets in batches: their numbers, their targets, and their dependent parts.

        Targets that are to be `sampled` have priors, and need only a rough integral.
        """
        layout = self.coder.layout
        priors = self.priors if sampled or self.bayesian else self.coder.no_priors
        builder: Any = build_mixture if self.coder.components else build_any
        buckets, which = np.unique(self.datasets.buckets(index), axis=0, return_inverse=True)
        for number, (length, *_) in enumerate(buckets):
            members = index[which == number]
            # Padded copies of the data are made a batch at a time.
            shares = len(devices.local()) * (1 if runtime.on_cpu() else runtime.workers())
            step = max(_BATCH_ROWS * shares // length, runtime.workers())
            for some in np.array_split(members, -(-len(members) // step)):
                data, groups = self.datasets.batch(some)
                targets, dependent = build_batch(layout, priors, data, groups, builder)
                if groups is not None and not sampled:
                    if layout.family.kinked:
                        targets = Gridded.of(targets)
                    elif not self.coder.components:
                        targets = replace(targets, rule=self.rule(groups))
                yield some, targets, dependent

    def rule(self, groups: Groups) -> Rule:
        """How this fit's likelihood integrates its effects."""
        if isinstance(self.method, ML):
            return Rule(self.method.integration, self.method.points).settled(
                bool(groups.border), groups.parts
            )
        return Rule.best(groups)

    def run(
        self, progress: runtime.Progress = lambda done: None, keep_effects: bool = True
    ) -> "Outcomes":
        datasets, method = self.datasets, self.method
        progress(float((datasets.counts == 0).sum()))
        sampled = not isinstance(method, ML)
        for index, targets, dependent in self.targets(np.flatnonzero(datasets.counts), sampled):
            sound = ~dependent.any(axis=1)
            for dataset, parts in zip(index[~sound], dependent[~sound], strict=True):
                self.reason[dataset] = "the columns are linearly dependent"
                self.message[dataset] = datasets.explain_dependence(dataset, parts.argmax())
                progress(1)
            if not sound.all():
                index, targets = index[sound], runtime.take(targets, sound)
            if not len(index):
                continue
            if isinstance(method, ML):
                self._maximize(index, targets, progress)
                continue
            self.default_priors[index] = _default_priors(targets)
            if isinstance(method, MCMC):
                self._sample(index, targets, method, keep_effects, progress)
            else:
                self._clone(index, targets, method, progress)
        estimates = self.columns["estimate"], self.covariance, self.draws
        found = edges.Findings(self.status, self.reason, self.message, *estimates)
        edges.mark(datasets, found, with_priors=sampled)
        return self

    def _sample(
        self, index: np.ndarray, targets: Any, method: MCMC, keep: bool, progress: runtime.Progress
    ) -> None:
        coder = self.coder
        usual = Ladder([Buckle()], search=plain_search) if method.sampler == "buckle" else None
        found = inference.sample(
            targets,
            method,
            self.streams[index],
            level=self.level,
            latent=keep and (isinstance(targets, Marginal) or coder.jumps),
            ladder=sampling.ladder(targets, method) if coder.components else usual,
            progress=progress,
        )
        self._record(index, found)
        self.modes[index], self.effects[index] = found.modes, found.latent
        if coder.jumps:
            self._finish_jumps(index)
            return
        for number, effects in zip(index, found.latent, strict=True):
            if effects is not None:
                counts = self.datasets.membership.counts[:, number]
                self.effects[number] = without_spare(targets.mixed.groups, counts, effects)

    def _finish_jumps(self, index: np.ndarray) -> None:
        """The last row is the log-likelihood. A P(k = j) has only a mean and its error."""
        log_stretch, chances = self.datasets.log_stretch, self.coder.indicators
        for name in ("estimate", "lower", "upper"):
            self.columns[name][index, -1] -= log_stretch[index]
        for number in index:
            self.draws[number][-1] -= log_stretch[number]
        for name in ("lower", "upper", "ess_tail", "rhat"):
            self.columns[name][index, chances] = np.nan
        self.columns["mcse"][index, chances] = np.nan_to_num(self.columns["mcse"][index, chances])

    def _clone(
        self, index: np.ndarray, targets: Any, method: DataCloning, progress: runtime.Progress
    ) -> None:
        tidy = {"tidy": sampling.tidying(targets)} if self.coder.components else {}
        found = inference.clone(targets, method, self.streams[index], progress=progress, **tidy)
        self._record(index, found)
        self.cloned[index] = found.posterior_covariance
        layout = self.coder.layout
        if layout.terms and layout.family.kinked and not has_grid(layout):
            return
        for some, plain, _ in self.targets(index):
            logs = self._loglik_at_estimates(some, plain)
            self.loglik[some] = logs - self.datasets.log_stretch[some]

    def _maximize(self, index: np.ndarray, targets: Any, progress: runtime.Progress) -> None:
        found = inference.maximize(targets, precision=self.method.precision, progress=progress)
        if isinstance(targets, Marginal):
            edges.settle(self.coder, found)
        self._record(index, found)
        self.loglik[index] -= self.datasets.log_stretch[index]


def _default_priors(targets: Any) -> np.ndarray:
    """As (data sets, mean and sd, parameters). A group term's sd has a half-normal one."""
    pieces = [targets.regression.default_priors]
    for each in targets.mixed.covariances if isinstance(targets, Marginal) else ():
        sd = np.pad(each.default_sd, ((0, 0), (0, len(each.term.pairs))))
        pieces.append(np.stack([0 * sd, sd], axis=1))
    return np.concatenate(pieces, axis=-1)

"""Which samplers a mixture climbs, and how their draws are judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simplax.diagnostics import Statistics
from simplax.errors import ModelError
from simplax.inference.ladder import RUNGS, Ladder, Tidy
from simplax.inference.methods import MCMC, ML, Method
from simplax.inference.modes import Modes, curvature
from simplax.inference.rung import Chains, Job, Rung
from simplax.mixture.chains import Gibbs
from simplax.mixture.collapse import COLLAPSE
from simplax.mixture.layout import MixtureLayout
from simplax.mixture.relabel import relabel
from simplax.model.grid import require_rule
from simplax.model.quadrature import Rule
from simplax.target import Target

_FIRM = 0.4
"""A weight's log odds are firm if their sd at every mode is below this."""


@dataclass(frozen=True)
class _Guarded:
    """A rung that "auto" tries only where it can be trusted.

    Where a component may be empty or may copy another, the posterior has long arms that a sampler
    on the summed likelihood can miss and still pass. So those come first only if the weights are
    firm, and otherwise only after Gibbs allocation has failed.
    """

    rung: Rung
    first: bool

    @property
    def name(self) -> str:
        return self.rung.name

    @property
    def patience(self) -> int:
        return self.rung.patience

    def suits(self, targets: Any, modes: Modes, reason: np.ndarray) -> np.ndarray:
        layout = targets.layout
        if not self.first:
            return (reason != COLLAPSE) & (not layout.plain)
        odds = layout.free_cells % layout.stated.dimension >= layout.weights.start
        sd = np.linalg.norm(modes.curvature.factor[:, :, odds], axis=-1).max(axis=-1, initial=0)
        return ((sd < _FIRM) | (modes.mass < 1e-4)).all(axis=1)

    def warm_up(self, job: Job) -> Chains:
        return self.rung.warm_up(job)


def tidying(targets: Any) -> Tidy:
    """For a batch of mixtures with a fixed number of components."""
    typical = np.asarray(targets.regression.typical)
    return lambda draws, index: relabel(targets.layout, draws, typical[index])


def _no_modes(parameters: int) -> Any:
    """In the place of a search for modes, where the chains start themselves."""

    def search(targets: Target, active: np.ndarray) -> tuple[None, Modes]:
        ones = np.ones((len(active), 1, 1))
        return None, Modes(
            ones, ones.repeat(parameters, -1), curvature(ones[..., None]), ones[..., 0]
        )

    return search


def _judged(layout: MixtureLayout, statistics: Statistics) -> Statistics:
    """Without the indicators of k. A k on which all chains have settled has nothing to mix over."""
    kept = np.delete(np.array(statistics), np.s_[1 : 1 + len(layout.family.components)], axis=-1)
    own = Statistics(*kept)
    own.ess_tail[:, 0] = np.inf
    own.ess_bulk[own.sd[:, 0] == 0, 0], own.rhat[own.sd[:, 0] == 0, 0] = np.inf, 1
    # Where nearly all draws share one k, its distance from the median says nothing.
    own.rhat[:, 0] = np.nan_to_num(own.rhat[:, 0], nan=1)
    return own


def require_mixture_method(layout: MixtureLayout, method: Method) -> None:
    """Refuse a method that this mixture does not have, before any work."""
    if isinstance(method, MCMC):
        if (layout.family.unknown or layout.terms) and method.sampler not in ("auto", "gibbs"):
            raise ModelError(
                f'sampler is "{method.sampler}", but a mixture with group terms or an unknown '
                'number of components has only "auto" and "gibbs".'
            )
    elif layout.family.unknown:
        raise ModelError(
            'An unknown number of components needs method="mcmc". For ML, fit each number in '
            "turn and compare their BIC."
        )
    elif layout.terms:
        if not isinstance(method, ML):
            raise ModelError('A mixture with group terms cannot be cloned. Use method="ml".')
        require_rule(layout, Rule(method.integration, method.points))


def ladder(targets: Any, method: MCMC) -> Ladder:
    layout, auto = targets.layout, method.sampler == "auto"
    gibbs = Gibbs() if auto else Gibbs(leaps=())
    if layout.family.unknown:
        size = 2 + len(layout.family.components) + layout.shared.sum()
        return Ladder((gibbs,), search=_no_modes(size), judged=lambda own: _judged(layout, own))
    if layout.terms:
        return Ladder((gibbs,), tidying(targets), _no_modes(layout.dimension))
    if not auto:
        return Ladder((*RUNGS, gibbs), tidying(targets))
    independence, _, hmc, nuts, _ = RUNGS
    quick = (independence,) if layout.plain else (independence, hmc)
    rungs: tuple[Rung, ...] = (
        *(_Guarded(rung, True) for rung in quick),
        gibbs,
        _Guarded(nuts, False),
    )
    return Ladder(rungs, tidying(targets))

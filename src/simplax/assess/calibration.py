"""Simulation-based calibration: fits of data drawn from the priors, and the ranks of the truths."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import runtime
from simplax.assess.prior_draws import prior_predictive
from simplax.assess.simulation import generator
from simplax.errors import DataError, ModelError, Status, listed
from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.inference.methods import MCMC
from simplax.mixture.relabel import numbering, permuted
from simplax.outcomes import Outcomes

DRAWS = 99
"""Evenly spaced draws of a run, few enough to be nearly independent. A rank is from 0 to this."""
LEAST_ESS = 4 * DRAWS
_DRAWN = "drawn_response"


class Trials(NamedTuple):
    names: list[str]
    values: Float[np.ndarray, "replicates parameters points"]
    """The truth, and then the `DRAWS` draws."""
    status: np.ndarray

    @classmethod
    def of(
        cls, names: list[str], truths: np.ndarray, draws: np.ndarray, status: np.ndarray
    ) -> "Trials":
        values = np.repeat(truths[..., None], 1 + DRAWS, axis=-1)
        for row in np.flatnonzero(status == Status.OK):
            every = draws[row].reshape(len(names), -1)
            values[row, :, 1:] = every[:, np.arange(DRAWS) * every.shape[1] // DRAWS]
        return cls(names, values, status)

    def ranks(self, streams: runtime.Streams) -> pd.DataFrame:
        """Ties, as of a number of components, are broken at random. A failed fit has no ranks."""
        truth, draws = self.values[..., :1], self.values[..., 1:]
        tied = np.isclose(draws, truth, rtol=1e-12, atol=0)
        ranks = ((draws < truth) & ~tied).sum(axis=-1)
        ranks += generator(runtime.streams(streams[:1], "ties")).integers(tied.sum(axis=-1) + 1)
        ranks = np.where((self.status == Status.OK)[:, None], ranks, np.nan)
        return pd.DataFrame(ranks, columns=self.names)


def refitted(
    specification: Specification,
    frame: pd.DataFrame,
    streams: runtime.Streams,
    method: MCMC,
    progress: runtime.Progress,
) -> Trials:
    """For a model of formulas, on the covariates of a frame."""
    observed = Datasets.code(specification, frame, np.array([len(frame)]))
    if observed.reason[0]:
        raise DataError(observed.message[0])
    specification, count, rows = specification.on_working(_DRAWN), len(streams), len(observed.frame)
    frame = observed.frame.assign(**{_DRAWN: observed.working})[specification.columns]
    observed = Datasets.code(specification, frame, np.array([rows]))
    coder = observed.coder
    if coder.defaulted:
        raise ModelError(
            "Default priors follow the data, and calibration needs priors that are fixed "
            f"beforehand. Give some for {listed(coder.defaulted)}."
        )
    template = Outcomes(observed, method, runtime.streams(streams[:1], "prior"))
    truths, working = prior_predictive(template, count)
    frame = frame.iloc[np.tile(np.arange(rows), count)].assign(**{_DRAWN: working.T.ravel()})
    copies = Datasets.code(coder, frame, np.full(count, rows))
    found = Outcomes(copies, method, runtime.streams(streams, "fit")).run(progress, False)
    trials = Trials.of(coder.names, truths.T, found.draws, found.status)
    if coder.jumps:
        kept = np.delete(np.arange(len(coder.names) - 1), coder.indicators)
        return Trials([coder.names[k] for k in kept], trials.values[:, kept], found.status)
    if coder.components:
        # Each draw is numbered by its own means, so that no relabelling can affect a rank.
        layout, flat = coder.components.layout, np.hstack([*trials.values])
        typical = next(template.targets(np.zeros(1, int)))[1].regression.typical
        flat = permuted(layout, flat, numbering(layout, flat, typical.repeat(flat.shape[1], 0)))
        return trials._replace(values=np.array(np.split(flat, count, axis=1)))
    return trials

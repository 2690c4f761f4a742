"""The result of simulation-based calibration."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simplax.assess.calibration import DRAWS
from simplax.errors import DataError, probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHARES = np.arange(1, DRAWS + 1) / (DRAWS + 1)
_SIMULATIONS = 20_000
_MOST_PANELS = 24


class Calibration:
    """Ranks of true values among posterior draws, and tests that they are uniform.

    The test and the band are those of Säilynoja, Bürkner and Vehtari (2022). They hold for all
    points of one parameter's rank ECDF at once.
    """

    def __init__(self, ranks: pd.DataFrame, seed: int) -> None:
        self.ranks, self.seed = ranks, seed
        """One row for each replicate, from 0 to 99. It is NaN where the fit failed."""
        used = ranks.dropna().to_numpy()
        self.used, self.failed = len(used), len(ranks) - len(used)
        if not self.used:
            raise DataError("No fit to data from the priors passed its checks. Give firmer priors.")
        self._counts = (used.T[..., None] <= np.arange(DRAWS)).sum(axis=1)

    @cached_property
    def _tails(self) -> np.ndarray:
        """The pointwise p-value of each count, at each point of the ECDF."""
        from scipy.stats import binom

        law, counts = binom(self.used, _SHARES[:, None]), np.arange(self.used + 1)
        return 2 * np.minimum(law.cdf(counts), law.sf(counts - 1))

    def _least(self, counts: np.ndarray) -> np.ndarray:
        return self._tails[np.arange(DRAWS), counts].min(axis=-1)

    @cached_property
    def _if_uniform(self) -> np.ndarray:
        even = np.full(DRAWS + 1, 1 / (DRAWS + 1))
        drawn = np.random.default_rng(0).multinomial(self.used, even, _SIMULATIONS)
        return np.sort(self._least(drawn.cumsum(axis=1)[:, :-1]))

    def summary(self) -> pd.DataFrame:
        """For each parameter, the mean rank as a share, and the p-value of uniform ranks."""
        rarer = np.searchsorted(self._if_uniform, self._least(self._counts), "right")
        table = {
            "used": self.used,
            "failed": self.failed,
            "mean_rank": self.ranks.mean() / DRAWS,
            "p_value": (rarer + 1) / (_SIMULATIONS + 1),
        }
        return pd.DataFrame(table).rename_axis("parameter")

    def band(self, level: float = 0.95) -> pd.DataFrame:
        """At each share of the ranks, the ends between which a uniform ECDF stays throughout."""
        least = self._if_uniform[int((1 - probability("level", level)) * _SIMULATIONS)]
        inside = self._tails >= least
        ends = inside.argmax(axis=1), self.used - inside[:, ::-1].argmax(axis=1)
        table = dict(zip(("lower", "upper"), np.divide(ends, self.used), strict=True))
        return pd.DataFrame(table, pd.Index(_SHARES, name="share"))

    def plot(self, level: float = 0.95) -> "Figure":
        """Each rank ECDF less the uniform one, in its band. Beyond 24, the worst are shown."""
        from simplax.report.panels import calibration_figure

        p_values = self.summary()["p_value"]
        shown = p_values.index.isin(p_values.nsmallest(_MOST_PANELS).index)
        curves = pd.DataFrame(self._counts.T / self.used, _SHARES, self.ranks.columns)
        return calibration_figure(curves.loc[:, shown], self.band(level), p_values, level)

    def __repr__(self) -> str:
        table = self.summary()
        return (
            f"Calibration over {self.used:,} replicates; {self.failed:,} more failed.\n\n"
            f"{table[['mean_rank', 'p_value']].round(4).to_string()}\n\n"
            f"If all is right, the least of {len(table)} p-values is under "
            f"{0.05 / len(table):.2g} in at most one run of twenty."
        )

"""Paz (2017), chapter 2: Weibull mixtures for a party's votes in 75 municipalities of Sergipe."""

from typing import NamedTuple

import numpy as np
from scipy import stats

import simplax as sx
from experiments.common import NONE, Run, by_component, fit, sample

FAULTY = "The printed Bayes factors rest on a faulty marginal likelihood."
FACTORS = ["2 log B21", "2 log B23", "2 log B31"]


class Election(NamedTuple):
    prior: tuple[float, float, float]
    """a, c and d: each scale is Gamma(a, 0.1), and each shape Gamma(c, d)."""
    factors: list[float]
    scales: list[float]
    shapes: list[float]
    weights: list[float]
    majority: float
    """P(X > 50)."""

    def fits(self, data) -> dict[int, sx.Fit]:
        a, c, d = self.prior
        priors = {"mu": f"Gamma({a}, 0.1)", "shape": f"Gamma({c}, {d})"}
        families = {k: sx.Mixture("weibull", k) for k in (1, 2, 3)}
        return {k: fit(sx.Model("y", family=families[k], priors=priors), data) for k in families}

    @property
    def values(self) -> dict[str, float]:
        return by_component(mu=self.scales, shape=self.shapes, weight=self.weights)


# fmt: off
ELECTIONS = {
    1994: Election((4, 49, 7), [560.0, 133.3, 426.8],
                   [15.57, 28.45], [5.81, 5.18], [0.45, 0.55], 3.15e-6),
    1998: Election((5, 49, 7), [753.7, -7.9, 761.6],
                   [13.91, 22.56, 34.49], [5.38, 6.66, 6.69], [0.47, 0.28, 0.25], 9.76e-5),
    2002: Election((5, 45, 5), [607.9, -3.1, 610.9],
                   [21.01, 31.65, 44.01], [7.18, 8.19, 8.57], [0.28, 0.42, 0.30], 0.0175),
    2006: Election((7, 10, 1), [625.6, -9.4, 635.1],
                   [39.64, 48.69, 58.96], [11.04, 9.65, 8.72], [0.36, 0.42, 0.22], 0.273),
    2010: Election((7, 10, 0.5), [562.2, 18.3, 543.8],
                   [50.17, 62.48], [10.10, 18.12], [0.84, 0.16], 0.459),
}
# fmt: on
HPD_1994 = [(14.09, 17.04), (26.97, 31.00), (4.42, 7.21), (4.00, 6.50), (0.27, 0.61), (0.39, 0.73)]


def evidence(fits: dict[int, sx.Fit]) -> tuple[np.ndarray, np.ndarray]:
    """The log marginal likelihoods, and Table 1's Bayes factors."""
    logs = np.array([each.marginal_likelihood().log for each in fits.values()])
    return logs, 2 * (logs[[1, 1, 2]] - logs[[0, 2, 0]])


def votes_of_1994(run: Run) -> None:
    table, election = run.read("sergipe_pt_votes_1994.csv"), ELECTIONS[1994]
    fits = election.fits({"y": 100 * table["pt_votes"] / table["ballots_cast"]})
    logs, factors = evidence(fits)
    names = [f"log m, k = {k}" for k in fits]
    run.record("1", "1994", names, logs, recomputed=[-273.26, -268.10, -265.46], within=0.3)
    recomputed = [10.3, -5.3, 15.6]
    run.record("1", "1994", FACTORS, factors, election.factors, recomputed, within=0.3, note=FAULTY)

    ours, printed = fits[2].summary()["estimate"], list(election.values.values())
    run.record("2", "1994", ours.index, ours, printed, within=np.diff(HPD_1994) / 2)
    majority = fits[2].predictive(50, "exceedance")["estimate"]
    run.record("2", "1994", "P(X > 50)", majority, election.majority)
    run.save("votes_1994", fits[2].plot.components())


def later_votes(run: Run) -> None:
    """The votes are not to be had, so each year's are simulated from its row of Table 2."""
    for year, election in list(ELECTIONS.items())[1:]:
        k = len(election.weights)
        data = sample(formula="y", family=sx.Mixture("weibull", k), n=75, values=election.values)
        fits, case = election.fits(data), str(year)
        factors = evidence(fits)[1]
        run.record("1", case, FACTORS, factors, election.factors, simulated=True, note=FAULTY)
        run.recovery("2", case, fits[k].summary(), list(election.values.values()))
        majority = fits[k].predictive(50, "exceedance")
        run.recovery("2", case, majority.set_axis(["P(X > 50)"]), election.majority)
        run.save(f"simulated_{year}", fits[k].plot.density())


def arithmetic(run: Run) -> None:
    """Whether the text's means and probabilities follow from Table 2. Nothing is fitted."""
    means = {1994: [14.4, 26.2], 2010: [47.8, 60.7]}
    recomputed = {2002: 0.015, 2006: 0.289, 2010: 0.477}
    for year, election in ELECTIONS.items():
        laws = stats.weibull_min(election.shapes, scale=election.scales)
        case, majority = f"{year}, from the printed values", laws.sf(50) @ election.weights
        # The two tiny probabilities depend on the posterior's spread, so they are not judged.
        reference, within = (recomputed[year], 0.02) if year in recomputed else (NONE, NONE)
        run.record("2", case, "P(X > 50)", majority, election.majority, reference, within=within)
        if year in means:
            run.record("2", case, ["mean[1]", "mean[2]"], laws.mean(), means[year], within=0.1)


PARTS = votes_of_1994, later_votes, arithmetic

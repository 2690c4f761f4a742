"""Paz (2017), chapter 2: Weibull mixtures for a party's votes in 75 municipalities of Sergipe."""

import numpy as np
from scipy import stats

import simplax as sx
from experiments.common import Run, fit, sample
from experiments.tables import NONE
from experiments.tables.paz import ELECTIONS, HPD_1994, LOG_MARGINALS_1994, Election

FAULTY = "The printed Bayes factors rest on a faulty marginal likelihood."
FACTORS = ["2 log B21", "2 log B23", "2 log B31"]


def weibulls(election: Election, k: int) -> sx.Model:
    a, c, d = election.prior
    priors = {"mu": f"Gamma({a}, 0.1)", "shape": f"Gamma({c}, {d})"}
    return sx.Model("y", family=sx.Mixture("weibull", k), priors=priors)


def fits_of(election: Election, data) -> dict[int, sx.Fit]:
    return {k: fit(weibulls(election, k), data) for k in (1, 2, 3)}


def evidence(fits: dict[int, sx.Fit]) -> tuple[np.ndarray, np.ndarray]:
    """The log marginal likelihoods, and Table 1's Bayes factors."""
    logs = np.array([each.marginal_likelihood().log for each in fits.values()])
    return logs, 2 * (logs[[1, 1, 2]] - logs[[0, 2, 0]])


def votes_of_1994(run: Run) -> None:
    election = ELECTIONS[1994]
    fits = fits_of(election, run.data.votes())
    logs, factors = evidence(fits)
    names = [f"log m, k = {k}" for k in fits]
    run.record("1", "1994", names, logs, recomputed=list(LOG_MARGINALS_1994.values()), within=0.3)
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
        fits, case = fits_of(election, data), str(year)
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

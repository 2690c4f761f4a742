"""Paz (2017), chapter 4: mixtures of two simplex regressions, of the municipal HDI on poverty."""

import numpy as np

import simplax as sx
from experiments.common import Run, fit, vague_regression

# As printed: DIC, log marginal likelihood, EAIC and EBIC.
TABLE_7 = [
    [-6521.25, 3627.94, -6505.70, -6447.71],
    [-11122.33, 5544.93, -11112.94, -11066.55],
    [-6537.52, 3769.03, -6523.05, -6465.05],
    [-11146.01, 5553.88, -11133.90, -11075.91],
]
# By importance sampling: DIC, log marginal likelihood, and the highest log-likelihood. M3's
# posterior is a long, bent ridge, so its figures are those of validation/ridge.py.
RECOMPUTED = [
    [-6525.0, 3239.1, 3267.5],
    [-11123.7, 5529.4, 5568.9],
    [-7585.1, 3763.7, 3799.6],
    [-11164.8, 5539.7, 5584.0],
]
FAULTY = "The printed criteria are faulty: M0's marginal likelihood even exceeds its maximum."
MISCOUNTED = "The printed EAIC and EBIC count 10, 8, 10 and 10 parameters, for 5, 7, 7 and 9."
# The printed estimate and 95% interval, and the recomputed estimate.
TABLE_9_M1 = {
    "mu[1].Intercept": (1.301, 1.279, 1.318, 1.296),
    "mu[1].poverty": (-1.396, -1.426, -1.360, -1.390),
    "mu[2].Intercept": (1.598, 1.537, 1.653, 1.590),
    "mu[2].poverty": (-1.827, -1.924, -1.734, -1.812),
    "sigma2[1].Intercept": (-3.045, -3.092, -2.993, -3.103),
    "sigma2[2].Intercept": (-3.189, -3.473, -2.948, -3.073),
    "weight[1]": (0.810, 0.714, 0.877, 0.792),
}


def table_7(run: Run, number: int) -> sx.Fit:
    model = vague_regression("hdi", "poverty", "sigma2", number, sx.Mixture("simplex", 2))
    data, case = run.municipalities(), f"M{number}"
    found, printed, recomputed = fit(model, data), TABLE_7[number], RECOMPUTED[number]
    dic, *others = found.criteria(["dic", "eaic", "ebic"])["value"]
    names, ours = ["DIC", "log m"], [dic, found.marginal_likelihood().log]
    run.record("7", case, names, ours, printed[:2], recomputed[:2], within=[2, 0.5], note=FAULTY)
    run.record("7", case, ["EAIC", "EBIC"], others, printed[2:], note=MISCOUNTED)
    highest = fit(model, data, "ml").loglik
    run.record("7", case, "highest log-likelihood", highest, recomputed=recomputed[2], within=0.1)
    run.save(case, found.plot.components())
    return found


def table_8(run: Run, case: str, found: sx.Fit, printed: list[int]) -> None:
    counts = found.classify().value_counts().sort_index()
    run.record("8", case, ["rows in component 1", "rows in component 2"], counts, printed)


def m0(run: Run) -> None:
    found = table_7(run, 0)
    table_8(run, "M0", found, [1703, 736])
    ours = found.summary()["estimate"].drop("weight[2]")
    # The thesis prints the two means themselves, 0.585 and 0.732, as the intercepts.
    printed = [0.343, 1.005, -2.336, -1.603, 0.693]
    recomputed = [0.341, 1.005, -2.416, -1.622, 0.691]
    run.record("9", "M0", ours.index, ours, printed, recomputed, within=0.02)


def m1(run: Run) -> None:
    found = table_7(run, 1)
    table_8(run, "M1", found, [2325, 114])
    printed, lower, upper, recomputed = np.transpose(list(TABLE_9_M1.values()))
    ours = found.summary()["estimate"][list(TABLE_9_M1)]
    run.record("9", "M1", TABLE_9_M1, ours, printed, recomputed, within=(upper - lower) / 2)
    run.save("M1_effect", found.plot.effects())


def m2(run: Run) -> None:
    table_7(run, 2)


def m3(run: Run) -> None:
    table_7(run, 3)


PARTS = m0, m1, m2, m3

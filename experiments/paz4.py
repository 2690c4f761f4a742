"""Paz (2017), chapter 4: mixtures of two simplex regressions, of the municipal HDI on poverty."""

import numpy as np

import simplax as sx
from experiments.common import Run, fit, vague_regression
from experiments.tables import paz

FAULTY = "The printed criteria are faulty: M0's marginal likelihood even exceeds its maximum."
MISCOUNTED = "The printed EAIC and EBIC count 10, 8, 10 and 10 parameters, for 5, 7, 7 and 9."


def regression(number: int) -> sx.Model:
    return vague_regression("hdi", "poverty", "sigma2", number, sx.Mixture("simplex", 2))


def table_7(run: Run, number: int) -> sx.Fit:
    model, data, case = regression(number), run.data.municipalities(), f"M{number}"
    printed, recomputed = paz.TABLE_7[number], paz.TABLE_7_RECOMPUTED[number]
    found = fit(model, data)
    dic, *others = found.criteria(["dic", "eaic", "ebic"])["value"]
    names, ours = ["DIC", "log m"], [dic, found.marginal_likelihood().log]
    run.record("7", case, names, ours, printed[:2], recomputed[:2], within=[2, 0.5], note=FAULTY)
    run.record("7", case, ["EAIC", "EBIC"], others, printed[2:], note=MISCOUNTED)
    highest = fit(model, data, "ml").loglik
    run.record("7", case, "highest log-likelihood", highest, recomputed=recomputed[2], within=0.1)
    run.save(case, found.plot.components())
    return found


def table_8(run: Run, number: int, found: sx.Fit) -> None:
    counts = found.classify().value_counts().sort_index()
    names = ["rows in component 1", "rows in component 2"]
    run.record("8", f"M{number}", names, counts, paz.TABLE_8[number])


def m0(run: Run) -> None:
    found = table_7(run, 0)
    table_8(run, 0, found)
    ours = found.summary()["estimate"].drop("weight[2]")
    printed, recomputed = paz.TABLE_9_M0, paz.TABLE_9_M0_RECOMPUTED
    run.record("9", "M0", ours.index, ours, printed, recomputed, within=0.02)


def m1(run: Run) -> None:
    found = table_7(run, 1)
    table_8(run, 1, found)
    printed, lower, upper, recomputed = np.transpose(list(paz.TABLE_9_M1.values()))
    ours = found.summary()["estimate"][list(paz.TABLE_9_M1)]
    run.record("9", "M1", paz.TABLE_9_M1, ours, printed, recomputed, within=(upper - lower) / 2)
    run.save("M1_effect", found.plot.effects())


def m2(run: Run) -> None:
    table_7(run, 2)


def m3(run: Run) -> None:
    table_7(run, 3)


PARTS = m0, m1, m2, m3

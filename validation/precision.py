"""float32 beside float64, for a regression of each family on the same data sets."""

from typing import NamedTuple

import numpy as np

import simplax as sx

# The values of each family's parameters beside mu.
FAMILIES = {
    "beta": {"phi": 20},
    "simplex": {"sigma2": 1.5},
    "llogistic": {"phi": 3},
    "kumaraswamy": {"phi": 3},
    "unit_weibull": {"phi": 2},
    "ordered_beta": {"phi": 20, "cut0": -2, "cut1": 1.5},
    "inflated": {"phi": 20, "zero": 0.1, "one": 0.1},
    "weibull": {"shape": 2},
    "normal": {"sigma": 0.5},
    "logistic": {"sigma": 0.5},
    "laplace": {"sigma": 0.5},
    "student_t": {"sigma": 0.5, "nu": 3},
    "stable": {"sigma": 0.5, "alpha": 1.5, "beta": 0.3},
}
ML_LIMIT, MCMC_LIMIT = 0.02, 4.5
"""The largest gaps that pass: in standard errors, and in Monte Carlo standard errors."""


class Gaps(NamedTuple):
    estimate: float
    """The largest, in the units of the limits."""
    sd: float
    """The largest for ML, and the mean for MCMC, as a share."""
    again: int
    """The fits that were left to float64, and so equal its own."""
    statuses: int
    """The fits whose status differs."""


def family_of(name):
    return sx.Inflated("beta", at=[0, 1]) if name == "inflated" else name


def gaps(name, method, count, n=200):
    family = family_of(name)
    values = {"mu.Intercept": -0.5, "mu.x": 0.6, **FAMILIES[name]}
    truth = {"formula": "y ~ x", "family": family, "n": n, "values": values}
    truth["covariates"] = {"x": "Normal(0, 1)"}
    study = sx.Study(seed=1, replicates=count, truth=truth, fits={"ml": {"method": "ml"}})
    data, model = study.simulate(0, range(count)), sx.Model("y ~ x", family=family)
    single, double = (
        model.fit_many(data, method(precision=precision), by="replicate", seed=1, progress=False)
        for precision in ("float32", "float64")
    )
    found, exact = (fits.summary().query("status == 'ok'") for fits in (single, double))
    found, exact = found.align(exact, "inner")
    error = exact["sd"] if method is sx.ML else np.hypot(found["mcse"], exact["mcse"])
    gap, ratio = (found["estimate"] - exact["estimate"]) / error, found["sd"] / exact["sd"] - 1
    redone = (gap.abs() < 1e-9).groupby(exact["replicate"]).all().sum()
    return Gaps(
        gap.abs().max(),
        ratio.abs().max() if method is sx.ML else abs(ratio.mean()),
        int(redone + (double.status != "ok").sum()),
        int((single.status != double.status).sum()),
    )


def checks(names=tuple(FAMILIES)):
    yield "| Family | ML: estimate | sd | again | MCMC: estimate | sd | again |", True
    yield "|---|--:|--:|--:|--:|--:|--:|", True
    for name in names:
        ml, mcmc = gaps(name, sx.ML, 200), gaps(name, sx.MCMC, 50)
        close = ml.estimate < ML_LIMIT and mcmc.estimate < MCMC_LIMIT and max(ml.sd, mcmc.sd) < 0.02
        yield (
            f"| {name} | {ml.estimate:.0e} | {ml.sd:.0e} | {ml.again} | {mcmc.estimate:.1f} | "
            f"{mcmc.sd:.3f} | {mcmc.again} |",
            close and ml.statuses == mcmc.statuses == 0,
        )

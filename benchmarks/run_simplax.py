"""simplax by default, from data in to summary out. Arguments: workload, method or own, count."""

import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

import simplax as sx
from benchmarks import clock, workloads

workload, method, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


def users_w2(x1, x2, x3, y):
    """As a NumPyro user would write it, with no tuning."""
    b = numpyro.sample("mu", dist.Normal(0, 10).expand([4]))
    g = numpyro.sample("phi", dist.Normal(0, 10).expand([2]))
    mean = jax.nn.sigmoid(b[0] + b[1] * x1 + b[2] * x2 + b[3] * x3)
    numpyro.sample("y", dist.BetaProportion(mean, jax.numpy.exp(g[0] + g[1] * x1)), obs=y)


if method == "own":
    model, method = sx.NumPyroModel(users_w2), "mcmc"
elif workload == "W1":
    model = sx.Model(
        "y", family="llogistic", priors={"mu": "Uniform(0, 1)", "phi": "Gamma(0.001, 0.001)"}
    )
elif workload == "W4":
    priors = dict.fromkeys(["mu.Intercept", "mu.x", "phi.Intercept"], "Normal(0, 10)")
    priors["mu.sd(Intercept|g)"] = "HalfNormal(1)"
    model = sx.Model("y ~ x + (1|g)", "phi ~ 1", family="beta", priors=priors)
elif workload == "W5":
    model = sx.Model("y", family=sx.Mixture("simplex", 2), priors=workloads.W5_PRIORS)
elif workload == "W7":
    curve = sx.curves.Gompertz("day")
    model = sx.Model("y", family="student_t", curve=curve, priors=workloads.W7_PRIORS)
else:
    priors = dict.fromkeys(workloads.W2_TERMS, "Normal(0, 10)")
    model = sx.Model(*workloads.W2_FORMULAS, family="beta", priors=priors)
tables = workloads.replicates(workload, count)


def fit_all():
    fits = model.fit_many(tables, method, seed=1, progress=False)
    fits.summary()
    return fits


def draws(fit):
    every = fit.idata["posterior"].data_vars.items()
    variables = [each for name, each in every if each.ndim < 4 and not name.startswith("curve_")]
    return np.concatenate([np.atleast_3d(each.values) for each in variables], axis=2)


_, first = clock.timed(fit_all)
fits, seconds = clock.timed(fit_all)
if method == "ml":
    summary, passed = fits[0].summary(), (fits.status == "ok").mean()
    clock.report(
        first - seconds,
        seconds / count,
        passed=passed,
        estimate=summary["estimate"],
        sd=summary["sd"],
    )
else:
    scored = [draws(fits[place]) for place in range(min(count, 200))]
    clock.report_draws(first - seconds, seconds * len(scored) / count, scored)

"""A parametric bootstrap of one W2 fit. Arguments: simplax or statsmodels, resamples."""

import sys

import numpy as np

from benchmarks import clock, workloads

data, count = workloads.beta_regression(0), int(sys.argv[2])

if sys.argv[1] == "simplax":
    import simplax as sx

    fit = sx.Model(*workloads.W2_FORMULAS, family="beta").fit(data, "ml", seed=1)

    def resample():
        return fit.bootstrap(count).query("status == 'ok'")[workloads.W2_TERMS].to_numpy()

else:
    from statsmodels.othermod.betareg import BetaModel

    x, z = workloads.matrices(data)
    best = BetaModel(data["y"], x, exog_precision=z).fit(disp=False).params
    mu, phi = workloads.expit(x @ best[:4]), np.exp(z @ best[4:])

    def resample():
        rng = np.random.default_rng(1)
        samples = np.clip(
            rng.beta(mu * phi, (1 - mu) * phi, (count, len(mu))), 1e-300, 1 - 2.0**-53
        )
        fits = [BetaModel(y, x, exog_precision=z).fit(best, disp=False) for y in samples]
        return np.array([fit.params for fit in fits if fit.mle_retvals["converged"]])


_, first = clock.timed(resample)
found, seconds = min((clock.timed(resample) for _ in range(2)), key=lambda pair: pair[1])
clock.report(
    first - seconds, seconds, passed=len(found) / count, estimate=found.mean(0), sd=found.std(0)
)

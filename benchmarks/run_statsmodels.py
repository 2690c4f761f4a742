"""statsmodels with standard errors, from ready matrices. Arguments: workload, count."""

import sys

import numpy as np
from statsmodels.othermod.betareg import BetaModel

from benchmarks import clock, workloads

count = int(sys.argv[2])
jobs = [
    (table["y"], *workloads.matrices(table)) for table in workloads.replicates(sys.argv[1], count)
]


def fit(y, x, z):
    result = BetaModel(y, x, exog_precision=z).fit(disp=False)
    return result.params, result.bse, result.mle_retvals["converged"]


fit(*jobs[0])
fits, seconds = clock.timed(lambda: [fit(*job) for job in jobs])
estimates, errors, converged = zip(*fits, strict=True)
clock.report(0.0, seconds / count, passed=np.mean(converged), estimate=estimates[0], sd=errors[0])

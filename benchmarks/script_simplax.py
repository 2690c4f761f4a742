"""One W2 fit as a simplax user would write it. Arguments: seed, n."""

import sys

import numpyro.distributions as dist

import simplax as sx
from benchmarks.workloads import W2_FORMULAS, W2_TERMS, beta_regression

seed, n = map(int, sys.argv[1:])
model = sx.Model(*W2_FORMULAS, family="beta", priors=dict.fromkeys(W2_TERMS, dist.Normal(0, 10)))
fit = model.fit(beta_regression(seed, n), seed=seed)
print(fit)
sys.exit(fit.status != "ok")

"""W5 with 100,000 rows, compiling included. Argument: auto, gibbs or unknown."""

import sys

import simplax as sx
from benchmarks import clock, workloads

case = sys.argv[1]
family = sx.Mixture("simplex", range(1, 6) if case == "unknown" else 2)
model = sx.Model("y", family=family, priors=workloads.W5_PRIORS)
method = sx.MCMC(sampler="gibbs" if case == "gibbs" else "auto")
data = workloads.simplex_mixture(0, 100_000)
fit, seconds = clock.timed(lambda: model.fit(data, method, seed=1, progress=False))
after = "-" if case == "unknown" else f"{clock.timed(fit.membership)[1]:.1f}"
name = "k from 1 to 5" if case == "unknown" else f"k = 2, {fit.sampler}"
print(f"{name} | {fit.status} | {seconds:.1f} | {after}")

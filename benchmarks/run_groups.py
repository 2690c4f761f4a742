"""One fit like W4, as a whole process. Arguments: method, groups, rows in each, and fits.

It prints the status, the sampler, and the seconds that the last fit took.
"""

import sys
import time

import numpy as np

import simplax as sx
from benchmarks import workloads

method, groups, rows, fits = sys.argv[1], *map(int, sys.argv[2:5])
nested = sys.argv[5:] == ["nested"]
model = sx.Model(f"y ~ x + (1|{'outer/' * nested}g)", family="beta")
for seed in range(fits):
    data = workloads.beta_mixed(seed, groups, rows)
    if nested:
        data["outer"] = data["g"] // 5
        shift = 0.4 * np.random.default_rng(seed + 100).standard_normal(groups)[data["outer"]]
        data["y"] = workloads.expit(np.log(data["y"] / (1 - data["y"])) + shift)
    start = time.perf_counter()
    fit = model.fit(data, method, seed=1, progress=False)
print(fit.status, fit.sampler or "", time.perf_counter() - start, sep="|")

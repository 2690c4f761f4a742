"""One family's fits, and the steps after them, on shapes that played no part in tuning."""

import json
import sys

import numpy as np

import simplax as sx
from benchmarks import clock
from benchmarks.steps import OWN, SHARED
from validation.precision import FAMILIES, family_of

SIZES, ROWS = (170, 1700), 17_000
name = sys.argv[1]
values = {"mu.Intercept": -0.3, "mu.x": 0.5, "mu.z": -0.2, "mu.g[T.b]": 0.3, **FAMILIES[name]}
covariates = {"x": "Normal(0, 1)", "z": "Uniform(0, 2)", "g": ["a", "b"]}
truth = {"formula": "y ~ x + z + g", "family": family_of(name), "values": values}
study = sx.Study(
    seed=314,
    replicates=1,
    truth=truth | {"covariates": covariates},
    grid={"n": SIZES},
    fits={"ml": {"method": "ml"}},
)
model, found = sx.Model(truth["formula"], family=truth["family"]), {"fits": {}, "steps": {}}
STEPS = {key: step for key, step in (SHARED | OWN["mcmc"]).items() if not key.startswith("plot")}
for method in ("ml", "mcmc"):
    for row, n in enumerate(SIZES):
        data = study.simulate(row, range(ROWS // n // (5 if name == "stable" else 1)))

        def fit_all(data=data, method=method):
            return model.fit_many(data, method, by="replicate", seed=1, progress=False)

        (_, cold), (fits, warm) = clock.timed(fit_all), clock.timed(fit_all)
        found["fits"][f"{method} {n}"] = [
            cold - warm,
            warm / len(data),
            np.mean(fits.status == "ok"),
        ]
for key, step in STEPS.items():
    try:
        found["steps"][key] = [clock.timed(step, fits[place])[1] for place in (0, 1)]
    except sx.ModelError:
        found["steps"][key] = [np.nan] * 2
print(json.dumps(found))

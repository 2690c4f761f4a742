"""One family's fits, and the steps after them, on shapes that played no part in tuning.

Arguments: the family, the structure, and "steps" to time those and a second, larger size.
"""

import itertools
import json
import sys

import numpy as np

import simplax as sx
from benchmarks import clock
from benchmarks.steps import steps_for
from validation.combinations import truth_of

SIZES, ROWS = (170, 1700), 5100
METHODS = {
    "plain": ("ml", "mcmc", "cloning"),
    "groups": ("ml", "mcmc"),
    "mixture": ("ml", "mcmc"),
    "unknown k": ("mcmc",),
}
TITLES = {"ml": "ML", "mcmc": "MCMC", "cloning": "Cloning"}
name, structure, *thorough = sys.argv[1:]


def case(n):
    """A model, and some data sets of its own."""
    truth = truth_of(name, structure, n, groups=n // 10)
    if structure == "plain":
        truth["formula"] += " + z + f"
        truth["covariates"] |= {"z": "Uniform(0, 2)", "f": ["a", "b"]}
        truth["values"] |= {"mu.z": -0.2, "mu.f[T.b]": 0.3}
    study = sx.Study(seed=314, replicates=1, truth=truth, fits={"ml": {"method": "ml"}})
    model = sx.Model(truth["formula"], family=truth["family"])
    if structure == "unknown k":
        model = sx.Model("y", family=sx.Mixture(name, range(1, 5)))
    return model, study.simulate(0, range(max(2, ROWS // n // (1 if structure == "plain" else 5))))


def time_steps(fits, method):
    found = {}
    for key, step in steps_for(method, structure).items():
        try:
            found[key] = [clock.timed(step, fits[place])[1] for place in (0, 1)]
        except sx.ModelError:
            continue
    return found


def measure(method, n):
    model, data = case(n)

    def fit_all():
        return model.fit_many(data, method, by="replicate", seed=1, progress=False)

    (_, cold), (fits, warm) = clock.timed(fit_all), clock.timed(fit_all)
    followed = thorough and method != "cloning" and (n == SIZES[-1] or structure != "plain")
    return {
        "compile": cold - warm,
        "row": warm / len(data),
        "ok": np.mean(fits.status == "ok"),
        "steps": time_steps(fits, method) if followed else {},
    }


methods = [each for each in METHODS[structure] if (each, name) != ("cloning", "laplace")]
cases = itertools.product(methods, SIZES if thorough else SIZES[:1])
print(json.dumps({f"{TITLES[method]} {n:,}": measure(method, n) for method, n in cases}))

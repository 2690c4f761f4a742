"""nutpie, tuned: a hand-written likelihood, two short chains and the raw trace.

Arguments: workload, count.
"""

import sys

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor.tensor as pt

from benchmarks import clock, workloads

workload, count = sys.argv[1], int(sys.argv[2])
DRAWS = {"W1": 700, "W4": 600, "W7": 1100}.get(workload, 750)
NAMES = ["mu", "phi", *["sd"] * (workload == "W4")]
if workload == "W7":
    NAMES = list(workloads.W7_PRIORS)
tables = list(map(workloads.for_peers, workloads.replicates(workload, count)))


def compile_model():
    with pm.Model() as model:
        data = {
            name: pt.specify_shape(pm.Data(name, array), array.shape)
            for name, array in tables[0].items()
        }
        if workload == "W1":
            mu, phi = pm.Uniform("mu", 0, 1), pm.Gamma("phi", 0.001, 0.001)
            law = pm.Logistic.dist(pm.math.logit(mu), 1 / phi)
            logs = pm.logp(law, data["log_y"] - data["log1m_y"])
        elif workload == "W7":
            top, rate = pm.LogNormal("asymptote", 3, 1), pm.LogNormal("rate", -3, 1)
            turn = pm.Deterministic("inflection", 95 + 50 * pm.Normal("z"))
            mean = top * pt.exp(-pt.exp(-rate * (data["day"] - turn)))
            law = pm.StudentT.dist(
                pm.Uniform("nu", 2, 100), mu=mean, sigma=pm.HalfNormal("sigma", 2)
            )
            logs = pm.logp(law, data["y"])
        else:
            if workload == "W4":
                beta, phi = pm.Normal("mu", 0, 10, shape=2), pt.exp(pm.Normal("phi", 0, 10))
                centred = pm.Normal("u", beta[0], pm.HalfNormal("sd", 1), shape=50)
                mean = pt.sigmoid(centred[data["g"]] + beta[1] * data["x"])
            else:
                mean = pt.sigmoid(data["x"] @ pm.Normal("mu", 0, 10, shape=4))
                phi = pt.exp(data["z"] @ pm.Normal("phi", 0, 10, shape=2))
            a = mean * phi
            logs = pt.gammaln(phi) - pt.gammaln(a) - pt.gammaln(phi - a)
            logs += a * data["log_y"] + (phi - a) * data["log1m_y"]
        pm.Potential("likelihood", logs.sum())
    # Without dispersed starts, no chain of a curve begins on a plateau of the likelihood.
    options = {"jitter_rvs": set()} if workload == "W7" else {}
    return nutpie.compile_pymc_model(model, backend="numba", **options)


def fit(table, seed, tune=100, draws=DRAWS):
    options = {"chains": 2, "cores": 1, "progress_bar": False, "return_raw_trace": True}
    trace = nutpie.sample(compiled.with_data(**table), tune=tune, draws=draws, seed=seed, **options)

    def column(chain, name):
        values = chain.column(name)
        values = values.flatten() if hasattr(values, "flatten") else values
        return values.to_numpy(zero_copy_only=False).reshape(chain.num_rows, -1)[-draws:]

    chains = map(pyarrow.record_batch, trace.get_arrow_trace()[0])
    return np.array([np.hstack([column(chain, name) for name in NAMES]) for chain in chains])


compiled, compiling = clock.timed(compile_model)
fit(tables[0], 0, 30, 10)  # Lazy imports are not charged to the fits.
fits, seconds = clock.timed(lambda: [fit(table, seed) for seed, table in enumerate(tables, 1)])
clock.report_draws(compiling, seconds, fits)

"""Every step after a fit, beside the fit itself, in wall seconds with all code compiled."""

import io
import tempfile
import time

import simplax as sx
from benchmarks import workloads


def drawn(figure):
    figure.savefig(io.BytesIO())


def round_trip(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(f"{folder}/fit.nc")
        sx.load(f"{folder}/fit.nc")


SHARED = {
    "criteria": lambda fit: fit.criteria(),
    "predict: mean": lambda fit: fit.predict(),
    "predict: quantile": lambda fit: fit.predict(what="quantile", p=0.9),
    "predict: exceedance": lambda fit: fit.predict(what="exceedance", threshold=0.5),
    "predict: response": lambda fit: fit.predict(what="response"),
    "effects": lambda fit: fit.effects(),
    "margins": lambda fit: fit.margins(),
    "residuals: quantile": lambda fit: fit.residuals(),
    "residuals: standardized": lambda fit: fit.residuals("standardized"),
    "envelope": lambda fit: fit.envelope(),
    "order statistics": lambda fit: fit.order_statistics(),
    "simulate": lambda fit: fit.simulate(),
    "plot: density": lambda fit: drawn(fit.plot.density()),
    "plot: effects": lambda fit: drawn(fit.plot.effects()),
    "plot: residuals": lambda fit: drawn(fit.plot.residuals()),
    "plot: predictive check": lambda fit: drawn(fit.plot.predictive_check()),
    "save and load": round_trip,
}
OWN = {
    "mcmc": {
        "HPD intervals": lambda fit: fit.summary(interval="hpd"),
        "convergence tests": lambda fit: fit.convergence(),
        "marginal likelihood": lambda fit: fit.marginal_likelihood(),
        "plot: trace": lambda fit: drawn(fit.plot.trace()),
    },
    "ml": {
        "profile intervals": lambda fit: fit.summary(interval="profile"),
        "plot: profile": lambda fit: drawn(fit.plot.profile()),
        "bootstrap of 1,000": lambda fit: fit.bootstrap(),
    },
}


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


model = sx.Model(*workloads.W2_FORMULAS, family="beta")
cases = [(method, n) for method in OWN for n in (200, 20_000)]
table = {}
for method, n in cases:
    for seed in (0, 1):  # The first round compiles.
        data = workloads.beta_regression(seed, n)
        fit = model.fit(data, method, seed=1, progress=False)
        times = {"the fit": seconds(model.fit, data, method)}
        times |= {name: seconds(step, fit) for name, step in (SHARED | OWN[method]).items()}
    for name, taken in times.items():
        missed = taken > max(times["the fit"], 1)
        table.setdefault(name, {})[method, n] = f"**{taken:.2f}**" if missed else f"{taken:.2f}"

print(f"| Step | {' | '.join(f'{method.upper()}, n = {n:,}' for method, n in cases)} |")
print("|---|" + "--:|" * len(cases))
for name, cells in table.items():
    print(f"| {name} | {' | '.join(cells.get(case, '') for case in cases)} |")

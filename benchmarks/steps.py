"""Every step that may follow a fit."""

import io
import tempfile
import time

import simplax as sx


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
PARTICULAR = {
    "groups": {
        "group effects": lambda fit: fit.group_effects(),
        "predict: population mean": lambda fit: fit.predict(groups="population"),
        "criteria, effects integrated out": lambda fit: fit.criteria(likelihood="marginal"),
    },
    "mixture": {"membership": lambda fit: fit.membership()},
    "unknown k": {"given k": lambda fit: fit.given(k=2)},
}


def steps_for(method, structure):
    """With a shorter bootstrap, as one of a mixture may take a minute."""
    steps = SHARED | OWN[method] | PARTICULAR.get(structure, {})
    if steps.pop("bootstrap of 1,000", None):
        steps["bootstrap of 100"] = lambda fit: fit.bootstrap(100)
    return steps


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start

"""Plain mixtures: moves against their priors, and eight points against a sum over allocations."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import softmax

import simplax as sx
from experiments import paz3
from experiments.tables.paz import EIGHT, EIGHT_LOG_MARGINALS
from validation import allocations
from validation.allocations import Priors
from validation.mixtures import moves
from validation.mixtures.limits import FALSE_ALARM, FARTHEST, LEAST_MOVED
from validation.mixtures.tables import simplex_sample


def _shaped(family, shape, rate):
    text = {"mu": "Beta(2, 2)", "phi": f"Gamma({shape}, {rate})"}
    return Priors(family, stats.beta(2, 2), stats.gamma(shape, scale=1 / rate), text)


PRIORS = {
    "simplex": Priors("simplex", stats.uniform(), stats.invgamma(2, scale=0.5), paz3.PRIORS),
    "normal": allocations.richardson_green(EIGHT),
    "beta": _shaped("beta", 3, 0.1),
    "llogistic": _shaped("llogistic", 4, 1),
    "kumaraswamy": _shaped("kumaraswamy", 4, 1),
    "unit_weibull": _shaped("unit_weibull", 4, 1),
    "weibull": Priors(
        "weibull",
        stats.gamma(3, scale=0.2),
        stats.gamma(5),
        {"mu": "Gamma(3, 5)", "shape": "Gamma(5, 1)"},
    ),
}
PRIORS["simplex, Dirichlet(2.5)"] = PRIORS["simplex"].changed(
    {"weight": "Dirichlet(2.5)"}, concentration=2.5
)
PRIORS["beta, Poisson(2)"] = PRIORS["beta"].changed({"k": "Poisson(2)"}, counts=stats.poisson(2))
PRIORS["beta, shared phi"] = PRIORS["beta"]._replace(shared=("phi",))
PRIORS["normal, all options"] = PRIORS["normal"].changed(
    {"weight": "Dirichlet(2.5)", "k": "Poisson(2)"},
    concentration=2.5,
    counts=stats.poisson(2),
    shared=("sigma",),
)


def plain_model(priors, k=None):
    family = sx.Mixture(priors.family, k or range(1, priors.most + 1), shared=priors.shared)
    text = {name: law for name, law in priors.text.items() if not (k and name == "k")}
    return sx.Model("y", family=family, priors=text)


def invariance(name, move, count, steps=200):
    """Draws from the prior must still follow it after any number of moves without the likelihood.

    Gives P(k), the p-values of k and of a random component's three numbers, and the share of draws
    whose k has changed. The draws are independent, so the tests are exact.
    """
    priors, rng = PRIORS[name], np.random.default_rng(0)
    start, *drawn = priors.draw(rng, count)
    after = moves.moved(plain_model(priors), {"y": EIGHT}, move, *drawn, steps)
    k = (after[2] > 0).sum(axis=1)
    counts = np.bincount(k, minlength=priors.most + 1)[1:]

    def picked(mixtures):
        chosen = (rng.random(mixtures[2].shape) * (mixtures[2] > 0)).argmax(axis=1)
        return [own[np.arange(len(own)), chosen].round(9) for own in mixtures]

    pairs = zip(picked(after), picked(priors.draw(rng, 5 * count)[1:]), strict=True)
    p_values = [stats.chisquare(counts, count * priors.chances).pvalue]
    p_values += [stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs]
    return counts / count, np.array(p_values), (k != start).mean()


def eight_points(name, sampler="auto", ess=20_000):
    """The fit with an unknown k, and the exact P(k | y). At this ESS, 0.01 is over four errors."""
    priors, method = PRIORS[name], sx.MCMC(ess=ess, sampler=sampler)
    fit = plain_model(priors).fit({"y": EIGHT}, method, seed=1, progress=False)
    return fit, allocations.posterior_of_k(priors, priors.coordinate(EIGHT))


def _by_evidence(fit, counts):
    """Among some k, P(k | y) by reversible jump and from fits of each k, and the gap's error.

    The prior of k must be uniform.
    """
    chances, errors = fit.components().loc[counts].to_numpy().T
    logs, own = np.transpose([fit.given(k).marginal_likelihood() for k in counts])
    jumped, bridged = chances / chances.sum(), softmax(logs)
    slopes = np.diag(bridged) - np.outer(bridged, bridged)
    return jumped, bridged, np.hypot(errors / chances.sum(), np.linalg.norm(slopes * own, axis=1))


def _moves(names=tuple(PRIORS)):
    for name, move in itertools.product(names, moves.MOVES):
        chances, p_values, changed = invariance(name, move, 10_000)
        yield (
            f"{name:24}{move:10}P(k) = {chances.round(3)}, p = {p_values.round(3)}, "
            f"{changed:.0%} moved",
            p_values.min() > FALSE_ALARM and changed > LEAST_MOVED,
        )


def _jumps(names=tuple(PRIORS), alone=("simplex", "normal", "weibull", "beta, shared phi")):
    runs = [(name, "auto") for name in names] + [(name, "gibbs") for name in alone]
    for name, sampler in runs:
        (fit, exact), priors = eight_points(name, sampler), PRIORS[name]
        chances, errors = fit.components().to_numpy().T
        gap, worst = np.abs(chances - exact).max(), np.abs((chances - exact) / errors).max()
        prior, errors = moves.prior_of_k(plain_model(priors), {"y": EIGHT}, sampler, 100)
        off = np.abs((prior - priors.chances) / errors).max()
        yield (
            f"{name:24}{sampler:6}P(k | y) within {gap:.4f} ({worst:.1f} errors); with the "
            f"likelihood off, within {np.abs(prior - priors.chances).max():.4f} ({off:.1f})",
            fit.status == "ok" and gap < 0.01 and max(worst, off) < FARTHEST,
        )


def _evidence(counts=range(1, 6)):
    for k in counts:
        fit = plain_model(PRIORS["simplex"], k).fit({"y": EIGHT}, seed=1, progress=False)
        for method in ("bridge", "chib"):
            (log, error), exact = fit.marginal_likelihood(method), EIGHT_LOG_MARGINALS[k - 1]
            yield (
                f"eight points, k = {k}, {method:7}{log:.3f} ({error:.3f}) for {exact}",
                abs(log - exact) < FARTHEST * error,
            )


def _agreement(sizes=(100, 250)):
    for n in sizes:
        data = simplex_sample("M1", np.random.default_rng(n), n)
        fit = plain_model(PRIORS["simplex"]).fit(data, sx.MCMC(ess=10_000), seed=1, progress=False)
        jumped, bridged, errors = _by_evidence(fit, [2, 3, 4, 5])
        yield (
            f"n = {n}: P(k = 2, ..., 5) {jumped.round(3)} by jumps, {bridged.round(3)} by bridges",
            (np.abs(jumped - bridged) < FARTHEST * errors).all(),
        )


def checks():
    return itertools.chain(_moves(), _jumps(), _evidence(), _agreement())

"""Exact marginal likelihoods of mixtures on a few rows, by summing over every allocation.

Each subset of the rows is integrated on a grid as one component. Nothing here uses simplax.
Coordinates are those of `reference.log_density`: the location's, and the log of the spread.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, gammaln, logit, softmax

from validation import reference


class Priors(NamedTuple):
    """SciPy's laws of a plain mixture's parameters, and the same as simplax takes them."""

    family: str
    mu: Any
    spread: Any
    """Or None for Richardson and Green's: 1 / sigma² is Gamma(2, rate), and the rate `rate`."""
    text: dict[str, str]
    most: int = 5
    concentration: float = 1.0
    counts: Any = None
    """The law of k before it is cut to 1, ..., `most`. None is uniform."""
    shared: tuple[str, ...] = ()
    """Empty, or the name of the spread."""
    rate: Any = None

    @property
    def chances(self):
        k = np.arange(1, self.most + 1)
        return softmax(self.counts.logpmf(k) if self.counts else 0.0 * k)

    def changed(self, text, **laws):
        """With further priors, each given both ways."""
        return self._replace(text=self.text | text, **laws)

    def coordinate(self, mu):
        return {"normal": np.asarray, "weibull": np.log}.get(self.family, logit)(mu)

    def draw(self, rng, count):
        """k, and as (count, most) the coordinates and the weights, which are 0 beyond k."""
        k = 1 + rng.choice(self.most, count, p=self.chances)
        shape = count, 1 if self.shared else self.most
        if self.spread:
            spread = np.log(self.spread.rvs(shape, random_state=rng))
        else:
            spread = np.log(self.rate.rvs((count, 1), rng) / rng.gamma(2, size=shape)) / 2
        location = self.coordinate(self.mu.rvs((count, self.most), random_state=rng))
        sizes = rng.gamma(self.concentration, size=location.shape)
        sizes *= np.arange(self.most) < k[:, None]
        weights = sizes / sizes.sum(axis=1, keepdims=True)
        return k, location, np.broadcast_to(spread, location.shape), weights


def richardson_green(y):
    """Their priors for a normal mixture, which are simplax's defaults."""
    width = np.ptp(y)
    location, rate = stats.norm(min(y) + width / 2, width), stats.gamma(0.2, scale=width**2 / 10)
    return Priors("normal", location, None, {}, rate=rate)


def _location_grid(priors, z):
    """Points and their prior masses. It is fine around each row, where a narrow component sits."""
    even = priors.coordinate(priors.mu.ppf(expit(np.linspace(-12, 12, 501))))
    edges = np.unique([*even, *np.ravel([reference.stretched(at, 1e-3, 1, 121) for at in z])])
    inverse = reference.INVERSE_LINKS[reference.default_link(priors.family)]
    return (edges[1:] + edges[:-1]) / 2, np.diff(priors.mu.cdf(inverse(edges)))


def _spread_grid(priors):
    """Points, their masses as (points, values) at each value of what is common, and its masses."""
    if priors.spread is None:
        spread, step = np.linspace(-9, 5, 141, retstep=True)
        rate, gap = np.linspace(-18, 6, 73, retstep=True)
        given = 2 * step * stats.loggamma(2).pdf(rate - 2 * spread[:, None])
        common = gap * priors.rate.pdf(np.exp(rate)) * np.exp(rate)
        return spread, given, common
    spread, step = np.linspace(*np.log(priors.spread.ppf([1e-10, 1 - 1e-10])), 161, retstep=True)
    masses = step * priors.spread.pdf(np.exp(spread)) * np.exp(spread)
    return spread, masses[:, None], np.ones(1)


def _products(densities):
    """Along the first axis, the product over each subset. Row j is bit j of a subset's number."""
    products = np.ones_like(densities[:1])
    for row in densities:
        products = np.concatenate([products, products * row])
    return products


def log_marginals(priors, z):
    """log m(y | k) for k = 1, ..., `most`."""
    n, nu = len(z), priors.concentration
    location, masses = _location_grid(priors, z)
    spread, given, common = _spread_grid(priors)
    if priors.shared:
        given, common = np.eye(len(spread)), given @ common
    subsets = []
    for at in spread:
        with np.errstate(all="ignore"):
            densities = np.exp(reference.log_density(priors.family, z[:, None], location, at))
        low, high = map(_products, np.array_split(np.nan_to_num(densities), 2))
        subsets.append(((high * masses) @ low.T).ravel())
    sizes = np.array([subset.bit_count() for subset in range(2**n)])
    one = np.exp(gammaln(nu + sizes) - gammaln(nu))[:, None] * (np.transpose(subsets) @ given)
    one[0] = 1

    # Each row is in the newest component, in an older one, or in neither.
    places = np.array(list(itertools.product(range(3), repeat=n)))
    newest, older = ((places == each) @ 2 ** np.arange(n) for each in (0, 1))
    several, logs = one, []
    for k in range(1, priors.most + 1):
        logs.append(np.log(several[-1] @ common) + gammaln(k * nu) - gammaln(k * nu + n))
        terms, several = one[newest] * several[older], np.zeros_like(one)
        np.add.at(several, newest | older, terms)
    return np.array(logs)


def posterior_of_k(priors, z):
    return softmax(log_marginals(priors, z) + np.log(priors.chances))


def predictive_density(priors, z, at, k=None):
    """The density of one more response, given k or averaged over it."""
    ratios = np.exp(log_marginals(priors, np.append(z, at)) - log_marginals(priors, z))
    return ratios[k - 1] if k else ratios @ posterior_of_k(priors, z)

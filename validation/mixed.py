"""Calibration of models with group terms.

Covariances come from SciPy's generators, and the ranks of an effect and of the conditional
log-likelihood are tested beside those of the parameters.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit

import simplax as sx
from simplax.families import FAMILIES
from validation import ranks, reference


class Term(NamedTuple):
    """A group term, with its prior as simplax takes it and as a generator of covariances."""

    grouping: str
    columns: list[str]
    priors: dict[str, str]
    draw: Any
    on_spread: bool = False


def intercepts(grouping, text, law, on_spread=False):
    def draw(rng):
        return np.array([[law.rvs(random_state=rng) ** 2]])

    return Term(grouping, ["Intercept"], {f"sd(Intercept|{grouping})": text}, draw, on_spread)


def half_normal(grouping, scale, **options):
    return intercepts(grouping, f"HalfNormal({scale})", stats.halfnorm(scale=scale), **options)


def _lkj_covariance(rng):
    """Three half-normal sds, and the correlations of a Wishart on 6 df, which are LKJ(2)."""
    wishart = stats.wishart.rvs(6, np.eye(3), random_state=rng)
    scale = np.abs(rng.normal(0, 0.5, 3)) / np.sqrt(np.diag(wishart))
    return wishart * scale * scale[:, None]


_PRECISION = Term(
    "a:b",
    ["Intercept"],
    {"sd(Intercept|a:b)": "GammaPrecision(2, 0.2)"},
    lambda rng: np.array([[1 / rng.gamma(2, 1 / 0.2)]]),
)
_WISHART = Term(
    "a",
    ["Intercept", "x"],
    {"cov(Intercept,x|a)": "InverseWishart(5, [[1, 0.2], [0.2, 0.5]])"},
    lambda rng: stats.invwishart.rvs(5, [[1, 0.2], [0.2, 0.5]], random_state=rng),
)
_THREE = ["Intercept", "x", "w"]
_LKJ = Term("a", _THREE, {f"sd({c}|a)": "HalfNormal(0.5)" for c in _THREE}, _lkj_covariance)
_TINY = intercepts("a", "LogNormal(-3.5, 1.5)", stats.lognorm(1.5, scale=np.exp(-3.5)))

# The family, the rows in each level of a, the levels of b, and the terms.
CASES = {
    "three groups": ("beta", [4] * 3, 1, [half_normal("a", 1)]),
    "variance near zero": ("beta", [5] * 12, 1, [_TINY]),
    "unequal groups": ("llogistic", [1] * 8 + [2, 3, 5, 10, 30], 1, [half_normal("a", 1)]),
    "nested": ("simplex", [6] * 5, 3, [half_normal("a", 0.5), _PRECISION]),
    "crossed": ("kumaraswamy", [5] * 8, 5, [half_normal("a", 0.5), half_normal("b", 0.5)]),
    "inverse Wishart": ("unit_weibull", [6] * 8, 1, [_WISHART]),
    "three columns": ("normal", [6] * 10, 1, [_LKJ]),
    "precision": (
        "beta",
        [6] * 10,
        1,
        [half_normal("a", 1), half_normal("a", 0.5, on_spread=True)],
    ),
}


def _replicate(rng, family, sizes, levels, terms, laws):
    """A data set, its true values, its first true effect and its true predictors."""
    a = np.repeat(np.arange(len(sizes)), sizes)
    table = {"a": a, "b": np.arange(len(a)) % levels, "x": rng.uniform(-1, 2, len(a))}
    table |= {"w": rng.normal(size=len(a)), "Intercept": np.ones(len(a))}
    values, firsts = [rng.normal(*law) for law in laws.values()], []
    eta = np.array([values[0] + values[1] * table["x"], values[2] * table["Intercept"]])
    for term in terms:
        covariance, level = term.draw(rng), _levels(table, term)
        effects = rng.multivariate_normal(np.zeros(len(covariance)), covariance, level.max() + 1)
        eta[int(term.on_spread)] += sum(
            table[name] * effects[level, place] for place, name in enumerate(term.columns)
        )
        sd = np.sqrt(np.diag(covariance))
        values += [*sd, *(covariance / sd / sd[:, None])[np.tril_indices(len(sd), -1)]]
        firsts.append(effects[0, 0])
    mu = eta[0] if family == "normal" else expit(eta[0])
    return table | {"y": reference.draw(family, rng, mu, np.exp(eta[1]))}, values, firsts[0], eta


def _levels(table, term):
    keys = np.array([table[name] for name in term.grouping.split(":")])
    return np.unique(keys, axis=1, return_inverse=True)[1].ravel()


def rank_tests(name, count, sampler="auto"):
    family, _, _, terms = case = CASES[name]
    other, rng = FAMILIES[family]().parameters[1].name, np.random.default_rng(len(name))
    centre = {"beta": 3, "normal": -0.5, "simplex": 0}.get(family, 1)
    laws = {"mu.Intercept": (-0.5, 0.6), "mu.x": (0, 0.4), f"{other}.Intercept": (centre, 0.5)}
    sides, priors = ["y ~ x", f"{other} ~ 1"], {key: f"Normal{law}" for key, law in laws.items()}
    for term in terms:
        sides[term.on_spread] += f" + ({' + '.join(['1', *term.columns[1:]])}|{term.grouping})"
        owner = other if term.on_spread else "mu"
        priors |= {f"{owner}.{key}": text for key, text in term.priors.items()}
    model = sx.Model(*sides, family=family, priors=priors, response=reference.form(family))
    drawn = [_replicate(rng, *case, laws) for _ in range(count)]
    tables = [table for table, *_ in drawn]
    fits = model.fit_many(tables, sx.MCMC(sampler=sampler), seed=1, progress=False)

    def quantities(number, fit):
        table, values, first, eta = drawn[number]
        draws, posterior = reference.draws_of(fit), fit.idata["posterior"]
        at = np.array([draws[0] + draws[1] * table["x"][:, None, None], draws[[2] * len(eta[0])]])
        for term in terms:
            effects = posterior[f"{term.grouping}_effect"].to_numpy().transpose(2, 3, 0, 1)
            for place, column in enumerate(term.columns, term.on_spread):
                shift = table[column][:, None, None] * effects[place, _levels(table, term)]
                at[int(term.on_spread)] += shift
        logs = reference.log_density(family, table["y"][:, None, None], *at).sum(axis=0)
        effect = posterior["a_effect"].to_numpy()[..., 0, 0]
        truth = [*values, first, reference.log_density(family, table["y"], *eta).sum()]
        return truth, np.array([*draws, effect, logs])

    return ranks.of_fits(fits, quantities)


def checks(names=tuple(CASES)):
    for name in names:
        # The later cases mostly need HMC, and take ten times as long.
        tests = rank_tests(name, 1000 if name in list(CASES)[:4] else 300)
        yield f"{name:20}{tests}", tests.right_among(len(CASES))

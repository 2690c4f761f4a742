"""Each rung against exact posteriors: a run must be right, or must not say `ok`."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import digamma

import simplax as sx
from validation import reference, targets
from validation.reference import PROBABILITIES, Exact, from_grid, stretched

SAMPLERS = ("independence", "hmc", "nuts", "auto")


class Run(NamedTuple):
    draws: np.ndarray | None
    """None unless the status is ok."""
    sampler: str


class Trial(NamedTuple):
    """Many data sets with their exact posteriors, and how to fit them all by a named sampler."""

    name: str
    exact: list[Exact]
    fit: Callable[[str], list[Run]]


def _of_model(name, model, tables, exact):
    def fit(sampler):
        fits = model.fit_many(tables, sx.MCMC(sampler=sampler), seed=1, progress=False)
        return [Run(reference.draws_of(f) if f.status == "ok" else None, f.sampler) for f in fits]

    return Trial(name, exact, fit)


def _of_target(name, kind, data):
    def fit(sampler):
        found = sx.inference.sample(kind(data), sx.MCMC(sampler=sampler), seed=1)
        results = zip(found.draws, found.status, found.sampler, strict=True)
        return [Run(draws if status == "ok" else None, rung) for draws, status, rung in results]

    return Trial(name, [kind.exact(one) for one in data], fit)


def sample_of(family, n, mu, other, count, prior=(2.0, 0.2)):
    """A plain sample, with a flat or wide prior on mu and a gamma prior on the other parameter."""
    rng, bounded = np.random.default_rng(n), family != "normal"
    name = {"normal": "sigma", "simplex": "sigma2"}.get(family, "phi")
    priors = {"mu": "Uniform(0, 1)" if bounded else "Normal(0, 10)", name: f"Gamma{prior}"}
    model = sx.Model("y", family=family, priors=priors, response="logit" if bounded else "value")
    samples = [reference.draw(family, rng, np.full(n, mu), other) for _ in range(count)]
    laws = (
        stats.uniform() if bounded else stats.norm(0, 10),
        stats.gamma(prior[0], scale=1 / prior[1]),
    )
    exact = [reference.two_parameter_posterior(family, z, *laws) for z in samples]
    return _of_model(
        f"{family}, n = {n}, ({mu}, {other})", model, [{"y": z} for z in samples], exact
    )


def prior_conflict(count):
    """A normal sample far from a firm prior on its mean: one mode for each."""
    rng = np.random.default_rng(2)
    model = sx.Model(
        "y", family="normal", priors={"mu": "Normal(0, 1)", "sigma": "Gamma(0.01, 0.01)"}
    )
    samples = [rng.normal(rng.uniform(6, 10), 0.3, 10) for _ in range(count)]
    mu, spread = np.linspace(-5, 13, 1801), np.linspace(-4, 5, 301)

    def exact(y):
        logs = sum(reference.log_density("normal", one, mu[:, None], spread) for one in y)
        logs += 0.01 * (spread - np.exp(spread)) - mu[:, None] ** 2 / 2
        return from_grid(logs, [mu, spread], [np.asarray, np.exp])

    return _of_model(
        "prior against data", model, [{"y": y} for y in samples], list(map(exact, samples))
    )


def either_end(count):
    """A constant mean for trending data, with a modelled sd: it can fit either end closely."""
    rng, x = np.random.default_rng(3), np.linspace(-1, 1, 24)
    priors = dict.fromkeys(["mu", "sigma.Intercept", "sigma.x"], "Normal(0, 3)")
    model = sx.Model("y", "sigma ~ x", family="normal", priors=priors)
    samples = [x + rng.normal(0, rng.uniform(0.05, 0.6), x.size) for _ in range(count)]
    mu, level, slope = np.linspace(-2, 2, 401), np.linspace(-2.5, 1, 71), np.linspace(-5, 5, 201)

    def exact(y):
        squares = (y - mu[:, None]) ** 2 @ np.exp(-2 * x[:, None] * slope)
        logs = -squares[:, None] * np.exp(-2 * level)[:, None] / 2 - x.size * level[:, None]
        logs -= (mu[:, None, None] ** 2 + level[:, None] ** 2 + slope**2) / 18
        return from_grid(logs, [mu, level, slope], [np.asarray] * 3)

    tables = [{"y": y, "x": x} for y in samples]
    return _of_model("sd on x, mean misspecified", model, tables, list(map(exact, samples)))


def cauchit(count):
    """A beta regression whose link has heavy tails, on eight rows."""
    rng, x = np.random.default_rng(4), np.linspace(-1, 1, 8)
    priors = {"mu.x": "Normal(0, 10)", "phi": "Gamma(2, 0.2)"}
    model = sx.Model(
        "y ~ 0 + x", family="beta", links={"mu": "cauchit"}, priors=priors, response="logit"
    )
    samples = [reference.draw("beta", rng, stats.cauchy.cdf(3 * x), 6.0) for _ in range(count)]
    slope, spread = stretched(2, 1, 70), np.linspace(-4, 6, 201)
    location = np.log(stats.cauchy.cdf(x[:, None] * slope) / stats.cauchy.sf(x[:, None] * slope))

    def exact(z):
        rows = reference.log_density("beta", z[:, None, None], location[..., None], spread)
        logs = rows.sum(axis=0)
        logs += 2 * spread - 0.2 * np.exp(spread) - slope[:, None] ** 2 / 200
        return from_grid(logs, [slope, spread], [np.asarray, np.exp])

    return _of_model(
        "cauchit link, n = 8", model, [{"y": z, "x": x} for z in samples], list(map(exact, samples))
    )


def linear(slopes, n, count):
    """Linear regression under priors flat enough that its posterior is Student's t."""
    rng, names = np.random.default_rng(n), [f"x{j}" for j in range(slopes)]
    priors = dict.fromkeys([f"mu.{name}" for name in ["Intercept", *names]], "Normal(0, 1e4)")
    priors["sigma.Intercept"] = "Normal(0, 1e4)"
    model = sx.Model(f"y ~ {' + '.join(names)}", "sigma ~ 1", family="normal", priors=priors)
    tables, exact, df = [], [], n - slopes - 1
    for _ in range(count):
        x, y = np.column_stack([np.ones(n), rng.normal(size=(n, slopes))]), rng.normal(size=n)
        estimate, (squares,), *_ = np.linalg.lstsq(x, y)
        errors = np.sqrt(squares / df * np.diag(np.linalg.inv(x.T @ x)))
        quantiles = estimate[:, None] + errors[:, None] * stats.t.ppf(PROBABILITIES, df)
        log_sigma = np.log(squares / stats.chi2.isf(PROBABILITIES, df)) / 2
        mean = (np.log(squares / 2) - digamma(df / 2)) / 2
        exact.append(Exact(np.append(estimate, mean), np.vstack([quantiles, log_sigma])))
        tables.append({"y": y, **dict(zip(names, x.T[1:], strict=True))})
    return _of_model(f"linear, {slopes + 2} parameters, n = {n}", model, tables, exact)


def clusters(count):
    rng = np.random.default_rng(5)
    centres = rng.uniform(2, 12, (count, 1)) * np.repeat([-1, 1], 4)
    return _of_target(
        "Cauchy errors, two clusters", targets.Cauchy, centres + rng.normal(0, 0.5, (count, 8))
    )


def funnel(count):
    rng = np.random.default_rng(6)
    return _of_target(
        "centred funnel", targets.Schools, rng.normal(0, rng.uniform(1, 5, (count, 1)), (count, 8))
    )


def banana(count):
    return _of_target("curved ridge", targets.Banana, np.linspace(0.2, 1.5, count))


def all_trials(count):
    vague = (0.001, 0.001)
    for arguments in [(5, 0.2, 2.0), (5, 0.9, 0.3), (50, 0.9, 0.3), (100, 0.2, 2.0)]:
        yield sample_of("llogistic", *arguments, count, vague)
    for family, mu, other in [("beta", 0.95, 2.0), ("simplex", 0.1, 8.0), ("normal", 1.0, 2.0)]:
        yield sample_of(family, 5, mu, other, count)
        yield sample_of(family, 40, mu, other, count)
    for slopes, n in [(4, 12), (4, 60), (10, 30), (10, 250), (28, 60), (28, 1000)]:
        yield linear(slopes, n, count // 2)
    for make in (prior_conflict, either_end, cauchit, clusters, funnel, banana):
        yield make(count // 2)


class Verdict(NamedTuple):
    runs: int
    errors: np.ndarray
    """In Monte Carlo standard errors: every figure of every run that said ok."""
    samplers: Counter

    @property
    def right(self):
        """No gross error, and errors no larger on the whole than the runs themselves claim."""
        if not self.errors.size:
            return True
        # Figures of one run are correlated, so the allowance for noise counts runs.
        allowed = 1.15 + 1.5 / np.sqrt(len(self.errors))
        return np.abs(self.errors).max() < 6 and np.sqrt(np.mean(self.errors**2)) < allowed


def judge(trial, sampler):
    pairs = zip(trial.fit(sampler), trial.exact, strict=True)
    passed = [(run, exact) for run, exact in pairs if run.draws is not None]
    errors = np.array([reference.errors(run.draws, exact) for run, exact in passed])
    return Verdict(len(trial.exact), errors, Counter(run.sampler for run, _ in passed))


def checks(count=100):
    yield f"{'posterior':40}{'sampler':14}{'ok':>9}{'rms':>6}{'worst':>7}{'>4':>4}", True
    for trial in all_trials(count):
        for sampler in SAMPLERS:
            verdict = judge(trial, sampler)
            sizes = np.abs(verdict.errors) if verdict.errors.size else np.zeros((1, 1, 1))
            rungs = dict(verdict.samplers) if sampler == "auto" else ""
            yield (
                f"{trial.name:40}{sampler:14}{len(verdict.errors):5}/{verdict.runs:<3}"
                f"{np.sqrt(np.mean(sizes**2)):6.2f}{sizes.max():7.1f}"
                f"{(sizes > 4).any(axis=(1, 2)).sum():4}  {rungs}",
                verdict.right,
            )

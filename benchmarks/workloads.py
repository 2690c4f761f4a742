"""The benchmark's data sets, in NumPy alone. Replicate r of a workload has seed r."""

import numpy as np

W2_TERMS = ["mu.Intercept", "mu.x1", "mu.x2", "mu.x3", "phi.Intercept", "phi.x1"]
W2_FORMULAS = ["y ~ x1 + x2 + x3", "phi ~ x1"]

W7_PRIORS = {
    "asymptote": "LogNormal(3, 1)",
    "rate": "LogNormal(-3, 1)",
    "inflection": "Normal(95, 50)",
    "sigma": "HalfNormal(2)",
    "nu": "Uniform(2, 100)",
}
W5_PRIORS = {"mu": "Uniform(0, 1)", "sigma2": "InverseGamma(2, 0.5)"}


def expit(x):
    return 1 / (1 + np.exp(-x))


def llogistic_sample(seed, n=100):
    """W1: median 0.2, shape 2. Priors: mu ~ U(0, 1), phi ~ Gamma(0.001, 0.001)."""
    rng = np.random.default_rng(seed)
    return {"y": expit(np.log(0.2 / 0.8) + rng.logistic(size=n) / 2)}


def beta_regression(seed, n=200):
    """W2: three covariates for the mean and one for the precision. Priors: Normal(0, 10)."""
    rng = np.random.default_rng(seed)
    x1, x2, x3 = rng.standard_normal((n, 3)).T
    mu, phi = expit(-0.5 + 0.8 * x1 - 0.4 * x2 + 0.3 * x3), np.exp(3 + 0.5 * x1)
    # A draw can round to exactly 0 or 1, which no peer accepts.
    y = np.clip(rng.beta(mu * phi, (1 - mu) * phi), 1e-300, 1 - 2.0**-53)
    return {"y": y, "x1": x1, "x2": x2, "x3": x3}


def beta_mixed(seed, groups=50, rows=10):
    """W4. Priors: Normal(0, 10) on the coefficients and log(phi), and HalfNormal(1) on the sd."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rows)
    x = rng.standard_normal(g.size)
    mu = expit(0.4 + 0.5 * x + 0.5 * rng.standard_normal(groups)[g])
    return {"y": np.clip(rng.beta(30 * mu, 30 * (1 - mu)), 1e-300, 1 - 2.0**-53), "x": x, "g": g}


def simplex_mixture(seed, n=1000):
    """W5. Priors: mu ~ U(0, 1), 1 / sigma2 ~ Gamma(2, rate 0.5) and weights Dirichlet(1)."""
    rng = np.random.default_rng(seed)
    k = rng.integers(2, size=n)
    mu, sigma2 = np.array([0.34, 0.72])[k], np.array([0.8, 1.5])[k]
    # The odds of a simplex variate are inverse Gaussian, length-biased with probability mu.
    mean, dispersion = mu / (1 - mu), sigma2 * (1 - mu) ** 2
    odds = rng.wald(mean, 1 / dispersion)
    odds += (rng.random(n) < mu) * dispersion * mean**2 * rng.chisquare(1, n)
    return {"y": odds / (1 + odds)}


def gompertz_series(seed, n=12):
    """W7: garlic-like weights at 12 dates, with t errors on 5 degrees of freedom."""
    day, rng = np.linspace(40, 150, n), np.random.default_rng(seed)
    return {"day": day, "y": 22 * np.exp(-np.exp(-0.07 * (day - 85))) + 0.6 * rng.standard_t(5, n)}


def replicates(workload, count):
    """W3 is W2 with 20,000 rows."""
    others = llogistic_sample, beta_mixed, simplex_mixture, gompertz_series
    make = dict(zip(("W1", "W4", "W5", "W7"), others, strict=True)).get(workload, beta_regression)
    size = {"n": 20_000} if workload == "W3" else {}
    return [make(seed, **size) for seed in range(count)]


def matrices(data):
    """W2's design matrices, for the mean and for the precision."""
    mean = np.column_stack([np.ones(len(data["y"])), data["x1"], data["x2"], data["x3"]])
    return mean, mean[:, :2].copy()


def for_peers(data):
    """What a tuned peer precomputes, off its clock."""
    if "day" in data:
        return data
    logs = {"log_y": np.log(data["y"]), "log1m_y": np.log1p(-data["y"])}
    if "g" in data:
        return logs | {"x": data["x"], "g": data["g"].astype(np.int32)}
    return logs | dict(zip("xz", matrices(data), strict=True)) if "x1" in data else logs

"""Families, links and sizes that played no part in tuning: what one row costs in each."""

import numpy as np
from scipy.special import expit

import simplax as sx
from benchmarks import clock

CASES = [
    *((family, "logit", 330, 3) for family in ("beta", "simplex", "llogistic")),
    ("normal", "identity", 330, 3),
    *(("beta", link, 330, 3) for link in ("probit", "cloglog", "cauchit")),
    ("llogistic", "loglog", 330, 3),
    ("beta", "logit", 35, 1),
    ("simplex", "logit", 3_000, 12),
    ("llogistic", "logit", 150_000, 5),
]

print("| Family | Link | Rows | Slopes | MCMC, ms | per row, us | ML, ms | per row, us | ok |")
print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
for family, link, n, slopes in CASES:
    rng, names = np.random.default_rng(n), [f"x{j}" for j in range(slopes)]
    tables = []
    for _ in range(int(np.clip(60_000 // n, 1, 500))):
        x = rng.uniform(-1, 1, (slopes, n))
        mu = expit(0.4 + x.sum(axis=0) / np.sqrt(slopes))
        tables.append({"y": rng.beta(25 * mu, 25 * (1 - mu)), **dict(zip(names, x, strict=True))})
    model = sx.Model(f"y ~ {' + '.join(names)}", family=family, links={"mu": link})

    def summarize(method, model=model, tables=tables):
        return model.fit_many(tables, method, seed=1, progress=False).summary()

    cells, passed = [], []
    for method in ("mcmc", "ml"):
        summarize(method)
        summary, seconds = clock.timed(summarize, method)
        cost = seconds / len(tables)
        if method == "mcmc":
            cost *= 1000 / summary.groupby("replicate")["ess_bulk"].min().mean()
        cells += [f"{1e3 * cost:.3g}", f"{1e6 * cost / n:.2g}"]
        passed.append((summary["status"] == "ok").mean())
    print(
        f"| {family} | {link} | {n:,} | {slopes} | {' | '.join(cells)} | {min(passed):.0%} |",
        flush=True,
    )

"""W6, the stable log-density in S0: `run_stable simplax` or `run_stable levy-stable-jax`.

Each call takes 1,000 draws from one of six laws, as NumPy arrays, with XLA's default options.
The gradient is that of their sum, in alpha, beta, location and scale.
"""

import itertools
import json
import sys

import jax
import numpy as np

from benchmarks.clock import timed

jax.config.update("jax_enable_x64", True)


def cases(n=1000):
    """(x, alpha, beta), with x drawn by Chambers, Mallows and Stuck's method."""
    rng = np.random.default_rng(0)
    for alpha, beta in itertools.product((1.3, 1.7, 1.95), (0.0, 0.5)):
        angle, exponential = rng.uniform(-np.pi / 2, np.pi / 2, n), rng.exponential(size=n)
        shift = beta * np.tan(np.pi * alpha / 2)
        turned = alpha * angle + np.arctan(shift)
        x = np.sin(turned) * (np.hypot(1, shift) / np.cos(angle)) ** (1 / alpha)
        yield x * (np.cos(angle - turned) / exponential) ** (1 / alpha - 1) - shift, alpha, beta


if sys.argv[1] == "simplax":
    from simplax.distributions import Stable

    def log_density(x, *law):
        return Stable(*law).log_prob(x)
else:
    import levy_stable_jax as peer

    def log_density(x, *law):
        return peer.logpdf(x, *law, param=peer.Params.N0)

    # Its table must be loaded outside a trace.
    log_density(np.zeros(2), 1.5, 0.0)


def with_gradient(x, alpha, beta):
    return jax.value_and_grad(lambda law: log_density(x, *law).sum())((alpha, beta, 0.0, 1.0))


def rounds(function, count):
    for case in CASES * count:
        jax.block_until_ready(function(*case))


CASES = list(cases())
value, row = jax.jit(log_density), {}
for name, function in (("value", value), ("gradient", jax.jit(with_gradient))):
    compiling = timed(rounds, function, 1)[1]
    best = min(timed(rounds, function, 200)[1] for _ in range(5))
    row[name] = {"compile": compiling, "ns": 1e9 * best / (200 * sum(c[0].size for c in CASES))}
# The means let the driver check that both sides computed the same thing.
print(json.dumps(row | {"means": [float(np.mean(value(*case))) for case in CASES]}))

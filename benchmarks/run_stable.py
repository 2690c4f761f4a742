"""W6, the stable log-density in S0: `run_stable simplax` or `run_stable levy-stable-jax`.

Each call takes 1,000 draws from one of six laws, as NumPy arrays, with XLA's default options.
The gradient is that of their sum, in alpha, beta, location and scale. The same calls are then
made inside one program, as a sampler makes them. "empty" is a call that does next to nothing.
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


def from_python(function):
    compiled = jax.jit(function)

    def run():
        for case in CASES:
            jax.block_until_ready(compiled(*case))

    return run


def in_one_program(function):
    stacked = [np.array(column) for column in zip(*CASES, strict=True)]
    compiled = jax.jit(lambda every: jax.lax.map(lambda case: function(*case), every))
    return lambda: jax.block_until_ready(compiled(stacked))


CASES = list(cases()) * 200
value, row = jax.jit(log_density), {}
for name, run in {
    "value": from_python(log_density),
    "gradient": from_python(with_gradient),
    "empty": from_python(lambda x, alpha, beta: x * alpha + beta),
    "value, in one program": in_one_program(log_density),
    "gradient, in one program": in_one_program(with_gradient),
}.items():
    run()
    row[name] = 1e9 * min(timed(run)[1] for _ in range(5)) / sum(case[0].size for case in CASES)
# The means let the driver check that both sides computed the same thing.
print(json.dumps({"ns": row, "means": [float(np.mean(value(*case))) for case in cases()]}))

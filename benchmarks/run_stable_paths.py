"""What each way of using the stable law costs, compiled as simplax compiles its own programs."""

import functools

import jax
import numpy as np

from benchmarks.clock import timed
from simplax import stable
from simplax.programs import Program

rng = np.random.default_rng(0)
x, p = rng.standard_t(2, 1000), rng.random(1000)
alpha, beta = rng.uniform(1.2, 1.95, (256, 1)), rng.uniform(-0.9, 0.9, (256, 1))
one = np.float64(1.5), np.float64(0.3)


def total(x, alpha, beta):
    return stable.log_density(x, alpha, beta).sum()


def gradients(x, alpha, beta):
    return jax.vmap(jax.value_and_grad(total, (0, 1, 2)), (None, 0, 0))(x, alpha, beta)


def hessians(x, alpha, beta):
    def hessian(alpha, beta):
        law = jax.numpy.concatenate([0 * alpha, alpha, beta])
        return jax.hessian(lambda law: total(x - law[0], *law[1:]))(law)

    return jax.vmap(hessian)(alpha, beta)


def draws(alpha, beta):
    return stable.sample(jax.random.key(0), alpha, beta)


WORK = {
    "log-density, 100 points to a law": (stable.log_density, x[:100], alpha, beta),
    "... 1,000 points to a law": (stable.log_density, x, alpha, beta),
    "... and its gradient": (gradients, x, alpha, beta),
    "... and its Hessian": (hessians, x, alpha, beta),
    "... one point to a law": (stable.log_density, x[:256, None], alpha, beta),
    "... by the integral, at alpha = 0.4": (stable.log_density, x, np.float64(0.4), one[1]),
    "cdf": (stable.cdf, x, *one),
    "quantile": (stable.quantile, p, *one),
    "sample": (draws, alpha + 0 * x, beta),
}

print("| Work | ns a point | Compile, s |")
print("|---|--:|--:|")
for name, (function, *arguments) in WORK.items():
    call = functools.partial(Program(function), *arguments)
    compiling, best = timed(call)[1], min(timed(call)[1] for _ in range(20))
    print(f"| {name} | {1e9 * best / np.broadcast(*arguments).size:,.0f} | {compiling:.1f} |")

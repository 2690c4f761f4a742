"""One W2 fit as a NumPyro user would write it. Arguments: seed, n."""

import sys

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from benchmarks.workloads import beta_regression, matrices

numpyro.enable_x64()
seed, n = map(int, sys.argv[1:])
data = beta_regression(seed, n)


def model(x, z, y):
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([4]))
    gamma = numpyro.sample("gamma", dist.Normal(0, 10).expand([2]))
    numpyro.sample("y", dist.BetaProportion(jax.nn.sigmoid(x @ beta), jnp.exp(z @ gamma)), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, chain_method="sequential")
mcmc.run(jax.random.key(seed), *matrices(data), data["y"])
mcmc.print_summary()

"""NumPyro, tuned: two short chains inside one jit. Arguments: workload, loop or vmap, count."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from numpyro.infer import NUTS, init_to_median, init_to_uniform

from benchmarks import clock, workloads

numpyro.enable_x64()
workload, mode, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
WARMUP, DRAWS = {"W1": (100, 950), "W5": (150, 700), "W7": (150, 1100)}.get(workload, (100, 700))


def llogistic(data):
    mu = numpyro.sample("mu", dist.Uniform(0, 1))
    phi = numpyro.sample("phi", dist.Gamma(0.001, 0.001))
    law = dist.Logistic(jnp.log(mu / (1 - mu)), 1 / phi)
    numpyro.sample("z", law, obs=data["log_y"] - data["log1m_y"])


def beta_regression(data):
    mu = jax.nn.sigmoid(data["x"] @ numpyro.sample("mu", dist.Normal(0, 10).expand([4])))
    phi = jnp.exp(data["z"] @ numpyro.sample("phi", dist.Normal(0, 10).expand([2])))
    a, b = mu * phi, (1 - mu) * phi
    logs = gammaln(phi) - gammaln(a) - gammaln(b) + a * data["log_y"] + b * data["log1m_y"]
    numpyro.factor("y", logs.sum())


def simplex_mixture(data):
    eta = numpyro.sample("eta", dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)))
    numpyro.factor("uniform_mu", dist.Logistic(0, 1).log_prob(eta).sum())
    mu = numpyro.deterministic("mu", jax.nn.sigmoid(eta))
    tau = numpyro.sample("tau", dist.Gamma(2, 0.5).expand([2]))
    share = numpyro.sample("share", dist.Uniform(0, 1))
    numpyro.deterministic("phi", jnp.hstack([1 / tau, share, 1 - share]))
    y, c = data["y"], 0.5 * tau / (mu * (1 - mu)) ** 2
    one, two = (
        jnp.log(p) + 0.5 * jnp.log(tau[k]) - c[k] * (y - mu[k]) ** 2 / (y * (1 - y))
        for k, p in enumerate([share, 1 - share])
    )
    numpyro.factor("y", jnp.logaddexp(one, two).sum())


def gompertz(data):
    top = numpyro.sample("asymptote", dist.LogNormal(3, 1))
    rate = numpyro.sample("rate", dist.LogNormal(-3, 1))
    turn = 95 + 50 * numpyro.sample("z", dist.Normal())
    sigma = numpyro.sample("sigma", dist.HalfNormal(2))
    nu = numpyro.sample("nu", dist.Uniform(2, 100))
    numpyro.deterministic("mu", jnp.stack([top, rate, turn]))
    numpyro.deterministic("phi", jnp.stack([sigma, nu]))
    mean = top * jnp.exp(-jnp.exp(-rate * (data["day"] - turn)))
    numpyro.sample("y", dist.StudentT(nu, mean, sigma), obs=data["y"])


def chain(key, data):
    model = {"W1": llogistic, "W5": simplex_mixture, "W7": gompertz}.get(workload, beta_regression)
    start = init_to_median() if workload == "W7" else init_to_uniform(radius=0.5)
    kernel = NUTS(model, dense_mass=workload == "W5", init_strategy=start)

    def step(state, _):
        state = kernel.sample(state, (data,), {})
        return state, state.z

    first = kernel.init(key, WARMUP, model_args=(data,), model_kwargs={})
    path = jax.tree.map(lambda z: z[WARMUP:], jax.lax.scan(step, first, length=WARMUP + DRAWS)[1])
    values = jax.vmap(kernel.postprocess_fn((data,), {}))(path)
    return jnp.column_stack([values["mu"], values["phi"]])


def fit(data, seed):
    keys = jax.random.split(jax.random.key(seed), 2)
    if mode == "vmap":
        return jax.vmap(chain, (0, None))(keys, data)
    return jax.lax.map(lambda key: chain(key, data), keys)


jobs = [
    (table if workload == "W5" else workloads.for_peers(table), seed)
    for seed, table in enumerate(workloads.replicates(workload, count))
]
if mode == "vmap":
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *jobs)
    run, compiling = clock.timed(lambda: jax.jit(jax.vmap(fit)).lower(*batch).compile())
    fits, seconds = clock.timed(lambda: np.asarray(run(*batch)))
else:
    run, compiling = clock.timed(lambda: jax.jit(fit).lower(*jobs[0]).compile())
    fits, seconds = clock.timed(lambda: [np.asarray(run(*job)) for job in jobs])
clock.report_draws(compiling, seconds, fits)

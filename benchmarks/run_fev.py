"""The stable paper's regression of FEV, in S0. Arguments: FEV, simplax or numpyro, count.

NumPyro is tuned: whitened covariates, a dense mass matrix and two short chains inside one jit.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks import clock

side, count = sys.argv[2], int(sys.argv[3])
table = pd.read_csv("../shared/data/fev_children.csv")
table["height_cm"] = 2.54 * table["height_inches"]
TERMS = ["height_cm", "age_years", "male", "smoker"]


def with_simplax():
    import simplax as sx

    names = [f"{part}.{term}" for part in ("mu", "sigma") for term in ["Intercept", *TERMS]]
    priors = {"alpha": "Uniform(1.5, 2)", "beta": "Uniform(-0.5, 0.5)"}
    right = " + ".join(TERMS)
    model = sx.Model(
        f"fev_litres ~ {right}",
        f"sigma ~ {right}",
        family="stable",
        priors=priors | dict.fromkeys(names, "Normal(0, 10)"),
    )

    def fit(seed):
        variables = model.fit(table, seed=seed, progress=False).idata["posterior"].values()
        return np.concatenate([np.atleast_3d(each.values) for each in variables], axis=2)

    return fit


def with_numpyro():
    import jax
    import jax.numpy as jnp
    import levy_stable_jax as peer
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import NUTS, init_to_value

    numpyro.enable_x64()
    peer.logpdf(np.zeros(2), 1.5, 0.0)  # Its table must be loaded outside a trace.
    x, y = np.column_stack([np.ones(len(table)), table[TERMS]]), table["fev_litres"].to_numpy()
    back = np.linalg.inv(np.linalg.qr(x)[1])
    guess = np.linalg.lstsq(x, y, rcond=None)[0], np.array([-1.3, 0, 0, 0, 0])

    def model():
        free = numpyro.sample("free", dist.ImproperUniform(dist.constraints.real, (), (2, 5)))
        own = numpyro.deterministic("own", np.array(guess) + free @ back.T)
        numpyro.factor("prior", dist.Normal(0, 10).log_prob(own).sum())
        alpha = numpyro.sample("alpha", dist.Uniform(1.5, 2))
        beta = numpyro.sample("beta", dist.Uniform(-0.5, 0.5))
        location, log_scale = own @ x.T
        logs = peer.logpdf((y - location) * jnp.exp(-log_scale), alpha, beta, param=peer.Params.N0)
        numpyro.factor("y", (logs - log_scale).sum())

    def chain(key):
        start = init_to_value(values={"free": jnp.zeros((2, 5)), "alpha": 1.9, "beta": 0.0})
        kernel = NUTS(model, dense_mass=True, init_strategy=start)

        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, state.z

        path = jax.lax.scan(
            step, kernel.init(key, 200, model_args=(), model_kwargs={}), length=900
        )[1]
        values = jax.vmap(kernel.postprocess_fn((), {}))(jax.tree.map(lambda z: z[200:], path))
        return jnp.column_stack([values["own"].reshape(-1, 10), values["alpha"], values["beta"]])

    run = jax.jit(lambda seed: jax.lax.map(chain, jax.random.split(jax.random.key(seed), 2)))
    return lambda seed: np.asarray(run(seed))


fit = with_simplax() if side == "simplax" else with_numpyro()
# simplax compiles a rung only when some fit reaches it, so it first runs them all.
_, first = clock.timed(lambda: [fit(seed) for seed in range(count if side == "simplax" else 1)])
fits, seconds = clock.timed(lambda: [fit(seed) for seed in range(count)])
clock.report_draws(first - seconds / (1 if side == "simplax" else count), seconds, fits)

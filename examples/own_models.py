"""Two models that simplax does not have: a Poisson regression, and the eight schools."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

import simplax as sx

# Rubin (1981): the estimated effects of coaching in eight schools, and their standard errors.
SCHOOLS = {"y": [28.0, 8, -3, 7, -1, 1, 18, 12], "se": [15.0, 10, 16, 11, 9, 11, 10, 18]}


def schools(se, y=None):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", len(se)):
        theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, se), obs=y)


def poisson(x, y=None):
    b = numpyro.sample("b", dist.Normal(0, 2).expand([2]))
    numpyro.sample("y", dist.Poisson(jnp.exp(b[0] + b[1] * x)), obs=y)


def glm(data):
    import statsmodels.api as sm

    fit = sm.GLM(data["y"], sm.add_constant(data["x"]), sm.families.Poisson()).fit()
    return {f"b[{k}]": pair for k, pair in enumerate(zip(fit.params, fit.bse, strict=True))}


if __name__ == "__main__":
    print(sx.NumPyroModel(schools).fit(SCHOOLS, seed=1), end="\n\n")
    study = sx.Study(
        seed=1,
        replicates=200,
        truth={
            "model": sx.NumPyroModel(poisson),
            "n": 40,
            "values": {"b": [0.5, 0.3]},
            "covariates": {"x": "Normal(0, 1)"},
        },
        fits={"bayes": {"method": "mcmc"}, "statsmodels": {"estimator": glm}},
    )
    print(study.run())

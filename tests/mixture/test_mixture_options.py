"""A mistake in a mixture's options gets a message, before anything is compiled."""

import pytest

import simplax as sx
from simplax.cli import main

OPEN = {"components": range(1, 4)}
LEVELS = {"active": {"s": {"dry": 1, "wet": 2}}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 0}, "at least 1"),
        ({"components": 2.5}, "whole number"),
        ({"components": (1, 5)}, r"range\(1, 6\)"),
        ({"components": range(1, 10**9)}, "limit is 50"),
        ({"family": "mixture"}, "mixture of mixtures"),
        ({"family": "bta"}, "Did you mean 'beta'"),
        ({"order_by": ["mu", "phi"]}, "one parameter"),
        ({"active": "s"}, "one column"),
        ({"active": {"s": {"dry": 1, "wet": 3}}}, "largest number in active is 3"),
        ({"active": {"t": {1: 2, "1": 1}}}, "twice"),
        (OPEN | LEVELS, "active fixes"),
    ],
)
def test_a_bad_mixture(options, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Mixture(**options)


@pytest.mark.parametrize(
    ("formulas", "options", "priors", "method", "message"),
    [
        (["y"], {"shared": "sigma"}, {}, "ml", "in shared 'sigma'"),
        (["y"], {"shared": ["mu", "phi"]}, {}, "ml", "share every parameter"),
        (["y"], {"shared": "phi", "order_by": "phi"}, {}, "ml", "unshared parameter"),
        (["y"], {"order_by": "mu"}, {"mu[1]": "Beta(2, 5)"}, "mcmc", "differ in their priors"),
        (["y"], OPEN, {}, "ml", 'needs method="mcmc"'),
        (["y"], OPEN, {}, sx.MCMC(sampler="nuts"), 'only "auto" and "gibbs"'),
        (["y ~ x"], OPEN, {}, "mcmc", "without covariates"),
        (["y"], OPEN, {"k": "Normal(0, 1)"}, "mcmc", "a discrete one"),
        (["y"], OPEN, {"k": "Bernoulli(0.5)"}, "mcmc", "rules out"),
        (["y"], OPEN, {"mu[1]": "Beta(1, 1)"}, "mcmc", "Unknown parameter in priors"),
        (["y"], {}, {"k": "Poisson(3)"}, "mcmc", "Unknown parameter in priors 'k'"),
        (["y"], {}, {"mu[3]": "Beta(1, 1)"}, "mcmc", "Unknown parameter in priors"),
        (["y"], {}, {"weight": "Dirichlet([1, 2])"}, "mcmc", "one positive concentration"),
        (["y"], {}, {"weight": "Beta(1, 1)"}, "mcmc", "takes a Dirichlet law"),
        (["y", "weight ~ (1|s)"], {}, {}, "ml", "no group terms"),
        (["y", "weight ~ x"], LEVELS, {}, "ml", "does not go with active"),
        (["y ~ (1|s)"], {}, {}, "cloning", "cannot be cloned"),
        (["y ~ (1 + x + w|s)"], {}, {}, "ml", "one or two columns"),
    ],
)
def test_a_bad_model(formulas, options, priors, method, message, two):
    with pytest.raises(sx.ModelError, match=message):
        sx.Model(*formulas, family=sx.Mixture(**options), priors=priors).fit(two, method)


def test_a_level_that_active_does_not_list(two):
    with pytest.raises(sx.DataError, match="'s' is 'dry'"):
        sx.Model("y", family=sx.Mixture(active={"s": {"wet": 2}})).fit(two, "ml")


def test_none_shares_nothing():
    assert sx.Mixture(shared=None) == sx.Mixture()


def test_a_weibull_response_must_be_positive(two):
    with pytest.raises(sx.DataError, match="must be above 0"):
        sx.Model("o", family=sx.Mixture("weibull")).fit(two, "ml")


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [({}, {"weight[1]": 0.5, "weight[2]": 0.6}, "sum to 1.1"), (OPEN, {}, "needs one number")],
)
def test_a_bad_truth(options, weights, message):
    values = {"mu[1]": 0.3, "mu[2]": 0.7, "phi[1]": 9, "phi[2]": 9} | weights
    truth = {"formula": "y", "family": sx.Mixture(**options), "n": 50, "values": values}
    with pytest.raises(sx.ModelError, match=message):
        sx.Study(seed=1, replicates=2, truth=truth, fits={"same": {}})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shared", "phi"], "need --components"),
        (["--components", "2", "--shared", "ph"], "Did you mean 'phi'"),
        (["--components", "2", "--order-by", "x"], "order_by 'x'"),
        (["--components", "1-4", "--method", "ml"], "unknown number of components"),
        (["--components", "2", "--active", "s=dry:1,wet:3"], "largest number in active is 3"),
    ],
)
def test_a_bad_command(arguments, message, two, tmp_path, capsys):
    two.to_csv(tmp_path / "data.csv")
    assert main(["fit", str(tmp_path / "data.csv"), "y", "--family", "beta", *arguments]) == 2
    assert message in capsys.readouterr().err

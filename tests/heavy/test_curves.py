"""Growth curves, against NIST's certified values, SciPy and the papers' formulas."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import simplax as sx
from simplax.cli import main
from simplax.curves import Custom, Gompertz, Logistic, Richards
from validation import heavy

DAYS = np.linspace(40, 150, 12)
GOMPERTZ = sx.Model("y", family="normal", curve=Gompertz("day"))
RAT_43 = [699.64151270, 5.2771253025, 0.75962938329, 1.2792483859]


def series(seed, top=22.0, days=DAYS):
    noise = np.random.default_rng(seed).normal(0, 0.4, len(days))
    return pd.DataFrame({"day": days, "y": top * np.exp(-np.exp(-0.07 * (days - 85))) + noise})


@pytest.fixture
def nist(papers):
    return lambda name: papers.read(f"nist_{name}.csv").set_axis(["t", "y"], axis=1)


def rat(t, b1, b2, b3, b4):
    return b1 / (1 + jnp.exp(b2 - b3 * t)) ** (1 / b4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "curve", "certified", "squares"),
    [
        ("rat42_pasture", Logistic, [72.462237576, 2.6180768402, 0.067359200066], 8.0565229338),
        ("rat43_onion", Richards, RAT_43, 8786.4049080),
    ],
)
def test_nist_without_starting_values(name, curve, certified, squares, nist):
    fit = sx.Model("y", family="normal", curve=curve("t")).fit(nist(name), "ml")
    found = fit.summary()["estimate"]
    values = [found["curve.alpha"], np.log(found["curve.beta"]), found["curve.gamma"]]
    assert_allclose(values + list(found.filter(["shape"])), certified, 1e-7)
    assert_allclose((fit.residuals("response") ** 2).sum(), squares, 1e-8)


@pytest.mark.slow
def test_a_custom_curve_starts_itself_and_is_loaded_with_its_function(tmp_path, nist):
    curve = Custom(rat, "t")
    fit = sx.Model("y", family="normal", curve=curve).fit(nist("rat43_onion"), "ml")
    assert_allclose(fit.summary()["estimate"][:4], RAT_43, 1e-7)
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(sx.DataError, match="curve=curve"):
        sx.load(tmp_path / "fit.nc")
    with pytest.raises(sx.DataError, match="not a fit of the given curve"):
        sx.load(tmp_path / "fit.nc", curve=Custom(rat, "day"))
    again = sx.load(tmp_path / "fit.nc", curve=curve).predict({"t": [4.0]})
    assert_allclose(again["estimate"], rat(4.0, *RAT_43), 1e-6)


@pytest.mark.slow
def test_a_curve_with_no_plateau_says_so():
    data = {"day": np.arange(1, 7), "y": [3.0, 4.5, 6.6, 9.9, 14.8, 22.0]}
    with pytest.warns(sx.FitWarning, match="do not bound the asymptote"):
        fit = sx.Model("y", family="normal", curve=Logistic("day")).fit(data, "ml")
    assert np.abs(fit.residuals("response")).max() < 0.06
    assert GOMPERTZ.fit(series(0), "ml").status == "ok"


@pytest.mark.slow
def test_t_errors_pass_over_a_wild_value():
    clean = series(0)
    wild = clean.assign(y=clean["y"] * np.where(clean.index == 7, 10, 1))
    model = sx.Model("y", family="student_t", curve=Gompertz("day"))
    before, after = (fit.predict() for fit in model.fit_many([clean, wild], seed=1))
    assert (np.abs(after["estimate"] - before["estimate"]) < 0.02 * 22).all()
    assert np.abs(GOMPERTZ.fit_many([wild], "ml")[0].predict() - before)["estimate"].max() > 10


@pytest.mark.slow
def test_the_papers_beta_has_each_kind_of_interval():
    data = series(1)
    fit = GOMPERTZ.fit(data, "ml")
    own = Custom(lambda day, a, b, c: a * jnp.exp(-b * jnp.exp(-c * day)), "day", positive="b")
    direct = sx.Model("y", family="normal", curve=own).fit(data, "ml")
    for interval in ("wald", "profile"):
        rows = fit.summary(0.9, interval).loc["curve.beta"], direct.summary(0.9, interval).loc["b"]
        assert_allclose(*rows, 1e-4)
    resampled = fit.summary(interval="bootstrap").loc["curve.beta"]
    assert_allclose(resampled[2:], fit.summary().loc["curve.beta"][2:], 0.25)
    assert_allclose(fit.predict(what="curve.beta")["estimate"], resampled["estimate"])


@pytest.mark.slow
def test_curve_parameters_take_formulas_and_group_terms():
    rng = np.random.default_rng(2)
    tops = 20 * np.exp(0.3 * (np.arange(16) % 2) + rng.normal(0, 0.1, 16))
    parts = [series(k, top).assign(plot=k, variety="ab"[k % 2]) for k, top in enumerate(tops)]
    model = sx.Model("y", "asymptote ~ variety + (1|plot)", family="normal", curve=Gompertz("day"))
    fit = model.fit(pd.concat(parts), "ml")
    # With 12 precise rows each, the plots' own asymptotes are all but known.
    logs = np.log(tops).reshape(8, 2)
    expected = [logs[:, 0].mean(), np.diff(logs).mean(), 0.07, 85, 0.4, np.sqrt(logs.var(0).mean())]
    assert (
        np.abs(fit.summary()["estimate"] - expected) < [0.015, 0.015, 0.003, 0.5, 0.07, 0.01]
    ).all()
    late = fit.predict({"day": [400], "variety": ["b"], "plot": [3]})
    assert abs(late["estimate"].item() - tops[3]) < 4 * late["sd"].item()


@pytest.mark.slow
def test_empirical_priors_let_four_points_fit_five_parameters():
    rng = np.random.default_rng(3)
    fits = GOMPERTZ.fit_many([series(k, rng.normal(22, 2)) for k in range(30)], "ml")
    laws = {
        "curve.alpha": "Normal",
        "curve.beta": "LogNormal",
        "curve.gamma": "Gamma",
        "sigma": "GammaPrecision",
    }
    priors = fits.empirical_priors(laws, leave_out=0)
    table = fits.summary().query("replicate != 0").pivot(index="replicate", columns="parameter")
    scipy_laws = {
        "Normal": stats.norm,
        "LogNormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
        "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        "GammaPrecision": lambda shape, rate: stats.invgamma(shape, scale=rate),
    }
    for name, law in laws.items():
        values = table["estimate"][name] ** (2 if name == "sigma" else 1)
        numbers = map(float, priors[name].removeprefix(f"{law}(")[:-1].split(","))
        assert_allclose(scipy_laws[law](*numbers).stats(), [values.mean(), values.var()], 1e-6)
    model = sx.Model(
        "y", family="student_t", curve=Gompertz("day"), priors=priors | {"nu": "Uniform(2, 100)"}
    )
    four = series(0, 21, np.array([60.0, 90, 120, 150]))
    assert abs(model.fit(four, seed=1).summary().loc["asymptote", "estimate"] - 21) < 1
    drawn = model.prior_predictive(four, draws=4000, seed=1)["prior"]["curve_beta"]
    law = scipy_laws["LogNormal"](*map(float, priors["curve.beta"][10:-1].split(",")))
    assert stats.kstest(drawn.values.ravel(), law.cdf).pvalue > 1e-3


@pytest.mark.slow
def test_four_points_are_calibrated_under_the_papers_priors():
    tests = heavy.rank_tests("laplace", True, 4, 300)
    assert tests.right(0.001), str(tests)


@pytest.mark.slow
def test_a_study_scores_the_curve_under_any_errors():
    truth = {
        "formula": "y",
        "family": "laplace",
        "curve": {"name": "gompertz", "x": "day"},
        "n": 16,
        "covariates": {"day": "Uniform(40, 150)"},
        "fixed": True,
        "values": {"asymptote": 22, "rate": 0.07, "inflection": 85, "sigma": 0.1},
    }
    fits = {"normal": {"family": "normal", "method": "ml"}}
    table = sx.Study(seed=1, replicates=200, truth=truth, fits=fits).run().summary()
    table = table.set_index("parameter")
    assert_allclose(table.loc["curve.beta", "truth"], np.exp(0.07 * 85))
    assert np.isnan(table.loc["sigma", "truth"])
    own = table.loc[["asymptote", "rate", "inflection"]]
    assert (own["bias"].abs() < 4 * own["bias_mcse"]).all()


@pytest.mark.slow
def test_the_command_fits_and_saves_a_curve(tmp_path, capsys):
    series(0).to_csv(tmp_path / "garlic.csv", index=False)
    options = "--family", "normal", "--curve", "gompertz", "day", "--method", "ml", "--out"
    assert main(["fit", str(tmp_path / "garlic.csv"), "y", *options, str(tmp_path / "out")]) == 0
    assert "effects.png" in capsys.readouterr().out
    expected = GOMPERTZ.fit(series(0), "ml").summary()
    pd.testing.assert_frame_equal(sx.load(tmp_path / "out" / "fit.nc").summary(), expected)


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ day"], {}, "response alone"),
        (["y", "mu ~ day"], {}, "asymptote"),
        (["day"], {}, "names the response"),
        (["y"], {"family": "beta"}, "errors on the whole line"),
        (["y"], {"curve": "gompertz"}, "with its column"),
        (
            ["y"],
            {"priors": dict.fromkeys(["curve.beta", "inflection"], "Normal(9, 1)")},
            "Keep one",
        ),
    ],
)
def test_bad_models(formulas, options, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Model(*formulas, **{"family": "normal", "curve": Gompertz("day")} | options)


def test_a_function_outside_jax_is_refused():
    with pytest.raises(sx.ModelError, match=r"jax\.numpy"):
        Custom(lambda day, top: np.exp(top * day), "day")


@pytest.mark.parametrize(
    ("day", "message"),
    [
        (["a", "b", "c"], "must hold numbers"),
        ([1, 1, 1], "same in"),
        ([1, 2, np.inf], "not finite"),
    ],
)
def test_bad_dates(day, message):
    with pytest.raises(sx.DataError, match=message):
        GOMPERTZ.fit({"day": day, "y": [1, 2, 3]}, "ml")


@pytest.mark.slow
def test_the_evidence_under_a_prior_on_the_papers_beta():
    laws = {"curve.alpha": (3, 0.15), "curve.beta": (6, 0.5), "curve.gamma": (-2.66, 0.1)}
    laws["sigma"] = -0.5, 0.4
    x, y = np.linspace(60, 150, 4), np.array([0.3, 9.0, 19.5, 20.0])
    priors = {name: f"LogNormal{law}" for name, law in laws.items()}
    model = sx.Model("y", family="laplace", curve=Gompertz("x"), priors=priors)
    found = model.fit({"x": x, "y": y}, seed=1).marginal_likelihood()
    rng = np.random.default_rng(0)
    alpha, beta, gamma, sigma = (rng.lognormal(*law, (10**6, 1)) for law in laws.values())
    chances = stats.laplace.pdf(y, alpha * np.exp(-beta * np.exp(-gamma * x)), sigma).prod(axis=1)
    error = np.hypot(found.mcse, stats.sem(chances) / chances.mean())
    assert abs(found.log - np.log(chances.mean())) < 4 * error


@pytest.mark.slow
def test_a_custom_rate_may_be_called_k_and_take_a_prior():
    curve = Custom(lambda day, top, k: top * -jnp.expm1(-k * day), "day", positive="k")
    priors = {"top": "Normal(20, 5)", "k": "LogNormal(-4, 1)", "sigma": "LogNormal(-1, 1)"}
    y = 22 * -np.expm1(-0.02 * DAYS) + np.random.default_rng(0).normal(0, 0.2, 12)
    fit = sx.Model("y", family="normal", curve=curve, priors=priors).fit(
        {"day": DAYS, "y": y}, seed=1
    )
    estimate, sd = fit.summary()[["estimate", "sd"]].to_numpy().T
    assert (np.abs(estimate - [22, 0.02, 0.2]) < 3 * sd).all() and sd[0] < 0.5

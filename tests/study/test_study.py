import tracemalloc

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import simplax as sx
from simplax import runtime

NORMAL = {"formula": "y", "family": "normal", "n": 10, "values": {"mu": 1, "sigma": 2}}
REGRESSION = {
    "formula": ["y ~ x"],
    "family": "beta",
    "n": 30,
    "values": {"mu.Intercept": -1, "mu.x": 0.5, "phi": 30},
    "covariates": {"x": "Normal(0, 1)", "z": "Uniform(0, 1)"},
}
ML = {"ml": {"method": "ml"}}


def study(truth=NORMAL, fits=ML, replicates=20, seed=1, **rest):
    return sx.Study(seed=seed, replicates=replicates, truth=truth, fits=fits, **rest)


def truths(truth, **fit):
    condition = study(truth, {"a": {"method": "ml", **fit}})._definition()["conditions"][0]
    return {entry["name"]: entry["truth"] for entry in condition["fits"]["a"]["parameters"]}


def test_measures_match_normal_theory():
    fits = {"ml": {"method": "ml", "null": {"mu": 0}}}
    row = (
        study(fits=fits, replicates=4000, level=0.9)
        .run()
        .summary()
        .set_index("parameter")
        .loc["mu"]
    )
    error, critical = 2 / np.sqrt(10), stats.norm.ppf(0.95) * np.sqrt(9 / 10)
    expected = {
        "bias": 0,
        "empirical_se": error,
        "rmse": error,
        "coverage": 2 * stats.t.cdf(critical, 9) - 1,
        "width": 2 * critical * error * stats.chi.mean(9) / 3,
        "rejection_rate": stats.nct.sf(critical, 9, 1 / error)
        + stats.nct.cdf(-critical, 9, 1 / error),
    }
    for name, value in expected.items():
        assert abs(row[name] - value) < 4 * row[f"{name}_mcse"], name
    assert row["bias_mcse"] == pytest.approx(error / np.sqrt(4000), rel=0.05)
    assert row["rmse_mcse"] == pytest.approx(error / np.sqrt(8000), rel=0.1)


def test_a_study_fits_the_data_that_it_simulates():
    one = study(REGRESSION)
    found = one.run().replicates().query("replicate == 7")
    refit = sx.Model("y ~ x", family="beta").fit(one.simulate(replicates=[7]), "ml").summary()
    assert_allclose(found[["estimate", "sd", "lower", "upper"]], refit, atol=1e-8)


def test_data_depend_on_the_truth_and_not_on_the_grid_or_the_fits():
    expected = study(REGRESSION).simulate(0, [3, 5])
    alone = sx.simulate(REGRESSION, seed=1, replicates=6).query("replicate in (3, 5)")
    assert_frame_equal(alone.reset_index(drop=True), expected)
    respelt = {
        **REGRESSION,
        "formula": "y~1+x",
        "covariates": {"z": dist.Uniform(0, 1), "x": dist.Normal()},
    }
    elsewhere = study(
        respelt,
        {"other": {}},
        99,
        grid={"phi": [5, 30.0], "priors.phi": ["Gamma(2, 1)", "Gamma(3, 1)"]},
    )
    for condition in (2, 3):
        assert_frame_equal(elsewhere.simulate(condition, [3, 5]), expected, check_like=True)
    assert_array_equal(
        elsewhere.simulate(2, range(90)).query("replicate == 5")["y"], expected["y"][30:]
    )
    for different in (elsewhere.simulate(0, [3, 5]), study(REGRESSION, seed=2).simulate(0, [3, 5])):
        assert not np.isin(different["y"], expected["y"]).any()


def test_fits_share_data_but_not_sampler_streams():
    results = study(REGRESSION, {"a": {}, "b": {}}, 5).run().replicates()
    a, b = (rows.reset_index() for _, rows in results.groupby("fit"))
    assert (a["estimate"] != b["estimate"]).all()
    assert (abs(a["estimate"] - b["estimate"]) < 5 * np.hypot(a["mcse"], b["mcse"])).all()


def test_covariates_are_fixed_redrawn_listed_or_made_by_a_function():
    covariates = {
        **REGRESSION["covariates"],
        "g": ["u", "v", "v"],
        "w": lambda key, n: jax.random.normal(key, (n,)) + 9,
    }
    made = study({**REGRESSION, "covariates": covariates, "fixed": ["x"]}, grid={"phi": [5, 9]})
    first, second, other = made.simulate(0, [0]), made.simulate(0, [1]), made.simulate(1, [0])
    assert first["x"].equals(second["x"]) and first["x"].equals(other["x"])
    assert (first[["z", "w"]] != second[["z", "w"]]).all(axis=None)
    assert list(first["g"]) == ["u", "v", "v"] * 10
    assert abs(first["w"].mean() - 9) < 1


def test_transforms_are_frozen_so_the_truth_is_recovered():
    names = ["Intercept", "C(k)[T.1]", "C(k)[T.2]", *(f"bs(x, df=3)[{i}]" for i in (1, 2, 3))]
    truth = {
        "formula": "y ~ C(k) + bs(x, df=3)",
        "family": "normal",
        "n": 60,
        "covariates": {"x": "Normal(0, 1)", "k": "Categorical([0.3, 0.3, 0.4])"},
        "values": {"sigma": 0.01, **{f"mu.{name}": place for place, name in enumerate(names)}},
    }
    summary = study(truth).run().summary()
    assert (summary["used"] == 20).all()
    assert (summary["rmse"] < 0.1).all()


def test_contamination_replaces_an_exact_share_at_random_rows():
    truth = {**REGRESSION, "contamination": {"share": 0.1, "from": "Uniform(0.999, 1)"}}
    outlying = (study(truth).simulate(0, range(100))["y"] > 0.999).to_numpy().reshape(100, 30)
    assert (outlying.sum(axis=1) == 3).all()
    assert outlying.any(axis=0).all()


def test_draws_that_round_to_one_are_neither_clipped_nor_redrawn():
    made = study(
        {"formula": "y", "family": "beta", "n": 60, "values": {"mu": 0.95, "phi": 2}},
        replicates=400,
    )
    assert (made.simulate(0, range(400))["y"] == 1).mean() == pytest.approx(0.026, abs=0.005)
    summary = made.run().summary()
    assert (summary["used"] == 400).all()
    assert abs(summary["bias"][0]) < 4 * summary["bias_mcse"][0]


def test_a_truth_is_inherited_only_where_the_meaning_agrees():
    assert truths(REGRESSION) == {"mu.Intercept": -1, "mu.x": 0.5, "phi": 30}
    assert set(truths(REGRESSION, family="llogistic").values()) == {None}
    assert truths(REGRESSION, links={"mu": "probit"}) == {
        "mu.Intercept": None,
        "mu.x": None,
        "phi": 30,
    }
    wider = truths(REGRESSION, formula=["y ~ x + z", "phi ~ z"])
    assert wider == pytest.approx(
        {"mu.Intercept": -1, "mu.x": 0.5, "mu.z": 0, "phi.Intercept": np.log(30), "phi.z": 0}
    )
    assert truths(REGRESSION, formula="y ~ I(2 * x - 4)") == {
        "mu.Intercept": 0,
        "mu.I(2 * x - 4)": 0.25,
        "phi": 30,
    }
    assert truths(REGRESSION, formula="y ~ z") == {"mu.Intercept": None, "mu.z": None, "phi": 30}
    assert truths(REGRESSION, formula="y") == {"mu": None, "phi": 30}
    upper = truths(
        {**REGRESSION, "family": "llogistic"}, family={"name": "llogistic", "quantile": 0.9}
    )
    assert upper == {"mu.Intercept": None, "mu.x": None, "phi": 30}
    targets = {"mu.x": "mu.x", "phi": 2, "mu.Intercept": lambda values: 2 * values["mu.Intercept"]}
    assert truths(REGRESSION, family="llogistic", targets=targets) == {
        "mu.Intercept": -2,
        "mu.x": 0.5,
        "phi": 2,
    }


def test_a_truth_follows_another_coding_and_not_a_mere_name():
    names = ["mu.Intercept", "mu.g[T.b]", "mu.x", "mu.z", "mu.g[T.b]:x", "phi"]
    truth = {
        **REGRESSION,
        "formula": "y ~ g * x + z",
        "covariates": {**REGRESSION["covariates"], "g": ["a", "b"]},
        "values": dict(zip(names, [-1, 0.4, 0.5, 0.1, 0.6, 30], strict=True)),
    }
    assert truths(truth, formula="y ~ C(g, contr.sum) * x + z")["mu.x"] == 0.8
    assert truths(truth, formula="y ~ z + x * g")["mu.x:g[T.b]"] == 0.6
    additive = truths(truth, formula="y ~ g + x + z")
    assert (additive["mu.x"], additive["mu.g[T.b]"], additive["mu.z"]) == (None, None, 0.1)


def test_a_whole_table_in_the_grid_replaces_the_truths_and_silence_keeps_it():
    dirty = {**NORMAL, "contamination": {"share": 0.2, "from": [99]}}
    for clean in ({"grid": {"contamination": [{}]}}, {"scenarios": [{"contamination": {}}]}):
        assert (study(dirty, **clean).simulate()["y"] != 99).all()
    made = study(dirty, scenarios=[{"n": 20}, {"sigma": 3}])
    assert (made.simulate(1)["y"] == 99).sum() == 2
    assert made.run().grid.values.tolist() == [[20, 2], [10, 3]]


def test_failures_are_counted_with_their_reasons_and_never_redrawn():
    truth = {**NORMAL, "values": {"mu": 0.5, "sigma": 0.22}}
    made = study(truth, {**ML, "beta": {"method": "ml", "family": "beta"}}, 600)
    y = made.simulate(0, range(600))["y"].to_numpy().reshape(600, 10)
    inside = ((y > 0) & (y < 1)).all(axis=1)
    results = made.run()
    normal, beta = results.summary().query("parameter == 'mu'").itertuples()
    assert (normal.replicates, normal.used, normal.failed) == (600, 600, 0)
    assert (beta.replicates, beta.used, beta.failed) == (600, inside.sum(), 600 - inside.sum())
    assert beta.failures == f"invalid_data: the response is outside its bounds ({beta.failed})"
    assert beta.failures in repr(results)
    common = results.summary(common=True).iloc[0]
    assert common["used"] == inside.sum()
    assert common["bias"] == pytest.approx(y[inside].mean() - 0.5)


def test_the_folder(tmp_path):
    made = study(fits={"=ml$": {"method": "ml"}}, replicates=600, grid={"mu": [0, -1]})
    summary = made.run(tmp_path).summary()
    assert list(summary.columns[:7]) == [
        "mu",
        "fit",
        "parameter",
        "truth",
        "replicates",
        "used",
        "failed",
    ]
    saved = pd.read_csv(tmp_path / "summary.csv")
    assert set(saved["fit"]) == {"'=ml$"}
    assert_allclose(
        saved[["mu", "bias", "coverage_mcse"]], summary[["mu", "bias", "coverage_mcse"]]
    )
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")
    assert len(pd.read_parquet(tmp_path / "replicates")) == 2 * 600 * 2
    assert_frame_equal(sx.StudyResults(tmp_path).summary(), summary)
    with pytest.raises(sx.ModelError, match="other files"):
        made.run(tmp_path / "replicates")


def test_memory_is_flat_in_the_replicates():
    def peak(replicates):
        tracemalloc.start()
        study(REGRESSION, replicates=replicates).run().summary()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(10)
    tasks = runtime.workers() + 1
    assert peak(12 * 2048 * tasks) < 1.5 * peak(2 * 2048 * tasks)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"replicates": 0}, "replicates is 0"),
        ({"truth": {**REGRESSION, "fixed": {"x": True}}}, "fixed takes a value or a list"),
        ({"fits": {"a": {"formula": {"mu": "y ~ 1"}}}}, "formula takes a value or a list"),
        ({"fits": {"a": {"priors": "Normal(0, 1)"}}}, "priors takes a table"),
        ({"grid": {"mu": [1], "values.mu": [2]}}, "twice"),
        ({"grid": {"method": ["ml"]}}, "fits.NAME.method"),
        ({"truth": {**REGRESSION, "covariates": {"x": "Uniform(1, 0)"}}}, "lower one first"),
        ({"truth": {**NORMAL, "contamination": {"share": 0.5, "from": ["a"]}}}, "give numbers"),
        ({"until": {"rejection_rate": 0.01}}, "no parameter has a null"),
        ({"until": {"coverage": 0}}, "above 0"),
        ({"fits": {}}, "at least one fit"),
        ({"grid": {"n": 50}}, "grid.n is 50"),
        ({"grid": {"n": [50, 50]}}, "twice"),
        ({"grid": {"sigma": [1, -1]}}, "sigma is -1.*condition sigma = -1"),
        ({"grid": {"sigmma": [1]}}, "Did you mean 'sigma'"),
        ({"grid": {"fits.none.method": ["ml"]}}, "names no fit"),
        ({"grid": {"n": [5]}, "scenarios": [{"n": 6}]}, "both"),
        ({"grid": dict.fromkeys(["n", "mu", "sigma"], range(1, 99))}, "limit"),
        ({"truth": {**NORMAL, "values": {"mu": 1}}}, "no value for 'sigma'"),
        ({"truth": {**NORMAL, "values": {"mu": "1", "sigma": 1}}}, "mu is '1'"),
        ({"truth": {**NORMAL, "formula": "y ~ x"}}, "covariate 'x'"),
        ({"truth": {**NORMAL, "famly": "beta"}}, "Did you mean 'family'"),
        ({"truth": {**NORMAL, "contamination": {"share": 5, "from": "Normal()"}}}, "share is 5"),
        ({"truth": {**NORMAL, "formula": "y ~ I(__import__('os'))"}}, "not allowed"),
        ({"fits": {"a": {"metod": "ml"}}}, "Did you mean 'method'"),
        ({"fits": {"a": {"method": {"name": "mcmc", "draws": 5}}}}, "'draws'"),
        ({"fits": {"a": {"priors": {"phi": "Gamma(1, 1)"}}}}, "'phi'.*'mu', 'sigma'"),
        ({"fits": {"a": {"priors": {"mu": "exit(1)"}}}}, "Unknown distribution"),
        ({"fits": {"a": {"targets": {"mu": "mean"}}}}, "true value 'mean'"),
    ],
)
def test_a_bad_study_is_refused_before_it_runs(changes, message):
    with pytest.raises(sx.ModelError, match=message):
        study(**changes)


@pytest.mark.parametrize(
    ("family", "spread", "first_rows"),
    [
        ("beta", "phi", [0.01592882, 0.5058658, 0.27558454]),
        ("simplex", "sigma2", [0.30628987, 0.72592659, 0.35126805]),
        ("llogistic", "phi", [0.85675526, 0.41430013, 0.29141949]),
        ("normal", "sigma", [0.34776238, 0.17169398, -1.73908818]),
    ],
)
def test_a_seed_gives_the_data_that_it_always_has(family, spread, first_rows):
    """Users replay stored studies, so a change here needs a line in the changelog."""
    truth = {"formula": "y ~ x", "family": family, "n": 5, "covariates": {"x": "Normal(0, 1)"}}
    truth["values"] = {"mu.Intercept": 0, "mu.x": 1, spread: 3}
    study = sx.Study(seed=1, replicates=2, truth=truth, fits={"ml": {"method": "ml"}})
    assert study.simulate()["y"][:3].tolist() == pytest.approx(first_rows, abs=1e-8)

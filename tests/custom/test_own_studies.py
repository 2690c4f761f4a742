import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import simplax as sx
from examples.own_models import SCHOOLS, glm, poisson, schools

POISSON = sx.NumPyroModel(poisson)
COUNTS = {
    "model": POISSON,
    "n": 40,
    "values": {"b": [0.5, 0.3]},
    "covariates": {"x": "Normal(0, 1)"},
}


def normal(rng, n, values):
    return {"y": rng.normal(values["mu"], 2, n)}


def mean(data):
    return {"mu": (data["y"].mean(), data["y"].std() / np.sqrt(len(data)))}


def lagged(y=None):
    slope = numpyro.sample("b", dist.Normal())
    numpyro.sample("y", dist.Poisson(jnp.exp(slope * jnp.roll(y, 1))), obs=y)


NORMAL = {"generator": normal, "n": 10, "values": {"mu": 1}}


def study(truth=NORMAL, fits=None, replicates=20, **rest):
    fits = fits or {"mean": {"estimator": mean}}
    return sx.Study(seed=1, replicates=replicates, truth=truth, fits=fits, **rest)


def test_statsmodels_and_our_engine_see_the_same_data():
    ratio = {"ratio": lambda p: np.exp(p["b[1]"])}
    made = study(COUNTS, {"ml": {"method": "ml", "derived": ratio}, "glm": {"estimator": glm}})
    results = made.run()
    ours, theirs = (results.replicates().query(f"fit == '{name}'") for name in ("ml", "glm"))
    columns = ["estimate", "sd", "lower", "upper"]
    assert_allclose(
        ours.query("parameter != 'ratio'")[columns], theirs[columns], rtol=1e-4, atol=1e-5
    )
    assert_allclose(results.summary()["truth"], [0.5, 0.3, np.exp(0.3), 0.5, 0.3])
    data = made.simulate(0, range(500))
    assert (data["y"] / np.exp(0.5 + 0.3 * data["x"])).mean() == pytest.approx(1, abs=0.025)
    replay = made.replay(0, 7)
    assert_allclose(
        replay.fits["ml"].summary()["estimate"], ours.query("replicate == 7")["estimate"][:2]
    )
    assert replay.fits["glm"] == glm(replay.data)


def test_a_latent_site_with_no_value_is_drawn_for_each_data_set():
    truth = {"model": sx.NumPyroModel(schools), "n": 8, "values": {"mu": 4, "tau": 12}}
    made = study(truth | {"covariates": {"se": SCHOOLS["se"]}})
    data = made.simulate(0, range(400))
    assert stats.kstest((data["y"] - 4) / np.hypot(12, data["se"]), "norm").pvalue > 1e-3
    assert made._plan[0].truth.values == {"mu": 4, "tau": 12}


def test_a_generator_serves_formulas_estimators_and_measures():
    fits = {"mean": {"estimator": mean}, "ml": {"formula": "y", "family": "normal", "method": "ml"}}
    measures = {
        "absolute": lambda r: (r["estimate"] - r["truth"]).abs(),
        "median": lambda r: r["estimate"].median(),
    }
    results = study(fits=fits, replicates=1500, measures=measures).run()
    row, sd = results.summary().iloc[0], 2 / np.sqrt(10)
    expected = {
        "coverage": 2 * stats.t.cdf(1.96, 9) - 1,
        "absolute": sd * np.sqrt(2 / np.pi),
        "median": 1,
    }
    for name, value in expected.items():
        assert abs(row[name] - value) < 4 * row[f"{name}_mcse"], name
    assert row["median_mcse"] == pytest.approx(sd * np.sqrt(np.pi / 2 / 1500), rel=0.35)
    assert abs(results.comparison()["bias"].item()) < 1e-9
    assert "absolute" in repr(results)


def test_survivors():
    """Case 22: A fails on 200 of 1,000 and covers in 760. B fails on none."""
    order = {}

    def numbered(rng, n, values):
        return {"y": [order.setdefault(rng.random(), len(order))] * n}

    def a(data):
        number = data["y"][0]
        if 100 <= number < 250:
            raise np.linalg.LinAlgError("singular\nand more")
        centre = np.nan if 250 <= number < 300 else 9 * (number >= 960)
        return pd.DataFrame({"estimate": centre, "lower": centre - 1, "upper": centre + 1}, ["mu"])

    fits = {
        "a": {"estimator": a},
        "b": {"estimator": lambda data: {"mu": (data["y"][0] / 500, 1 / 1.96)}},
    }
    made = study({"generator": numbered, "n": 2, "values": {"mu": 0}}, fits, 1000)
    made.simulate(0, range(1000))
    results = made.run()
    row = results.summary().iloc[0]
    assert row[["replicates", "used", "failed"]].tolist() == [1000, 800, 200]
    assert (row["coverage"], round(row["coverage_mcse"], 4)) == (0.95, 0.0077)
    assert "LinAlgError: singular (150)" in row["failures"] and "not finite (50)" in row["failures"]
    common = np.r_[:100, 300:1000]
    gaps = 1.0 * (common < 500) - (common < 960)
    paired = results.comparison().iloc[0]
    assert paired["used"] == 800
    assert_allclose(paired[["coverage", "coverage_mcse"]].tolist(), [gaps.mean(), stats.sem(gaps)])


@pytest.mark.parametrize(
    ("changes", "subject"),
    [
        ({"truth": NORMAL | {"generator": lambda rng, n, v: {"y": rng.normal(1, 3, n)}}}, "truth"),
        ({"fits": {"mean": {"estimator": lambda data: {"mu": data["y"].median()}}}}, "estimator"),
    ],
)
def test_changed_code_is_refused_and_renamed_code_is_not(changes, subject, tmp_path):
    study().run(tmp_path)
    study(NORMAL | {"generator": lambda *own: normal(*own)}, replicates=21).run(tmp_path)
    with pytest.raises(sx.ModelError, match=f"Python code of .*{subject} gives other results"):
        study(**changes).run(tmp_path)
    with pytest.raises(sx.ModelError, match="never holds Python code"):
        sx.Study.from_folder(tmp_path)


def test_a_setting_of_the_grid_may_share_its_name_with_a_column(tmp_path):
    def generator(rng, n, values):
        return {"y": rng.normal(values["mean"], values["sd"], n)}

    grid = {"mean": [0, 50], "sd": [2]}
    results = study({"generator": generator, "n": 10}, grid=grid).run(tmp_path)
    summary = results.summary()
    assert summary[["values.mean", "sd"]].to_numpy().tolist() == [[0, 2], [50, 2]]
    assert_allclose(summary["mean"], [0, 50], atol=1)
    assert list(results.replicates())[:2] == ["mean", "values.sd"]
    assert "values.mean" in str(results)
    results.report(tmp_path / "report.html")


def test_an_estimator_cannot_change_the_next_ones_data():
    def vandal(data):
        data["y"] *= 0
        return {"mu": 0}

    expected = study().run().replicates()["estimate"]
    found = study(fits={"a": {"estimator": vandal}, "mean": {"estimator": mean}}).run()
    assert found.replicates().query("fit == 'mean'")["estimate"].tolist() == expected.tolist()
    assert found.summary()["coverage"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": NORMAL | {"generator": "os.system"}}, "nothing in it is run"),
        (
            {"truth": NORMAL | {"generator": lambda *_: {"y": np.random.default_rng().random(9)}}},
            "rng",
        ),
        ({"truth": NORMAL | {"values": {"mu": 1, "errors": stats.t(3)}}}, "prints differently"),
        ({"truth": NORMAL | {"generator": lambda *_: [1]}}, "returned a list"),
        ({"truth": COUNTS | {"values": {"b[0]": 1}}}, "no value for 'b\\[1\\]'"),
        ({"truth": COUNTS | {"values": {"b": [1, 2, 3]}}}, "has the shape"),
        ({"truth": COUNTS | {"values": {"c": 1}}}, "Unknown parameter"),
        ({"truth": COUNTS | {"covariates": {}}}, "takes 'x'"),
        ({"truth": COUNTS | {"model": poisson}}, "NumPyroModel"),
        ({"truth": {"model": sx.NumPyroModel(lagged), "n": 9, "values": {"b": 1}}}, "besides"),
        ({"fits": {"a": {"method": "ml"}}}, "needs a formula"),
        ({"fits": {"a": {"estimator": lambda data: data["z"]}}}, "KeyError"),
        ({"fits": {"a": {"estimator": lambda data: 3}}}, "returned 3"),
        ({"measures": {"bias": len}}, "already has"),
    ],
)
def test_mistakes_are_refused_before_any_run(changes, message):
    with pytest.raises(sx.ModelError, match=message):
        study(**changes)

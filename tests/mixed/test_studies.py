"""Studies whose truth has group terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import simplax as sx

SD = "mu.sd(Intercept|g)"
ML = {"method": "ml"}
TRUTH = {
    "formula": "y ~ x + (1|g)",
    "family": "normal",
    "groups": {"g": 8},
    "group_size": 5,
    "values": {"mu.Intercept": 1, "mu.x": 0.5, "sigma": 1, SD: 0.7},
    "covariates": {"x": "Normal(0, 1)"},
}


def study(fits=None, replicates=10, grid=None, criteria=(), **changes):
    truth = {key: value for key, value in (TRUTH | changes).items() if value is not None}
    fits = fits or {"ml": ML}
    return sx.Study(
        seed=1, replicates=replicates, truth=truth, fits=fits, grid=grid or {}, criteria=criteria
    )


def test_groups_and_their_sizes_on_the_grid():
    grid = {"groups.g": [3, 5], "group_size": [2, [1, 4]]}
    one = study(grid=grid, groups=None, group_size=None)
    sizes = [one.simulate(number).groupby("g").size().tolist() for number in range(4)]
    assert sorted(sizes) == [[1, 4, 1], [1, 4, 1, 4, 1], [2] * 3, [2] * 5]
    spread = study(group_size=None, n=20).simulate().groupby("g").size()
    assert sorted(spread) == [2] * 4 + [3] * 4


def test_a_covariate_for_each_group():
    data = study(covariates={"x": {"from": "Normal(0, 1)", "per": "g"}}).simulate(0, range(3))
    assert (data.groupby(["replicate", "g"])["x"].nunique() == 1).all()
    assert data["x"].nunique() == 24


@pytest.mark.parametrize(("terms", "second"), [("(1|g/h)", "g:h"), ("(1|g) + (1|h)", "h")])
def test_the_covariance_of_nested_and_crossed_rows(terms, second):
    values = {"mu.Intercept": 0, "sigma": 0.5, SD: 1, f"mu.sd(Intercept|{second})": 0.7}
    changes = {"groups": {"g": 2, "h": 3}, "group_size": 2, "values": values, "covariates": None}
    data = study(formula=f"y ~ {terms}", **changes).simulate(0, range(5000))
    g, h = (np.equal.outer(*[data[name].to_numpy()[:12]] * 2) for name in "gh")
    assert_normal_rows(data, 0.25 * np.eye(12) + g + 0.49 * (h if second == "h" else g & h))


def assert_normal_rows(data, covariance):
    y = data["y"].to_numpy().reshape(-1, len(covariance))
    white = np.linalg.solve(np.linalg.cholesky(covariance), y.T)
    assert_allclose(white @ white.T / len(y), np.eye(len(white)), atol=6 / np.sqrt(len(y)))


def test_the_covariance_under_correlated_slopes():
    values = {"mu.Intercept": 0, "sigma": 0.5, SD: 1, "mu.sd(x|g)": 2}
    values["mu.cor(Intercept,x|g)"] = -0.6
    one = study(formula="y ~ (x|g)", values=values, groups={"g": 2}, fixed=True)
    data = one.simulate(0, range(5000))
    z, g = np.column_stack([np.ones(10), data["x"][:10]]), data["g"].to_numpy()[:10]
    covariance = z @ [[1, -1.2], [-1.2, 4]] @ z.T * np.equal.outer(g, g)
    assert_normal_rows(data, covariance + 0.25 * np.eye(10))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "groups": None,
            "group_size": None,
            "n": 12,
            "covariates": {"x": "Normal(0, 1)", "g": list(range(9))},
        },
    ],
)
def test_data_depend_only_on_the_seed_the_truth_and_the_replicate(changes):
    alone = study(**changes).simulate(0, [7])
    other = study({"a": {"formula": "y ~ x"}}, 99, {SD: [0, 0.7]}, formula="y~(1 | g)+x", **changes)
    among = other.simulate(1, range(80)).query("replicate == 7").reset_index(drop=True)
    assert_frame_equal(among, alone, check_like=True, check_exact=True)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ (1|g) + x", {SD: 0.7}),
        ("y ~ x + (x|g)", {SD: 0.7, "mu.sd(x|g)": 0, "mu.cor(Intercept,x|g)": None}),
        ("y ~ x + (0 + x|g)", {"mu.sd(x|g)": None}),
    ],
)
def test_which_truths_a_fit_inherits(formula, expected):
    fit = study({"a": ML | {"formula": formula}})._definition()["conditions"][0]["fits"]["a"]
    found = {each["name"]: each for each in fit["parameters"] if "|" in each["name"]}
    assert {name: each["truth"] for name, each in found.items()} == expected
    assert all(each["null"] is None for name, each in found.items() if ".sd(" in name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 40}, "one of the two"),
        ({"groups": {"g": 1}}, "groups.g"),
        ({"groups": {"h": 5}}, "groups = { g = 20 }"),
        ({"group_size": 0}, "group_size"),
        ({"group_size": None, "n": 5}, "8 cells"),
        ({"covariates": {"x": {"per": "g"}}}, "needs a source"),
        ({"covariates": {"x": {"from": [0, 1], "per": "h"}}}, "grouping in per"),
        ({"values": TRUTH["values"] | {SD: -1}}, "must lie between 0"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(sx.ModelError, match=message):
        study(**changes)


@pytest.mark.slow
def test_a_true_sd_of_zero_keeps_its_replicates_and_follows_the_f_law():
    fits = {"mixed": ML, "pooled": ML | {"formula": "y ~ x"}}
    covariates = {"x": {"from": "Normal(0, 1)", "per": "g"}}
    one = study(fits, 1000, None, ["aic"], values=TRUTH["values"] | {SD: 0}, covariates=covariates)
    results = one.run(progress=False)
    rows = results.replicates().query("parameter == @SD")
    assert rows["status"].tolist() == np.where(rows["estimate"] == 0, "boundary", "ok").tolist()
    assert results.summary().query("parameter == @SD")["used"].item() == 1000
    # The MLE is 0 if the sum of squares between groups / 8 is below that within them / 32.
    assert (
        stats.binomtest((rows["estimate"] == 0).sum(), 1000, stats.f.cdf(8 / 6, 6, 32)).pvalue
        > 1e-3
    )
    ratio = np.linspace(1, 10, 9001)
    statistic = 40 * np.log((8 * ratio + 32) / 40) - 8 * np.log(ratio)
    share = stats.f.sf(np.interp(2, statistic, ratio) * 8 / 6, 6, 32)
    rate = results.selection().set_index("fit")["rate"]["mixed"]
    assert stats.binomtest(round(1000 * rate), 1000, share).pvalue > 1e-3

"""Bad data get an error that names the column, the value and the remedy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_lsq_spline

import simplax as sx

BETA = sx.Model("y ~ x", family="beta")
X = [1.0, 2.0, 3.0, 4.0, 5.0]
Y = [0.1, 0.3, 0.2, 0.6, 0.5]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"y": [0, 0.12, 0.40, 0.77, 1], "x": X},
            r"1 equal to 0 \(row 0\) and 1 equal to 1 \(row 4\).*Inflated.*ordered_beta",
        ),
        (
            {"y": [-0.1, *Y[1:]], "x": X},
            r"'y' must lie between 0 and 1, but is -0.1 in row 0.*bounds=",
        ),
        ({"y": [0, 0.5, 30, 70, 100], "x": X}, r"bounds=\(0, 100\)"),
        ({"y": [0.4] * 5, "x": X}, "'y' is constant: it is 0.4"),
        ({"y": Y, "x": [np.inf, *X[1:]]}, "x is not finite in row 0"),
        (
            {"y": Y, "x": ["1,5", "2,25", "3", "4", "5"]},
            "'x' looks like numbers but holds text, such as '1,5'",
        ),
        ({"y": Y, "x": [1, 2, "n/a", 4, 5]}, "'n/a'"),
        ({"y": list("abcde"), "x": X}, "'y' holds text"),
        ({"y": Y, "x": pd.date_range("2020-01-01", periods=5)}, "'x' holds datetime"),
        ({"y": Y, "x": [0.1] * 5}, "'mu.Intercept', 'mu.x' are linearly dependent"),
        ({"y": Y, "X": X}, "Unknown column 'x'.*'y', 'X'"),
        ({"y": Y, "x": X[1:]}, "one length"),
        ({"y": [], "x": []}, "no complete rows"),
        (pd.DataFrame([[0.1, 1, 2]], columns=["y", "x", "x"]), "two columns named 'x'"),
        (np.zeros((5, 2)), "pandas or Polars"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(sx.DataError, match=message):
        BETA.fit(data, "ml")


def test_collinear_columns_are_named():
    soil = pd.DataFrame({"sand": [20, 30, 40, 50, 35, 25], "silt": [50, 30, 35, 20, 45, 40]})
    soil = soil.assign(
        clay=100 - soil["sand"] - soil["silt"], depth=[1, 5, 2, 4, 3, 9], y=[*Y, 0.4]
    )
    model = sx.Model("y ~ sand + depth + silt + clay", family="normal")
    with pytest.raises(
        sx.DataError, match=r"'mu.Intercept', 'mu.sand', 'mu.silt', 'mu.clay' are linearly"
    ):
        model.fit(soil, "ml")
    sound = pd.concat([soil, soil.assign(clay=soil["depth"] ** 2)])
    assert list(model.fit_many([sound, soil], "ml").status) == ["ok", "invalid_data"]


def test_missing_values(frame):
    frame = frame.assign(z=np.arange(40.0), g=list("ab" * 20))
    for row, column in zip((100, 103, 105, 108), "yxzg", strict=True):
        frame.loc[row, column] = None
    formulas = "y ~ scale(x) + g", "phi ~ z"
    strict, lenient = (sx.Model(*formulas, family="beta", missing=way) for way in ("raise", "drop"))
    places = "'y' in row 100; 'x' in row 103; 'g' in row 108; 'z' in row 105"
    with pytest.raises(sx.DataError, match=f"{places}.*drop"):
        strict.fit(frame, "ml")
    assert_allclose(lenient.fit(frame, "ml").summary(), strict.fit(frame.dropna(), "ml").summary())

    with pytest.warns(
        sx.FitWarning, match="boundary"
    ):  # Three coefficients fit three rows exactly.
        fit = lenient.fit(frame[:10], "ml")
    assert (fit.nobs, fit.notes) == (6, ["Left out for missing values: 4 of 10 rows."])
    assert list(fit.predict().index) == [101, 102, 104, 106, 107, 109]
    assert list(fit.predict(frame[:10])["estimate"].dropna().index) == [100, *fit.data.index]


@pytest.mark.parametrize(
    "term", ["habitat", "C(habitat, contr.sum)", "C(habitat, Treatment('fen'))"]
)
def test_levels_keep_their_training_coding(term, frame):
    habitat = pd.Categorical(["bog", "fen"] * 20, ["moor", "bog", "fen"])
    fit = sx.Model(f"y ~ {term}", family="beta").fit(frame.assign(habitat=habitat), "ml")
    for only_fen in (["fen"], pd.Categorical(["fen"], ["fen", "heath"])):
        assert_allclose(fit.predict({"habitat": only_fen}), fit.predict()[1:2])
    with pytest.raises(sx.DataError, match="'habitat' has the level 'heath'.*'bog', 'fen'"):
        fit.predict({"habitat": ["fen", "heath"]})


def test_prediction_needs_the_kinds_of_column_that_were_fitted(frame):
    fit = BETA.fit(frame, "ml")
    before = fit.predict({"x": [2.0]})
    with pytest.raises(sx.DataError, match="'x' was fitted as numbers.*'high'"):
        fit.predict({"x": ["1.5", "high"]})
    assert_allclose(fit.predict({"x": [2.0]}), before)
    fit = BETA.fit(frame.assign(x=pd.Categorical([1, 2] * 20)), "ml")
    assert_allclose(fit.predict({"x": [2]}), fit.predict()[1:2])


def test_splines_match_scipy_and_keep_their_knots(frame):
    frame = frame.sort_values("x")
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    fit = sx.Model("y ~ bs(x, df=4)", family="normal").fit(frame, "ml")
    spline = make_lsq_spline(x, y, np.r_[[x[0]] * 4, np.median(x), [x[-1]] * 4])
    assert_allclose(fit.predict({"x": [-1.0, 0.3]})["estimate"], spline([-1.0, 0.3]))
    with pytest.raises(sx.DataError, match="bs"):
        fit.predict({"x": [50.0]})


def test_an_identifier_used_as_a_factor_is_refused():
    data = {"y": np.linspace(0.1, 0.9, 50_000), "id": [f"p{i}" for i in range(50_000)]}
    with pytest.raises(sx.ModelError, match="'id' have 50000 levels"):
        sx.Model("y ~ id", family="beta").fit(data)

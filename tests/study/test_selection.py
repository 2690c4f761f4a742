"""How often a study's criteria pick each fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simplax as sx

TRUTH = {
    "formula": "y ~ x",
    "family": "normal",
    "n": 40,
    "values": {"mu.Intercept": 0, "mu.x": 0, "sigma": 1},
    "covariates": {"x": "Normal(0, 1)"},
}
ML = {"method": "ml"}


def test_aic_and_bic_pick_a_needless_slope_as_often_as_the_f_law_says(tmp_path):
    fits = {"sloped": ML, "flat": ML | {"formula": "y"}, "same": ML | {"formula": "y"}}
    study = sx.Study(seed=1, replicates=1500, truth=TRUTH, fits=fits, criteria=["aic", "bic"])
    results = study.run(tmp_path, progress=False)
    table = results.selection().set_index(["criterion", "fit"])
    for name, price in (("aic", 2), ("bic", np.log(40))):
        rate, error = table.loc[(name, "sloped"), ["rate", "rate_mcse"]]
        assert abs(rate - stats.f.sf(38 * np.expm1(price / 40), 1, 38)) < 3.3 * error
        # Fits that tie share the rest.
        assert table["rate"][name, "flat"] == pytest.approx((1 - rate) / 2)
    assert pd.read_csv(tmp_path / "selection.csv")["used"].tolist() == [1500] * 6
    assert "How often each criterion picks each fit" in repr(sx.StudyResults(tmp_path))


@pytest.mark.parametrize(
    ("other", "message"),
    [({}, "criterion of a fit by MCMC 'aic'"), (ML | {"formula": "I(2 * y) ~ x"}, "one response")],
)
def test_fits_that_criteria_cannot_compare(other, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Study(seed=1, replicates=5, truth=TRUTH, fits={"a": ML, "b": other}, criteria=["aic"])

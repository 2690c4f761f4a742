import numpy as np
import pytest
from numpy.testing import assert_allclose

import simplax as sx

pytestmark = pytest.mark.slow


def test_without_groups_it_gives_the_normal_mle():
    y = np.random.default_rng(0).normal(3, 2, 30)
    fit = sx.Model("y", family="normal").fit({"y": y}, sx.DataCloning(400), seed=1)
    summary = fit.summary()
    assert_allclose(summary["estimate"], [y.mean(), y.std()], atol=0.003)
    assert_allclose(summary["sd"], y.std() / np.sqrt([30, 60]), rtol=0.05)
    assert fit.plot.cloning().axes[1].lines[0].get_ydata()[-1] < 0.004


def test_one_normal_row_in_each_group_is_not_identified():
    data = {"y": np.random.default_rng(0).normal(size=30), "g": np.arange(30)}
    model = sx.Model("y ~ 1 + (1|g)", family="normal")
    with pytest.warns(sx.FitWarning, match="unidentified"):
        fit = model.fit(data, "cloning", seed=1)
    last = fit.cloning().iloc[-1]
    assert min(last["sigma"], last["mu.sd(Intercept|g)"]) > 0.5
    assert last["mu.Intercept"] == pytest.approx(last["if_identified"], rel=0.3)
    with pytest.warns(sx.FitWarning, match="unidentified"):
        model.fit(data, "ml")


@pytest.mark.parametrize("clones", [2, [5, 10], [], [1, 2000], "many", [1, 4.5]])
def test_clones_that_cannot_show_a_fall_are_refused(clones):
    with pytest.raises(sx.ModelError, match="clones"):
        sx.DataCloning(clones)

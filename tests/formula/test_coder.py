"""A coder's state carries its coding to a coder that sees only some of the rows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simplax as sx
from simplax.formula.coder import Coder
from simplax.formula.specification import Specification

X = np.random.default_rng(0).uniform(1, 9, 60)
ROWS = pd.DataFrame(
    {
        "x": X,
        "pH água": np.sqrt(X[::-1]),
        "g": pd.Categorical(list("uv" * 20 + "w" * 20), list("wvu")),
        "k": np.arange(60) // 20,
    }
)


def saved(coder):
    return json.loads(json.dumps(coder.state))


@pytest.mark.parametrize(
    "term",
    [
        "scale(x) + center(x):standardize(`pH água`)",
        "scale(x, center=2, scale=False)",
        "poly(x, 3) + poly(`pH água`, 2, raw=True)",
        "bs(x, df=5) + bs(`pH água`, knots=[2], degree=2)",
        "cr(x, df=4, constraints='center') + cs(x, df=3) + cc(`pH água`, df=4)",
        "poly(scale(log(x)), 2) + I(center(`pH água`) * `pH água`)",
        "scale(poly(x, 2)) + center(bs(x, df=4))",
        "g * scale(x) + C(k, contr.sum) + C(x > 5) + offset(center(x))",
        "C(g, Treatment('u')) + C(k, contr.poly)",
    ],
)
def test_a_saved_state_codes_new_rows_alike(term):
    specification = Specification([f"y ~ {term}", "phi ~ scale(x)"], "beta")
    coder = Coder(specification, ROWS)
    own = ROWS[:12].assign(g=ROWS["g"][:12].cat.remove_unused_categories())
    loaded = Coder(specification, own, state=saved(coder))
    assert loaded.names == coder.names
    for got, whole in zip(loaded.designs(ROWS[30:]), coder.designs(ROWS[30:]), strict=True):
        assert_array_equal(got.columns, whole.columns)
        assert_array_equal(got.offset, whole.offset)
    assert_allclose(loaded.first_designs[1].columns[1], ((X - X.mean()) / X.std(ddof=1))[:12])


@pytest.mark.parametrize(
    "damage",
    [
        lambda part: part.clear(),
        lambda part: part["transforms"].clear(),
        lambda part: part["transforms"]["scale(x)"].pop("center"),
        lambda part: part["transforms"]["scale(x)"].update(center="print(1)"),
        lambda part: part["transforms"]["bs(x, df=4)"].update(knots=[1.0] * 10_000),
        lambda part: part["levels"].update(g=["u"]),
        lambda part: part["levels"].update(g=[{}]),
        lambda part: part.update(levels=3),
    ],
)
def test_a_damaged_state_is_refused(damage):
    specification = Specification(["y ~ scale(x) + bs(x, df=4) + g"], "normal")
    state = saved(Coder(specification, ROWS))
    damage(state["mu"])
    with pytest.raises(sx.DataError, match="saved coding"):
        Coder(specification, ROWS, state=state)


@pytest.mark.parametrize("term", ["I(scale(x) * scale(x))", "I(`a b` * center(`a b`))"])
def test_a_transform_that_would_be_learnt_again_is_refused(term):
    with pytest.raises(sx.ModelError, match="repeats"):
        Specification([f"y ~ {term}"], "normal")

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import simplax as sx
from simplax.formula.coder import Coder
from simplax.formula.specification import Specification


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y"], {"family": "gamma"}, "Unknown family 'gamma'.*'beta'"),
        (["y"], {"family": {"name": "llogistic", "tau": 0.9}}, "'tau'.*'quantile'"),
        (["y"], {"family": {"name": "llogistic", "quantile": 90}}, "quantile is 90"),
        (["y ~ x"], {"links": {"mu": "logitt"}}, "Did you mean 'logit'"),
        (["y", "phi ~ x"], {"links": {"phi": "logit"}}, "'log', 'sqrt', 'identity'"),
        (["y"], {"links": "probit"}, "table by parameter"),
        (["y"], {"bounds": (1, 0)}, "lower first"),
        (["y"], {"family": "normal", "bounds": (0, 1)}, "not bounded"),
        (["y"], {"missing": "omit"}, "'raise', 'drop'"),
        ([], {}, "needs a formula"),
        (["y", "sigma ~ x"], {}, "'sigma'.*'phi'"),
        (["y", "phi ~ x", "phi ~ z"], {}, "two formulas"),
        (["~ x"], {}, "one name before"),
        (["y / 100 ~ x"], {}, r"I\(y / 100\)"),
        (["y ~ x | z"], {}, "its own formula"),
        (["y ~ x + x * (1 | g)"], {}, "group term"),
        (["y ~ x + ("], {}, "Cannot read"),
        (["y ~ x - offset(w)"], {}, r"offset\(-w\)"),
        (["y ~ I(x^2)"], {}, r"x\*\*2"),
        (["y ~ I((x > 0) + (z > 0))"], {}, "Adding comparisons"),
        (["y ~ I(`a b` + a_b)"], {}, "differ only in punctuation"),
        (["y ~ 0"], {}, "no coefficient"),
        (["y ~ x:offset(w)"], {}, "interaction"),
    ],
)
def test_bad_models(formulas, options, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Model(*formulas, **{"family": "beta", **options})


@pytest.mark.parametrize("options", [{"ess": 0}, {"ess": 1.5}, {"chains": 1}, {"sampler": "slice"}])
def test_bad_methods(options):
    with pytest.raises(sx.ModelError, match=next(iter(options))):
        sx.MCMC(**options)


@pytest.mark.parametrize(
    "term",
    [
        "open('marker', 'w')",
        "I(__import__('os').getcwd())",
        "I(x.__class__)",
        "x.sum()",
        "I(x[0])",
        "{[i for i in x]}",
        "{(lambda: x)()}",
        "{f'{x}'}",
        "{(z := x)}",
        "np.load('marker')",
        "np.log(x, x)",
        "np.log(x, out=x)",
        "scale(x, _state=x)",
        "scale(x, **x)",
        "scale(x, center=log(x))",
        """scale(x, center='"+str(1)+"')""",
        "C(x, contr.treatment.mro())",
        "I(x + 'a' * 9)",
        "I(x + 9 ** 9 ** 9)",
        "I(x + I(9) ** I(9) ** I(9))",
        "I(x + (9 | 9) ** 9)",
        "I(x + ((np.pi > 1) + 8) ** 9 * 1e999 ** 9 << 9)",
        "bs(x, df=1000000000)",
        "I(__builtins__)",
    ],
)
def test_a_formula_cannot_run_code(term):
    for formula in (f"y ~ {term}", f"{term} ~ x"):
        with pytest.raises(sx.ModelError, match="not allowed|not a finite|Cannot read"):
            Specification([formula], "normal")


def test_allowed_terms_compute_what_they_say():
    x = np.array([1.0, 2.0, 4.0, 8.0])
    frame = pd.DataFrame({"x": x, "a b": x + 1, "g": pd.Categorical(list("uvuv"))})
    expected = {
        "np.log(x + 1)": np.log(x + 1),
        "I(1 * (x > 1) + (x > 2))": [0, 1, 2, 2],
        "sqrt(`a b`)": np.sqrt(x + 1),
        "I(x ** -2 / (1 + 1))": x**-2 / 2,
        "sin(2 * np.pi * x / 12)": np.sin(np.pi * x / 6),
        "center(log2(x))": np.arange(4) - 1.5,
        "I(scale(x) ** 2)": (x - x.mean()) ** 2 / x.var(ddof=1),
        "I((x > 1) & (g == 'u'))": [0, 0, 1, 0],
    }
    for term, values in expected.items():
        coder = Coder(Specification([f"y ~ 0 + {term}"], "normal"), frame)
        assert_allclose(coder.first_designs[0].columns[0], values)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*"xy~+-*/:()|`'{}[],.=1 ", "log(", "C(", "I(", "**", "0", "offset("]),
        max_size=9,
    )
)
def test_any_text_is_a_model_or_a_clear_error(pieces):
    frame = pd.DataFrame({"x": [1.0, 2.0, 4.0], "y": [1.0, 3.0, 2.0]})
    with contextlib.suppress(sx.ModelError, sx.DataError):
        specification = Specification(["y ~ " + "".join(pieces)], "normal")
        if set(specification.columns) <= set(frame):
            coder = Coder(specification, frame)
            assert coder.first_designs[0].columns.shape == (len(coder.names) - 1, 3)

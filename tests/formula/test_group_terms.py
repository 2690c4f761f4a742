"""Reading group terms, and what is refused before anything is compiled."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simplax as sx
from simplax.formula import terms
from simplax.formula.coder import Coder
from simplax.formula.specification import Specification

SLOPES = {"x": "x", "log(w)": "log(w)", "`p|q`": "p|q", "I((x + 1) * 2)": "I((x + 1) * 2)"}
GROUPINGS = {
    "g": [("g",)],
    "`site id`": [("site id",)],
    "`(a|b)`": [("(a|b)",)],
    "a:b": [("a", "b")],
    "a/b": [("a",), ("a", "b")],
    "a / b / c": [("a",), ("a", "b"), ("a", "b", "c")],
}
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": RNG.random(40), "x": RNG.random(40), "g": np.arange(40) % 5, "h": np.arange(40) % 4}
).assign(f=np.resize(list("abc"), 40), many=[f"k{row % 17}" for row in range(40)])
SD, COR, COV = "mu.sd(x|g)", "mu.cor(Intercept,x|g)", "mu.cov(Intercept,x|g)"
WISHART = "InverseWishart(4, [[1, 0], [0, 1]])"


def spelt(side):
    return {":".join(factor.expr for factor in term.factors) for term in side.formula}


@st.composite
def group_terms(draw):
    """A term's text, and what it stands for."""
    slopes = draw(st.lists(st.sampled_from(list(SLOPES)), max_size=3, unique=True))
    start = draw(st.sampled_from(["1", "0", "-1", ""] if slopes else ["1"]))
    bar, by = draw(st.sampled_from(["|", "||"])), draw(st.sampled_from(list(GROUPINGS)))
    pieces = "(", " + ".join(filter(None, [start, *slopes])), bar, by, ")"
    text = "".join(piece + draw(st.sampled_from(["", " ", "\t", "\n "])) for piece in pieces)
    columns = {SLOPES[each] for each in slopes} | ({"1"} if start in ("1", "") else set())
    return text, [(columns, grouping, bar == "|") for grouping in GROUPINGS[by]]


@settings(max_examples=200)
@given(st.lists(group_terms(), min_size=1, max_size=3), st.data())
def test_group_terms_are_read_wherever_they_stand(groups, data):
    fixed = data.draw(st.lists(st.sampled_from(list(SLOPES)), max_size=2, unique=True))
    pieces = data.draw(st.permutations([*groups, *((text, []) for text in fixed)]))
    ending = data.draw(st.sampled_from(["", "- 1", "+0"] if fixed else [""]))
    plus = data.draw(st.sampled_from(["+", " + "]))
    found = terms.read(f"y ~{plus.join(text for text, _ in pieces)}{ending}")[1]
    assert spelt(found) == {SLOPES[each] for each in fixed} | (set() if ending else {"1"})
    assert [(spelt(each.terms), each.columns, each.correlated) for each in found.groups] == list(
        itertools.chain(*(meaning for _, meaning in pieces))
    )


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"()|+-:/*~10xg ", "||", "(1|g)", "+ (x|", "`"]), max_size=9))
def test_any_text_is_read_or_refused_in_words(pieces):
    try:
        found = terms.read(f"y ~ {''.join(pieces)}")[1]
    except sx.ModelError:
        return
    assert found.groups or "|" not in "".join(pieces) or "`" in pieces


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + 1|g", "added in brackets"),
        ("x * (1|g)", "misplaced"),
        ("(1|g):x", "misplaced"),
        ("x - (1|g)", "misplaced"),
        ("(1|g|h)", "misplaced"),
        ("(1 + (1|h)|g)", "misplaced"),
        ("(|g)", "needs 1 or covariates"),
        ("(0|g)", "needs 1 or covariates"),
        ("(offset(x)|g)", "has an offset"),
        ("(1|)", "takes only columns"),
        ("(1|1)", "takes only columns"),
        ("(1|log(x))", "takes only columns"),
        ("(1|y)", "both the response and a grouping"),
        ("(1|g) + (x|g)", r"sd\(Intercept\|g\)"),
        ("(1|g:h) + (1|h:g)", r"sd\(Intercept\|g:h\)"),
        ("(many|g)", "17 columns, and the limit is 16"),
        (" + ".join(["(1|g)"] * 17), "17 group terms"),
    ],
)
def test_mistakes(right, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Model(f"y ~ {right}", family="beta").fit(DATA, "ml")


def test_names():
    formulas = ["y ~ (f|g) + (1 + x||h)", "phi ~ (1|g/h)"]
    names = Coder(Specification(formulas, "beta"), DATA.astype({"f": "category"})).names
    assert names[2:] == [
        *(f"mu.sd({each}|g)" for each in ("Intercept", "f[T.b]", "f[T.c]")),
        "mu.cor(Intercept,f[T.b]|g)",
        "mu.cor(Intercept,f[T.c]|g)",
        "mu.cor(f[T.b],f[T.c]|g)",
        "mu.sd(Intercept|h)",
        "mu.sd(x|h)",
        "phi.sd(Intercept|g)",
        "phi.sd(Intercept|g:h)",
    ]


def test_a_grouping_needs_two_levels():
    with pytest.raises(sx.DataError, match="'g'.*level"):
        sx.Model("y ~ (1|g)", family="beta").fit(DATA.assign(g="only"), "ml")


def test_too_many_crossed_effects():
    rows = np.arange(9000)
    data = {"y": RNG.random(9000), "a": rows % 3000, "b": rows % 2001}
    with pytest.raises(sx.ModelError, match="'b'.* crossed.* 2,001 effects"):
        sx.Model("y ~ (1|a) + (1|b)", family="beta").fit(data, "ml")


@pytest.mark.parametrize("integration", ["quadrature", "qmc"])
def test_only_laplace_serves_crossed_groupings(integration):
    with pytest.raises(sx.ModelError, match=f'"{integration}" needs one grouping.*"laplace"'):
        sx.Model("y ~ (1|g) + (1|h)", family="beta").fit(DATA, sx.ML(integration=integration))


def test_too_many_nodes():
    method = sx.ML(integration="quadrature", points=30)
    with pytest.raises(sx.ModelError, match="810,000 nodes"):
        sx.Model("y ~ (x|g/h)", family="beta").fit(DATA, method)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"mu.sd(x|h)": "HalfNormal(1)"}, r"mu.sd\(x\|g\)"),
        ({SD: "LKJ(2, 1)"}, "does not suit"),
        ({COV: "HalfNormal(1)"}, "InverseWishart of 2 by 2"),
        ({COV: "LKJ(2, 1)"}, "does not suit"),
        ({COR: WISHART}, "does not suit"),
        ({COR: "LKJ(3, 1)"}, r"LKJ\(2, concentration\)"),
        ({COV: WISHART, SD: "HalfNormal(1)"}, "already covers"),
        ({COV: "InverseWishart(0.5, [[1, 0], [0, 1]])"}, "concentration above 1"),
        ({COV: "InverseWishart(4, [[1, 2], [2, 1]])"}, "invalid scale_matrix"),
        ({"mu.x": WISHART}, "'mu.x'"),
    ],
)
def test_priors_that_do_not_suit(priors, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Model("y ~ x + (x|g)", family="beta", priors=priors).fit(DATA)

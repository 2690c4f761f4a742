"""A model as the user states it, before it meets any data."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from simplax.curves import PAPER, Curve, Sigmoid, as_curve
from simplax.errors import ModelError, check_names, listed, to_table
from simplax.families import Family, Mixture, as_family
from simplax.families.base import INPUT
from simplax.families.links import LINKS
from simplax.formula import terms
from simplax.formula.expressions import Expression
from simplax.formula.priors import as_prior
from simplax.model.curved import Curved


def _by_parameter(name: str, value: Any) -> dict[str, Any]:
    """Check an option that maps parameter names to something."""
    if value is not None and not isinstance(value, Mapping):
        raise ModelError(f"{name} is {value!r}. Give a table by parameter name: {{'mu': ...}}.")
    return dict(value or {})


class Specification:
    """The checked arguments of `Model`."""

    def __init__(
        self,
        formulas: Sequence[str],
        family: Family | str | Mapping[str, Any],
        links: Mapping[str, str] | None = None,
        priors: Mapping[str, Any] | None = None,
        bounds: Sequence[float] | None = None,
        missing: str = "raise",
        response: str = "value",
        curve: Curve | Mapping[str, Any] | None = None,
    ) -> None:
        self.formulas, self.family = tuple(formulas), as_family(family)
        self.curve = None if curve is None else as_curve(curve)
        if self.curve is not None:
            self.family = Curved(self.family, self.curve)
        parameters = {each.name: each for each in self.family.stated if each.meaning != INPUT}
        if not self.formulas:
            raise ModelError('A model needs a formula that names the response, such as "y ~ x".')
        self.response, location = terms.read(self.formulas[0])
        if self.response.inputs != [self.response.tree] or not self.response.columns:
            raise ModelError(
                f"The response {self.response.text} must be a column, or arithmetic on one."
            )
        self.terms: dict[str, terms.Terms | None] = dict.fromkeys(parameters)
        if self.curve is None:
            self.terms["mu"] = location
        elif location is not None:
            raise ModelError(
                f'With a curve, the first formula is the response alone: "{self.response.text}". '
                f'Give covariates to the curve\'s parameters, as in "{next(iter(parameters))} ~ x".'
            )
        for text in self.formulas[1:]:
            if found := re.match(r"\s*(\w+)\[\d+\]\s*~", str(text)):
                raise ModelError(f'A formula is for all components. Write "{found[1]} ~ ...".')
            left, right = terms.read(text)
            check_names(
                f"further parameter of the {self.family.name} family",
                [left.text],
                [name for name in parameters if name != "mu"],
            )
            if self.terms[left.text] is not None:
                raise ModelError(f"{left.text!r} has two formulas. Join their terms in one.")
            self.terms[left.text] = right

        self._check_terms()
        constants = [name for name, side in self.terms.items() if side is None]
        self.family = self.family.with_constants(constants)
        _refuse_lookalikes(self.columns, [self.response, *self.factors])

        links = _by_parameter("links", links)
        check_names("parameter in links", links, parameters)
        self.links = {name: parameter.scale.link for name, parameter in parameters.items()}
        for name, link in links.items():
            valid = ("identity",) if name == "weight" else parameters[name].scale.links
            check_names(f"link for {name}", [link], valid)
            if self.terms[name] is not None:
                self.links[name] = LINKS.get(link, self.links[name])
        self.priors: dict[str, Any] = {
            name: as_prior(name, prior, isinstance(self.family, Mixture))
            for name, prior in _by_parameter("priors", priors).items()
        }
        if isinstance(self.curve, Sigmoid):
            self._adopt_paper_priors()
        check_names("value of missing", [missing], ("raise", "drop"))
        check_names("form of the response", [response], ("value", "logit"))
        if not self.family.bounded and (bounds is not None or response == "logit"):
            raise ModelError(
                f"The {self.family.name} family is not bounded, so it takes neither bounds nor a "
                "logit response. Leave the option out, or choose a bounded family."
            )
        self.missing, self.given_as_logit = missing, response == "logit"
        self.bounds = (0.0, 1.0) if bounds is None else _interval(bounds)

    def _check_terms(self) -> None:
        if both := [name for name in self.response.columns if name in self.grouping_columns]:
            raise ModelError(
                f"{both[0]!r} is both the response and a grouping. After a bar, name the column "
                "that says which group each row is in."
            )
        weights = self.terms.get("weight")
        if weights and (weights.groups or weights.offsets or self.active):
            raise ModelError(
                "The formula for weight takes no group terms or offsets, and does not go with "
                "active, which already gives each level its own weights."
            )
        if {*self.active, *self.inputs} & set(self.response.columns):
            owner = "active" if self.active else "The curve"
            raise ModelError(f"{owner} names the response. Name a column such as the time.")

    def _adopt_paper_priors(self) -> None:
        """The paper's alpha and gamma are the asymptote and the rate under other names."""
        for paper, own in zip(PAPER, ("asymptote", "inflection", "rate"), strict=True):
            if paper in self.priors and own in self.priors:
                raise ModelError(f"The prior for {paper!r} already covers {own!r}. Keep one.")
            if paper in self.priors and own != "inflection":
                self.priors[own] = self.priors.pop(paper)

    def on_working(self, column: str) -> "Specification":
        """The same model, with its response in another column and on the working scale."""
        other = copy.copy(self)
        other.response, other.given_as_logit = terms.read(column)[0], self.family.bounded
        return other

    @property
    def active(self) -> dict[str, dict[str, int]]:
        """For a mixture, any column whose levels have their own numbers of components."""
        return self.family.active or {} if isinstance(self.family, Mixture) else {}

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns of any curve."""
        return self.curve.columns if self.curve else ()

    @property
    def errors(self) -> Family:
        """The family as it was given, without any curve."""
        return self.family.family if isinstance(self.family, Curved) else self.family

    @property
    def factors(self) -> list[Expression]:
        sides = [*filter(None, self.terms.values()), *(term.terms for _, term in self.group_terms)]
        return [factor for side in sides for factor in side.factors]

    @property
    def group_terms(self) -> list[tuple[str, terms.Grouped]]:
        """Each with the parameter that it belongs to."""
        return [(name, term) for name, side in self.terms.items() if side for term in side.groups]

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        """The columns of each grouping, as first written: b:a is the same one as a:b."""
        found: dict[frozenset[str], tuple[str, ...]] = {}
        for _, term in self.group_terms:
            found.setdefault(frozenset(term.columns), term.columns)
        return list(found.values())

    @property
    def grouping_columns(self) -> list[str]:
        return list(dict.fromkeys(name for columns in self.groupings for name in columns))

    @property
    def covariates(self) -> list[str]:
        names = (name for factor in self.factors for name in factor.columns)
        return list(dict.fromkeys([*self.inputs, *names, *self.active]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.response.columns + self.covariates + self.grouping_columns))

    @property
    def labels(self) -> set[str]:
        """The columns that C() declares to be categorical, and those that only name groups."""
        ids = set(self.grouping_columns) - {*self.covariates, *self.response.columns}
        return ids | {name for factor in self.factors for name in factor.labels}

    @property
    def stepped(self) -> set[str]:
        """The columns in which some term jumps, as `I(x > 0)` and `floor(x)` do."""
        return {name for factor in self.factors for name in factor.stepped}

    @property
    def levelled(self) -> set[str]:
        """The `labels` whose own values are levels, unlike x in `C(x > 0)`."""
        own = {name for each in self.factors for name in set(each.labels) - each.stepped}
        return own | set(self.active)

    @property
    def explanatory(self) -> list[str]:
        """The covariates, without those that are only in offsets."""
        terms = [factor for factor in self.factors if factor.function != "offset"]
        names = (name for factor in terms for name in factor.columns)
        return list(dict.fromkeys([*self.inputs, *names, *self.active]))

    @property
    def arguments(self) -> dict[str, Any]:
        """All but the priors, as values that JSON can hold."""
        return {
            "formulas": self.formulas,
            "family": to_table(self.errors),
            "links": {name: link.name for name, link in self.links.items()},
            "bounds": self.bounds if self.family.bounded else None,
            "missing": self.missing,
            "response": "logit" if self.given_as_logit else "value",
        } | ({"curve": self.curve.table} if self.curve else {})

    @property
    def width(self) -> float:
        return self.bounds[1] - self.bounds[0]

    def to_working(self, response: np.ndarray) -> np.ndarray:
        """Responses on the family's working scale; NaN outside the bounds, infinite on them."""
        return response if self.given_as_logit else self.working_of(response)

    def working_of(self, response: Any) -> np.ndarray:
        """`to_working` for values within the bounds, however the response column was given."""
        if not self.family.bounded:
            return response
        with np.errstate(all="ignore"):
            return np.log((response - self.bounds[0]) / (self.bounds[1] - response))

    def from_working(self, working: np.ndarray) -> np.ndarray:
        if not self.family.bounded:
            return working
        return self.stretch(scipy.special.expit(working))

    def as_column(self, working: np.ndarray) -> np.ndarray:
        """The inverse of `to_working`."""
        return working if self.given_as_logit else self.from_working(working)

    def stretch(self, share: np.ndarray) -> np.ndarray:
        """Carry (0, 1) over to the bounds, exactly at both ends."""
        return self.bounds[0] * (1 - share) + self.bounds[1] * share


def _refuse_lookalikes(columns: list[str], factors: list[Expression]) -> None:
    """Inside a transform, formulaic respells `a b` as a_b, and would confuse the two."""
    computed = {name for each in factors if each.columns != [each.text] for name in each.columns}
    for name in sorted(computed):
        twins = [
            other for other in columns if re.sub(r"\W", "_", other) == re.sub(r"\W", "_", name)
        ]
        if len(twins) > 1 and not name.isidentifier():
            raise ModelError(f"The columns {listed(twins)} differ only in punctuation. Rename one.")


def _interval(bounds: Any) -> tuple[float, float]:
    try:
        lower, upper = map(float, bounds)
    except TypeError, ValueError:
        lower = upper = math.nan
    if not -math.inf < lower < upper < math.inf:
        raise ModelError(
            f"bounds is {bounds!r}. Give two finite numbers, the lower first: (0, 100)."
        )
    return lower, upper

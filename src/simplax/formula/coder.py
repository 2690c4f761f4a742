"""Turning frames into design matrices, with levels and knots learnt once."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor

from simplax.errors import DataError, ModelError, check_names, listed
from simplax.formula import limits
from simplax.formula.expressions import FUNCTIONS, Expression
from simplax.formula.group_priors import MatrixPrior, TermNames
from simplax.formula.limits import MAX_COEFFICIENTS
from simplax.formula.specification import Specification
from simplax.formula.terms import Terms
from simplax.model.build import ModelPriors
from simplax.model.layout import Design, GroupTerm, Layout, Part
from simplax.model.priors import Priors

_DAMAGED = (
    "The saved coding (levels, moments and knots) is damaged, or belongs to other formulas. "
    "Fit the model again."
)


def _to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _to_json(item) for key, item in value.items()}
    return None if value is None else np.asarray(value, np.float64).tolist()


def _from_json(value: Any) -> Any:
    """The inverse of `_to_json`. Whatever it is given, only numbers come out."""
    if isinstance(value, Mapping):
        # poly and the splines number their columns, and JSON spells every key as text.
        return {
            int(key) if key.isdecimal() else key: _from_json(item) for key, item in value.items()
        }
    if value is None:
        return None
    numbers = np.array(value, np.float64)
    if max(numbers.shape, default=0) > 2 * MAX_COEFFICIENTS:
        raise ValueError("more knots than any formula may ask for")
    return numbers[()]


def _restore(state: Any) -> dict[str, Any]:
    """The saved state of one part, as arguments of `ModelSpec`."""
    return {
        "transform_state": _from_json(state["transforms"]),
        "encoder_state": {
            factor: (Factor.Kind.CATEGORICAL, {"categories": list(levels)})
            for factor, levels in state["levels"].items()
        },
    }


class _Matrix:
    """The design of one parameter."""

    def __init__(
        self,
        terms: Terms,
        frame: pd.DataFrame,
        functions: Mapping[str, Any],
        learnt: Mapping[str, Any],
    ) -> None:
        self._terms, self._functions = terms, functions
        self._spec = ModelSpec(formula=terms.formula, output="numpy", na_action="ignore", **learnt)
        self.size = self._count_columns(frame)

    def build(self, frame: pd.DataFrame) -> None:
        """Code the first rows, once the size of all parts together is known to be bearable."""
        terms = self._terms
        self._require_known_levels(frame)
        matrix = self._matrix(frame)
        self._spec = matrix.model_spec
        offsets = tuple(factor.text for factor in terms.factors if factor.function == "offset")
        self._is_offset = np.array([name.startswith(offsets) for name in self._spec.column_names])
        if self._is_offset.sum() != len(offsets):
            raise DataError(f"An offset must be numeric, and {listed(offsets)} is not.")
        self.names = [str(name) for name in np.array(self._spec.column_names)[~self._is_offset]]
        columns = {factor.text: factor.columns for factor in terms.factors}
        self.variables = {
            self._spec.column_names[place]: {
                name for f in term.factors for name in columns.get(f.expr, ())
            }
            for term, places in self._spec.term_indices.items()
            for place in places
        }
        self.intercept = str(terms.formula[0]) == "1"
        self.first_design = self._design(matrix)

    def _count_levels(self, factor: Expression, frame: pd.DataFrame) -> int | None:
        part = factor.categorical_part(frame)
        if part is None:
            return None
        if factor.text in self._spec.encoder_state:
            return len(self._spec.encoder_state[factor.text][1]["categories"])
        limits.require_design(len(frame), factor.width)
        levels = len(pd.unique(np.ravel(factor.evaluate(part, frame))))
        # Below 20 levels the later checks are as quick, and can say more.
        if levels >= 20 and levels > 0.9 * len(frame):
            raise ModelError(
                f"The {len(frame)} rows of {listed(factor.columns)} have {levels} levels, so the "
                f"factor {factor.text} only tells rows apart. Leave out any ID column, or convert "
                "it to numbers if it is a measurement."
            )
        return max(levels, factor.listed_levels)

    def _count_columns(self, frame: pd.DataFrame) -> int:
        """How many coefficients the terms will have, found without building any column."""
        factors = {each.text: each for each in self._terms.factors}
        levels = {
            text: count
            for text, factor in factors.items()
            if (count := self._count_levels(factor, frame)) is not None
        }
        widths = {text: each.width for text, each in factors.items() if text not in levels}
        contrasts = {text: max(count - 1, 1) for text, count in levels.items()}
        total, spanned, largest = 0, set(), (0, "")
        for term in self._terms.formula:
            texts = sorted(each.expr for each in term.factors if each.expr in factors)
            if texts and factors[texts[0]].function == "offset" and texts[0] in widths:
                continue
            numeric = tuple(text for text in texts if text in widths)
            categorical = [text for text in texts if text in levels]
            width = math.prod(widths[text] for text in numeric)
            own = width * math.prod(contrasts[text] + 1 for text in categorical)
            largest = max(largest, (own, str(term)))
            if own <= MAX_COEFFICIENTS:
                # A term spans every interaction among its factors, and each is coded only once.
                for order in range(len(categorical) + 1):
                    for some in itertools.combinations(categorical, order):
                        if (numeric, some) not in spanned:
                            spanned.add((numeric, some))
                            total += width * math.prod(contrasts[text] for text in some)
            if max(total, own) > MAX_COEFFICIENTS:
                raise ModelError(
                    f"The formula has at least {max(total, own):,} coefficients, and the limit is "
                    f"{MAX_COEFFICIENTS:,}. The term {largest[1][:200]} spans {largest[0]:,}. "
                    "Drop some terms, merge levels, or leave out any ID column."
                )
        return total

    def _matrix(self, frame: pd.DataFrame) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._spec.get_model_matrix(
                    frame.reset_index(drop=True), context=self._functions
                )
        except (FormulaicError, ValueError, TypeError, RecursionError) as error:
            raise DataError(f"Cannot code the terms {self._terms.formula}. {error}") from None

    def _design(self, matrix: Any) -> Design:
        columns: Any = np.asarray(matrix, np.float64).T
        if not self._is_offset.any():
            return Design(columns, None)
        return Design(columns[~self._is_offset], columns[self._is_offset].sum(axis=0))

    @property
    def _levels(self) -> dict[str, Any]:
        states = self._spec.encoder_state.items()
        return {text: state["categories"] for text, (_, state) in states if "categories" in state}

    @property
    def state(self) -> dict[str, Any]:
        return {
            "transforms": _to_json(self._spec.transform_state),
            "levels": {
                text: pd.Index(levels).tolist()
                for text, levels in self._levels.items()
                # JSON has no dates or intervals, so such levels are learnt from the rows again.
                if all(isinstance(level, str | int | float) for level in pd.Index(levels).tolist())
            },
        }

    def _require_known_levels(self, frame: pd.DataFrame) -> None:
        known = self._levels
        for factor in self._terms.factors:
            levels = known.get(factor.text)
            if levels is not None:
                part = factor.categorical_part(frame) or factor.inputs[0]
                values = pd.Series(factor.evaluate(part, frame, self._spec.transform_state))
                unseen = values[~values.isin(levels)].unique()
                if len(unseen):
                    raise DataError(
                        f"Column {listed(factor.columns)} has the level {listed(unseen)}, which "
                        f"the model was not fitted to. Its levels are {listed(levels)}."
                    )

    def design(self, frame: pd.DataFrame) -> Design:
        """The design for new rows, coded as the first were."""
        self._require_known_levels(frame)
        return self._design(self._matrix(frame))


class Coder:
    """A specification that has met data: it knows its columns, names and layout.

    It learns levels, moments and knots from `frame`, unless it is given another coder's `state`.
    """

    def __init__(
        self,
        specification: Specification,
        frame: pd.DataFrame,
        functions: Mapping[str, Any] = FUNCTIONS,
        *,
        state: Any = None,
    ) -> None:
        self.specification = specification
        if state is None:
            self._build(frame, functions, lambda key: {})
        else:
            self._resume(frame, functions, state)
        self.terms: dict[str, list[str] | None] = {}
        """For each parameter of the family, the names of its columns; None for a constant."""
        self.names: list[str] = []
        parts = []
        for parameter, matrix in zip(specification.family.parameters, self._matrices, strict=True):
            name, link = parameter.name, specification.links[parameter.name]
            self.terms[name] = matrix.names if matrix else None
            self.names += [f"{name}.{term}" for term in matrix.names] if matrix else [name]
            size, intercept = (len(matrix.names), matrix.intercept) if matrix else (1, True)
            if not 0 < size <= MAX_COEFFICIENTS:
                raise ModelError(
                    f"{name} has {size} coefficients. It needs from 1 to {MAX_COEFFICIENTS}."
                )
            parts.append(Part(parameter, link, size, intercept, constant=matrix is None))
        self.layout = Layout(specification.family, tuple(parts), self._name_group_terms())
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ModelError(
                f"Two parameters share the name {listed(repeated)}. Rename a column, or drop a "
                "repeated group term: (x|g) has an intercept, and (0 + x|g) has none."
            )
        self._categorical = {
            name: frame[name].dtype == "category" for name in specification.covariates
        }
        self._check_priors()
        self.first_designs = tuple(
            matrix.first_design if matrix else _ones(frame) for matrix in self._matrices
        )
        """The designs of the frame that it learnt from."""
        self.first_varying = self._by_grouping([each.first_design for each in self._varying])

    def _build(self, frame: pd.DataFrame, functions: Mapping[str, Any], learnt: Any) -> None:
        specification = self.specification
        sides = {name: terms for name, terms in specification.terms.items() if terms}
        sides |= {f"|{k}": term.terms for k, (_, term) in enumerate(specification.group_terms)}
        self._all = {
            key: _Matrix(side, frame, functions, learnt(key)) for key, side in sides.items()
        }
        self._matrices = [self._all.get(name) for name in specification.terms]
        self._varying = [matrix for key, matrix in self._all.items() if key.startswith("|")]
        if (varying := sum(matrix.size for matrix in self._varying)) > limits.MAX_VARYING:
            raise ModelError(
                f"The group terms have {varying} columns, and the limit is {limits.MAX_VARYING}. "
                "To let a factor's effect vary by group, write (1|group/factor)."
            )
        self._size = sum(matrix.size for matrix in self._all.values())
        limits.require_design(len(frame), self._size)
        for matrix in self._all.values():
            matrix.build(frame)

    def _name_group_terms(self) -> tuple[GroupTerm, ...]:
        specification, groupings = self.specification, self.specification.groupings
        self.group_terms: list[TermNames] = []
        self.effects: dict[str, list[str]] = {":".join(columns): [] for columns in groupings}
        """For each grouping, the coefficients that vary by it."""
        for (name, stated), matrix in zip(specification.group_terms, self._varying, strict=True):
            place = [set(columns) for columns in groupings].index(set(stated.columns))
            part, size = list(specification.terms).index(name), len(matrix.names)
            term = GroupTerm(part, place, size, matrix.intercept, stated.correlated or size == 1)
            self.group_terms.append(TermNames(term, name, matrix.names, ":".join(groupings[place])))
            self.names += self.group_terms[-1].parameters
            self.effects[":".join(groupings[place])] += [f"{name}.{each}" for each in matrix.names]
        return tuple(each.term for each in self.group_terms)

    def _check_priors(self) -> None:
        priors = self.specification.priors
        matrices = [name for term in self.group_terms for name in term.matrices]
        check_names("parameter in priors", priors, dict.fromkeys(self.names + matrices))
        for term in self.group_terms:
            term.check(priors)
        for name in self.names[: len(self.layout.owners)]:
            if isinstance(priors.get(name), MatrixPrior):
                raise ModelError(
                    f"{name!r} is one number, so {priors[name].text} cannot be its prior."
                )

    def _resume(self, frame: pd.DataFrame, functions: Mapping[str, Any], state: Any) -> None:
        try:
            self._build(frame, functions, lambda key: _restore(state[key]))
            # formulaic quietly learns whatever a state lacks, which would change the coding.
            whole = json.dumps(self.state, sort_keys=True) == json.dumps(state, sort_keys=True)
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise DataError(_DAMAGED) from error
        if not whole:
            raise DataError(_DAMAGED)

    @property
    def state(self) -> dict[str, Any]:
        """All that was learnt from the data, as a value that JSON can hold exactly."""
        return {key: matrix.state for key, matrix in self._all.items()}

    def _as_fitted(self, frame: pd.DataFrame) -> pd.DataFrame:
        limits.require_design(len(frame), self._size)
        for name, categorical in self._categorical.items():
            if name in self.specification.labels or categorical == (
                frame[name].dtype == "category"
            ):
                continue
            if not categorical:
                raise DataError(
                    f"Column {name!r} was fitted as numbers, but now holds text or categories, "
                    f"such as {listed(frame[name].unique()[:3])}. Convert it to numbers."
                )
            frame = frame.astype({name: "category"})
        return frame

    def designs(self, frame: pd.DataFrame) -> tuple[Design, ...]:
        frame = self._as_fitted(frame)
        return tuple(matrix.design(frame) if matrix else _ones(frame) for matrix in self._matrices)

    def varying(self, frame: pd.DataFrame) -> tuple[np.ndarray, ...]:
        """For each grouping, the columns whose coefficients vary by it."""
        return self._by_grouping([each.design(self._as_fitted(frame)) for each in self._varying])

    def _by_grouping(self, designs: list[Design]) -> tuple[np.ndarray, ...]:
        return tuple(np.vstack([designs[k].columns for k in own]) for own in self.layout.groupings)

    def variables(self, part: int) -> dict[str, set[str]]:
        """For each coefficient of one part, the data columns that its own is made from."""
        matrix = self._matrices[part]
        return (
            {name: matrix.variables[name] for name in matrix.names}
            if matrix
            else {"Intercept": set()}
        )

    @cached_property
    def priors(self) -> ModelPriors:
        priors, scales = self.specification.priors, self.layout.fixed.scales
        given = {
            k: priors[name] for k, name in enumerate(self.names[: len(scales)]) if name in priors
        }
        terms = tuple(term.arrange(priors) for term in self.group_terms)
        return ModelPriors(Priors.arrange(given, scales), terms)

    @property
    def variances(self) -> dict[tuple[str, frozenset[str], frozenset[str]], str]:
        """The name of each sd and correlation, by its parameter, grouping and columns."""
        found = {}
        for names in self.group_terms:
            term, grouping = names.term, self.specification.groupings[names.term.grouping]
            pairs = [(k, k) for k in range(term.size)] + term.pairs
            for pair, name in zip(pairs, names.parameters, strict=True):
                columns = frozenset(names.columns[k] for k in pair)
                found[names.parameter, frozenset(grouping), columns] = name
        return found

    @property
    def defaulted(self) -> list[str]:
        """The parameters that no prior of the user's covers."""
        covered = set(self.specification.priors)
        for term in self.group_terms:
            if matrix := term.matrix_prior(self.specification.priors):
                covered.update(term.parameters[term.term.size * (matrix.scale is None) :])
        return [name for name in self.names if name not in covered]


def _ones(frame: pd.DataFrame) -> Design:
    ones: Any = np.broadcast_to(1.0, (1, len(frame)))
    return Design(ones, None)

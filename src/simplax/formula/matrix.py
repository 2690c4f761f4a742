"""The design matrix of one side of a formula, and what it learns from the data."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor

from simplax.errors import DataError, ModelError, listed
from simplax.formula import limits
from simplax.formula.expressions import Expression
from simplax.formula.limits import MAX_COEFFICIENTS
from simplax.formula.terms import Terms
from simplax.model.layout import Design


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


def restore(state: Any) -> dict[str, Any]:
    """The saved state of one part, as arguments of `ModelSpec`."""
    return {
        "transform_state": _from_json(state["transforms"]),
        "encoder_state": {
            factor: (Factor.Kind.CATEGORICAL, {"categories": list(levels)})
            for factor, levels in state["levels"].items()
        },
    }


class Matrix:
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
        offsets = terms.offsets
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

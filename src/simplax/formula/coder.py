"""Turning frames into design matrices, with levels and knots learnt once."""

import ast
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor

from simplax.errors import DataError, ModelError, check_names, listed
from simplax.formula.expressions import FUNCTIONS
from simplax.formula.specification import Specification
from simplax.formula.terms import Terms
from simplax.model.layout import Design, Layout, Part
from simplax.model.priors import Priors

MAX_COEFFICIENTS = 2000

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
        levels = [frame[name].nunique() for name in self._categorical_columns(frame)]
        if sum(levels) > MAX_COEFFICIENTS:
            raise ModelError(
                f"The factors {listed(self._categorical_columns(frame))} have {sum(levels)} "
                f"levels, and the limit is {MAX_COEFFICIENTS}. Leave out any ID column."
            )
        self._spec = ModelSpec(formula=terms.formula, output="numpy", na_action="ignore", **learnt)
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

    def _categorical_columns(self, frame: pd.DataFrame) -> list[str]:
        return [
            name
            for factor in self._terms.factors
            for name in factor.columns
            if (isinstance(factor.tree, ast.Name) and frame[name].dtype == "category")
            or (name in factor.labels and isinstance(factor.inputs[0], ast.Name))
        ]

    def _matrix(self, frame: pd.DataFrame) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._spec.get_model_matrix(
                    frame.reset_index(drop=True), context=self._functions
                )
        except (FormulaicError, ValueError, TypeError) as error:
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
                values = pd.Series(factor.evaluate(factor.inputs[0], frame))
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
            self._matrices = [
                _Matrix(terms, frame, functions, {}) if terms else None
                for terms in specification.terms.values()
            ]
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
        if len(set(self.names)) < len(self.names):
            raise ModelError(
                f"Two coefficients share a name in {listed(self.names)}. Rename a column."
            )
        self._categorical = {
            name: frame[name].dtype == "category" for name in specification.covariates
        }
        self.layout = Layout(specification.family, tuple(parts))
        check_names("parameter in priors", specification.priors, self.names)
        self.first_designs = tuple(
            matrix.first_design if matrix else _ones(frame) for matrix in self._matrices
        )
        """The designs of the frame that it learnt from."""

    def _resume(self, frame: pd.DataFrame, functions: Mapping[str, Any], state: Any) -> None:
        try:
            self._matrices = [
                _Matrix(terms, frame, functions, _restore(state[name])) if terms else None
                for name, terms in self.specification.terms.items()
            ]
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
        parts = zip(self.specification.terms, self._matrices, strict=True)
        return {name: matrix.state for name, matrix in parts if matrix}

    def designs(self, frame: pd.DataFrame) -> tuple[Design, ...]:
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
        return tuple(matrix.design(frame) if matrix else _ones(frame) for matrix in self._matrices)

    def variables(self, part: int) -> dict[str, set[str]]:
        """For each coefficient of one part, the data columns that its own is made from."""
        matrix = self._matrices[part]
        return (
            {name: matrix.variables[name] for name in matrix.names}
            if matrix
            else {"Intercept": set()}
        )

    @cached_property
    def priors(self) -> Priors:
        given = {self.names.index(name): prior for name, prior in self.specification.priors.items()}
        return Priors.arrange(given, self.layout.scales)


def _ones(frame: pd.DataFrame) -> Design:
    ones: Any = np.broadcast_to(1.0, (1, len(frame)))
    return Design(ones, None)

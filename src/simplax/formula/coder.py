"""Turning frames into design matrices, with levels and knots learnt once."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simplax.curves import PAPER, Sigmoid
from simplax.errors import DataError, ModelError, check_names, listed
from simplax.families import Mixture
from simplax.families.links import IDENTITY, POSITIVE
from simplax.formula import limits
from simplax.formula.components import Components
from simplax.formula.expressions import FUNCTIONS
from simplax.formula.group_priors import TermNames
from simplax.formula.groupings import spelt
from simplax.formula.limits import MAX_COEFFICIENTS
from simplax.formula.matrix import Matrix, restore
from simplax.formula.priors import MatrixPrior
from simplax.formula.specification import Specification
from simplax.model.build import ModelPriors
from simplax.model.layout import Design, GroupTerm, Layout, Part
from simplax.model.priors import Priors

_DAMAGED = (
    "The saved coding (levels, moments and knots) is damaged, or belongs to other formulas. "
    "Fit the model again."
)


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
        parts = self._name_parts()
        self.layout = self.stated = Layout(specification.family, parts, self._name_group_terms())
        """A mixture's `layout` and `names` spread what is `stated` over its components."""
        self.stated_names = self.names
        self.components: Components | None = None
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ModelError(
                f"Two parameters share the name {listed(repeated)}. Rename a column, or drop a "
                "repeated group term: (x|g) has an intercept, and (0 + x|g) has none."
            )
        self._categorical = {
            name: frame[name].dtype == "category" for name in specification.covariates
        }
        self.first_designs = self._completed(
            [each and each.first_design for each in self._matrices], frame
        )
        """The designs of the frame that it learnt from."""
        self.first_varying = self._by_grouping([each.first_design for each in self._varying])
        if isinstance(specification.family, Mixture):
            self._spread(specification.family)
        self._check_priors()

    def _spread(self, family: Mixture) -> None:
        if (count := family.size * len(self.stated.owners)) > MAX_COEFFICIENTS:
            raise ModelError(
                f"The components have {count:,} coefficients between them, and the limit is "
                f"{MAX_COEFFICIENTS:,}. Drop some terms or components."
            )
        offsets = [design.offset is not None for design in self.first_designs]
        found = Components(self.stated, self.names, self.specification.priors, offsets)
        self.components, self.layout = found, found.layout
        self.stated = replace(found.layout.stated, terms=self.stated.terms)
        self.names = found.summary_names if family.unknown else found.names

    @property
    def jumps(self) -> bool:
        """Whether it is a mixture with an unknown number of components."""
        return self.components is not None and self.components.family.unknown

    @property
    def derived(self) -> Sigmoid | None:
        """A curve whose parameters have no formulas, so that the paper's are single numbers too."""
        curve = self.specification.curve
        if not isinstance(curve, Sigmoid):
            return None
        parts = self.layout.parts[: len(curve.parameters)]
        return curve if all(part.constant for part in parts) else None

    @property
    def reported(self) -> list[str]:
        """The rows of a summary."""
        return self.names + list(PAPER) * bool(self.derived)

    @property
    def indicators(self) -> slice:
        """The places of the names that stand for P(k = j)."""
        return slice(1, 1 + sum(name.startswith("P(k=") for name in self.names))

    def _build(self, frame: pd.DataFrame, functions: Mapping[str, Any], learnt: Any) -> None:
        specification = self.specification
        sides = {name: terms for name, terms in specification.terms.items() if terms}
        sides |= {f"|{k}": term.terms for k, (_, term) in enumerate(specification.group_terms)}
        self._all = {
            key: Matrix(side, frame, functions, learnt(key)) for key, side in sides.items()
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

    def _name_parts(self) -> tuple[Part, ...]:
        specification, parts = self.specification, []
        for parameter, matrix in zip(specification.family.stated, self._matrices, strict=False):
            name, link = parameter.name, specification.links[parameter.name]
            terms, intercept = (matrix.names, matrix.intercept) if matrix else (None, True)
            for column, levels in specification.active.items() if name == "weight" else ():
                terms, intercept = [f"{column}[{level}]" for level in levels], False
            self.terms[name] = terms
            self.names += [name] if terms is None else [f"{name}.{term}" for term in terms]
            size = 1 if terms is None else len(terms)
            if not 0 < size <= MAX_COEFFICIENTS:
                raise ModelError(
                    f"{name} has {size} coefficients. It needs from 1 to {MAX_COEFFICIENTS}."
                )
            parts.append(Part(parameter, link, size, intercept, constant=matrix is None))
        # A curve's columns are parts too, with no coefficients.
        inputs = specification.family.stated[len(parts) :]
        return (*parts, *(Part(each, IDENTITY, 0, False, False) for each in inputs))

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
        count = len(self.stated.owners)
        names = self.components.prior_names if self.components else self.names[:count]
        valid = dict.fromkeys(
            names + self.stated_names[count:] + matrices + self.reported[len(self.names) :]
        )
        check_names("parameter in priors", priors, valid)
        for term in self.group_terms:
            term.check(priors)
        for name in names:
            if isinstance(priors.get(name), MatrixPrior):
                raise ModelError(
                    f"{name!r} is one number, so {priors[name].text} cannot be its prior."
                )

    def _resume(self, frame: pd.DataFrame, functions: Mapping[str, Any], state: Any) -> None:
        try:
            self._build(frame, functions, lambda key: restore(state[key]))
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
            is_categorical = frame[name].dtype == "category"
            if name in self.specification.labels or categorical == is_categorical:
                continue
            if not categorical:
                raise DataError(
                    f"Column {name!r} was fitted as numbers, but now holds text or categories, "
                    f"such as {listed(frame[name].unique()[:3])}. Convert it to numbers."
                )
            frame = frame.astype({name: "category"})
        return frame

    def stated_designs(self, frame: pd.DataFrame) -> tuple[Design, ...]:
        frame = self._as_fitted(frame)
        return self._completed([each and each.design(frame) for each in self._matrices], frame)

    def designs(self, frame: pd.DataFrame) -> tuple[Design, ...]:
        return self.layout.part_designs(self.stated_designs(frame))

    def _completed(self, designs: list[Any], frame: pd.DataFrame) -> tuple[Design, ...]:
        """With those of the parameters that have no formula."""
        ones: Any = np.broadcast_to(1.0, (1, len(frame)))
        for column, levels in self.specification.active.items():
            indicators: Any = np.array([*levels], object)[:, None] == spelt(frame[column])
            designs[-1] = Design(indicators.astype(float), None)
        for column in self.specification.inputs:
            if frame[column].dtype.kind not in "fiub":
                raise DataError(f"The curve's column {column!r} must hold numbers, such as days.")
            values: Any = frame[column].to_numpy(float)
            designs.append(Design(ones[:0], values))
        return tuple(design or Design(ones, None) for design in designs)

    def varying(self, frame: pd.DataFrame) -> tuple[np.ndarray, ...]:
        """For each grouping, the columns whose coefficients vary by it."""
        return self._by_grouping([each.design(self._as_fitted(frame)) for each in self._varying])

    def _by_grouping(self, designs: list[Design]) -> tuple[np.ndarray, ...]:
        return tuple(np.vstack([designs[k].columns for k in own]) for own in self.layout.groupings)

    def variables(self, part: int) -> dict[str, set[str]]:
        """For each coefficient of one part, the data columns that its own is made from."""
        matrix = self._matrices[part]
        if matrix is None:
            return {"Intercept": set()}
        return {name: matrix.variables[name] for name in matrix.names}

    @cached_property
    def priors(self) -> ModelPriors:
        priors, scales = self.specification.priors, self.layout.fixed.scales
        terms = tuple(term.arrange(priors) for term in self.group_terms)
        if self.components:
            return ModelPriors(self.components.arrange(), terms)
        given = {
            k: priors[name] for k, name in enumerate(self.names[: len(scales)]) if name in priors
        }
        paper = Priors.arrange({0: priors[PAPER[1]]}, [POSITIVE]) if PAPER[1] in priors else None
        return ModelPriors(replace(Priors.arrange(given, scales), paper=paper), terms)

    @property
    def no_priors(self) -> ModelPriors:
        """For ML."""
        none = ModelPriors.none(self.layout)
        if self.components:
            return none._replace(coefficients=self.components.arrange(given=False))
        return none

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
        covered.update(["inflection"] * (PAPER[1] in covered))
        for term in self.group_terms:
            if matrix := term.matrix_prior(self.specification.priors):
                covered.update(term.parameters[term.term.size * (matrix.scale is None) :])
        names = self.stated_names
        if self.components:
            names = self.components.defaulted + names[len(self.stated.owners) :]
        return [name for name in names if name not in covered]

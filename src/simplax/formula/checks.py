"""Finding the rows that a model cannot use, and saying why."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg

from simplax.errors import DataError, listed
from simplax.formula.groupings import Membership, spelt
from simplax.formula.specification import Specification

MISSING, UNDEFINED = "missing values", "the response is out of range or not finite"


class Fault(NamedTuple):
    """Rows that cannot be used, all for one reason."""

    reason: str
    rows: np.ndarray
    """A mask over the frame."""
    explain: Callable[[np.ndarray], str]
    """The full message for some of those rows, given by position."""


def _always(message: str) -> Callable[[np.ndarray], str]:
    return lambda positions: message


def _rows(frame: pd.DataFrame, positions: np.ndarray) -> str:
    return f"row{'s' * (len(positions) > 1)} {listed(frame.index[positions].tolist(), 8)}"


def missing_values(frame: pd.DataFrame) -> Fault:
    absent = frame.isna().to_numpy(bool)

    def explain(positions: np.ndarray) -> str:
        places = [
            f"{name!r} in {_rows(frame, positions[column])}"
            for name, column in zip(frame, absent[positions].T, strict=True)
            if column.any()
        ]
        return (
            f"Values are missing: {'; '.join(places)}. "
            'Fill them in, or pass missing="drop" to the model to leave those rows out.'
        )

    return Fault(MISSING, absent.any(axis=1), explain)


def numbers_as_text(column: pd.Series) -> Fault:
    """The cells that kept a column from being read as numbers. It must not pass for a factor."""
    odd = (pd.to_numeric(column, errors="coerce").isna() & column.notna()).to_numpy()
    if not odd.any():
        odd = column.map(lambda cell: isinstance(cell, str)).to_numpy(bool)

    def explain(positions: np.ndarray) -> str:
        return (
            f"Column {column.name!r} looks like numbers but holds text, such as "
            f"{listed(column.iloc[positions].unique()[:3])}. Convert it to numbers, or write "
            f"C({column.name}) to treat each value as a level."
        )

    return Fault(f"{column.name} holds text among numbers", odd, explain)


def _not_finite(frame: pd.DataFrame, name: str, values: np.ndarray) -> Fault:
    def explain(positions: np.ndarray) -> str:
        return (
            f"{name} is not finite in {_rows(frame, positions)}: it is {values[positions[0]]} "
            "there. Correct those rows, or choose a transform that is defined for them."
        )

    return Fault(f"{name} is not finite", ~np.isfinite(values), explain)


def covariate_faults(specification: Specification, frame: pd.DataFrame) -> Iterator[Fault]:
    """Rows where a term is not finite. They are found before any transform learns from them."""
    for factor in specification.factors:
        for node in factor.inputs:
            values = factor.evaluate(node, frame)
            if isinstance(values, pd.Series) and values.dtype.kind == "f":
                yield _not_finite(frame, f"The term {factor.text}", values.to_numpy())
    for name in specification.inputs:
        if frame[name].dtype.kind == "f":
            yield _not_finite(frame, f"The curve's column {name!r}", frame[name].to_numpy())
    for name, levels in specification.active.items():
        yield _unlisted(frame, name, list(levels))


def _unlisted(frame: pd.DataFrame, name: str, levels: list[str]) -> Fault:
    texts = spelt(frame[name])

    def explain(positions: np.ndarray) -> str:
        return (
            f"Column {name!r} is {listed(dict.fromkeys(texts[positions]))} in "
            f"{_rows(frame, positions)}, and active lists only {listed(levels)}. Give every level "
            "its number of components."
        )

    return Fault(f"{name} has a level that active lacks", ~np.isin(texts, levels), explain)


def response_values(specification: Specification, frame: pd.DataFrame) -> np.ndarray:
    response = specification.response
    values = response.evaluate(response.tree, frame)
    if values.dtype.kind not in "fib":
        raise DataError(
            f"The response {response.text!r} holds text or categories, such as "
            f"{values.iloc[0]!r}. Convert it to numbers."
        )
    return values.to_numpy(np.float64)


def response_faults(
    specification: Specification, frame: pd.DataFrame, y: np.ndarray
) -> Iterator[Fault]:
    name, family = f"The response {specification.response.text!r}", specification.family
    # A logit is infinite on a bound.
    finite = np.where(np.isinf(y), 0, y) if specification.given_as_logit else y
    yield _not_finite(frame, name, finite)._replace(reason=UNDEFINED)

    def not_positive(positions: np.ndarray) -> str:
        return (
            f"{name} must be above 0 for the {family.component.name} family, but is "
            f"{y[positions[0]]:g} in {_rows(frame, positions)}. Correct those rows, or choose "
            "another family."
        )

    if family.positive:
        yield Fault("the response is not positive", y <= 0, not_positive)
    if not family.bounded:
        return
    lower, upper = (-np.inf, np.inf) if specification.given_as_logit else specification.bounds
    barred = {bound: end for bound, end in enumerate((lower, upper)) if bound not in family.masses}

    def outside(positions: np.ndarray) -> str:
        percent = (lower, upper) == (0, 1) and y[positions].min() > 1 and y[positions].max() <= 100
        remedy = (
            "If these are percentages, pass bounds=(0, 100)."
            if percent
            else "Correct those rows, or pass the interval it lies in as bounds=(lower, upper)."
        )
        return (
            f"{name} must lie between {lower:g} and {upper:g}, but is {y[positions[0]]:g}"
            f"{' and the like' * (len(positions) > 1)} in {_rows(frame, positions)}. {remedy}"
        )

    def on_bound(positions: np.ndarray) -> str:
        found = {bound: positions[y[positions] == end] for bound, end in barred.items()}
        found = {bound: at for bound, at in found.items() if len(at)}
        counts = [
            f"{len(at)} equal to {barred[bound]:g} ({_rows(frame, at)})"
            for bound, at in found.items()
        ]
        own, at = family.component, sorted({*family.masses, *found})
        inflated = f'sx.Inflated("{own.interior.name}", at={at})'
        return (
            f"{name} has values on its bounds: {' and '.join(counts)}. The {own.name} family "
            "has no density there, and simplax never nudges values. The families that accept them "
            f'are {inflated}, "ordered_beta" and "normal". If the values were only rounded to a '
            'bound, give their logits with response="logit".'
        )

    yield Fault("the response is outside its bounds", (y < lower) | (y > upper), outside)
    yield Fault("the response is on a bound", np.isin(y, list(barred.values())), on_bound)


def constant_response(specification: Specification, y: np.ndarray, owner: np.ndarray) -> Fault:
    """The rows of each data set whose response never varies, any values on its bounds aside."""
    inside: Any = slice(None)
    if specification.family.masses:
        inside = np.isfinite(specification.to_working(y))
    changes = (np.diff(y[inside]) != 0) & (np.diff(owner[inside]) == 0)
    varies = np.bincount(owner[inside][1:][changes], minlength=owner.max(initial=0) + 1) > 0

    def explain(positions: np.ndarray) -> str:
        name = f"The response {specification.response.text!r}"
        if (y[positions] != y[positions[0]]).any():
            return (
                f"{name} takes only the values {listed(np.unique(y[positions]).tolist())}. A fit "
                "needs at least two different values strictly between the bounds."
            )
        return (
            f"{name} is constant: it is {y[positions[0]]:g} in every row ({len(positions)} in "
            "all). A fit needs at least two different values."
        )

    return Fault("the response is constant", ~varies[owner], explain)


def constant_inputs(
    specification: Specification, frame: pd.DataFrame, owner: np.ndarray
) -> Iterator[Fault]:
    """The rows of each data set in which a curve's column never varies."""
    for name in specification.inputs:
        lone = frame[name].groupby(owner).transform("nunique").to_numpy() == 1
        message = f"The curve's column {name!r} is the same in every row. It needs several values."
        yield Fault(f"{name} is constant", lone, _always(message))


def lone_levels(membership: Membership, owner: np.ndarray) -> Iterator[Fault]:
    """The rows of each data set in which a grouping has only one level."""
    for columns, counts in zip(membership.groupings, membership.counts, strict=True):
        name = ":".join(columns)
        message = (
            f"The grouping {name!r} has only one level, so its effect cannot be told from the "
            "intercept. Drop that group term."
        )
        yield Fault(f"{name} has one level", (counts == 1)[owner], _always(message))


def explain_dependence(names: list[str], columns: np.ndarray) -> str:
    """Name the columns, one in each row of `columns`, that the others determine."""
    count, rows = columns.shape
    if rows < count:
        return (
            f"{rows} rows cannot determine {count} coefficients ({listed(names)}). Drop some terms."
        )
    sizes = np.linalg.norm(columns, axis=1)
    empty = ~(sizes > 0)
    if empty.any():
        return (
            f"The columns {listed(np.array(names)[empty])} are zero or undefined in every row, as "
            "when a level has no rows. Drop those terms or merge the levels."
        )
    _, singular, vectors = scipy.linalg.svd(columns.T / sizes, full_matrices=False)
    null = vectors[singular <= max(1e3 * singular[-1], 1e-14)]
    involved = np.abs(null).max(axis=0) > 1e-6
    return (
        f"The columns {listed(np.array(names)[involved], 20)} are linearly dependent, so their "
        "coefficients cannot be told apart. Drop one of those terms."
    )


def require_none(faults: Iterable[Fault]) -> None:
    """Raise the first fault that has any rows."""
    for fault in faults:
        if fault.rows.any():
            raise DataError(fault.explain(np.flatnonzero(fault.rows)))

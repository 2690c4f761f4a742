"""Which true value, if any, scores each fitted parameter."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from simplax import runtime
from simplax.assess.derived import extended
from simplax.curves import PAPER
from simplax.families import Normal
from simplax.families.links import IDENTITY
from simplax.families.symmetric import Symmetric
from simplax.formula.coder import Coder
from simplax.mixture.relabel import numbering, permuted
from simplax.study.truth import Truth


def inherited(truth: Truth, fitted: Coder) -> dict[str, float]:
    """The true value of each fitted parameter whose family, link and meaning are the truth's."""
    true = truth.coder
    if true.components or fitted.components:
        return _of_mixtures(truth, fitted)
    found: dict[str, float] = {}
    families = true.layout.family, fitted.layout.family
    models = true.specification, fitted.specification
    if models[0].curve != models[1].curve:
        return {}
    pairs = list(zip(true.layout.parts, fitted.layout.parts, strict=False))
    if len({(family.name, family.interior.name, *family.masses) for family in families}) > 1:
        # Symmetric errors of any law have the same centre.
        if not all(isinstance(model.errors, Normal | Symmetric) for model in models):
            return {}
        pairs = pairs[: families[0].locations]
    elif families[0].name == "stable" and models[0].errors != models[1].errors:
        return {}
    for place, (true_part, part) in enumerate(pair for pair in pairs if pair[1].size):
        name = part.parameter.name
        if true_part.parameter != part.parameter or _offsets(true, name) != _offsets(fitted, name):
            continue
        true_terms, terms = true.variables(place), fitted.variables(place)
        numbers = list(truth.values.values())[true.layout.slices[place]]
        values = dict(zip(true_terms, numbers, strict=True))
        predictor = np.array(numbers) @ np.asarray(true.first_designs[place].columns)
        # A constant is an intercept under the identity link.
        source, target = (IDENTITY if each.constant else each.link for each in (true_part, part))
        if true_part.link == part.link:
            found |= _group_values(truth, fitted, name)
        if source != target:
            if np.ptp(predictor) > 0 or _offsets(true, name) or _variances(true, name):
                continue
            with runtime.float64():
                predictor = np.asarray(target.forward(source.inverse(jnp.asarray(predictor))))
            values = {"Intercept": float(predictor[0])}

        columns = np.asarray(fitted.first_designs[place].columns)
        if set(values) <= set(terms):
            values = dict.fromkeys(terms, 0.0) | values
        elif (exact := _restated(predictor, columns)) is not None:
            values = dict(zip(terms, exact, strict=True))
        elif part.constant or source != target:
            continue
        else:
            values = {term: values[term] for term in _unchanged(true_terms, terms)}
        for term, full in zip(terms, fitted.names[fitted.layout.slices[place]], strict=True):
            if math.isfinite(values.get(term, math.nan)):
                found[full] = values[term]
    if fitted.derived and found.keys() >= set(fitted.names[: families[1].locations]):
        own = np.array([found.get(name, np.nan) for name in fitted.names])
        found |= zip(PAPER, extended(fitted, own)[len(own) :].tolist(), strict=True)
    return found


def _of_mixtures(truth: Truth, fitted: Coder) -> dict[str, float]:
    """If the fit contains the truth, its values with the components numbered as fits are."""
    true, models = truth.coder, (truth.coder, fitted)
    if fitted.components is None or true.stated.family.component != fitted.stated.family.component:
        return {}
    layout, size = fitted.components.layout, true.components.family.size if true.components else 1
    if fitted.jumps:
        return {"k": size} if not (true.specification.covariates or true.layout.terms) else {}
    if not true.components or size != layout.size or _structure(true) != _structure(fitted):
        return {}
    names = [each.stated_names[: len(each.stated.owners)] for each in models]
    if not set(names[0]) <= set(names[1]) or not true.variances.keys() <= fitted.variances.keys():
        return {}
    table = np.zeros(layout.places.shape)
    table[:, list(map(names[1].index, names[0]))] = true.components.layout.table(
        np.array([*truth.values.values()]), np
    )
    if np.ptp(table[:, layout.shared], axis=0).any():
        return {}
    values, designs = layout.flat(table, np)[:, None], fitted.first_designs
    typical = np.hstack(
        [np.mean(d.columns, axis=1) for d in designs] + [np.mean(d.shift) for d in designs]
    )
    values = permuted(layout, values, numbering(layout, values, typical[None]))[:, 0]
    found = dict(zip(fitted.names, values.tolist(), strict=False))
    for part in layout.inner.parts:
        found |= _group_values(truth, fitted, part.parameter.name)
    return found


def _structure(coder: Coder) -> Any:
    """What two mixtures must share for their coefficients to mean the same."""
    parts = coder.stated.parts
    forms = [(part.link, part.constant, _offsets(coder, part.parameter.name)) for part in parts]
    return coder.specification.active, forms


def _variances(coder: Coder, parameter: str) -> dict[Any, str]:
    return {key: name for key, name in coder.variances.items() if key[0] == parameter}


def _group_values(truth: Truth, fitted: Coder, parameter: str) -> dict[str, float]:
    """The sds and correlations keep their meaning if the fit has all that the truth has.

    A further one is then 0. A correlation has no value where one of its sds is 0.
    """
    true, own = _variances(truth.coder, parameter), _variances(fitted, parameter)
    values = {key: truth.values[name] for key, name in true.items()}
    if any(value and key not in own for key, value in values.items()):
        return {}
    return {
        name: values.get(key, 0.0)
        for key, name in own.items()
        if len(key[2]) == 1 or all(values.get((*key[:2], frozenset([each]))) for each in key[2])
    }


def _restated(predictor: np.ndarray, columns: np.ndarray) -> list[float] | None:
    """The coefficients with which other columns give the true predictor exactly, if any do."""
    sizes = np.linalg.norm(columns, axis=1)
    if not (np.isfinite(predictor).all() and (sizes > 0).all()):
        return None
    scaled, squares, *_ = np.linalg.lstsq(columns.T / sizes, predictor)
    rounding = 1e-11 * np.linalg.norm(predictor)
    # With dependent columns or no spare rows, there is no residual to judge by.
    if not squares.size or math.sqrt(squares[0]) > rounding:
        return None
    return [float(f"{value:.11g}") for value in np.where(abs(scaled) > rounding, scaled / sizes, 0)]


def _unchanged(true: dict[str, set[str]], fitted: dict[str, set[str]]) -> list[str]:
    """The terms that keep their meaning in a misspecified model.

    A slope does unless its variable is also in a term that only one of the models has. The
    intercept does unless the fit has terms of its own.
    """
    disturbed = {name for term in true.keys() ^ fitted.keys() for name in (true | fitted)[term]}
    return [
        term
        for term in true.keys() & fitted.keys()
        if (not fitted[term] & disturbed if fitted[term] else fitted.keys() <= true.keys())
    ]


def _offsets(coder: Coder, name: str) -> list[str]:
    terms = coder.specification.terms[name]
    return sorted(terms.offsets) if terms else []

"""Setting fits of the same rows side by side: criteria, likelihood ratios and Bayes factors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from simplax.assess import criteria, evidence, nesting
from simplax.assess.criteria import CRITERIA, EVIDENCE, chosen, standard_error
from simplax.errors import USABLE, DataError, ModelError, listed
from simplax.model.quadrature import is_cheap
from simplax.outcomes import Outcomes
from simplax.results.fit import Fit
from simplax.results.fits import Fits

_STRENGTHS = {1: "weak", 3: "positive", 5: "strong", np.inf: "very strong"}
"""Kass and Raftery's (1995) words, by the upper limit of the log Bayes factor."""


def _named(fits: Mapping[str, Fit] | Iterable[Fit]) -> dict[str, Fit]:
    items = list(fits.values() if isinstance(fits, Mapping) else np.ravel(np.array(fits, object)))
    if not items or not all(isinstance(fit, Fit) for fit in items):
        raise ModelError(
            'Give a list of fits, or a dict of them: {"beta": first, "other": second}.'
        )
    if isinstance(fits, Mapping):
        return {str(name): fit for name, fit in fits.items()}
    models = [fit._coder.specification for fit in items]
    texts = [(str(each.family), "; ".join(each.formulas)) for each in models]
    varying = [place for place in (0, 1) if len({text[place] for text in texts}) > 1] or [0]
    names = [": ".join(text[place] for place in varying) for text in texts]
    if len(set(names)) < len(names):
        names = [f"{number}. {name}" for number, name in enumerate(names, 1)]
    return dict(zip(names, items, strict=True))


def _require_comparable(first: Outcomes, second: Outcomes, rows: tuple[Any, Any]) -> None:
    """Likelihoods can be compared only as densities of the same numbers, in the same measure."""
    if first.bayesian != second.bayesian:
        raise ModelError("Some of the fits are by MCMC and some by ML. Fit all by one method.")
    pairs = list(zip((first.datasets, second.datasets), rows, strict=True))
    mine, theirs = (each.frame.index[own] for each, own in pairs)
    if not mine.equals(theirs):
        apart = mine.to_flat_index().symmetric_difference(theirs.to_flat_index(), sort=False)
        how = f"only one has rows {listed(apart, 8)}" if len(apart) else "their order differs"
        raise DataError(
            f"The fits are of different rows ({len(mine)} and {len(theirs)}): {how}. Drop the "
            "incomplete rows first, and fit every model to the same frame."
        )
    y, other = (each.response[own] for each, own in pairs)
    if not np.allclose(y, other, rtol=1e-12, atol=0):
        raise DataError(
            "The fits are of different responses, or of one on different scales. Fit the same "
            "column each time, with bounds= in place of any rescaling."
        )
    if not np.array_equal(*(np.isinf(each.working[own]) for each, own in pairs)):
        raise ModelError(
            "One fit gives the values on the bounds a probability, and another a density, so "
            "their likelihoods cannot be compared. Compare their predictions instead."
        )


def _require_comparable_fits(fits: Sequence[Fit]) -> None:
    for fit in fits:
        if not isinstance(fit, Fit):
            raise ModelError(f"{fit!r:.80} is not a fit. Give the results of model.fit.")
        rows = fits[0]._fitted.rows, fit._fitted.rows
        _require_comparable(fits[0]._outcomes, fit._outcomes, rows)


def _on_defaults(outcomes: Outcomes) -> str:
    names = outcomes.coder.defaulted
    return f"rests on default priors, for {listed(names, 6)}" if names else ""


def _caveats(outcomes: Outcomes) -> list[str]:
    """What a marginal likelihood rests on."""
    layout = outcomes.coder.layout
    rough = layout.terms and not is_cheap(
        outcomes.datasets.membership.crossed, layout.varying_parts
    )
    texts = _on_defaults(outcomes), "rests on the Laplace approximation" * bool(rough)
    return list(filter(None, texts))


def _score(fit: Fit, name: str, rows: criteria.Pointwise) -> tuple[Any, float, str]:
    """A criterion's terms (or for the evidence, itself), its parameters, and any warning."""
    fitted, warnings = fit._fitted, [f"the fit is {fit.status}"] * (fit.status not in USABLE)
    if name == EVIDENCE:
        return fit.marginal_likelihood(), np.nan, "; ".join(warnings + _caveats(fit._outcomes))
    if name in criteria.LOO and (count := criteria.doubtful_rows(fitted, rows)):
        unit = "rows" if len(rows.mean) == fit.nobs else "groups"
        warnings.append(f"Pareto k is too high in {count} of {len(rows.mean)} {unit}")
    terms, parameters = rows.terms(name, fitted.layout.free, fit.nobs)
    if len(terms) == 1 and np.isnan(terms[0]):
        warnings.append("crossed groupings leave no independent groups")
    return terms, parameters, "; ".join(warnings)


def _pointwise(fits: Sequence[Fit], likelihood: str | None) -> tuple[list[criteria.Pointwise], str]:
    """Each fit's terms, for rows or sets of rows that all share, and the name of the likelihood."""
    views = [fit._fitted for fit in fits]
    if criteria.is_marginal([fit._outcomes for fit in fits], likelihood):
        units = criteria.common_units(views)
        return [criteria.marginal(view, units) for view in views], "marginal"
    return [view.remember(criteria.pointwise) for view in views], "conditional"


def compare(
    fits: Mapping[str, Fit] | Iterable[Fit],
    criteria: str | Sequence[str] | None = None,
    *,
    likelihood: str | None = None,
) -> pd.DataFrame:
    """One table of criteria for fits of the same rows, the best model first under each.

    `difference` is from that best model, and standard errors are over the rows; those of
    "log_marginal_likelihood", which must be asked for, are Monte Carlo errors. With group terms,
    `likelihood` is "conditional" on the effects (MCMC's default) or "marginal" (always, for ML).
    """
    if isinstance(criteria, Fit):
        raise ModelError("Give the fits in one list, as in sx.compare([first, second]).")
    named = _named(fits if isinstance(fits, Mapping | Fit) else list(fits))
    _require_comparable_fits(list(named.values()))
    jumps = any(fit._coder.jumps for fit in named.values())
    names = chosen(criteria, next(iter(named.values()))._outcomes.bayesian, jumps)
    terms, kind = _pointwise(list(named.values()), likelihood)
    grouped, table = any(fit._coder.layout.terms for fit in named.values()), []
    for name in names:
        scores = {m: _score(named[m], name, rows) for m, rows in zip(named, terms, strict=True)}
        values = {m: own.log if name == EVIDENCE else own.sum() for m, (own, *_) in scores.items()}
        order = pd.Series(values).sort_values(
            ascending=not CRITERIA[name].higher_is_better, kind="stable"
        )
        best = scores[order.index[0]][0]
        for model, value in order.items():
            own, parameters, warning = scores[model]
            if name == EVIDENCE:
                errors = own.mcse, np.hypot(own.mcse, best.mcse) * (own is not best)
            else:
                errors = standard_error(own), standard_error(own - best)
            table.append(
                {
                    "criterion": name,
                    "model": model,
                    "value": value,
                    "se": errors[0],
                    "difference": value - order.iloc[0],
                    "difference_se": errors[1],
                    "parameters": float(parameters),
                    "scale": CRITERIA[name].scale,
                    **({"likelihood": "marginal" if name == EVIDENCE else kind} if grouped else {}),
                    "warning": warning,
                }
            )
    return pd.DataFrame(table).set_index(["criterion", "model"])


def likelihood_ratio(first: Fit, second: Fit) -> pd.Series:
    """The test of one ML fit against a larger one that contains it, given in either order.

    A variance of zero is on the edge of its range, so a test that adds one refers the statistic
    to an even mixture of chi-squares on df - 1 and df. With several, that is conservative.

    >>> from simplax import Model
    >>> data = {"x": [0, 1, 2, 3, 4, 5, 6, 7], "y": [.21, .30, .28, .45, .52, .49, .66, .71]}
    >>> fits = [Model(formula, family="beta").fit(data, "ml") for formula in ("y", "y ~ x")]
    >>> float(likelihood_ratio(*fits)["df"])
    1.0
    """
    _require_comparable_fits([first, second])
    first._fitted.require(False, "A likelihood-ratio test")
    small, large = sorted((first, second), key=lambda fit: fit._coder.layout.free)
    for fit in (small, large):
        if fit.status not in USABLE:
            raise DataError(f"One fit is {fit.status}, so it has no maximum: {fit.reason}.")
    df, variances = nesting.extra_parameters(small._fitted, large._fitted)
    if small._coder.layout.terms and small.method != large.method:
        raise ModelError(
            f"One fit is by {small.method} and one by {large.method}, so their likelihoods differ "
            "in their errors too. Fit both in one way."
        )
    statistic = 2 * (large.loglik - small.loglik)
    statistic *= statistic > 1e-8
    result = {"statistic": abs(statistic), "df": df, "p_value": chdtrc(df, abs(statistic))}
    if variances:
        fewer = chdtrc(df - 1, statistic) if df > 1 and statistic else float(not statistic)
        result |= {"p_value": (result["p_value"] + fewer) / 2, "variances_at_zero": variances}
    return pd.Series(result)


def bayes_factor(first: Fit | Fits, second: Fit | Fits) -> pd.Series | pd.DataFrame:
    """The evidence for the first model over the second, by bridge sampling.

    Two results of `fit_many` give one row for each data set.
    """
    found: Any
    if isinstance(first, Fits) and isinstance(second, Fits):
        if not first.labels.equals(second.labels):
            raise DataError("The two batches have different labels. Fit the same data sets.")
        pair = first._outcomes, second._outcomes
        both = pair[0].estimated & pair[1].estimated
        rows, others = (both.repeat(each.datasets.counts) for each in pair)
        _require_comparable(*pair, (rows, others))
        found = [evidence.marginal_likelihood(each, np.arange(len(both))) for each in pair]
    else:
        _require_comparable_fits([first, second])  # type: ignore[list-item]
        found = [fit.marginal_likelihood() for fit in (first, second)]
    log = np.atleast_1d(found[0].log - found[1].log)
    notes = [
        f"the {which} model {text}"
        for which, each in (("first", first), ("second", second))
        for text in _caveats(each._outcomes)
    ]
    usable = np.all([np.isin(np.array(each.status, str), USABLE) for each in (first, second)], 0)
    with np.errstate(over="ignore"):
        table = pd.DataFrame({"bayes_factor": np.exp(log), "log_bayes_factor": log})
    table["mcse"] = np.hypot(found[0].mcse, found[1].mcse)
    table["favours"] = np.select([log > 0, log < 0], ["first", "second"], "")
    table["strength"] = np.select(
        [abs(log) <= end for end in _STRENGTHS], [*_STRENGTHS.values()], ""
    )
    table["warning"] = np.where(usable, "; ".join(notes), "; ".join(["a fit failed", *notes]))
    return table.set_axis(first.labels) if isinstance(first, Fits) else table.iloc[0].rename(None)

"""Draws from a model's priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.assess.fitted import by_scale, check_size
from simplax.assess.grouped import draw_effects, table_places, with_effects
from simplax.assess.simulation import generator, responses
from simplax.errors import DataError, ModelError, listed
from simplax.formula.coder import Coder
from simplax.formula.group_priors import TermNames
from simplax.model import covariance
from simplax.model.priors import Prior
from simplax.model.regression import Regression
from simplax.outcomes import Outcomes

_SHARE_DRAWS = 2**15


def _independent(
    coder: Coder, target: Regression, places: Sequence[int], count: int, stream: runtime.Streams
) -> np.ndarray:
    """Coefficients from their own priors. A default intercept is still that of centred columns."""
    result, rng = np.zeros((len(places), count)), generator(stream)
    mean, sd = np.array(target.defaults) / target.coding.scale
    for row, place in zip(result, places, strict=True):
        name, scale = coder.names[place], coder.layout.scales[place]
        if prior := coder.specification.priors.get(name):
            row[:] = intervals.to_line(scale, prior.draw(scale, count, stream))
        else:
            row[:] = rng.normal(mean[place], sd[place], count)
    return result


def _admitted(coder: Coder, coefficients: np.ndarray) -> np.ndarray:
    """Which draws of the coupled constants, one in each row, the family allows."""
    family = coder.layout.family
    scales = [coder.layout.scales[coder.names.index(name)] for name in family.coupled]
    values = map(intervals.from_line, scales, coefficients)
    return np.broadcast_to(family.admits(*values), coefficients.shape[1])


def admitted_share(coder: Coder, targets: Any, streams: runtime.Streams) -> np.ndarray:
    """For each target, the prior probability that the family allows, and its Monte Carlo error."""
    places = [coder.names.index(name) for name in coder.layout.family.coupled]

    def one(number: int) -> float:
        own = (
            runtime.take(targets.regression, number),
            places,
            _SHARE_DRAWS,
            streams[number : number + 1],
        )
        return float(_admitted(coder, _independent(coder, *own)).mean())

    share = np.array(list(runtime.parallel(one, list(range(len(streams))))))
    return np.array([share, np.sqrt(share * (1 - share) / _SHARE_DRAWS)])


def _prior_coefficients(
    coder: Coder, target: Regression, count: int, stream: runtime.Streams
) -> Float[np.ndarray, "dimension count"]:
    """Draws from the prior of one target, which has no axis of replicates."""
    layout = coder.layout.fixed
    result = _independent(coder, target, range(layout.dimension), count, stream)
    if places := [coder.names.index(name) for name in layout.family.coupled]:
        own = runtime.streams(stream, "coupled")
        pairs = _independent(coder, target, places, 100 * max(count, 300), own)
        kept = pairs[:, _admitted(coder, pairs)]
        if kept.shape[1] < count:
            raise ModelError(
                f"The priors for {listed(layout.family.coupled)} hardly ever leave the interior "
                "any probability. Choose others."
            )
        result[places] = kept[:, :count]
    for part, where in zip(layout.parts, layout.slices, strict=True):
        if part.intercept and coder.names[where.start] not in coder.specification.priors:
            result[where.start] -= np.asarray(target.coding.centre)[where] @ result[where]
    return result


def _prior_term(
    coder: Coder, names: TermNames, own: Any, count: int, stream: runtime.Streams
) -> Float[np.ndarray, "parameters count"]:
    """The values of one group term. `own` is its `Covariance`."""
    from scipy.stats import invwishart

    term, priors, rng = names.term, coder.specification.priors, generator(stream)
    matrix = names.matrix_prior(priors)
    if matrix and matrix.scale is not None:
        drawn = invwishart.rvs(float(matrix.concentration), matrix.scale, count, rng)
        matrices = np.reshape(drawn, (count, term.size, term.size)).T
        return covariance.values_of(term, covariance.cholesky(matrices, np), np)
    shapes = covariance.partial_shapes(term, own.priors.concentration)[:, None]
    held = np.vstack(
        [
            np.abs(rng.normal(size=(term.size, count))) * own.default_sd[:, None],
            2 * rng.beta(shapes, shapes, (len(shapes), count)) - 1,
        ]
    )
    for row, name, scale in zip(held, names.parameters, term.scales, strict=True):
        if isinstance(priors.get(name), Prior):
            row[:] = priors[name].draw(scale, count, stream)
    sd, partial = np.split(held, [term.size])
    root = sd[:, None] * covariance.correlation_root(term, partial, sd[0], np)
    root[0] -= np.tensordot(own.centre, root, 1)
    return covariance.values_of(term, root, np)


def prior_predictive(outcomes: Outcomes, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Parameters from one data set's priors, and working responses. Draws are the last axis."""
    datasets, coder, stream = outcomes.datasets, outcomes.coder, outcomes.streams
    if datasets.reason[0]:
        raise DataError(datasets.message[0])
    count = check_size(draws, len(datasets.working))
    _, targets, dependent = next(outcomes.targets(np.zeros(1, int)))
    if dependent.any():
        raise DataError(datasets.explain_dependence(0, int(dependent[0].argmax())))
    layout, target = coder.layout, runtime.take(targets, 0)
    coefficients = _prior_coefficients(coder, target.regression, count, stream)
    values, designs = by_scale(intervals.from_line, layout.fixed, coefficients), datasets.designs
    if layout.terms:
        terms = [
            _prior_term(coder, names, own, count, runtime.streams(stream, names.parameters))
            for names, own in zip(coder.group_terms, target.mixed.covariances, strict=True)
        ]
        values, membership = np.vstack([values, *terms]), datasets.membership
        rng, counts = generator(runtime.streams(stream, "effects")), membership.counts[:, 0]
        effects = [
            draw_effects(layout, each, values, rng.normal(size=(len(parts), counts[each], count)))
            for each, parts in enumerate(layout.varying_parts)
        ]
        coefficients = np.vstack(
            [coefficients, *terms, *(own.reshape(-1, count) for own in effects)]
        )
        places = table_places(layout, membership.level, counts)
        designs = with_effects(layout, designs, datasets.varying, places)
    return values, responses(layout, designs, coefficients, stream)

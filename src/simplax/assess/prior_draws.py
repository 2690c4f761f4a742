"""Draws from a model's priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import logit, softmax

from simplax import intervals, runtime
from simplax.assess.fitted import by_scale, check_size
from simplax.assess.grouped import draw_effects, table_places, with_effects
from simplax.assess.simulation import generator, responses
from simplax.curves import PAPER
from simplax.errors import DataError, ModelError, listed
from simplax.families.links import POSITIVE
from simplax.formula.coder import Coder
from simplax.formula.components import Components
from simplax.formula.group_priors import TermNames
from simplax.mixture.priors import RATE_SHAPE, SHAPE
from simplax.model import covariance
from simplax.model.priors import Prior
from simplax.model.regression import Regression
from simplax.outcomes import Outcomes

_SHARE_DRAWS = 2**15


def _prior_of(coder: Coder, name: str, component: int) -> Prior | None:
    if coder.components:
        return coder.components.prior(name, component)
    return coder.specification.priors.get(name)


def _independent(
    coder: Coder,
    target: Regression,
    places: Sequence[int],
    count: int,
    stream: runtime.Streams,
    component: int = 0,
) -> np.ndarray:
    """Coefficients from their own priors. A default intercept is still that of centred columns."""
    result, rng = np.zeros((len(places), count)), generator(stream)
    mean, sd = target.default_priors
    for row, place in zip(result, places, strict=True):
        name, scale = coder.stated_names[place], coder.stated.scales[place]
        if prior := _prior_of(coder, name, component):
            row[:] = intervals.to_line(scale, prior.draw(scale, count, stream))
        else:
            row[:] = rng.normal(mean[place], sd[place], count)
    return result


def _admitted(coder: Coder, coefficients: np.ndarray) -> np.ndarray:
    """Which draws of the coupled constants, one in each row, the family allows."""
    family = coder.layout.family
    scales = [coder.stated.scales[coder.stated_names.index(name)] for name in family.coupled]
    values = map(intervals.from_line, scales, coefficients, strict=True)
    return np.broadcast_to(family.admits(*values), coefficients.shape[1])


def admitted_share(coder: Coder, targets: Any, streams: runtime.Streams) -> np.ndarray:
    """For each target, the prior probability that the family allows, and its Monte Carlo error."""
    places = [coder.stated_names.index(name) for name in coder.layout.family.coupled]

    def one(number: int) -> float:
        target, stream = runtime.take(targets.regression, number), streams[number : number + 1]
        drawn = _independent(coder, target, places, _SHARE_DRAWS, stream)
        return float(_admitted(coder, drawn).mean())

    share = np.array(list(runtime.parallel(one, list(range(len(streams))))))
    return np.array([share, np.sqrt(share * (1 - share) / _SHARE_DRAWS)])


def _centred(
    coder: Coder, target: Regression, count: int, stream: runtime.Streams, component: int = 0
) -> Float[np.ndarray, "dimension count"]:
    """Draws from the prior of one target, which has no axis of replicates."""
    layout = coder.stated.fixed
    result = _independent(coder, target, range(layout.dimension), count, stream, component)
    if places := [coder.stated_names.index(name) for name in layout.family.coupled]:
        own = runtime.streams(stream, "coupled")
        pairs = _independent(coder, target, places, 100 * max(count, 300), own)
        kept = pairs[:, _admitted(coder, pairs)]
        if kept.shape[1] < count:
            raise ModelError(
                f"The priors for {listed(layout.family.coupled)} hardly ever leave the interior "
                "any probability. Choose others."
            )
        result[places] = kept[:, :count]
    return result


def _uncentred(coder: Coder, target: Any, drawn: np.ndarray, component: int = 0) -> np.ndarray:
    for part, where in zip(coder.stated.parts, coder.stated.slices, strict=True):
        if part.intercept and not _prior_of(coder, coder.stated_names[where.start], component):
            drawn[where.start] -= np.asarray(target.coding.centre)[where] @ drawn[where]
    return drawn


def _mixture(
    coder: Coder, components: Components, target: Any, count: int, stream: runtime.Streams
) -> tuple[Float[np.ndarray, "dimension count"], np.ndarray]:
    """A mixture's coefficients, and the number of components in each draw."""
    layout, rng, size = components.layout, generator(stream), components.family.size
    streams = [runtime.streams(stream, "component", j) for j in range(size)]
    table = np.array([_centred(coder, target, count, own, j) for j, own in enumerate(streams)])
    for column in np.flatnonzero(np.isnan(target.default_priors[1])):
        rate = rng.gamma(RATE_SHAPE, size=count) / target.default_priors[0, column]
        pooled = np.log(rng.gamma(SHAPE, size=(size, count)) / rate) / target.sharpness
        table[:, column] = np.where(np.isnan(table[:, column]), pooled, table[:, column])
    table[:, layout.shared] = table[0, layout.shared]
    table = np.array([_uncentred(coder, target, own, j) for j, own in enumerate(table)])
    counts = rng.choice(size + 1, count, p=np.exp(components.log_counts()))
    if layout.dirichlet:
        present = layout.present[..., None] & (np.arange(size)[:, None, None] < counts)
        # The log of a gamma variate, in a form that no small concentration underflows.
        shape, nu = (size, *present.shape[1:]), components.concentration
        logs = np.log(rng.gamma(nu + 1, size=shape)) - rng.exponential(size=shape) / nu
        table[:, layout.weights] = logit(softmax(np.where(present, logs, -np.inf), axis=0))
    else:
        table[0, layout.weights] = 0
        peers = np.flatnonzero(np.equal(layout.classes, layout.classes[0]))
        baseline, each = rng.choice(peers, count), np.arange(count)
        odds = table[:, layout.weights]
        odds[0], odds[baseline, :, each] = odds[baseline, :, each].T, 0
    if layout.order_by and not layout.family.unknown:
        order = layout.sort(layout.ordering(table, target.typical), np)
        table = np.take_along_axis(table, order[:, None], axis=0)
    return layout.flat(table, np), counts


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
    if coder.components:
        coefficients, counts = _mixture(coder, coder.components, target.regression, count, stream)
    else:
        drawn = _centred(coder, target.regression, count, stream)
        coefficients = _uncentred(coder, target.regression, drawn)
    if coder.derived and (prior := coder.specification.priors.get(PAPER[1])):
        rise = (
            np.log(prior.draw(POSITIVE, count, stream)) - coder.derived.paper(coefficients, np)[1]
        )
        coefficients[2] += rise / np.exp(coefficients[1])
    values = by_scale(intervals.from_line, layout.fixed, coefficients)
    designs = layout.part_designs(datasets.designs)
    if coder.components and coder.jumps:
        own = coder.components.layout
        shared = own.table(values, np)[0, own.shared]
        indicators = np.equal.outer(own.family.components, counts)
        values = np.vstack([counts, indicators, shared, np.full(count, np.nan)])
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

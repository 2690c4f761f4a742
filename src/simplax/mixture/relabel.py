"""Undoing label switching, on the host.

Each draw's components are matched to normal clusters of all their parameters, and the clusters are
refitted until nothing changes. Sorting by one parameter is not enough: components of equal mean
and different spread would come out as two averages.
"""

import functools
import itertools
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from simplax import intervals, runtime
from simplax.mixture.layout import MixtureLayout
from simplax.programs import Program

Values = Float[np.ndarray, "parameters draws"]
Features = Float[np.ndarray, "components features draws"]
Order = Int[np.ndarray, "components draws"]
_MOST_LISTED, _MOST_FITTED, _MOST_SORTS, _MOST_ROUNDS = 720, 1024, 4, 25
_BATCH = 64


def permuted(layout: MixtureLayout, values: Values, order: Order) -> Values:
    """Component j of each draw becomes the one that was `order[j]`."""
    table = np.take_along_axis(layout.table(values, np), order[:, None], axis=0)
    return np.vstack([layout.flat(table, np), values[len(layout.cells) :]])


def _coefficients(layout: MixtureLayout, values: Values) -> Features:
    pairs = zip(layout.fixed.scales, values, strict=False)
    return layout.table(np.array([intervals.to_line(*pair) for pair in pairs]), np)


def _features(layout: MixtureLayout, values: Values) -> Features:
    table = np.nan_to_num(_coefficients(layout, values), posinf=1e3, neginf=-1e3)
    if not layout.dirichlet:
        table[:, layout.weights] -= table[:, layout.weights].mean(axis=0)
    return table[:, ~layout.shared]


@functools.cache
def _orders(classes: tuple[int, ...]) -> Int[np.ndarray, "orders components"]:
    sets = [np.flatnonzero(np.equal(classes, each)) for each in dict.fromkeys(classes)]
    joined = itertools.product(*map(itertools.permutations, sets))
    return np.array([np.concatenate(each) for each in joined])[:, np.argsort(np.concatenate(sets))]


def _match(
    layout: MixtureLayout, features: Features, mean: np.ndarray, variance: np.ndarray
) -> Order:
    costs = np.array(
        [(1 / v) @ (features - m[:, None]) ** 2 for m, v in zip(mean, variance, strict=True)]
    )
    if layout.symmetries <= _MOST_LISTED:
        orders = _orders(layout.classes)
        totals = functools.reduce(np.add, (own[orders[:, j]] for j, own in enumerate(costs)))
        return orders[totals.argmin(axis=0)].T
    from scipy.optimize import linear_sum_assignment

    costs[np.not_equal.outer(layout.classes, layout.classes)] = np.inf
    return np.array([linear_sum_assignment(own)[1] for own in np.moveaxis(costs, -1, 0)]).T


def _clusters(layout: MixtureLayout, features: Features, order: Order) -> tuple[Any, ...]:
    """The volume, the means and the variances at which a labelling settles."""
    floor = 1e-12 * features.var(axis=(0, 2)) + 1e-300
    for _ in range(_MOST_ROUNDS):
        sorted_ = np.take_along_axis(features, order[:, None], axis=0)
        mean, variance = sorted_.mean(axis=-1), sorted_.var(axis=-1) + floor
        before, order = order, _match(layout, features, mean, variance)
        if (before != order).any(axis=0).mean() < 0.003:
            break
    return np.log(variance).sum(), mean, variance


def matching(layout: MixtureLayout, values: Values) -> Order:
    """An order for each draw that gives all of them the same labels."""
    features = _features(layout, values)
    low, high = features.min(axis=-1), features.max(axis=-1)
    apart = (low[:, None] > high).any(axis=-1)
    same = np.equal.outer(layout.classes, layout.classes) & ~np.eye(layout.size, dtype=bool)
    unchanged = np.arange(layout.size)[:, None].repeat(values.shape[1], axis=1)
    if (apart | apart.T | ~same).all():
        return unchanged
    step = -(-values.shape[1] // _MOST_FITTED)
    some = features[..., ::step]
    sorts = [layout.sort(key, np) for key in some.swapaxes(0, 1)[:_MOST_SORTS]]
    tries = (_clusters(layout, some, order) for order in [unchanged[:, ::step], *sorts])
    return _match(layout, features, *min(tries, key=lambda found: found[0])[1:])


@Program
def _keys(tables: Array, typical: Array, layout: MixtureLayout) -> Array:
    return jax.vmap(layout.keys)(tables, typical)


def numbering(layout: MixtureLayout, centres: Values, typical: np.ndarray) -> Order:
    """For each column of `centres`, with its row of `typical`, the order that numbers by mean."""
    tables, count = np.moveaxis(_coefficients(layout, centres), -1, 0), len(typical)
    pieces = np.array_split(np.arange(count), -(-count // _BATCH))
    keys = [
        chunk.trim(_keys(*chunk.select((tables, typical)), layout=layout))
        for chunk in (runtime.Chunk(piece, _BATCH) for piece in pieces)
    ]
    return layout.sort(np.vstack(keys).T, np)


def relabel(
    layout: MixtureLayout,
    draws: Float[np.ndarray, "replicates parameters chains draws"],
    typical: Float[np.ndarray, "replicates means"],
) -> np.ndarray:
    if layout.symmetries == 1:
        return draws
    found = []
    for own, means in zip(draws.reshape(*draws.shape[:2], -1), typical, strict=True):
        if layout.order_by:
            order = layout.sort(layout.ordering(_coefficients(layout, own), means), np)
        else:
            order = matching(layout, own)
        found.append(permuted(layout, own, order))
    if not layout.order_by:
        orders = numbering(layout, np.median([own[:, ::8] for own in found], axis=-1).T, typical)
        found = [
            permuted(layout, own, order[:, None])
            for own, order in zip(found, orders.T, strict=True)
        ]
    return np.reshape(found, draws.shape)


def aligned(layout: MixtureLayout, values: Values, reference: np.ndarray) -> Values:
    """Estimates from resamples, with the labels of the `reference` estimate."""
    if layout.order_by or layout.symmetries == 1:
        return values
    order = matching(layout, np.column_stack([reference, values]))
    return permuted(layout, values, order[np.argsort(order[:, 0]), 1:])

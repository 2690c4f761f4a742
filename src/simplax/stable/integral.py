"""The density and the tails of the standard S0 law, by Gauss rules on Zolotarev's integral.

The functions here take flat arrays of one length. They serve what the table does not, and the
table is made from them.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from simplax import special
from simplax.stable import derivatives, zolotarev
from simplax.stable.derivatives import JET_SIZES, PARTIALS, Jet
from simplax.stable.zolotarev import Integrand

_PANELS = 24
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
# The integrand is followed until it has fallen by this many factors of e.
_DEPTH = 34.0


class Rule(NamedTuple):
    """Nodes and weights in w, as (nodes, points), between `low` and `high`."""

    nodes: Array
    weights: Array
    low: Array
    high: Array
    log_size: Array
    """Roughly the log of the largest term, which keeps the sums in range."""


def _bisect(below: Callable[[Array], Array], low: Array, high: Array, steps: int) -> Array:
    """Where `below` turns false. Each turn changes one array, so that it is one kernel."""

    def halve(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        w, share = state
        return w + jnp.where(below(w), share, -share) * (high - low), share / 2

    return lax.fori_loop(0, steps, halve, ((low + high) / 2, jnp.array(0.25, low.dtype)))[0]


def _is_deep(least: Array) -> Array:
    """Whether a tail is so light that exp(-least) is all of it that can be told."""
    return least > float(jnp.finfo(least.dtype).eps) ** -0.7


def _rule(law: Integrand, order: int) -> Rule:
    """Panels of equal length in a measure that grows with w, with log g and with g."""
    least = zolotarev.least_g(law)
    reach = jnp.full_like(least, zolotarev.reach(least.dtype))
    level = jnp.log1p(least)
    peak = _bisect(lambda w: zolotarev.log_g(law, w) < level, -reach, reach, 32)
    size = level - jnp.abs(peak)
    # The corner at the gap holds little of the integral, but much of its slope in the gap.
    corner = jnp.log(law.gap / law.length) if order else peak
    start = jnp.minimum(jnp.minimum(peak, 0), jnp.where(law.gap > 0, corner, 0))
    floor = jnp.minimum(size, level + start) - _DEPTH
    # Past a peak near the start, the growth of the angle makes up for some of the fall.
    ceiling = jnp.log(least + _DEPTH + 6 + jnp.clip(-peak, 0, 80))
    is_low = np.array([[True], [False]])

    def short_of_limit(w: Array) -> Array:
        rise = zolotarev.log_g(law, w)
        return jnp.where(is_low, rise - jnp.abs(w) < floor, rise < ceiling)

    low, high = _bisect(short_of_limit, jnp.stack([-reach, peak]), jnp.stack([peak, reach]), 32)

    def measure(w: Array, rise: Array) -> Array:
        def eased(x: Array) -> Array:
            return jnp.where(x > 0, x, 8 - 8 * jnp.sqrt(1 - x / 4))

        height = jnp.sqrt(jnp.maximum(jnp.exp(rise) - least, 0) + 1)
        return eased(w - start) / 2 + eased(rise - level) / 2.5 + 0.6 * height

    first = measure(low, jnp.minimum(floor + jnp.abs(low), level))
    marks = np.linspace(0, 1, _PANELS + 1, dtype=least.dtype)[:, None]
    targets = first + marks * (measure(high, ceiling) - first)
    lows, highs = (jnp.broadcast_to(end, targets.shape) for end in (low, high))
    edges = _bisect(lambda w: measure(w, zolotarev.log_g(law, w)) < targets, lows, highs, 10)
    edges = jnp.where(marks == 0, low, jnp.where(marks == 1, high, edges))
    middle, half = (edges[1:] + edges[:-1]) / 2, (edges[1:] - edges[:-1]) / 2
    nodes, weights = (each.astype(least.dtype)[:, None, None] for each in (_NODES, _WEIGHTS))
    shape = -1, least.size
    return Rule(
        (middle + half * nodes).reshape(shape), (half * weights).reshape(shape), low, high, size
    )


def _terms(law: Integrand, rule: Rule) -> tuple[Array, Array]:
    """log g at the nodes, and their weights as shares of the interval."""
    before, after = zolotarev.shares(rule.nodes)
    return zolotarev.log_g(law, rule.nodes), rule.weights * before * after


def _log_density(law: Integrand, rule: Rule) -> Array:
    least, (rise, weights) = zolotarev.least_g(law), _terms(law, rule)
    total = (weights * jnp.exp(rise - rule.log_size - (jnp.exp(rise) - least))).sum(axis=0)
    factor = law.alpha * law.length * law.flattening / (math.pi * jnp.abs(law.excess))
    rest = jnp.log(total * factor) + rule.log_size - law.beyond - law.log_z
    return jnp.where(law.length > 0, jnp.where(_is_deep(least), 0, rest) - least, -jnp.inf)


def _log_upper_tail(law: Integrand, rule: Rule) -> Array:
    """log P(X > x), as a sum of positive terms on either side of z = 0."""
    least, (rise, weights) = zolotarev.least_g(law), _terms(law, rule)
    above, g = law.excess > 0, jnp.exp(rise)
    # Which of exp(-g) and its complement is integrated, and what lies outside the panels.
    falling = above != law.mirrored
    terms = jnp.where(falling, jnp.exp(least - g), special.exp_complement(g))
    outside = jnp.where(falling, zolotarev.shares(rule.low)[0], zolotarev.shares(rule.high)[1])
    total = jnp.where(_is_deep(least), 1, (weights * terms).sum(axis=0) + outside)
    part = jnp.log(total * law.length / math.pi) - jnp.where(falling, least, 0)
    part = jnp.where(law.length > 0, part, -jnp.inf)
    # Mirrored, the tail also holds all that lies past z = 0.
    rest = (law.gap + jnp.where(above, math.pi * law.excess, 0)) / (math.pi * law.alpha)
    whole = jnp.where(rest > 0, jnp.log(rest + jnp.exp(part)), part)
    return jnp.minimum(jnp.where(law.mirrored, whole, part - law.beyond), 0)


def finest_detail(alpha: Array) -> Array:
    """About the distance from z = 0 over which the density there changes: 1e-14 at alpha = 0.1."""
    return jnp.exp(jnp.log(alpha / 2.5) / alpha)


def _jet(total: Callable[..., Array], order: int, x: Array, alpha: Array, beta: Array) -> Jet:
    """The jet of a sum over nodes that stay where they are.

    The formula is 0 / 0 at alpha = 1 and at z = 0, and each derivative loses more digits near
    them. So the jet is taken a short step away, and is carried back along its own slopes.
    """
    eps = float(jnp.finfo(x.dtype).eps)
    # Near Cauchy's law the peak is as narrow as the step is short.
    margin = jnp.where(
        jnp.abs(beta) < 0.01, eps ** (1, 0.3, 0.3)[order], eps ** (1, 0.45, 0.3)[order]
    )
    excess = jnp.where(
        jnp.abs(alpha - 1) < margin, jnp.where(alpha < 1, -margin, margin), alpha - 1
    )
    turn = (excess - (alpha - 1)).astype(x.dtype)
    z = zolotarev.s1_point(x, alpha + turn, excess, beta)
    detail = finest_detail(alpha) * eps ** (0.8, 0.4, 0.25)[order]
    # A law that ends at z = 0 has nothing there to cancel.
    near = (jnp.abs(z) < detail) & ((alpha >= 1) | (jnp.abs(beta) < 1))
    step = jnp.where(near, jnp.where(z < 0, -2 * detail, 2 * detail), 0)

    def law(x: Array, change: Array, beta: Array) -> Integrand:
        return zolotarev.integrand(x, alpha + turn + change, excess + change, beta, z + step)

    point = x, jnp.zeros_like(alpha), beta
    rule = _rule(law(*point), order)
    jet = derivatives.jet(lambda *at: total(law(*at), rule), order, *point)
    parts = dict(zip(PARTIALS, jet, strict=False))
    for partial in [each for each in parts if len(each) < order]:
        back = step * parts[0, *partial] + turn * parts[tuple(sorted((1, *partial)))]
        parts[partial] -= jnp.where(jnp.isfinite(back), back, 0)
    return tuple(parts.values())


def _inward_jet(
    total: Callable[..., Array], order: int, x: Array, alpha: Array, beta: Array
) -> Jet:
    """The jet, with one-sided derivatives across the edges alpha = 2 and |beta| = 1.

    A heavy tail appears just inside an edge, and the sum on the edge has no trace of it. The
    function before its log is smooth there, so those derivatives are taken from a step inside.
    """
    if not order:
        return _jet(total, order, x, alpha, beta)
    precision = jnp.finfo(x.dtype)
    margin, of_alpha, of_beta = float(precision.eps) ** 0.6, 2 - alpha, 1 - jnp.abs(beta)
    crossing = (
        jnp.zeros(x.shape, bool),
        (of_alpha < margin) & (of_alpha <= of_beta),
        (of_beta < margin) & (of_beta < of_alpha),
    )

    def evaluate(turn: Array, jets: Array) -> Array:
        new_alpha = jnp.where(crossing[1] & (turn > 0), 2 - margin, alpha)
        new_beta = jnp.where(crossing[2] & (turn > 0), jnp.sign(beta) * (1 - margin), beta)
        return jets.at[turn].set(jnp.stack(_jet(total, order, x, new_alpha, new_beta)))

    empty = jnp.zeros((2, JET_SIZES[order], x.size), x.dtype)
    jets = lax.fori_loop(0, 1 + (crossing[1] | crossing[2]).any(), evaluate, empty)
    edge, inside = (dict(zip(PARTIALS, each, strict=False)) for each in jets)
    # Deep in a light tail these derivatives overflow. They are held where sums of them do not.
    largest = float(precision.max) ** 0.4
    ratio = jnp.minimum(jnp.exp(inside[()] - edge[()]), largest)
    for partial in PARTIALS[1 : JET_SIZES[order]]:
        i, j = partial[0], partial[-1]
        across = ratio * inside[partial]
        if len(partial) == 2:
            across += ratio * inside[i,] * inside[j,] - edge[i,] * edge[j,]
        chosen = jnp.nan_to_num(jnp.where(crossing[i] | crossing[j], across, edge[partial]))
        held = jnp.clip(chosen, -(largest ** len(partial)), largest ** len(partial))
        edge[partial] = jnp.where(jnp.isfinite(edge[()]), held, 0)
    return tuple(edge.values())


log_density = functools.partial(_inward_jet, _log_density)
log_upper_tail = functools.partial(_inward_jet, _log_upper_tail)


def log_upper_tail_and_density(x: Array, alpha: Array, beta: Array) -> Array:
    """Both logs, stacked, from one set of nodes."""

    def both(law: Integrand, rule: Rule) -> Array:
        return jnp.stack([_log_upper_tail(law, rule), _log_density(law, rule)])

    return _jet(both, 0, x, alpha, beta)[0]

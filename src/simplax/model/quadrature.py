"""Adaptive quadrature over nested effects, by Gauss-Hermite or quasi Monte Carlo nodes.

The nodes are placed by the conditional mode and precision. Given the levels that hold them, the
levels of a grouping are independent, so they all take each node at once. The cost is the product
of the groupings' node counts, however many levels there are.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from scipy.special import ndtri

from simplax.errors import ModelError
from simplax.model.elimination import Factor
from simplax.model.groups import Effects, Groups, Rows, sum_by

MAX_NODES = 200_000


def is_cheap(crossed: bool, parts: tuple[tuple[int, ...], ...]) -> bool:
    """Whether quadrature can be afforded for every draw of a posterior."""
    return not crossed and sum(map(len, parts)) <= 4


@dataclass(frozen=True)
class Rule:
    """How to integrate. `points` counts nodes along each column for "quadrature", and for each
    grouping for "qmc"."""

    name: str = "laplace"
    points: int | None = None

    @classmethod
    def best(cls, groups: Groups) -> "Rule":
        """The most exact rule that is still cheap."""
        cheap = is_cheap(bool(groups.border), groups.parts)
        return cls("quadrature" if cheap else "laplace").settled(bool(groups.border), groups.parts)

    def settled(self, crossed: bool, parts: tuple[tuple[int, ...], ...]) -> "Rule":
        """With its number of points, if it can serve these groupings."""
        if self.name == "laplace":
            return self
        if crossed:
            raise ModelError(
                f'integration="{self.name}" needs one grouping or nested ones, and these are '
                "crossed, so their effects do not split into small integrals. Use "
                'integration="laplace", or MCMC.'
            )
        if self.name == "qmc":
            power = len(parts)
            usual = {1: 1024, 2: 128, 3: 32}.get(power, 16)
        else:
            power = sum(map(len, parts))
            usual = {1: 21, 2: 11, 3: 7, 4: 5}.get(power, 3)
        points = self.points or usual
        if points**power > MAX_NODES:
            raise ModelError(
                f'integration="{self.name}" would need {points**power:,} nodes, and the limit is '
                f'{MAX_NODES:,}. Give fewer points, or use integration="laplace".'
            )
        return Rule(self.name, points)


@functools.cache
def _nodes(rule: Rule, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes for a standard normal, and their log weights less its log-density."""
    assert rule.points is not None
    if rule.name == "qmc":
        from scipy.stats import qmc

        # One fixed scrambling of Sobol's points, with their mirror images and exact variances.
        power = math.ceil(math.log2(max(rule.points / 2, dimension)))
        half = ndtri(qmc.Sobol(dimension, rng=0).random_base2(power))
        # A small group's integrand has heavier tails than the normal, so where there are points
        # to spare they are drawn wider, and weighted back.
        width = np.clip(0.75 + (power + 1) / dimension / 4, 1, 1.8)
        own = np.exp((1 - width**2) * (half**2).sum(axis=1) / 2)
        half = np.linalg.solve(np.linalg.cholesky(half.T * own @ half / own.sum()), half.T).T
        nodes, weights = np.vstack([half, -half]), np.tile(own, 2)
    else:
        line, own = np.polynomial.hermite_e.hermegauss(rule.points)
        nodes = np.array(list(itertools.product(line, repeat=dimension)))
        weights = np.prod(list(itertools.product(own, repeat=dimension)), axis=1)
    return nodes, np.log(weights / weights.sum()) + (nodes**2).sum(axis=1) / 2


def integrate(
    rule: Rule, groups: Groups, mode: Effects, lower: Factor, rows: Callable[[Effects], Rows]
) -> Float[Array, " clusters"]:
    """The log of the mean of exp(sum of `rows`) over standard normal u, in each cluster."""
    log_diagonal = lower.log_diagonal(groups)

    def over(link: int, outer: Effects) -> Array:
        each = groups.chain[link]
        columns, levels = groups.shapes[each]

        @jax.checkpoint
        def at(node: Array) -> Array:
            z = (*outer[:each], outer[each] + node[:, None], *outer[each + 1 :])
            u = jax.tree.map(jnp.add, mode, lower.backward(groups, z))
            if link:
                inside = sum_by(over(link - 1, z), groups.parent[link - 1], levels)
            else:
                inside = sum_by(rows(u), groups.level[each], levels)
            # A link such as the identity gives no likelihood to effects that leave its range.
            return jnp.nan_to_num(inside, nan=-jnp.inf) - (u[each] ** 2).sum(axis=0) / 2

        nodes, log_weights = _nodes(rule, columns)
        total = jax.nn.logsumexp(lax.map(at, nodes) + log_weights[:, None], axis=0)
        return total - log_diagonal[each].sum(axis=0)

    return over(len(groups.chain) - 1, groups.zeros())

"""Which rows share which effects, and sums over them.

A *grouping* is a factor, with all the columns whose coefficients vary by its levels. The *chain*
is the grouping with the most levels, then the one that it is nested in, and so on. Any others are
crossed with it, and make up the *border*. A *cluster* is a set of rows whose effects are
independent of all other rows': a level at the top of the chain or, with a border, all the rows.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

Rows = Float[Array, " rows"]
Effects = tuple[Float[Array, "columns levels"], ...]
"""One array for each grouping."""
Weights = Mapping[tuple[int, int], Rows]
"""Minus the second derivatives of each row's log-density, by pair of predictors."""
_MOST_UNROLLED = 16


def sum_by(values: Array, index: Int[Array, " items"], count: int) -> Array:
    """Add up the last axis of `values` into `count` places."""
    if values.ndim > 1 and 0 < math.prod(values.shape[:-1]) <= _MOST_UNROLLED:
        # For several sums at once XLA transposes the values, inside the kernel that makes them.
        return jnp.stack([sum_by(row, index, count) for row in values])
    return (
        jnp.zeros((*values.shape[:-1], count), values.dtype)
        .at[..., index]
        .add(values, mode="promise_in_bounds")
    )


def pick(values: Array, index: Int[Array, " items"]) -> Array:
    """The transpose of `sum_by`."""
    return values.at[..., index].get(mode="promise_in_bounds")


class Information(NamedTuple):
    """Z'WZ. The chain's columns are summed only as far as its finest levels."""

    chain: Float[Array, "chain chain levels"]
    cross: Float[Array, "chain border levels"] | None
    border: Float[Array, "border border"] | None


class Groups(eqx.Module):
    """The groupings of one data set. Each has spare levels, and its last is always one."""

    columns: tuple[Float[Array, "columns rows"], ...]
    level: tuple[Int[Array, " rows"], ...]
    real: tuple[Bool[Array, " levels"], ...]
    parent: tuple[Int[Array, " levels"], ...]
    """For each link of the chain but the last, the level of the next that each level is in."""
    parts: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    """For each column of each grouping, the predictor that it enters."""
    chain: tuple[int, ...] = eqx.field(static=True)

    @property
    def border(self) -> list[int]:
        return [each for each in range(len(self.parts)) if each not in self.chain]

    @property
    def varying(self) -> list[int]:
        """The predictors that have effects."""
        return sorted({part for parts in self.parts for part in parts})

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(len(own), real.shape[-1]) for own, real in zip(self.parts, self.real, strict=True)]

    def zeros(self) -> Effects:
        return tuple(map(jnp.zeros, self.shapes))

    def split(self, flat: Array, groupings: list[int] | None = None) -> Effects:
        """The effects of some groupings, or all, from one vector."""
        pieces, first = [], 0
        for each in range(len(self.parts)) if groupings is None else groupings:
            columns, levels = self.shapes[each]
            pieces.append(flat[first : first + columns * levels].reshape(columns, levels))
            first += columns * levels
        return tuple(pieces)

    def shifted(self, predictors: list[Array], effects: Effects) -> list[Array]:
        """The predictors plus Z b."""
        result = list(predictors)
        for columns, level, parts, own in zip(
            self.columns, self.level, self.parts, effects, strict=True
        ):
            for column, part, effect in zip(columns, parts, own, strict=True):
                result[part] = result[part] + column * pick(effect, level)
        # A gather that is fused into the family's kernel keeps it from being vectorised.
        varying = lax.optimization_barrier({part: result[part] for part in self.varying})
        return [varying.get(part, eta) for part, eta in enumerate(result)]

    def collect(self, scores: Mapping[int, Rows]) -> Effects:
        """Z' s, from a number for each row and predictor."""
        return tuple(
            sum_by(columns * jnp.stack([scores[part] for part in parts]), level, real.size)
            for columns, level, parts, real in zip(
                self.columns, self.level, self.parts, self.real, strict=True
            )
        )

    def information(self, weights: Weights) -> Information:
        def products(
            left: tuple[int, ...] | list[int], right: tuple[int, ...] | list[int]
        ) -> Array:
            first, second = (
                [pair for f in side for pair in zip(self.parts[f], self.columns[f], strict=True)]
                for side in (left, right)
            )
            return jnp.array(
                [[weights[j, k] * one * other for k, other in second] for j, one in first]
            )

        leaf, leaves = self.level[self.chain[0]], self.shapes[self.chain[0]][1]
        chain = sum_by(products(self.chain, self.chain), leaf, leaves)
        if not self.border:
            return Information(chain, None, None)
        places, size = [], 0
        for each in self.border:
            for _ in self.parts[each]:
                places.append(size + self.level[each])
                size += self.shapes[each][1]
        at = jnp.stack(places)
        cross = jnp.zeros((len(chain), size, leaves))
        return Information(
            chain,
            cross.at[:, at, leaf].add(products(self.chain, self.border)),
            jnp.zeros((size, size)).at[at[:, None], at].add(products(self.border, self.border)),
        )

    @property
    def clusters(self) -> int:
        """How many there are. The last holds spare levels, and no rows."""
        return 2 if self.border else self.shapes[self.chain[-1]][1]

    def cluster_of_levels(self) -> tuple[Int[Array, " levels"], ...]:
        if self.border:
            return tuple((~real).astype(jnp.int32) for real in self.real)
        found = [jnp.arange(self.clusters, dtype=jnp.int32)]
        for parent in self.parent[::-1]:
            found.insert(0, pick(found[0], parent))
        return tuple(found[self.chain.index(each)] for each in range(len(self.parts)))

    def cluster_of_rows(self) -> Int[Array, " rows"]:
        top = self.level[self.chain[-1]]
        return jnp.zeros_like(top) if self.border else top

    def by_cluster(self, effects: Effects, rows: Rows | None = None) -> Float[Array, " clusters"]:
        """The sum of a number for each effect, and perhaps one for each row."""
        if len(effects) == 1:
            total = effects[0].sum(axis=0)
        else:
            pairs = zip(effects, self.cluster_of_levels(), strict=True)
            total = sum(sum_by(own.sum(axis=0), at, self.clusters) for own, at in pairs)  # type: ignore[assignment]
        if rows is None:
            return total
        return total + sum_by(rows, self.cluster_of_rows(), self.clusters)


def flatten(effects: Effects) -> Array:
    """The inverse of `Groups.split`."""
    return jnp.concatenate([own.ravel() for own in effects])


def times(matrices: tuple[Array, ...], effects: Effects, transpose: bool = False) -> Effects:
    """Each level's effects, multiplied by its grouping's matrix."""
    return jax.tree.map(lambda m, own: product(m.T if transpose else m, own), matrices, effects)


def product(matrix: Array, array: Array) -> Array:
    """A small matrix times the first axis of an array. XLA fuses this, and would not a `dot`."""
    spread = matrix.reshape(*matrix.shape, *[1] * (array.ndim - 1))
    return sum(spread[:, k] * array[k] for k in range(len(array)))  # type: ignore[return-value]

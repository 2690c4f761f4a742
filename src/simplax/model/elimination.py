"""The Cholesky factor of the effects' precision, H = I + R'Z'WZR, in time linear in the levels.

The effects are b = R u, with u standard normal. A level of the chain touches only the levels that
hold it, and the border. So its columns are eliminated for all levels at once, what is left is
summed into the next grouping up, and nothing fills in. The border is dense, and goes last.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import block_diag, solve_triangular
from jaxtyping import Array, Float

from simplax import special
from simplax.model.groups import Effects, Groups, Information, flatten, pick, product, sum_by

Roots = tuple[Float[Array, "columns columns"], ...]
"""For each grouping, the R with R R' the covariance of one level's effects."""


@jax.custom_jvp
@sequential_vmap
def inverse_factor(matrix: Array) -> Array:
    """The inverse of the Cholesky factor, so that solving takes only products.

    Under vmap it takes the matrices in turn. JAX's batched LAPACK calls wait for the thread pool
    from inside it, and two of them at once can leave no thread to do the work.
    """
    return solve_triangular(lax.linalg.cholesky(matrix), jnp.eye(len(matrix)), lower=True)


@inverse_factor.defjvp
def _inverse_factor_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse, size = inverse_factor(*primals), len(primals[0])
    change = inverse @ (tangents[0] + tangents[0].T) @ inverse.T / 2
    return inverse, -(change * (jnp.tri(size) - jnp.eye(size) / 2)) @ inverse


class _Column(NamedTuple):
    """One column of the factor L, for every level of a grouping."""

    diagonal: Float[Array, " levels"]
    below: Float[Array, "later levels"]
    border: Any


class Factor(NamedTuple):
    """L, with L L' = H. It holds NaN in any cluster whose H is not positive definite."""

    chain: tuple[tuple[_Column, ...], ...]
    corner: Any
    """The inverse of the border's own block."""

    def forward(self, groups: Groups, right: Effects) -> Effects:
        """The solution of L x = right."""
        result = list(right)
        carry = jnp.zeros((len(self.chain[0][0].below) + 1, groups.shapes[groups.chain[0]][1]))
        rest: Any = groups.border and flatten(tuple(right[each] for each in groups.border))
        for link, (each, columns) in enumerate(zip(groups.chain, self.chain, strict=True)):
            if link:
                carry = sum_by(carry, groups.parent[link - 1], groups.shapes[each][1])
            solved = []
            for own, column in zip(right[each], columns, strict=True):
                solved.append((own + carry[0]) / column.diagonal)
                carry = carry[1:] - column.below * solved[-1]
                if groups.border:
                    rest -= column.border @ solved[-1]
            result[each] = jnp.stack(solved)
        if groups.border:
            _place(result, groups, self.corner @ rest)
        return tuple(result)

    def backward(self, groups: Groups, right: Effects) -> Effects:
        """The solution of L' x = right."""
        result = list(right)
        later: list[Array] = []
        if groups.border:
            rest = flatten(tuple(right[each] for each in groups.border))
            rest = rest @ self.corner
            _place(result, groups, rest)
        for link, each in reversed(list(enumerate(groups.chain))):
            later = [pick(values, groups.parent[link]) for values in later]
            for own, column in zip(right[each][::-1], self.chain[link][::-1], strict=True):
                own -= sum(a * b for a, b in zip(column.below, later, strict=True))
                if groups.border:
                    own -= rest @ column.border
                later.insert(0, own / column.diagonal)
            result[each] = jnp.stack(later[: len(right[each])])
        return tuple(result)

    def solve(self, groups: Groups, right: Effects) -> Effects:
        return self.backward(groups, self.forward(groups, right))

    def log_diagonal(self, groups: Groups) -> Effects:
        result = list(groups.zeros())
        for each, columns in zip(groups.chain, self.chain, strict=True):
            result[each] = special.log(jnp.stack([column.diagonal for column in columns]))
        if groups.border:
            _place(result, groups, -special.log(jnp.diagonal(self.corner)))
        return tuple(result)


def _place(result: list[Array], groups: Groups, border: Array) -> None:
    for each, own in zip(groups.border, groups.split(border, groups.border), strict=True):
        result[each] = own


def factor(groups: Groups, information: Information, roots: Roots, extra: Any = None) -> Factor:
    """`extra` adds to each grouping's information an array of (columns, columns, levels)."""

    def sandwich(root: Array, blocks: Array) -> Array:
        return product(root.T, product(root.T, blocks).swapaxes(0, 1))

    def through_border(array: Array) -> Array:
        """R' times the first axis, which runs over the border."""

        def one(vector: Array) -> Array:
            pieces = zip(groups.border, groups.split(vector, groups.border), strict=True)
            return flatten(tuple(product(roots[each].T, own) for each, own in pieces))

        return jax.vmap(one, 1, 1)(array)

    root = block_diag(*(roots[each] for each in groups.chain))
    block, extra = sandwich(root, information.chain), extra and jax.tree.map(sandwich, roots, extra)
    cross: Any = None
    corner: Any = None
    if information.cross is not None and information.border is not None:
        cross = jax.vmap(through_border)(product(root.T, information.cross))
        corner = through_border(through_border(information.border).T)
        if extra:
            spread = (extra[f][:, :, :, None] * jnp.eye(groups.shapes[f][1]) for f in groups.border)
            corner += block_diag(
                *(b.swapaxes(1, 2).reshape(len(b) * b.shape[2], -1) for b in spread)
            )
    chain = []
    for link, each in enumerate(groups.chain):
        if link:
            parent, levels = groups.parent[link - 1], groups.shapes[each][1]
            block, cross = jax.tree.map(
                lambda a, p=parent, n=levels: sum_by(a, p, n), (block, cross)
            )
        if extra:
            block = block.at[: len(extra[each]), : len(extra[each])].add(extra[each])
        columns = []
        for _ in groups.parts[each]:
            diagonal = jnp.sqrt(1 + block[0, 0])
            below, side = block[1:, 0] / diagonal, None
            block = block[1:, 1:] - below[:, None] * below
            if groups.border:
                side = cross[0] / diagonal
                cross, corner = cross[1:] - below[:, None] * side, corner - side @ side.T
            columns.append(_Column(diagonal, below, side))
        chain.append(tuple(columns))
    if groups.border:
        corner = inverse_factor(corner + jnp.eye(len(corner)))
    return Factor(tuple(chain), corner)

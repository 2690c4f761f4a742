"""The sparse factor of the effects' precision, against dense algebra."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.model.elimination import factor
from simplax.model.groups import flatten

STRUCTURES = {
    "nested": (["y ~ (x|a) + (1|a:b)"], 2),
    "three levels": (["y ~ (1|a) + (1|a:b:c) + (x|a:b)"], 3),
    "crossed": (["y ~ (x|b) + (1|a:c) + (1|a)", "phi ~ (1|d) + (1|a)"], 2),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_solves_and_the_determinant(name, float64):
    rng, (formulas, links) = np.random.default_rng(0), STRUCTURES[name]
    frame = pd.DataFrame(rng.integers(0, [4, 3, 2, 3], (64, 4)), columns=list("abcd"))
    frame = frame.assign(x=rng.normal(size=64), y=rng.random(64))
    datasets = Datasets.code(Specification(formulas, "beta"), frame, np.array([64]))
    groups = jax.tree.map(lambda leaf: leaf[0], datasets.batch(np.array([0]))[1])
    assert len(groups.chain) == links
    half = rng.normal(size=(2, 2, 64))
    weights = {(j, k): (half[j] * half[k]).sum(axis=0) for j in (0, 1) for k in (0, 1)}
    roots = tuple(np.tril(rng.normal(size=(q, q))) for q, _ in groups.shapes)
    extra = tuple(np.eye(q)[..., None] * rng.random(n) for q, n in groups.shapes)

    pieces = [
        (part, column[:, None] * np.eye(real.size)[level])
        for parts, columns, level, real in zip(
            groups.parts, groups.columns, groups.level, groups.real, strict=True
        )
        for part, column in zip(parts, columns, strict=True)
    ]
    information = np.block([[(z.T * weights[j, k]) @ w for k, w in pieces] for j, z in pieces])
    information += np.diag(np.concatenate([np.einsum("jjg->jg", e).ravel() for e in extra]))
    root = block_diag(
        *(np.kron(r, np.eye(n)) for r, (_, n) in zip(roots, groups.shapes, strict=True))
    )
    precision = np.eye(len(root)) + root.T @ information @ root
    right = rng.normal(size=len(root))

    @jax.jit
    def sparse(groups, right):
        lower, right = (
            factor(groups, groups.information(weights), roots, extra),
            groups.split(right),
        )
        found = lower.solve(groups, right), lower.backward(groups, right)
        return *map(flatten, found), flatten(lower.log_diagonal(groups)).sum()

    solution, draw, log_root = map(np.asarray, sparse(groups, right))
    assert_allclose(solution, np.linalg.solve(precision, right), atol=1e-11)
    assert draw @ precision @ draw == pytest.approx(right @ right, rel=1e-11)
    assert 2 * log_root == pytest.approx(np.linalg.slogdet(precision)[1], rel=1e-11)

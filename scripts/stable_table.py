"""Make the stable density's table from Zolotarev's integral: `python scripts/stable_table.py`.

Each patch is interpolated on a full grid, and keeps the terms that matter most. It is then checked
at other points, and wherever it falls short, a floor sends such values back to the integral.
"""

import itertools
from pathlib import Path

import jax
import numpy as np
from numpy.polynomial import chebyshev, polynomial

from simplax import runtime
from simplax.stable import grid, integral, table

TERMS = 64
TOLERANCE = 2e-7
# Terms are ranked by their relative effect on values down to this size.
SMALLEST_SERVED = 1e-4
DEGREES = np.arange(grid.DEGREE + 1)


@jax.jit
def _levelled(place, alpha, beta):
    x = grid.point_at(place, alpha, beta)
    blocks = [each.reshape(-1, 16) for each in (x, alpha, beta)]
    logs = jax.lax.map(lambda row: integral.log_density(0, *row)[0], blocks)
    return jax.numpy.exp(logs.ravel() + (alpha + 1) * grid.locate(x, alpha, beta).log_cosh)


def exact(alphas, betas, depths, offsets):
    """The tabulated function as (laws, segments, offsets), at pairs of depths in a patch."""
    place = (np.arange(grid.SEGMENTS)[:, None] + 0.5 + offsets).ravel()
    laws = zip(
        *(high - d * (high - low) for (low, high), d in zip((alphas, betas), depths, strict=True)),
        strict=True,
    )
    values = [_levelled(place, np.full_like(place, a), np.full_like(place, b)) for a, b in laws]
    return np.reshape(values, (-1, grid.SEGMENTS, offsets.size))


def basis(depths):
    return np.asarray(grid.basis(depths[:, None], DEGREES))


def pairs(depths):
    return np.array(list(itertools.product(depths, depths))).T


def interpolate(alphas, betas):
    """Every term, as (degree in alpha and in beta, segments, powers)."""
    depths = np.r_[0, (1 + chebyshev.chebpts1(grid.DEGREE)) / 2]
    offsets = chebyshev.chebpts1(grid.POWERS) / 2
    values = exact(alphas, betas, pairs(depths), offsets)
    values = values.reshape(depths.size, depths.size, *values.shape[1:])
    # Taking out the edge first keeps rounding errors out of its own terms.
    inverse = np.linalg.inv(basis(depths)[1:, 1:])
    for _ in range(2):
        values = np.concatenate([values[:1], np.tensordot(inverse, values[1:] - values[:1], 1)])
        values = values.swapaxes(0, 1)
    powers = np.linalg.inv(polynomial.polyvander(offsets, grid.POWERS - 1))
    return values.reshape(-1, *values.shape[2:]) @ powers.T


def make_patch(alphas, betas):
    """A patch's entries in the table, and the largest relative error seen above its floors."""
    terms = interpolate(alphas, betas)
    leading = terms.astype(np.float32)
    candidates = np.concatenate([leading, (terms - leading).astype(np.float32)])
    degrees = np.tile(pairs(DEGREES), 2)

    # An interpolant errs most between its nodes and at its ends.
    depths = pairs(np.r_[0, 1e-9, 1e-6, 1e-4, 1e-3, (1 + chebyshev.chebpts2(12)[1:]) / 2])
    offsets = chebyshev.chebpts2(grid.POWERS + 1) / 2
    truth = exact(alphas, betas, depths, offsets)
    weights = basis(depths[0])[:, degrees[0]] * basis(depths[1])[:, degrees[1]]
    shapes = candidates @ polynomial.polyvander(offsets, grid.POWERS - 1).T
    size = np.maximum(truth, SMALLEST_SERVED)
    effects = [
        np.abs(weight[:, None, None] * shape / size).max()
        for weight, shape in zip(weights.T, shapes, strict=True)
    ]
    kept = np.argsort(effects)[::-1][:TERMS]

    values = np.tensordot(weights[:, kept], shapes[kept], 1)
    errors = np.abs(values - truth)
    missed = np.where(errors > TOLERANCE * truth, errors, 0).max(axis=(0, 2))
    floors = np.maximum(missed / TOLERANCE, 1e-28)
    served = values > floors[:, None]
    entries = candidates[kept], degrees[:, kept].astype(np.int8), floors.astype(np.float32)
    return table.Table(*entries), (errors[served] / truth[served]).max()


def main():
    patches = []
    for cell in itertools.product(itertools.pairwise(grid.ALPHAS), itertools.pairwise(grid.BETAS)):
        patch, error = make_patch(*cell)
        patches.append(patch)
        print(f"{cell}: error {error:.1e}, highest floor {patch.floors.max():.1e}", flush=True)
    path = Path(table.__file__).with_name("table.npz")
    np.savez_compressed(path, **table.Table(*map(np.stack, zip(*patches, strict=True)))._asdict())
    print(f"Wrote {path.stat().st_size / 1e6:.2f} MB to {path}")


if __name__ == "__main__":
    with runtime.float64():
        main()

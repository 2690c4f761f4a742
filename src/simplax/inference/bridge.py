"""The marginal likelihood by bridge sampling (Meng and Wong 1996), for a batch of targets.

The proposal mixes the Laplace approximation at every mode with a law that has the moments of the
first half of each chain. The second half then meets fresh draws from that proposal.

Chib and Jeliazkov's (2001) estimate is another bridge between the same two samples. A target with
symmetries, as a mixture has in its labels, is integrated over its canonical positions alone, and
the result multiplied by their number. That is right whether or not the chains ever switch.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import expit

from simplax import runtime
from simplax.diagnostics import summarize
from simplax.inference import proposal as proposals
from simplax.inference.methods import MCMC
from simplax.inference.modes import Curvature, Modes, curvature, find_modes, places_for
from simplax.inference.proposal import Proposal
from simplax.inference.rung import block_length
from simplax.programs import Program
from simplax.target import Target, log_base_density

WANTED_ERROR = 0.01
"""The proposal's draws are doubled, up to `_DOUBLINGS` times, until the error is below this."""
_DOUBLINGS = 4


class Evidence(NamedTuple):
    """The log marginal likelihood, and its Monte Carlo standard error."""

    log: Any
    mcse: Any


@Program
def _positions(targets: Target, values: Array) -> Array:
    def one(target: Target, own: Array) -> Array:
        return jax.vmap(lambda at: target.canonical(target.position_of(at)), 1, 1)(own)

    return jax.vmap(one)(targets, values)


@Program
def _draw(proposal: Proposal, streams: Array, count: int) -> Array:
    return jax.vmap(lambda own, stream: proposals.draw(own, runtime.as_key(stream), count))(
        proposal, streams
    )


@Program
def _log_ratios(targets: Target, active: Array, proposal: Proposal, positions: Array) -> Array:
    """The log of the unnormalised posterior over the proposal."""

    def one(target: Target, own: Proposal, at: Array) -> Array:
        base = jax.vmap(lambda position: log_base_density(target, position), 1)(at)
        ratio = target.total_log_likelihood(at) + base - proposals.log_density(own, at)
        if target.symmetries > 1:
            moved = jnp.abs(jax.vmap(target.canonical, 1, 1)(at) - at).max(axis=0) > 1e-9
            ratio = jnp.where(moved, -jnp.inf, ratio + math.log(target.symmetries))
        return jnp.where(jnp.isfinite(ratio), ratio, -jnp.inf)

    return runtime.each(one, active, targets, proposal, positions)


def bridge(
    targets: Target,
    draws: Sequence[Float[np.ndarray, "parameters chains draws"]] | np.ndarray,
    method: MCMC,
    streams: runtime.Streams,
    estimator: str = "bridge",
) -> Evidence:
    """The evidence of each target, from the draws that `sample` made by `method`."""
    length = block_length(method.chains)
    blocks = math.ceil(0.75 * max(method.ess, 1000) / (method.chains * length))

    def half(own: np.ndarray, which: int) -> np.ndarray:
        """Evenly spaced draws from one half of each chain, as (blocks, parameters, draws)."""
        size = own.shape[-1] // 2
        kept = own[..., which * size + np.arange(blocks * length) * size // (blocks * length)]
        return np.moveaxis(kept.reshape(len(own), blocks, -1), 1, 0)

    def run(chunk: runtime.Chunk) -> Evidence:
        own = chunk.load(targets)
        numbers = chunk.select(np.arange(len(draws)))
        early, late = (
            [
                _positions(own, block)
                for block in np.stack([half(draws[number], which) for number in numbers], axis=1)
            ]
            for which in (0, 1)
        )
        proposal = _proposal(find_modes(own, chunk.active), np.concatenate(early, axis=-1))
        solve = partial(ESTIMATORS[estimator], chains=method.chains)
        found = _estimate(own, chunk.active, proposal, late, chunk.select(streams), solve)
        return chunk.trim(found)

    return runtime.join(runtime.parallel(run, runtime.chunks(targets)))


def _proposal(modes: Modes, positions: Float[np.ndarray, "replicates dimension draws"]) -> Proposal:
    modes = modes.first(places_for(modes.found.max()))
    # Measured from the Laplace approximation, the moments are free of units.
    whitener, centre = modes.curvature.whitener[:, 0], modes.position[:, 0, :, None]
    standard = whitener @ np.where(np.isfinite(positions), positions - centre, 0)
    mean = standard.mean(axis=-1, keepdims=True)
    dimension, count = positions.shape[1:]
    scatter = (standard - mean) @ (standard - mean).mT + np.eye(dimension)
    precision = whitener.mT @ np.linalg.solve(scatter / (count + 1), whitener)
    fields: Any = (centre + modes.curvature.factor[:, 0] @ mean)[..., 0], curvature(precision)
    position, shape = jax.tree.map(
        lambda old, new: np.concatenate([old, new[:, None]], axis=1),
        (modes.position, modes.curvature),
        fields,
    )
    mass = np.column_stack([modes.mass / 2, np.full(len(position), 0.5)])
    proposal = proposals.around(Modes(position, position, Curvature(*shape), mass))
    # Unlike importance sampling, a bridge needs no heavy tails.
    light: Any = np.tile(proposals.SHARES[0], (len(position), 1))
    return proposal._replace(shares=light)


def _estimate(
    targets: Target,
    active: np.ndarray,
    proposal: Proposal,
    blocks: list[np.ndarray],
    streams: runtime.Streams,
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Evidence:
    posterior = np.hstack([_log_ratios(targets, active, proposal, block) for block in blocks])
    result = np.full((2, len(active)), np.nan)
    fresh: list[np.ndarray] = []
    for doubling in range(_DOUBLINGS + 1):
        for number in range(len(fresh), len(blocks) << doubling):
            own = runtime.streams(streams, "bridge", number)
            drawn = _draw(proposal, own, count=blocks[0].shape[-1])
            fresh.append(_log_ratios(targets, active, proposal, drawn))
        result[:, active] = solve(posterior[active], np.hstack(fresh)[active])
        active = active & (result[1] > WANTED_ERROR)
        if not active.any():
            break
    return Evidence(*result)


@np.errstate(all="ignore")
def _optimal(posterior: np.ndarray, proposed: np.ndarray, chains: int) -> np.ndarray:
    """The optimal bridge's fixed point, and its error."""
    # A posterior draw is counted as half an independent one. Any count gives a valid bridge.
    balance = math.log(posterior.shape[1] / 2 / proposed.shape[1])
    log = np.median(posterior, axis=1)
    for _ in range(200):
        toward = expit(proposed + (balance - log)[:, None])
        back = expit((log - balance)[:, None] - posterior)
        change = np.log(toward.mean(axis=1) / back.mean(axis=1)) - balance
        log += change
        if not (np.abs(change) > 1e-8).any():
            break
    return np.array([log, _error(toward, back, chains)])


@np.errstate(all="ignore")
def _chib(posterior: np.ndarray, proposed: np.ndarray, chains: int) -> np.ndarray:
    """The posterior's ordinate at one draw, from an independence sampler's rates to and from it."""
    point = np.sort(posterior, axis=1)[:, posterior.shape[1] // 2, None]
    toward, back = (np.exp(np.minimum(gain, 0)) for gain in (proposed - point, point - posterior))
    log = point[:, 0] + np.log(toward.mean(axis=1) / back.mean(axis=1))
    return np.array([log, _error(toward, back, chains)])


def _error(toward: np.ndarray, back: np.ndarray, chains: int) -> np.ndarray:
    """Of the log of the ratio of two means (Fruehwirth-Schnatter 2004)."""
    chain = summarize(back.reshape(len(back), chains, -1))
    independent = toward.var(axis=1) / toward.mean(axis=1) ** 2 / toward.shape[1]
    return np.sqrt(independent + (chain.mcse / chain.estimate) ** 2)


ESTIMATORS = {"bridge": _optimal, "chib": _chib}

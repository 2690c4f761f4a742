"""The only checks of mixtures that reach behind the public interface."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import simplax as sx
from simplax import runtime
from simplax.diagnostics import summarize
from simplax.formula import frames
from simplax.formula.datasets import Datasets
from simplax.inference.dice import Dice
from simplax.inference.rung import Job
from simplax.mixture import sampling
from simplax.mixture.layout import ABSENT
from simplax.mixture.leaps import Leaper
from simplax.mixture.splits import MomentSplit, SimplexSplit
from simplax.outcomes import Outcomes

MOVES = ("published", "regroup", "renew")
"""The split and merge that ends a sweep; the same with allocations summed out; birth and death."""


def _targets(model, data):
    frame = frames.select(data, model.columns)
    datasets = Datasets.code(model._specification, frame, np.array([len(frame)]))
    outcomes = Outcomes(datasets, sx.MCMC(), np.zeros(1, np.uint64))
    return next(outcomes.targets(np.zeros(1, int)))[1]


def _without_rows(targets):
    return eqx.tree_at(lambda own: own.component.data.length, targets, replace_fn=np.zeros_like)


def prior_of_k(model, data, sampler, blocks):
    """P(k) and its Monte Carlo error by the whole sampler, with the likelihood off."""
    targets, method = _targets(model, data), sx.MCMC(sampler=sampler)
    (rung,), (chunk,) = sampling.ladder(targets, method).rungs, runtime.chunks(targets)
    streams = runtime.streams(chunk.select(np.zeros(1)), 1)
    # Chains need the rows to start from. They lose them after the warm-up, and warm up again.
    job = Job(chunk.load(targets), chunk.active, None, streams, method.chains)
    chains = rung.warm_up(job)
    chains._job = job._replace(targets=chunk.load(_without_rows(targets)))
    draws = np.concatenate([chains.advance(chunk.active)[0] for _ in range(blocks)][4:], axis=-1)
    found = summarize(draws[1 : 1 + targets.layout.size])
    return found.estimate, found.mcse


@runtime.float64()
def moved(model, data, move, location, spread, weights, steps):
    """Mixtures as (count, components) after so many moves of one kind, with the likelihood off."""
    target = runtime.take(_without_rows(_targets(model, data)), 0)
    # No row counts, so one is as good as all.
    rows = target.data.working.shape
    target = jax.tree.map(lambda leaf: leaf[..., :1] if leaf.shape[-1:] == rows else leaf, target)

    @jax.jit
    def run(target, tables):
        leaper = Leaper(target, (move,) if move != "published" else ())
        members = jnp.zeros((tables.shape[1], 1), bool)
        plan = jnp.zeros(leaper.length, int)

        def one(table, uniforms):
            if move == "published":
                return leaper.split_or_merge(table, members, Dice(uniforms))
            return leaper.run(table, plan, Dice(uniforms))

        def step(tables, key):
            uniforms = jax.random.uniform(key, (len(tables), leaper.uniforms))
            return jax.vmap(one)(tables, uniforms), None

        keys = jax.random.split(jax.random.key(0), steps // max(leaper.length, 1))
        return lax.scan(step, tables, keys)[0]

    logs = np.log(weights, out=np.full_like(weights, ABSENT), where=weights > 0)
    tables = np.asarray(run(target, np.stack([location, spread, logs], axis=-1)))
    return tables[..., 0], tables[..., 1], np.exp(tables[..., 2])


def splitter(name):
    """The thesis's map, or a family's general one, for components that share nothing."""
    if name == "thesis":
        return SimplexSplit(sx.families.Simplex(), (0, 1))
    return MomentSplit(sx.families.as_family(name), (0, 1))


@runtime.float64()
def expansions(model, data, rng):
    """Near the first start, the log-likelihood, gradient and Hessian: written out, and by JAX."""
    target = runtime.take(_targets(model, data), 0)
    position = target.guesses.coefficients[0]
    position = position + rng.normal(0, 0.2, position.shape)

    @jax.jit
    def both(target, at):
        def total(own):
            return target.log_likelihood(own).sum()

        automatic = total(at), jax.grad(total)(at), jax.hessian(total)(at)
        return tuple(target.expand_log_likelihood(at)), automatic

    return jax.tree.map(np.asarray, both(target, position))

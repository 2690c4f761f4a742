"""Gibbs chains for a chunk of mixtures, as a rung of the ladder.

A step is an allocation sweep and whichever further moves the model allows. Warm-up tunes the random
walks, and finds how many steps to take for each draw that is kept.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import runtime, variates
from simplax.inference import proposal as proposals
from simplax.inference.dice import Dice
from simplax.inference.modes import Modes
from simplax.inference.proposal import Proposal
from simplax.inference.rung import Job, block_length
from simplax.inference.thinning import Series, ThinnedChains
from simplax.mixture import jumps
from simplax.mixture.collapse import COLLAPSE
from simplax.mixture.effects import Latent, Shifter
from simplax.mixture.layout import MixtureLayout, Table
from simplax.mixture.leaps import LEAPS, Leaper
from simplax.mixture.starts import side_by_side
from simplax.mixture.sweep import Sweeper, updates
from simplax.mixture.target import Mixing
from simplax.model.grid import Gridded
from simplax.model.groups import flatten, times
from simplax.programs import Program
from simplax.target import Target, log_density

_MOST_THINNING, _MOST_WITH_LEAPS = 128, 24
_ACCEPTANCE = 0.35
_HEATS = 3


class Walkers(NamedTuple):
    table: Float[Array, "chains components columns"]
    latent: Latent | None
    log_steps: Float[Array, " updates"]


class Record(NamedTuple):
    """What is kept of each draw. In a `Block`, the last axes are the chains and the steps."""

    values: Array
    latent: Array
    position: Array
    height: Array


class Block(NamedTuple):
    walkers: Walkers
    record: Record
    collapsed: Array


def _can_leap(layout: MixtureLayout) -> bool:
    return layout.plain and layout.size > 1 and len(set(layout.classes)) == 1


def _hop(target: Mixing, proposal: Proposal, table: Table, offer: Array, luck: Array) -> Table:
    """An independence move among the modes, all of which are canonical."""
    points = jax.vmap(target.canonical)(jnp.stack([target.position(table), offer]))
    weights = jax.vmap(partial(log_density, target))(points)
    weights -= proposals.log_density(proposal, points.T)
    moves = Dice(luck).passes(weights[1] - weights[0]) & (jnp.abs(points[1] - offer).max() < 1e-9)
    return target.table(jnp.where(moves, offer, points[0]))


def _record_jump(target: Mixing, leaper: Leaper, table: Table) -> Record:
    """k, whether it is each of its values, the shared parameters and the log-likelihood."""
    layout, live = target.layout, jumps.living(table)
    count, height = live.sum(), leaper.log_likelihood(table)
    order = jnp.argsort(jnp.where(live, table[:, layout.shared.argmin()], jnp.inf))
    values = target.values(table)[order]
    # A component that is not there repeats the first, so that its density is never undefined.
    values = jnp.where(live[order, None], values, values[0].at[-1].set(0))
    counts = np.array(layout.family.components)
    summary = jnp.hstack([count, count == counts, values[0, layout.shared], height])
    return Record(summary, layout.flat(values), height[None], height)


def _run(
    target: Any,
    walkers: Walkers,
    proposal: Proposal | None,
    thin: Array,
    stream: Array,
    adapt: Array,
    leaps: tuple[str, ...],
) -> Block:
    mixing: Mixing = target.regression
    layout, chains = mixing.layout, len(walkers.table)
    sweep = Sweeper(mixing)
    shifter = Shifter(target.mixed) if isinstance(target, Gridded) else None
    leaper: Any = Leaper(mixing, leaps) if _can_leap(layout) else None

    stages = [each for each in (shifter, sweep, leaper) if each]
    key, count = runtime.as_key(stream, stepwise=True), sum(each.uniforms for each in stages)

    def step_one(table: Table, latent: Any, uniforms: Array, log_steps: Array, plan: Any) -> Any:
        dice = Dice(uniforms)
        shifts: Any = [0.0] * len(layout.stated.parts)
        if shifter:
            table, latent = shifter(table, latent, dice)
            shifts = shifter.shifts(latent)
        table, members, accepted, collapsed = sweep(table, shifts, log_steps, dice)
        if layout.family.unknown:
            table = leaper.split_or_merge(table, members, dice)
        if plan is not None:
            table = leaper.run(table, plan, dice)
        return table, latent, accepted, collapsed

    def step(number: Array, state: tuple[Walkers, Array]) -> Any:
        table, latent, log_steps = state[0]
        planned = leaper.length if leaper else 0
        own = lax.optimization_barrier(jax.random.fold_in(key, number))
        drawn = variates.open_uniform(own, (planned + chains * count,), float)
        plan, uniforms = jnp.split(lax.optimization_barrier(drawn), [planned])
        table, latent, accepted, collapsed = jax.vmap(step_one, (0, 0, 0, None, None))(
            table,
            latent,
            uniforms.reshape(chains, count),
            log_steps,
            leaper.schedule(Dice(plan)) if planned else None,
        )
        log_steps += adapt * (accepted.mean(axis=0) - _ACCEPTANCE) / jnp.sqrt(thin) / 4
        return Walkers(table, latent, jnp.clip(log_steps, -12, 3)), state[1] | collapsed.any()

    def record(table: Table, latent: Any) -> Record:
        if layout.family.unknown:
            return _record_jump(mixing, leaper, table)
        position = mixing.position(table)
        if not shifter:
            return Record(mixing.constrain(position)[0], position[:0], position, jnp.zeros(()))
        mixed = shifter.mixed
        position = jnp.concatenate([mixing.canonical(position), latent.covariances])
        effects = flatten(mixed.raw(times(mixed.roots(position), latent.u))).astype(jnp.float32)
        return Record(
            mixed.constrain(position)[0], effects, position, shifter.height(table, latent)
        )

    def draw(state: tuple[Walkers, Array], inputs: tuple[Array, Any]) -> Any:
        number, hops = inputs
        walkers, collapsed = lax.fori_loop(number * thin, (number + 1) * thin, step, state)
        if proposal is not None:
            hopped = jax.vmap(partial(_hop, mixing, proposal))(walkers.table, *hops)
            walkers = walkers._replace(table=hopped)
        return (walkers, collapsed), jax.vmap(record)(walkers.table, walkers.latent)

    length, hops = block_length(chains), None
    if proposal is not None:
        keys = jax.random.split(runtime.as_key(stream))
        offers = proposals.draw(proposal, keys[0], length * chains).T.reshape(length, chains, -1)
        hops = offers, variates.open_uniform(keys[1], (length, chains, 1), float)
    first = walkers, jnp.array(False)
    (walkers, collapsed), history = lax.scan(draw, first, (jnp.arange(length), hops))
    return Block(walkers, jax.tree.map(jnp.transpose, history), collapsed)


@partial(Program, fenced=True)
def _advance(targets: Target, active: Array, own: tuple, adapt: Array, leaps: tuple) -> Block:
    return runtime.each(partial(_run, adapt=adapt, leaps=leaps), active, targets, *own)


@Program
def _begin(targets: Target, active: Array, seeds: Array) -> Walkers:
    """Each chain's seed is a position, the number of a start, or a number of components."""

    def one(target: Any, own: Array) -> Walkers:
        mixing, latent = target.regression, None
        if mixing.layout.family.unknown:
            table = jax.vmap(partial(side_by_side, mixing))(own)
        elif isinstance(target, Gridded):
            first = jnp.concatenate([each.guess() for each in target.mixed.covariances])
            latent = jax.vmap(lambda _: Latent(first, target.mixed.groups.zeros()))(own)
            table = jax.vmap(lambda k: mixing.table(mixing.start(k % mixing.start_count())))(own)
        else:
            table = jax.vmap(mixing.table)(own)
        return Walkers(table, latent, jnp.zeros(len(updates(mixing.layout))))

    return runtime.each(one, active, targets, seeds)


class GibbsChains(ThinnedChains):
    def __init__(self, job: Job, leaps: tuple[str, ...]) -> None:
        targets: Any = job.targets
        layout, active = targets.layout, job.active
        super().__init__(job, _MOST_WITH_LEAPS if leaps and _can_leap(layout) else _MOST_THINNING)
        self._leaps, self._collapsed = leaps, np.zeros(len(active), bool)
        self._proposal: Any = None
        self._jumps = layout.family.unknown
        if self._jumps:
            counts = np.linspace(layout.size, layout.family.components[0], job.chains).round()
            self._walkers = _begin(targets, active, np.tile(counts.astype(int), (len(active), 1)))
        elif isinstance(targets, Gridded):
            self._walkers = self._heats()
        else:
            self._proposal = proposals.around(job.modes)
            self._walkers = _begin(targets, active, job.modes.homes(job.chains).position)
        self._warm_up()

    def _heats(self) -> Walkers:
        """Run a chain from each start, and go on with those that stay near the best."""
        targets, active, _, _, chains = self._job
        heats, self.thin = [], 8 * self.thin
        for heat in range(_HEATS):
            seeds = np.tile(heat * chains + np.arange(chains), (len(active), 1))
            self._walkers = _begin(targets, active, seeds)
            self._step(active, adapt=True)
            late = self._latest.height[..., block_length(chains) // 2 :]
            heats.append((self._walkers[:2], np.nan_to_num(late, nan=-1e150, neginf=-1e150)))
        states, late = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *heats)
        rows, order = np.arange(len(active))[:, None], np.argsort(-late.mean(axis=-1), axis=1)
        mean, sd = late.mean(axis=-1)[rows, order], late.std(axis=-1)[rows, order]
        near = (mean > mean[:, :1] - 3 - sd[:, :1] / 2).sum(axis=1, keepdims=True)
        places = np.linspace(0, near[:, 0] - 1, chains, axis=1).round().astype(int)
        self._collapsed[:] = False
        table, latent = runtime.take(states, (rows, order[rows, places]))
        return Walkers(table, latent, self._walkers.log_steps)

    def _step(self, active: np.ndarray, adapt: bool) -> tuple[Series, Series]:
        own = self._walkers, self._proposal, self.thin, self._streams()
        block = _advance(self._job.targets, active, own, np.bool_(adapt), leaps=self._leaps)
        self._walkers = runtime.choose(active, block.walkers, self._walkers)
        self._collapsed |= active & block.collapsed
        self._latest = record = block.record
        return record.values, record.values[:, [0, -1]] if self._jumps else record.position

    def positions(self) -> np.ndarray:
        return np.moveaxis(self._latest.position, 1, -1)

    def latent(self) -> np.ndarray:
        return self._latest.latent

    def faults(self) -> np.ndarray:
        return np.where(self._collapsed, COLLAPSE, "")


@dataclass(frozen=True)
class Gibbs:
    """With no `leaps`, the sweep alone, and for an unknown k the published split and merge."""

    leaps: tuple[str, ...] = LEAPS
    name: str = "gibbs"
    patience: int = 40

    def suits(self, targets: Target, modes: Modes, reason: np.ndarray) -> np.ndarray | bool:
        return True

    def warm_up(self, job: Job) -> GibbsChains:
        return GibbsChains(job, self.leaps)

"""Climbing from one starting point to a mode."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from simplax import devices
from simplax.target import (
    Expansion,
    Position,
    Scalar,
    Target,
    expand,
    log_base_density,
    log_density,
)

MAX_STEPS, _FAIR_STEPS = 300, 20
LARGE_DIMENSION = 200
"""Above this dimension L-BFGS does most of the climb, as each Hessian is costly."""
_FELT_GAIN = 0.01
_WIDTHS = 0.25 ** np.arange(13)


class Peak(NamedTuple):
    """Where a climb ended."""

    position: Position
    height: Scalar
    precision: Float[Array, "dimension dimension"]
    """Minus the Hessian."""
    converged: Bool[Array, ""]


class _State(NamedTuple):
    position: Position
    expansion: Expansion
    step: Position
    damping: Scalar
    gain: Scalar
    """Twice the rise that the step should bring: its squared length in standard errors."""
    steps: Array


def climb(target: Target, start: Position, posterior: bool, floor: Scalar) -> Peak:
    """Maximise the log posterior, or the log-likelihood.

    A target with corners is climbed again and again, with them rounded less each time. Any other
    climb is given up if it crawls so slowly that it would end below `floor`.
    """
    if not target.kinked:
        return _newton(target, start, posterior, floor=floor)

    def again(position: Position, width: Array) -> tuple[Position, Array]:
        peak = _newton(target.blurred(width), position, posterior, width)
        return peak.position, peak.converged

    position, converged = lax.scan(again, start, jnp.array(_WIDTHS[: 2 if posterior else None]))
    precision = target.information(position)
    if posterior:
        precision -= expand(lambda at: log_base_density(target, at), position).hessian
    # On the last widths, rounding may hide the rise of a step that is already too short to matter.
    return Peak(position, log_density(target, position, posterior), precision, converged[-3:].any())


def _newton(
    target: Target, start: Position, posterior: bool, width: Any = 1.0, floor: Any = -np.inf
) -> Peak:
    """Damped Newton steps, on a function that is nearly quadratic over a rise of `width`.

    The damping is Marquardt's, in proportion to the Hessian's diagonal, so the path does not
    depend on the units of a coordinate. It is zero wherever the quadratic model holds.
    """
    # A sampler needs only a rough mode. An estimate is within 1e-5 standard errors before its
    # last step, which squares that error.
    tolerance = 1e-4 if posterior else 1e-6 if devices.single() else 1e-10

    def converged(state: _State) -> Array:
        return (state.damping == 0) & (state.gain < tolerance)

    def unfinished(state: _State) -> Array:
        alive = (state.steps == 0) | jnp.isfinite(state.expansion.value)
        hope = state.expansion.value + state.gain * (MAX_STEPS - state.steps)
        alive &= (state.steps < _FAIR_STEPS) | (hope >= floor)
        return alive & ~converged(state) & (state.steps < MAX_STEPS) & (state.damping < 1e20)

    def advance(state: _State) -> _State:
        trial = state.position + state.step
        new = target.expand_log_likelihood(trial)
        if posterior:
            prior = expand(lambda at: log_base_density(target, at), trial)
            new = jax.tree.map(jnp.add, new, prior)
        # So near the mode, the rise is lost in the rounding of the value.
        lost = 1e-4 * width
        if devices.single():
            lost = 1e-2 * width + 1e-6 * jnp.abs(state.expansion.value)
        close = (state.damping == 0) & (state.gain < lost)
        finite = jnp.isfinite(new.value + new.gradient.sum() + new.hessian.sum())
        accept = finite & ((new.value >= state.expansion.value) | close)
        position, expansion = jax.tree.map(
            lambda a, b: jnp.where(accept, a, b), (trial, new), (state.position, state.expansion)
        )
        eased = jnp.where(state.damping > 1e-12, state.damping / 10, 0.0)
        # Along a flat top between corners, full steps overshoot, so a little damping must last.
        eased = jnp.where(state.gain < width**2, 0.0, eased)
        damping = jnp.where(accept, eased, jnp.maximum(4 * state.damping, 1e-2))
        step = _damped_step(expansion, damping, target.longest_step)
        return _State(position, expansion, *step, state.steps + 1)

    size = start.size
    usable = jnp.isfinite(start).all()
    if size > LARGE_DIMENSION:
        start = _quasi_newton(target, start, posterior)
    nowhere = Expansion(jnp.array(-jnp.inf, start.dtype), jnp.zeros(size), -jnp.eye(size))
    steps = jnp.where(usable, 0, MAX_STEPS)
    first = _State(start, nowhere, jnp.zeros(size), jnp.zeros(()), jnp.full((), jnp.inf), steps)
    last = lax.while_loop(unfinished, advance, first)
    done = converged(last)
    position = jnp.where(done, last.position + last.step, last.position)
    return Peak(position, last.expansion.value, -last.expansion.hessian, done)


def _damped_step(
    expansion: Expansion, damping: Scalar, longest: np.ndarray | None
) -> tuple[Position, Scalar, Scalar]:
    """The step, damping and gain, with the damping raised until the system is positive definite
    and the step is short enough."""
    diagonal = jnp.abs(jnp.diagonal(expansion.hessian))
    ridge = jnp.diag(jnp.where(diagonal > 0, diagonal, 1.0))

    def solve(state: Any) -> Any:
        amount = state[3]
        factor = lax.linalg.cholesky(amount * ridge - expansion.hessian, symmetrize_input=False)
        step = jax.scipy.linalg.cho_solve((factor, True), expansion.gradient)
        following = jnp.where(amount < 1e-3, jnp.maximum(1000 * amount, 1e-9), 4 * amount)
        return step, amount, step @ expansion.gradient, following

    def unsound(state: Any) -> Array:
        step, amount, gain, _ = state
        # Toward an edge, a step may be long and still change nothing.
        far = longest is not None and (jnp.abs(step) > longest).any() & (gain > _FELT_GAIN)
        return (jnp.isnan(gain) | far) & (amount < 1e20)

    first = expansion.gradient, damping, jnp.full((), jnp.nan), damping
    return lax.while_loop(unsound, solve, first)[:3]


def _quasi_newton(target: Target, start: Position, posterior: bool) -> Position:
    """Get near the mode with Optax's L-BFGS, which needs only gradients."""
    import optax

    def loss(position: Position) -> Scalar:
        return -log_density(target, position, posterior)

    solver, evaluate = optax.lbfgs(), optax.value_and_grad_from_state(loss)

    def step(carry: tuple[Position, Any, Scalar]) -> tuple[Position, Any, Scalar]:
        position, state, _ = carry
        value, gradient = evaluate(position, state=state)
        change, state = solver.update(
            gradient, state, position, value=value, grad=gradient, value_fn=loss
        )
        drop = value - optax.tree.get(state, "value")
        return jnp.where(drop > 0, position + change, position), state, drop

    def falling(carry: tuple[Position, Any, Scalar]) -> Array:
        return (carry[2] > 1e-6) & (optax.tree.get(carry[1], "count") < MAX_STEPS)

    return lax.while_loop(falling, step, (start, solver.init(start), jnp.full((), jnp.inf)))[0]

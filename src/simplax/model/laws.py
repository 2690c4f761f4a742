"""NumPyro distributions as arguments of compiled programs, and as text."""

import inspect
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array
from numpyro.distributions import Distribution

from simplax import runtime
from simplax.programs import Program


class Law(eqx.Module):
    """A distribution whose numbers are traced, so that new values never recompile.

    NumPyro's own pytrees order their leaves by string hash, which changes from one process to
    the next and would miss the compilation cache.
    """

    kind: type[Distribution] = eqx.field(static=True)
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)
    numbers: dict[str, Any]

    @classmethod
    def of(cls, distribution: Distribution) -> "Law":
        kind = type(distribution)
        numbers, settings = distribution.tree_flatten()
        named = dict(zip(kind.gather_pytree_aux_fields(), settings, strict=True))
        # Validation is what makes log_prob -inf outside the support, and jit would drop it.
        named["_validate_args"] = True
        fields = dict(zip(kind.gather_pytree_data_fields(), numbers, strict=True))
        frozen = jax.tree.map(_freeze, fields, is_leaf=lambda node: isinstance(node, Distribution))
        return cls(kind, tuple(sorted(named.items())), frozen)

    def build(self) -> Distribution:
        numbers = jax.tree.map(
            lambda node: node.build() if isinstance(node, Law) else node,
            self.numbers,
            is_leaf=lambda node: isinstance(node, Law),
        )
        settings = dict(self.settings)
        return self.kind.tree_unflatten(
            tuple(settings[name] for name in self.kind.gather_pytree_aux_fields()),
            tuple(numbers[name] for name in self.kind.gather_pytree_data_fields()),
        )


@Program
def draw_each(streams: Array, active: Array, law: Law, length: int) -> Array:
    """`length` values from each active stream."""
    return runtime.each(
        lambda one: law.build().sample(runtime.as_key(one), (length,)), active, streams
    )


def _freeze(leaf: Any) -> Any:
    if isinstance(leaf, Distribution):
        return Law.of(leaf)
    return np.asarray(leaf, bool if np.asarray(leaf).dtype == bool else np.float64)


def describe(value: Any) -> str:
    """A distribution as it would be typed, with the same text for equal distributions."""
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, int | float) or hasattr(value, "ndim"):
        return f"{float(value):.15g}"
    if value is None or isinstance(value, str):
        return repr(value)
    names = [name for name in inspect.signature(type(value)).parameters if name != "validate_args"]
    known = all(hasattr(value, name) for name in names)
    arguments = (
        [getattr(value, name) for name in names] if known else jax.tree.leaves(Law.of(value))
    )
    return f"{type(value).__name__}({', '.join(map(describe, arguments))})"

"""Which devices do the work, in what precision, and how replicates are shared among them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

PRECISIONS = ("float64", "float32")
_AXIS = "replicates"
_ASSUMED_BYTES = 2**33

_precision = contextvars.ContextVar("precision", default=PRECISIONS[0])
_within = contextvars.ContextVar("within", default=False)


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar, value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def precision(name: str) -> contextlib.AbstractContextManager[None]:
    """Run programs in this precision. Their results still reach the host as float64."""
    return _setting(_precision, name)


def single() -> bool:
    return _precision.get() == "float32"


def local() -> list[Any]:
    """The devices for the current precision. A TPU has no float64, and leaves that to its host."""
    found = jax.local_devices()
    on_host = found[0].platform == "tpu" and not single()
    return jax.local_devices(backend="cpu") if on_host else found


def memory() -> int:
    """The bytes that JAX may use on each accelerator."""
    return (local()[0].memory_stats() or {}).get("bytes_limit", _ASSUMED_BYTES)


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Set JAX, in this thread, to the current precision and its devices."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.enable_x64(not single()))
        if single():
            # An accelerator would otherwise multiply matrices with three digits.
            stack.enter_context(jax.default_matmul_precision("highest"))
        if local()[0].platform != jax.default_backend():
            stack.enter_context(jax.default_device(local()[0]))
        yield


def narrowed(leaf: Any) -> Any:
    """An argument in the current precision. Without 64 bits, a random stream is two words."""
    if not single() or leaf.dtype.itemsize < 8:
        return leaf
    if leaf.dtype == np.uint64:
        return np.array(leaf[..., None], order="C").view(np.uint32)
    with np.errstate(over="ignore"):
        return leaf.astype(f"{leaf.dtype.kind}4")


def fetch(results: PyTree) -> PyTree:
    """A program's results as NumPy arrays, in float64 whatever its precision."""

    def one(leaf: Any) -> np.ndarray:
        found = np.asarray(leaf)
        return found.astype(float) if single() and found.dtype == np.float32 else found

    return jax.tree.map(one, results if local()[0].platform == "cpu" else jax.device_get(results))


def constant(array: np.ndarray) -> Array:
    """A long-lived array, for programs of either precision.

    JAX remembers the first precision that it gave an array object, so each use gets a new one.
    """
    return jnp.asarray(array.view())


def shares(count: int) -> int:
    """Among how many devices this many replicates are shared."""
    return 1 if _within.get() or count % len(local()) else len(local())


def _mesh() -> Mesh:
    return Mesh(np.array(local()), (_AXIS,))


def put(batch: PyTree, count: int) -> PyTree:
    """Move a batch of `count` replicates to the devices that will work on it."""
    where = NamedSharding(_mesh(), PartitionSpec(_AXIS)) if shares(count) > 1 else None
    with computing():
        return jax.device_put(jax.tree.map(narrowed, batch), where)


def shared(function: Callable[..., PyTree], count: int, *inputs: PyTree) -> PyTree:
    """Inside a program, have each device apply `function` to its share of `count` replicates."""
    if shares(count) > 1:
        split = PartitionSpec(_AXIS)
        function = jax.shard_map(
            function, mesh=_mesh(), in_specs=split, out_specs=split, check_vma=False
        )
    with _setting(_within, True):
        return function(*inputs)

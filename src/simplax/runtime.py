"""How work is laid out: precision, batches, cores and random streams."""

import contextlib
import functools
import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree, UInt64

Item = TypeVar("Item")
Result = TypeVar("Result")
Streams = UInt64[np.ndarray, " replicates"]
"""One random stream per replicate. Any two different numbers are independent keys."""


class Progress(Protocol):
    def __call__(self, done: float, /) -> object:
        """Hear that this many more replicates, or parts of them, are finished."""


_thread = threading.local()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """Compute in float64 in this thread, leaving the user's own precision as it was."""
    with jax.enable_x64(True):
        yield


def each(
    function: Callable[..., PyTree], active: Bool[Array, " replicates"], *inputs: PyTree
) -> PyTree:
    """Apply `function` to each active replicate, inside a program. Other results mean nothing.

    An accelerator wants all replicates at once. A CPU is faster taking them in turn: the work
    stays in its cache, no replicate waits for another's loop, and inactive ones cost nothing.
    """
    if not on_cpu():
        # Inactive lanes repeat an active one, so that they never prolong a loop.
        source = jnp.where(active, jnp.arange(active.size), jnp.argmax(active))
        return jax.vmap(function)(*take(inputs, source))
    # Both uses of the function share one trace.
    traced = jax.jit(function)
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), inputs)
    shapes = traced.eval_shape(*one)

    def skip(*_: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: lax.full(leaf.shape, 0, leaf.dtype), shapes)

    return lax.map(lambda row: lax.cond(row[0], traced, skip, *row[1]), (active, inputs))


def take(batch: PyTree, index: Any) -> PyTree:
    """Select replicates from every array of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], batch)


def choose(mask: np.ndarray, new: PyTree, old: PyTree) -> PyTree:
    """For each replicate, `new` where `mask` holds and `old` elsewhere."""
    return jax.tree.map(
        lambda a, b: np.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old
    )


def join(parts: Iterable[PyTree]) -> PyTree:
    """Concatenate batches."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def batch_size(batch: PyTree) -> int:
    return len(jax.tree.leaves(batch)[0])


class Chunk:
    """Some replicates of a batch, padded to the one size that programs are compiled for."""

    def __init__(self, index: np.ndarray, capacity: int) -> None:
        self.index = index
        self.active = np.arange(capacity) < len(index)
        self._padded = np.resize(index, capacity)

    def select(self, batch: PyTree) -> PyTree:
        return take(batch, self._padded)

    def load(self, batch: PyTree) -> PyTree:
        """`select`, for arrays that several programs will read: they move to the device once."""
        if on_cpu():
            return self.select(batch)
        with float64():
            return jax.device_put(self.select(batch))

    def trim(self, results: PyTree) -> PyTree:
        return take(results, slice(len(self.index)))


def chunks(batch: PyTree, index: np.ndarray | None = None) -> list[Chunk]:
    """Split the given replicates of a batch, or all, so that every core gets some."""
    index = np.arange(batch_size(batch)) if index is None else index
    if not len(index):
        return []
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(batch)) // batch_size(batch)
    if on_cpu():
        # One capacity for each shape of data: a single fit and a study share their programs.
        capacity = _power_of_two_below(np.clip(2**21 // size, 1, 64))
        pieces = max(-(-len(index) // capacity), min(workers(), len(index)))
    else:
        wanted = 8 ** int(np.ceil(np.log2(len(index)) / 3))
        capacity = min(wanted, _power_of_two_below(np.clip(2**28 // size, 1, 4096)))
        pieces = -(-len(index) // capacity)
    return [Chunk(piece, capacity) for piece in np.array_split(index, pieces)]


def _power_of_two_below(number: int) -> int:
    return 1 << (int(number).bit_length() - 1)


@functools.cache
def _cores() -> int:
    return joblib.cpu_count()


def workers() -> int:
    """The cores that this thread may use: all that the process has, or one inside a task."""
    return 1 if getattr(_thread, "in_task", False) else _cores()


def parallel(function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """Map over all cores, yielding in order. XLA and NumPy release the GIL, so threads do."""

    def task(item: Item) -> Result:
        _thread.in_task = True
        return function(item)

    if workers() == 1 or len(items) < 2:
        yield from map(function, items)
        return
    # One spare thread keeps a core busy while another waits for the GIL.
    pool = ThreadPoolExecutor(workers() + 1, "simplax")
    try:
        yield from pool.map(task, items)
    finally:
        pool.shutdown(cancel_futures=True)


def fingerprint(*parts: Any) -> str:
    """Sixteen hex digits that depend only on the given JSON values."""
    text = json.dumps(parts, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def streams(parents: np.ndarray, *labels: Any) -> Streams:
    """Streams for the purpose that `labels` name, from replicate numbers or from other streams.

    Deriving them on the host keeps programs small. Labels add up, so those of successive
    derivations must differ.
    """
    return parents.astype(np.uint64) + np.uint64(int(fingerprint(*labels), 16))


def as_key(stream: UInt64[Array, ""], stepwise: bool = False) -> PRNGKeyArray:
    """A stream's key. `stepwise` suits a loop that draws a few numbers in each step.

    On a CPU, Threefry is the faster for long arrays, but compiles to dozens of tiny kernels
    that then swamp a loop's own work. Philox compiles to one.
    """
    words = lax.bitcast_convert_type(stream, jnp.uint32)
    return jax.random.wrap_key_data(words, impl="philox4x32" if stepwise else "threefry2x32")

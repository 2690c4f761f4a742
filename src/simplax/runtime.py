"""How work is laid out: batches, cores and random streams."""

import collections
import contextlib
import contextvars
import functools
import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree, UInt64
from threadpoolctl import ThreadpoolController

from simplax import devices

Streams = UInt64[np.ndarray, " replicates"]
"""One random stream per replicate. Any two different numbers are independent keys."""


class Progress(Protocol):
    def __call__(self, done: float, /) -> object:
        """Hear that this many more replicates, or parts of them, are finished."""


_in_task = contextvars.ContextVar("in_task", default=False)
_MOST_LANES, _FEEDERS = 2**15, 8
_DRAWS_AT_ONCE, _DRAW_BYTES = 256, 2**21
"""A sampler may need a copy of the data for each draw of a block, and room to sort all draws."""


def on_cpu() -> bool:
    return devices.local()[0].platform == "cpu"


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """Compute in float64 in this thread, leaving the user's own precision as it was."""
    with jax.enable_x64(True):
        yield


def each(
    function: Callable[..., PyTree], active: Bool[Array, " replicates"], *inputs: PyTree
) -> PyTree:
    """Apply `function` to each active replicate, inside a program. Other results mean nothing.

    Each device takes a share. An accelerator wants all of it at once. A CPU is faster taking
    replicates in turn: the work stays in its cache, no replicate waits for another's loop, and
    inactive ones cost nothing.
    """
    return devices.shared(functools.partial(_each, function), active.size, active, inputs)


def _each(function: Callable[..., PyTree], active: Array, inputs: PyTree) -> PyTree:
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
        return self.select(batch) if on_cpu() else devices.put(self.select(batch), self.active.size)

    def trim(self, results: PyTree) -> PyTree:
        return take(results, slice(len(self.index)))


def chunks(batch: PyTree, index: np.ndarray | None = None) -> list[Chunk]:
    """Split the given replicates of a batch, or all, so that every core gets some."""
    index = np.arange(batch_size(batch)) if index is None else index
    if not len(index):
        return []
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(batch)) // batch_size(batch)
    size += getattr(batch, "workspace", 0)
    shares = len(devices.local())
    if on_cpu():
        # One capacity for each shape of data: a single fit and a study share their programs.
        capacity = shares * power_of_two_below(np.clip(2**21 // size, 1, 64))
        pieces = max(-(-len(index) // capacity), min(workers(), len(index)))
    else:
        shares = shares if len(index) >= shares else 1
        wanted = 8 ** int(np.ceil(np.log2(len(index) / shares) / 3))
        capacity = shares * min(wanted, _lanes(size))
        pieces = -(-len(index) // capacity)
    return [Chunk(piece, capacity) for piece in np.array_split(index, pieces)]


def _lanes(size: int) -> int:
    """How many replicates of `size` bytes fit in a quarter of an accelerator's memory."""
    needed = _DRAWS_AT_ONCE * size + _DRAW_BYTES
    return power_of_two_below(np.clip(devices.memory() // 4 // needed, 1, _MOST_LANES))


def power_of_two_below(number: int) -> int:
    return 1 << (int(number).bit_length() - 1)


@functools.cache
def _cores() -> int:
    return joblib.cpu_count()


def workers() -> int:
    """The cores that this thread may use: all that the process has, or one inside a task.

    A few keep an accelerator busy, and more would only wait for the GIL.
    """
    return 1 if _in_task.get() else _cores() if on_cpu() else min(_cores(), _FEEDERS)


def as_task[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that is to use one core, as others are running beside it."""
    context = contextvars.copy_context()
    context.run(_in_task.set, True)
    return context.run(function, *arguments)


class _SerialBlas:
    """Holds NumPy's BLAS to one thread while any pool is at work, as its idle threads spin.

    The limit is the whole process's, so the last pool to end is the one that lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._pools = threading.RLock(), 0

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._pools:
                self._limits = self._libraries.limit(limits=1, user_api="blas")
            self._pools += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._pools -= 1
            if not self._pools:
                self._limits.restore_original_limits()


_serial_blas = _SerialBlas()


def parallel[Item, Result](
    function: Callable[[Item], Result], items: list[Item]
) -> Iterator[Result]:
    """Map over all cores, yielding in order. XLA and NumPy release the GIL, so threads do."""
    if workers() == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with _serial_blas, contextlib.ExitStack() as stack:
        # One spare thread keeps a core busy while another waits for the GIL.
        pool = ThreadPoolExecutor(workers() + 1, "simplax")
        stack.callback(pool.shutdown, cancel_futures=True)
        futures: collections.deque[Future[Result]] = collections.deque(
            pool.submit(contextvars.copy_context().run, as_task, function, item) for item in items
        )
        while futures:
            yield futures.popleft().result()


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
    words = stream if stream.ndim else lax.bitcast_convert_type(stream, jnp.uint32)
    return jax.random.wrap_key_data(words, impl="philox4x32" if stepwise else "threefry2x32")

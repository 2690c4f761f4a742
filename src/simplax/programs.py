"""Compiling functions for the device: precision, compiler options and the cache on disk."""

import functools
import gc
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from simplax import devices, runtime

_CACHE_BYTES = 2**30
_LONG_AXIS = 2**13
_lock = threading.Lock()
_accelerator = threading.Semaphore(2)
"""One program's arguments arrive while another runs. More at once would only take its memory."""


def _enable_disk_cache() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = os.environ.get("SIMPLAX_CACHE_DIR") or platformdirs.user_cache_dir("simplax")
        compilation_cache.set_cache_dir(folder)
        compilation_cache.reset_cache()
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        # With a size limit, JAX also locks the cache against other threads and processes.
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)


@functools.cache
def _is_known(option: str, value: Any) -> bool:
    """Whether this XLA has an option. It drops some in every release."""
    try:
        jax.jit(lambda: ()).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _cpu_options(code: str, spread: bool, fenced: bool) -> dict[str, Any]:
    wanted: dict[str, Any] = {
        "xla_backend_optimization_level": 1,
        "xla_cpu_parallel_codegen_split_count": 1,
    }
    # Wide vectors nearly halve the time of a kernel, but XLA has got arctan wrong with them.
    if "atan" not in code:
        wanted["xla_cpu_prefer_vector_width"] = 512
    # Splitting loops over cores that are already busy wastes a quarter of their time.
    skipped = ["cpu-parallel-task-assigner"] * (not spread) + ["cse_barrier_expander"] * fenced
    if skipped:
        wanted["xla_disable_hlo_passes"] = ",".join(skipped)
    return {name: value for name, value in wanted.items() if _is_known(name, value)}


class _Loaded:
    """The compiled programs in memory. The least recently used make way, and reload from disk.

    On a CPU each kernel takes up to three memory maps. Linux allows a process 65,530, and XLA
    crashes when they run out.
    """

    def __init__(self, most_kernels: int) -> None:
        self.most_kernels = most_kernels
        self._programs: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._programs:
                return None
            self._programs.move_to_end(key)
            return self._programs[key][0]

    def put(self, key: Hashable, compiled: Any) -> Any:
        kernels = 1 + compiled.as_text().count(" fusion(")
        with self._lock:
            total = kernels + sum(count for _, count in self._programs.values())
            if total > self.most_kernels:
                while self._programs and total > 0.75 * self.most_kernels:
                    total -= self._programs.popitem(last=False)[1][1]
                # Reference cycles hold most programs.
                gc.collect()
            self._programs[key] = compiled, kernels
        return compiled


_loaded = _Loaded(12_000)


class Program:
    """A function that compiles on first use, runs in `devices.precision` and returns NumPy arrays.

    Positional arguments are pytrees of arrays. Keyword arguments are structure: each new value
    compiles again. A `fenced` program keeps its optimization barriers while kernels are fused,
    where XLA on a CPU would drop them first. A `resident` one leaves its results on an accelerator,
    for other programs to read or for `devices.fetch`.
    """

    def __init__(
        self, function: Callable[..., Any], *, fenced: bool = False, resident: bool = False
    ) -> None:
        self._function, self._fenced, self._resident = function, fenced, resident
        self._compiling: dict[Hashable, threading.Lock] = {}

    def __call__(self, *arguments: Any, **structure: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        if devices.single():
            leaves = list(map(devices.narrowed, leaves))
        types = tuple((leaf.shape, leaf.dtype, getattr(leaf, "sharding", None)) for leaf in leaves)
        # One long data set, with no other task beside it, gets all the cores.
        long = any(length >= _LONG_AXIS for shape, *_ in types for length in shape)
        spread = long and not self._fenced and runtime.workers() > 1
        key = self, tree, types, tuple(structure.items()), spread, devices.single()
        with devices.computing():
            if not (compiled := _loaded.get(key)):
                with self._compiling.setdefault(key, threading.Lock()):
                    compiled = _loaded.get(key) or _loaded.put(
                        key, self._compile(leaves, tree, structure, spread)
                    )
            if runtime.on_cpu():
                return devices.fetch(compiled(*leaves))
            with _accelerator:
                results = jax.block_until_ready(compiled(*leaves))
            return results if self._resident else devices.fetch(results)

    def _compile(self, leaves: list, tree: Any, structure: dict[str, Any], spread: bool) -> Any:
        def flat(*arrays: Any) -> Any:
            return self._function(*jax.tree.unflatten(tree, arrays), **structure)

        flat.__name__ = self._function.__name__
        # Tracing holds the GIL, so taking turns lets the first thread start work the sooner.
        with _lock:
            lowered = jax.jit(flat).lower(*leaves)
            _enable_disk_cache()
            options = (
                _cpu_options(lowered.as_text(), spread, self._fenced) if runtime.on_cpu() else {}
            )
        return lowered.compile(options)


def resident_program(function: Callable[..., Any]) -> Program:
    return Program(function, resident=True)

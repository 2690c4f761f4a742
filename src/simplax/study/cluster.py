"""Doing a study's tasks on a Dask cluster. Results come back over its network, not by a disk."""

import contextlib
import functools
import itertools
import pickle
import threading
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from simplax import runtime
from simplax.errors import ModelError
from simplax.report.progress import say
from simplax.study import manifest
from simplax.study.plan import Plan, Task
from simplax.study.running import Keeper, accelerators

_CONNECT_SECONDS = 20
_lock = threading.Lock()
_unpickled = functools.lru_cache(maxsize=4)(pickle.loads)
"""A worker keeps its plans, and with them their compiled programs."""


def _work(
    pickled: bytes, fields: tuple[Any, ...], expected: str
) -> tuple[pa.Table, dict[str, Any]]:
    task = Task(*fields)
    with _lock:
        plan: Plan = _unpickled(pickled)
    if plan[task.condition].description["id"] != expected:
        raise ModelError(
            "A worker reads the study differently from this process. Install the same versions "
            f"everywhere. The worker has {manifest.environment()}."
        )
    return runtime.as_task(plan.work, task), manifest.environment()


@contextlib.contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client, from itself or from its scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            'A cluster needs Dask. In simplax\'s folder, run pip install ".[cluster]".'
        ) from None
    if isinstance(client, Client):
        yield client
        return
    if not isinstance(client, str):
        raise ModelError(f"client is {client!r}. Give a Dask Client, or its scheduler's address.")
    try:
        own = Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {client}: {error}") from None
    with own:
        yield own


class Cluster:
    """Each of a worker's threads takes one task at a time. Dask reruns those of a lost worker."""

    def __init__(self, plan: Plan, client: Any) -> None:
        import cloudpickle

        self._plan, self._client, self._pickled = plan, client, cloudpickle.dumps(plan)
        self._accelerators: int | None = None

    def accelerators(self) -> int:
        if self._accelerators is None:
            if not self._client.nthreads():
                say("The cluster has no workers yet. Waiting for one.")
            self._accelerators = _result(self._client.submit(accelerators, pure=False))
        return self._accelerators

    def run(self, tasks: list[Task], keep: Keeper, progress: runtime.Progress) -> None:
        from distributed import as_completed

        client, waiting, finished = self._client, iter(tasks), as_completed(loop=self._client.loop)
        running: dict[Any, Task] = {}

        def top_up() -> None:
            # Only so many results can then pile up, however long the study is.
            room = max(32, 4 * sum(client.nthreads().values())) - len(running)
            for task in itertools.islice(waiting, max(room, 0)):
                expected = self._plan[task.condition].description["id"]
                future = client.submit(_work, self._pickled, tuple(task), expected, pure=False)
                running[future] = task
                finished.add(future)

        try:
            top_up()
            for future in finished:
                task = running.pop(future)
                keep(task, *_result(future))
                progress(len(task.fits) * len(task.replicates))
                future.release()
                top_up()
        finally:
            for future in running:
                future.release()


def _result(future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise ConnectionError(
            "Several workers in turn died on one task. They may need more memory."
        ) from None
    except CancelledError:
        raise ConnectionError("The connection to the Dask scheduler was lost.") from None

"""Finding the work that a store lacks, and having it done."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from simplax import devices, runtime
from simplax.errors import ModelError
from simplax.model.layout import padded_length
from simplax.report.progress import progress_bar, say
from simplax.study import manifest, stopping
from simplax.study.plan import Plan, Task
from simplax.study.store import Store
from simplax.study.writing import WritableStore


class Shard(NamedTuple):
    """One of `parts` equal runs of every condition's replicates, counted from 1."""

    number: int = 1
    parts: int = 1

    @classmethod
    def of(cls, given: Any) -> "Shard":
        if given is None:
            return cls()
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise ModelError(f'shard is {given!r}. Give i/n with i from 1 to n, such as "2/4".')
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"shard-{self.number}-of-{self.parts}"

    def of_first(self, count: int) -> range:
        return range(count * (self.number - 1) // self.parts, count * self.number // self.parts)


class Keeper(Protocol):
    def __call__(self, task: Task, table: pa.Table, environment: dict[str, Any], /) -> None: ...


class Executor(Protocol):
    def accelerators(self) -> int:
        """How many of them each task may use."""

    def run(self, tasks: list[Task], keep: Keeper, progress: runtime.Progress) -> None:
        """Do the tasks, and hand over each result as soon as it is there."""


def accelerators() -> int:
    return 0 if runtime.on_cpu() else len(devices.local())


class InProcess:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    accelerators: Callable[[], int] = staticmethod(accelerators)

    def run(self, tasks: list[Task], keep: Keeper, progress: runtime.Progress) -> None:
        environment = manifest.environment()
        work = self._plan.work
        list(runtime.parallel(lambda task: keep(task, work(task, progress), environment), tasks))


def _gaps(done: dict[str, np.ndarray], wanted: range, batch: int) -> Iterator[tuple[Any, range]]:
    """Runs of replicates that lack the same fits. None crosses a multiple of `batch`."""
    for block in range(wanted.start // batch * batch, wanted.stop, batch):
        first, stop = max(block, wanted.start), min(block + batch, wanted.stop)
        lacking = ~np.array([own[first:stop] for own in done.values()])
        changes = np.flatnonzero((lacking[:, 1:] != lacking[:, :-1]).any(axis=0)) + 1
        edges = [0, *changes.tolist(), stop - first]
        for low, high in itertools.pairwise(edges):
            if low < high and (fits := tuple(np.array(list(done), object)[lacking[:, low]])):
                yield fits, range(first + low, first + high)


def _missing(plan: Plan, store: Store, executor: Executor, shard: Shard, most: int) -> list[Task]:
    study, lacking = store.manifest["study"], []
    for row, condition in enumerate(study["conditions"]):
        done = store.done(condition, study["replicates"])
        wanted = shard.of_first(min(most, stopping.wanted(store, condition)))
        if not all(own[wanted.start : wanted.stop].all() for own in done.values()):
            batch = plan[row].batch(executor.accelerators())
            lacking += [Task(row, *gap) for gap in _gaps(done, wanted, batch)]
    # One task of each size goes first, so that the sizes compile side by side. Then the largest
    # go, so that the cores finish together.
    sizes = [padded_length(plan[row].truth.n) for row in range(len(plan))]
    leaders = {sizes[task.condition]: task for task in reversed(lacking)}
    return sorted(
        lacking, key=lambda t: (t is not leaders[sizes[t.condition]], -sizes[t.condition])
    )


def fill(
    plan: Plan, store: WritableStore, executor: Executor, shard: Shard, most: int, show: bool
) -> None:
    """Run until the store holds this shard. With a stopping rule, that takes several rounds."""
    study = store.manifest["study"]

    def keep(task: Task, table: pa.Table, environment: dict[str, Any]) -> None:
        store.record(environment)
        store.write(study["conditions"][task.condition]["id"], task.fits, task.replicates, table)

    while True:
        store.list_files()
        tasks = _missing(plan, store, executor, shard, most)
        for path in store.set_aside_damaged():
            say(f"{path} was damaged. It is now in damaged/, and its replicates are run again.")
        if not tasks:
            return
        total = sum(len(task.fits) * len(task.replicates) for task in tasks)
        with progress_bar(total, show) as progress:
            executor.run(tasks, keep, progress)
        if "until" not in study:
            return

"""A study's folder: a manifest, and the replicates in Parquet files that are written whole."""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simplax import runtime
from simplax.errors import DataError, ModelError
from simplax.report.files import write_whole
from simplax.study.manifest import Changed, extended

FORMAT_VERSION = 2
OUTPUTS = ("summary.csv", "selection.csv", "components.csv", "summary.png")
"""What a run makes of the replicates, once they are all there."""
_MANIFEST = "manifest.json"
_LABELS = ["condition", "fit", "parameter", "status", "reason", "sampler"]
_ABANDONED_SECONDS = 3600

Rows = dict[str, np.ndarray]
"""Columns of one fit's replicates, in rising order, each as (parameters, replicates)."""


class Store:
    """An existing study folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: dict[Path, None] = {}
        """The files that have turned out not to be readable."""
        self.manifest = self._read_manifest()
        self.list_files()

    def _read_manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads((self.folder / _MANIFEST).read_bytes())
            found = manifest["format_version"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            raise DataError(
                f"{self.folder} holds no study: it has no readable {_MANIFEST}."
            ) from None
        if found not in range(1, FORMAT_VERSION + 1):
            raise DataError(
                f"{self.folder} is in format {found!r}, and this simplax reads up to "
                f"{FORMAT_VERSION}. Upgrade simplax."
            )
        if found == 1:
            manifest |= {"environments": [manifest.pop("environment")], "arguments": None}
        return manifest

    def list_files(self) -> None:
        self._files = defaultdict(list)
        for path in sorted((self.folder / "replicates").glob("[!.]*.parquet")):
            self._files[path.name.partition("-")[0]].append(path)

    @classmethod
    @contextlib.contextmanager
    def for_run(
        cls, folder: Path, study: dict[str, Any], arguments: Any, share: str
    ) -> Iterator["Store"]:
        """Start a study in an empty folder, or extend the one there, and lock one share of it.

        The lock keeps a second run from repeating this one's work. A dead process holds none.
        """
        folder.mkdir(parents=True, exist_ok=True)
        foreign = any(not path.name.startswith(".") for path in folder.iterdir())
        if foreign and not (folder / _MANIFEST).exists():
            raise ModelError(f"{folder} holds other files. Choose a new or empty folder.")
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(folder / f".{share}.lock", timeout=0))
            except filelock.Timeout:
                raise ModelError(
                    f"Another run is at work in {folder}. Wait for it, or give each run a shard."
                ) from None
            with filelock.FileLock(folder / ".manifest.lock"):
                cls._define(folder, json.loads(json.dumps(study)), arguments)
            (folder / "replicates").mkdir(exist_ok=True)
            for partial in (folder / "replicates").glob(".*.parquet"):
                with contextlib.suppress(FileNotFoundError):
                    if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                        partial.unlink()
            yield cls(folder)

    @classmethod
    def _define(cls, folder: Path, study: dict[str, Any], arguments: Any) -> None:
        old = cls(folder).manifest if (folder / _MANIFEST).exists() else {"environments": []}
        try:
            study = extended(old["study"], study) if "study" in old else study
        except Changed as change:
            raise ModelError(
                f"{folder} holds a different study: {change}. Only replicates, conditions and fits "
                "can be added to it. Choose another folder."
            ) from None
        if old.get("study") != study:
            for name in OUTPUTS:
                (folder / name).unlink(missing_ok=True)
        manifest = old | {"format_version": FORMAT_VERSION, "arguments": arguments, "study": study}
        if manifest != old:
            _write_manifest(folder, manifest)

    def record(self, environment: dict[str, Any]) -> None:
        """Note the library versions and the device that make some of the replicates."""
        if environment not in self.manifest["environments"]:
            with filelock.FileLock(self.folder / ".manifest.lock"):
                latest = self._read_manifest()
                if environment not in latest["environments"]:
                    latest["environments"].append(environment)
                    _write_manifest(self.folder, latest)
                self.manifest["environments"] = latest["environments"]

    def write(
        self, condition: str, fits: Sequence[str], replicates: range, table: pa.Table
    ) -> None:
        """The same work gets the same name, so doing it twice leaves one file."""
        tag = runtime.fingerprint(fits, replicates.stop)[:8]
        path = self.folder / "replicates" / f"{condition}-{replicates.start:09d}-{tag}.parquet"
        table = table.add_column(0, "condition", pa.repeat(condition, len(table)))
        options = {
            "use_dictionary": _LABELS,
            "write_statistics": False,
            "write_page_checksum": True,
        }
        write_whole(path, lambda partial: pq.write_table(table, partial, **options))

    def set_aside_damaged(self) -> list[Path]:
        """Move them out of the way of the files that will replace them."""
        moved, self.damaged = list(self.damaged), {}
        for path in moved:
            (self.folder / "damaged").mkdir(exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                path.replace(self.folder / "damaged" / path.name)
        return moved

    def _tables(self, condition: str) -> Iterator[pa.Table]:
        for path in self._files[condition]:
            try:
                content = pa.BufferReader(path.read_bytes())
            except FileNotFoundError:
                continue
            # Every column is read, so that every checksum is tested.
            try:
                file = pq.ParquetFile(
                    content, read_dictionary=_LABELS, page_checksum_verification=True
                )
                table = file.read(use_threads=False)
                table.select([*_LABELS, "replicate"]).validate(full=True)
            except (pa.ArrowException, OSError, KeyError, ValueError):
                self.damaged[path] = None
            else:
                yield table

    def _overlapping(self, condition: str) -> Iterator[list[pa.Table]]:
        """Sets of files that have no replicate in common with any other set."""
        tables: list[pa.Table] = []
        reach = -1
        for table in self._tables(condition):
            numbers = table["replicate"].to_numpy()
            if tables and numbers.min() > reach:
                yield tables
                tables = []
            tables.append(table)
            reach = max(reach, numbers.max())
        if tables:
            yield tables

    def rows(self, condition: dict[str, Any], columns: Sequence[str]) -> Iterator[dict[str, Rows]]:
        """A batch at a time, the rows of each fit. A replicate that is stored twice comes once."""
        for tables in self._overlapping(condition["id"]):
            names = dict.fromkeys(["fit", "replicate", *columns])
            stored = {name: np.concatenate([_column(t, name) for t in tables]) for name in names}
            batch, owner = {}, stored.pop("fit")
            for name, fit in condition["fits"].items():
                places = np.flatnonzero(owner == name).reshape(-1, len(fit["parameters"]))
                places = places[np.unique(stored["replicate"][places[:, 0]], return_index=True)[1]]
                batch[name] = {key: column[places.T] for key, column in stored.items()}
            yield batch

    def done(self, condition: dict[str, Any], most: int) -> dict[str, np.ndarray]:
        """For each fit, which of the first `most` replicates are stored."""
        found = {name: np.zeros(most, bool) for name in condition["fits"]}
        for batch in self.rows(condition, ()):
            for name, rows in batch.items():
                found[name][rows["replicate"][0][rows["replicate"][0] < most]] = True
        return found


def _column(table: pa.Table, name: str) -> np.ndarray:
    if name not in table.column_names:
        return np.full(len(table), np.nan)
    column = table[name].combine_chunks()
    if name in _LABELS:
        return column.dictionary.to_numpy(False)[column.indices.to_numpy()]
    return column.to_numpy(False)


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    text = json.dumps(manifest, indent=1)
    write_whole(folder / _MANIFEST, lambda path: path.write_text(text))

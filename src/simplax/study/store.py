"""Reading a study's folder: a manifest, and the replicates in Parquet files. It needs no JAX."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simplax.errors import DataError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
LABELS = ["condition", "fit", "parameter", "status", "reason", "sampler"]
STATISTICS = ("estimate", "sd", "lower", "upper", "mcse", "ess_bulk", "ess_tail", "rhat")
"""The columns of a fit's summary that the files hold."""

StoredCondition = dict[str, Any]
"""A condition as the manifest describes it."""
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
            manifest: dict[str, Any] = json.loads((self.folder / MANIFEST).read_bytes())
            found = manifest["format_version"]
        except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
            raise DataError(
                f"{self.folder} holds no study: it has no readable {MANIFEST}."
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

    def _tables(self, condition: str) -> Iterator[pa.Table]:
        for path in self._files[condition]:
            try:
                content = pa.BufferReader(path.read_bytes())
            except FileNotFoundError:
                continue
            # Every column is read, so that every checksum is tested.
            try:
                file = pq.ParquetFile(
                    content, read_dictionary=LABELS, page_checksum_verification=True
                )
                table = file.read(use_threads=False)
                table.select([*LABELS, "replicate"]).validate(full=True)
            except pa.ArrowException, OSError, KeyError, ValueError:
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

    def rows(self, condition: StoredCondition, columns: Sequence[str]) -> Iterator[dict[str, Rows]]:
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

    def done(self, condition: StoredCondition, most: int) -> dict[str, np.ndarray]:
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
    if name in LABELS:
        return column.dictionary.to_numpy(False)[column.indices.to_numpy()]
    return column.to_numpy(False)

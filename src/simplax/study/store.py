"""A study's folder: a manifest, and the replicates in Parquet files that are written whole."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import pyarrow as pa
import pyarrow.parquet as pq

from simplax.errors import DataError, ModelError
from simplax.report.files import write_whole

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"


class Store:
    """An existing study folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
            found = self.manifest["format_version"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise DataError(f"{folder} holds no study: it has no readable {_MANIFEST}.") from None
        if found != FORMAT_VERSION:
            raise DataError(
                f"{folder} is in format {found!r}, and this simplax reads {FORMAT_VERSION}. "
                "Upgrade simplax."
            )

    @classmethod
    def create(cls, folder: Path, study: dict[str, Any]) -> "Store":
        """Start a study in an empty folder, or reopen the folder of this same study."""
        if not (folder / _MANIFEST).exists():
            folder.mkdir(parents=True, exist_ok=True)
            if any(not path.name.startswith(".") for path in folder.iterdir()):
                raise ModelError(f"{folder} holds other files. Choose a new or empty folder.")
            packages = ("simplax", "jax", "numpyro", "blackjax", "numpy", "formulaic")
            environment = {name: version(name) for name in packages}
            environment |= {
                "python": platform.python_version(),
                "device": jax.devices()[0].device_kind,
            }
            manifest = {
                "format_version": FORMAT_VERSION,
                "environment": environment,
                "study": study,
            }
            text = json.dumps(manifest, indent=1)
            write_whole(folder / _MANIFEST, lambda path: path.write_text(text))
        store = cls(folder)
        if changed := _difference(store.manifest["study"], json.loads(json.dumps(study)), "study"):
            raise ModelError(f"{folder} holds a different study: {changed}. Choose another folder.")
        (folder / "replicates").mkdir(exist_ok=True)
        return store

    def path(self, condition: str, first: int) -> Path:
        return self.folder / "replicates" / f"{condition}-{first:09d}.parquet"

    def paths(self, condition: str) -> list[Path]:
        return sorted((self.folder / "replicates").glob(f"{condition}-*.parquet"))

    def write(self, condition: str, first: int, table: pa.Table) -> None:
        write_whole(self.path(condition, first), lambda path: pq.write_table(table, path))

    def read(self, path: Path, columns: list[str] | None = None) -> pa.Table:
        try:
            return pq.ParquetFile(path).read(columns, use_threads=False)
        except pa.ArrowException:
            raise DataError(
                f"{path} is damaged. Delete it and run the study again to remake it."
            ) from None


def _difference(old: Any, new: Any, where: str) -> str | None:
    """The first place in which two JSON values differ."""
    if isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return f"{where} had {len(old)} entries and now has {len(new)}"
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        # Identifiers differ whenever anything does, so they come last.
        keys = sorted(old | new, key=lambda key: key == "id")
        changes = (_difference(old.get(key), new.get(key), f"{where}.{key}") for key in keys)
        return next(filter(None, changes), None)
    return None if old == new else f"{where} was {old!r:.80} and is now {new!r:.80}"

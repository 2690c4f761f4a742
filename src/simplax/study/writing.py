"""Writing a study's folder. Every file is written whole, and several runs may be at work."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from simplax import runtime
from simplax.errors import ModelError
from simplax.report.files import write_whole
from simplax.study.manifest import Changed, extended
from simplax.study.store import FORMAT_VERSION, LABELS, MANIFEST, Store

OUTPUTS = ("summary.csv", "selection.csv", "components.csv", "summary.png")
"""What a run makes of the replicates, once they are all there."""
_ABANDONED_SECONDS = 3600


class WritableStore(Store):
    """The folder of a study that this process is running."""

    @classmethod
    @contextlib.contextmanager
    def for_run(
        cls, folder: Path, study: dict[str, Any], arguments: Any, share: str
    ) -> Iterator[Self]:
        """Start a study in an empty folder, or extend the one there, and lock one share of it.

        The lock keeps a second run from repeating this one's work. A dead process holds none.
        """
        folder.mkdir(parents=True, exist_ok=True)
        foreign = any(not path.name.startswith(".") for path in folder.iterdir())
        if foreign and not (folder / MANIFEST).exists():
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
        old = cls(folder).manifest if (folder / MANIFEST).exists() else {"environments": []}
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
            "use_dictionary": LABELS,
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


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    text = json.dumps(manifest, indent=1)
    write_whole(folder / MANIFEST, lambda path: path.write_text(text))

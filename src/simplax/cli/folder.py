"""The folder that `simplax fit --out` writes."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from simplax.assess.mixtures import classify
from simplax.errors import USABLE, DataError, ModelError, listed
from simplax.report.files import write_csv, write_whole
from simplax.report.tables import FitReport
from simplax.results.fit import Fit

_RECORD = ".simplax-fit"
"""Lists the files of the last run, which are the only ones that the next may replace."""
_BOTH = ("group_effects", "cloning", "components")
_TABLES = ("summary", "criteria", "effects", "rows", "convergence", *_BOTH)
_PICTURES = ("density", "effects", "residuals", "predictive_check", "trace", "profile", *_BOTH)
_NAMES = (
    "summary.txt",
    "fit.nc",
    *(f"{name}.csv" for name in _TABLES),
    *(f"{name}.png" for name in _PICTURES),
)


def _ours(folder: Path) -> list[str]:
    record = folder / _RECORD
    return [name for name in _NAMES if record.exists() and name in record.read_text().split()]


def require_ours(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder} is a file. Give --out a folder.")
    if others := [
        name for name in _NAMES if (folder / name).exists() and name not in _ours(folder)
    ]:
        raise ModelError(
            f"{folder} holds {listed(others)}, which simplax fit did not write and would replace. "
            "Choose another folder."
        )


def require_empty(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise ModelError(f"{folder} holds other files. Choose a new or empty folder.")


def _rows(fit: Fit, level: float) -> pd.DataFrame:
    parts: tuple[Any, ...]
    parts = fit.data, fit.predict(level=level).iloc[:, :4].add_prefix("mean_"), fit.residuals()
    if fit._coder.components and not fit._coder.jumps:
        shares = fit.membership()
        parts += shares.add_prefix("membership_"), classify(shares)
    return pd.concat(parts, axis=1).reset_index(names="line", allow_duplicates=True)


def write(folder: Path, fit: Fit, report: FitReport, level: float) -> list[str]:
    """Replace the last run's files with this one's, and return their names."""
    bayesian = fit._outcomes.bayesian
    makers: dict[str, Callable[[], Any]] = {
        "summary.txt": report.text,
        "summary.csv": report.summary.reset_index,
        # Like the other makers, this one raises an error if the fit has no estimates.
        "fit.nc": lambda: fit._fitted and fit,
    }
    if bayesian:
        makers["convergence.csv"] = lambda: fit.convergence().reset_index()
        makers["trace.png"] = lambda: fit.plot.trace()
    if fit.method.name == "cloning":
        makers["cloning.csv"] = lambda: fit.cloning().reset_index()
        makers["cloning.png"] = lambda: fit.plot.cloning()
    if fit.status in USABLE:
        if fit._coder.layout.terms:
            makers["group_effects.csv"] = lambda: fit.group_effects(level).reset_index()
            makers["group_effects.png"] = lambda: fit.plot.group_effects(level)
        if fit._coder.components:
            makers["components.png"] = fit.plot.components
        if fit._coder.jumps:
            makers["components.csv"] = lambda: fit.components().reset_index()
        makers["criteria.csv"] = lambda: fit.criteria().reset_index()
        makers["rows.csv"] = lambda: _rows(fit, level)
        makers["density.png"] = fit.plot.density
        makers["residuals.png"] = lambda: fit.plot.residuals(level=level)
        makers["predictive_check.png"] = fit.plot.predictive_check
        if fit._coder.specification.explanatory:
            makers["effects.csv"] = lambda: fit.effects(level=level).reset_index()
            makers["effects.png"] = lambda: fit.plot.effects(level=level)
        if "profile" in report.facts["Interval"]:
            makers["profile.png"] = lambda: fit.plot.profile(level=level)

    folder.mkdir(parents=True, exist_ok=True)
    for name in _ours(folder):
        (folder / name).unlink(missing_ok=True)
    written: list[str] = []
    for name, make in makers.items():
        try:
            content = make()
        except (DataError, ModelError) as error:
            print(f"simplax: {name} is left out. {error}", file=sys.stderr)
            continue
        written.append(name)
        (folder / _RECORD).write_text("\n".join(written))
        _write(folder / name, content)
    return written


def _write(path: Path, content: Any) -> None:
    match path.suffix:
        case ".csv":
            write_csv(path, content)
        case ".png":
            write_whole(path, content.savefig)
        case ".nc":
            content.save(path)
        case _:
            write_whole(path, lambda partial: partial.write_text(f"{content}\n", "utf-8"))

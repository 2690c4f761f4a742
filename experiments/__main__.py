"""Reproduce the tables and the main figures of simplax's source papers."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import pandas as pd

from experiments.common import Run, unexplained
from experiments.data import AbsentData, Data

NAMES = ("paz2", "paz3", "paz4", "paz5", "paz6", "stable", "bonat", "garlic", "unknown_k")


def chosen_parts(name: str) -> dict[str, Callable[[Run], None]]:
    """All the parts of an experiment, as in "paz5", or one, as in "paz5.table_14"."""
    experiment = name.partition(".")[0]
    if experiment not in NAMES:
        raise ValueError(f"There is no experiment {name!r}. Choose from {', '.join(NAMES)}.")
    module = import_module(f"experiments.{experiment}")
    parts = {f"{experiment}.{part.__name__}": part for part in module.PARTS}
    if name != experiment and name not in parts:
        raise ValueError(f"There is no part {name!r}. Choose from {', '.join(parts)}.")
    return parts if name == experiment else {name: parts[name]}


def show(rows: pd.DataFrame) -> None:
    notes = {note: f"[{n}]" for n, note in enumerate(filter(None, rows["note"].unique()), 1)}
    marked = rows.assign(note=rows["note"].map(notes))
    print(marked.to_string(index=False, na_rep="", float_format="{:.7g}".format))
    for note, mark in notes.items():
        print(mark, note)


def main(arguments: Sequence[str] | None = None) -> int:
    """The status is 1 if some figure differs for no known reason."""
    parser = argparse.ArgumentParser(prog="scripts/reproduce", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(NAMES)}, or a part such as paz5.table_14"
    )
    parser.add_argument("--data", type=Path, default="../shared/data", metavar="DIR")
    parser.add_argument("--out", type=Path, default="runs/experiments", metavar="DIR")
    options = parser.parse_args(arguments)
    parts = {}
    for name in options.names or NAMES:
        try:
            parts |= chosen_parts(name)
        except ValueError as error:
            parser.error(str(error))

    rows, skipped = [], []
    for name, part in parts.items():
        print(f"\n== {name}", flush=True)
        run = Run(Data(options.data), options.out / name.partition(".")[0])
        start = time.monotonic()
        run.out.mkdir(parents=True, exist_ok=True)
        try:
            part(run)
        except AbsentData as error:
            print(f"Skipped: {error}")
            skipped.append(name)
            continue
        table = pd.DataFrame(run.rows)
        table.to_csv(run.out / f"{part.__name__}.csv", index=False)
        show(table)
        print(f"{name} took {time.monotonic() - start:.0f} s", flush=True)
        rows += run.rows

    counts = Counter(row["verdict"] for row in rows)
    gaps = list(filter(unexplained, rows))
    print(
        f"\n{len(rows)} figures in {options.out}",
        *(f"{n} {v}" for v, n in counts.items()),
        sep="; ",
    )
    for row in gaps:
        print(f"Differs for no known reason: table {row['table']}, {row['quantity']}")
    if skipped:
        print(f"Skipped for lack of data: {', '.join(skipped)}")
    return int(bool(gaps))


if __name__ == "__main__":
    sys.exit(main())

"""`simplax study`."""

import argparse
import sys
import time
from importlib import resources
from pathlib import Path

_EXAMPLE = "recovery.toml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="the study file")
    add("--out", type=Path, metavar="DIR", help="the results folder (default: runs/FILE's name)")
    add("--scheduler", metavar="ADDRESS", help="have this Dask scheduler's workers do the fits")
    add("--shard", metavar="I/N", help="run only part I of N, from 1, as one job of an array")
    add("--quiet", action="store_true", help="show no progress bar")


def example_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, nargs="?", default=Path(_EXAMPLE), help="where to write it"
    )


def example(options: argparse.Namespace) -> int:
    with options.file.open("xb") as file:
        file.write(resources.files("simplax").joinpath(_EXAMPLE).read_bytes())
    print(f"Wrote {options.file}. Edit it, or run it as it is: simplax study {options.file}")
    return 0


def run(options: argparse.Namespace) -> int:
    started = time.perf_counter()
    from simplax.report.tables import progress_line
    from simplax.study.study import Study

    study = Study.from_toml(options.file)
    out = options.out or Path("runs") / options.file.stem
    if (out / "manifest.json").exists():
        print(f"{out} holds an earlier run. Its finished replicates are kept.", file=sys.stderr)
    try:
        results = study.run(
            out, progress=not options.quiet, client=options.scheduler, shard=options.shard
        )
    except (KeyboardInterrupt, OSError) as error:
        if (out / "manifest.json").exists():
            error.add_note(f"{out} keeps what was finished. Run the same command to carry on.")
        raise
    took = f"this run took {time.perf_counter() - started:.0f} s"
    if not results.finished:
        print(f"This shard is finished, and {took}. {progress_line(results.status())}")
        return 0
    fits = results.status()["done"].sum() if study.until else study.size
    print(results)
    print(f"\n{fits:,} fits; {took}. {out} holds summary.csv, summary.png and the replicates.")
    return 0

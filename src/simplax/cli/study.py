"""`simplax study`."""

import argparse
import sys
import time
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the study file")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the results folder (default: runs/FILE's name)"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")


def run(options: argparse.Namespace) -> int:
    started = time.perf_counter()
    from simplax.study.study import Study

    study = Study.from_toml(options.file)
    out = options.out or Path("runs") / options.file.stem
    if (out / "manifest.json").exists():
        print(f"{out} holds an earlier run. Its finished replicates are kept.", file=sys.stderr)
    try:
        results = study.run(out, progress=not options.quiet)
    except KeyboardInterrupt:
        print("simplax: run the same command to carry on.", file=sys.stderr)
        raise
    print(results)
    print(
        f"\n{study.size:,} fits; this run took {time.perf_counter() - started:.0f} s. "
        f"{out} holds summary.csv, summary.png and the replicates."
    )
    return 0

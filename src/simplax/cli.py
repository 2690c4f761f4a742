"""The `simplax` command."""

import argparse
import gc
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from simplax.errors import DataError, ModelError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="simplax", description="Monte Carlo studies on JAX.")
    parser.add_argument("--version", action="version", version=version("simplax"))
    commands = parser.add_subparsers(dest="command", required=True)
    study = commands.add_parser("study", help="run the study that a TOML file describes")
    study.add_argument("file", type=Path, help="the study file")
    study.add_argument(
        "--out", type=Path, metavar="DIR", help="the results folder (default: runs/FILE's name)"
    )
    study.add_argument("--quiet", action="store_true", help="show no progress bar")
    return parser


def _study(file: Path, out: Path | None, quiet: bool) -> None:
    started = time.perf_counter()
    from simplax.study.study import Study

    study = Study.from_toml(file)
    out = out or Path("runs") / file.stem
    if (out / "manifest.json").exists():
        print(f"{out} holds an earlier run. Its finished replicates are kept.", file=sys.stderr)
    results = study.run(out, progress=not quiet)
    print(results)
    print(
        f"\n{study.size:,} fits; this run took {time.perf_counter() - started:.0f} s. "
        f"{out} holds summary.csv, summary.png and the replicates."
    )


def run() -> None:
    """The entry point. It owns the process, so it may change process-wide settings."""
    # While one thread traces a program, the others would wait 5 ms at each need of the GIL.
    sys.setswitchinterval(2e-4)
    # Importing and tracing make millions of objects that the collector would visit in vain.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 2 for bad input, 130 if interrupted."""
    options = _parser().parse_args(arguments)
    try:
        _study(options.file, options.out, options.quiet)
    except (ModelError, DataError, OSError) as error:
        print(f"simplax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("simplax: interrupted. Run the same command to carry on.", file=sys.stderr)
        return 130
    return 0

"""The `simplax` command."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version

from simplax.cli import fit, study
from simplax.errors import DataError, ModelError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="simplax", description="Regression for responses that are not normal, on JAX."
    )
    parser.add_argument("--version", action="version", version=version("simplax"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module, text in (
        ("fit", fit, "fit a model to a data file"),
        ("study", study, "run the Monte Carlo study that a TOML file describes"),
    ):
        command = commands.add_parser(name, help=text, description=text)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def run() -> None:
    """The entry point. It owns the process, so it may change process-wide settings."""
    # While one thread traces a program, the others would wait 5 ms at each need of the GIL.
    sys.setswitchinterval(2e-4)
    # Importing and tracing make millions of objects that the collector would visit in vain.
    gc.set_threshold(100_000)
    # A name that the terminal cannot show must not end the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Its status is 1 for a failed fit, 2 for bad input, 130 if interrupted."""
    options = _parser().parse_args(arguments)
    try:
        return options.run(options)
    except (ModelError, DataError, OSError) as error:
        print(f"simplax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("simplax: interrupted.", file=sys.stderr)
        return 130

"""The `simplax` command."""

import argparse
import gc
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from simplax.cli import fit, stores, study
from simplax.errors import DataError, ModelError

_COMMANDS = {
    "fit": ("fit a model to a data file", fit.add_arguments, fit.run),
    "study": ("run or resume the study that a TOML file describes", study.add_arguments, study.run),
    "example": ("write a study file to start from", study.example_arguments, study.example),
    "status": ("show how far a study has come", stores.status_arguments, stores.status),
    "report": ("write a study's report, or one table", stores.report_arguments, stores.report),
    "replay": ("show one replicate's data and whole fits", stores.replay_arguments, stores.replay),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="simplax", description="Regression for responses that are not normal, on JAX."
    )
    parser.add_argument("--version", action="version", version=version("simplax"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (text, add_arguments, action) in _COMMANDS.items():
        command = commands.add_parser(name, help=text, description=text)
        add_arguments(command)
        command.set_defaults(run=action)
    return parser


def run() -> None:
    """The entry point. It owns the process, so it may change process-wide settings."""
    # While one thread traces a program, the others would wait 5 ms at each need of the GIL.
    sys.setswitchinterval(2e-4)
    # Importing and tracing make millions of objects that the collector would visit in vain.
    gc.set_threshold(100_000)
    # A name that the terminal cannot show must not end the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # A batch system ends a job with SIGTERM, which then keeps the tasks that are under way.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"simplax: {message}\n"
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Its status is 1 for a failed fit, 2 for bad input, 130 if interrupted."""
    options = _parser().parse_args(arguments)
    try:
        return options.run(options)
    except (ModelError, DataError, OSError, KeyboardInterrupt) as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        for line in ["interrupted." if interrupted else error, *getattr(error, "__notes__", [])]:
            print(f"simplax: {line}", file=sys.stderr)
        return 130 if interrupted else 2

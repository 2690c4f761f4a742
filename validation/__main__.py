"""Run the long statistical checks: all of them, or those named on the command line."""

import argparse
import sys

from validation import (
    accelerators,
    calibration,
    combinations,
    heavy,
    mixed,
    mixtures,
    precision,
    published,
    stable,
    trials,
)

CHECKS = {
    "recovery": published.main,
    "calibration": calibration.main,
    "mixed": mixed.main,
    "mixtures": mixtures.main,
    "stable": stable.main,
    "heavy": heavy.main,
    "accelerators": accelerators.main,
    "combinations": combinations.main,
    "precision": precision.main,
    "trials": trials.main,
}

parser = argparse.ArgumentParser(prog="scripts/validate", description=__doc__)
parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
names = parser.parse_args().checks or list(CHECKS)
if not set(names) <= set(CHECKS):
    parser.error(f"choose from {', '.join(CHECKS)}")
failed = [name for name in names if not CHECKS[name]()]
print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
sys.exit(bool(failed))

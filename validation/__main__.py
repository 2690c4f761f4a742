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

# Each yields lines to print, and whether they are right.
CHECKS = {
    "recovery": published.checks,
    "calibration": calibration.checks,
    "mixed": mixed.checks,
    "mixtures": mixtures.checks,
    "stable": stable.checks,
    "heavy": heavy.checks,
    "accelerators": accelerators.checks,
    "combinations": combinations.checks,
    "precision": precision.checks,
    "trials": trials.checks,
}


def passes(name):
    right = True
    for line, good in CHECKS[name]():
        print(line if good else f"{line}  WRONG", flush=True)
        right &= bool(good)
    return right


parser = argparse.ArgumentParser(prog="scripts/validate", description=__doc__)
parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
names = parser.parse_args().checks or list(CHECKS)
if not set(names) <= set(CHECKS):
    parser.error(f"choose from {', '.join(CHECKS)}")
failed = [name for name in names if not passes(name)]
print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
sys.exit(bool(failed))

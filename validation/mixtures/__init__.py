"""Mixtures against exact sums, closed forms, published figures and calibration.

Each module has functions that return what they measured, which the tests call, and `checks`.
"""

from validation.mixtures import calibration, exact, grouped, tables


def checks():
    for module in (exact, grouped, calibration, tables):
        yield from module.checks()

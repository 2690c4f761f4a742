"""Families: one file and one record for each law of the response."""

from collections.abc import Mapping
from typing import Any

from simplax.errors import from_table
from simplax.families.base import Family
from simplax.families.beta import Beta
from simplax.families.inflated import Inflated
from simplax.families.kumaraswamy import Kumaraswamy
from simplax.families.llogistic import LLogistic
from simplax.families.mixture import Mixture
from simplax.families.normal import Normal
from simplax.families.ordered_beta import OrderedBeta
from simplax.families.simplex import Simplex
from simplax.families.stable import Stable
from simplax.families.symmetric import Laplace, Logistic, StudentT
from simplax.families.unit_weibull import UnitWeibull
from simplax.families.weibull import Weibull

__all__ = [
    "Beta",
    "Family",
    "Inflated",
    "Kumaraswamy",
    "LLogistic",
    "Laplace",
    "Logistic",
    "Mixture",
    "Normal",
    "OrderedBeta",
    "Simplex",
    "Stable",
    "StudentT",
    "UnitWeibull",
    "Weibull",
]

FAMILIES: dict[str, Any] = {
    family.name: family
    for family in (
        Beta,
        Simplex,
        LLogistic,
        Kumaraswamy,
        UnitWeibull,
        Normal,
        Logistic,
        Laplace,
        StudentT,
        Stable,
        Weibull,
        OrderedBeta,
        Inflated,
        Mixture,
    )
}


def as_family(family: Family | str | Mapping[str, Any]) -> Family:
    """A family from itself, its name, or a table of its name and options."""
    return family if isinstance(family, Family) else from_table("family", family, FAMILIES)

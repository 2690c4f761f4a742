"""NumPyro distributions for the families and for the priors of the source papers.

They compute at JAX's current precision: call `numpyro.enable_x64()` for float64.
"""

from numpyro.distributions import Normal

from simplax.distributions.bounded import Beta, Kumaraswamy, Simplex, UnitWeibull
from simplax.distributions.llogistic import LLogistic
from simplax.distributions.priors import GammaPrecision, InverseUniform, LogStudentT, SquaredUniform
from simplax.distributions.stable import Stable

__all__ = [
    "Beta",
    "GammaPrecision",
    "InverseUniform",
    "Kumaraswamy",
    "LLogistic",
    "LogStudentT",
    "Normal",
    "Simplex",
    "SquaredUniform",
    "Stable",
    "UnitWeibull",
]

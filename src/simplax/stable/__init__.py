"""The standard stable law in Nolan's S0 form, for 0.1 <= alpha <= 2 and |beta| <= 1.

Every function works element by element, broadcasts, and can be traced by `jit` and `vmap`.
"""

from simplax.stable.density import log_density
from simplax.stable.forms import from_buckle, s1_shift, to_buckle
from simplax.stable.probability import cdf, quantile, sf
from simplax.stable.sampling import sample

__all__ = [
    "cdf",
    "from_buckle",
    "log_density",
    "quantile",
    "s1_shift",
    "sample",
    "sf",
    "to_buckle",
]

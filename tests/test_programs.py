import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from simplax.programs import Program

ELEMENTARY = (
    "exp expm1 log log1p sqrt cbrt sin cos tan arcsin arccos sinh cosh tanh arcsinh arctanh floor"
)
SPECIAL = "erf erfc erfinv ndtr ndtri expit gammaln digamma"


@pytest.mark.parametrize("brief", [False, True])
@pytest.mark.parametrize("names", [f"{ELEMENTARY} {SPECIAL}", "arctan"], ids=["others", "arctan"])
def test_compiler_options_change_no_function(names, brief):
    def apply(x):
        return [
            getattr(jax.scipy.special if n in SPECIAL.split() else jnp, n)(x) for n in names.split()
        ]

    x = np.linspace(0.01, 0.99, 1000)
    for name, found in zip(names.split(), Program(apply, brief)(x), strict=True):
        expected = getattr(scipy.special if name in SPECIAL.split() else np, name)(x)
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14, err_msg=name)

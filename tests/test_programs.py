import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from simplax import programs
from simplax.programs import Program

ELEMENTARY = (
    "exp expm1 log log1p sqrt cbrt sin cos tan arcsin arccos sinh cosh tanh arcsinh arctanh floor"
)
SPECIAL = "erf erfc erfinv ndtr ndtri expit gammaln digamma"


@pytest.mark.parametrize("names", [f"{ELEMENTARY} {SPECIAL}", "arctan"], ids=["others", "arctan"])
def test_compiler_options_change_no_function(names):
    def apply(x):
        return [
            getattr(jax.scipy.special if n in SPECIAL.split() else jnp, n)(x) for n in names.split()
        ]

    x = np.linspace(0.01, 0.99, 1000)
    for name, found in zip(names.split(), Program(apply)(x), strict=True):
        expected = getattr(scipy.special if name in SPECIAL.split() else np, name)(x)
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14, err_msg=name)


def test_old_programs_make_way_for_new_ones(monkeypatch, compilations):
    monkeypatch.setattr(programs, "_loaded", programs._Loaded(8))

    @programs.Program
    def double(x):
        return 2 * x

    for size in (1, 2, 1, 3, 1, 4, 1, 5, 1):
        assert double(np.ones(size)).sum() == 2 * size
    assert compilations.count("jit(double)") == 5
    double(np.ones(2))
    assert compilations.count("jit(double)") == 6

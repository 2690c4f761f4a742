from pathlib import Path

import hypothesis
import numpy as np
import pandas as pd
import pytest

from simplax import runtime

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def float64():
    with runtime.float64():
        yield


@pytest.fixture(scope="session")
def municipalities():
    path = Path(__file__).parents[2] / "shared" / "data" / "brazil_municipal_hdi.csv"
    if not path.exists():
        pytest.skip("the papers' data are not at ../shared/data")
    return pd.read_csv(path).query("year == 2010")


@pytest.fixture
def frame():
    """Forty rows for "y ~ x" by beta regression, a model that many tests compile once."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    mu = 1 / (1 + np.exp(0.5 - 0.8 * x))
    return pd.DataFrame({"x": x, "y": rng.beta(20 * mu, 20 * (1 - mu))}, index=range(100, 140))


@pytest.fixture
def compilations():
    """A list that gains the name of each function that JAX lowers for compiling."""
    import jax

    names = []

    def listen(event, duration, fun_name="", **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)

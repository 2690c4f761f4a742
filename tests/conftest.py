import hypothesis
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simplax as sx
from simplax import runtime
from validation.published import DATA

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def float64():
    with runtime.float64():
        yield


@pytest.fixture(scope="session")
def papers():
    """The papers' data sets."""
    if not DATA.folder.exists():
        pytest.skip("the papers' data are not at ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def municipalities(papers):
    return papers.read("brazil_municipal_hdi.csv").query("year == 2010")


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


@pytest.fixture(scope="session")
def survey():
    """Sixty percentages for "cover ~ x + soil", "phi ~ x". Tests must not change the frame."""
    rng = np.random.default_rng(1)
    x, soil = rng.normal(size=60), np.arange(60) % 3
    mu, phi = 1 / (1 + np.exp(0.5 - 0.8 * x - 0.4 * soil)), np.exp(3 + 0.4 * x)
    columns = {
        "x": x,
        "soil": np.array(["clay", "loam", "sand"])[soil],
        "cover": 100 * rng.beta(phi * mu, phi * (1 - mu)),
    }
    return pd.DataFrame(columns, index=range(200, 260))


@pytest.fixture(scope="session")
def cover(survey):
    """The survey's fit by each method."""
    model = sx.Model("cover ~ x + soil", "phi ~ x", family="beta", bounds=(0, 100))
    return {method: model.fit(survey, method, seed=1) for method in ("ml", "mcmc")}


@pytest.fixture(scope="session")
def cover_law():
    """SciPy's law of the survey's response, as (draws, rows), for coefficients as (draws, 6)."""

    def law(coefficients, rows):
        b = np.atleast_2d(coefficients).T[..., None]
        x, soil = np.asarray(rows["x"], float), np.asarray(rows["soil"])
        eta = b[0] + b[1] * x + b[2] * (soil == "loam") + b[3] * (soil == "sand")
        mu, phi = 1 / (1 + np.exp(-eta)), np.exp(b[4] + b[5] * x)
        return stats.beta(mu * phi, (1 - mu) * phi, scale=100)

    return law


@pytest.fixture(scope="session")
def draws_of():
    """A fit's posterior as (draws, parameters)."""

    def draws(fit):
        arrays = [np.atleast_3d(each) for each in fit.idata["posterior"].data_vars.values()]
        return np.concatenate(arrays, axis=-1).reshape(-1, len(fit.summary()))

    return draws

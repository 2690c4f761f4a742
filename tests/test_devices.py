import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import simplax as sx
from simplax import devices, diagnostics, runtime
from validation import accelerators, precision

CASES = ("ml", "independence", "float32 ml")


@pytest.fixture(scope="module")
def on_one_cpu():
    return accelerators.results(CASES, 1, False)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "accelerator"), [(4, False), (3, True)])
def test_several_devices_give_the_same_study(count, accelerator, on_one_cpu):
    for name, found in accelerators.results(CASES, count, accelerator).items():
        assert accelerators.disagreement(name, found, on_one_cpu[name]) < 1
        if accelerator:
            assert np.max(found["lowered"], axis=0).tolist() == [count, False]


@pytest.mark.parametrize(
    ("name", "offset", "tolerance"), [("float64", 1, 1e-9), ("float32", 1e6, 2e-3)]
)
def test_diagnostics_on_a_device_are_those_of_the_host(name, offset, tolerance, monkeypatch):
    rng = np.random.default_rng(0)
    draws = offset + lfilter([1], [1, -0.7], rng.standard_t(5, (3, 2, 4, 100))).repeat(2, axis=-1)
    draws[0, 0], draws[0, 1, 2, 3] = 0.5, np.nan
    expected = np.array(diagnostics.summarize(draws))
    monkeypatch.setattr(runtime, "on_cpu", lambda: False)
    monkeypatch.setattr(diagnostics, "_HOST_DRAWS", 0)
    monkeypatch.setattr(diagnostics, "_DEVICE_DRAWS", 4 * draws[0, 0].size)
    with devices.precision(name):
        found = np.array(diagnostics.summarize(draws))
    assert np.isnan(found[5:, 0]).all()
    for own in (found, expected):
        own[[0, 2, 3]] -= offset
    assert_allclose(found[:, 1:], expected[:, 1:], rtol=tolerance)


def test_batches_follow_the_devices_memory(monkeypatch):
    monkeypatch.setattr(runtime, "on_cpu", lambda: False)
    batch = np.broadcast_to(0.0, (20_000, 8192))
    for gigabytes in (1, 16, 80):
        monkeypatch.setattr(devices, "memory", lambda size=gigabytes * 2**30: size)
        needed = runtime.chunks(batch)[0].active.size * 256 * batch[0].nbytes
        assert 0.1 < needed / (gigabytes * 2**30) <= 0.25


@pytest.mark.parametrize(
    ("method", "limit"), [(sx.ML, precision.ML_LIMIT), (sx.MCMC, precision.MCMC_LIMIT)]
)
def test_float32_is_close_to_float64(method, limit):
    gaps = precision.gaps("beta", method, 20, 40)
    assert 1e-7 < gaps.estimate < limit and not gaps.again + gaps.statuses


@pytest.mark.parametrize("method", [sx.ML, sx.MCMC])
def test_what_float32_cannot_resolve_is_left_to_float64(method):
    model, y = sx.Model("y", family="normal"), 1e8 + np.random.default_rng(0).normal(size=30)
    single = model.fit({"y": y}, method(precision="float32"), seed=1)
    assert single.summary().equals(model.fit({"y": y}, method(), seed=1).summary())
    assert "in float32" in repr(single)

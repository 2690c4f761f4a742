"""`Fit.save` and `sx.load`."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import logit

import simplax as sx

BETA = sx.Model("y ~ x", family="beta")
FORMAT_1 = Path(__file__).parent / "saved" / "format1"
NEW = pd.DataFrame({"x": [-0.5, 0.7], "soil": ["sand", "loam"]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def reloaded(fit, path, new=None):
    fit.save(path)
    again = sx.load(path)
    assert repr(again) == repr(fit)
    for ask in (sx.Fit.summary, lambda each: each.predict(new), lambda each: each.simulate(new)):
        assert_allclose(ask(again), ask(fit), rtol=1e-12)
    return again


@pytest.mark.parametrize("method", ["ml", "mcmc"])
def test_a_loaded_fit_does_all_that_the_first_did(method, cover, path):
    fit = cover[method]
    again = reloaded(fit, path, NEW)
    assert_frame_equal(again.data, fit.data)
    for ask in (sx.Fit.criteria, sx.Fit.effects, sx.Fit.envelope, lambda each: each.covariance):
        assert_frame_equal(ask(again), ask(fit))
    if method == "mcmc":
        with xr.open_datatree(path) as tree:
            xr.testing.assert_equal(tree["posterior"].dataset, fit.idata["posterior"].dataset)


@pytest.mark.parametrize(
    "terms", ["bs(x, df=3)", "cr(x, df=2, constraints='center') + scale(w)", "C(k) + poly(x, 1)"]
)
def test_a_fit_of_a_batch_keeps_what_the_whole_batch_taught(terms, survey, path):
    data = survey.assign(w=np.arange(60.0) ** 2, k=np.arange(60) % 3, half=np.arange(60) // 30)
    model = sx.Model(f"cover ~ {terms}", "phi ~ x", family="beta", bounds=(0, 100))
    reloaded(model.fit_many(data, "ml", by="half")[1], path, data)


def test_a_logit_response_masses_and_dropped_rows(frame, path):
    frame["y"] = logit(np.r_[0, 0, 1, np.nan, frame["y"][4:]])
    model = sx.Model("y ~ x", family=sx.Inflated(), response="logit", missing="drop")
    assert reloaded(model.fit(frame, "ml"), path).notes == [
        "Left out for missing values: 1 of 40 rows."
    ]


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([["a", "é"], range(20)], names=["site", None]),
        pd.date_range("2020-01-01", periods=40, tz="UTC"),
        pd.period_range("2020-01", periods=40, freq="M"),
        pd.interval_range(0, 40),
        pd.CategoricalIndex(list("ab") * 20),
        pd.Index([7] * 40, name="x"),
        pd.Index([None, *"abc"] * 10),
    ],
    ids=lambda index: type(index).__name__,
)
def test_the_index_is_kept(index, frame, path):
    again = reloaded(BETA.fit(frame.set_axis(index), "ml"), path)
    assert again.residuals().index.equals(index)


@pytest.mark.parametrize(
    "index", [pd.Index([1, "a"] * 20), pd.MultiIndex.from_product([[1, "a"], range(20)])]
)
def test_an_index_of_mixed_types_becomes_text(index, frame, path):
    again = reloaded(BETA.fit(frame.set_axis(index), "ml"), path)
    assert set(again.data.index.get_level_values(0)) == {"1", "a"}


class Own(dist.Gamma):
    pass


@pytest.mark.slow
def test_a_prior_with_no_text_form_is_kept_as_a_description(frame, path):
    def fit(phi):
        priors = {"mu": dist.Beta(2, 2), "phi": phi}
        return sx.Model("y", family="beta", priors=priors).fit(frame, seed=1)

    first = fit(dist.Gamma(2, 0.2))
    assert_allclose(reloaded(first, path).marginal_likelihood(), first.marginal_likelihood())
    again = reloaded(reloaded(fit(Own(2, 0.2)), path), path)
    assert again.priors["phi"].startswith("Own(2, 0.2")
    with pytest.raises(sx.ModelError, match="'phi'.*Fit the model again"):
        again.marginal_likelihood()


@pytest.mark.parametrize("name", ["ml", "mcmc"])
def test_format_1_opens_in_every_release(name):
    """These files were written by the first release. Never write them again."""
    fit = sx.load(FORMAT_1 / f"{name}.nc")
    recorded = json.loads((FORMAT_1 / "recorded.json").read_text())
    assert (fit.status, fit.method.name) == ("ok", name)
    assert_allclose(fit.summary()["estimate"], recorded[name]["estimate"], rtol=1e-10)
    assert_allclose(fit.predict(recorded["rows"]), recorded[name]["predict"], rtol=1e-6)
    assert fit.priors == recorded[name]["priors"]


def tampered(path, change):
    shutil.copy(FORMAT_1 / "mcmc.nc", path)
    with h5py.File(path, "r+") as file:
        record = json.loads(file.attrs["simplax_fit"])
        change(record)
        file.attrs["simplax_fit"] = json.dumps(record)
    return path


CODE = "open('marker', 'w')"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record["model"].update(formulas=[f"cover ~ {CODE}"]), "not allowed"),
        (lambda record: record["model"].update(formulas=[f"I({CODE}) ~ x"]), "not allowed"),
        (lambda record: record["model"]["priors"].update(phi=CODE), "Unknown distribution"),
        (lambda record: record["model"]["priors"].update(phi=f"Normal({CODE}.x)"), "not allowed"),
        (lambda record: record["model"].update(family="os.system"), "Unknown family"),
        (lambda record: record["model"].update(formulas=["cover ~ x"]), "damaged"),
        (lambda record: record["model"].update(formulas=["cover ~ absent"]), "damaged|absent"),
        (lambda record: record["model"].update(bounds=[0, 1]), "damaged|between"),
        (lambda record: record.update(method="ml"), "damaged"),
        (lambda record: record.update(coding={}), "damaged"),
        (lambda record: record.update(stream=-1), "damaged"),
        (lambda record: record.clear(), "damaged"),
    ],
)
def test_a_tampered_file_is_refused_and_runs_no_code(change, message, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with pytest.raises(sx.DataError, match=f"Cannot load.*({message})"):
        sx.load(tampered(path, change))
    assert list(path.parent.iterdir()) == [path]


def test_damaged_foreign_and_later_files(path):
    whole = (FORMAT_1 / "ml.nc").read_bytes()
    xr.Dataset({"a": ("b", [1])}).to_netcdf(path, engine="h5netcdf")
    for content in (path.read_bytes(), b"", b"y,x\n1,2\n", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(sx.DataError, match="damaged, or was not written by fit.save"):
            sx.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["simplax_format_version"] = 99
    with pytest.raises(sx.DataError, match="format 99.*Upgrade"):
        sx.load(path)
    with pytest.raises(FileNotFoundError):
        sx.load(path.with_name("absent.nc"))


def test_an_interrupted_save_leaves_the_old_file(cover, path, monkeypatch):
    def interrupted(self, target, **_):
        Path(target).write_bytes(b"half")
        raise KeyboardInterrupt

    path.write_bytes(b"old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cover["ml"].save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_a_failed_save_names_the_users_path(cover, path):
    with pytest.raises(FileNotFoundError) as caught:
        cover["ml"].save(path / "fit.nc")
    assert caught.value.filename == str(path / "fit.nc")


def test_format_1_with_group_effects_still_opens():
    fit = sx.load(FORMAT_1 / "groups.nc")
    assert_allclose(
        fit.summary()["estimate"], [-0.01746505, 0.31032433, 28.45637358, 0.80175388], atol=1e-8
    )
    found = fit.predict({"x": [0, 0], "g": ["c", "b"]})
    assert_allclose(found["estimate"], [0.33909995, 0.65662128], atol=1e-8)
    assert fit.priors["mu.sd(Intercept|g)"] == "GammaPrecision(2, 1)"

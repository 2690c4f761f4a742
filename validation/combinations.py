"""Every family with every method, with and without group terms and mixtures.

A cell works if a study of it recovers its truth, and if one of that study's fits predicts, has
criteria, and comes back whole from a file. Otherwise it must be refused before any work.
"""

import itertools
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
from pandas.testing import assert_frame_equal

import simplax as sx
from validation.precision import FAMILIES, family_of

STRUCTURES = ("plain", "groups", "mixture", "mixture, groups", "unknown k")
METHODS = {"ml": sx.ML(), "mcmc": sx.MCMC(ess=200), "cloning": sx.DataCloning([2, 10], ess=400)}
_SHARP = {"phi": 3, "shape": 3, "sigma2": 1 / 3, "sigma": 1 / 2}
"""Components are made this much sharper, so that they stand apart."""
_FARTHEST = 5


def truth_of(name, structure, n=120, groups=12):
    family, others = family_of(name), FAMILIES[name]
    truth = {"formula": "y ~ x", "family": family, "n": n, "covariates": {"x": "Normal(0, 1)"}}
    values = {"mu.Intercept": -0.5, "mu.x": 0.3, **others}
    if structure not in STRUCTURES[:2]:
        spread, *shapes = others
        truth["family"] = sx.Mixture(family, 2, shared=["mu.x", *shapes])
        values = {key: own for key, own in values.items() if key not in ("mu.Intercept", spread)}
        values |= {"mu[1].Intercept": -1.5, "mu[2].Intercept": 1.5, "weight[1]": 0.5}
        values |= {f"{spread}[{j}]": others[spread] * _SHARP[spread] for j in (1, 2)}
    if "groups" in structure:
        truth |= {"formula": "y ~ x + (1|g)", "groups": {"g": groups}}
        values["mu.sd(Intercept|g)"] = 0.5
    return truth | {"values": values}


def cell(name, structure, method):
    """Gives "works", or why it is refused. Anything else is an exception."""
    truth, fit = truth_of(name, structure), {"method": METHODS[method]}
    if structure == "unknown k":
        truth["values"]["mu.x"] = 0
        shared = list(FAMILIES[name])[1:]
        fit |= {"formula": "y", "family": sx.Mixture(family_of(name), range(1, 4), shared=shared)}
    try:
        study = sx.Study(seed=1, replicates=2, truth=truth, fits={"fit": fit})
    except sx.ModelError as error:
        return f"refused: {error}"
    results = study.run(progress=False)
    summary, stored = results.summary().set_index("parameter"), results.replicates()
    assert (summary["used"] == 2).all(), summary["failures"].iloc[0]
    sound = stored.query("status == 'ok' and sd > 0")
    errors = (sound["estimate"] - sound["parameter"].map(summary["truth"])) / sound["sd"]
    assert not (errors.abs() > _FARTHEST).any(), sound.assign(error=errors)

    data, fits = study.replay(0, 0)
    one, rows = fits["fit"], data.head(3)
    predicted = one.predict(rows, "median" if name == "stable" else "mean")
    assert np.isfinite(predicted["estimate"]).all(), predicted
    criterion = "elpd_waic" if method == "mcmc" else "aic"
    assert np.isfinite(one.criteria(criterion)["value"]).all()
    with tempfile.TemporaryDirectory() as folder:
        one.save(Path(folder) / "fit.nc")
        assert_frame_equal(sx.load(Path(folder) / "fit.nc").summary(), one.summary())
    return "works"


def checks(names=tuple(FAMILIES), structures=STRUCTURES, methods=tuple(METHODS)):
    for name, structure, method in itertools.product(names, structures, methods):
        start = time.perf_counter()
        try:
            outcome, right = cell(name, structure, method), True
        except Exception as error:
            traceback.print_exc(limit=-3, file=sys.stderr)
            outcome, right = f"{error!r:.200}", False
        seconds = time.perf_counter() - start
        yield f"{name:14}{structure:17}{method:9}{seconds:4.0f} s  {outcome}", right

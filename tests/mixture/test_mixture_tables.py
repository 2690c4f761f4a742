"""Published figures. `scripts/validate mixtures` has the rest, and more replicates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from experiments.tables import paz
from validation.mixtures import tables
from validation.mixtures.limits import FALSE_ALARM

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("papers")
def test_the_galaxy_velocities():
    fit = tables.galaxy()
    assert_allclose(fit.components()["probability"].iloc[:14], tables.GALAXY, atol=0.02)
    assert not any("P(k=30)" in note for note in fit.notes)


@pytest.mark.usefixtures("papers")
def test_the_marginal_likelihood_of_the_1994_votes():
    fit = tables.votes(2)
    for method in ("bridge", "chib"):
        assert_allclose(fit.marginal_likelihood(method).log, paz.LOG_MARGINALS_1994[2], atol=0.3)


@pytest.mark.parametrize("name", ["M1", "M2"])
def test_table_4(name):
    errors, ratios, failed = tables.table_4(name, 8)
    assert failed == 0
    assert tables.few_beyond_three(errors)
    assert (np.abs(np.log2(ratios)) < 1).all()


@pytest.mark.usefixtures("papers")
def test_table_5():
    chances = tables.hdi(range(1, 6), ess=2000).components()["probability"]
    assert_allclose(chances, paz.TABLE_5_RECOMPUTED, atol=0.05)


@pytest.mark.usefixtures("papers")
def test_table_6():
    assert_allclose(tables.hdi(2).summary()["estimate"], paz.TABLE_6, atol=0.02)


@pytest.mark.usefixtures("papers")
def test_tables_7_and_9_with_poverty_in_the_mean():
    fit = tables.hdi_regression(1)
    assert np.abs(tables.table_7_gaps(1, fit)[2]).max() < 1
    assert np.abs(tables.table_9_gaps(fit)).max() < 1


def test_table_18():
    """One sample, whose widths vary too much to bound each of them from above."""
    measures, failed = tables.table_18(1)
    assert failed == 0
    assert measures["covered"].sum() >= stats.binom.ppf(FALSE_ALARM, len(measures), 0.95)
    assert (measures["over_bound"].dropna() > 1 / 1.5).all()
    assert 1 / 1.5 < measures["over_bound"].median() < 1.5

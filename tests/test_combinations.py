"""Two cells of the grid of families by methods. `scripts/validate combinations` runs them all."""

import pytest

from validation import combinations


@pytest.mark.slow
def test_one_cell_works_and_another_is_refused():
    works, refused = combinations.checks(["beta"], ["plain", "unknown k"], ["ml"])
    assert works[0].endswith("works")
    assert 'refused: An unknown number of components needs method="mcmc"' in refused[0]
    assert works[1] and refused[1]

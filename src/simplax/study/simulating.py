"""A truth's data sets, for the user to see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simplax.errors import whole_number
from simplax.study.own_truths import OwnTruth
from simplax.study.plan import as_truth
from simplax.study.settings import flatten, override
from simplax.study.truth import Truth


def simulate(truth: Mapping[str, Any], *, seed: int, replicates: int = 1) -> pd.DataFrame:
    """The first data sets of any study with this `truth` and `seed`, one below the other.

    >>> truth = {"formula": "y", "family": "normal", "n": 5, "values": {"mu": 0, "sigma": 1}}
    >>> simulate(truth, seed=1, replicates=2)["replicate"].tolist()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """
    made = as_truth(override(flatten(truth, "truth"), {}), whole_number("seed", seed, 0))
    return numbered(made, np.arange(whole_number("replicates", replicates, 1)))


def numbered(truth: Truth | OwnTruth, replicates: np.ndarray) -> pd.DataFrame:
    sample = truth.simulate(replicates)
    frame, counts = sample.stacked()
    if truth.specification and truth.specification.family.bounded:
        frame[f"logit_{truth.specification.response.text}"] = sample.working
    frame.insert(0, "replicate", replicates.repeat(counts), allow_duplicates=True)
    return frame.reset_index(drop=True)

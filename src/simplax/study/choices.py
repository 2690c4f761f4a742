"""How often one condition's replicates choose each fit, and each number of components."""

import re

import numpy as np
import pandas as pd

from simplax.study import scoring
from simplax.study.measures import Moments
from simplax.study.store import Store, StoredCondition

CHANCE = re.compile(r"P\(k=(\d+)\)")


def selection(store: Store, condition: StoredCondition) -> pd.DataFrame:
    from simplax.assess.criteria import CRITERIA  # It loads JAX, which no other table needs.

    names, fits = store.manifest["study"]["criteria"], list(condition["fits"])
    signs = np.array([1 if CRITERIA[name].higher_is_better else -1 for name in names])
    wins, used = np.zeros((len(fits), len(names))), np.zeros(len(names), int)
    for batch in store.rows(condition, ["status", *names]):
        kept = scoring.shared(batch)
        scores = np.array([[batch[fit][name][0, kept[fit]] for name in names] for fit in fits])
        scores = scores * signs[:, None]
        best = np.isclose(scores, scores.max(axis=0), rtol=1e-12, atol=1e-8)
        wins += (best / np.maximum(best.sum(axis=0), 1)).sum(axis=2)
        used += best.any(axis=0).sum(axis=1)
    count = used.repeat(len(fits))
    rate = wins.T.ravel() / np.where(count > 0, count, np.nan)
    return pd.DataFrame(
        {
            "criterion": np.repeat(names, len(fits)),
            "fit": np.tile(fits, len(names)),
            "used": count,
            "rate": rate,
            "rate_mcse": np.sqrt(rate * (1 - rate) / np.maximum(count, 1)),
        }
    )


def jumping(condition: StoredCondition) -> dict[str, dict[int, int]]:
    """For each fit with an unknown k, the place among its parameters of each k's probability."""
    found = {
        name: {
            int(match[1]): place
            for place, own in enumerate(scoring.names(fit))
            if (match := CHANCE.fullmatch(own))
        }
        for name, fit in condition["fits"].items()
    }
    return {name: places for name, places in found.items() if places}


def components(store: Store, condition: StoredCondition) -> pd.DataFrame:
    tables = []
    for fit, places in jumping(condition).items():
        moments = Moments(2, len(places))
        for batch in store.rows(condition, ["estimate", "status"]):
            chances = batch[fit]["estimate"][[*places.values()]][:, scoring.usable(batch[fit])]
            best = np.arange(len(places))[:, None] == chances.argmax(axis=0)
            moments.add(np.array([chances, best]))
        table = {"fit": fit, "k": list(places), "used": moments.count[0].astype(int)}
        for row, name in enumerate(("probability", "likeliest")):
            table |= {name: moments.mean[row], f"{name}_mcse": moments.error[row]}
        tables.append(pd.DataFrame(table))
    return pd.concat(tables) if tables else pd.DataFrame()

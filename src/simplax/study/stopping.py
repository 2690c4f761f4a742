"""Running each condition only until its Monte Carlo errors are as small as was asked."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simplax.errors import ModelError, check_names, number
from simplax.study import scoring
from simplax.study.measures import MEASURES, RATES
from simplax.study.store import Store, StoredCondition

FIRST_ROUND, _MOST_GROWTH = 200, 10
_NEEDS = {"bias": "truth", "rmse": "truth", "coverage": "truth", "rejection_rate": "null"}


def checked(until: Any) -> dict[str, float]:
    if not isinstance(until, Mapping):
        raise ModelError(f"until is {until!r}. Give errors by measure: {{ coverage = 0.005 }}.")
    check_names("measure in until", until, MEASURES)
    errors = {name: number(f"until.{name}", value) for name, value in until.items()}
    for name in (name for name, error in errors.items() if error <= 0):
        raise ModelError(f"until.{name} is {errors[name]:g}. Give a Monte Carlo error above 0.")
    return errors


def require_measured(until: Mapping[str, float], conditions: Iterable[StoredCondition]) -> None:
    fits = [scoring.references(fit) for each in conditions for fit in each["fits"].values()]
    has = dict(zip(("truth", "null"), np.isfinite(np.hstack(fits)).any(axis=1), strict=True))
    for name in until:
        if name in _NEEDS and not has[_NEEDS[name]]:
            raise ModelError(f"until names {name}, but no parameter has a {_NEEDS[name]} for that.")


def wanted(store: Store, condition: StoredCondition) -> int:
    """How many replicates a condition needs, as far as those that are stored can tell.

    Each round is planned from exactly the replicates of the rounds before it, so an interrupted
    run stops where an uninterrupted one would.
    """
    study = store.manifest["study"]
    most = study["replicates"]
    count = min(most, FIRST_ROUND) if "until" in study else most
    while count < most:
        tallies = scoring.tallies(store, condition, first=count).values()
        if any(tally.replicates < count for tally in tallies):
            break
        ratio = max(_excess(tally.measures(), tally.used, study["until"]) for tally in tallies)
        if ratio <= 1:
            break
        count = min(most, math.ceil(count * min(1.05 * ratio**2, _MOST_GROWTH)))
    return count


def _excess(measures: Mapping[str, np.ndarray], used: int, until: Mapping[str, float]) -> float:
    """The largest error, as a multiple of the one that was asked for."""
    ratios = []
    for name, goal in until.items():
        error = measures[f"{name}_mcse"]
        if name in RATES:
            # A rate of 0 or 1 has an estimated error of 0, which must not end the run.
            rate = (measures[name] * used + 2) / (used + 4)
            error = np.maximum(error, np.sqrt(rate * (1 - rate) / (used + 4)))
        ratios.append(np.nan_to_num(error).max() / goal)
    return max(ratios)

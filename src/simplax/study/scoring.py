"""One condition's measures, from its stored replicates."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from simplax.errors import USABLE, ModelError
from simplax.study.measures import Paired, Tally
from simplax.study.store import STATISTICS, Rows, Store, StoredCondition

_ESTIMATES = ("estimate", "lower", "upper")
_RESAMPLES = 200


class Measure(Protocol):
    def __call__(self, replicates: pd.DataFrame, /) -> Any:
        """From one parameter's used replicates: a number, or one for each, to be averaged."""


def usable(rows: Rows) -> np.ndarray:
    return np.isin(rows["status"][0], USABLE)


def shared(batch: Mapping[str, Rows]) -> dict[str, np.ndarray]:
    """For each fit, which of its replicates every one of these fits could use."""
    numbers = [rows["replicate"][0, usable(rows)] for rows in batch.values()]
    values, counts = np.unique(np.concatenate(numbers), return_counts=True)
    everywhere = values[counts == len(batch)]
    return {name: np.isin(rows["replicate"][0], everywhere) for name, rows in batch.items()}


def references(fit: Mapping[str, Any]) -> np.ndarray:
    """The truths and the nulls, with NaN for none."""
    return np.array([[each[key] for each in fit["parameters"]] for key in ("truth", "null")], float)


def names(fit: Mapping[str, Any]) -> list[str]:
    return [each["name"] for each in fit["parameters"]]


def progress(store: Store, condition: StoredCondition, planned: int) -> pd.DataFrame:
    """For each fit, how many of the planned replicates are done, and how many of those failed."""
    done, failed = np.zeros((2, len(condition["fits"])), int)
    for batch in store.rows(condition, ["status"]):
        for place, rows in enumerate(batch.values()):
            counted = rows["replicate"][0] < planned
            done[place] += counted.sum()
            failed[place] += (counted & ~usable(rows)).sum()
    fits = list(condition["fits"])
    return pd.DataFrame({"fit": fits, "planned": planned, "done": done, "failed": failed})


def tallies(
    store: Store, condition: StoredCondition, common: bool = False, first: float = np.inf
) -> dict[str, Tally]:
    """For each fit, over the `first` replicates."""
    found = {name: Tally(*references(fit)) for name, fit in condition["fits"].items()}
    for batch in store.rows(condition, [*_ESTIMATES, "status", "reason"]):
        everywhere = shared(batch) if common else {}
        for name, rows in batch.items():
            counted, own, tally = rows["replicate"][0] < first, usable(rows), found[name]
            used, failed = counted & everywhere.get(name, own), counted & ~own
            tally.add(*(rows[key][:, used] for key in _ESTIMATES))
            tally.replicates += int(counted.sum())
            tally.failures.update(rows["status"][0, failed] + ": " + rows["reason"][0, failed])
    return found


def summary(
    store: Store, condition: StoredCondition, common: bool, measures: Mapping[str, Measure]
) -> pd.DataFrame:
    own = _own_measures(store, condition, common, measures) if measures else {}
    tables = [
        pd.DataFrame(
            {
                "fit": name,
                "parameter": names(condition["fits"][name]),
                "truth": references(condition["fits"][name])[0],
                "replicates": tally.replicates,
                "used": tally.used,
                "failed": tally.failures.total(),
                **tally.measures(),
                **own.get(name, {}),
                "failures": "; ".join(f"{why} ({n})" for why, n in tally.failures.most_common()),
            }
        )
        for name, tally in tallies(store, condition, common).items()
    ]
    return pd.concat(tables)


def used(store: Store, condition: StoredCondition, common: bool = False) -> dict[str, Rows]:
    """Every used replicate's summary columns, by fit."""
    columns = ["replicate", *STATISTICS]
    parts = {
        name: [dict.fromkeys(columns, np.empty((len(fit["parameters"]), 0), int))]
        for name, fit in condition["fits"].items()
    }
    for batch in store.rows(condition, [*columns, "status"]):
        everywhere = shared(batch) if common else {}
        for name, rows in batch.items():
            kept = everywhere.get(name, usable(rows))
            parts[name].append({key: rows[key][:, kept] for key in columns})
    return {
        name: {key: np.hstack([rows[key] for rows in own]) for key in columns}
        for name, own in parts.items()
    }


def _own_measures(
    store: Store, condition: StoredCondition, common: bool, measures: Mapping[str, Measure]
) -> dict[str, dict[str, np.ndarray]]:
    found: dict[str, dict[str, np.ndarray]] = {}
    for name, rows in used(store, condition, common).items():
        tables = [
            pd.DataFrame({key: own[place] for key, own in rows.items()}).assign(
                truth=truth, null=null
            )
            for place, (truth, null) in enumerate(references(condition["fits"][name]).T)
        ]
        found[name] = {}
        for label, measure in measures.items():
            pairs = np.array([_measured(label, measure, table) for table in tables])
            found[name] |= {label: pairs[:, 0], f"{label}_mcse": pairs[:, 1]}
    return found


def _measured(label: str, measure: Measure, table: pd.DataFrame) -> tuple[float, float]:
    """With its Monte Carlo error: that of a mean, or else by resampling the replicates."""
    if len(table) < 2:
        return np.nan, np.nan
    value = np.asarray(measure(table.copy()), float)
    if value.shape == (len(table),):
        each = pd.Series(value)
        return each.mean(), each.sem()
    if value.shape:
        raise ModelError(
            f"The measure {label!r} gave the shape {value.shape} for {len(table)} replicates. "
            "Return one number, or one for each replicate."
        )
    if not np.isfinite(value):
        return float(value), np.nan
    rng = np.random.default_rng(0)
    again = (
        table.sample(frac=1, replace=True, random_state=rng, ignore_index=True)
        for _ in range(_RESAMPLES)
    )
    return float(value), pd.Series(map(measure, again), dtype=float).std()


def comparison(store: Store, condition: StoredCondition, baseline: str) -> pd.DataFrame:
    """Each other fit's measures less the baseline's, on the replicates that both could use."""
    fits, pairs = condition["fits"], {}
    for name, fit in fits.items():
        both = [own for own in names(fit) if own in names(fits[baseline])]
        if name != baseline and both:
            places = {own: pd.Index(names(fits[own])).get_indexer(both) for own in (name, baseline)}
            sides = [references(fits[own])[:, at] for own, at in places.items()]
            pairs[name] = both, places, Paired(*sides)
    for batch in store.rows(condition, [*_ESTIMATES, "status"]):
        for _, places, paired in pairs.values():
            kept = shared({own: batch[own] for own in places})
            estimates = [
                [batch[own][key][at][:, kept[own]] for key in _ESTIMATES]
                for own, at in places.items()
            ]
            paired.add(*estimates)
    tables = [
        pd.DataFrame(
            {"fit": name, "baseline": baseline, "parameter": both, "used": paired.used}
            | paired.measures()
        )
        for name, (both, _, paired) in pairs.items()
    ]
    return pd.concat(tables) if tables else pd.DataFrame()

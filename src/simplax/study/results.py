"""A finished study, read from its folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simplax.assess.criteria import CRITERIA
from simplax.errors import USABLE, ModelError
from simplax.report import tables
from simplax.study.measures import Tally
from simplax.study.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCORED = ["fit", "estimate", "lower", "upper", "status", "reason"]


class StudyResults:
    """The result of `Study.run`. `StudyResults(folder)` opens one that ran earlier."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._store = Store(self.folder)
        self._study = self._store.manifest["study"]
        self._summaries: dict[bool, pd.DataFrame] = {}
        self._keep_alive: object = None

    @property
    def grid(self) -> pd.DataFrame:
        """One row for each condition, with the settings that vary."""
        conditions = self._study["conditions"]
        index = pd.Index([condition["id"] for condition in conditions], name="condition")
        return pd.DataFrame([condition["grid"] for condition in conditions], index)

    def summary(self, common: bool = False) -> pd.DataFrame:
        """One row for each condition, fit and parameter, with each measure's Monte Carlo error.

        Measures are over the replicates that a fit could use. With `common`, they are over those
        that every fit could use, so that the fits are compared on the same data.
        """
        if common not in self._summaries:
            parts = [
                part for each in self._study["conditions"] for part in self._score(each, common)
            ]
            table = pd.concat(parts, ignore_index=True)
            self._summaries[common] = self._with_grid(table).drop(columns="condition")
        return self._summaries[common].copy()

    def _with_grid(self, table: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([self.grid.loc[table["condition"]].reset_index(drop=True), table], axis=1)

    def _score(self, condition: dict[str, Any], common: bool) -> list[pd.DataFrame]:
        parameters = {
            name: pd.DataFrame(fit["parameters"]) for name, fit in condition["fits"].items()
        }
        tallies = {
            name: Tally(
                *(table[column].to_numpy(float, na_value=np.nan) for column in ("truth", "null"))
            )
            for name, table in parameters.items()
        }
        for path in self._store.paths(condition["id"]):
            stored = self._store.read(path, _SCORED)
            columns = {name: stored[name].to_numpy() for name in _SCORED}
            # Within a fit, rows run through the parameters of each replicate in turn.
            fits = {
                name: {
                    key: column[columns["fit"] == name].reshape(-1, len(table)).T
                    for key, column in columns.items()
                }
                for name, table in parameters.items()
            }
            usable = {name: np.isin(fit["status"][0], USABLE) for name, fit in fits.items()}
            for name, fit in fits.items():
                used = np.all(list(usable.values()), axis=0) if common else usable[name]
                tallies[name].add(*(fit[key][:, used] for key in ("estimate", "lower", "upper")))
                tallies[name].replicates += len(used)
                failed = ~usable[name]
                tallies[name].failures.update(
                    fit["status"][0, failed] + ": " + fit["reason"][0, failed]
                )
        return [
            pd.DataFrame(
                {
                    "condition": condition["id"],
                    "fit": name,
                    "parameter": parameters[name]["name"],
                    "truth": parameters[name]["truth"].astype(float),
                    "replicates": tally.replicates,
                    "used": tally.used,
                    "failed": tally.failures.total(),
                    **tally.measures(),
                    "failures": "; ".join(
                        f"{why} ({count})" for why, count in tally.failures.most_common()
                    ),
                }
            )
            for name, tally in tallies.items()
        ]

    def selection(self) -> pd.DataFrame:
        """How often each criterion picks each fit, over the replicates that every fit could use.

        Fits that tie share the replicate.
        """
        if "criteria" not in self._study:
            raise ModelError('The study has no criteria. Set some, as in criteria = ["aic"].')
        parts = [self._choices(condition) for condition in self._study["conditions"]]
        return self._with_grid(pd.concat(parts, ignore_index=True)).drop(columns="condition")

    def _choices(self, condition: dict[str, Any]) -> pd.DataFrame:
        names, fits = self._study["criteria"], list(condition["fits"])
        signs = np.array([1 if CRITERIA[name].higher_is_better else -1 for name in names])
        wins, used = np.zeros((len(fits), len(names))), np.zeros(len(names), int)
        for path in self._store.paths(condition["id"]):
            table = self._store.read(path, ["fit", "replicate", "status", *names]).to_pandas()
            table = table.drop_duplicates(["fit", "replicate"])
            scores = table[names].where(table["status"].isin(USABLE), axis=0).to_numpy() * signs
            scores = scores.reshape(len(fits), -1, len(names))
            best = np.isclose(scores, scores.max(axis=0), rtol=1e-12, atol=1e-8)
            wins += (best / np.maximum(best.sum(axis=0), 1)).sum(axis=1)
            used += best.any(axis=0).sum(axis=0)
        count = used.repeat(len(fits))
        rate = wins.T.ravel() / np.where(count > 0, count, np.nan)
        return pd.DataFrame(
            {
                "condition": condition["id"],
                "criterion": np.repeat(names, len(fits)),
                "fit": np.tile(fits, len(names)),
                "used": count,
                "rate": rate,
                "rate_mcse": np.sqrt(rate * (1 - rate) / np.maximum(count, 1)),
            }
        )

    def components(self) -> pd.DataFrame:
        """Where k is unknown: each k's mean probability, and how often it is the likeliest."""
        parts = [
            self._counts(condition, name, [own for own in names if own.startswith("P(k=")])
            for condition, name, names in self._jumping()
        ]
        if not parts:
            raise ModelError("No fit of the study leaves the number of components unknown.")
        return self._with_grid(pd.concat(parts, ignore_index=True)).drop(columns="condition")

    def _jumping(self) -> list[tuple[str, str, list[str]]]:
        """The condition, the name and the parameters of each fit with an unknown k."""
        return [
            (condition["id"], name, [each["name"] for each in fit["parameters"]])
            for condition in self._study["conditions"]
            for name, fit in condition["fits"].items()
            if any(each["name"].startswith("P(k=") for each in fit["parameters"])
        ]

    def _counts(self, condition: str, fit: str, names: list[str]) -> pd.DataFrame:
        tally = Tally(*np.full((2, 2 * len(names)), np.nan))
        for path in self._store.paths(condition):
            table = self._store.read(path, ["fit", "parameter", "estimate", "status"]).to_pandas()
            rows = (
                (table["fit"] == fit)
                & table["parameter"].isin(names)
                & table["status"].isin(USABLE)
            )
            chances = table["estimate"][rows].to_numpy().reshape(-1, len(names)).T
            best = np.arange(len(names))[:, None] == chances.argmax(axis=0)
            tally.add(*[np.vstack([chances, best])] * 3)
        means, errors = (tally.measures()[name].reshape(2, -1) for name in ("mean", "mean_mcse"))
        return pd.DataFrame(
            {
                "condition": condition,
                "fit": fit,
                "k": [int(name[4:-1]) for name in names],
                "used": tally.used,
                "probability": means[0],
                "probability_mcse": errors[0],
                "likeliest": means[1],
                "likeliest_mcse": errors[1],
            }
        )

    def replicates(self) -> pd.DataFrame:
        """Every fit's summary: one row for each condition, fit, replicate and parameter."""
        paths = [path for condition in self.grid.index for path in self._store.paths(condition)]
        table = pd.concat([self._store.read(path).to_pandas() for path in paths], ignore_index=True)
        return self._with_grid(table)

    def _shown(self) -> pd.DataFrame:
        """The summary, without the rows that `components` shows better."""
        table = self.summary()
        return table[~table["parameter"].str.fullmatch(r"P\(k=\d+\)|loglik")]

    def plot(self) -> "Figure":
        """Bias, RMSE, coverage and rejection rate by condition, with 95% Monte Carlo intervals."""
        from simplax.report.plots import study_figure

        return study_figure(self._shown(), list(self.grid), self._study["level"])

    def __repr__(self) -> str:
        text = tables.study_report(self._shown(), list(self.grid))
        if self._jumping():
            text += f"\n\n{tables.components_report(self.components(), list(self.grid))}"
        if "criteria" in self._study:
            text += f"\n\n{tables.selection_report(self.selection(), list(self.grid))}"
        return text

"""What the experiments share: the record of figures with their verdicts, and seeded fits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import simplax as sx
from experiments.data import Data
from experiments.tables import NONE

SEED = 1
AGREES, CORRECTS, DIFFERS, SHOWN = "agrees", "recomputed only", "DIFFERS", "not judged"


def verdict(ours: float, printed: float, recomputed: float, tolerance: float) -> str:
    """Ours must be near the recomputed figure if there is one, and otherwise near the printed."""
    target = printed if np.isnan(recomputed) else recomputed
    if np.isnan(target) or np.isnan(tolerance):
        return SHOWN
    if not abs(ours - target) <= tolerance:
        return DIFFERS
    return CORRECTS if abs(ours - printed) > tolerance else AGREES


def unexplained(row: dict) -> bool:
    """A note says what is wrong with a printed figure, so it excuses no gap to a recomputed one."""
    return row["verdict"] == DIFFERS and not (row["note"] and np.isnan(row["recomputed"]))


@dataclass
class Run:
    """One part of an experiment: where it reads and writes, and the rows that it has found."""

    data: Data
    out: Path
    rows: list[dict] = field(default_factory=list)

    def record(
        self,
        table: str,
        case: str,
        quantities: str | Iterable[str],
        ours: ArrayLike,
        printed: ArrayLike = NONE,
        recomputed: ArrayLike = NONE,
        *,
        within: ArrayLike = NONE,
        factor: float | None = None,
        simulated: bool = False,
        note: str = "",
    ) -> None:
        """Add a row for each quantity. `note` gives the known reason for a gap.

        The tolerance is a distance, `within`, or a `factor`. With neither, nothing is judged.
        """
        names = [quantities] if isinstance(quantities, str) else list(quantities)
        columns = (
            np.broadcast_to(np.asarray(column, float).ravel(), len(names))
            for column in (ours, printed, recomputed, within)
        )
        for name, found, paper, reference, tolerance in zip(names, *columns, strict=True):
            if factor:
                outcome, limit = verdict(*np.log([found, paper, reference, factor])), f"x{factor}"
            else:
                outcome = verdict(found, paper, reference, tolerance)
                limit = "" if np.isnan(tolerance) else f"{tolerance:.3g}"
            self.rows.append(
                {
                    "table": table,
                    "quantity": f"{case}: {name}" if case else name,
                    "simulated": "yes" if simulated else "no",
                    "printed": paper,
                    "recomputed": reference,
                    "ours": found,
                    "tolerance": limit,
                    "verdict": outcome,
                    "note": "" if outcome == AGREES else note,
                }
            )

    def recovery(
        self, table: str, case: str, summary: pd.DataFrame, truth: ArrayLike, note: str = ""
    ) -> None:
        """Of a fit to data simulated from printed values, which must lie within 3 of its sds."""
        estimate, within = summary["estimate"], 3 * summary["sd"]
        self.record(
            table, case, summary.index, estimate, truth, within=within, simulated=True, note=note
        )

    def save(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=130)


def fit(model: sx.Model, data, method="mcmc") -> sx.Fit:
    """Every fit has the same seed. One that did not converge must not reach a table."""
    found = model.fit(data, method, seed=SEED, progress=False)
    if found.status not in ("ok", "boundary"):
        raise RuntimeError(f"The fit of {model!r} is {found.status}: {found.reason}")
    return found


def sample(**truth) -> pd.DataFrame:
    """One data set from a truth, as a study's [truth] describes it."""
    return sx.simulate(truth, seed=SEED)


def vague_regression(response: str, covariate: str, spread: str, number: int, family) -> sx.Model:
    """The thesis's models 0 to 3: a covariate in neither part, the location, the spread or both."""
    sides = {"mu": number in (1, 3), spread: number in (2, 3)}
    terms = [f"{part}.Intercept" for part in sides]
    terms += [f"{part}.{covariate}" for part, varies in sides.items() if varies]
    location, dispersion = (covariate if varies else "1" for varies in sides.values())
    return sx.Model(
        f"{response} ~ {location}",
        f"{spread} ~ {dispersion}",
        family=family,
        priors=dict.fromkeys(terms, "Normal(0, 10)"),
    )

"""How a study's rows are divided among groups."""

import math
from typing import Any

import numpy as np

from simplax.errors import ModelError, listed, whole_number
from simplax.formula.limits import MAX_ROWS
from simplax.study.settings import Settings, is_list, section


class Cells:
    """Every combination of the levels in `groups` is a cell, and holds one run of rows."""

    def __init__(self, settings: Settings) -> None:
        given = sorted(section(settings, "groups").items())
        self.counts = {name: whole_number(f"groups.{name}", count, 2) for name, count in given}
        cells, size = math.prod(self.counts.values()), settings.get("group_size")
        if size is not None and (not given or "n" in settings):
            raise ModelError("group_size goes with groups, in the place of n. Give one of the two.")
        if size is None and "n" not in settings:
            raise ModelError("The truth has no n. Set it under [truth] or in the grid.")
        if size is None:
            self.n, self._pattern = whole_number("n", settings["n"], 2), None
        else:
            sizes = size if is_list(size) and len(size) else [size]
            self._pattern = [whole_number("group_size", each, 1) for each in sizes]
            rounds, rest = divmod(cells, len(self._pattern))
            self.n = rounds * sum(self._pattern) + sum(self._pattern[:rest])
        if self.n > MAX_ROWS:
            raise ModelError(f"n is {self.n:,}, and the limit is {MAX_ROWS:,}.")
        if cells > self.n:
            raise ModelError(
                f"The groups {listed(self.counts)} make {cells:,} cells, which {self.n:,} rows "
                "cannot fill. Raise n, or give group_size in its place."
            )

    @property
    def description(self) -> dict[str, Any]:
        return {"groups": self.counts, "group_size": self._pattern} if self.counts else {}

    def columns(self) -> dict[str, np.ndarray]:
        """Each row's level of each grouping column, from 1."""
        if not self.counts:
            return {}
        cells = math.prod(self.counts.values())
        if self._pattern is None:
            cell = np.arange(self.n) * cells // self.n
        else:
            cell = np.repeat(np.arange(cells), np.resize(self._pattern, cells))
        levels = np.unravel_index(cell, tuple(self.counts.values()))
        return {name: level + 1 for name, level in zip(self.counts, levels, strict=True)}

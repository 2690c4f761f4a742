"""The structure of a mixture.

Its parameters form a *table*, with a row for each component and a column for each coefficient that
the formulas state. The weights' columns come last. A shared coefficient fills its whole column.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from simplax import special
from simplax.families.links import UNIT
from simplax.families.mixture import Mixture
from simplax.model.layout import Design, Layout, Part

ABSENT = -1e6
"""The log weight of a component that is not there. Unlike -inf, it can be multiplied by 0."""
Table = Float[Array, "components columns"]


@dataclass(frozen=True)
class Piece(Part):
    """Some columns of a stated part: one component's own or, with no `component`, shared."""

    component: int | None
    columns: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class MixtureLayout(Layout):
    """Its first parts are the shared pieces, even empty ones. They carry any group effects."""

    family: Mixture
    parts: tuple[Piece, ...]
    stated: Layout
    """One component's parts, and then the weights'."""
    classes: tuple[int, ...]
    """Components can swap labels if their classes are the same."""
    order_by: tuple[int, ...]
    """The column that orders each draw, or the columns whose predictor does."""
    plain: bool
    """Whether all rows have the same law."""

    @property
    def size(self) -> int:
        return self.family.size

    @property
    def inner(self) -> Layout:
        return Layout(self.family.component, self.stated.parts[:-1], self.terms)

    @property
    def weights(self) -> slice:
        """Their columns."""
        return self.stated.slices[-1]

    @property
    def dirichlet(self) -> bool:
        """Whether the weights are probabilities, as against log odds with a formula."""
        return self.stated.parts[-1].constant

    @property
    def symmetries(self) -> int:
        return math.prod(map(math.factorial, Counter(self.classes).values()))

    @cached_property
    def present(self) -> Bool[np.ndarray, "components weights"]:
        counts = list(self.family.levels.values()) or [self.size] * self.stated.parts[-1].size
        return np.arange(self.size)[:, None] < np.array(counts)

    @cached_property
    def places(self) -> Int[np.ndarray, "components columns"]:
        """Each cell's place among the parameters, or -1."""
        places = np.full((self.size, self.stated.dimension), -1)
        for piece, where in zip(self.parts, self.slices, strict=True):
            first = self.stated.slices[self._role(piece)].start
            rows = slice(None) if piece.component is None else piece.component
            places[rows, first + np.array(piece.columns, int)] = range(where.start, where.stop)
        return places

    @cached_property
    def shared(self) -> Bool[np.ndarray, " columns"]:
        last = self.slices[len(self.stated.parts) - 2].stop
        return (self.places[0] >= 0) & (self.places[0] < last)

    @cached_property
    def cells(self) -> Int[np.ndarray, " parameters"]:
        """Each parameter's first cell in the flattened table."""
        places, firsts = np.unique(self.places, return_index=True)
        return firsts[places >= 0]

    @cached_property
    def free_cells(self) -> Int[np.ndarray, " dimension"]:
        """Those of a position, in which the weights are log odds against the first component."""
        return self.cells[(self.cells < self.weights.start) | (self.cells >= self.weights.stop)]

    @property
    def free(self) -> int:
        return self.dimension - len(self.cells) + len(self.free_cells)

    def _role(self, piece: Part) -> int:
        return [part.parameter.name for part in self.stated.parts].index(piece.parameter.name)

    def table(self, values: Any, xp: Any = jnp) -> Any:
        """From the parameters, which may have further axes. A cell with no parameter is 0."""
        return xp.concatenate([values, xp.zeros_like(values[:1])])[self.places]

    def flat(self, table: Any, xp: Any = jnp) -> Any:
        """The inverse of `table`, even if its rows have changed places."""
        table = table if self.dirichlet else self.against_first(table, xp)
        return table.reshape(-1, *table.shape[2:])[self.cells]

    def against_first(self, table: Any, xp: Any = jnp) -> Any:
        inner, odds = xp.split(table, [self.weights.start], axis=1)
        return xp.concatenate([inner, odds - odds[:1]], axis=1)

    def keys(self, table: Table, typical: Array) -> Float[Array, " components"]:
        """What numbers the components: `order_by`, or else their means in a typical row.

        `table` holds coefficients, and `typical` the mean of each column and then of each offset.
        """
        location = self.stated.slices[0]
        if self.order_by or self.shared[location].all():
            return self.ordering(table, typical)
        return self.family.component.mean(*self.typical_coordinates(table, typical))

    def ordering(self, table: Any, typical: Any) -> Any:
        columns = self.order_by or [self.shared.argmin()]
        return sum(table[:, at] * (typical[at] if len(columns) > 1 else 1) for at in columns)

    def typical_coordinates(self, table: Table, typical: Array) -> list[Array]:
        inner, offsets = self.inner, typical[self.stated.dimension :]
        return inner.coordinates(
            [
                (table[:, where] * typical[where]).sum(axis=1) + offsets[role]
                for role, where in enumerate(inner.slices)
            ]
        )

    def sort(self, keys: Any, xp: Any = jnp) -> Any:
        """Along the first axis, the components in rising order within each class."""
        classes = np.array(self.classes)
        spread = xp.broadcast_to(classes.reshape(-1, *[1] * (keys.ndim - 1)), keys.shape)
        return xp.lexsort((keys, spread), axis=0)[np.argsort(np.argsort(classes, kind="stable"))]

    def part_designs(self, designs: tuple[Design, ...]) -> tuple[Design, ...]:
        result = []
        for piece in self.parts:
            columns, offset, _ = designs[self._role(piece)]
            if piece.component is not None:
                levels = piece.parameter.name == "weight" and self.family.active
                offset = ABSENT * ~self.present[piece.component] @ columns if levels else None
            own = columns if piece.size == len(columns) else columns[np.array(piece.columns, int)]
            result.append(Design(own, offset))
        return tuple(result)

    def coordinates(self, predictors: Sequence[Array]) -> list[Array]:
        result = []
        for parameter in self.family.stated:
            pairs = [
                (piece, eta)
                for piece, eta in zip(self.parts, predictors, strict=True)
                if piece.parameter.name == parameter.name
            ]
            for component in range(self.size):
                own = [(piece, eta) for piece, eta in pairs if piece.component in (None, component)]
                (first, *_), etas = zip(*own, strict=True)
                at = first.coordinate(sum(etas))
                is_share = parameter.name == "weight" and first.parameter.scale == UNIT
                result.append(-special.softplus(-at) if is_share else at)
        return result

"""The structure of a regression model: all that a compiled program depends on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from simplax.families.base import Family, Parameter
from simplax.families.links import CORRELATION, POSITIVE, REAL, Link, Scale

_SHAPE_STEP = 1.5


class Varying(NamedTuple):
    """Columns whose coefficient differs by row. Only steps after the fit use this form."""

    columns: Float[np.ndarray, "columns rows"]
    places: Int[np.ndarray, "columns rows"]


class Design(NamedTuple):
    """The covariates of one parameter. Rows are the last axis, which XLA vectorises."""

    columns: Float[Array, "coefficients rows"]
    offset: Float[Array, " rows"] | None
    varying: Varying | None = None

    @property
    def shift(self) -> Any:
        """The offset, or 0."""
        return 0 if self.offset is None else self.offset


class Data(NamedTuple):
    """One data set. Rows past `length` are padding: copies of real rows that carry no weight."""

    working: Float[Array, " rows"]
    designs: tuple[Design, ...]
    length: Int[Array, ""]

    @property
    def real(self) -> Bool[Array, " rows"]:
        return jnp.arange(self.working.size) < self.length


def padded_length(rows: int, least: int = 64) -> int:
    """The size bucket of a data set: 64, 128, 256, then steps of a half or a third."""
    power = max(least, 1 << (int(rows) - 1).bit_length())
    return power * 3 // 4 if power > 256 and rows <= power * 3 // 4 else power


@dataclass(frozen=True)
class Part:
    """How one parameter of the family is modelled."""

    parameter: Parameter
    link: Link
    size: int
    intercept: bool
    """Whether the first column is all ones."""
    constant: bool
    """Whether the parameter has no formula, and so is reported on its own scale."""

    @property
    def canonical(self) -> bool:
        return self.link == self.parameter.scale.link

    def predictor(self, design: Design, coefficients: Array) -> Array:
        """The linear predictor, for coefficients of shape (size,) or (size, draws).

        One that is the same in every row has no axis of rows, so kernels compute less.
        """
        if self.intercept and self.size == 1:
            eta = coefficients[0]
        else:
            eta = design.columns.T @ coefficients
        if design.offset is None:
            return eta
        return eta + design.offset.reshape(-1, *[1] * (coefficients.ndim - 1))

    def coordinate(self, eta: Array) -> Array:
        return self.parameter.scale.coordinate(self.link, eta)


@dataclass(frozen=True)
class GroupTerm:
    """Some columns of one part, whose effects vary by the levels of one grouping."""

    part: int
    grouping: int
    size: int
    intercept: bool
    correlated: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The columns that each correlation is between."""
        return [(j, k) for k in range(self.size * self.correlated) for j in range(k)]

    @property
    def scales(self) -> list[Scale]:
        return [POSITIVE] * self.size + [CORRELATION] * len(self.pairs)


@dataclass(frozen=True)
class Layout:
    """A family, with one part for each of its parameters, and any group terms.

    The parameters are each part's coefficients, and then each term's sds and correlations.
    """

    family: Family
    parts: tuple[Part, ...]
    terms: tuple[GroupTerm, ...] = ()

    @property
    def dimension(self) -> int:
        return len(self.scales)

    @property
    def fixed(self) -> "Layout":
        """Without the group terms."""
        return replace(self, terms=())

    @property
    def free(self) -> int:
        """How many of the parameters can vary on their own."""
        return self.dimension

    @property
    def owners(self) -> np.ndarray:
        """The part that each coefficient belongs to."""
        return np.repeat(np.arange(len(self.parts)), [part.size for part in self.parts])

    @property
    def groupings(self) -> list[list[int]]:
        """The terms of each grouping."""
        count = len({term.grouping for term in self.terms})
        return [[k for k, t in enumerate(self.terms) if t.grouping == g] for g in range(count)]

    @property
    def varying_parts(self) -> tuple[tuple[int, ...], ...]:
        """For each column of each grouping, the part that it belongs to."""
        terms = self.terms
        return tuple(
            tuple(terms[k].part for k in own for _ in range(terms[k].size))
            for own in self.groupings
        )

    @property
    def term_columns(self) -> list[slice]:
        """Where each term's columns lie among those of its grouping."""
        firsts = [
            sum(other.size for other in self.terms[:k] if other.grouping == term.grouping)
            for k, term in enumerate(self.terms)
        ]
        return [slice(at, at + term.size) for at, term in zip(firsts, self.terms, strict=True)]

    @property
    def term_slices(self) -> list[slice]:
        edges = accumulate((len(term.scales) for term in self.terms), initial=len(self.owners))
        return [slice(*pair) for pair in pairwise(edges)]

    @property
    def interior_parts(self) -> list[int]:
        masses = self.family.masses.values()
        return [k for k, part in enumerate(self.parts) if part.parameter.name not in masses]

    @property
    def interior(self) -> "Layout":
        """Without the family's masses."""
        parts = tuple(self.parts[k] for k in self.interior_parts)
        return replace(self, family=self.family.interior, parts=parts, terms=())

    def part_designs(self, designs: tuple[Design, ...]) -> tuple[Design, ...]:
        """The design of each part, from those of the family's stated parameters."""
        return designs

    @property
    def slices(self) -> list[slice]:
        edges = accumulate((part.size for part in self.parts), initial=0)
        return [slice(*pair) for pair in pairwise(edges)]

    @property
    def scales(self) -> list[Scale]:
        """The range of each reported parameter."""
        return [
            part.parameter.scale if part.constant else REAL
            for part in self.parts
            for _ in range(part.size)
        ] + [scale for term in self.terms for scale in term.scales]

    @property
    def shapes(self) -> list[int]:
        """The parts that set the law's tails or skewness."""
        return [k for k, part in enumerate(self.parts) if part.parameter.prior_sd]

    @property
    def longest_step(self) -> np.ndarray | None:
        """Far from the top, the likelihood is nearly flat in a shape. A free step would land
        where the kernel is slow, or where the climb is lost."""
        limited = np.isin(self.owners, self.shapes)
        return np.where(limited, _SHAPE_STEP, np.inf) if limited.any() else None

    def link(self, values: Array) -> Array:
        """Coefficients from reported values: each constant moves to the real line."""
        return self._by_scale(values, "forward")

    def unlink(self, coefficients: Array) -> Array:
        """The inverse of `link`."""
        return self._by_scale(coefficients, "inverse")

    def _by_scale(self, numbers: Array, direction: str) -> Array:
        for scale in dict.fromkeys(self.scales):
            if scale != REAL:
                mask = np.array([each == scale for each in self.scales])
                mask = mask.reshape(-1, *[1] * (numbers.ndim - 1))
                mapped = getattr(scale.link, direction)(jnp.where(mask, numbers, 0.5))
                numbers = jnp.where(mask, mapped, numbers)
        return numbers

    def predictors(self, designs: Sequence[Design], coefficients: Array) -> list[Array]:
        return [
            part.predictor(design, coefficients[where])
            for part, design, where in zip(self.parts, designs, self.slices, strict=True)
        ]

    def coordinates(self, predictors: Sequence[Array]) -> list[Array]:
        return [part.coordinate(eta) for part, eta in zip(self.parts, predictors, strict=True)]

    def sample(self, key: PRNGKeyArray, predictors: Sequence[Array], rows: int) -> Array:
        """One response per row, on the working scale."""
        coordinates = self.coordinates(predictors)
        return self.family.sample(key, *(jnp.broadcast_to(each, rows) for each in coordinates))

    def simulate(self, key: PRNGKeyArray, designs: Sequence[Design], coefficients: Array) -> Array:
        return self.sample(
            key, self.predictors(designs, coefficients), designs[0].columns.shape[-1]
        )

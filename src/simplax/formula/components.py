"""A mixture's stated coefficients, spread over its components: their names and their priors."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpyro.distributions import ImproperUniform, InverseGamma, Normal
from scipy.special import gammaln, logsumexp

from simplax import intervals, runtime
from simplax.errors import ModelError, check_names, listed
from simplax.families.base import DispersionFamily, Parameter
from simplax.families.links import LOGIT, UNIT
from simplax.families.mixture import Mixture
from simplax.mixture.layout import MixtureLayout, Piece
from simplax.mixture.priors import MixturePriors
from simplax.model.layout import Layout, Part
from simplax.model.priors import Prior

_SHARE = Parameter("weight", UNIT, "probability")


def indexed(name: str, component: int) -> str:
    """From mu.x to mu[1].x."""
    head, dot, term = name.partition(".")
    return f"{head}[{component + 1}]{dot}{term}"


class Components:
    """Made from one component's layout and names, with the weights as a last part."""

    def __init__(
        self, stated: Layout, names: list[str], priors: Mapping[str, Any], offsets: list[bool]
    ) -> None:
        assert isinstance(stated.family, Mixture)
        self.family, self._priors, self._offsets = stated.family, priors, offsets
        self._names = names[: len(stated.owners)]
        inner = self._names[: stated.slices[-1].start]
        roles = [part.parameter.name for part in stated.parts[:-1]]
        check_names("parameter in shared", self.family.shared, dict.fromkeys(roles + inner))
        self._shared = [
            name in self.family.shared or name.partition(".")[0] in self.family.shared
            for name in self._names
        ]
        if all(self._shared[: len(inner)]):
            raise ModelError("The components share every parameter, and so are one. Share fewer.")
        parts = tuple(map(self._uncentred, stated.parts, stated.slices, strict=True))
        self._stated = Layout(self.family, parts)
        flat = all(part.size == 1 and part.intercept and part.canonical for part in parts)
        plain = flat and parts[-1].constant and not (any(offsets) or stated.terms)
        if self.family.unknown and not plain:
            raise ModelError(
                'An unknown number of components needs a model without covariates, such as "y". '
                "Fit each number in turn, and compare their marginal likelihoods."
            )
        pieces, self.names = self._pieces()
        self.names += names[len(self._names) :]
        self.layout = MixtureLayout(
            family=self.family,
            parts=pieces,
            terms=stated.terms,
            stated=self._stated,
            classes=self._classes(),
            order_by=self._order_by(),
            plain=plain,
        )

    def _uncentred(self, part: Part, where: slice) -> Part:
        """Centring a component's own column would move a shared intercept."""
        mixed = self._shared[where.start] and not all(self._shared[where])
        return replace(part, intercept=part.intercept and not mixed)

    def _pieces(self) -> tuple[tuple[Piece, ...], list[str]]:
        family, stated = self.family, self._stated
        pieces: list[Piece] = []
        names: list[str] = []

        def add(role: int, component: int | None, columns: list[int]) -> None:
            part, first = stated.parts[role], stated.slices[role].start
            is_share = part.parameter.name == "weight" and part.constant
            kind: Any = (_SHARE, LOGIT) if is_share else (part.parameter, part.link)
            shape = len(columns), part.intercept and 0 in columns, part.constant
            pieces.append(Piece(kind[0], kind[1], *shape, component, tuple(columns)))
            own = [self._names[first + column] for column in columns]
            names.extend(own if component is None else (indexed(name, component) for name in own))

        shared = [np.array(self._shared[where]) for where in stated.slices[:-1]]
        for role, own in enumerate(shared):
            add(role, None, np.flatnonzero(own).tolist())
        for role, own in enumerate(shared):
            for component in range(0 if own.all() else family.size):
                add(role, component, np.flatnonzero(~own).tolist())
        weights = stated.parts[-1]
        counts = np.array(list(family.levels.values()) or [family.size] * weights.size)
        for component in range(family.size):
            varies = counts > 1 if weights.constant else component > 0
            add(len(shared), component, np.flatnonzero(varies & (component < counts)).tolist())
        return tuple(pieces), names

    def _classes(self) -> tuple[int, ...]:
        """Components differ if they are active at different levels or have different priors."""
        marks = []
        for component in range(self.family.size):
            active = [component < count for count in self.family.levels.values()]
            priors = [self.prior(name, component) for name in self._names]
            marks.append((active, [prior and prior.text for prior in priors]))
        return tuple(map(marks.index, marks))

    def _order_by(self) -> tuple[int, ...]:
        name = self.family.order_by
        if name is None:
            return ()
        columns: dict[str, tuple[int, ...]] = {
            own: (k,) for k, own in enumerate(self._names) if not self._shared[k]
        }
        for part, where in zip(self._stated.parts, self._stated.slices, strict=True):
            if not all(self._shared[where]):
                columns[part.parameter.name] = tuple(range(where.start, where.stop))
        check_names("unshared parameter in order_by", [name], columns)
        if len(set(self._classes())) > 1:
            raise ModelError(
                "order_by needs components that can swap labels, and these differ in their priors "
                "or in where they are active. Leave it out."
            )
        return columns[name]

    def prior(self, name: str, component: int) -> Prior | None:
        prior = self._priors.get(indexed(name, component), self._priors.get(name))
        return prior if isinstance(prior, Prior) else None

    @property
    def _scalar_names(self) -> list[str]:
        """The stated coefficients, without any weights that have one Dirichlet prior."""
        return self._names[: self.layout.weights.start] if self.layout.dirichlet else self._names

    @property
    def prior_names(self) -> list[str]:
        """The names that take a prior, apart from those of group terms."""
        layout = self.layout
        whole = ["weight"] * layout.dirichlet + ["k"] * self.family.unknown
        own = [] if self.family.unknown else self.names[: len(layout.cells)]
        if layout.dirichlet:
            own = [name for name in own if not name.startswith("weight[")]
        return [*self._scalar_names, *whole, *own]

    @property
    def defaulted(self) -> list[str]:
        """The stated coefficients for which some component has no prior of the user's."""
        return [
            name
            for column, name in enumerate(self._scalar_names)
            if not all(
                self.prior(name, j)
                for j in np.flatnonzero(self.layout.places[:, column] >= 0).tolist()
            )
        ]

    @property
    def walled(self) -> bool:
        """Whether some prior's support is narrower than its parameter's range."""
        return any(
            prior.survey(scale)[:2] != (scale.lower, scale.upper)
            for name, scale in zip(self._names, self._stated.scales, strict=True)
            for component in range(self.family.size)
            if (prior := self.prior(name, component))
        )

    @property
    def summary_names(self) -> list[str]:
        """For an unknown k, what does not depend on the labels."""
        shared = [name for name, common in zip(self._names, self._shared, strict=True) if common]
        return ["k", *(f"P(k={k})" for k in self.family.components), *shared, "loglik"]

    @property
    def concentration(self) -> float:
        prior = self._priors.get("weight")
        return float(np.ravel(prior.distribution.concentration)[0]) if prior else 1.0

    @runtime.float64()
    def log_counts(self) -> np.ndarray:
        """log P(k), from k = 0."""
        logs, counts = np.full(self.family.size + 1, -np.inf), np.ravel(self.family.components)
        logs[counts] = 0
        if prior := self._priors.get("k"):
            inside = np.asarray(prior.distribution.support(counts))
            if inside.all():
                logs[counts] = prior.distribution.log_prob(counts)
            if not (inside & np.isfinite(logs[counts])).all():
                raise ModelError(
                    f"The prior for k is {prior.text}, which rules out some of "
                    f"{listed(counts.tolist())}. Give components only the numbers that it allows."
                )
        return logs - logsumexp(logs)

    def _conjugate(self, role: int, kind: type, fields: tuple[str, str]) -> dict[int, np.ndarray]:
        part, column = self._stated.parts[role], self._stated.slices[role].start
        flat = part.size == 1 and part.intercept and part.canonical and not self._offsets[role]
        varying = any(term.part == role for term in self.layout.terms)
        priors = [self.prior(self._names[column], j) for j in range(self.family.size)]
        suited = all(
            not prior or (type(prior.distribution) is kind and part.constant) for prior in priors
        )
        if not flat or varying or self._shared[column] or not suited:
            return {}
        numbers = [
            [getattr(p.distribution, name) if p else np.nan for p in priors] for name in fields
        ]
        return {role: np.array(numbers, float)}

    def arrange(self, given: bool = True) -> MixturePriors:
        """The user's priors or, for ML, none."""
        layout, family, size = self.layout, self.family.component, self.family.size
        cells: dict[tuple[Prior, int], list[int]] = {}
        for column, name in enumerate(self._names if given else ()):
            for component in range(size):
                if prior := self.prior(name, component):
                    cells.setdefault((prior, column), []).append(component)
        scales, log_mass = self._stated.scales, []
        ends = np.full((2, *layout.places.shape), np.inf) * np.array([-1, 1])[:, None, None]
        outline = np.full((2, len(scales)), np.nan)
        for (prior, column), components in cells.items():
            if isinstance(prior.distribution, ImproperUniform):
                raise ModelError(
                    f"The prior for {prior.name!r} is improper. A component may have no rows, so "
                    "a mixture needs proper priors."
                )
            survey = prior.survey(scales[column])
            ends[:, components, column] = [[survey.lower], [survey.upper]]
            log_mass.append(survey.log_mass)
            if layout.plain:
                drawn = prior.draw(scales[column], 2048, np.zeros(1, np.uint64))
                line = np.clip(intervals.to_line(scales[column], drawn), -1e30, 1e30)
                low, middle, high = np.quantile(line, [0.1, 0.5, 0.9])
                outline[:, column] = middle, (high - low) / (2 * math.log(9))
        conjugate: dict[int, np.ndarray] = {}
        if given and isinstance(family, DispersionFamily):
            variance = InverseGamma if family.parameters[1].sharpness == -1 else type(None)
            conjugate |= self._conjugate(1, variance, ("concentration", "rate"))
        if given and family.name == "normal" and layout.plain:
            conjugate |= self._conjugate(0, Normal, ("loc", "scale"))
        counts, nu = np.arange(size + 1), self.concentration
        fields: Any = (
            tuple(prior.law for prior, _ in cells),
            tuple((tuple(components), column) for (_, column), components in cells.items()),
            np.array(log_mass),
            ends,
            outline,
            conjugate,
            np.float64(nu),
            gammaln(np.maximum(counts, 1) * nu) - counts * gammaln(nu),
            self.log_counts() + gammaln(counts + 1),
        )
        return MixturePriors(*fields)

"""Users' priors for group terms: on each sd or correlation, or on a whole matrix."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simplax.errors import ModelError, listed
from simplax.formula.priors import MatrixPrior
from simplax.model.covariance import CONCENTRATION, TermPriors
from simplax.model.layout import GroupTerm
from simplax.model.priors import Prior, Priors


class TermNames(NamedTuple):
    """What one group term's parameters are called."""

    term: GroupTerm
    parameter: str
    columns: list[str]
    grouping: str

    def _name(self, kind: str, *columns: str) -> str:
        return f"{self.parameter}.{kind}({','.join(columns)}|{self.grouping})"

    @property
    def parameters(self) -> list[str]:
        pairs = [self._name("cor", self.columns[j], self.columns[k]) for j, k in self.term.pairs]
        return [self._name("sd", column) for column in self.columns] + pairs

    @property
    def matrices(self) -> list[str]:
        """The names that take a prior for the covariance matrix, and for the correlation matrix."""
        kinds = ["cov", "cor"][: self.term.correlated * min(self.term.size, 2)]
        return [self._name(kind, *self.columns) for kind in kinds]

    def matrix_prior(self, priors: Mapping[str, Any]) -> MatrixPrior | None:
        given = (priors.get(name) for name in self.matrices)
        return next((prior for prior in given if isinstance(prior, MatrixPrior)), None)

    def check(self, priors: Mapping[str, Any]) -> None:
        size = self.term.size
        given = [name for name in dict.fromkeys(self.matrices + self.parameters) if name in priors]
        for name in given:
            prior, kind = priors[name], name[len(self.parameter) + 1 :].partition("(")[0]
            if isinstance(prior, MatrixPrior):
                fits = name in self.matrices and prior.size == size
                fits &= (prior.scale is None) == (kind == "cor")
            else:
                fits = kind == "sd" or (kind == "cor" and size == 2)
            if not fits:
                laws = f"an InverseWishart of {size} by {size}", f"LKJ({size}, concentration)"
                choices = [
                    f"{law} for {key!r}" for key, law in zip(self.matrices, laws, strict=False)
                ]
                raise ModelError(
                    f"The prior {prior.text} does not suit {name!r}. This term takes a scalar "
                    f"law for each sd{' or its correlation' * (len(self.term.pairs) == 1)}"
                    f"{''.join(f', or {choice}' for choice in choices)}."
                )
        if self.matrices and self.matrices[0] in given and len(given) > 1:
            raise ModelError(
                f"The prior for {given[0]!r} already covers {listed(given[1:])}. Keep one."
            )

    def arrange(self, priors: Mapping[str, Any]) -> TermPriors:
        matrix = self.matrix_prior(priors)
        scalars = {
            place: priors[name]
            for place, name in enumerate(self.parameters)
            if isinstance(priors.get(name), Prior)
        }
        law: Any = matrix.law if matrix else (np.float64(CONCENTRATION), None)
        centred = not scalars and not matrix
        return TermPriors(Priors.arrange(scalars, self.term.scales), law[0], law[1], centred)

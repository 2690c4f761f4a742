"""One way of fitting a condition's data sets, and the truths that its parameters are scored by."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from simplax import runtime
from simplax.errors import ModelError, check_names, unknown
from simplax.families import as_family
from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.inference.methods import MCMC, as_method
from simplax.outcomes import Outcomes
from simplax.study.inheritance import inherited
from simplax.study.settings import Settings, check_keys, named, number, section
from simplax.study.truth import Truth, describe_model, formulas

_VALUES, _TABLES = ("formula", "bounds"), ("links", "priors", "targets", "null")


class Analysis:
    """One entry of a study's `fits`, in one condition."""

    def __init__(self, name: str, settings: Settings, truth: Truth) -> None:
        self.name, self._truth = name, truth
        check_keys(settings, f"[fits.{name}]", _VALUES, _TABLES, ["method", "family"])
        self.method = as_method(named(settings, "method", "mcmc"))
        true = truth.specification
        family = as_family(named(settings, "family", true.family))
        true_scales = {parameter.name: parameter.scale for parameter in true.family.parameters}
        links = {
            p.name: true.links[p.name].name
            for p in family.parameters
            if true_scales.get(p.name) == p.scale
        }
        stated = formulas(settings.get("formula", true.formulas))
        bounds = settings.get("bounds", true.bounds if family.bounded else None)
        arguments = (
            stated,
            family,
            links | section(settings, "links"),
            section(settings, "priors"),
            bounds,
        )
        specification = Specification(*arguments)
        check_names(
            f"response of the fit {name!r}", specification.response.columns, [truth.response]
        )
        # Where it can, the logit goes straight from generator to likelihood, and never rounds.
        same_response = (specification.response.text, specification.bounds) == (
            truth.response,
            true.bounds,
        )
        if family.bounded and true.family.bounded and same_response:
            specification = Specification(*arguments, response="logit")
        self.coder = truth.code(specification)
        if isinstance(self.method, MCMC):
            self.coder.priors  # noqa: B018 (a prior that cannot be used is refused before any run)

        names = self.coder.names
        targets, nulls = section(settings, "targets"), section(settings, "null")
        check_names("parameter in targets", targets, names)
        check_names("parameter in null", nulls, names)
        truths = inherited(truth, self.coder) if same_response else {}
        truths |= {name: _target(name, target, truth) for name, target in targets.items()}
        tested = {name: 0.0 for name in names if "." in name}
        tested |= {name: number(f"null.{name}", value) for name, value in nulls.items()}
        self.description = {
            **describe_model(specification),
            "method": {"name": self.method.name, **asdict(self.method)},
            "priors": {name: prior.text for name, prior in specification.priors.items()},
            "parameters": [
                {"name": name, "truth": truths.get(name), "null": tested.get(name)}
                for name in names
            ],
        }

    def run(
        self,
        frame: pd.DataFrame,
        working: np.ndarray,
        replicates: np.ndarray,
        level: float,
        progress: runtime.Progress,
    ) -> Outcomes:
        """Fit the data sets that `Truth.simulate` returned."""
        specification, truth = self.coder.specification, self._truth
        frame = frame[specification.columns]
        # A response that the truth leaves undefined is out of range, not missing.
        y = working if specification.given_as_logit else frame[truth.response].to_numpy()
        frame = frame.assign(**{truth.response: np.where(np.isnan(y), np.inf, y)})
        datasets = Datasets.code(self.coder, frame, np.full(len(replicates), truth.n))
        streams = runtime.streams(replicates, truth.id, "fit", self.name)
        return Outcomes(datasets, self.method, streams, level, progress)


def _target(name: str, target: object, truth: Truth) -> float:
    if callable(target):
        target = float(target(dict(truth.values)))
    if isinstance(target, str):
        if target not in truth.values:
            raise ModelError(f"In targets.{name}: {unknown('true value', target, truth.values)}")
        return truth.values[target]
    return number(f"targets.{name}", target)

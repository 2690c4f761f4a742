"""One way of fitting a condition's data sets, and the truths that its parameters are scored by."""

import numpy as np
import pandas as pd

from simplax import runtime
from simplax.assess import criteria, summaries
from simplax.curves import as_curve
from simplax.errors import ModelError, check_names, number, to_table, unknown
from simplax.families import as_family
from simplax.formula import checks
from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.inference.methods import MCMC, ML, as_method
from simplax.outcomes import Outcomes, require_method
from simplax.study.inheritance import inherited
from simplax.study.settings import Settings, check_keys, named, section
from simplax.study.truth import Truth, as_list, describe_model

_VALUES, _TABLES = ("formula", "bounds", "interval"), ("links", "priors", "targets", "null")


class Analysis:
    """One entry of a study's `fits`, in one condition."""

    def __init__(self, name: str, settings: Settings, truth: Truth) -> None:
        self.name, self.truth = name, truth
        check_keys(settings, f"[fits.{name}]", _VALUES, _TABLES, ["method", "family", "curve"])
        self.method = as_method(named(settings, "method", "mcmc"))
        self.interval = settings.get("interval")
        summaries.interval_name(self.interval, isinstance(self.method, MCMC))
        true = truth.specification
        family = as_family(named(settings, "family", true.errors))
        curve = named(settings, "curve", true.curve)
        curve = None if curve in (None, "none") else as_curve(curve)
        true_scales = {parameter.name: parameter.scale for parameter in true.family.stated}
        links = {
            p.name: true.links[p.name].name
            for p in ((*curve.parameters, *family.stated[1:]) if curve else family.stated)
            if true_scales.get(p.name) == p.scale
        }
        stated = as_list(settings.get("formula", true.formulas))
        bounds = settings.get("bounds", true.bounds if family.bounded else None)
        arguments = (
            stated,
            family,
            links | section(settings, "links"),
            section(settings, "priors"),
            bounds,
        )
        specification = Specification(*arguments, curve=curve)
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
        self.coder = truth.code(specification, self.method if isinstance(self.method, ML) else None)
        require_method(self.coder, self.method)
        if not isinstance(self.method, ML):
            self.coder.priors  # noqa: B018 (a prior that cannot be used is refused before any run)

        names = self.coder.reported
        targets, nulls = section(settings, "targets"), section(settings, "null")
        check_names("parameter in targets", targets, names)
        check_names("parameter in null", nulls, names)
        truths = inherited(truth, self.coder) if same_response else {}
        truths |= {name: _target(name, target, truth) for name, target in targets.items()}
        # No interval for an sd can be relied on to hold 0, so an sd has no usual null.
        scales = () if self.coder.jumps else zip(names, self.coder.layout.scales, strict=False)
        tested = {name: 0.0 for name, scale in scales if "." in name and scale.lower < 0}
        tested |= {name: number(f"null.{name}", value) for name, value in nulls.items()}
        self.description = {
            **describe_model(specification),
            "method": {
                key: value for key, value in to_table(self.method).items() if value is not None
            },
            "priors": {name: prior.text for name, prior in specification.priors.items()},
            "parameters": [
                {"name": name, "truth": truths.get(name), "null": tested.get(name)}
                for name in names
            ],
        } | ({"interval": self.interval} if self.interval else {})

    def run(
        self,
        frame: pd.DataFrame,
        working: np.ndarray,
        replicates: np.ndarray,
        level: float,
        progress: runtime.Progress,
        keep_effects: bool,
    ) -> Outcomes:
        """Fit the data sets that `Truth.simulate` returned."""
        specification, truth = self.coder.specification, self.truth
        frame = frame[specification.columns]
        if specification.given_as_logit:
            frame = frame.assign(**{truth.response: working})
        datasets = Datasets.code(self.coder, frame, np.full(len(replicates), truth.n))
        # A response that the truth leaves undefined is out of range, not missing.
        datasets.reason[datasets.reason == checks.MISSING] = checks.UNDEFINED
        streams = runtime.streams(replicates, truth.id, "fit", self.name)
        return Outcomes(datasets, self.method, streams, level).run(progress, keep_effects)


def require_comparable(analyses: list[Analysis], names: list[str]) -> None:
    """Check that the criteria can choose among these fits."""
    for analysis in analyses:
        criteria.chosen(names, isinstance(analysis.method, MCMC), analysis.coder.jumps)
    models = [analysis.coder.specification for analysis in analyses]
    masses = analyses[0].truth.specification.family.masses
    if len({(each.response.text, bool(masses and each.family.masses)) for each in models}) > 1:
        raise ModelError(
            "Criteria can compare only fits of one response, and not a family that gives its "
            "bounds a probability with one that gives them a density."
        )


def _target(name: str, target: object, truth: Truth) -> float:
    if callable(target):
        target = float(target(dict(truth.values)))
    if isinstance(target, str):
        if target not in truth.values:
            raise ModelError(f"In targets.{name}: {unknown('true value', target, truth.values)}")
        return truth.values[target]
    return number(f"targets.{name}", target)

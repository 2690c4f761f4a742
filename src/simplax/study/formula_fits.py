"""A study's fit by a model of formulas."""

import numpy as np

from simplax import runtime
from simplax.assess import criteria, summaries
from simplax.curves import as_curve
from simplax.errors import ModelError, check_names
from simplax.families import as_family
from simplax.formula import checks
from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.inference.methods import MCMC, ML, Method, as_method
from simplax.outcomes import Outcomes, require_supported
from simplax.results.fit import Fit
from simplax.study.analysis import SCORING, Analysis, Estimates, Setup, labels
from simplax.study.inheritance import inherited
from simplax.study.sample import Sample
from simplax.study.settings import Settings, as_list, check_keys, named, section
from simplax.study.truth import Truth, describe_model

_VALUES, _TABLES = ("formula", "bounds", "interval"), ("links", "priors", "derived", *SCORING)


def _after(truth: Truth, name: str, settings: Settings) -> tuple[Specification, bool]:
    """A fit that takes from the truth what it does not state, and whether it has its response."""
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
    specification = Specification(
        as_list(settings.get("formula", true.formulas)),
        family,
        links | section(settings, "links"),
        section(settings, "priors"),
        settings.get("bounds", true.bounds if family.bounded else None),
        curve=curve,
    )
    check_names(f"response of the fit {name!r}", specification.response.columns, [truth.response])
    same = (specification.response.text, specification.bounds) == (truth.response, true.bounds)
    # Where it can, the logit goes straight from generator to likelihood, and never rounds.
    specification.given_as_logit = family.bounded and true.family.bounded and same
    return specification, same


def _alone(name: str, settings: Settings) -> Specification:
    if "formula" not in settings or named(settings, "family") is None:
        raise ModelError(
            f"The fit {name!r} needs a formula and a family, a model or an estimator, as the "
            "truth has no formula for it to take."
        )
    return Specification(
        as_list(settings["formula"]),
        named(settings, "family"),
        section(settings, "links"),
        section(settings, "priors"),
        settings.get("bounds"),
        curve=named(settings, "curve"),
    )


class FormulaAnalysis(Analysis):
    method: Method

    def __init__(self, name: str, settings: Settings, setup: Setup) -> None:
        check_keys(settings, f"[fits.{name}]", _VALUES, _TABLES, ["method", "family", "curve"])
        super().__init__(name, settings, setup)
        self.method, truth = as_method(named(settings, "method", "mcmc")), setup.truth
        bayesian = isinstance(self.method, MCMC)
        summaries.interval_name(self.interval, bayesian)
        specification, same = (
            _after(truth, name, settings)
            if isinstance(truth, Truth)
            else (_alone(name, settings), False)
        )
        self.coder = coder = truth.code(
            specification, self.method if isinstance(self.method, ML) else None
        )
        require_supported(coder, self.method)
        if setup.criteria:
            criteria.chosen(setup.criteria, bayesian, coder.jumps)
        if not isinstance(self.method, ML):
            coder.priors  # noqa: B018 (a prior that cannot be used is refused before any run)

        truths = truth.values
        if isinstance(truth, Truth):
            truths = inherited(truth, coder) if same else {}
        # No interval for an sd can be relied on to hold 0, so an sd has no usual null.
        scales = () if coder.jumps else zip(coder.reported, coder.layout.scales, strict=False)
        nulls = {name: 0.0 for name, scale in scales if "." in name and scale.lower < 0}
        priors = {name: prior.text for name, prior in specification.priors.items()}
        description = describe_model(specification) | {"priors": priors}
        self._describe(description, coder.reported, truths, nulls)
        # A mixture's chains may be long, and a smaller task shares the cores out better.
        quick = isinstance(self.method, ML) and self.interval in (None, "wald")
        self.batch = 32 if coder.components else 2048 if quick else 512
        if coder.layout.terms:
            self.batch = min(self.batch, 512, 2**15 // truth.n)

    def _outcomes(self, sample: Sample, replicates: np.ndarray) -> Outcomes:
        specification = self.coder.specification
        frame, counts = sample.stacked(specification.columns)
        if specification.given_as_logit:
            frame = frame.assign(**{specification.response.text: sample.working})
        datasets = Datasets.code(self.coder, frame, counts)
        if isinstance(self.truth, Truth):
            # A response that the truth leaves undefined is out of range, not missing.
            datasets.reason[datasets.reason == checks.MISSING] = checks.UNDEFINED
        return Outcomes(datasets, self.method, self._streams(replicates), self.setup.level)

    def estimates(
        self, sample: Sample, replicates: np.ndarray, progress: runtime.Progress
    ) -> Estimates:
        _, level, names = self.setup
        outcomes = self._outcomes(sample, replicates).run(progress, bool(names))
        columns = summaries.columns(outcomes, np.arange(len(replicates)), level, self.interval)
        each = labels(outcomes)
        if names:
            totals = criteria.totals(outcomes, names)
            each |= {name: totals[name].to_numpy() for name in totals}
        return Estimates(self._with_derived(outcomes, columns), each)

    def replay(self, sample: Sample, replicate: np.ndarray, seed: int) -> Fit:
        return Fit(self._outcomes(sample, replicate).run(), 0, seed)


def require_comparable(analyses: list[Analysis]) -> None:
    """Check that criteria can choose among these fits."""
    models = [each.coder.specification for each in analyses if isinstance(each, FormulaAnalysis)]
    true = analyses[0].truth.specification
    masses = true is None or true.family.masses
    if len({(each.response.text, bool(masses and each.family.masses)) for each in models}) > 1:
        raise ModelError(
            "Criteria can compare only fits of one response, and not a family that gives its "
            "bounds a probability with one that gives them a density."
        )

"""A fit in words: its facts, its priors and its notes."""

import re

import numpy as np

from simplax.assess.derived import extended
from simplax.curves import PAPER
from simplax.edges import UNBOUNDED
from simplax.errors import Status
from simplax.families import Stable
from simplax.families.links import POSITIVE, Scale
from simplax.formula.coder import Coder
from simplax.formula.components import indexed
from simplax.formula.group_priors import TermNames
from simplax.inference.methods import ML, DataCloning
from simplax.mixture.collapse import COLLAPSE
from simplax.mixture.priors import RATE_SHAPE, SHAPE
from simplax.model.covariance import CONCENTRATION
from simplax.model.layout import Part
from simplax.model.priors import Prior
from simplax.outcomes import BaseOutcomes, Outcomes

_REMEDIES = {
    Status.UNCONVERGED: "Do not use these estimates. A simpler model or firmer priors may help.",
    Status.BOUNDARY: "A standard error means little at an edge; a profile interval says more.",
    Status.UNIDENTIFIED: "The data cannot tell some parameters apart. Drop a term.",
}
_CUT = 1.3
"""A half-normal law has its median 1.1 sds from its edge, and a flat one 1.7."""
_PILED = 0.05
"""With this much probability at the largest k, the limit shapes the posterior."""


def warning(status: Status, reason: str, bayesian: bool) -> str:
    remedy = _REMEDIES[status]
    if reason.startswith(COLLAPSE):
        remedy = (
            "Share the spread among the components, give it a prior that keeps it from zero, or "
            "set the tied rows aside."
        )
    elif reason == UNBOUNDED:
        remedy = "The curve has not levelled off. Add later rows, or give the asymptote a prior."
    elif status == Status.BOUNDARY and bayesian:
        remedy = "Its estimate rests on its prior. Set that prior, or leave the mass out."
    return f"The fit is {status}: {reason}. {remedy}"


def _link(part: Part, masses: int) -> str:
    name = part.parameter.name
    if name == "weight":
        return "log odds of each weight against the first"
    if part.parameter.meaning == "odds" and masses != 1:
        return f"log odds of {name} against the interior"
    return f"{part.link.name}({name})"


def _method_title(outcomes: Outcomes, index: int, seed: int) -> str:
    coder, method = outcomes.coder, outcomes.method
    if isinstance(method, DataCloning):
        run = ~np.isnan(outcomes.cloned[index, :, 0, 0])
        return f"data cloning, {np.max(method.clones * run)} clones, seed {seed}"
    if isinstance(method, ML):
        gridded = coder.components or coder.specification.family.kinked
        rule = f" ({'grid' if gridded else method.integration})" if coder.effects else ""
        return f"maximum likelihood{rule}"
    return "MCMC"


def run_facts(outcomes: BaseOutcomes, index: int, seed: int, title: str) -> dict[str, str]:
    """How any model was fitted, by the method of this `title`, and how that ended."""
    precision, result = ", in float32" * (outcomes.method.precision == "float32"), {}
    if sampler := outcomes.sampler[index]:
        _, chains, draws = outcomes.draws[index].shape
        run = f"{chains} chains of {draws} draws, seed {seed}"
        result["Method"] = f"{title} ({sampler}), {run}{precision}"
    elif not outcomes.bayesian:
        result["Method"] = f"{title}, log-likelihood {outcomes.loglik[index]:.3f}{precision}"
    status, reason = outcomes.status[index], outcomes.message[index] or outcomes.reason[index]
    return result | {"Status": f"{status}: {reason}" if reason else str(status)}


def facts(outcomes: Outcomes, index: int, seed: int) -> dict[str, str]:
    specification = outcomes.coder.specification
    links = [
        _link(part, len(specification.family.masses))
        for part in outcomes.coder.stated.parts
        if part.size and not part.constant
    ]
    result = {
        "Family": str(specification.family) + (f", with {' and '.join(links)}" if links else ""),
        "Formula": "; ".join(specification.formulas),
        "Rows": str(outcomes.datasets.counts[index]),
    }
    membership = outcomes.datasets.membership
    if sizes := list(zip(outcomes.coder.effects, membership.counts[:, index], strict=True)):
        crossed = ", crossed" if membership.crossed else ", nested" * (len(sizes) > 1)
        result["Groups"] = ", ".join(f"{name} ({count})" for name, count in sizes) + crossed
    if specification.bounds != (0, 1):
        result["Bounds"] = "{:g} to {:g}".format(*specification.bounds)
    return result | run_facts(outcomes, index, seed, _method_title(outcomes, index, seed))


def _given(prior: Prior, scale: Scale) -> str:
    cut = f", cut to ({scale.lower:g}, {scale.upper:g})"
    return prior.text + cut * (prior.survey(scale).log_mass < 0)


def _term_priors(coder: Coder, names: TermNames, sds: np.ndarray) -> dict[str, str]:
    given, term, texts = coder.specification.priors, names.term, {}
    centred = term.intercept and term.pairs and names.arrange(given).centred
    where = " with the other columns at their means" * bool(centred)
    defaulted = set(coder.defaulted)
    for place, (name, scale) in enumerate(zip(names.parameters, term.scales, strict=True)):
        if name in defaulted:
            law = (
                f"HalfNormal({sds[place]:.4g})"
                if place < term.size
                else f"LKJ({term.size}, {CONCENTRATION:g})"
            )
            texts[name] = f"{law}{where * (not 0 < place < term.size)} (default)"
        elif isinstance(given.get(name), Prior):
            texts[name] = _given(given[name], scale)
    matrix = names.matrix_prior(given)
    return texts | ({matrix.name: matrix.text} if matrix else {})


def _default(part: Part, name: str, mean: float, sd: float) -> str:
    if np.isnan(sd):
        power = part.parameter.sharpness
        precision = part.parameter.name + f"^{power:g}" * (power != 1)
        rate = f"Gamma({RATE_SHAPE:g}, {mean:.4g})"
        return f"Gamma({SHAPE:g}, rate) on {precision}, with one rate ~ {rate}"
    text = f"Normal({mean * (abs(mean) > 1e-9 * sd) + 0:.4g}, {sd:.4g})"
    return text + f" on {part.link.name}({name})" * (part.constant and part.link.name != "identity")


def priors(outcomes: Outcomes, index: int) -> dict[str, str]:
    if isinstance(outcomes.method, ML) or outcomes.status[index] == Status.INVALID_DATA:
        return {}
    coder, texts = outcomes.coder, {}
    means, sds = outcomes.default_priors[index]
    stated, given = coder.stated, coder.specification.priors
    defaulted = set(coder.defaulted)
    for part, where in zip(stated.parts, stated.slices, strict=True):
        if part.parameter.name == "weight" and part.constant:
            texts["weight"] = (
                given["weight"].text if "weight" in given else "Dirichlet(1) (default)"
            )
            continue
        for place in range(where.start, where.stop):
            name, scale = coder.stated_names[place], stated.scales[place]
            if name in given:
                texts[name] = _given(given[name], scale)
            elif name in defaulted:
                text = _default(part, name, means[place], sds[place])
                centred = place == where.start and part.intercept and part.size > 1
                texts[name] = (
                    f"{text}{' with the other columns at their means' * centred} (default)"
                )
            for component in range(coder.components.family.size if coder.components else 0):
                if (own := indexed(name, component)) in given:
                    texts[own] = _given(given[own], scale)
    if PAPER[1] in given:
        texts[PAPER[1]] = _given(given[PAPER[1]], POSITIVE)
    if coder.jumps:
        texts["k"] = given["k"].text if "k" in given else "uniform (default)"
    for names, where in zip(coder.group_terms, stated.term_slices, strict=True):
        texts |= _term_priors(coder, names, sds[where])
    return texts | outcomes.lost_priors


def _piles(coder: Coder, draws: np.ndarray) -> list[str]:
    """Where a prior cuts a posterior off at about its peak, or before it."""
    found, priors = [], coder.specification.priors
    scales = [*coder.layout.scales, *[POSITIVE] * len(PAPER)]
    for name, scale, own in zip(coder.reported, scales, extended(coder, draws), strict=False):
        prior = priors.get(name, priors.get(re.sub(r"^(\w+)\[\d+\]", r"\1", name)))
        if isinstance(prior, Prior):
            found += [
                f"The posterior of {name} is piled against its prior's bound of {end:g}, so that "
                "bound shapes the estimate."
                for end in prior.survey(scale)[:2]
                if scale.lower < end < scale.upper and abs(np.median(own) - end) < _CUT * own.std()
            ]
    return found


def _stable_notes(outcomes: Outcomes, index: int) -> list[str]:
    if "alpha" not in outcomes.coder.names:
        return []
    place, found = outcomes.coder.names.index("alpha"), []
    if outcomes.bayesian:
        chance = (outcomes.draws[index][place] > 1.95).mean()
        found.append(f"P(alpha > 1.95), that the errors are nearly normal, is {chance:.3f}.")
    if outcomes.columns["estimate"][index, place] > 1.9:
        found.append("With alpha this near 2, beta is weakly identified. At 2 it has no effect.")
    return found


def notes(outcomes: Outcomes, index: int) -> list[str]:
    specification, datasets, found = outcomes.coder.specification, outcomes.datasets, []
    if specification.missing == "drop" and (dropped := datasets.dropped[index]):
        total = dropped + datasets.counts[index]
        found.append(f"Left out for missing values: {dropped} of {total} rows.")
    # A mixture's climbs stop at different places on the edge of a bounded prior.
    walled = outcomes.coder.components is not None and outcomes.coder.components.walled
    if outcomes.modes[index] > 1 and not walled:
        found.append(
            f"The posterior has {outcomes.modes[index]} modes, so a mean and an interval may "
            "describe it poorly. Look at the draws in idata."
        )
    if outcomes.coder.jumps:
        place = outcomes.coder.indicators.stop - 1
        if (chance := outcomes.columns["estimate"][index, place]) > _PILED:
            found.append(
                f"{outcomes.coder.names[place]} is {chance:.2f}, and no larger k is allowed, "
                "so the limit shapes the posterior. Raise it, or give k a prior that falls."
            )
    elif outcomes.draws[index] is not None:
        found += _piles(outcomes.coder, outcomes.draws[index])
    if isinstance(specification.errors, Stable) and outcomes.estimated[index]:
        found += _stable_notes(outcomes, index)
    if specification.priors and isinstance(outcomes.method, ML):
        found.append("Maximum likelihood does not use the model's priors.")
    return found

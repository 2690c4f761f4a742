"""A fit in words: its facts, its priors and its notes."""

import numpy as np

from simplax.errors import Status
from simplax.families.links import Scale
from simplax.formula.coder import Coder
from simplax.formula.group_priors import TermNames
from simplax.inference.methods import ML
from simplax.model.covariance import CONCENTRATION
from simplax.model.priors import Prior
from simplax.outcomes import Outcomes


def facts(outcomes: Outcomes, index: int, seed: int) -> dict[str, str]:
    specification = outcomes.coder.specification
    links = [
        f"{part.link.name}({part.parameter.name})"
        if part.parameter.meaning != "odds" or len(specification.family.masses) == 1
        else f"log odds of {part.parameter.name} against the interior"
        for part in outcomes.coder.layout.parts
        if not part.constant
    ]
    result = {
        "Family": str(specification.family) + (f", with {' and '.join(links)}" if links else ""),
        "Formula": "; ".join(specification.formulas),
        "Rows": str(outcomes.datasets.counts[index]),
    }
    membership, method = outcomes.datasets.membership, outcomes.method
    if sizes := list(zip(outcomes.coder.effects, membership.counts[:, index], strict=True)):
        crossed = ", crossed" if membership.crossed else ", nested" * (len(sizes) > 1)
        result["Groups"] = ", ".join(f"{name} ({count})" for name, count in sizes) + crossed
    if specification.bounds != (0, 1):
        result["Bounds"] = "{:g} to {:g}".format(*specification.bounds)
    if sampler := outcomes.sampler[index]:
        _, chains, draws = outcomes.draws[index].shape
        result["Method"] = f"MCMC ({sampler}), {chains} chains of {draws} draws, seed {seed}"
    elif not outcomes.bayesian:
        if isinstance(method, ML):
            name = "maximum likelihood" + f" ({method.integration})" * bool(sizes)
        else:
            run = ~np.isnan(outcomes.cloned[index, :, 0, 0])
            name = f"data cloning, {np.max(method.clones * run)} clones, seed {seed}"  # type: ignore[union-attr]
        result["Method"] = f"{name}, log-likelihood {outcomes.loglik[index]:.3f}"
    status, reason = outcomes.status[index], outcomes.message[index] or outcomes.reason[index]
    return result | {"Status": f"{status}: {reason}" if reason else str(status)}


def _given(prior: Prior, scale: Scale) -> str:
    cut = f", cut to ({scale.lower:g}, {scale.upper:g})"
    return prior.text + cut * (prior.survey(scale).log_mass < 0)


def _term_priors(coder: Coder, names: TermNames, sds: np.ndarray) -> dict[str, str]:
    given, term, texts = coder.specification.priors, names.term, {}
    centred = term.intercept and term.pairs and names.arrange(given).centred
    where = " with the other columns at their means" * bool(centred)
    for place, (name, scale) in enumerate(zip(names.parameters, term.scales, strict=True)):
        if name in coder.defaulted:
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


def priors(outcomes: Outcomes, index: int) -> dict[str, str]:
    if isinstance(outcomes.method, ML) or outcomes.status[index] == Status.INVALID_DATA:
        return {}
    coder, texts = outcomes.coder, {}
    means, sds = outcomes.default_priors[index]
    for part, where in zip(coder.layout.parts, coder.layout.slices, strict=True):
        for place in range(where.start, where.stop):
            name, scale = coder.names[place], coder.layout.scales[place]
            if prior := coder.specification.priors.get(name):
                texts[name] = _given(prior, scale)
                continue
            mean = means[place] * (abs(means[place]) > 1e-9 * sds[place]) + 0
            text = f"Normal({mean:.4g}, {sds[place]:.4g})"
            if part.constant and part.link.name != "identity":
                text += f" on {part.link.name}({name})"
            elif place == where.start and part.intercept and part.size > 1:
                text += " with the other columns at their means"
            texts[name] = f"{text} (default)"
    for names, where in zip(coder.group_terms, coder.layout.term_slices, strict=True):
        texts |= _term_priors(coder, names, sds[where])
    return texts | outcomes.lost_priors


def notes(outcomes: Outcomes, index: int) -> list[str]:
    specification, datasets, found = outcomes.coder.specification, outcomes.datasets, []
    if specification.missing == "drop" and (dropped := datasets.dropped[index]):
        total = dropped + datasets.counts[index]
        found.append(f"Left out for missing values: {dropped} of {total} rows.")
    if outcomes.modes[index] > 1:
        found.append(
            f"The posterior has {outcomes.modes[index]} modes, so a mean and an interval may "
            "describe it poorly. Look at the draws in idata."
        )
    if specification.priors and isinstance(outcomes.method, ML):
        found.append("Maximum likelihood does not use the model's priors.")
    return found

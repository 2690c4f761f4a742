"""A fit in words: its facts, its priors and its notes."""

from simplax.errors import Status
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
    if specification.bounds != (0, 1):
        result["Bounds"] = "{:g} to {:g}".format(*specification.bounds)
    if sampler := outcomes.sampler[index]:
        _, chains, draws = outcomes.draws[index].shape
        result["Method"] = f"MCMC ({sampler}), {chains} chains of {draws} draws, seed {seed}"
    elif not outcomes.bayesian:
        result["Method"] = f"maximum likelihood, log-likelihood {outcomes.loglik[index]:.3f}"
    status, reason = outcomes.status[index], outcomes.message[index] or outcomes.reason[index]
    return result | {"Status": f"{status}: {reason}" if reason else str(status)}


def priors(outcomes: Outcomes, index: int) -> dict[str, str]:
    if not outcomes.bayesian or outcomes.status[index] == Status.INVALID_DATA:
        return {}
    coder, texts = outcomes.coder, {}
    means, sds = outcomes.default_priors[index]
    for part, where in zip(coder.layout.parts, coder.layout.slices, strict=True):
        for place in range(where.start, where.stop):
            name, scale = coder.names[place], coder.layout.scales[place]
            if prior := coder.specification.priors.get(name):
                cut = f", cut to ({scale.lower:g}, {scale.upper:g})"
                texts[name] = prior.text + cut * (prior.survey(scale).log_mass < 0)
                continue
            mean = means[place] * (abs(means[place]) > 1e-9 * sds[place]) + 0
            text = f"Normal({mean:.4g}, {sds[place]:.4g})"
            if part.constant and part.link.name != "identity":
                text += f" on {part.link.name}({name})"
            elif place == where.start and part.intercept and part.size > 1:
                text += " with the other columns at their means"
            texts[name] = f"{text} (default)"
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
    if specification.priors and not outcomes.bayesian:
        found.append("Maximum likelihood does not use the model's priors.")
    return found

"""Whether one fitted model is a special case of another."""

import numpy as np

from simplax.assess.fitted import Fitted
from simplax.errors import ModelError
from simplax.model.layout import Design


def _spans(large: Design, small: Design) -> bool:
    """Whether every predictor of `small` is one of `large`."""
    basis = np.asarray(large.columns).T / np.linalg.norm(large.columns, axis=1)
    wanted = np.column_stack([*small.columns, np.zeros(len(basis)) + small.shift - large.shift])
    left = wanted - basis @ np.linalg.lstsq(basis, wanted)[0]
    return bool((np.linalg.norm(left, axis=0) <= 1e-8 * np.linalg.norm(wanted, axis=0)).all())


def extra_parameters(small: Fitted, large: Fitted) -> tuple[int, int]:
    """How many parameters `large` adds to `small`, and how many of them are sds.

    Raises `ModelError` unless the models are nested.
    """

    def refusal(why: str) -> ModelError:
        return ModelError(f"The models are not nested: {why}. Use sx.compare instead.")

    families = [str(each.layout.family) for each in (small, large)]
    if len({getattr(each.layout.family, "size", 1) for each in (small, large)}) > 1:
        raise ModelError(
            "The fits have different numbers of components, and the statistic then has no "
            "chi-square law. Compare their BIC or their marginal likelihoods."
        )
    if len(small.layout.parts) != len(large.layout.parts):
        raise refusal("their components share different parameters")
    if families[0] != families[1] or small.specification.bounds != large.specification.bounds:
        raise refusal(f"their families ({' and '.join(families)}) or bounds differ")
    flat = {
        part.parameter.name: design.offset is None
        and design.varying is None
        and not np.ptp(design.columns, axis=1).any()
        for part, design in zip(small.layout.parts, small.designs, strict=True)
    }
    flat_masses = all(flat[name] for name in small.layout.family.masses.values())
    pairs = zip(small.layout.parts, large.layout.parts, small.designs, large.designs, strict=True)
    for part, other, design, other_design in pairs:
        name = part.parameter.name
        if name == "weight" and not other.size:
            continue
        if part.link != other.link and not flat[name]:
            raise refusal(f"their links for {name} differ")
        if part.parameter != other.parameter and not flat_masses:
            raise refusal(f"{name} is a probability in one and has log odds in the other")
        if not _spans(other_design, design):
            raise refusal(f"the terms for {name} in the smaller are not among those of the larger")
    if not small.coder.variances.keys() <= large.coder.variances.keys():
        raise refusal("the group terms of the smaller are not among those of the larger")
    if small.layout.free == large.layout.free:
        raise ModelError("The two fits are of the same model, so there is nothing to test.")
    sds = sum(
        len(columns) == 1
        for *_, columns in large.coder.variances.keys() - small.coder.variances.keys()
    )
    return large.layout.free - small.layout.free, sds

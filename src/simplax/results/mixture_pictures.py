"""The panels that only a mixture has."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from simplax.assess import mixtures
from simplax.assess.fitted import Fitted, predictors, some_rows
from simplax.assess.quantities import log_densities
from simplax.report import panels

_ROWS, _DRAWS = 256, 256


def _colour(component: int) -> Any:
    return matplotlib.color_sequences["tab10"][(component + 1) % 10]


def densities(fitted: Fitted, working: np.ndarray, apart: bool) -> np.ndarray:
    """The predictive density, or each component's part of it, averaged over some of the rows."""
    rows = panels.spaced(len(fitted.working), 1 if fitted.uniform else _ROWS)
    draws = mixtures.some_draws(fitted, max(_DRAWS // len(rows) * 4, 8))
    at = predictors(fitted.layout, some_rows(fitted.designs, rows), draws)
    at = at.reshape(len(at), 1, -1).repeat(len(working), axis=1)
    parts: Any = range(fitted.layout.family.size) if apart else [None]  # type: ignore[attr-defined]
    logs = np.array([log_densities(fitted.layout, at, working, part) for part in parts])
    return np.exp(logs).mean(axis=-1) / fitted.specification.width


def components(axes: Axes, fitted: Fitted, x: np.ndarray) -> None:
    curves = densities(fitted, fitted.specification.working_of(x), apart=True)
    for j, curve in enumerate(curves):
        axes.plot(x, curve, "--", color=_colour(j), linewidth=1.1, label=f"component {j + 1}")
    axes.legend(frameon=False, fontsize=8, ncols=1 + len(curves) // 6)


def members(axes: Axes, fitted: Fitted) -> None:
    """The rows by their likeliest component, along a covariate if there is a numeric one."""
    shares, y = mixtures.membership(fitted, None).to_numpy(), fitted.response
    specification, frame = fitted.specification, fitted.frame
    numeric = [name for name in specification.explanatory if frame[name].dtype.kind in "fiu"]
    for j, own in enumerate(shares.T):
        if numeric:
            rows = shares.argmax(axis=1) == j
            panels.points(axes, frame[numeric[0]].to_numpy(float)[rows], y[rows], _colour(j))
        else:
            panels.points(axes, y, own, _colour(j))
    name = specification.response.text
    if numeric:
        axes.set(title="Likeliest component", xlabel=numeric[0], ylabel=name)
    else:
        axes.set(title="Membership", xlabel=name, ylabel="Probability", ylim=(-0.03, 1.03))


def counts(axes: Axes, fitted: Fitted) -> None:
    table = mixtures.counts_table(fitted.outcomes, fitted.index)
    errors = 2 * table["mcse"]
    axes.bar(table.index, table["probability"], yerr=errors, color=panels.FIT, ecolor=panels.DATA)
    axes.locator_params(axis="x", integer=True)
    axes.set(title="Number of components", xlabel="k", ylabel="P(k | data), with 2 MCSE")

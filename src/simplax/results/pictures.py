"""The pictures of a fit. Each is a Matplotlib figure that belongs to no pyplot window."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import chdtri

from simplax.assess import mixtures, profiles, residuals, simulation, summaries
from simplax.assess.fitted import Fitted, check_size, predictors, some_rows
from simplax.assess.grouped import require_groups
from simplax.assess.quantities import Quantity, evaluate
from simplax.errors import ModelError, check_names, probability
from simplax.report import panels
from simplax.results import effect_pictures, mixture_pictures

_MOST_PANELS = 12
Names = str | Sequence[str] | None


class Pictures:
    """What `fit.plot` gives. Unless names are given, a picture shows the first 12."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._specification = fitted, fitted.specification
        self._centre = effect_pictures.centre_of(fitted)
        self._response = fitted.specification.response.text

    @panels.style
    def __call__(self) -> Figure:
        """The fitted density, the quantile residuals, and the first covariates' effects."""
        variables = self._specification.explanatory[:3]
        jumps = self._fitted.coder.jumps
        figure, axes = panels.grid(2 + bool(variables) + len(variables) + jumps)
        self._density(axes[0])
        if jumps:
            mixture_pictures.counts(axes.pop(1), self._fitted)
        self._envelope(axes[1], "quantile", 0.95, None)
        if variables:
            self._scatter(axes[2], "quantile", None)
        for own, variable in zip(axes[3:], variables, strict=True):
            quantity = Quantity.named(self._specification, self._centre)
            effect_pictures.along(own, self._fitted, variable, quantity, 0.95)
        return figure

    @panels.style
    def density(self) -> Figure:
        """The fitted density, averaged over the rows, on the histogram of the response."""
        figure, (axes,) = panels.grid(1, 5.5, 3.8)
        self._density(axes)
        return figure

    @panels.style
    def components(self) -> Figure:
        """A mixture's density, beside its rows' memberships or, if it is unknown, k."""
        fitted = self._fitted
        mixtures.components_of(fitted.outcomes, "This picture", fitted.coder.jumps)
        figure, (left, right) = panels.grid(2, 4.8, 3.6)
        self._density(left)
        (mixture_pictures.counts if fitted.coder.jumps else mixture_pictures.members)(right, fitted)
        return figure

    @cached_property
    def _some_predictors(self) -> np.ndarray:
        """Those of 500 rows, evenly spaced in the order of their location to stand for all."""
        fitted = self._fitted
        at = predictors(fitted.layout, fitted.designs, fitted.centre[:, None])
        ranks = ((np.arange(500) + 0.5) * len(fitted.working) / 500).astype(int)
        return at[:, np.argsort(at[0, :, 0])[ranks]]

    def _density(self, axes: Axes) -> None:
        fitted, specification = self._fitted, self._specification
        y, inside = fitted.response, np.isfinite(fitted.working)
        fineness = 4 if fitted.coder.components else 2
        bins = int(np.clip(fineness * inside.sum() ** (1 / 3) + 4, 8, 60))
        counts, edges = np.histogram(y[inside], bins)
        heights = counts / len(y) / np.diff(edges)
        axes.stairs(heights, edges, fill=True, color="0.82")
        lower, upper = specification.bounds if specification.family.bounded else (-np.inf, np.inf)
        lower = 0 if specification.family.positive else lower
        margin = 0.15 * np.ptp(edges)
        x = np.linspace(max(edges[0] - margin, lower), min(edges[-1] + margin, upper), 258)[1:-1]
        if fitted.coder.components:
            (curve,) = mixture_pictures.densities(fitted, specification.working_of(x), apart=False)
        else:
            own = self._some_predictors.repeat(len(x), -1), specification.working_of(x)
            curve = evaluate(fitted.layout, "density", *own).mean(axis=0) / specification.width
        axes.plot(x, curve, color=panels.FIT)
        if fitted.coder.components and not fitted.coder.jumps:
            mixture_pictures.components(axes, fitted, x)
        top = max(heights.max(), min(curve.max(), 2 * heights.max()))
        axes.set(title="Fitted density", xlabel=self._response, ylabel="Density")
        axes.set_ylim(0, 1.2 * top)
        if sides := list(specification.family.masses):
            ends = [(2 * side - 1) * np.inf for side in sides]
            panels.masses(
                axes,
                [specification.bounds[side] for side in sides],
                [np.mean(fitted.working == end) for end in ends],
                [
                    evaluate(fitted.layout, "mass", self._some_predictors, end).mean()
                    for end in ends
                ],
            )

    @panels.style
    def effects(
        self,
        variables: Names = None,
        what: str | None = None,
        level: float = 0.95,
        *,
        by: str | None = None,
        groups: str | None = None,
        p: float | None = None,
        threshold: float | None = None,
    ) -> Figure:
        """A quantity of `Fit.predict` along each variable, with a curve for each value of `by`.

        The other numbers stay at their medians, and the other factors at their commonest levels.
        With group terms, the curve is of the "typical" group unless `groups` says otherwise, or
        `by` is a grouping column. The "known" group is that of the most rows.
        """
        specification = self._specification
        if variables is None:
            variables = [name for name in specification.explanatory if name != by][:_MOST_PANELS]
        variables = [variables] if isinstance(variables, str) else list(variables)
        check_names("variable", variables, specification.covariates)
        if groups is None and by in specification.grouping_columns:
            groups = "known"
        ids = specification.grouping_columns if groups == "known" else []
        check_names("variable", [by] * (by is not None), specification.covariates + ids)
        if not variables or by in variables:
            raise ModelError("There is no covariate to draw along, apart from any given as by.")
        quantity = Quantity.named(specification, what or self._centre, p, threshold)
        level = probability("level", level)
        figure, axes = panels.grid(len(variables))
        for own, variable in zip(axes, variables, strict=True):
            effect_pictures.along(own, self._fitted, variable, quantity, level, by, groups)
        return figure

    @panels.style
    def residuals(
        self, kind: str = "quantile", level: float = 0.95, *, seed: int | None = None
    ) -> Figure:
        """The residuals against the fitted means, and sorted inside their simulated envelope."""
        figure, (left, right) = panels.grid(2)
        self._scatter(left, kind, seed)
        self._envelope(right, kind, probability("level", level), seed)
        return figure

    def _scatter(self, axes: Axes, kind: str, seed: int | None) -> None:
        fitted = self._fitted
        found = residuals.residuals(fitted, kind, seed).to_numpy()
        kept = np.argsort(found)[panels.spaced(len(found))]
        at = predictors(fitted.layout, some_rows(fitted.designs, kept), fitted.centre[:, None])
        mean = self._specification.stretch(evaluate(fitted.layout, self._centre, at)[:, 0])
        panels.points(axes, mean, found[kept])
        axes.axhline(0, color=panels.FIT, linewidth=0.9)
        name = f"{kind.capitalize()} residual"
        axes.set(
            title="Residuals", xlabel=f"Fitted {self._centre} of {self._response}", ylabel=name
        )

    def _envelope(self, axes: Axes, kind: str, level: float, seed: int | None) -> None:
        panels.sorted_beside(axes, residuals.envelope(self._fitted, kind, None, level, seed), level)
        axes.set(title="Residual envelope", xlabel="Expected", ylabel=f"Sorted {kind} residual")

    @panels.style
    def order_statistics(self, level: float = 0.95, *, seed: int | None = None) -> Figure:
        """The sorted responses, against those of simulated data sets."""
        figure, (axes,) = panels.grid(1, 4.8, 4.2)
        table = residuals.order_statistics(self._fitted, None, probability("level", level), seed)
        panels.sorted_beside(axes, table, level)
        axes.set(title="Order statistics", xlabel="Expected", ylabel=f"Sorted {self._response}")
        return figure

    @panels.style
    def predictive_check(self, draws: int = 30, *, seed: int | None = None) -> Figure:
        """The distribution function of the response, over those of simulated data sets."""
        import arviz_plots
        import xarray as xr

        fitted = self._fitted
        count = check_size(draws, len(fitted.working))
        working = simulation.replicates(fitted, count, fitted.stream(seed, "simulate"))
        kept = panels.spaced(len(working), 1000)
        new = self._specification.from_working(np.sort(working, axis=0)[kept]).T
        groups = {
            "posterior_predictive": xr.Dataset({"y": (("chain", "draw", "row"), new[None])}),
            "observed_data": xr.Dataset({"y": ("row", np.sort(fitted.response)[kept])}),
        }
        figure = _detached(
            arviz_plots.plot_ppc_dist(
                xr.DataTree.from_dict(groups),
                kind="ecdf",
                num_samples=count,
                backend="matplotlib",
                visuals={"remove_axis": False},
                figure_kwargs={"figsize": (5.5, 3.8), "dpi": 130, "layout": "constrained"},
            )
        )
        title = f"The data (black) and {count} simulated data sets"
        figure.axes[0].set(title=title, xlabel=self._response, ylabel="Share at or below")
        return figure

    def _chosen(self, parameters: Names) -> list[str]:
        names = self._fitted.chosen(parameters)
        return names[:_MOST_PANELS] if parameters is None else names

    @panels.style
    def trace(self, parameters: Names = None) -> Figure:
        """The path of each chain."""
        import arviz_plots
        import xarray as xr

        fitted = self._fitted
        fitted.require(True, "A trace")
        names = self._chosen(parameters)
        draws = fitted.outcomes.draws[fitted.index]
        kept = panels.spaced(draws.shape[-1], 1000)
        values = draws[[fitted.coder.names.index(name) for name in names]][..., kept]
        posterior = xr.Dataset(
            {"value": (("parameter", "chain", "draw"), values)},
            {"parameter": names, "chain": np.arange(draws.shape[1]), "draw": kept},
        )
        size = 4.2 * min(len(names), 3), 2.1 * -(-len(names) // 3) + 0.3
        figure = _detached(
            arviz_plots.plot_trace(
                xr.DataTree.from_dict({"posterior": posterior}),
                backend="matplotlib",
                col_wrap=3,
                visuals={"trace": {"linewidth": 0.5, "alpha": 0.8}},
                figure_kwargs={"figsize": size, "dpi": 130, "layout": "constrained"},
            )
        )
        for axes, name in zip(figure.axes, names, strict=False):
            axes.set_title(name)
        return figure

    @panels.style
    def profile(self, parameters: Names = None, level: float = 0.95) -> Figure:
        """Each parameter's profile deviance, beside the parabola of its standard error."""
        fitted = self._fitted
        names = self._chosen(parameters)
        curves, cut = profiles.curves(fitted, names), probability("level", level)
        figure, all_axes = panels.grid(len(names), 3.6, 2.6)
        for axes, name in zip(all_axes, names, strict=True):
            own = curves[(curves["parameter"] == name) & np.isfinite(curves["value"])]
            place = fitted.coder.names.index(name)
            x = np.union1d(own["value"], np.linspace(own["value"].min(), own["value"].max(), 100))
            sd = fitted.outcomes.columns["sd"][fitted.index, place]
            # Between the points found, the signed root of the deviance is nearly straight.
            root = np.where(own["value"] < fitted.estimate[place], -1, 1) * own["deviance"] ** 0.5
            root = root.set_axis(own["value"]).reindex(x).interpolate("pchip")
            axes.plot(x, root.to_numpy() ** 2, color=panels.FIT, label="profile")
            with np.errstate(all="ignore"):
                parabola = ((x - fitted.estimate[place]) / sd) ** 2
            axes.plot(x, parabola, ":", color=panels.DATA, label="quadratic")
            axes.axhline(chdtri(1, 1 - cut), color="0.6", lw=0.8, label=f"{100 * cut:g}% limit")
            axes.set(xlabel=name, ylabel="Deviance", ylim=(-0.3, 11))
        all_axes[0].legend(frameon=False, fontsize=8, loc="upper center")
        return figure

    @panels.style
    def group_effects(self, level: float = 0.95) -> Figure:
        """Each level's effect with its interval, in order of size."""
        fitted = require_groups(self._fitted, "This picture")
        table = fitted.effects_table(probability("level", level))
        terms = list(table.groupby(["grouping", "term"], sort=False))
        figure, all_axes = panels.grid(len(terms), 4.2, 4.2)
        for axes, ((grouping, term), rows) in zip(all_axes, terms, strict=True):
            own = rows.sort_values("estimate").iloc[panels.spaced(len(rows), 300)]
            y = np.arange(len(own))
            width, size = min(1.5, 60 / len(y)), min(4, 1 + 100 / len(y))
            axes.hlines(y, own["lower"], own["upper"], color=panels.FIT, linewidth=width)
            axes.plot(own["estimate"], y, "o", color=panels.FIT, markersize=size)
            axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)
            names = [name[:24] for name in own.index.get_level_values("level")] * (len(y) <= 30)
            axes.set_yticks(y[: len(names)], names)
            axes.set(xlabel=f"Effect on {term}, {100 * level:g}% interval", ylabel=grouping)
        return figure

    @panels.style
    def cloning(self) -> Figure:
        """Each variance and the largest eigenvalue against the clones, beside the 1 / K line."""
        table = summaries.cloning(self._fitted)
        figure, (left, right) = panels.grid(2, 4.8, 3.6)
        # If not all can be shown, those that fall the least matter the most.
        slowest = table.iloc[-1, 2:].nlargest(10).index
        for axes, names in ((left, list(slowest)), (right, ["largest_eigenvalue"])):
            lines = axes.loglog(table.index, table[names], "o-", markersize=3, linewidth=0.9)
            lines += axes.loglog(table.index, table["if_identified"], "k--", linewidth=1.2)
            axes.legend(lines, [*names, "1 / K"], frameon=False, fontsize=7, loc="lower left")
            axes.minorticks_off()
            axes.set_xticks(table.index, map(str, table.index))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set(xlabel="Clones, K", ylim=(0.5 * table.min().min(), 2 * table.max().max()))
        left.set(title="Variances", ylabel=f"Share of that at K = {table.index[0]}")
        right.set(title="Largest eigenvalue of the covariance")
        return figure

    def __repr__(self) -> str:
        names = [name for name in vars(Pictures) if not name.startswith("_")]
        return f"<Pictures: call fit.plot(), or its {', '.join(names)}>"


def _detached(collection: Any) -> Figure:
    """ArviZ draws through pyplot, which would keep the figure open."""
    from matplotlib import pyplot

    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    return figure

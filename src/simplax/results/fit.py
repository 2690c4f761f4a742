"""One fitted model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simplax.assess.predict import predict
from simplax.errors import DataError, Status, probability
from simplax.formula import checks, frames
from simplax.outcomes import Outcomes
from simplax.report import tables

if TYPE_CHECKING:
    import xarray


class Fit:
    """The result of `Model.fit`, or one of the results of `Model.fit_many`."""

    def __init__(self, outcomes: Outcomes, index: int, seed: int) -> None:
        self._outcomes, self._index, self._coder = outcomes, index, outcomes.coder
        self.method = outcomes.method
        self.seed = seed
        self.status: Status = outcomes.status[index]
        self.reason: str = outcomes.message[index] or outcomes.reason[index]
        """Why the status is not `ok`."""
        self.sampler: str | None = outcomes.sampler[index] or None
        """The rung of the ladder that made the draws."""
        self.nobs = int(outcomes.datasets.counts[index])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Estimates, intervals and, for MCMC, diagnostics: one row for each parameter."""
        columns = self._outcomes.columns_at(slice(self._index, self._index + 1), level)
        index = pd.Index(self._coder.names, name="parameter")
        return pd.DataFrame({name: values[0] for name, values in columns.items()}, index)

    @property
    def data(self) -> pd.DataFrame:
        """The rows and columns that were fitted, with their original index."""
        datasets = self._outcomes.datasets
        return datasets.frame.iloc[datasets.rows(self._index)]

    def _require(self, bayesian: bool, name: str) -> None:
        if self._outcomes.bayesian != bayesian:
            method = "mcmc" if bayesian else "ml"
            raise AttributeError(f'Only a fit with method="{method}" has {name}.')

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, on the scale of the response."""
        self._require(False, "loglik")
        return float(self._outcomes.loglik[self._index])

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimates, or of the posterior."""
        if self._outcomes.bayesian:
            matrix = np.cov(self._draws.reshape(len(self._draws), -1))
        else:
            matrix = self._outcomes.covariance[self._index]
        return pd.DataFrame(matrix, self._coder.names, self._coder.names, copy=True)

    def _require_estimates(self) -> None:
        if np.isnan(self._outcomes.columns["estimate"][self._index]).all():
            raise DataError(
                f"This fit has no estimates. Its status is {self.status}: {self.reason}"
            )

    @property
    def _draws(self) -> np.ndarray:
        self._require_estimates()
        return self._outcomes.draws[self._index]

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The draws for ArviZ. Coefficients lie along `mu_term`, `phi_term` and so on."""
        self._require(True, "idata")
        from arviz_base import from_dict

        coder, draws = self._coder, np.moveaxis(self._draws, 0, -1).copy()
        posterior: dict[str, Any] = {}
        for (name, terms), where in zip(coder.terms.items(), coder.layout.slices, strict=True):
            posterior[name] = draws[..., where] if terms else draws[..., where.start]
        response = coder.specification.response.text.replace("/", "\N{DIVISION SLASH}")
        observed = checks.response_values(coder.specification, self.data)
        dims = {name: [f"{name}_term"] for name, terms in coder.terms.items() if terms}
        tree = from_dict(
            {"posterior": posterior},
            dims=dims,
            coords={dim: np.array(coder.terms[name]) for name, (dim,) in dims.items()},
        )
        rows = {"row": self.data.index.to_flat_index()}
        data = from_dict(
            {"observed_data": {response: observed}}, dims={response: ["row"]}, coords=rows
        )
        tree["observed_data"] = data["observed_data"]
        tree["posterior"].attrs.update(inference_library="simplax", sampler=self.sampler)
        return tree

    @property
    def priors(self) -> dict[str, str]:
        """The prior of each parameter, as text. Empty for ML, which uses none."""
        if not self._outcomes.bayesian or self.status == Status.INVALID_DATA:
            return {}
        coder, texts = self._coder, {}
        means, sds = self._outcomes.default_priors[self._index]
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
        return texts

    @property
    def notes(self) -> list[str]:
        """Advice that is not a failure."""
        outcomes, index, notes = self._outcomes, self._index, []
        specification = self._coder.specification
        if specification.missing == "drop" and (dropped := outcomes.datasets.dropped[index]):
            notes.append(f"Left out for missing values: {dropped} of {dropped + self.nobs} rows.")
        if outcomes.modes[index] > 1:
            notes.append(
                f"The posterior has {outcomes.modes[index]} modes, so a mean and an interval may "
                "describe it poorly. Look at the draws in idata."
            )
        if specification.priors and not outcomes.bayesian:
            notes.append("Maximum likelihood does not use the model's priors.")
        return notes

    def predict(
        self, data: frames.Table = None, what: str = "mean", level: float = 0.95
    ) -> pd.DataFrame:
        """The response's mean, or a parameter of the family, for each row of `data`.

        Columns are `estimate`, `sd`, `lower` and `upper`; the interval is for the quantity, not
        for a new observation. The mean lies within the model's bounds, and `mu` in (0, 1).
        Without `data`, the fitted rows are predicted.
        """
        self._require_estimates()
        outcomes, index = self._outcomes, self._index
        arguments = (
            self._coder,
            self.data if data is None else data,
            what,
            probability("level", level),
        )
        if outcomes.bayesian:
            return predict(*arguments, self._draws, None)
        return predict(*arguments, outcomes.columns["estimate"][index], outcomes.covariance[index])

    def __repr__(self) -> str:
        specification = self._coder.specification
        links = [
            f"{part.link.name}({part.parameter.name})"
            for part in self._coder.layout.parts
            if not part.constant
        ]
        facts = {
            "Family": str(specification.family)
            + (f", with {' and '.join(links)}" if links else ""),
            "Formula": "; ".join(specification.formulas),
            "Rows": str(self.nobs),
        }
        if specification.bounds != (0, 1):
            facts["Bounds"] = "{:g} to {:g}".format(*specification.bounds)
        if self.sampler:
            _, chains, draws = self._draws.shape
            facts["Method"] = (
                f"MCMC ({self.sampler}), {chains} chains of {draws} draws, seed {self.seed}"
            )
        elif not self._outcomes.bayesian:
            facts["Method"] = f"maximum likelihood, log-likelihood {self.loglik:.3f}"
        facts["Status"] = f"{self.status}: {self.reason}" if self.reason else self.status
        return tables.fit_report(facts, self.summary(), self.priors, self.notes)

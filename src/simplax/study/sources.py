"""Where a study's covariates and outliers come from."""

import math
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

from simplax import runtime
from simplax.errors import ModelError, check_names, number
from simplax.formula.priors import as_distribution
from simplax.model.laws import Law, describe, draw_each
from simplax.model.layout import padded_length
from simplax.programs import Program
from simplax.study.settings import Settings, is_list


class Sampler(Protocol):
    """A user's own source of numbers, written in JAX."""

    def __call__(self, key: PRNGKeyArray, n: int, /) -> Array: ...


@Program
def _from_function(streams: Array, active: Array, function: Sampler, length: int) -> Array:
    return runtime.each(
        lambda one: jnp.asarray(function(runtime.as_key(one), length)), active, streams
    )


class Source:
    """A distribution or its text, a function of a key and n, or a list that repeats in turn."""

    def __init__(self, value: Any, what: str) -> None:
        self._what = what
        self._pattern: pd.Series | None = None
        self._law: Law | None = None
        self._function: Sampler | None = None
        self.levels: np.ndarray | None = None
        """Every value that a discrete distribution can take."""
        if is_list(value):
            self._pattern = pd.Series(list(value))
            if self._pattern.empty or self._pattern.isna().any() or any(map(is_list, value)):
                raise ModelError(
                    f"{what} is {value!r}. List one or more numbers, or names of levels."
                )
            numeric = self._pattern.dtype.kind in "if"
            self.text = repr(self._pattern.astype(float if numeric else str).tolist())
        elif callable(value) and not hasattr(value, "log_prob"):
            self._function = value
            # A function is known by what it draws: its name says nothing of its body.
            probe = self.draw(np.zeros(1, np.uint64), 64).astype(np.float32)
            self.text = f"function {runtime.fingerprint(probe.tolist())}"
        else:
            distribution = as_distribution(value, what)
            if distribution.shape() != ():
                raise ModelError(
                    f"{what} has the shape {distribution.shape()}. Give a scalar distribution."
                )
            self._law, self.text = Law.of(distribution), describe(distribution)
            if distribution.has_enumerate_support:
                self.levels = np.asarray(distribution.enumerate_support())

    def draw(self, streams: runtime.Streams, n: int) -> np.ndarray:
        """`n` values from each stream."""
        if self._pattern is not None:
            return np.broadcast_to(np.resize(self._pattern.to_numpy(), n), (len(streams), n))
        pieces = []
        for chunk in runtime.chunks(np.broadcast_to(0.0, (len(streams), padded_length(n)))):
            arguments = chunk.select(streams), chunk.active
            if self._law is not None:
                drawn = draw_each(*arguments, self._law, length=padded_length(n))[:, :n]
            else:
                drawn = _from_function(*arguments, function=self._function, length=n)
            if drawn.shape[1:] != (n,):
                raise ModelError(f"{self._what} returned the shape {drawn.shape[1:]} for n = {n}.")
            pieces.append(chunk.trim(drawn))
        return np.concatenate(pieces)


class Contamination:
    """Outliers, which replace the responses in a share of each data set's rows."""

    def __init__(self, settings: Settings, n: int) -> None:
        check_names("setting of contamination", settings, ("share", "from"))
        self.count, self._n = 0, n
        if not settings:
            return
        if len(settings) < 2:
            raise ModelError(
                "contamination needs a share and a source: "
                '{ share = 0.05, from = "Uniform(0.9, 1)" }.'
            )
        share = number("contamination.share", settings["share"])
        if not 0 <= share <= 1:
            raise ModelError(
                f"contamination.share is {share:g}. Give a number from 0 to 1, such as 0.05."
            )
        self.count = math.floor(share * n + 0.5 + 1e-9)
        self._source = Source(settings["from"], "contamination.from")
        if self._source.draw(np.zeros(1, np.uint64), 1).dtype.kind not in "fiub":
            raise ModelError(f"contamination.from is {self._source.text}. It must give numbers.")

    @property
    def description(self) -> list[Any] | None:
        return [self.count, self._source.text] if self.count else None

    def draw(self, replicates: np.ndarray, truth: str) -> tuple[Any, np.ndarray]:
        """Their places in an array of (replicates, rows), and their values."""
        lots = Source("Uniform(0, 1)", "").draw(runtime.streams(replicates, truth, "rows"), self._n)
        places = np.arange(len(replicates))[:, None], np.argsort(lots, axis=1)[:, : self.count]
        return places, self._source.draw(runtime.streams(replicates, truth, "outliers"), self.count)

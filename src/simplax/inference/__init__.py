"""Engines. Each takes a batch of targets (see `simplax.Target`) and knows nothing else."""

from simplax.inference.cloning import Clonings, clone
from simplax.inference.ladder import Posteriors, sample
from simplax.inference.likelihood import Maxima, log_likelihood_at, maximize

__all__ = ["Clonings", "Maxima", "Posteriors", "clone", "log_likelihood_at", "maximize", "sample"]

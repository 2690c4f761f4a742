"""Engines. Each takes a batch of targets (see `simplax.Target`) and knows nothing else."""

from simplax.inference.ladder import Posteriors, sample
from simplax.inference.likelihood import Maxima, maximize

__all__ = ["Maxima", "Posteriors", "maximize", "sample"]

"""Engines. Each takes a batch of targets (see `simplax.Target`) and knows nothing else."""

from simplax.inference.cloning import Clonings, clone
from simplax.inference.ladder import Posteriors, sample
from simplax.inference.likelihood import Maxima, maximize

__all__ = ["Clonings", "Maxima", "Posteriors", "clone", "maximize", "sample"]

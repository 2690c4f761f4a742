"""The figures of the source papers, which the experiments, the checks and the tests all read.

A figure is as printed, or else recomputed by code that shares nothing with simplax.
"""

import numpy as np

NONE = np.nan
"""Stands where a paper prints no figure, or where none has been recomputed."""

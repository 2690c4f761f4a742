"""What the checks and the tests of mixtures let pass."""

FALSE_ALARM = 1e-4
"""The least p-value that passes. The whole script makes a few hundred tests."""
FARTHEST = 4
"""The most Monte Carlo standard errors that pass."""
LEAST_MOVED = 0.1
"""A move that is always refused would keep the prior too, so this share of draws must change k."""

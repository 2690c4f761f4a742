"""Regression models as targets: parameters, priors, log-density and simulation."""

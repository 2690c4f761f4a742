"""Mixtures: their targets, Gibbs allocation, reversible jump and relabelling."""

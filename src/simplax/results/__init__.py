"""Fits, their summaries and their predictions."""

"""Regression for responses that are not normal, and Monte Carlo studies of it, on JAX."""

import lazy_loader

# Names load on first use, so that `import simplax` does not start JAX's back end.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

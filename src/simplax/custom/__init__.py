"""Users' own models: a NumPyro model or a JAX log-density, through the engines of every other."""

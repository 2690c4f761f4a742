"""Monte Carlo studies: a grid of conditions, simulated, fitted, stored and scored."""

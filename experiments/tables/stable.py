"""The stable paper (Pesquisa Operacional, 2022), in Buckle's skewness and scale."""

from experiments.tables import NONE

TABLE_1 = [-1.9414, 0.016819, 0.02363, 0.0288, -0.0471, 0.145882, 0.8096]
"""The intercept, the slopes of height, age, male and smoker, S and R squared."""
# By the bound on mu: the printed means of mu, sigma, alpha and beta, and the recomputed with sds.
TABLE_2 = {
    2: ([1.997, 0.739, 1.912, -0.076], [1.987, 0.769, 1.29, 0.68], [0.014, 0.028, 0.05, 0.04]),
    10: (NONE, [2.692, 0.575, 1.754, -0.95], [0.043, 0.018, 0.054, 0.05]),
}
# The printed mean, and the recomputed mean and sd with each coefficient within 10 of zero.
TABLE_3 = {
    "mu.Intercept": (2.015, -3.73, 0.21),
    "mu.height": (-0.0119, 0.0372, 0.0018),
    "mu.age": (0.2394, 0.053, 0.010),
    "mu.male": (0.2355, 0.088, 0.028),
    "mu.smoker": (0.0499, -0.02, 0.07),
    "sigma.Intercept": (-0.8975, -4.28, 0.43),
    "sigma.height": (-0.0066, 0.0177, 0.0036),
    "sigma.age": (0.0854, 0.011, 0.018),
    "sigma.male": (0.3526, 0.15, 0.06),
    "sigma.smoker": (0.1683, 0.17, 0.11),
    "alpha": (1.975, 1.966, 0.028),
    "beta": (-0.014, -0.05, 0.28),
}
TABLE_5 = {"mu": 8.791, "sigma": 1.393, "alpha": 1.65, "beta": -0.23}
TABLE_5_SDS = [0.173, 0.103, 0.14, 0.70]

"""Paz (2017). The L-logistic law's median m and shape b are mu and phi here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


def by_component(values: Mapping[str, Sequence]) -> dict:
    """A mixture's values by name, as {"mu[1].x": 0.3, "mu[2].x": 0.7} from {"mu.x": [0.3, 0.7]}."""
    named = {}
    for name, own in values.items():
        parameter, dot, term = name.partition(".")
        named |= {f"{parameter}[{j}]{dot}{term}": value for j, value in enumerate(own, 1)}
    return named


CRITERIA = ["lppd", "eaic", "ebic", "dic"]
"""In the order of Tables 13 to 17. What the thesis prints as WAIC is lppd."""

# Chapter 2.


class Election(NamedTuple):
    """A year's rows of Tables 1 and 2."""

    prior: tuple[float, float, float]
    """a, c and d: each scale is Gamma(a, 0.1), and each shape Gamma(c, d)."""
    factors: list[float]
    scales: list[float]
    shapes: list[float]
    weights: list[float]
    majority: float
    """P(X > 50)."""

    @property
    def values(self) -> dict[str, float]:
        return by_component({"mu": self.scales, "shape": self.shapes, "weight": self.weights})


# fmt: off
ELECTIONS = {
    1994: Election((4, 49, 7), [560.0, 133.3, 426.8],
                   [15.57, 28.45], [5.81, 5.18], [0.45, 0.55], 3.15e-6),
    1998: Election((5, 49, 7), [753.7, -7.9, 761.6],
                   [13.91, 22.56, 34.49], [5.38, 6.66, 6.69], [0.47, 0.28, 0.25], 9.76e-5),
    2002: Election((5, 45, 5), [607.9, -3.1, 610.9],
                   [21.01, 31.65, 44.01], [7.18, 8.19, 8.57], [0.28, 0.42, 0.30], 0.0175),
    2006: Election((7, 10, 1), [625.6, -9.4, 635.1],
                   [39.64, 48.69, 58.96], [11.04, 9.65, 8.72], [0.36, 0.42, 0.22], 0.273),
    2010: Election((7, 10, 0.5), [562.2, 18.3, 543.8],
                   [50.17, 62.48], [10.10, 18.12], [0.84, 0.16], 0.459),
}
# fmt: on
HPD_1994 = [(14.09, 17.04), (26.97, 31.00), (4.42, 7.21), (4.00, 6.50), (0.27, 0.61), (0.39, 0.73)]
LOG_MARGINALS_1994 = {1: -273.26, 2: -268.10, 3: -265.46}
"""Recomputed, for each number of components."""

# Chapter 3.

EIGHT = np.array([0.10, 0.15, 0.22, 0.48, 0.55, 0.80, 0.86, 0.90])
"""Not the thesis's: a sample small enough to sum over its allocations, for k = 1, ..., 5."""
EIGHT_LOG_MARGINALS = np.array([-6.4898, -5.9726, -4.4541, -3.6016, -3.0314])
EIGHT_POSTERIOR = np.array([0.0166, 0.0279, 0.1275, 0.2990, 0.5289])


class Design(NamedTuple):
    mu: list[float]
    sigma2: list[float]
    weight: list[float]
    printed: dict[int, float]
    """Table 3: P(true k) by sample size, from one data set each."""

    @property
    def values(self) -> dict[str, float]:
        return by_component({"mu": self.mu, "sigma2": self.sigma2, "weight": self.weight})


DESIGNS = {
    "M1": Design([0.34, 0.72], [0.8, 1.5], [0.5, 0.5], {100: 0.687, 500: 0.98, 1000: 0.987}),
    "M2": Design([0.08, 0.4], [2, 1], [0.65, 0.35], {100: 0.853, 500: 0.985, 1000: 0.994}),
    "M3": Design([0.23, 0.58], [1.8, 0.8], [0.3, 0.7], {100: 0.771, 500: 0.984, 1000: 0.988}),
    "M4": Design(
        [0.3, 0.55, 0.8], [0.2, 0.1, 0.2], [0.2, 0.3, 0.5], {300: 0.632, 500: 0.939, 1000: 0.937}
    ),
    "M5": Design(
        [0.15, 0.47, 0.75], [5, 0.2, 0.8], [0.25, 0.45, 0.3], {400: 0.591, 500: 0.816, 1000: 0.867}
    ),
    "M6": Design(
        [0.1, 0.5, 0.9], [6, 0.5, 8], [0.3, 0.5, 0.2], {400: 0.793, 500: 0.898, 1000: 0.952}
    ),
}
# Posterior means of the means, dispersions and weights, and where they are printed their sds.
TABLE_4 = {
    "M1": [0.33, 0.71, 0.69, 1.57, 0.46, 0.54],
    "M2": [0.082, 0.40, 1.99, 0.98, 0.70, 0.30],
    "M3": [0.21, 0.61, 1.86, 0.91, 0.29, 0.71],
    "M4": [0.30, 0.55, 0.80, 0.20, 0.12, 0.18, 0.18, 0.31, 0.51],
    "M5": [0.16, 0.47, 0.76, 5.25, 0.21, 0.77, 0.24, 0.45, 0.31],
    "M6": [0.10, 0.50, 0.89, 7.34, 0.58, 7.50, 0.31, 0.51, 0.18],
}
TABLE_4_SDS = {
    "M1": [0.005, 0.006, 0.061, 0.134, 0.019, 0.016],
    "M2": [0.001, 0.006, 0.118, 0.092, 0.015, 0.015],
    "M3": [0.009, 0.005, 0.239, 0.066, 0.018, 0.018],
}
TABLE_5 = [0.073, 0.923, 0.005, 0.0004, 0]
TABLE_5_RECOMPUTED = [0, 0.31, 0.55, 0.13, 0.02]
"""To within 0.05."""
TABLE_6 = [0.59, 0.73, 0.09, 0.21, 0.69, 0.31]

# Chapter 4. Models 0 to 3 have the covariate in neither part, the location, the spread and both.

# As printed: DIC, log marginal likelihood, EAIC and EBIC.
TABLE_7 = [
    [-6521.25, 3627.94, -6505.70, -6447.71],
    [-11122.33, 5544.93, -11112.94, -11066.55],
    [-6537.52, 3769.03, -6523.05, -6465.05],
    [-11146.01, 5553.88, -11133.90, -11075.91],
]
# By importance sampling: DIC, log marginal likelihood, and the highest log-likelihood. M3's
# posterior is a long, bent ridge, so its figures are those of validation/ridge.py.
TABLE_7_RECOMPUTED = [
    [-6525.0, 3239.1, 3267.5],
    [-11123.7, 5529.4, 5568.9],
    [-7585.1, 3763.7, 3799.6],
    [-11164.8, 5539.7, 5584.0],
]
TABLE_8 = [[1703, 736], [2325, 114]]
# The thesis prints the two means themselves, 0.585 and 0.732, as the intercepts.
TABLE_9_M0 = [0.343, 1.005, -2.336, -1.603, 0.693]
TABLE_9_M0_RECOMPUTED = [0.341, 1.005, -2.416, -1.622, 0.691]
# The printed estimate and 95% interval, and the recomputed estimate.
TABLE_9_M1 = {
    "mu[1].Intercept": (1.301, 1.279, 1.318, 1.296),
    "mu[1].poverty": (-1.396, -1.426, -1.360, -1.390),
    "mu[2].Intercept": (1.598, 1.537, 1.653, 1.590),
    "mu[2].poverty": (-1.827, -1.924, -1.734, -1.812),
    "sigma2[1].Intercept": (-3.045, -3.092, -2.993, -3.103),
    "sigma2[2].Intercept": (-3.189, -3.473, -2.948, -3.073),
    "weight[1]": (0.810, 0.714, 0.877, 0.792),
}

# Chapter 5.

# By m and b: E[Y], E[Y^2] and the variance, to five decimals, of which the thesis prints three.
TABLE_10 = {
    (0.2, 1): [0.28280, 0.14480, 0.06483],
    (0.5, 1): [0.5, 0.33333, 0.08333],
    (0.8, 1): [0.71720, 0.57921, 0.06483],
    (0.2, 3): [0.21571, 0.05631, 0.00978],
    (0.5, 3): [0.5, 0.26871, 0.01871],
    (0.8, 3): [0.78429, 0.62490, 0.00978],
}
# By quadrature. Each line has n, b, and then the bias and RMSE of m at 0.2, 0.5 and 0.9.
_TABLE_12 = """
 50 .3  .087  .143   .001  .131  -.086  .125
 50 .5  .041  .087   .001  .100  -.035  .063
 50  1  .012  .041   .000  .057  -.009  .025
 50  2  .0031 .0198  .0002 .0300 -.0022 .0114
 50  4  .0008 .0098  .0001 .0152 -.0005 .0055
100 .3  .052  .103   .000  .112  -.047  .079
100 .5  .022  .060   .000  .078  -.018  .039
100  1  .0057 .0285  .0000 .0423 -.0044 .0168
100  2  .0015 .0140  .0000 .0216 -.0011 .0080
100  4  .0004 .0070  .0000 .0109 -.0003 .0039
500 .3  .0125 .0437  .0003 .0608 -.0095 .0264
500 .5  .0047 .0255  .0002 .0379 -.0034 .0147
500  1  .0012 .0125  .0001 .0193 -.0008 .0071
500  2  .0003 .0062  .0000 .0097 -.0002 .0035
500  4  .0001 .0031  .0000 .0049  .0000 .0017
"""
_TABLE_12_SHAPE = {50: [".013", ".120"], 100: [".008", ".085"], 500: [".002", ".038"]}
"""The bias and RMSE of b, over b."""


class Recovery(NamedTuple):
    """A bias and an RMSE of Table 12, as recomputed."""

    figures: np.ndarray
    errors: np.ndarray
    """The standard errors that come from the recomputation's own simulated data."""
    rounding: float


def table_12(n: int, mu: float, phi: float, parameter: str) -> Recovery:
    texts, unit = _TABLE_12_SHAPE[n], phi
    if parameter == "mu":
        lines = map(str.split, _TABLE_12.strip().splitlines())
        cells = {(int(size), float(shape)): own for size, shape, *own in lines}
        texts, unit = np.reshape(cells[n, phi], (3, 2))[[0.2, 0.5, 0.9].index(mu)], 1
    figures = unit * np.array(texts, float)
    replicates, relative = (1000, 0.025) if n == 500 else (4000, 0.013)
    errors = figures[1] * np.array([replicates**-0.5, relative])
    return Recovery(figures, errors, unit * 0.5 * 10.0 ** -len(texts[0].partition(".")[2]))


# By phi and the share of outliers, at n = 100: the beta's bias and RMSE, then the L-logistic's.
TABLE_13 = {(10, 0.02): [0.079, 0.080, -0.018, 0.023], (10, 0.08): [0.21, 0.21, 0.012, 0.020]}
TABLE_13_BY_ML = {
    (10, 0.02): [0.076, 0.076, -0.020, 0.024],
    (10, 0.05): [0.151, 0.151, -0.013, 0.018],
    (10, 0.08): [0.204, 0.204, 0.005, 0.016],
    (30, 0.02): [0.081, 0.081, -0.005, 0.009],
    (30, 0.05): [0.159, 0.160, 0.002, 0.007],
    (30, 0.08): [0.212, 0.212, 0.016, 0.018],
}
# The estimate and 95% HPD interval of mu and of phi, then the criteria.
TABLE_14 = {
    "llogistic": ([0.86, 0.85, 0.87, 4.04, 3.42, 4.72], [155.13, -304.30, -299.05, -306.34]),
    "beta": ([0.85, 0.84, 0.86, 37.81, 27.55, 47.83], [150.90, -295.33, -290.08, -297.34]),
}
# With the printed rows 1 and 2 swapped back: the criteria, then the recomputed DIC and elpd.
TABLE_15 = {
    "L0": ([259.34, -512.94, -506.72, -514.92], [-514.97, 257.62]),
    "L1": ([316.57, -624.78, -615.44, -627.83], [-627.71, 314.12]),
    "L2": ([277.67, -545.51, -536.17, -548.56], [-548.47, 273.67]),
    "L3": ([319.65, -627.47, -615.02, -631.48], [-631.50, 315.72]),
    "B0": ([239.45, -472.90, -466.67, -474.90], [-474.90, 237.37]),
    "B1": ([283.41, -556.95, -547.62, -559.92], [-560.00, 279.32]),
    "B2": ([243.28, -478.06, -468.72, -481.07], [-481.10, 240.70]),
    "B3": ([301.91, -591.85, -579.41, -595.82], [-596.02, 297.87]),
}
# The printed means, then the recomputed ML estimates and log-likelihood. The thesis models
# -log(phi), so the signs of its shape coefficients are reversed here.
TABLE_16 = {
    "L0": ([-3.354, 0.08], [-3.357, 0.082, 259.481]),
    "L1": ([-4.78, 5.78, 0.44], [-4.780, 5.785, 0.450, 316.872]),
    "L2": ([-4.03, 0.87, -2.56], [-4.029, 0.866, -2.535, 277.236]),
    "L3": ([-4.77, 5.64, 0.76, -1.14], [-4.766, 5.652, 0.756, -1.101, 319.743]),
    "B0": ([-2.239, 1.78], [-2.244, 1.796, 239.448]),
    "B1": ([-3.47, 3.74, 2.44], [-3.479, 3.750, 2.457, 283.007]),
    "B2": ([-2.54, 2.49, -1.53], [-2.554, 2.511, -1.547, 243.535]),
    "B3": ([-4.02, 4.95, 3.94, -4.28], [-4.024, 4.941, 3.961, -4.273, 301.960]),
}
HPD_L3 = {"lower": [-5.00, 4.68, 0.48, -2.05], "upper": [-4.53, 6.61, 1.03, -0.19]}

# Chapter 6.

# Without state effects: the intercept, the slope and the log shape, with their HPD intervals.
TABLE_17 = {
    "estimate": [1.35, -1.47, 2.77],
    "lower": [1.34, -1.49, 2.73],
    "upper": [1.36, -1.45, 2.80],
}
TABLE_17_CRITERIA = [5530.48, -11051.84, -11034.44, -11054.81]
TABLE_17_BY_ML = [1.405, -1.550, 2.860, 0.00239, 5720.6, -0.04, 0.12]
"""With them, recomputed: those three, D, the log-likelihood, and the lowest and highest effect."""


class Panel(NamedTuple):
    """Units seen at times 1, 2, ..., with a value of each coefficient for each component."""

    units: int
    coefficients: dict[str, list[float]]
    weights: np.ndarray
    """A row for each time."""
    variance: float

    @property
    def values(self) -> dict[str, float]:
        values = by_component(self.coefficients) | {"mu.sd(Intercept|unit)": self.variance**0.5}
        for (time, component), weight in np.ndenumerate(self.weights):
            if 0 < weight < 1:
                values[f"weight[{component + 1}].t[{time + 1}]"] = weight
        return values


# A fit numbers exchangeable components by their means, so the printed first two change places.
TABLE_18 = Panel(
    units=100,
    coefficients={
        "mu.Intercept": [-2.5, -1.0, -1.8],
        "mu.x": [1.0, 2.3, 1.6],
        "mu.t": [0.5, 1.0, 1.9],
        "phi.Intercept": [0.2, 0.7, 1.0],
    },
    weights=np.array(
        [
            [0.6, 0.4, 0],
            [0.25, 0.45, 0.3],
            [0.32, 0.35, 0.33],
            [0.2, 0.4, 0.4],
            [0.5, 0.5, 0],
            [0.7, 0.3, 0],
        ]
    ),
    variance=1,
)
# Of the printed 95% HPD intervals.
TABLE_18_WIDTHS = {
    "mu.Intercept": [0.81, 0.59, 1.18],
    "mu.x": [0.36, 0.28, 0.31],
    "mu.t": [0.19, 0.14, 0.36],
    "phi.Intercept": [0.22, 0.29, 0.42],
}
TABLE_18_VARIANCE_WIDTH = 0.67
TABLE_19 = Panel(
    units=75,
    coefficients={
        "mu.Intercept": [-1.79, -2.81],
        "mu.t": [0.35, 0.65],
        "phi.Intercept": [1.48, 1.43],
    },
    weights=np.array([[1, 0], *[[0.026, 0.974]] * 3, [1, 0]]),
    variance=0.043,
)

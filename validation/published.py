"""Figures from Paz (2017), chapter 5, and the main job checked against them."""

from pathlib import Path

import numpy as np

import simplax as sx

# Table 16: posterior means as printed, then the ML estimates and log-likelihood as recomputed.
# The thesis models -log(phi), so the signs of its shape coefficients are reversed here.
TABLE_16 = {
    "L0": ([-3.354, 0.08], [-3.357, 0.082], 259.481),
    "L1": ([-4.78, 5.78, 0.44], [-4.780, 5.785, 0.450], 316.872),
    "L2": ([-4.03, 0.87, -2.56], [-4.029, 0.866, -2.535], 277.236),
    "L3": ([-4.77, 5.64, 0.76, -1.14], [-4.766, 5.652, 0.756, -1.101], 319.743),
    "B0": ([-2.239, 1.78], [-2.244, 1.796], 239.448),
    "B1": ([-3.47, 3.74, 2.44], [-3.479, 3.750, 2.457], 283.007),
    "B2": ([-2.54, 2.49, -1.53], [-2.554, 2.511, -1.547], 243.535),
    "B3": ([-4.02, 4.95, 3.94, -4.28], [-4.024, 4.941, 3.961, -4.273], 301.960),
}

# Table 15, with its rows 1 and 2 swapped back: lppd (printed as WAIC), EAIC, EBIC and DIC as
# printed, then elpd as recomputed.
TABLE_15_COLUMNS = ["lppd", "eaic", "ebic", "dic", "elpd_waic"]
TABLE_15 = {
    "L0": [259.34, -512.94, -506.72, -514.92, 257.62],
    "L1": [316.57, -624.78, -615.44, -627.83, 314.12],
    "L2": [277.67, -545.51, -536.17, -548.56, 273.67],
    "L3": [319.65, -627.47, -615.02, -631.48, 315.72],
    "B0": [239.45, -472.90, -466.67, -474.90, 237.37],
    "B1": [283.41, -556.95, -547.62, -559.92, 279.32],
    "B2": [243.28, -478.06, -468.72, -481.07, 240.70],
    "B3": [301.91, -591.85, -579.41, -595.82, 297.87],
}

# Table 12, recomputed by quadrature. Rows: n, phi, then the bias and RMSE of mu at 0.2, 0.5, 0.9.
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
_RELATIVE_TO_PHI = {50: (".013", ".120"), 100: (".008", ".085"), 500: (".002", ".038")}


def anxiety_model(name):
    location, shape = ("stress" if name[1] in digits else "1" for digits in ("13", "23"))
    terms = ["mu.Intercept", "phi.Intercept"]
    terms += [f"{part}.stress" for part, side in (("mu", location), ("phi", shape)) if side != "1"]
    return sx.Model(
        f"anxiety ~ {location}",
        f"phi ~ {shape}",
        family="llogistic" if name[0] == "L" else "beta",
        priors=dict.fromkeys(terms, "Normal(0, 10)"),
    )


def table_12_errors(summary):
    """Each bias and RMSE's distance from the table beyond rounding, in combined standard errors."""
    lines = map(str.split, _TABLE_12.strip().splitlines())
    cells = {(int(n), float(phi)): figures for n, phi, *figures in lines}
    errors = []
    for row in summary.itertuples():
        place = 2 * [0.2, 0.5, 0.9].index(row.mu)
        of_mu = cells[row.n, row.phi][place : place + 2], 1
        texts, unit = of_mu if row.parameter == "mu" else (_RELATIVE_TO_PHI[row.n], row.phi)
        bias, rmse = (unit * float(text) for text in texts)
        rounding = unit * 0.5 * 10.0 ** -len(texts[0].split(".")[1])
        replicates, relative = (1000, 0.025) if row.n == 500 else (4000, 0.013)
        for gap, error in (
            (row.bias - bias, np.hypot(row.bias_mcse, rmse / np.sqrt(replicates))),
            (row.rmse - rmse, np.hypot(row.rmse_mcse, rmse * relative)),
        ):
            errors.append(max(abs(gap) - rounding, 0) / error)
    return np.array(errors)


def main():
    study = sx.Study.from_toml(Path(__file__).parents[1] / "examples" / "recovery.toml")
    summary = study.run().summary()
    errors, failed = table_12_errors(summary), summary["failed"].sum()
    print(
        f"Table 12: {errors.size} figures, the worst {errors.max():.2f} standard errors away; "
        f"{failed} fits failed"
    )
    return errors.max() < 4 and failed == 0

"""Data cloning of the water quality model 5, with default settings. Argument: the data file."""

import sys

import pandas as pd

import simplax as sx
from benchmarks import clock

water = pd.read_csv(sys.argv[1])
model = sx.Model(
    "water_quality_index ~ location + C(quarter) + (1|power_plant:quarter)", family="beta"
)


def run():
    return model.fit(water, "cloning", seed=1, progress=False)


_, first = clock.timed(run)
fit, seconds = clock.timed(run)
last = fit.summary().iloc[-2:]
clock.report(
    first - seconds, seconds, passed=fit.status == "ok", estimate=last["estimate"], sd=last["sd"]
)

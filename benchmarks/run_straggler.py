"""255 easy data sets, with and without a hard one: when are the easy ones finished?"""

import time

import numpy as np

import simplax as sx

rng = np.random.default_rng(0)
model = sx.Model("y ~ x", "sigma ~ x", family="normal")
easy = [{"y": rng.normal(size=60), "x": rng.normal(size=60)} for _ in range(255)]
# Four rows leave the four parameters with a funnel for a posterior.
hard = {"y": rng.normal(size=4), "x": rng.normal(size=4)}


def seconds(tables):
    """Until the first rung has settled all that it can, and until the end; and the rungs used."""
    from simplax.inference.hamiltonian import Hamiltonian

    marks, warm_up = [], Hamiltonian.warm_up
    Hamiltonian.warm_up = lambda *arguments: (
        marks.append(time.perf_counter()) or warm_up(*arguments)
    )
    start = time.perf_counter()
    fits = model.fit_many(tables, seed=1, progress=False)
    marks.append(time.perf_counter())
    Hamiltonian.warm_up = warm_up
    return marks[0] - start, marks[-1] - start, fits[0].sampler


seconds([hard, *easy])
alone, (beside, whole, sampler) = seconds(easy)[0], seconds([hard, *easy])
print(
    f"255 easy fits take {alone:.2f} s alone, and are finished after {beside:.2f} s beside a hard "
    f"one. That one climbs to {sampler}, and the call returns after {whole:.2f} s."
)

"""Every step after a fit, beside the fit itself, in wall seconds with all code compiled."""

import simplax as sx
from benchmarks import workloads
from benchmarks.steps import OWN, SHARED, seconds

model = sx.Model(*workloads.W2_FORMULAS, family="beta")
cases = [(method, n) for method in OWN for n in (200, 20_000)]
table = {}
for method, n in cases:
    for seed in (0, 1):  # The first round compiles.
        data = workloads.beta_regression(seed, n)
        fit = model.fit(data, method, seed=1, progress=False)
        times = {"the fit": seconds(model.fit, data, method)}
        times |= {name: seconds(step, fit) for name, step in (SHARED | OWN[method]).items()}
    for name, taken in times.items():
        missed = taken > max(times["the fit"], 1)
        table.setdefault(name, {})[method, n] = f"**{taken:.2f}**" if missed else f"{taken:.2f}"

print(f"| Step | {' | '.join(f'{method.upper()}, n = {n:,}' for method, n in cases)} |")
print("|---|" + "--:|" * len(cases))
for name, cells in table.items():
    print(f"| {name} | {' | '.join(cells.get(case, '') for case in cases)} |")

"""Each method on the accelerator that JAX finds. The fits must agree with those of the CPU.

Without one, virtual CPU devices take its code path, and every program is also lowered for CUDA and
for a TPU. `jax.export` refuses one that calls back to the host.
"""

import contextlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import jax
import joblib
import numpy as np

import simplax as sx
from simplax import diagnostics, programs, runtime

_PLAIN = {"formula": "y ~ x", "family": "beta", "n": 40, "covariates": {"x": "Normal(0, 1)"}}
_PLAIN["values"] = {"mu.Intercept": -0.5, "mu.x": 0.5, "phi": 20}
_GROUPS = _PLAIN | {"formula": "y ~ x + (1|g)", "n": 60, "groups": {"g": 12}}
_GROUPS["values"] = _PLAIN["values"] | {"mu.sd(Intercept|g)": 0.7}
_MIXTURE = {"formula": "y", "family": sx.Mixture("simplex", 2), "n": 60}
_MIXTURE["values"] = {
    "mu[1]": 0.2,
    "mu[2]": 0.7,
    "sigma2[1]": 0.5,
    "sigma2[2]": 0.5,
    "weight[1]": 0.5,
}
_STABLE = {"formula": "y", "family": "stable", "n": 20}
_STABLE["values"] = {"mu": 0, "sigma": 1, "alpha": 1.5, "beta": 0}
_CURVE = {"formula": "y", "family": "normal", "curve": sx.curves.Gompertz("day"), "n": 16}
_CURVE["covariates"] = {"day": list(range(30, 190, 10))}
_CURVE["values"] = {"asymptote": 22, "rate": 0.07, "inflection": 85, "sigma": 0.5}


def _counts(x, y=None):
    import numpyro
    import numpyro.distributions as dist

    b = numpyro.sample("b", dist.Normal(0, 2).expand([2]))
    numpyro.sample("y", dist.Poisson(jax.numpy.exp(b[0] + b[1] * x)), obs=y)


def _own():
    truth = {"model": sx.NumPyroModel(_counts), "n": 40, "values": {"b": [1, 0.3]}}
    return truth | {"covariates": _PLAIN["covariates"]}


CASES = {
    "ml": (_PLAIN, {"method": "ml"}),
    "independence": (_PLAIN, {}),
    "float32 ml": (_PLAIN, {"method": sx.ML(precision="float32")}),
    "float32 mcmc": (_PLAIN, {"method": sx.MCMC(precision="float32")}),
    "own model": (_own, {}),
    "hmc": (_PLAIN, {"method": sx.MCMC(sampler="hmc")}),
    "nuts": (_PLAIN, {"method": sx.MCMC(sampler="nuts")}),
    "float32 nuts": (_PLAIN, {"method": sx.MCMC(sampler="nuts", precision="float32")}),
    "profile": (_PLAIN, {"method": "ml", "interval": "profile"}),
    "cloning": (_PLAIN, {"method": sx.DataCloning([1, 8], ess=1000)}),
    "laplace": (_GROUPS, {"method": "ml"}),
    "quadrature": (_GROUPS, {"method": sx.ML("quadrature")}),
    "qmc": (_GROUPS, {"method": sx.ML("qmc")}),
    "groups": (_GROUPS, {}),
    "mixture ml": (_MIXTURE, {"method": "ml"}),
    "gibbs": (_MIXTURE, {"method": sx.MCMC(sampler="gibbs")}),
    "jumps": (_MIXTURE, {"family": sx.Mixture("simplex", range(1, 4))}),
    "curve": (_CURVE, {}),
    "stable": (_STABLE, {"method": sx.MCMC(ess=400)}),
    "buckle": (
        _STABLE,
        {"method": sx.MCMC(ess=100, sampler="buckle"), "priors": {"alpha": "Uniform(1.4, 1.9)"}},
    ),
}
_REPLICATES = 6


@contextlib.contextmanager
def _as_accelerator(lowered):
    original = programs.Program._compile

    def compile_too(self, leaves, tree, structure, spread):
        def flat(*arrays):
            return self._function(*jax.tree.unflatten(tree, arrays), **structure)

        for platform in ("cuda", "tpu"):
            with programs._lock:
                exported = jax.export.export(jax.jit(flat), platforms=[platform])(*leaves)
            lowered.append([exported.nr_devices, "callback" in exported.mlir_module()])
        return original(self, leaves, tree, structure, spread)

    with (
        mock.patch.object(runtime, "on_cpu", lambda: False),
        mock.patch.object(programs.Program, "_compile", compile_too),
    ):
        yield


def _run(names, accelerator):
    """In this process, which must be a new one."""
    diagnostics._HOST_DRAWS, diagnostics._DEVICE_DRAWS = 0, 2**15
    for name in names:
        (truth, fit), lowered = CASES[name], []
        with _as_accelerator(lowered) if accelerator else contextlib.nullcontext():
            truth = truth() if callable(truth) else truth
            study = sx.Study(seed=1, replicates=_REPLICATES, truth=truth, fits={"fit": fit})
            table = study.run(progress=False).replicates()
            y = study.simulate(0, range(_REPLICATES))["y"].tolist()
        found = {key: table[key].tolist() for key in ("estimate", "mcse", "status")}
        print(json.dumps(found | {"y": y, "lowered": lowered}), flush=True)


def results(names, devices=None, accelerator=False):
    """For each case: its data, its fits, and how its programs were lowered.

    `devices` is a number of virtual ones, in the place of JAX's own choice.
    """
    code = f"from validation.accelerators import _run; _run({list(names)!r}, {accelerator})"
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if devices:
        environment |= {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=environment, text=True, cwd=Path(__file__).parents[1]
    )
    return dict(zip(names, map(json.loads, output.splitlines()), strict=True))


def disagreement(name, found, expected):
    """The largest gap between two runs' estimates, as a share of the gap allowed.

    That is 4.5 Monte Carlo standard errors, or rounding for a fit that has none.
    """
    np.testing.assert_allclose(found["y"], expected["y"], rtol=1e-10)
    both = (np.array(found["status"]) == "ok") & (np.array(expected["status"]) == "ok")
    error = 4.5 * np.hypot(found["mcse"], expected["mcse"])
    exact = 1e-4 if "float32" in name else 1e-8
    allowed = np.fmax(error, exact * np.maximum(1, np.abs(expected["estimate"])))
    return (np.abs(np.subtract(found["estimate"], expected["estimate"])) / allowed)[both].max()


def _check(name):
    expected = results([name], 1)[name]
    if jax.default_backend() != "cpu":
        gap = disagreement(name, found := results([name])[name], expected)
        where = f"{jax.devices()[0].device_kind}, {found['status'].count('ok')} rows ok"
        passed = found["status"] == expected["status"]
    else:
        gap = disagreement(name, found := results([name], 3, True)[name], expected)
        devices, callbacks = np.max(found["lowered"], axis=0)
        count = len(found["lowered"]) // 2
        where = f"{count:2} programs lower for cuda and tpu, on up to {devices} devices"
        passed = devices == 3 and not callbacks
    return f"{name:14} {where}; {gap:.2f} of the gap allowed", passed and gap < 1


def checks(names=tuple(CASES)):
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        yield from pool.map(_check, names)

"""The stable law against mpmath, Nolan's tables and the closed forms, and the table against the
integral.

The references share no code with simplax. Zolotarev's integral is taken as Nolan (1997) writes it,
in 120 digits, and the two classical series check it in turn.
"""

import itertools
import runpy
from pathlib import Path

import jax
import mpmath as mp
import numpy as np
import scipy.stats
from scipy import integrate

from simplax import runtime, stable
from simplax.stable import grid, integral, table

BODY = np.log(1e-10)


def _s1(x, alpha, beta):
    """(z, alpha, beta) in S1 with z >= 0, and whether the law was mirrored to make it so."""
    # S0 is continuous in alpha and in x, so these steps are far below a double's precision.
    alpha = mp.mpf(alpha) + (mp.mpf("1e-25") if alpha == 1 else 0)
    z = mp.mpf(x) + beta * mp.sinpi(alpha / 2) / mp.cospi(alpha / 2) or mp.mpf("1e-35")
    return abs(z), alpha, mp.sign(z) * beta, z < 0


def _integrate(z, alpha, beta, kernel):
    """The integral of kernel(g) over the angle, and the length of its interval."""
    start = mp.atan(beta * mp.sinpi(alpha / 2) / mp.cospi(alpha / 2)) / alpha
    length, reach = mp.pi / 2 + start, mp.mpf(130)
    if length < 1e-100:
        return mp.mpf(0), mp.mpf(0)
    factor = z ** (alpha / (alpha - 1)) * mp.cos(alpha * start) ** (1 / (alpha - 1))

    def g(w):
        theta = length / (1 + mp.exp(w if alpha > 1 else -w)) - start
        ratio = mp.cos(theta) / mp.sin(alpha * (start + theta))
        last = mp.cos(alpha * start + (alpha - 1) * theta) / mp.cos(theta)
        return factor * ratio ** (alpha / (alpha - 1)) * last

    least = g(-reach)
    if least > 1e15:
        # Any factor beside exp(-least) is lost in the log of it.
        return kernel(least) * length, length
    edges, low = [mp.mpf(w) for w in range(-130, 131, 26)], -reach
    for level in (-40, -20, -10, -4, -1, 1, 2.5, 4, 5.5):
        high = reach
        while high - low > 1e-40:
            middle = (low + high) / 2
            miss = mp.log(abs(g(middle) - least) + mp.mpf("1e-200")) - level
            if abs(miss) < 0.5:
                break
            low, high = (middle, high) if miss < 0 else (low, middle)
        edges.append(middle)

    def term(w):
        return kernel(min(g(w), least + 1000)) / (2 * mp.cosh(w / 2)) ** 2

    panels = list(itertools.pairwise(sorted(edges)))
    size = max(term((a + b) / 2) * (b - a) + term(a) * min(b - a, 1e-25) for a, b in panels)

    def panel(a, b):
        def scaled(t):
            return float(term(a + t * (b - a)) * (b - a) / size)

        return integrate.quad(scaled, 0, 1, epsabs=1e-12, epsrel=1e-11, full_output=True)[0]

    return length * size * sum(panel(*each) for each in panels), length


@mp.workdps(120)
def log_density(x, alpha, beta):
    z, alpha, beta, _ = _s1(x, alpha, beta)
    total, _ = _integrate(z, alpha, beta, lambda g: g * mp.exp(-g))
    return float(mp.log(alpha * total / (mp.pi * abs(alpha - 1) * z)))


@mp.workdps(120)
def log_sf(x, alpha, beta):
    z, alpha, beta, mirrored = _s1(x, alpha, beta)
    falling = (alpha > 1) != mirrored
    total, length = _integrate(z, alpha, beta, lambda g: mp.exp(-g) if falling else -mp.expm1(-g))
    rest = mp.pi - length if mirrored and mp.pi - length > 1e-100 else 0
    return float(mp.log((total + rest) / mp.pi))


def series(x, alpha, beta):
    """The log-density in mpmath's working precision, by whichever series converges.

    That is in powers of z for alpha > 1, and of z^-alpha below. Both need many digits near 1.
    """
    z, alpha, beta, _ = _s1(x, alpha, beta)
    slope = beta * mp.sinpi(alpha / 2) / mp.cospi(alpha / 2)
    scale = (1 + slope**2) ** (1 / (2 * alpha))
    turn, z = mp.mpf(1) / 2 + mp.atan(slope) / (mp.pi * alpha), z / scale
    index, power = (1 / alpha, z) if alpha > 1 else (alpha, z**-alpha)
    turn, total, largest = turn * min(alpha, 1), 0, 0
    for k in itertools.count(1):
        size = mp.gamma(k * index + 1) / mp.factorial(k) * power**k
        total, largest = total - (-1) ** k * size * mp.sinpi(k * turn), max(largest, size)
        if size < mp.eps * largest:
            return mp.log(total / (mp.pi * z * scale))


def series_jet(x, alpha, beta):
    """The gradient and Hessian of the log-density. Differences in alpha and beta look inward."""
    with mp.workdps(90):
        steps = [mp.mpf(sign) / 10**25 for sign in (1, -1, -1 if beta > 0 else 1)]

        def at(*moves):
            point = zip((x, alpha, beta), steps, strict=True)
            return series(*(mp.mpf(p) + moves.count(i) * h for i, (p, h) in enumerate(point)))

        middle, moved = at(), [at(i) for i in range(3)]
        hessian = np.zeros((3, 3))
        for i, j in itertools.combinations_with_replacement(range(3), 2):
            bend = (at(i, j) - moved[i] - moved[j] + middle) / (steps[i] * steps[j])
            hessian[i, j] = hessian[j, i] = bend
        gradient = [float((m - middle) / h) for m, h in zip(moved, steps, strict=True)]
        return np.array(gradient), hessian


def nolan(name):
    """(x in S0, value, alpha, beta) from the "pdf" or "cdf" table in SciPy's wheel."""
    folder = Path(scipy.stats.__file__).parent / "tests" / "data" / "levy_stable"
    x, value, alpha, beta, _ = np.load(folder / f"stable-Z1-{name}-sample-data.npy").T
    return x - np.where(alpha == 1, 0, beta * np.tan(np.pi * alpha / 2)), value, alpha, beta


def errors(ours, truth):
    """The absolute error of a log where the value exceeds 1e-10, and its relative error beyond."""
    ours, truth = np.asarray(ours), np.asarray(truth)
    with np.errstate(invalid="ignore", divide="ignore"):
        gap = np.where(ours == truth, 0, np.abs(ours - truth))
        relative = np.where(gap == 0, 0, gap / np.abs(truth))
    return np.where(truth > BODY, gap, 0), np.where(truth > BODY, 0, relative)


def regions(rng, n):
    """Random (x, alpha, beta) in each kind of place that is hard in its own way."""

    def signs():
        return rng.choice([-1.0, 1.0], n)

    def tiny(most=-1):
        return 10 ** rng.uniform(-17, most, n)

    def skews():
        choices = rng.random(n), rng.random(n), 1 - tiny(), tiny(), np.ones(n)
        return signs() * np.choose(rng.integers(5, size=n), choices)

    def line():
        return np.sinh(rng.normal(0, 2, n))

    yield "alpha in [1, 2]", line(), rng.uniform(1, 2, n), rng.uniform(-1, 1, n)
    yield "alpha in [0.5, 1]", line(), rng.uniform(0.5, 1, n), rng.uniform(-1, 1, n)
    yield "alpha in [0.1, 0.5]", line(), rng.uniform(0.1, 0.5, n), skews()
    yield "alpha near 1", line(), 1 + signs() * tiny(), skews()
    yield "alpha near 2", rng.normal(0, 8, n), 2 - tiny(), skews()
    side, alpha = signs(), rng.uniform(0.5, 2, n)
    yield (
        "light tails",
        -side * alpha**2 * rng.uniform(0.5, 5, n),
        alpha,
        side * (1 - tiny() * (rng.random(n) < 0.7)),
    )
    yield "far tails", signs() * 10 ** rng.uniform(2, 20, n), rng.uniform(0.1, 2, n), skews()
    alpha, beta = rng.uniform(0.1, 0.95, n), skews()
    near = signs() * 10 ** rng.uniform(-6, 0, n) - beta * np.tan(np.pi * alpha / 2)
    yield "near the S1 origin", near, alpha, beta


@jax.jit
def _by_integral(x, alpha, beta):
    blocks = [each.reshape(-1, 16) for each in (x, alpha, beta)]
    return jax.lax.map(lambda row: integral.log_density(0, *row)[0], blocks).ravel()


def _row(name, ours, truth):
    body, beyond = (each.max() for each in errors(ours, truth))
    line = f"| {name} | {len(ours):,} | {body:.1e} | {beyond:.1e} |"
    return line, body < 1e-6 and beyond < 1e-4


def _against_nolan(name, function, reference):
    x, value, alpha, beta = nolan(name)
    ours, truth = function(x, alpha, beta), np.log(value)
    disputed = np.flatnonzero(np.abs(ours - truth) > 5e-7)
    truth[disputed] = [reference(x[i], alpha[i], beta[i]) for i in disputed]
    return _row(f"Nolan's {name}, with {disputed.size} entries settled by mpmath", ours, truth)


def _table_is_current():
    """Whether the script still makes the stored table, judged by its last patch."""
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "stable_table.py"))
    terms, stored = script["interpolate"](grid.ALPHAS[-2:], grid.BETAS[-2:]), table.load()
    rows = np.ravel_multi_index(stored.degrees[-1], (grid.DEGREE + 1,) * 2)
    summed = np.zeros_like(terms)
    np.add.at(summed, rows, stored.coefficients[-1])
    # A segment's variable runs from -1/2 to 1/2.
    gap = (np.abs(summed - terms)[rows] * 0.5 ** np.arange(grid.POWERS)).max()
    return f"\nThe table's script gives its last patch again, to within {gap:.1e}.", gap < 1e-8


def _log(probability):
    with np.errstate(divide="ignore"):
        return np.log(probability)


def checks(slow_points=64, fast_points=100_000):
    yield "| Check | Points | Error of the log, above 1e-10 | Its relative error, beyond |", True
    yield "|---|--:|--:|--:|", True
    rng = np.random.default_rng(0)
    with runtime.float64():
        yield _against_nolan("pdf", stable.log_density, log_density)
        yield _against_nolan(
            "cdf", lambda *at: _log(stable.cdf(*at)), lambda x, a, b: log_sf(-x, a, -b)
        )
        x = np.sinh(np.linspace(-12, 12, 20_001))
        for name, alpha, beta, law in [
            ("normal", 2, 0, scipy.stats.norm(0, 2**0.5)),
            ("Cauchy", 1, 0, scipy.stats.cauchy),
        ]:
            yield _row(name, stable.log_density(x, alpha, beta), law.logpdf(x))
        z = np.geomspace(1e-6, 1e12, x.size)
        levy = -1.5 * np.log(z) - 0.5 / z - np.log(2 * np.pi) / 2
        yield _row("Levy", stable.log_density(z - 1, 0.5, 1), levy)
        for name, *point in regions(rng, slow_points):
            truth = list(map(log_density, *point, strict=True))
            yield _row(f"mpmath: {name}", stable.log_density(*point), truth)
            yield _row("... the integral alone", _by_integral(*point), truth)
            # The probability itself underflows beyond this.
            ours, truth = _log(stable.sf(*point)), list(map(log_sf, *point, strict=True))
            yield _row("... sf", np.maximum(ours, -700), np.maximum(truth, -700))
        for name, *point in regions(rng, fast_points):
            share = np.mean(jax.jit(table.log_density, static_argnums=0)(0, *point)[1])
            label = f"The integral: {name}, {share:.1%} from the table"
            yield _row(label, stable.log_density(*point), _by_integral(*point))
        yield _table_is_current()

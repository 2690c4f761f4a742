"""Hand-written targets with known posteriors. They use only the public target protocol."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import simplax as sx
from validation.reference import from_grid, stretched


class Poisson(sx.Target):
    """Counts with rate lambda ~ Gamma(2, 1). The posterior is Gamma(2 + sum, 1 + n)."""

    counts: jax.Array

    def log_likelihood(self, position):
        return stats.poisson.logpmf(self.counts, jnp.exp(position[0]))

    def log_prior(self, position):
        return stats.gamma.logpdf(jnp.exp(position[0]), 2.0)

    def constrain(self, position):
        return jnp.exp(position), position[0]

    def start(self, index):
        return jnp.zeros(1)


class Cauchy(sx.Target):
    """Cauchy errors of unit scale about a location ~ Normal(0, 20). Clusters make modes."""

    y: jax.Array

    def log_likelihood(self, position):
        return stats.cauchy.logpdf(self.y, position[0])

    def log_prior(self, position):
        return stats.norm.logpdf(position[0], 0.0, 20.0)

    def constrain(self, position):
        return position, jnp.zeros(())

    def start_count(self):
        return 5

    def start(self, index):
        return jnp.quantile(self.y, 0.1 + 0.2 * index)[None]

    @staticmethod
    def exact(y):
        axis = np.linspace(-100, 100, 40001)
        logs = -np.log1p((y[:, None] - axis) ** 2).sum(axis=0) - axis**2 / 800
        return from_grid(logs, [axis], [np.asarray])


class Schools(sx.Target):
    """Effects ~ Normal(mu, tau) seen with unit error; mu ~ Normal(0, 5), tau ~ HalfNormal(2).

    The effects are a latent block, centred, which makes a funnel. Only mu and tau are reported.
    """

    y: jax.Array

    def log_likelihood(self, position):
        return stats.norm.logpdf(self.y, position[2:])

    def log_prior(self, position):
        mu, tau = position[0], jnp.exp(position[1])
        above = stats.norm.logpdf(mu, 0.0, 5.0) + stats.norm.logpdf(tau, 0.0, 2.0) + jnp.log(2.0)
        return above + stats.norm.logpdf(position[2:], mu, tau).sum()

    def constrain(self, position):
        return jnp.stack([position[0], jnp.exp(position[1])]), position[1]

    def start(self, index):
        return jnp.concatenate([jnp.stack([self.y.mean(), jnp.log(self.y.std())]), self.y])

    @staticmethod
    def exact(y):
        mu, tau = stretched(y.mean(), 0.5, 30), np.linspace(0, 14, 1401)
        variance = 1 + tau**2
        squares = ((y[:, None] - mu) ** 2).sum(axis=0)[:, None]
        logs = -squares / (2 * variance) - len(y) * np.log(variance) / 2
        return from_grid(logs - mu[:, None] ** 2 / 50 - tau**2 / 8, [mu, tau], [np.asarray] * 2)


class Banana(sx.Target):
    """x ~ Normal(0, 1) and y - bend x^2 ~ Normal(0, 1/2): a curved ridge."""

    bend: jax.Array

    def log_likelihood(self, position):
        return stats.norm.logpdf(position[1] - self.bend * position[0] ** 2, 0.0, 0.5)[None]

    def log_prior(self, position):
        return stats.norm.logpdf(position[0])

    def constrain(self, position):
        return position, jnp.zeros(())

    def start(self, index):
        return jnp.full(2, 0.1)

    @staticmethod
    def exact(bend):
        x, y = np.linspace(-6, 6, 1201), np.linspace(-4, 4 + 36 * bend, 2001)
        logs = -(x[:, None] ** 2) / 2 - 2 * (y - bend * x[:, None] ** 2) ** 2
        return from_grid(logs, [x, y], [np.asarray] * 2)

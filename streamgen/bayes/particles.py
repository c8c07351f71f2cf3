"""A posterior for any likelihood, by sequential Monte Carlo."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from river import base
from scipy import special

from streamgen.bayes.cloud import Cloud
from streamgen.bayes.posterior import Posterior
from streamgen.core import frames
from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.kernels import Floats
from streamgen.stats.checks import inputs, settings
from streamgen.stats.sampling import drawn

_MOST_STAGES = 200
_METROPOLIS_STEPS = 6


class ParticlePosterior(Posterior, base.Base):
    """The posterior of any model, held as `n_particles` weighted draws.

    `log_likelihood(theta, x)` gets all particles at once, shaped as `prior.rvs(n)` gives them, and
    returns a value for each. `prior` has `rvs` and `logpdf`, as SciPy's frozen distributions and
    this library's posteriors do. `simulate(theta, rng)` draws a value from one particle; only
    `sample` needs it. As it holds functions, this model is stored with pickle, not `to_bytes`.

    A value that would leave few useful particles is learned in stages, and between them the
    particles move. For the first `memory` values those are exact Metropolis moves (Chopin, 2002);
    after that the values are let go, and moves keep the mean and covariance (Liu and West, 2001).

    >>> from scipy import stats
    >>> from streamgen import bayes
    >>> model = bayes.ParticlePosterior(
    ...     lambda centre, x: stats.cauchy.logpdf(x, centre), stats.norm(0, 10), seed=0
    ... )
    >>> model.update_many([4.8, 5.1, 90.0, 5.3, 4.7, 5.2])
    >>> round(float(model.posterior.mean()))
    5
    """

    def __init__(
        self,
        log_likelihood: Callable[[Any, Any], Any],
        prior: Any,
        n_particles: int = 2_000,
        memory: int = 200,
        simulate: Callable[[Any, np.random.Generator], Any] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        if not (callable(log_likelihood) and hasattr(prior, "rvs") and hasattr(prior, "logpdf")):
            raise ConfigError("expected a log-likelihood function, and a prior with rvs and logpdf")
        self.log_likelihood = log_likelihood
        self.prior = prior
        self.n_particles = settings.whole("n_particles", n_particles, 16, 10_000_000)
        self.memory = settings.whole("memory", memory, 0, 1_000_000)
        self.simulate = simulate
        self.n_samples = 0.0
        draws = np.asarray(prior.rvs(size=n_particles, random_state=self._random), float)
        self._cloud = Cloud(draws, np.zeros(n_particles), prior)
        self._history: list[tuple[Any, float]] | None = []
        self._log_evidence = 0.0

    def update(self, x: Any, w: float = 1.0) -> None:
        """Learn `x` with weight `w`."""
        cloud, left, evidence = self._cloud, inputs.read_weight(w), self._log_evidence
        if not left or _is_missing(x):
            return
        for stage in range(_MOST_STAGES):
            logs = self._likelihoods(cloud.particles, x)
            if (logs + cloud.log_weights).max() == -math.inf:
                raise BadInput(f"every particle holds {x!r:.60} impossible")
            step = left if stage == _MOST_STAGES - 1 else cloud.safe_step(logs, left)
            log_weights = cloud.log_weights + step * logs
            evidence += special.logsumexp(log_weights)
            cloud, left = Cloud(cloud.particles, log_weights, self.prior), left - step
            if not left:
                break
            cloud = self._move(cloud, (x, w - left))
        self._cloud, self._log_evidence, self.n_samples = cloud, evidence, self.n_samples + w
        if self._history is not None:
            full = len(self._history) == self.memory
            self._history = None if full else [*self._history, (copy.deepcopy(x), w)]

    def update_many(self, X: Any, w: Any = None) -> None:
        """Learn a column of values, or a frame of events, exactly as `update` would."""
        values, before = _read_batch(X), dict(vars(self))
        try:
            for x, weight in zip(values, inputs.read_weights(w, len(values)).tolist(), strict=True):
                self.update(x, weight)
        except Exception:
            vars(self).update(before)
            raise

    def log_pdf(self, x: Any) -> float:
        """Return the log posterior predictive density of `x`."""
        if _is_missing(x):
            return 0.0
        logs = self._likelihoods(self._cloud.particles, x)
        return float(special.logsumexp(self._cloud.log_weights + logs))

    def log_pdf_many(self, X: Any) -> Any:
        """Return `log_pdf` of each value or row, as a column of the same kind as `X`."""
        logs = np.array([self.log_pdf(x) for x in _read_batch(X)], float)
        return frames.series_like(X, "log_pdf", logs)

    def sample(self, n: int | None = None) -> Any:
        """Draw a value from the posterior predictive, or a list of `n`."""
        if (simulate := self.simulate) is None:
            raise ConfigError("to draw data, pass `simulate` to ParticlePosterior")
        return drawn(n, lambda size: [simulate(p, self._random) for p in self._draw(size)])

    @property
    def posterior(self) -> Cloud:
        """The weighted particles, with `mean`, `cov`, `interval`, `rvs` and `logpdf`."""
        return self._cloud

    @property
    def map(self) -> Any:
        candidates = self._cloud.particles[:: max(self.n_particles // 2_000, 1)]
        exact = self._history is not None
        logs = self._log_posterior(candidates, []) if exact else self._cloud.logpdf(candidates)
        return candidates[logs.argmax()].tolist()

    @property
    def log_evidence(self) -> float:
        return float(self._log_evidence)

    def sample_parameters(self) -> Any:
        return self._draw(1)[0]

    def _draw(self, n: int) -> Floats:
        return self._cloud.particles[self._choose(self._cloud.weights, n)]

    def from_event(self, x: Mapping[Any, Any]) -> Any:
        """`log_likelihood` gets the value of a one-field event, and any other event as it is."""
        return next(iter(x.values())) if len(x) == 1 else x

    def _likelihoods(self, particles: Floats, x: Any) -> Floats:
        logs = np.asarray(self.log_likelihood(particles, x), float)
        if logs.shape != (len(particles),):
            raise BadInput(f"log_likelihood must give one value for each particle: {logs.shape}")
        if not (logs < math.inf).all():
            raise BadInput(f"log_likelihood gave NaN or +inf for {x!r:.60}")
        return logs

    def _log_posterior(self, particles: Floats, latest: list[tuple[Any, float]]) -> Floats:
        logs = self._cloud.log_prior(particles)
        possible = logs > -math.inf
        inside = particles[possible]
        for x, w in [*(self._history or []), *latest]:
            logs[possible] += w * self._likelihoods(inside, x)
        return logs

    def _move(self, cloud: Cloud, latest: tuple[Any, float]) -> Cloud:
        """Return particles of equal weight that have spread out again."""
        if self._history is None:
            return Cloud(cloud.rvs(self.n_particles, self._random), 0 * cloud.weights, self.prior)
        particles = cloud.resample(self.n_particles, self._random)
        logs = self._log_posterior(particles, [latest])
        for step in range(_METROPOLIS_STEPS):
            # Short steps serve a posterior with several narrow peaks.
            reach = (0.2 if step % 3 == 2 else 2.38) / math.sqrt(particles[0].size)
            proposed = particles + reach * cloud.noise(len(particles), self._random)
            proposed_logs = self._log_posterior(proposed, [latest])
            accept = proposed_logs > logs - self._random.standard_exponential(len(logs))
            particles[accept], logs[accept] = proposed[accept], proposed_logs[accept]
        return Cloud(particles, 0 * cloud.weights, self.prior)

    def _as_settings(self) -> dict[str, Any]:
        return {"prior": self._cloud}


def _read_batch(X: Any) -> list[Any]:
    return frames.read_rows(X) if len(getattr(X, "shape", ())) == 2 else frames.read_list(X)


def _is_missing(x: Any) -> bool:
    return x is None or (isinstance(x, float | np.floating) and not math.isfinite(x))

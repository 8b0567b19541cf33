"""The chain of the Markov paper's Table 1, and its variants, on any energy of the rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from elmwood._utils.types import Array

REFUSALS = ("skip", "repeat", "force")

_PROPOSALS_PER_ROW = 200
_LEAST_PROPOSALS = 100_000


@dataclass(frozen=True)
class Rule:
    """When the chain moves, and what it records."""

    temperature: float = 1.0
    patience: int = 5
    boost: float = 1.2
    on_refusal: str = "skip"
    replace: bool = True

    def accepts(self, current: float, proposed: float, refusals: int, log_uniform: float) -> bool:
        """Decide one step from two energies, the refusals in a row so far and a random number."""
        log_ratio = (current - proposed) / self.temperature
        if refusals >= self.patience:
            log_ratio += math.inf if self.on_refusal == "force" else math.log(self.boost)
        return log_uniform < log_ratio


@dataclass(frozen=True, eq=False)
class Walk:
    """The rows that a chain recorded, in order, and how it went."""

    indices: Array
    energies: Array
    n_proposals: int
    n_accepted: int


class _Quotas:
    """The rows that may be recorded: of a class below its quota and, if asked, not yet used."""

    def __init__(self, groups: Array, quotas: Array, replace: bool) -> None:
        self.groups, self.remaining, self.replace = groups, quotas.tolist(), replace
        self.used: set[int] = set()

    def admits(self, row: int) -> bool:
        return self.remaining[self.groups[row]] > 0 and row not in self.used

    def record(self, row: int) -> None:
        self.remaining[self.groups[row]] -= 1
        if not self.replace:
            self.used.add(row)

    def rows(self) -> Array:
        admitted = (np.array(self.remaining) > 0)[self.groups]
        admitted[list(self.used)] = False
        return np.flatnonzero(admitted)


def run_chain(
    energy_of: Callable[[Array], Array],
    groups: Array,
    quotas: Array,
    rule: Rule,
    rng: np.random.Generator,
) -> Walk:
    """Record rows until each group has its quota. Without classes, all rows are in one group."""
    n_samples = int(quotas.sum())
    most = max(_LEAST_PROPOSALS, _PROPOSALS_PER_ROW * n_samples)
    open_rows = _Quotas(groups, quotas, rule.replace)
    proposals = _proposals(energy_of, open_rows, rng)
    row, energy, _ = next(proposals)
    open_rows.record(row)
    trace = [(row, energy)]
    n_proposals = n_accepted = refusals = 0
    while len(trace) < n_samples:
        if n_proposals == most:
            raise ValueError(
                f"The chain stalled with {len(trace):,} of {n_samples:,} rows after {most:,} "
                "proposals: the pilot's losses differ so much that nearly all are refused. "
                'Raise temperature, use on_refusal="force", or give a better pilot estimator.'
            )
        proposed_row, proposed_energy, log_uniform = next(proposals)
        n_proposals += 1
        if rule.accepts(energy, proposed_energy, refusals, log_uniform):
            row, energy, refusals = proposed_row, proposed_energy, 0
            n_accepted += 1
        else:
            refusals += 1
            if rule.on_refusal != "repeat" or not open_rows.admits(row):
                continue
        open_rows.record(row)
        trace.append((row, energy))
    indices, energies = zip(*trace, strict=True)
    return Walk(np.array(indices), np.array(energies), n_proposals, n_accepted)


def _proposals(
    energy_of: Callable[[Array], Array], open_rows: _Quotas, rng: np.random.Generator
) -> Iterator[tuple[int, float, float]]:
    """Yield uniformly drawn open rows, each with its energy and the log of a uniform number.

    Proposals do not depend on the chain's state, so they are drawn and scored in batches.
    """
    known: dict[int, float] = {}
    pool, drawn = None, 0
    while True:
        size = max(16, sum(open_rows.remaining), drawn // 20)
        if pool is None:
            rows = rng.integers(len(open_rows.groups), size=size)
        else:
            rows = rng.choice(pool, size)
        batch = [row for row in rows.tolist() if open_rows.admits(row)]
        drawn += len(batch)
        if 8 * len(batch) < size:  # most rows are closed, so list the others
            pool = open_rows.rows()
        if unscored := sorted(set(batch).difference(known)):
            known.update(zip(unscored, energy_of(np.array(unscored)).tolist(), strict=True))
        log_uniforms = -rng.exponential(size=len(batch))
        for row, log_uniform in zip(batch, log_uniforms.tolist(), strict=True):
            if open_rows.admits(row):
                yield row, known[row], log_uniform


def effective_sample_size(walk: Walk) -> float:
    """Return the number of independent draws that would pin the mean energy down as well.

    The autocorrelations are summed for as long as their pairs stay positive (Geyer's rule).
    """
    count = len(walk.energies)
    if np.ptp(walk.energies) == 0:
        return float(len(np.unique(walk.indices)))
    centred = walk.energies / abs(walk.energies).max()
    centred -= centred.mean()
    covariances = np.fft.irfft(abs(np.fft.rfft(centred, 2 * count)) ** 2)[:count]
    pairs = covariances[: count // 2 * 2].reshape(-1, 2).sum(axis=1) / covariances[0]
    positive = pairs[: np.argmax(np.append(pairs, 0) <= 0)]
    return float(count / max(1.0, 2 * positive.sum() - 1))

"""Sharing a function's outputs among columns, by sampled Shapley values against a background."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from elmwood._core.backends.workers import split_rows
from elmwood._utils.types import Array

MOST_COLUMNS = 2000
_EVALUATIONS = 120  # for each row, unless one pair of orders takes more
_BLOCK_CELLS = 4_000_000
_CENTRING_EVALUATIONS = 20_000
_MEANS = WeakKeyDictionary[Any, dict[tuple[Any, ...], "Attribution"]]()  # which no pickle holds


@dataclass(frozen=True, eq=False)
class Attribution:
    """The columns' contributions, as rows × columns × outputs, and the base that they add to."""

    values: Array
    base: Array

    def __add__(self, other: "Attribution") -> "Attribution":
        return Attribution(self.values + other.values, self.base + other.base)

    def __mul__(self, factor: Array | float) -> "Attribution":
        return Attribution(self.values * factor, self.base * factor)

    def adding_up_to(self, outputs: Array) -> "Attribution":
        """Share out what is left of some outputs, in proportion to the contributions' sizes."""
        sizes = abs(self.values)
        sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, 1)
        left = (outputs - self.base - self.values.sum(axis=1))[:, None]
        return Attribution(self.values + left * (sizes / sizes.sum(axis=1)[:, None]), self.base)

    def centred(self, weights: Array | None = None) -> "Attribution":
        """Return the contributions as measured from these rows' own mean."""
        means = np.average(self.values, axis=0, weights=weights)
        return Attribution(self.values - means, self.base + means.sum(axis=0))

    def importances(self, weights: Array | None = None) -> Array:
        """Return each column's share of the squared contributions. Each output counts the same."""
        values = self.values / np.maximum(abs(self.values).max(axis=(0, 1)), 1e-300)
        squares = np.average(np.square(values), axis=0, weights=weights)
        return as_shares((squares / np.maximum(squares.sum(axis=0), 1e-300)).sum(axis=1))


def as_shares(sizes: Array) -> Array:
    """Scale sizes to sum to 1."""
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))


@dataclass(frozen=True, eq=False)
class Players:
    """The columns to share among, the one that `owns` each feature, and the orders to try."""

    count: int
    owners: Array
    seed: int = 0
    rough: bool = False  # one pair of orders a row, in turn: enough for averages over rows
    centres: bool = True  # whether each column's mean contribution is found, and taken off

    @property
    def orders(self) -> Array:
        """Orders, each then reversed. One such pair is exact up to interactions of two columns."""
        rng, used = np.random.default_rng(self.seed), np.unique(self.owners)
        n_pairs = 3 if self.rough else int(np.clip(_EVALUATIONS // (2 * len(used)), 1, 15))
        # Turning an order by thirds changes which of three columns is between the others.
        turns = np.round(np.arange(3) * len(used) / 3).astype(int)
        drawn = (rng.permutation(used) for _ in range(0, n_pairs, 3))
        orders = [np.roll(each, k) for each in drawn for k in turns][:n_pairs]
        return np.array([way for each in orders for way in (each, each[::-1])])

    def require_few(self) -> None:
        """Refuse to sample among too many columns."""
        if (count := len(np.unique(self.owners))) > MOST_COLUMNS:
            raise ValueError(
                f"Explaining by sampling is limited to {MOST_COLUMNS:,} columns, and this model "
                f"has {count:,}. Use fewer columns, or an additive model."
            )

    @property
    def evaluations(self) -> int:
        """How often the function is evaluated for each row."""
        return self.orders.size // (3 if self.rough else 1)


def against_background(
    function: Callable[[Array], Array],
    X: Array,
    background: Array,
    players: Players,
    owner: object,
    carried: Array | None = None,
) -> Attribution:
    """Return interventional Shapley values, which are measured from the background's mean output.

    Each pair of orders starts from one row of a Latin hypercube of the background. So few rows
    leave each column an offset, which is measured on the background itself and kept for the
    function's `owner`.
    """
    # Rough rows go in different orders, and so must share their baseline.
    count = 1 if players.rough else len(players.orders) // 2
    rng = np.random.default_rng(players.seed)
    strata = np.sort(background, axis=0).repeat(count, axis=0).reshape(count, len(background), -1)
    baselines = rng.permuted(strata.mean(axis=1), axis=0)
    found = shapley_values(function, X, baselines, players, carried)
    if not players.centres:
        return found
    known = _MEANS.setdefault(owner, {})
    key = players.seed, players.rough, players.owners.tobytes()
    if key not in known:
        extra = 0 if carried is None else carried.shape[2]
        outputs = function(np.pad(background, ((0, 0), (0, extra))))
        size = max(8, _CENTRING_EVALUATIONS // players.evaluations)
        some = background[_spread_over(outputs[:, 0], size)]
        zeros = np.zeros((len(some), players.count, extra))
        means = shapley_values(function, some, baselines, players, zeros).values.mean(axis=0)
        known[key] = Attribution(means, found.base + means.sum(axis=0))
    return Attribution(found.values - known[key].values, known[key].base)


def _spread_over(values: Array, size: int) -> Array:
    """Return up to so many positions, at even quantiles of the values."""
    size = min(size, len(values))
    return np.argsort(values)[((np.arange(size) + 0.5) * len(values) / size).astype(int)]


def shapley_values(
    function: Callable[[Array], Array],
    X: Array,
    baselines: Array,
    players: Players,
    carried: Array | None = None,
) -> Attribution:
    """Move from a baseline to each row a column at a time, and credit each with its change.

    There is one baseline, or one for each pair of orders. Unless `rough`, all rows go in the same
    orders, so none depends on its batch. The function may take further features, which are the
    sums of the `carried` contributions of the columns moved so far.
    """
    orders = players.orders
    carried = np.zeros((len(X), players.count, 0)) if carried is None else carried
    baselines = np.broadcast_to(baselines, (len(orders) // 2, X.shape[1]))
    bases = function(np.pad(baselines, ((0, 0), (0, carried.shape[2]))))
    values, n_steps = np.zeros((len(X), players.count, bases.shape[1])), orders.shape[1]
    for k, order in enumerate(orders):
        own = np.arange(k // 2, len(X), 3) if players.rough else np.arange(len(X))
        turns = np.zeros(players.count, int)
        turns[order] = np.arange(n_steps)
        moved = turns[players.owners] <= np.arange(n_steps)[:, None]
        for rows in (own[some] for some in split_rows(len(own), _BLOCK_CELLS // moved.size + 1)):
            mixed = np.where(moved, X[rows, None], baselines[k // 2])
            mixed = np.concatenate([mixed, carried[rows][:, order].cumsum(axis=1)], axis=2)
            outputs = function(mixed.reshape(-1, mixed.shape[2])).reshape(len(mixed), n_steps, -1)
            values[np.ix_(rows, order)] += np.diff(outputs - bases[k // 2], axis=1, prepend=0)
    return Attribution(values * (n_steps / players.evaluations), bases.mean(axis=0))

"""How free text becomes a few features: its length, its topics and its words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from elmwood._tabular.cells import category_keys
from elmwood._tabular.encoders import Column, OnUnseen, Role, missing_indicator
from elmwood._utils.types import Array

_TOPIC_WORDS, _MOST_WORDS = 2_000, 20_000
_MOST_SLOTS = 128
_MOST_TOPICS = 8
_LEARNING_ROWS = 20_000
_RARE = 3


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """Latent semantic analysis: TF-IDF over the first `words`, projected on `topics`.

    The last `n_slots` features list a row's heaviest words, which `bags_in` makes a sparse matrix.
    """

    name: str
    words: tuple[str, ...]
    weights: Array
    topics: Array
    has_missing: bool
    n_slots: int = 0

    kinds = ("text", "number", "date", "time")  # any value can be spelled

    @classmethod
    def learn(cls, name: str, keys: pl.Series, detailed: bool = False) -> Self:
        known = keys.drop_nulls()
        sample = known.gather_every(len(known) // _LEARNING_ROWS + 1)
        tally = _words_by_row(sample)["word"].value_counts().filter(pl.col("count") >= _RARE)
        tally = tally.sort("count", "word", descending=[True, False])
        tally = tally.head(_MOST_WORDS if detailed else _TOPIC_WORDS)
        words = tuple(tally["word"])
        weights = 1 + np.log(len(sample) / tally["count"].to_numpy())
        topics, n_slots = np.empty((0, 0)), 0
        if words:
            every = _tf_idf(sample, words, weights)
            bags = normalize(every[:, :_TOPIC_WORDS])
            lengths = np.diff(every.indptr)
            n_slots = detailed * int(min(_MOST_SLOTS, np.quantile(lengths, 0.98) + 4))
            n_topics = min(_MOST_TOPICS, *bags.shape)
            _, singular_values, axes = randomized_svd(bags, n_topics, random_state=0)
            topics = np.ascontiguousarray(axes[singular_values > 1e-8 * singular_values[0]].T)
        return cls(name, words, weights, topics, keys.has_nulls(), n_slots)

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        keys = category_keys(values)
        parts = [np.log1p(keys.str.len_chars().fill_null(0).to_numpy().astype(float))]
        if self.words:
            bags = _tf_idf(keys, self.words, self.weights)
            parts.append(normalize(bags[:, : len(self.topics)]) @ self.topics)
        if self.has_missing:
            parts.append(keys.is_null().to_numpy())
        return np.column_stack([*parts, _in_slots(bags, self.n_slots)] if self.n_slots else parts)

    def features(self) -> list[str]:
        topics = [f"{self.name}_topic{k}" for k in range(self.topics.shape[1])]
        slots = [f"{self.name}_word{k}" for k in range(self.n_slots)]
        missing = missing_indicator(self.name, self.has_missing)
        return [f"{self.name}_length", *topics, *missing, *slots]

    def roles(self) -> list[Role]:
        return super().roles()[self.n_slots :] + [Role.WORD] * self.n_slots

    def describe(self) -> str:
        topics, count = self.topics.shape[1], f"{len(self.words):,} words"
        if self.n_slots:
            return f"free text: its length, {topics} topics and {count}"
        return f"free text: its length and {topics} topics of {count}"


def bags_in(slots: Array, size: int) -> sparse.csr_array:
    """Return the TF-IDF matrix of some rows' slots. Words count from 1, and below `size`."""
    numbers = np.floor(slots)
    rows, places = np.nonzero((numbers > 0) & (numbers < size))
    found = numbers[rows, places]
    parts = 2 * (slots[rows, places] - found), (rows, found.astype(np.intp))
    return sparse.csr_array(parts, shape=(len(slots), size))


def _in_slots(bags: sparse.csr_array, n_slots: int) -> Array:
    cells = sparse.coo_array(bags)
    order = np.lexsort((cells.col, -cells.data, cells.row))
    places = np.arange(len(order)) - bags.indptr[cells.row[order]]
    kept, slots = order[places < n_slots], np.zeros((bags.shape[0], n_slots))
    slots[cells.row[kept], places[places < n_slots]] = cells.col[kept] + 1 + cells.data[kept] / 2
    return slots


def _words_by_row(keys: pl.Series) -> pl.DataFrame:
    # Chinese and Japanese have no spaces, so each ideograph is a word.
    words = keys.str.extract_all(r"\p{Han}|[\w&&\P{Han}]+").list.unique().rename("word")
    return words.to_frame().with_row_index("row").explode("word").drop_nulls()


def _tf_idf(keys: pl.Series, words: tuple[str, ...], weights: Array) -> sparse.csr_array:
    # scikit-learn's TfidfVectorizer splits words in Python, and takes three times as long.
    place = pl.col("word").cast(pl.Enum(words), strict=False).to_physical().cast(pl.Int64)
    pairs = _words_by_row(keys).with_columns(place).drop_nulls()
    rows, columns = pairs["row"].to_numpy(), pairs["word"].to_numpy()
    bags = sparse.csr_array((weights[columns], (rows, columns)), shape=(len(keys), len(words)))
    return normalize(bags)

"""How free text becomes a few features: its length, and the main directions of its words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from elmwood._tabular.cells import category_keys
from elmwood._tabular.encoders import Column, OnUnseen, missing_indicator
from elmwood._utils.types import Array

_MOST_WORDS = 2_000
_MOST_TOPICS = 8
_LEARNING_ROWS = 20_000
_RARE = 3


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """Latent semantic analysis: TF-IDF over `words`, projected on the columns of `topics`."""

    name: str
    words: tuple[str, ...]
    weights: Array
    topics: Array
    has_missing: bool

    kinds = ("text", "number", "date", "time")  # any value can be spelled

    @classmethod
    def learn(cls, name: str, keys: pl.Series) -> Self:
        known = keys.drop_nulls()
        sample = known.gather_every(len(known) // _LEARNING_ROWS + 1)
        tally = _words_by_row(sample)["word"].value_counts().filter(pl.col("count") >= _RARE)
        tally = tally.sort("count", "word", descending=[True, False]).head(_MOST_WORDS)
        words = tuple(tally["word"])
        weights = 1 + np.log(len(sample) / tally["count"].to_numpy())
        topics = np.empty((0, 0))
        if words:
            bags = _bags(sample, words, weights)
            _, strengths, axes = randomized_svd(
                bags, min(_MOST_TOPICS, *bags.shape), random_state=0
            )
            topics = np.ascontiguousarray(axes[strengths > 1e-8 * strengths[0]].T)
        return cls(name, words, weights, topics, keys.has_nulls())

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        keys = category_keys(values)
        parts = [np.log1p(keys.str.len_chars().fill_null(0).to_numpy().astype(float))]
        if self.words:
            parts.append(_bags(keys, self.words, self.weights) @ self.topics)
        if self.has_missing:
            parts.append(keys.is_null().to_numpy())
        return np.column_stack(parts)

    def features(self) -> list[str]:
        topics = [f"{self.name}_topic{k}" for k in range(self.topics.shape[1])]
        return [f"{self.name}_length", *topics, *missing_indicator(self.name, self.has_missing)]

    def describe(self) -> str:
        return (
            f"free text: its length and {self.topics.shape[1]} topics of {len(self.words):,} words"
        )


def _words_by_row(keys: pl.Series) -> pl.DataFrame:
    # Chinese and Japanese have no spaces, so each ideograph is a word.
    words = keys.str.extract_all(r"\p{Han}|[\w&&\P{Han}]+").list.unique().rename("word")
    return words.to_frame().with_row_index("row").explode("word").drop_nulls()


def _bags(keys: pl.Series, words: tuple[str, ...], weights: Array) -> sparse.csr_array:
    # scikit-learn's TfidfVectorizer splits words in Python, and takes three times as long.
    place = pl.col("word").cast(pl.Enum(words), strict=False).to_physical().cast(pl.Int64)
    pairs = _words_by_row(keys).with_columns(place).drop_nulls()
    rows, columns = pairs["row"].to_numpy(), pairs["word"].to_numpy()
    bags = sparse.csr_array((weights[columns], (rows, columns)), shape=(len(keys), len(words)))
    return normalize(bags)

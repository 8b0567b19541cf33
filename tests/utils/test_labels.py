import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from elmwood._utils.labels import apply_class_weight, check_labels, looks_continuous


@pytest.mark.parametrize(
    "y", [["a", float("nan"), "b"], ["a", None, "b"], pd.array(["a", pd.NA, "b"], dtype="string")]
)
def test_a_missing_label_is_never_read_as_a_class(y):
    with pytest.raises(ValueError, match="None or NaN in 1 rows"):
        check_labels(y, 3)


def test_text_and_numbers_together_are_refused():
    with pytest.raises(ValueError, match="mixes"):
        check_labels(["1", 1, 2], 3)


def test_a_class_of_one_row_among_many_is_found():
    y = np.tile([3, 9], 50_000)
    y[12_345] = 5
    labels = check_labels(y, len(y))
    assert labels.classes.tolist() == [3, 5, 9]
    assert_array_equal(labels.classes[labels.codes], y)


def test_an_identifier_is_refused_as_a_target():
    with pytest.raises(ValueError, match="limit is 10,000 classes"):
        check_labels(np.arange(200_000), 200_000)


def test_whole_amounts_are_told_from_class_numbers(rng):
    assert looks_continuous(rng.integers(25, 350, 440))
    assert not looks_continuous(rng.integers(0, 200, 5000))


def test_a_misspelt_class_in_class_weight_is_named():
    with pytest.raises(ValueError, match="Did you mean 'spam'"):
        apply_class_weight({"spamm": 2}, check_labels(["ham", "spam"], 2), None)

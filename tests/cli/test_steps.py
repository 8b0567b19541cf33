from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import TimeSeriesSplit

from elmwood._core.validation.splits import latest_splits, random_splits
from elmwood._io.tables.writer import inert
from elmwood._tabular import labels
from elmwood._workflow.task import choose_task


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Yes", "Yes", "YES", "no", "?"], {"Yes": 3, "no": 1}),
        (["1", "1", "1.0", "0", "NA", "-"], {"1": 3, "0": 1}),
        (["NA", "nan", "EU"], {"NA": 1, "nan": 1, "EU": 1}),
        (["1.000", "1", "skip"], {"1.000": 1, "1": 1}),
    ],
)
def test_spellings_are_gathered_into_classes(cells, classes):
    assert labels.learn_classes(Counter(cells), ["skip"], False, []) == classes
    places = labels.positions(pl.Series([*cells, None]), list(classes), ["skip"])
    assert np.bincount(places[places != labels.MISSING]).tolist() == list(classes.values())


def test_a_stray_full_stop_is_refused():
    with pytest.raises(ValueError, match=r"use --relabel high\.=high$"):
        labels.learn_classes(Counter(["high", "high.", "etc."]), (), False, [])


def test_classes_that_differ_in_case_and_are_each_common_are_refused():
    counts = Counter({"AA": 50, "Aa": 90, "aa": 40})
    with pytest.raises(ValueError, match="only in letter case"):
        labels.learn_classes(counts, (), False, [])
    assert labels.learn_classes(counts, (), True, []) == counts
    assert labels.learn_classes(Counter(yes=50, Yes=40, no=9), (), False, []) == {
        "yes": 90,
        "no": 9,
    }


def test_letter_case_can_tell_classes_apart():
    notes, counts = [], Counter(["AA", "Aa", "aa", "B"])
    assert len(labels.learn_classes(counts, (), False, notes)) == 2
    assert "--case-sensitive" in notes[0].text
    classes = list(labels.learn_classes(counts, (), True, []))
    assert labels.positions_of(classes, classes) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("spellings", "typed"),
    [
        (["10", "-2"], [-2, 10]),
        (["1.0", "0.0"], [0.0, 1.0]),
        (["01", "2"], ["01", "2"]),
        (["0.5", "1.5"], ["0.5", "1.5"]),
        (["9" * 30, "1"], ["1", "9" * 30]),
    ],
)
def test_labels_become_numbers_only_if_no_spelling_changes(spellings, typed):
    assert repr(labels.typed_labels(spellings).tolist()) == repr(typed)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0.5, 1.5] * 9, "classification"),
        ([0.5, 1.5, 2.5] * 9, "regression"),
        (list(range(10)) * 3, "classification"),
        (list(range(11)) * 3, "regression"),
        ([3, 9, 14, 20], "regression"),
    ],
)
def test_the_task_follows_the_stated_rule(values, task):
    numbers = pl.Series("y", values, pl.Float64)
    assert choose_task(numbers, numbers.cast(pl.String), None)[0] == task


def test_only_formulas_are_escaped():
    plain = ["-1", "+", "-", "++", ">50K", "-1.5e-3", "+5%", "a=b", "", None]
    risky = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", " =A1", "\tx", "-1\n=A1"]
    assert inert(pl.Series(plain + risky)).to_list() == plain + [f"'{each}" for each in risky]


def test_random_splits_are_stratified_and_score_each_row_once():
    y = np.repeat([0, 1], [90, 10])
    tests = [test for _, test in random_splits(np.arange(100), y, None, 0)]
    assert sorted(np.concatenate(tests)) == list(range(100))
    assert [y[test].sum() for test in tests] == [2] * 5
    ((_, test),) = random_splits(np.arange(100), y, 0.3, 0)
    assert np.bincount(y[test]).tolist() == [27, 3]


@pytest.mark.parametrize("share", [None, 0.01, 0.3, 0.99])
@pytest.mark.parametrize("sizes", [[1, 1], [1] * 7, [50, 1, 2, 5], [4, 4, 3], [100, 100]])
def test_any_classes_can_be_split_with_their_groups_whole(sizes, share):
    groups = np.arange(sum(sizes)).repeat(2)
    for train, test in random_splits(groups, np.arange(len(sizes)).repeat(sizes)[groups], share, 0):
        assert len(train) + len(test) == len(groups) > len(test) > 0
        assert not set(groups[train]) & set(groups[test])


def test_the_latest_splits_are_scikit_learns_and_keep_a_moment_whole(rng):
    times = rng.permutation(200) * 1.0
    expected = TimeSeriesSplit(2, test_size=50).split(times)
    for ours, theirs in zip(latest_splits(times, 0.25), expected, strict=True):
        assert [sorted(times[rows]) for rows in ours] == [rows.tolist() for rows in theirs]
    times = np.array([1.0] * 9 + [2, np.nan])
    assert [test.tolist() for _, test in latest_splits(times, 0.25)] == [[9]]

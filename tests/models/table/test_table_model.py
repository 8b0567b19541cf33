"""What the command saves is a scikit-learn estimator on raw frames."""

import re
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import elmwood
from elmwood.cli import main


@pytest.fixture(scope="module")
def homes():
    rng = np.random.default_rng(0)
    area, town = rng.uniform(30, 200, 300).round(1), rng.choice(["Ayr", "Ely", "Rye"], 300)
    table = pd.DataFrame({"id": [f"H{k}" for k in range(300)], "area": area, "town": town})
    price = 10 * area + 400 * (town == "Ely") + rng.normal(0, 20, 300)
    return table.assign(noise=rng.normal(size=300), price=price, dear=price > 1400)


@pytest.fixture(scope="module")
def saved(homes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    homes[:200].to_csv(folder / "homes.csv", index=False, sep=";", decimal=",")

    @cache
    def model_of(line):
        command, *options = line.split()
        with suppress(SystemExit):
            main([command, str(folder / "homes.csv"), *options, str(folder / "model.elm")])
        return elmwood.load(folder / "model.elm")

    return model_of


@pytest.fixture(params=["auto", "elm"])
def pricer(request, saved):
    return saved(f"fit -t price --drop dear --model {request.param} -o")


@pytest.fixture(params=["auto", "elm"])
def grader(request, saved):
    return saved(f"fit -t dear --drop price --model {request.param} -o")


def test_a_clone_fitted_on_the_frame_is_the_model_of_the_file(pricer, homes):
    assert is_regressor(pricer)
    for train in (homes[:200], pl.DataFrame(homes[:200].to_dict("list"))):
        twin = clone(pricer).fit(train, train["price"])
        assert_allclose(twin.predict(homes), pricer.predict(homes), rtol=1e-6)
    assert twin.feature_names_in_.tolist() == ["area", "town", "noise"]
    assert twin.report == {}


def test_scores_agree_with_scikit_learns_metrics(pricer, grader, homes):
    test = homes[200:]
    assert pricer.score(test, test.price) == r2_score(test.price, pricer.predict(test)) > 0.98
    right = grader.predict(test) == test.dear.astype(str)  # the file spelled its labels as text
    assert grader.score(test, test.dear) == right.mean() > 0.9


def test_partial_dependence_finds_the_true_effects(pricer, homes):
    X = homes[["area", "town", "noise"]]
    slope = partial_dependence(pricer, X, ["area"], grid_resolution=2)
    assert np.diff(slope["average"][0]) / np.diff(slope["grid_values"][0]) == pytest.approx(
        10, 0.05
    )
    towns = partial_dependence(pricer, X, ["town"], categorical_features=["town"])["average"][0]
    assert towns - towns[0] == pytest.approx([0, 400, 0], abs=30)


def test_permutation_importance_goes_by_the_users_columns(grader, homes):
    X = homes[["id", "noise", "town", "area"]]
    found = permutation_importance(grader, X, homes.dear, random_state=0).importances_mean
    assert found[0] == 0
    assert found[1] < found[2] < found[3]


@pytest.mark.slow
def test_it_can_be_calibrated_and_cross_validated(grader, homes):
    labels = homes.dear.astype(str)
    for inner in (FrozenEstimator(grader), grader):
        calibrated = CalibratedClassifierCV(inner, cv=2).fit(homes[200:], labels[200:])
        assert calibrated.score(homes[:200], labels[:200]) > 0.85
    halves = homes[:150], homes[150:]
    twin = clone(grader).fit(halves[1], halves[1].dear)
    expected = roc_auc_score(halves[0].dear, twin.predict_proba(halves[0])[:, 1])
    assert cross_val_score(grader, homes, homes.dear, cv=KFold(2), scoring="roc_auc")[0] == expected


def test_the_inner_estimators_parameters_can_be_searched(saved, homes):
    model = saved("fit -t price --drop dear --model elm -o")
    search = GridSearchCV(model, {"estimator__alpha": [1e6, 0.01]}, cv=2).fit(homes, homes.price)
    assert search.best_estimator_.model.alpha_ == 0.01


def test_summaries_name_the_users_columns(pricer, homes):
    texts = [pricer.summary(), clone(pricer).fit(homes, homes.price).summary()]
    texts += [pricer.model.summary()] if hasattr(pricer.model, "summary") else []
    for text in texts:
        assert "area" in text
        assert not re.search(r"\bx\d", text)


def test_a_refitted_model_is_saved_whole_and_a_failed_fit_changes_nothing(pricer, homes, tmp_path):
    twin = clone(pricer).fit(homes, homes.price, sample_weight=homes.area)
    expected = twin.predict(homes)
    with pytest.raises(ValueError, match="no column 'town'"):
        twin.fit(homes.drop(columns="town"), homes.price)
    elmwood.save(twin, tmp_path / "twin.elm")
    assert_array_equal(elmwood.load(tmp_path / "twin.elm").predict(homes), expected)


def test_a_map_is_a_transformer(saved, homes):
    model = saved("embed --drop price,dear -q --save")
    assert not hasattr(model, "predict")
    assert_allclose(
        clone(model).fit_transform(homes[:200]), model.transform(homes[:200]), atol=1e-6
    )

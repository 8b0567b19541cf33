"""predict and evaluate take any model that was saved from Python."""

import numpy as np
import pandas as pd
import pytest
from catalogue import name_of, numeric_models, seeded
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood import AutoELMClassifier, AutoELMRegressor, ELMClassifier, ELMRegressor, TableEncoder

NUMBERS = ["area", "noise"]


@pytest.mark.slow
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("model", numeric_models(), ids=name_of)
def test_every_model_answers_as_it_does_in_python(run, homes, model, named):
    (train, test), target = homes, "grade" if is_classifier(model) else "price"
    X, new = (each[NUMBERS] if named else each[NUMBERS].to_numpy() for each in homes)
    y = train[target] if hasattr(model, "predict") else None
    elmwood.save(model := clone(model).fit(X, y), "m.elm")
    test[["noise", "id", "area"] if named else ["area", "id", "noise"]].to_csv(
        "new.csv", index=False
    )
    answers = run("predict m.elm new.csv --keep id").table.drop(columns="id").to_numpy()
    expected = model.transform(new) if y is None else model.predict(new)[:, None]
    if hasattr(model, "score_samples"):
        expected = np.column_stack([expected, model.decision_function(new)])
    if is_classifier(model):
        assert_array_equal(answers, expected)
    else:
        assert_allclose(answers, expected, atol=1e-9)


@pytest.mark.parametrize("container", [pd.DataFrame, np.array])
@pytest.mark.parametrize(
    "model", [AutoELMRegressor("fast"), make_pipeline(TableEncoder(), ELMRegressor())], ids=repr
)
def test_raw_columns_are_read_to_the_types_of_training(run, homes, model, container):
    columns, (train, test) = ["id", "area", "town"], homes
    test.loc[3, "area"] = np.nan
    elmwood.save(model := clone(model).fit(container(train[columns]), train.price), "m.elm")
    test[[*columns, "price"]].to_csv("new.csv", index=False, sep=";", decimal=",")
    errors = model.predict(container(test[columns])) - test.price
    report = run("evaluate m.elm new.csv -t price --json").json
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["baseline"]["prediction"] == pytest.approx(test.price.mean())


def test_probabilities_thresholds_and_intervals_work_too(run, homes, refusal):
    train, test = homes
    grader = seeded(AutoELMClassifier("fast")).fit(train[["area", "town"]], train.grade == "dear")
    elmwood.save(grader, "m.elm")
    found = run("predict m.elm test.csv --probabilities --threshold 0.2 --positive true").table
    assert_allclose(found.probability_True, grader.predict_proba(test)[:, 1])
    assert_array_equal(found.prediction, found.probability_True >= 0.2)
    report = run(
        "evaluate m.elm test.csv -t grade --relabel dear=True --relabel cheap=False --json"
    )
    assert report.json["accuracy"] == grader.score(test, test.grade == "dear")
    elmwood.save(pricer := AutoELMRegressor("fast").fit(train[NUMBERS], train.price), "m.elm")
    found = run("predict m.elm test.csv --interval 0.8").table
    assert_allclose(found[["lower", "upper"]], pricer.predict_interval(test, 0.8))
    elmwood.save(elmwood.KernelELMRegressor().fit(train[NUMBERS], train.price), "m.elm")
    assert "no intervals" in refusal("predict m.elm test.csv --interval 0.8")


@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
def test_several_targets_get_a_column_and_a_report_each(run, refusal, blobs, kind):
    X, Y = blobs[0], (blobs[0][:, :2] > 1).astype(int)
    elmwood.save(model := kind(10, random_state=0).fit(X, Y), "m.elm")
    table = pd.DataFrame(X, columns=list("abcd")).assign(p=Y[:, 0], q=Y[:, 1])
    table.to_csv("t.csv", index=False)
    found = run("predict m.elm t.csv --keep p,q").table
    assert_allclose(found[["prediction_1", "prediction_2"]], model.predict(X), atol=1e-9)
    first, second = run("evaluate m.elm t.csv -t p,q --json").json["targets"]
    errors = np.square(model.predict(X) - Y).mean(axis=0)
    scores = [
        each["rmse"] ** 2 if "rmse" in each else 1 - each["accuracy"] for each in (first, second)
    ]
    assert_allclose(scores, errors, atol=1e-9)
    table.drop(columns="q").to_csv("t.csv", index=False)
    assert "2 columns, with commas" in refusal("evaluate m.elm t.csv -t p")


def test_a_table_with_no_header_goes_by_position(run, homes):
    train, test = homes
    elmwood.save(model := ELMRegressor(20).fit(train[NUMBERS], train.price), "m.elm")
    test[[*NUMBERS, "price"]].to_csv("bare.csv", index=False, header=False)
    report = run("evaluate m.elm bare.csv -t last --json").json
    assert report["r2"] == pytest.approx(model.score(test[NUMBERS], test.price))


def test_what_cannot_be_matched_is_named(refusal, homes):
    train, test = homes
    elmwood.save(ELMRegressor(5).fit(train[NUMBERS].to_numpy(), train.price), "m.elm")
    assert "2 columns by position" in refusal("predict m.elm test.csv")
    elmwood.save(ELMRegressor(5).fit(train[NUMBERS], train.price), "m.elm")
    assert "--target" in refusal("evaluate m.elm test.csv")
    test.drop(columns="noise").to_csv("less.csv", index=False)
    assert "no column 'noise'" in refusal("predict m.elm less.csv")
    test.assign(area=test.area.mask(test.index == 5)).to_csv("holes.csv", index=False)
    assert "'area' has no value at line 7" in refusal("predict m.elm holes.csv")
    for unusable in (ELMRegressor(), elmwood.MarkovSampler(20).fit(train[NUMBERS], train.grade)):
        elmwood.save(unusable, "m.elm")
        assert "not fitted, or gives no output" in refusal("predict m.elm test.csv")

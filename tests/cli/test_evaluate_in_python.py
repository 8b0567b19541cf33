"""`elmwood.evaluate` gives what the command does."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

import elmwood


@pytest.mark.parametrize(("name", "coverage"), [("price", 0.8), ("grade", None)])
@pytest.mark.slow
def test_the_scores_the_lines_and_the_page_are_the_commands(run, request, homes, name, coverage):
    request.getfixturevalue("pricer" if coverage else "grader")
    line, test = f"evaluate {name}.elm test.csv" + " --interval 0.8" * bool(coverage), homes[1]
    found = elmwood.evaluate(elmwood.load(f"{name}.elm"), test, test[name], coverage=coverage)
    assert found.scores == run(f"{line} --json").json
    assert f"{found.summary()}\n" == run(f"{line} --report command.html").out
    found.write_html("python.html")
    ours, theirs = (Path(f"{each}.html").read_text("utf-8") for each in ("python", "command"))
    assert "The effect of area" in ours
    assert ours == theirs.replace(" of test.csv", "")


@pytest.mark.parametrize("container", [np.asarray, pl.DataFrame, lambda X: X.tolist()])
def test_weighted_scores_of_any_classifier_are_scikit_learns(run, blobs, rng, container):
    (X, y), weights = blobs, rng.uniform(size=90)
    for model in (LogisticRegression(), elmwood.ELMClassifier(5, random_state=0)):
        rows = container(X)
        found = elmwood.evaluate(model.fit(rows, y), rows, y, sample_weight=weights)
        loss = metrics.log_loss(y, model.predict_proba(rows), sample_weight=weights)
        assert found.scores["log_loss"] == pytest.approx(loss)
        assert found.scores["accuracy"] == pytest.approx(model.score(rows, y, weights))
    assert found._explain().values.shape == (90, 4, 3)


def test_a_models_own_threshold_decides(blobs):
    X, y = blobs[0], blobs[1] == 0
    model = elmwood.AdditiveELMClassifier(threshold=0.001, random_state=0).fit(X, y)
    expected = metrics.confusion_matrix(y, model.predict(X)).tolist()
    assert elmwood.evaluate(model, X, y).scores["confusion"] == expected
    assert expected[0][1] > 0


def test_misuse_is_named(blobs):
    X, y = blobs
    classifier, regressor = elmwood.ELMClassifier(5).fit(X, y), elmwood.ELMRegressor(5).fit(X, X)
    for given, options, message in (
        ((classifier, X, y + 7), {}, "labels that the model does not know: '7'"),
        ((classifier, X, y[:5]), {}, "90"),
        ((classifier, X, y), {"coverage": 0.9}, "no intervals"),
        ((regressor, X, X), {}, "one target"),
        ((elmwood.HiddenLayer(5).fit(X), X, y), {}, "needs a regressor"),
        ((elmwood.ELMRegressor(), X, y), {}, "not fitted"),
    ):
        with pytest.raises(ValueError, match=message):
            elmwood.evaluate(*given, **options)


def test_a_weight_counts_as_copies_in_the_baseline_and_the_intervals(rng):
    X = rng.standard_normal((120, 3))
    y = rng.normal(X[:, 0])
    weights = np.where(y > 0.5, 5, np.arange(120) % 2)
    for kind, target, extra in [
        (elmwood.ELMRegressor, y, {"coverage": 0.5}),
        (elmwood.ELMClassifier, y > 0.5, {}),
    ]:
        model = kind(20, random_state=0).fit(X, target)
        ours = elmwood.evaluate(model, X, target, sample_weight=weights, **extra).scores
        copied = elmwood.evaluate(model, X.repeat(weights, 0), target.repeat(weights), **extra)
        for name in ("prediction", "accuracy", "rmse"):
            assert ours["baseline"].get(name) == pytest.approx(copied.scores["baseline"].get(name))
        for name in ("coverage", "mean_width") if extra else ():
            assert ours["interval"][name] == pytest.approx(copied.scores["interval"][name])


def test_a_page_is_written_for_sparse_rows_and_for_a_kernel_matrix(rng, tmp_path):
    X = rng.standard_normal((60, 3))
    for model, rows in [
        (elmwood.ELMRegressor(10), sparse.coo_matrix(X)),
        (elmwood.KernelELMRegressor(kernel="precomputed"), X @ X.T),
    ]:
        elmwood.evaluate(model.fit(rows, X[:, 0]), rows, X[:, 0]).write_html(tmp_path / "a.html")
        assert "Scored on 60 rows" in (tmp_path / "a.html").read_text()


def test_the_commands_model_can_be_refitted_around_another_librarys_estimator(run, homes):
    train, test = homes
    run("fit train.csv -t price --drop grade --model elm --neurons 5")
    model = clone(elmwood.load("model.elm")).set_params(estimator=Ridge()).fit(train, train.price)
    twin = Ridge().fit(model.features(train), train.price)
    np.testing.assert_allclose(model.predict(test), twin.predict(model.features(test)))

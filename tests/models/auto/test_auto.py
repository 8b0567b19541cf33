import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from elmwood import AutoELMClassifier, AutoELMRegressor
from elmwood._core.features.samples import ReferenceSample
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._models.auto.local_problem import KernelSetting, LocalProblem
from elmwood._models.auto.stacker import Candidate, ensemble_selection
from elmwood._models.auto.transforms import InputTransform


def regressor():
    return AutoELMRegressor("fast", random_state=0)


def classifier(**options):
    return AutoELMClassifier("fast", random_state=0, **options)


def tangled_friedman(n_rows, seed):
    """Add a product of three columns, which no additive model can learn, and so needs kernels."""
    X, y = make_friedman1(n_rows, noise=1, random_state=seed)
    return X, y + 50 * (X[:, 2:5] - 0.5).prod(axis=1)


@pytest.fixture(scope="module")
def friedman():
    """A model of several cells, and fresh rows."""
    X, y = tangled_friedman(8000, 0)
    return regressor().fit(X[:4000], y[:4000]), X, y


@pytest.mark.parametrize("kernel", ["exponential", "laplacian"])
def test_a_local_problem_matches_explicit_refits(rng, kernel):
    X, Y, w = rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), rng.uniform(0.5, 2, 30)
    local, probed = LocalProblem(X, Y, w, w), np.arange(22, 30)
    solution = local.solve(KernelSetting(kernel, 1, 0.1), local.distances(kernel), probed)
    K = np.exp(
        -solution.kernel.gamma * cdist(X, X, "cityblock" if kernel == "laplacian" else "euclidean")
    )
    for i, output in zip(probed, solution.held_out, strict=True):
        rest = np.delete(np.arange(30), i)
        bordered = np.block(
            [[K[np.ix_(rest, rest)] + np.diag(0.1 / w[rest]), np.ones((29, 1))], [np.ones(29), 0]]
        )
        coef = np.linalg.solve(bordered, np.vstack([Y[rest], [0, 0]]))
        assert_allclose(output, np.append(K[i, rest], 1) @ coef, atol=1e-7)


def test_cells_beat_boosting_and_know_their_error(friedman):
    model, X, y = friedman
    boosting = HistGradientBoostingRegressor(random_state=0).fit(X[:4000], y[:4000])
    ours, theirs = (
        root_mean_squared_error(y[4000:], m.predict(X[4000:])) for m in (model, boosting)
    )
    assert "overlapping cells" in model.summary()
    assert ours < theirs
    assert model.loo_error_ == pytest.approx(ours, rel=0.05)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_what_they_say(friedman, coverage):
    model, X, y = friedman
    low, high = model.predict_interval(X[4000:], coverage).T
    assert np.mean((low <= y[4000:]) & (y[4000:] <= high)) == pytest.approx(coverage, abs=0.03)
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)


def test_importances_find_the_columns_that_matter(friedman):
    shares = friedman[0].feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert shares[:5].min() > 5 * shares[5:].max()


def test_across_cells_rows_do_not_depend_on_batch_or_threads(friedman):
    model, X, y = friedman
    together = model.predict(X[-20:])
    assert_allclose([model.predict(row[None])[0] for row in X[-20:]], together, atol=1e-9)
    assert_allclose(
        regressor().set_params(n_jobs=1).fit(X[:4000], y[:4000]).predict(X[-20:]),
        together,
        atol=1e-3,
    )


def test_sharp_additive_steps_are_learnt(rng):
    X = rng.integers(0, 40, (5000, 6))
    truth = rng.normal(size=(6, 40))[np.arange(6), X].sum(axis=1)
    model = regressor().fit(X[:3000], truth[:3000] + 0.5 * rng.normal(size=3000))
    assert model.score(X[3000:], truth[3000:]) > 0.98


def test_rows_that_recur_are_not_memorised(rng):
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    assert regressor().fit(np.vstack([X, X[:50]]), np.append(y, y[:50])).score(X, y) < 0.3


def test_a_coverage_beyond_the_rows_is_refused_with_the_rows_needed(wave):
    model = regressor().fit(wave[0][:20], wave[1][:20])
    residuals = np.sort(abs(model.loo_predictions_ - wave[1][model.loo_indices_]))
    for coverage, rank in ((0.5, 11), (0.9, 19), (20 / 21, 20)):  # ⌈coverage × 21⌉
        assert_allclose(np.diff(model.predict_interval(wave[0], coverage)), 2 * residuals[rank - 1])
    with pytest.raises(ValueError, match=r"needs 9,999 held-out rows.*has 20.*0\.9523"):
        model.predict_interval(wave[0], 0.9999)


def test_resampled_rows_do_not_narrow_the_intervals(rng):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    rows = rng.integers(0, 600, 3000)
    low, high = regressor().fit(X[rows], y[rows]).predict_interval(X[600:]).T
    assert np.mean((low <= y[600:]) & (y[600:] <= high)) > 0.85


def test_probabilities_are_nearly_as_good_as_the_true_ones(rng):
    X = rng.normal(size=(6000, 3))
    probabilities = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1]))
    y = rng.random(6000) < probabilities
    model = classifier().fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 1.05 * log_loss(
        y[3000:], probabilities[3000:]
    )


def test_class_weights_raise_the_recall_of_a_rare_class(rng):
    X = rng.normal(size=(3000, 2))
    y = X[:, 0] + rng.normal(size=3000) > 2
    plain, weighted = (
        classifier(class_weight=each).fit(X[:1000], y[:1000]).predict(X[1000:])[y[1000:]].mean()
        for each in (None, "balanced")
    )
    assert weighted > plain + 0.2


def test_several_targets_count_equally_whatever_their_units(wave):
    X, y = wave
    Y = np.column_stack([y, X[:, 3]])
    model = regressor().fit(X, Y * [1, 1e20])
    assert_allclose(model.predict(X) / [1, 1e20], regressor().fit(X, Y).predict(X), atol=1e-7)
    assert model.predict_interval(X).shape == (120, 2, 2)


@pytest.mark.parametrize("library", [pd, pl])
def test_raw_frames_are_taken_as_they_are(rng, library):
    town, size = rng.choice(["Ayr", "Ely", "Rye"], 400), rng.normal(size=400)
    y = size + 3 * (town == "Ely")
    columns = {
        "id": [f"r{k}" for k in range(400)],
        "town": town,
        "size": np.where(np.arange(400) % 50, size, np.nan),
    }
    model = regressor().fit(library.DataFrame(columns), y)
    assert model.feature_importances_[0] == 0
    with pytest.warns(UserWarning, match="town"):
        predicted = model.predict(library.DataFrame({"size": [0.5, 0.5], "town": ["Ely", "Oz"]}))
    assert predicted[0] == pytest.approx(3.5, abs=0.2)
    assert np.isfinite(predicted[1])


def awkward_tables(seed):
    """Return tables of which another seed gives fresh rows, each with the accuracy due on those."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2500, 3))
    y = np.append([0, 1, 0, 1, 1], X[5:, 0] > 0)
    X[:, 0] = abs(X[:, 0]) * (2 * y - 1)
    wild, apart = X.copy(), X + 50 * y[:, None]
    wild[:3, 0] = [1e30, -1e30, 1e30]
    return {
        "five rows": (apart[:5], y[:5], 1),
        "a class of one row": (X, np.append(2, y[1:]), 0.95),
        "constant columns": (np.ones((50, 3)), np.arange(50) % 5 > 0, 0.8),
        "an empty column": (np.column_stack([X, np.full(2500, np.nan)]), y, 0.95),
        "thousands of copies": (np.tile(apart[:20], (300, 1)), np.tile(y[:20], 300), 1),
        "few different inputs": (np.sign(X), y, 0.99),
        "more columns than rows": (rng.normal(size=(30, 500)) + y[:30, None], y[:30], 0.9),
        "cells of one class": (apart, y, 0.99),
        "outliers": (wild, y, 0.95),
    }


@pytest.mark.slow
@pytest.mark.parametrize("case", awkward_tables(0))
def test_awkward_tables_give_sensible_models(case):
    (X, y, least), (new, new_y, _) = awkward_tables(0)[case], awkward_tables(1)[case]
    model = classifier().fit(X, y)
    assert model.score(new, new_y) >= least
    assert np.isfinite(model.predict_proba(np.nan_to_num(X[:5]) * 1e20)).all()
    noisy = y + np.random.default_rng(0).normal(0, 0.01, len(y))
    assert np.isfinite(regressor().fit(X, noisy).predict_interval(X[:5], 0.8)).all()


@pytest.mark.slow
@pytest.mark.parametrize(("effort", "n_rows"), [("balanced", 3500), ("best", 6100)])
def test_the_greater_efforts_beat_boosting_across_cells(effort, n_rows):
    X, y = tangled_friedman(n_rows + 3000, 1)
    train, new = (X[:n_rows], y[:n_rows]), X[n_rows:]
    model = AutoELMRegressor(effort, random_state=0).fit(*train)
    boosting = HistGradientBoostingRegressor(random_state=0).fit(*train)
    ours, theirs = (root_mean_squared_error(y[n_rows:], m.predict(new)) for m in (model, boosting))
    assert "overlapping cells" in model.summary()
    assert ours < theirs
    assert model.loo_error_ == pytest.approx(ours, rel=0.06)


def test_ensemble_selection_finds_the_mixture_that_cancels_the_errors(rng):
    truth, error = rng.normal(size=(2, 200, 1))
    a, b, c = (
        Candidate(k, None, truth + w * error) for k, w in zip("abc", (1, -3, 5), strict=True)
    )
    scored = LeaveOneOutRows(np.arange(200), truth, np.ones(200), np.ones(200))
    assert ensemble_selection([a, b, c], scored) == {a: 0.75, b: 0.25}
    assert ensemble_selection([a, b, c], scored, most=1) == {a: 1}


def test_missing_values_in_the_target_are_counted(wave):
    with pytest.raises(ValueError, match="in 3 places"):
        regressor().fit(wave[0], np.append([np.nan] * 3, wave[1][3:]))


def test_a_column_gains_no_importance_from_having_many_categories(rng):
    table = pd.DataFrame({"x": rng.normal(size=400), "town": rng.integers(30, size=400)})
    table["town"] = "t" + table.town.astype(str)
    y = table.x + rng.normal(size=400)
    model = AutoELMRegressor("fast", random_state=0).fit(table, y)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[0] > 0.6


def test_kernels_are_left_out_where_the_additive_model_suffices():
    X, y = make_friedman1(6000, noise=1, random_state=2)
    model = regressor().fit(X[:3000], y[:3000])
    assert "kernels added nothing" in model.summary()
    assert root_mean_squared_error(y[3000:], model.predict(X[3000:])) < 1.05


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_kernels_are_found_where_the_additive_model_sees_nothing(rng, effort):
    X = rng.uniform(-1, 1, (5000, 5))
    y = X[:, :3].prod(axis=1) > 0
    model = AutoELMClassifier(effort, random_state=0).fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.9


@pytest.mark.slow
def test_a_few_columns_are_found_among_hundreds(rng):
    X = rng.normal(size=(2000, 200))
    truth = X[:, 7] * X[:, 150] + np.sin(2 * X[:, 90])
    model = regressor().fit(X[:1000], truth[:1000] + 0.3 * rng.normal(size=1000))
    assert model.score(X[1000:], truth[1000:]) > 0.85


@pytest.mark.slow
def test_a_dozen_positives_are_ranked_well(rng):
    X, y = rng.normal(size=(9000, 4)), np.arange(9000) % 500 == 0
    y[6000:] = np.arange(3000) % 20 == 0
    X[y, 1:3] -= 3
    scores = classifier().fit(X[:6000], y[:6000]).predict_proba(X[6000:])[:, 1]
    assert roc_auc_score(y[6000:], scores) > 0.98


@pytest.mark.slow
def test_a_target_that_is_never_negative_gets_no_negative_prediction(rng):
    X = rng.normal(size=(4000, 3))
    y = np.maximum(X.prod(axis=1) + X[:, 0], 0)
    model = regressor().fit(X[:2000], y[:2000])
    assert "kernel," in model.summary()
    assert model.predict(2 * X[2000:]).min() >= 0
    assert regressor().fit(X[:2000], y[:2000] - 1e-3).predict(2 * X[2000:]).min() < -1e-2


def test_values_that_differ_by_rounding_share_a_rank():
    cosines = np.cos(2 * np.pi * (np.arange(18_000, 19_000) / 7 % 1))[:, None]
    ranks = InputTransform.of(ReferenceSample(cosines, np.ones(1000)), "ranks", np.ones(1, bool))
    assert len(np.unique(cosines)) > 4
    assert len(np.unique(ranks(cosines).round(6))) == 4

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import log_loss, root_mean_squared_error

from elmwood import AdditiveELMClassifier, AdditiveELMRegressor, load, save
from elmwood._core.backends.workers import Workers
from elmwood._core.glm.links import LINKS
from elmwood._models.additive.axes import Cross, Knots
from elmwood._models.additive.effects import Effects


def regressor(*arguments, **options):
    return AdditiveELMRegressor(*arguments, random_state=0, **options)


def classifier(*arguments, **options):
    return AdditiveELMClassifier(*arguments, random_state=0, **options)


def miss(model, X, truth, noise=0.5):
    """Fit noisy targets on the first half, and return the error from the truth on the second."""
    half = len(truth) // 2
    model.fit(X[:half], truth[:half] + noise * np.random.default_rng(1).normal(size=half))
    return root_mean_squared_error(truth[half:], model.predict(X[half:]))


def test_curves_steps_and_missing_values_are_learnt_and_noise_columns_fade(rng):
    X = rng.normal(size=(8000, 8))
    missing = rng.random(8000) < 0.2
    truth = np.sin(2 * X[:, 0]) + (X[:, 1] > 0.3) + np.where(missing, 2, X[:, 2])
    X[missing, 2] = np.nan
    model = regressor()
    assert miss(model, X, truth) < 0.12
    assert model.feature_importances_[3:].sum() < 0.02
    assert model.cv_error_ == pytest.approx(0.51, abs=0.02)


def test_a_row_is_the_sum_of_its_columns_effects(rng):
    X = rng.normal(size=(500, 3))
    model = regressor(0).fit(X, X[:, 0] * X[:, 1] + np.exp(X[:, 2]) - 5)
    a, b = X[:50], X[50:100]
    swapped = [np.column_stack([p[:, 0], q[:, 1:]]) for p, q in ((a, b), (b, a))]
    assert_allclose(sum(map(model.predict, swapped)), model.predict(a) + model.predict(b))


def test_pairs_are_found_up_to_the_number_allowed(rng):
    X = rng.normal(size=(6000, 6))
    truth = 2 * X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3]
    errors = [miss(regressor(count), X, truth) for count in (0, 1, "auto")]
    assert_allclose(errors[:2], [5**0.5, 1], rtol=0.1)
    assert errors[2] < 0.25


def test_thousands_of_levels_are_shrunk_as_bayes_would(rng):
    shop, effects = rng.integers(2000, size=12_000), rng.normal(size=2000)
    X = pd.DataFrame({"shop": pd.Categorical(shop)})
    y = effects[shop] + rng.normal(size=12_000)
    model = regressor().fit(X, y)
    bayes = y.mean() + np.bincount(shop, y - y.mean()) / (np.bincount(shop) + 1)
    assert root_mean_squared_error(bayes[shop], model.predict(X)) < 0.05
    with pytest.warns(UserWarning, match="shop"):
        assert abs(model.predict(pd.DataFrame({"shop": [-7]}))[0]) < 0.2


def test_crosses_and_slopes_of_large_categories_are_learnt_and_saved(rng, tmp_path):
    a, b, x = rng.integers(30, size=20_000), rng.integers(30, size=20_000), rng.normal(size=20_000)
    c = rng.integers(200, size=20_000)
    truth = rng.normal(size=(30, 30))[a, b] + rng.normal(size=200)[c] * x
    X = pd.DataFrame({"a": a, "b": b, "c": c}).astype("category").assign(x=x)
    model = regressor()
    assert miss(model, X, truth) < 0.35
    save(model, tmp_path / "model.elm")
    assert_allclose(load(tmp_path / "model.elm").predict(X), model.predict(X), rtol=1e-12)


def test_a_level_never_seen_is_taken_for_a_rare_one(rng):
    codes = np.append(rng.integers(40, size=3000), np.arange(100, 1100))
    y = rng.random(4000) < np.where(codes < 100, 0.1, 0.7)
    model = classifier().fit(pd.DataFrame({"code": pd.Categorical(codes)}), y)
    with pytest.warns(UserWarning, match="code"):
        assert model.predict_proba(pd.DataFrame({"code": [-1]}))[0, 1] == pytest.approx(
            0.7, abs=0.1
        )


def test_a_date_gives_its_calendar():
    days = pd.Series(pd.date_range("2001-03-01", periods=2000))
    truth = (
        3 * days.dt.is_month_end + 2 * (days.dt.day_of_week == 2) + (days.dt.month == 12)
    ).to_numpy()
    assert miss(regressor(), days.to_frame("day"), truth) < 0.2


def test_the_link_is_chosen_by_how_effects_combine(rng):
    X = rng.normal(size=(6000, 4))
    mean = np.exp(X.sum(axis=1) / 2)
    model = regressor().fit(X[:3000], rng.poisson(mean[:3000]))
    assert "log link" in model.summary()
    assert np.median(abs(model.predict(X[3000:]) / mean[3000:] - 1)) < 0.06
    assert 0 < model.predict(np.full((1, 4), 1e6))[0] < 2 * mean.max()
    assert "identity link" in regressor().fit(X, 9 + X.sum(axis=1) + rng.random(6000)).summary()
    assert regressor(link="identity").fit(X, rng.poisson(mean)).predict(X - 2).min() == 0


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_nearly_the_true_ones(rng, n_classes):
    X = rng.normal(size=(8000, 4))
    scores = np.column_stack([X[:, 0] * X[:, 1], 2 * np.sin(2 * X[:, 2]), X[:, 3], -X[:, 3] - 1])
    truth = softmax(scores[:, :n_classes], axis=1)
    y = (rng.random((8000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    found = classifier().fit(X[:4000], y[:4000]).predict_proba(X[4000:])
    assert log_loss(y[4000:], found) < 1.04 * log_loss(y[4000:], truth[4000:])


def test_weights_shift_the_odds_as_they_should(rng):
    X = rng.normal(size=(6000, 1))
    y = rng.random(6000) < expit(X[:, 0] - 1)
    for model in (
        classifier(class_weight={True: np.e}).fit(X, y),
        classifier().fit(X, y, np.exp(y * 1.0)),
    ):
        assert_allclose(model.predict_proba([[-1], [0], [1]])[:, 1], expit([-1, 0, 1]), atol=0.03)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["identity", "log", "classes"])
def test_a_constraint_holds_on_every_row_against_the_data(rng, sign, kind):
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    score = sign * (X.a + np.sin(4 * X.a)) + X.a * X.b / 2 + X.b * X.c + rng.normal(size=3000)
    options = {"monotonic_cst": {"a": sign}}
    if kind == "classes":
        outputs = classifier(**options).fit(X, score > 0).decision_function
    else:
        outputs = regressor(link=kind, **options).fit(X, np.exp(score / 4)).predict
    along = sign * np.array([outputs(X[:40].assign(a=a)) for a in np.linspace(-5, 5, 101)])
    assert np.diff(along, axis=0).min() >= -1e-12
    assert np.median(along[-1] - along[0]) > 0.5


def test_a_constrained_effect_is_near_the_isotonic_fit_of_the_truth(rng):
    x = np.sort(rng.uniform(-3, 3, 5000))
    truth = x + 1.5 * np.sin(3 * x)
    model = regressor(monotonic_cst=[1]).fit(x[:, None], truth + 0.3 * rng.normal(size=5000))
    assert root_mean_squared_error(isotonic_regression(truth), model.predict(x[:, None])) < 0.06


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, "'town' is not one"),
        ({"monotonic_cst": {"sise": 1}}, "sise"),
        ({"monotonic_cst": {"size": 2}}, "-1, 0 or 1.*'size'"),
        ({"monotonic_cst": [1]}, "each of the 2 columns"),
        ({"link": "log"}, "never negative"),
        ({"n_interactions": -1}, "n_interactions"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    X = pd.DataFrame({"size": rng.normal(size=30), "town": ["Ayr", "Ely", "Rye"] * 10})
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(X, X["size"])


def test_a_constraint_needs_two_classes(blobs):
    with pytest.raises(ValueError, match="two classes"):
        classifier(monotonic_cst=[1, 0, 0, 0]).fit(*blobs)


def awkward_tables(seed):
    rng = np.random.default_rng(seed)
    X, many = rng.normal(size=(1000, 3)), np.arange(1200) % 120
    y = X[:, 0] > 0
    own = pd.DataFrame({"x": X[:, 0], "own": pd.Categorical(np.arange(1000))})
    wide = rng.normal(size=(200, 2000))
    return {
        "separable classes": (X, y, 0.98),
        "a class of one row": (X, np.append(2, y[1:]), 0.97),
        "a category for each row": (own, y, 0.98),
        "thousands of columns": (wide, wide[:, 1234] > 0, 0.9),
        "over a hundred classes": (
            np.column_stack(divmod(many, 10)) + rng.normal(0, 0.05, (1200, 2)),
            many,
            0.9,
        ),
        "constant columns": (np.ones((50, 2)), np.arange(50) % 5 > 0, 0.8),
        "two rows": ([[0.0], [1.0]], [0, 1], 0.5),
    }


@pytest.mark.slow
@pytest.mark.parametrize("case", awkward_tables(0))
def test_awkward_tables_give_sound_models(case):
    (X, y, least), (new, new_y, _) = awkward_tables(0)[case], awkward_tables(1)[case]
    model = classifier().fit(X, y)
    assert model.score(new, new_y) >= least
    assert model.predict_proba(new).min() > 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_targets_unit_does_not_matter(rng, unit):
    X = rng.normal(size=(300, 2))
    y = np.exp(X.sum(axis=1) + rng.normal(size=300) / 4)
    assert_allclose(
        regressor().fit(X, y * unit).predict(X) / unit, regressor().fit(X, y).predict(X), rtol=1e-6
    )


@pytest.mark.parametrize("value", [0.0, 3.0, -3.0])
def test_a_constant_target_is_predicted(wave, value):
    assert_allclose(
        regressor().fit(wave[0], np.full(120, value)).predict(wave[0]), value, atol=1e-6
    )


def test_steps_that_do_not_settle_warn_and_keep_their_progress(blobs, monkeypatch):
    monkeypatch.setattr("elmwood._core.glm.evidence._SETTLED", -1.0)
    with pytest.warns(ConvergenceWarning, match="did not settle"):
        assert classifier().fit(*blobs).score(*blobs) > 0.9


@pytest.mark.slow
def test_every_column_of_a_wide_table_counts(rng):
    X = rng.normal(size=(3200, 500))
    model = AdditiveELMRegressor(0, random_state=0).fit(X[:3000], X[:3000].sum(axis=1))
    assert model.score(X[3000:], X[3000:].sum(axis=1)) > 0.98


@pytest.mark.slow
def test_so_does_every_category_and_their_indicators_stay_few(rng):
    codes = rng.integers(20, size=(9000, 120))
    X, y = np.char.add("l", codes.astype(str)), (codes % 2).sum(axis=1)
    model = AdditiveELMRegressor(0, random_state=0).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.95
    assert len(model._predictor.encoding.sources) <= 10 * 120


@pytest.mark.parametrize("n_levels", [2, 8, 30])
def test_a_target_that_a_category_fixes_is_learnt(n_levels):
    zones, prices = [f"z{k}" for k in range(n_levels)], 100.0 + 100 * np.arange(n_levels)
    model = AdditiveELMRegressor(random_state=0).fit({"zone": zones * 20}, np.tile(prices, 20))
    assert_allclose(model.predict({"zone": zones}), prices, rtol=0.02)


def test_thinning_keeps_the_cells_of_a_cross_that_matter_most():
    cross = Cross((0, 1), (2, 2), np.arange(4))
    cells, line = [5.0, 0.5, -3.0, 0.25, 0.0], [0.0, 1.0]  # the last cell is for all the others
    terms, values = ((cross,), (Knots(0, np.array([0.0, 1.0])),)), np.array([cells + line]).T
    effects = Effects(terms, values, np.zeros(1), LINKS["identity"], np.array([[-9.0], [9.0]]))
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert effects.thinned(4, X) is effects
    assert_allclose(effects.thinned(2, X).outputs(X, Workers())[:, 0], [5, 0, -2, 1])

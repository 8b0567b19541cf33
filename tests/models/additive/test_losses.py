"""Losses and exposure, against scikit-learn's GLMs, exact laws and the totals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import elmwood
from elmwood import AdditiveELMRegressor, AutoELMRegressor
from elmwood._core.glm.losses import Tweedie

KINDS = AdditiveELMRegressor, AutoELMRegressor


def portfolio(rng, n_rows=3000):
    """Return policies, their true rates, and their counts and amounts of claims."""
    table = pd.DataFrame(
        {"age": rng.uniform(-1, 1, n_rows), "zone": rng.choice(list("abc"), n_rows)}
    )
    table["years"] = rng.uniform(0.1, 2, n_rows)
    rates = np.exp(0.8 * table.age + 0.7 * (table.zone == "b") - 0.5).to_numpy()
    counts = rng.poisson(rates * table.years)
    return table, rates, counts, rng.gamma(2 * counts + 1e-9, 50) * (counts > 0)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.3), ("gamma", 2)])
def test_it_agrees_with_a_glm_of_the_true_form(rng, loss, power):
    table, rates, counts, amounts = portfolio(rng)
    y = {"poisson": counts, "tweedie": amounts}.get(loss, rng.gamma(3 * table.years, rates / 3))
    model = AdditiveELMRegressor(loss=loss, power=power, exposure="years", random_state=0)
    design = np.column_stack([table.age, table.zone == "b"])
    glm = TweedieRegressor(power=power, alpha=0).fit(design, y / table.years, table.years)
    ratios = model.fit(table, y).predict(table) / (table.years * glm.predict(design))
    assert np.log(ratios).std() < 0.04


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_deviance_is_scikit_learns(rng, power):
    y, mean = rng.gamma(2, 1, (2, 50))
    y[: 9 * (power < 2)] = 0
    assert_allclose(
        Tweedie(power).deviances(mean, y).mean(), mean_tweedie_deviance(y, mean, power=power)
    )


@pytest.mark.parametrize("exposure", [None, "years"])
@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("loss", ["auto", "squared_error", "poisson", "gamma", "tweedie"])
def test_totals_balance_under_every_loss_and_link(rng, loss, link, exposure):
    table, rates, _, amounts = portfolio(rng, 600)
    y, weights = amounts + 20 * rates * (loss == "gamma"), rng.integers(1, 4, 600)
    model = AdditiveELMRegressor(loss=loss, link=link, exposure=exposure, random_state=0)
    predicted = model.fit(table, y, weights).predict(table)
    assert_allclose(predicted @ weights, y @ weights)
    assert np.corrcoef(predicted, rates * table.years)[0, 1] > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_the_prediction_is_proportional_to_the_exposure(rng, kind, tmp_path):
    table, _, counts, amounts = portfolio(rng, 800)
    assert kind(exposure=2).fit(table, amounts).loss_ == "tweedie"
    elmwood.save(kind(exposure="Years", random_state=0).fit(table, counts), tmp_path / "m.elm")
    model = elmwood.load(tmp_path / "m.elm")
    assert "Loss: poisson" in model.summary()
    rates = model.predict(table.assign(years=1))
    assert_allclose(model.predict(table.assign(years=7.5)), 7.5 * rates)
    assert_array_equal(model.predict(table[:3].assign(years=0)), 0)
    assert_allclose(rates @ table.years, counts.sum())
    why = elmwood.explain(model, table)
    assert_allclose(why.base_values + why.values.sum(axis=1), rates * table.years)
    assert_allclose(why.base_rate * why.factors.prod(axis=1), rates * table.years)
    assert_array_equal(why.factors[:, 2], table.years)


@pytest.mark.slow
def test_kernels_that_help_a_rate_keep_it_positive_and_balanced(rng):
    X = rng.uniform(-1, 1, (2500, 4))
    X[:, 3] = rng.uniform(1, 20, 2500)
    means = X[:, 3] * np.exp(3 * X[:, :3].prod(axis=1))
    y = rng.poisson(means)
    auto, additive = (k(exposure=3, random_state=0).fit(X[:2000], y[:2000]) for k in KINDS[::-1])
    ours, plain = (
        mean_tweedie_deviance(y[2000:], m.predict(X[2000:]), power=1) for m in (auto, additive)
    )
    assert ours < 0.8 * plain
    assert_allclose(auto.predict(X[:2000]).sum(), y[:2000].sum())


def test_a_claim_with_no_exposure_counts_towards_the_total(rng):
    table, _, counts, _ = portfolio(rng, 600)
    table.loc[:9, "years"], counts[:10] = 0, [1] + [0] * 9
    with pytest.warns(UserWarning, match="no exposure"):
        model = AdditiveELMRegressor(exposure="years").fit(table, counts)
    assert_allclose(model.predict(table).sum(), counts.sum())


@pytest.mark.parametrize("kind", KINDS)
def test_bad_rows_are_refused_by_their_number(rng, kind):
    table, _, counts, _ = portfolio(rng, 100)
    model, is_seventh = kind(loss="poisson", exposure="years"), np.arange(100) == 7
    with pytest.raises(ValueError, match=r"negative.* row 7 "):
        model.fit(table, np.where(is_seventh, -1, counts))
    with pytest.raises(ValueError, match=r"zero.*gamma.* row 7 "):
        kind(loss="gamma").fit(table, 1.0 * ~is_seventh)
    model.fit(table, counts)
    for bad in (-1, np.nan):
        spoilt = table.assign(years=table.years.mask(is_seventh, bad))
        for job in (lambda X: model.fit(X, counts), model.predict, lambda X: model.predict(X[:9])):
            with pytest.raises(ValueError, match=r"'years' is missing or negative in row 7 "):
                job(spoilt)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "poison"}, "poisson"),
        ({"loss": "tweedie", "power": 3}, "power"),
        ({"exposure": "yaers"}, "no column 'yaers'"),
        ({"exposure": "zone"}, "column of numbers"),
        ({"exposure": np.ones(50)}, "name of a column"),
    ],
)
def test_bad_parameters_are_named(rng, options, message):
    table, _, counts, _ = portfolio(rng, 50)
    with pytest.raises(ValueError, match=message):
        AdditiveELMRegressor(**options).fit(table, counts)


def test_scores_of_amounts_are_those_of_the_rates(rng):
    table, _, counts, _ = portfolio(rng)
    model = AdditiveELMRegressor(exposure="years").fit(table[:2000], counts[:2000])
    table, counts = table[2000:], counts[2000:]
    scores, years = elmwood.evaluate(model, table, counts).scores, table.years.to_numpy()
    rates = model.predict(table) / years
    deviance = mean_tweedie_deviance(counts / years, rates, sample_weight=years, power=1)
    assert_allclose(scores["deviance"], deviance)
    assert_allclose(scores["actual_over_expected"], counts.sum() / (rates @ years))
    # Gini's index is the mean sign of the difference in rate between a claim and any exposure.
    signs = np.sign(rates.astype("f4")[:, None] - rates.astype("f4"))
    assert_allclose(scores["gini"], counts @ signs @ years / counts.sum() / years.sum())
    assert len(scores["deciles"]) == 10


def test_a_constrained_column_enters_pairs_and_keeps_its_guarantee(rng):
    X = pd.DataFrame(
        {"a": rng.random(3000), "b": rng.random(3000), "kind": rng.choice(list("xyz"), 3000)}
    )
    truth = X.a * X.kind.map({"x": 0, "y": 2, "z": 6}) + 4 * X.a * (1 - X.b)
    model = AdditiveELMRegressor(monotonic_cst={"a": 1, "b": -1}, random_state=0)
    assert model.fit(X, truth + rng.normal(0, 0.5, 3000)).score(X, truth) > 0.995
    steps = np.linspace(-0.1, 1.1, 60)
    grid = pd.MultiIndex.from_product([steps, steps, list("xyzw")], names=X.columns).to_frame(
        index=False
    )
    with pytest.warns(UserWarning, match="not seen"):
        surface = model.predict(grid).reshape(60, 60, 4)
    assert np.diff(surface, axis=0).min() > -1e-12
    assert np.diff(surface, axis=1).max() < 1e-12


def test_words_count_one_by_one(rng, tmp_path):
    effects, words = rng.normal(size=300), rng.integers(300, size=(2500, 8))
    X = pd.DataFrame({"note": [" ".join(f"w{k}" for k in row) for row in words]})
    y = effects[words].sum(axis=1)
    elmwood.save(AdditiveELMRegressor(random_state=0).fit(X[:2000], y[:2000]), tmp_path / "m.elm")
    model = elmwood.load(tmp_path / "m.elm")
    assert model.score(X[2000:], y[2000:]) > 0.9
    assert_allclose(model.predict(X[2400:2401]), model.predict(X)[2400])
    table = model.tables()["note (words)"][1:]
    assert np.corrcoef(table.effect, effects[table.iloc[:, 0].str[1:].astype(int)])[0, 1] > 0.9

"""Values that stand in for something else, in a column or a target, and heavy tails that do not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmwood import AdditiveELMRegressor, TableEncoder
from elmwood._models.table.outlying_targets import outlying_targets


def test_codes_get_an_indicator_each_and_bend_no_scale(rng):
    x = rng.uniform(10, 20, 400)
    x[:30], x[30:40], x[40:60] = -999, -998, 9999
    encoder, rest = TableEncoder().fit({"x": x}), x[60:]
    assert encoder.get_feature_names_out().tolist() == ["x", "x<=-999", "x<=-998", "x>=9999"]
    assert "-999, -998, 9999" in encoder.descriptions_["x"]
    expected = [
        [rest.min(), 1, 1, 0],
        [rest.min(), 0, 1, 0],
        [15, 0, 0, 0],
        [np.median(rest), 0, 0, 0],
        [rest.max(), 0, 0, 1],
    ]
    cells = [-999, -998, 15, None, 9999]
    assert_allclose(encoder.transform({"x": cells}), expected)
    assert_allclose(encoder.transform({"x": cells * 20})[:5], expected)
    with pytest.raises(ValueError, match="infinity"):
        encoder.transform({"x": np.inf})


def test_skewed_and_mostly_zero_columns_have_no_codes(rng):
    table = {"a": rng.lognormal(0, 2, 2000).round(), "b": rng.normal(500, 9, 2000)}
    table["b"][::3] = 0
    assert TableEncoder().fit(table).get_feature_names_out().tolist() == ["a", "b"]


def test_a_constraint_holds_across_a_code(rng):
    x = np.where(rng.random(600) < 0.2, 999, rng.uniform(0, 10, 600))
    model = AdditiveELMRegressor(monotonic_cst={"x": 1}, random_state=0)
    model.fit({"x": x}, np.where(x == 999, -5, x))
    assert (np.diff(model.predict({"x": np.linspace(-5, 1200, 500)})) >= -1e-12).all()


@pytest.mark.parametrize("stray", ["1900-01-01", "1970-01-01", "2199-12-31"])
def test_a_stray_date_counts_as_missing(stray):
    days = pd.Series(pd.date_range("2020-01-01", periods=200))
    marked, empty = (
        pd.DataFrame({"day": days.mask(days.index % 50 == 3, v)}) for v in (stray, None)
    )
    assert_array_equal(TableEncoder().fit_transform(marked), TableEncoder().fit_transform(empty))
    assert stray in TableEncoder().fit(marked).descriptions_["day"]


@pytest.mark.parametrize(("value", "count"), [(9999, 1), (-999, 64), (99, 2), (123_456, 3)])
def test_outlying_targets_are_found(rng, value, count):
    X, y = rng.normal(size=(800, 5)), rng.normal(size=800)
    y[:count] = value
    assert_array_equal(outlying_targets(X, y, None), range(count))
    assert not len(outlying_targets(X, y, 1.0 * (np.arange(800) >= count)))


def test_a_heavy_tail_is_no_outlier(rng):
    draws = [
        lambda n: rng.pareto(1, n),
        lambda n: rng.lognormal(0, 2.5, n),
        lambda n: rng.standard_cauchy(n),
        lambda n: rng.pareto(1.5, n) * (rng.random(n) < 0.05),
    ]
    sizes = [50, 500, 5000] * 25
    found = [outlying_targets(np.zeros((n, 1)), draw(n), None) for draw in draws for n in sizes]
    assert np.count_nonzero(list(map(len, found))) <= len(found) / 100


def test_far_targets_are_kept_if_a_column_explains_them_and_else_many_are_refused(rng):
    X, y = rng.normal(size=(800, 5)), rng.normal(size=800)
    y[:20] = rng.normal(5000, 100, 20)
    with pytest.raises(ValueError, match=r"20 targets.*keep_outliers=True"):
        outlying_targets(X, y, None)
    X[:, 2] = np.arange(800) < 20
    assert not len(outlying_targets(X, y, None))


def test_keep_outliers_keeps_the_total(wave):
    X, y = wave
    y[17] = 9999
    model = AdditiveELMRegressor(keep_outliers=True, random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)

import pytest
from numpy.testing import assert_array_equal

from elmwood._utils.outliers import gross_outliers

LAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "counts": lambda rng, shape: rng.poisson(0.3, shape),
    "rare flags": lambda rng, shape: rng.random(shape) < 0.02,
    "mostly zero": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.1),
    "two modes": lambda rng, shape: rng.normal(size=shape) + 99 * (rng.random(shape) < 0.2),
}


@pytest.mark.parametrize("law", LAWS)
def test_honest_columns_are_seldom_marked(rng, law):
    marked, _ = gross_outliers(LAWS[law](rng, (300, 1000)).astype(float))
    assert marked.any(axis=0).mean() < 0.02


@pytest.mark.parametrize("law", ["normal", "lognormal", "counts"])
@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_exactly_the_planted_values_are_marked(rng, law, unit):
    columns = LAWS[law](rng, (300, 3)).astype(float)
    columns[4, 0], columns[[7, 8, 9], 2] = 9999, [9999, -9999, 1e7]
    assert_array_equal(gross_outliers(columns * unit)[0], abs(columns) >= 9999)

"""Every model, over odd shapes, types and scales: finite outputs, or a clear error."""

import warnings

import numpy as np
import pytest
from catalogue import name_of, numeric_models, outputs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.full(n, 3.3),
    "zero": lambda rng, n: np.zeros(n),
    "flag": lambda rng, n: rng.integers(0, 2, n),
    "spike": lambda rng, n: np.arange(n) == 0,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "timestamp": lambda rng, n: 1.7e9 + rng.integers(0, 10**6, n),
}


@st.composite
def tables(draw):
    rng, n_rows = (
        np.random.default_rng(draw(st.integers(0, 99))),
        draw(st.sampled_from([2, 3, 5, 17, 60])),
    )
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6))
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)
    dtype = draw(st.sampled_from(["float64", "float32", "int64", "bool"]))
    scale = draw(st.sampled_from([1, 1e-100, 1e100])) if dtype == "float64" else 1
    X = np.array(X * scale, dtype, order=draw(st.sampled_from("CF")))
    X.flags.writeable = False
    labels = np.arange(n_rows) % draw(st.integers(2, 5))
    return X, labels, draw(st.sampled_from([0, 1e-60, 1, 1e60])) * rng.normal(size=n_rows)


@pytest.mark.parametrize("model", numeric_models(), ids=name_of)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(table=tables())
def test_odd_tables(model, table):
    X, labels, numbers = table
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # advice is welcome; NumPy's warnings are not
        try:
            model = clone(model).fit(X, numbers if is_regressor(model) else labels)
        except ValueError as error:
            # Only a graph may find nothing to work with.
            assert "n_neighbors" in model.get_params()
            assert "identical" in str(error) or "too many" in str(error)  # noqa: PT017
            return
    together = outputs(model, X)
    assert np.isfinite(together).all()
    assert_allclose(
        outputs(model, X[-1:]), together[-1:], atol=1e-5 * max(abs(together).max(), 1e-300)
    )
    if is_classifier(model):
        assert set(model.predict(X)) <= set(labels)

"""What AutoELM can be bound to: monotone effects, and honest held-out errors."""

import numpy as np
import pytest

from elmwood import AdditiveELMRegressor, AutoELMClassifier, AutoELMRegressor


@pytest.fixture
def tangle(rng):
    """The first column mostly raises the target, and three others act only together."""
    X = rng.uniform(-1, 1, (2500, 4))[np.r_[:1500, :100, 1600:2500]]  # some rows recur
    return X, X[:, 0] + 0.4 * np.sin(6 * X[:, 0]) + 5 * X[:, 1:].prod(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("store_rows", [True, False])
@pytest.mark.parametrize("kind", [AutoELMRegressor, AutoELMClassifier])
def test_a_constraint_holds_on_every_row_while_the_kernels_still_help(kind, store_rows, tangle):
    X, y = tangle[0], tangle[1] if kind is AutoELMRegressor else tangle[1] > 0
    model = kind(monotonic_cst=[1, 0, 0, 0], store_rows=store_rows, random_state=0)
    assert model.fit(X[:1600], y[:1600]).score(X[1600:], y[1600:]) > 0.8
    rows = np.repeat(X[:60, None], 41, axis=1)
    rows[:, 1:, 0] = np.linspace(-3, 3, 40)  # the first is the training row itself
    rows[..., 0].sort(axis=1)
    outputs = getattr(model, "decision_function", model.predict)(rows.reshape(-1, 4))
    steps = np.diff(outputs.reshape(60, 41))
    assert steps.min() > -1e-9  # the kernels round by a row's place in its batch
    assert steps.sum(axis=1).min() > 0  # by how much depends on its pairs
    assert np.quantile(steps.sum(axis=1), 0.1) > 1


@pytest.mark.slow
def test_kernels_on_stand_ins_beat_the_additive_model_and_come_close_to_those_on_rows(tangle):
    (X, new), (y, truth) = (np.split(each, [1600]) for each in tangle)
    models = AutoELMRegressor(), AutoELMRegressor(store_rows=True), AdditiveELMRegressor()
    default, on_rows, additive = (
        1 - each.set_params(random_state=0).fit(X, y).score(new, truth) for each in models
    )
    assert default < 0.3 * additive
    assert default < on_rows + 0.002


@pytest.mark.slow
def test_kernels_do_not_read_the_target_in_the_held_out_scores():
    """Near-copies' scores differ by what each one's own target took from its fit."""
    ratios = []
    for rng in map(np.random.default_rng, range(4)):
        shop = rng.integers(150, size=3000)
        X, y = shop.astype(str)[:, None], rng.normal(size=150)[shop] + rng.normal(size=3000)
        X = np.column_stack([X.astype(object), rng.normal(size=3000)])
        model = AutoELMRegressor(random_state=0).fit(X[:900], y[:900])
        ratios.append(model.loo_error_ / np.sqrt(np.mean((model.predict(X[900:]) - y[900:]) ** 2)))
    assert np.mean(ratios) > 0.95

"""The pictures hold the right numbers, and draw whatever text users give them."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from elmwood import AdditiveELMRegressor, ELMRegressor, MarkovELMRegressor, explain, plot
from elmwood._models.explanation.explain import Explanation
from elmwood.plot._explanations import binned_effect

AWKWARD = np.array([r"$\nonsense$", "[b]$5 to $10", "_hidden"])  # the first is invalid mathtext


@pytest.fixture
def ax():
    axes = Figure(layout="constrained").add_subplot()
    yield axes
    axes.figure.draw_without_rendering()


def texts(artists):
    return [each.get_text() for each in artists]


def test_each_point_has_the_colour_of_its_own_label(ax, blobs):
    X, y = blobs
    assert plot.embedding(X, AWKWARD[y], ax=ax) is ax
    legend, (dots,) = ax.get_legend(), ax.collections
    assert texts(legend.get_texts()) == list(AWKWARD)
    rows = [X[:, 0].tolist().index(first) for first in dots.get_offsets()[:, 0]]
    colours = np.array([handle.get_color() for handle in legend.legend_handles])
    assert_array_equal(dots.get_offsets(), X[rows, :2])
    assert_allclose(dots.get_facecolors()[:, :3], colours[y[rows], :3])


def test_many_classes_and_points_are_thinned(ax, rng):
    labels = rng.integers(100, size=80_000).astype(str).astype(object)
    labels[:5] = None
    plot.embedding(rng.normal(size=(80_000, 2)), labels, ax=ax)
    assert texts(ax.get_legend().get_texts())[18:] == ["(82 more)", "(no label)"]
    assert [len(dots.get_offsets()) for dots in ax.collections] == [5, 50_000]


def test_one_coordinate_and_a_numeric_label(ax, wave):
    plot.embedding(wave[0][:, :1], wave[1], ax=ax)
    assert (ax.get_ylabel(), ax.get_legend()) == ("row", None)
    assert ax.collections[0].colorbar is not None
    assert_array_equal(np.sort(ax.collections[0].get_array()), np.sort(wave[1]))


def test_the_confusion_matrix_is_scikit_learns(ax, rng):
    actual, predicted = AWKWARD[rng.integers(3, size=(2, 200))]
    assert plot.confusion_matrix(actual, predicted, ax=ax) is ax
    shares = metrics.confusion_matrix(actual, predicted, normalize="true")
    assert_allclose(ax.images[0].get_array(), shares)
    assert texts(ax.texts) == [str(n) for n in metrics.confusion_matrix(actual, predicted).flat]
    assert texts(ax.get_xticklabels()) == texts(ax.get_yticklabels()) == list(AWKWARD)


def test_rare_classes_are_pooled_without_flattering_the_accuracy(ax):
    actual = np.array([*range(40), *range(40), *range(40, 60)])
    plot.confusion_matrix(actual, [*actual[:80], *actual[:79:-1]], ax=ax)
    assert texts(ax.get_yticklabels())[39:] == ["39", "(20 more)"]
    assert ax.get_title() == "accuracy 0.800"


def test_predictions_go_up_and_targets_across(ax):
    assert plot.predicted_against_actual([1, 2, 3], [[1], [2], [6]], ax=ax) is ax
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[1, 1], [2, 2], [3, 6]]
    assert ax.get_title() == "RMSE 1.732, R² -3.500"


def test_the_penalty_path_is_sorted_and_has_room_for_zero(ax, wave):
    model = ELMRegressor(20, alpha=[10, 0, 0.1], random_state=0).fit(*wave)
    assert plot.penalty_path(make_pipeline(model), ax=ax) is ax
    curve, chosen = ax.lines
    assert_array_equal(curve.get_xdata(), [0, 0.1, 10])
    assert chosen.get_xdata()[0] == curve.get_xdata()[curve.get_ydata().argmin()] == model.alpha_
    assert ax.get_xscale() == "symlog"


def test_the_chain_trace_ends_at_the_mean_energy(ax, wave):
    model = MarkovELMRegressor(60, random_state=0).fit(*wave)
    assert plot.chain_trace(model, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_ydata(), model.sampler_.energies_)
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(model.sampler_.energies_.mean())


def test_bad_input_is_named(wave):
    fixed = ELMRegressor(5, alpha=1.0).fit(*wave)
    for draw, arguments, message in [
        (plot.penalty_path, [fixed], 'alpha="auto"'),
        (plot.chain_trace, [fixed], "MarkovSampler"),
        (plot.embedding, [wave[0], [1, 2]], "labels.*120 rows"),
        (plot.confusion_matrix, [[1, None], [1, 2]], "missing values"),
        (plot.predicted_against_actual, [wave[0], wave[0]], "one column"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw(*arguments)
    with pytest.raises(NotFittedError):
        plot.penalty_path(ELMRegressor())


@pytest.mark.slow
def test_without_matplotlib_only_drawing_fails():
    script = (
        "import sys; sys.modules['matplotlib'] = None; from elmwood import *; plot.embedding([1])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.strip().endswith("pip install matplotlib")


@pytest.fixture
def why():
    names, cells = [AWKWARD[0], "size"], np.array([[AWKWARD[1], 1.0], ["b", 2.0], ["b", None]])
    values = np.array([[4.0, -1], [-1, 2], [-3, 0.5]])
    return Explanation(values, np.full(3, 10.0), names, cells, [AWKWARD[0]])


def test_a_row_s_reasons_step_from_the_base_to_its_output(ax, why):
    plot.reasons(why, 1, ax=ax)
    assert texts(ax.get_yticklabels()) == ["size = 2", f"{AWKWARD[0]} = b"]
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(10, 2), (12, -1)]


def test_a_category_s_effect_is_the_mean_of_its_parts(ax, why):
    plot.effect(why, 0, ax=ax)
    assert texts(ax.get_yticklabels()) == [AWKWARD[1], "b"]
    assert [bar.get_width() for bar in ax.patches] == [4, -2]


def test_a_pair_s_effect_is_their_joint_part(ax, why):
    plot.effect(why, 0, "size", ax=ax)
    assert texts(ax.get_yticklabels()) == ["1", "2", "(missing)"]
    assert sorted(ax.images[0].get_array().compressed()) == [-2.5, 1, 3]


def test_months_are_in_calendar_order_and_years_have_no_decimals(rng):
    months = ["Jan", "Feb", "Mar", "Oct"]
    codes, years = rng.integers(4, size=200), rng.integers(2019, 2022, 200)
    table = {"month": np.take(months, codes), "year": years}
    model = AdditiveELMRegressor(0).fit(table, codes % 2 + years + rng.random(200))
    why = explain(model, table)
    assert [each.get_text() for each in plot.effect(why, "month").get_yticklabels()] == months
    assert not (plot.effect(why, "year").get_xticks() % 1).any()


@pytest.mark.parametrize(("n_missing", "drawn"), [(1, False), (10, True)])
def test_a_page_draws_no_line_for_a_few_missing_values(n_missing, drawn, rng):
    cells = np.where(np.arange(200)[:, None] < n_missing, np.nan, rng.normal(size=(200, 1)))
    why = Explanation(np.nan_to_num(cells), np.zeros(200), ["x"], cells, ["y"])
    binned_effect(why, "x", ax=(ax := Figure().add_subplot()))
    assert (ax.get_legend() is not None) == drawn

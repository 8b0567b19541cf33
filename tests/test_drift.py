import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import name_of, numeric_models, targets_for
from scipy.stats import chi2_contingency
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmwood
from elmwood import check
from elmwood._core.validation.profile import MISSING, Profile
from elmwood._report.drift import _p_value, _psi


def customers(seed, size=1500):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, size),
            "claims": rng.exponential(900, size) * (rng.random(size) < 0.1),
            "plan": rng.choice(["basic", "plus", "max"], size, p=[0.6, 0.3, 0.1]),
            "street": [f"s{k}" for k in rng.zipf(1.4, size) % 5000],
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 400, size), "D"),
            "noise": rng.normal(size=size),
        }
    )
    return table, table["age"] + 8 * (table["plan"] == "plus") + rng.normal(size=size)


@pytest.fixture(scope="module")
def model():
    return elmwood.AdditiveELMRegressor(random_state=0).fit(*customers(0))


@pytest.fixture
def new():
    return customers(1)[0]


def test_the_statistics_are_the_textbooks():
    counts = np.array([[30_000.0, 50_000, 20_000], [5000, 3000, 2000]])
    before, now = counts / counts.sum(axis=1, keepdims=True)
    assert _psi(counts) == pytest.approx((now - before) @ np.log(now / before), rel=0.005)
    expected = chi2_contingency(counts / 200, lambda_="log-likelihood").pvalue
    assert _p_value(counts / 200) == pytest.approx(expected)


def test_a_profile_counts_each_cell_in_its_bin(rng):
    cells = np.where(rng.random((500, 1)) < 0.1, np.nan, rng.normal(size=(500, 1)))
    profile, known = Profile.of(cells), cells[~np.isnan(cells)]
    expected = np.bincount(np.digitize(known, profile.edges[0], right=True), minlength=MISSING)
    assert profile.counts[0].tolist() == [*expected, 500 - len(known)]
    assert not np.isin(np.append(profile.edges, profile.medians), known).any()


@pytest.mark.parametrize("size", [1, 20, 300, 20_000])
def test_rows_like_the_training_rows_raise_no_alarm(model, size):
    for seed in range(1, 4):
        found = check(model, customers(seed, size)[0])
        assert found.drifted == []
        assert not found.predictions["drifted"]


@pytest.mark.parametrize("size", [100, 400])
def test_the_rare_levels_of_a_small_table_raise_no_alarm(size):
    for seed in range(10):
        X, y = customers(100 + seed, size)
        model = make_pipeline(elmwood.TableEncoder(), elmwood.ELMRegressor(20)).fit(X, y)
        assert check(model, customers(seed)[0]).drifted == []


FAULTS = {
    "age": (lambda c: 12 * c, "beyond the range 18 to 79"),
    "claims": (lambda c: c * 100, "beyond the range 0 to"),
    "noise": (lambda c: c.mask(c.index % 2 == 0), "50% are missing"),
    "plan": (lambda c: c.replace({"plus": "gold"}), "new levels, such as 'gold'"),
    "street": (lambda c: "x" + c, "new levels"),
    "joined": (lambda c: c - pd.Timedelta(days=36_500), "before 202"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_its_column_and_no_other(model, new, name):
    change, words = FAULTS[name]
    found = check(model, new.assign(**{name: change(new[name])}))
    assert found.drifted == [name]
    assert words in found.columns["finding"][0]
    assert name in found.summary()
    assert found.predictions["drifted"] == (name == "age") or name == "plan"


def test_a_change_among_the_few_amounts_that_are_not_zero_is_seen(model, new):
    assert check(model, new.assign(claims=new["claims"] / 100)).drifted == ["claims"]


def test_later_dates_are_no_drift(model, new):
    assert check(model, new.assign(joined=new["joined"] + pd.Timedelta(days=500))).drifted == []


def test_columns_that_the_model_leans_on_come_first(model, new):
    found = check(model, new.assign(noise=new["noise"] + 50, age=new["age"] + 15))
    assert found.drifted == ["age", "noise"]
    assert found.columns["psi"][0] < found.columns["psi"][1]


def test_an_unreadable_column_has_drifted_and_an_absent_one_is_an_error(model, new):
    found = check(model, new.assign(age=["old"] * len(new)))
    assert found.drifted == ["age"]
    assert "cannot be read" in found.summary()
    with pytest.raises(ValueError, match="age"):
        check(model, new.drop(columns="age"))


@pytest.mark.parametrize(
    "kind", ["ELMClassifier", "KernelELMClassifier", "AdditiveELMClassifier", "OneClassELM"]
)
def test_arrays_are_checked_by_a_model_from_a_file(kind, rng, tmp_path):
    X, new = rng.normal(size=(2, 400, 3))
    elmwood.save(getattr(elmwood, kind)().fit(X, X[:, 0] > 0), tmp_path / "m.elm")
    model = elmwood.load(tmp_path / "m.elm")
    assert check(model, new).drifted == []
    new[::2, 2] = np.nan
    assert check(model, new).drifted == ["x2"]


@pytest.mark.parametrize("last", [elmwood.ELMRegressor(50), elmwood.AdditiveELMRegressor(0)])
def test_a_pipeline_is_checked_by_its_first_step(new, last):
    X, y = customers(0, 400)
    model = make_pipeline(elmwood.TableEncoder(), last).fit(X, y)
    assert check(model, new.assign(age=12 * new["age"])).drifted == ["age"]
    numbers = X[["age", "noise"]]
    with pytest.raises(ValueError, match="StandardScaler is not one"):
        check(make_pipeline(StandardScaler(), elmwood.ELMRegressor(9)).fit(numbers, y), numbers)


@pytest.mark.parametrize("release", ["format1", "format2"])
def test_an_earlier_file_says_that_it_has_no_profile(release):
    model = elmwood.load(
        Path(__file__).parent / "compatibility/files" / release / "ELMRegressor.elm"
    )
    with pytest.raises(ValueError, match=r"no profile.*fit it again"):
        check(model, np.zeros((5, model.n_features_in_)))


def test_the_page_keeps_text_as_text_and_names_no_one_row_s_level(model, new, tmp_path):
    plans = new["plan"].replace({"plus": "<script>$x^"})
    plans[0] = "Jane Doe"
    found = check(model, new.assign(plan=plans))
    found.write_html(tmp_path / "drift.html")
    page = (tmp_path / "drift.html").read_text("utf-8")
    assert "&lt;script&gt;$x^" in page
    assert "<script" not in page
    assert "jane" not in (page + found.summary()).lower()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("model", numeric_models(), ids=name_of)
def test_every_model_is_checked_or_says_that_it_has_no_profile(model, wrapped, rng):
    X, new = rng.normal(size=(2, 200, 3))
    y = targets_for(model, X, 1 * (X[:, 0] > 0))
    model = make_pipeline(*[elmwood.TableEncoder()] * wrapped, clone(model)).fit(X, y)
    if wrapped or model[0]._predictor.profile:
        assert check(model, new + np.array([0, 9, 0])).drifted == ["x1"]
    else:
        assert not re.search(
            "^(ELM|Kernel|Auto|Additive).*(Classifier|Regressor)", name_of(model[0])
        )
        with pytest.raises(ValueError, match="no profile"):
            check(model, new)

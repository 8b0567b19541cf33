"""The manual's recipe for MLflow, run as it is printed."""

import os
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from elmwood import AdditiveELMRegressor


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::mlflow")
def test_the_recipe_packages_a_model_that_predicts_alike(rng, tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "MLFLOW_DISABLE_TELEMETRY", "true")
    pytest.importorskip("mlflow")
    page = (Path(__file__).parents[2] / "docs" / "model-files.md").read_text("utf-8")
    recipe = page.partition("## MLflow")[2].partition("```python")[2].partition("```")[0]
    rows = pd.DataFrame({"x": rng.normal(size=100), "town": rng.choice(["Ayr", "Ely"], 100)})
    model = AdditiveELMRegressor().fit(rows, rows.x + (rows.town == "Ely"))
    monkeypatch.chdir(tmp_path)
    exec(recipe, names := {"model": model, "rows": rows, "__name__": "__main__"})
    assert_array_equal(names["predictions"], model.predict(rows))

"""Exporting a model to SQL."""

from collections.abc import Sequence
from typing import Any

from elmwood._io.sql.outputs import whole_query
from elmwood._io.sql.plan import SqlPlan


def to_sql(
    model: Any, table: str = "data", dialect: str = "duckdb", *, keep: Sequence[str] = ()
) -> str:
    """Write an additive model as one SELECT on the raw columns.

    The query gives ``prediction`` and, for a classifier, ``probability_<class>`` for each class.
    It holds the model's tables, and no training rows.

    Parameters
    ----------
    model : estimator
        A fitted additive model, or an AutoELM that kept no kernels.
    table : str, default="data"
        The table or view to score, such as "policies" or "motor.policies". Its columns have the
        names of training, and hold numbers, dates and text as such.
    dialect : str, default="duckdb"
        One of SQLGlot's. "duckdb", "postgres" and "sqlite" are tested against real engines.
    keep : list of str, optional
        Columns to give as well, such as a key.

    Returns
    -------
    str

    Raises
    ------
    ValueError
        If SQL cannot express the model. The message gives the remedy.

    Examples
    --------
    >>> import sqlite3
    >>> from elmwood import AdditiveELMRegressor, to_sql
    >>> rows = {"zone": ["town", "country"] * 50}
    >>> model = AdditiveELMRegressor(link="identity", random_state=0).fit(rows, [300, 100] * 50)
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE policies AS SELECT 'Town' AS zone")
    >>> round(database.execute(to_sql(model, "policies", "sqlite")).fetchone()[0], -2)
    300.0
    >>> database.close()
    """
    if not (isinstance(table, str) and all(table.split("."))):
        raise ValueError(f"table must be a name, such as 'policies'; got {table!r}.")
    dialect = {"postgresql": "postgres"}.get(dialect := str(dialect).lower(), dialect)
    return whole_query(SqlPlan.of(model), table, dialect, [keep] if isinstance(keep, str) else keep)

"""From scores to the columns that a query gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp, parse_one

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.calibration.thresholds import Threshold
from elmwood._io.sql.columns import features_in
from elmwood._io.sql.effects import effects_scores
from elmwood._io.sql.plan import SqlPlan
from elmwood._io.sql.query import Expression, Query, case, clipped, spelled, value

_LEAST = -600.0  # of an exponent, since PostgreSQL fails where others underflow


def whole_query(plan: SqlPlan, table: str, dialect: str, keep: Sequence[str]) -> str:
    """Return the query of a model."""
    query = Query(table, dialect)
    feature = features_in(query, plan.encoding)
    sums = effects_scores(query, plan.effects, feature)
    sums = [f"EXP({each})" for each in sums] if plan.effects.link.multiplies else sums
    pairs = zip(sums, plan.factors.tolist(), plan.shifts.tolist(), strict=True)
    outputs = [f"{spelled(factor)} * {each} + {spelled(shift)}" for each, factor, shift in pairs]
    if isinstance(plan.output, ClassCoding):
        found = _classes(query, outputs, plan.output, plan.threshold)
    else:
        found = {}
        for k, (text, floor) in enumerate(zip(outputs, plan.floors, strict=True), 1):
            text = clipped(f"({text})", floor, np.inf)
            text = text if plan.exposure is None else f"{feature(plan.exposure)} * ({text})"
            found["prediction" if plan.output.flat else f"prediction_{k}"] = parse_one(text)
    if clash := set(keep) & set(found):
        raise ValueError(f"The query has its own column {clash.pop()!r}, so it cannot be kept.")
    kept = {name: value(query.named(query.column(name))) for name in keep}
    return query.sql(kept | found)


def _classes(
    query: Query, outputs: list[str], coding: ClassCoding, threshold: Threshold | None
) -> dict[str, Expression]:
    logits = [f"{spelled(coding.inverse_temperature)} * ({each})" for each in outputs]
    logits = [query.formula(each) for each in ["0e0"] * (coding.kind == "binary") + logits]
    top = query.named(exp.Greatest(this=value(logits[0]), expressions=list(map(value, logits[1:]))))
    odds = [
        query.formula(f"EXP({clipped(f'({each} - {top})', _LEAST, np.inf)})") for each in logits
    ]
    shares = [f"{each} / ({' + '.join(odds)})" for each in odds]
    labels = list(map(_label, coding.classes.tolist()))
    rivals, branches = list(range(len(logits))), []
    if threshold:
        reached = f"{shares[threshold.positive]} >= {spelled(threshold.level)}"
        branches.append((parse_one(reached), labels[rivals.pop(threshold.positive)]))
    for place, k in enumerate(rivals[:-1], 1):
        leads = " AND ".join(f"{logits[k]} >= {logits[other]}" for other in rivals[place:])
        branches.append((parse_one(leads), labels[k]))
    columns = zip(coding.classes.tolist(), shares, strict=True)
    return {"prediction": case(branches, labels[rivals[-1]])} | {
        f"probability_{name}": parse_one(each) for name, each in columns
    }


def _label(name: Any) -> Expression:
    return exp.convert(name if isinstance(name, bool | int | float) else str(name))

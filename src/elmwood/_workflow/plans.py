"""How a table's rows are held out for an estimate: by time, by group or at random."""

from dataclasses import dataclass, field, replace

import numpy as np

from elmwood._core.validation.folds import Folds
from elmwood._core.validation.near_copies import copy_groups
from elmwood._core.validation.splits import Split, latest_splits, random_splits
from elmwood._core.validation.uncertainty import blocks_of
from elmwood._tabular.names import TableError
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Dataset
from elmwood._workflow.rows import Examples

HOLDOUT, LATEST = 0.2, 0.25
_FEW_ROWS = 2_000  # up to here one held-out part is too noisy, and several fits are cheap


@dataclass(frozen=True, eq=False)
class Plan:
    """How rows are held out, and which rows their error stands for. Reports name its `method`."""

    method: str
    description: str
    stands_for: str = "new rows like these"
    splits: list[Split] = field(default_factory=list)
    marks: Array | None = None  # each row's time or group
    column: str = ""  # which gives them
    longer: "Plan | None" = None  # which also tests the period before

    def clusters(self, rows: Array) -> Array:
        """Label those of some rows whose errors may go together."""
        if self.marks is None:
            return rows
        return blocks_of(self.marks[rows]) if self.method == "time" else self.marks[rows]


def asked_plan(
    data: Dataset, holdout: float | None, seed: int, is_cheap: bool = False
) -> Plan | None:
    """Return the plan that --time or --group calls for, if either does."""
    examples, converter = data.examples, data.converter
    if converter.time and examples.times is not None:
        return by_time(times_of(examples), converter.time.name, holdout)
    if converter.group and examples.groups is not None:
        share = holdout or (None if is_cheap else usual_share(examples))
        return by_group(groups_of(examples.groups), converter.group, share, seed)
    return None


def usual_share(examples: Examples) -> float | None:
    """Return the share that one split holds out, or None for a table that gets five folds."""
    return None if examples.labelled.sum() <= _FEW_ROWS else HOLDOUT


def random_share(share: float) -> str:
    """Describe rows that were held out at random."""
    return f"a random {100 * share:.3g}% of the rows, held out"


def times_of(examples: Examples) -> Array:
    """Return the --time of each row that has a target."""
    assert examples.times is not None
    return np.where(examples.labelled, examples.times, np.nan)


def varies(times: Array) -> bool:
    return len(np.unique(times[~np.isnan(times)])) > 1


def groups_of(labels: Array) -> Array:
    """Return each row's group, numbered in order of appearance, which no library changes."""
    _, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[groups]


def by_time(times: Array, name: str, share: float | None) -> Plan:
    """Hold out the latest rows."""
    if not varies(times):
        raise TableError(f"Column {name!r} has only one value, so no rows are later than others.")
    splits, count = latest_splits(times, share or LATEST), np.count_nonzero(~np.isnan(times))

    def plan_of(splits: list[Split], how: str = "") -> Plan:
        tested = sum(len(test) for _, test in splits) / count
        description = f"the latest {tested:.0%} of the rows by {name!r}{how}"
        return Plan("time", description, "later rows", splits, times, name)

    longer = None if share or len(splits) < 2 else plan_of(splits, ", in two steps")
    return replace(plan_of(splits[-1:]), longer=longer)


def by_group(groups: Array, name: str, share: float | None, seed: int) -> Plan:
    """Hold out this share of the groups, or each in one of five folds."""
    if (n_groups := groups.max() + 1) < 2:
        raise TableError(f"Column {name!r} has only one group, so none can be held out.")
    if share is None:
        splits = list(Folds.of_groups(groups))
        description = f"{len(splits)}-fold cross-validation over the groups of {name!r}"
    else:
        splits = random_splits(groups, None, share, seed)
        count = len(np.unique(groups[splits[0][1]]))
        description = f"{count:,} held-out groups of the {n_groups:,} in {name!r}"
    return Plan("group", description, "new groups", splits, groups, name)


def at_random(data: Dataset, share: float | None, seed: int) -> Plan:
    """Hold out rows that have a target, with each class in proportion and copies together."""
    every, has_classes = np.arange(len(data.examples)), data.labels is not None
    rows, known = every[data.examples.labelled], data.examples[data.examples.labelled]
    groups, marks = copy_groups(known.X, known.y, has_classes), np.zeros_like(every)
    share = share or (HOLDOUT if len(np.unique(groups)) > _FEW_ROWS else None)
    found = random_splits(groups, known.y if has_classes else None, share, seed)
    splits, marks[rows] = [(np.delete(every, rows[test]), rows[test]) for _, test in found], groups
    if share:
        return Plan("holdout", random_share(share), splits=splits, marks=marks)
    description = f"{len(splits)}-fold cross-validation"
    return Plan("cross_validation", description, splits=splits, marks=marks)

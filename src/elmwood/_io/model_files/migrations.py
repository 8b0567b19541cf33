"""Bringing files of earlier formats up to the present one.

The names of fields and attributes are part of the format. To rename one, or change its meaning,
raise `FORMAT` and add the step that rewrites the records of the format before. A new field or
parameter whose default gives the old behaviour needs no step.
"""

from collections.abc import Callable
from dataclasses import replace

from elmwood._io.model_files.container import Contents

FORMAT = 1

# The step at k changes contents of format k, in place, into contents of format k + 1.
STEPS: dict[int, Callable[[Contents], None]] = {}


def migrate(contents: Contents) -> Contents:
    """Return contents in the present format."""
    for version in range(contents.version, FORMAT):
        if version not in STEPS:
            raise ValueError(f"there was never a format {version}")
        STEPS[version](contents)
    return replace(contents, version=FORMAT)

"""A progress bar on standard error."""

from collections.abc import Generator, Iterable
from typing import TypeVar

T = TypeVar("T")


def track(
    steps: Iterable[T], label: str, total: int | None, shown: bool
) -> Generator[T, None, None]:
    """Yield `steps`, drawing a bar as they pass if `shown`."""
    if not shown:
        yield from steps
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        for step in steps:
            yield step
            bar.advance(task)

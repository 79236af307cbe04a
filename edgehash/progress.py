"""Progress bars and notes, on stderr. Long steps report to `task`, which is silent outside `shown`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_shown = ContextVar("is_shown", default=False)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    token = _is_shown.set(enabled or _is_shown.get())
    try:
        yield
    finally:
        _is_shown.reset(token)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. A step that stops early still ends on a full bar."""
    if not _is_shown.get():
        yield lambda amount: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description:<28}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), redirect_stdout=False) as bars:
        bar = bars.add_task(description, total=total)
        yield lambda amount: bars.advance(bar, amount)
        bars.update(bar, total=1, completed=1)


def note(message: str) -> None:
    """Tell the user of a choice made for them. It reaches stderr unless logging is set up otherwise."""
    import logging

    logging.getLogger("edgehash").warning("note: %s", message)

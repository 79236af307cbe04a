"""What a report says, apart from how it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """A table of text. Its first column is aligned left, and the others right unless named in `left`."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[str] = ()
    best: int | None = None  # the row to pick out
    failed: Sequence[int] = ()

    def is_left(self, column: int) -> bool:
        return column == 0 or self.header[column] in self.left


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    labels: Sequence[str] = ()  # one for each point


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    is_log_x: bool = False
    x_limit: tuple[str, float] | None = None  # a named line, such as a budget
    y_limit: tuple[str, float] | None = None


@dataclass(frozen=True)
class Page:
    title: str
    subject: str  # one line on what was measured
    grids: Sequence[Grid]
    verdict: str = ""
    is_failure: bool = False
    advice: Sequence[str] = ()
    commands: Sequence[str] = ()
    notes: Sequence[str] = ()
    plots: Sequence[Plot] = ()  # drawn in HTML only


def budget_line(budget: float | None, scale: float) -> tuple[str, float] | None:
    return None if budget is None else ("budget", budget * scale)

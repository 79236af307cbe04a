"""What a report says, apart from how it is drawn, and its drawing in a terminal."""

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


def print_page(page: Page) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # a pipe has no edge to wrap at
    console.print(printable(page.subject), style="bold")
    for grid in page.grids:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column, name in enumerate(grid.header):
            table.add_column(name, justify="left" if grid.is_left(column) else "right", overflow="fold")
        for at, row in enumerate(grid.rows):
            style = "bold green" if at == grid.best else "red" if at in grid.failed else None
            table.add_row(*map(printable, row), style=style)
        console.print(table)
    if page.verdict:
        console.print(printable(page.verdict), style="bold red" if page.is_failure else "bold green")
    for line in (*page.advice, *page.commands):
        console.print(f"  {printable(line)}", soft_wrap=True)
    for note in page.notes:
        console.print(printable(note), style="dim")


def printable(text: str) -> str:
    """Control characters in a user's text are spelled out, so that they cannot act on the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)

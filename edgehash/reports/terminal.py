"""A report in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from edgehash.reports.page import Page
from edgehash.reports.text import printable


def print_page(page: Page) -> None:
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

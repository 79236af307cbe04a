"""A report as one HTML file: no script, no outside resource, and plots as inline SVG."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

from edgehash.reports.page import Grid, Page, Plot
from edgehash.reports.text import printable

WIDTH, HEIGHT = 520, 320
LEFT, RIGHT, TOP, BOTTOM = 58, 496, 16, 272  # the axes, within the picture
LETTER, LINE = 7, 14  # the room that a label takes
COLOURS = 6
MOST_MARKERS = 24

STYLE = """
:root { color-scheme: light dark; --ink: light-dark(#1c2128, #e6e9ee); --soft: light-dark(#59636e, #9aa4b0);
  --rule: light-dark(#dde1e6, #333a44); --paper: light-dark(#fff, #14171c);
  --good: light-dark(#157a3c, #56c982); --bad: light-dark(#c0272d, #ff8078); }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1080px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.5rem; margin-bottom: 0; } h1 + p { margin-top: .2rem; }
h1 + p, .note { color: var(--soft); } .note { font-size: .9rem; margin: .4rem 0; }
.verdict { font-weight: 600; font-size: 1.1rem; } .good { color: var(--good); } .bad { color: var(--bad); }
pre { border: 1px solid var(--rule); border-radius: 6px; padding: .8rem; white-space: pre-wrap; }
.grid { overflow-x: auto; margin: 1.2rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .9rem; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule); }
.left { text-align: left; } tr.good { font-weight: 600; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 1.5rem;
  margin: 1.8rem 0; }
figure { margin: 0; } figcaption b { display: block; }
figcaption span { font-size: .85rem; margin-right: 1rem; white-space: nowrap; }
svg { width: 100%; font-size: 12px; overflow: visible; } text { fill: var(--soft); }
line { stroke: var(--rule); } .limit line { stroke: var(--bad); stroke-dasharray: 5 4; }
.limit text { fill: var(--bad); } polyline { fill: none; stroke: currentColor; stroke-width: 2; }
circle { fill: currentColor; }
.c0 { color: #2f7ed8; } .c1 { color: #d97a00; } .c2 { color: #1a9e77; }
.c3 { color: #b05cc6; } .c4 { color: #8c8c3a; } .c5 { color: #7f8b99; }
"""


def to_html(page: Page) -> str:
    verdict = f'<p class="verdict {"bad" if page.is_failure else "good"}">{_text(page.verdict)}</p>'
    commands = "\n".join(map(_text, page.commands))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(page.title)}</title><style>{STYLE}</style>",
        f"<h1>{_text(page.title)}</h1><p>{_text(page.subject)}</p>",
        verdict if page.verdict else "",
        *(f"<p>{_text(line)}</p>" for line in page.advice),
        f"<pre>{commands}</pre>" if commands else "",
        *map(_table, page.grids),
        f'<div class="plots">{"".join(map(_figure, page.plots))}</div>',
        *(f'<p class="note">{_text(note)}</p>' for note in page.notes),
        "</html>\n",
    ]
    return "\n".join(parts)


def _text(text: str) -> str:
    return escape(printable(text))


def _table(grid: Grid) -> str:
    def row(cells: Sequence[str], tag: str, style: str) -> str:
        aligned = ((' class="left"' if grid.is_left(at) else "", cell) for at, cell in enumerate(cells))
        return (
            f'<tr class="{style}">'
            + "".join(f"<{tag}{how}>{_text(cell)}</{tag}>" for how, cell in aligned)
            + "</tr>"
        )

    body = [
        row(cells, "td", "good" if at == grid.best else "bad" if at in grid.failed else "")
        for at, cells in enumerate(grid.rows)
    ]
    return f'<div class="grid"><table>{row(grid.header, "th", "")}{"".join(body)}</table></div>'


def _figure(plot: Plot) -> str:
    keys = (
        f'<span class="c{at % COLOURS}">● {_text(series.name)}</span> '
        for at, series in enumerate(plot.series)
    )
    legend = "".join(keys) if len(plot.series) > 1 else "<span>&nbsp;</span>"
    return (
        f"<figure><figcaption><b>{_text(plot.title)}</b>{legend}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{_text(plot.title)}">'
        f"{''.join(_shapes(plot))}</svg></figure>"
    )


def _shapes(plot: Plot) -> Iterator[str]:
    xs = [x for series in plot.series for x in series.x] + ([plot.x_limit[1]] if plot.x_limit else [])
    ys = [y for series in plot.series for y in series.y] + ([plot.y_limit[1]] if plot.y_limit else [])
    x_ticks, y_ticks = _log_ticks(xs) if plot.is_log_x else _ticks(xs), _ticks(ys)
    across = _scale(x_ticks, LEFT, RIGHT, math.log if plot.is_log_x else float)
    up = _scale(y_ticks, BOTTOM, TOP, float)

    def upright(x: float) -> str:
        return f'<line x1="{across(x)}" x2="{across(x)}" y1="{TOP}" y2="{BOTTOM}"/>'

    def level(y: float) -> str:
        return f'<line x1="{LEFT}" x2="{RIGHT}" y1="{up(y)}" y2="{up(y)}"/>'

    for x in x_ticks:
        yield upright(x) + _label(f"{x:,.10g}", across(x), BOTTOM + 18, "middle")
    for y in y_ticks:
        yield level(y) + _label(f"{y:,.10g}", LEFT - 7, up(y) + 4, "end")
    yield _label(plot.x_label, (LEFT + RIGHT) / 2, HEIGHT - 8, "middle")
    yield f'<g transform="rotate(-90)">{_label(plot.y_label, -(TOP + BOTTOM) / 2, 11, "middle")}</g>'
    if plot.x_limit:
        name, x = plot.x_limit
        yield f'<g class="limit">{upright(x)}{_label(name, across(x), TOP - 5, "middle")}</g>'
    if plot.y_limit:
        name, y = plot.y_limit
        yield f'<g class="limit">{level(y)}{_label(name, LEFT + 5, up(y) - 5, "start")}</g>'

    labelled: list[tuple[float, float]] = []
    for at, series in enumerate(plot.series):
        points = list(zip(series.x, series.y, strict=True))
        yield f'<g class="c{at % COLOURS}">'
        yield f'<polyline points="{" ".join(f"{across(x)},{up(y)}" for x, y in points)}"/>'
        for x, y in points if len(points) <= MOST_MARKERS else []:
            yield f'<circle cx="{across(x)}" cy="{up(y)}" r="3.5"><title>{x:,.4g}, {y:,.4g}</title></circle>'
        for (x, y), label in zip(points, series.labels if any(series.labels) else (), strict=False):
            left, top = min(across(x) + 6, WIDTH - LETTER * len(label)), up(y) + LINE
            while any(abs(top - y) < LINE and abs(left - x) < LETTER * len(label) + 8 for x, y in labelled):
                left += LETTER
            labelled.append((left, top))
            yield _label(label, left, top, "start")
        yield "</g>"


def _label(text: str, x: float, y: float, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{_text(text)}</text>'


def _scale(
    ticks: list[float], start: int, end: int, warp: Callable[[float], float]
) -> Callable[[float], float]:
    low, high = warp(ticks[0]), warp(ticks[-1])
    return lambda value: round(start + (end - start) * (warp(value) - low) / (high - low), 1)


def _ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span the values and zero."""
    low, high = min(0, *values), max(0, *values)
    span = high - low or 1
    unit = 10 ** math.floor(math.log10(span / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span <= 6 * unit * factor)
    if all(isinstance(value, int) for value in values):
        step = max(step, 1)
    first = math.floor(low / step)
    return [at * step for at in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]


def _log_ticks(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 2)
    ticks = [factor * 10.0**power for power in powers for factor in ((1, 2, 5) if high < 200 * low else (1,))]
    first = max(at for at, tick in enumerate(ticks) if tick <= low or at == 0)
    last = min(at for at, tick in enumerate(ticks) if tick >= high and at > first)
    return ticks[first : last + 1]

"""`show`: print a result, and write its page."""

from __future__ import annotations

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from device_sim.errors import InputError
from device_sim.files import replacing
from device_sim.report import Simulation
from edgehash.evaluation.evaluate import Evaluation
from edgehash.reports.evaluation import evaluation_page
from edgehash.reports.html import to_html
from edgehash.reports.page import Page
from edgehash.reports.simulation import simulation_page
from edgehash.reports.terminal import print_page

if TYPE_CHECKING:
    from edgehash.planning.plan import Plan


def show(
    result: Evaluation | Plan | Simulation, *, as_json: bool = False, html: str | PathLike[str] | None = None
) -> None:
    """Print the result, and then write its page if `html` names a file."""
    page = _page(result)
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        print_page(page)
    if html is not None:
        _write_html(page, Path(html))


def _write_html(page: Page, path: Path) -> None:
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{path} exists and is not an HTML page; choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(to_html(page).encode())


def _page(result: Evaluation | Plan | Simulation) -> Page:
    if isinstance(result, Evaluation):
        return evaluation_page(result)
    if isinstance(result, Simulation):
        return simulation_page(result)
    from edgehash.reports.plan import plan_page  # planning imports the trainer, which is slow to load

    return plan_page(result)

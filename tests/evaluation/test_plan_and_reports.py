import json
import shlex
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import edgehash
from edgehash import InputError, show
from edgehash.cli import main


@pytest.fixture(scope="module")
def catalogue(items, tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "my items.parquet"
    pd.DataFrame({"sku": [f"sku-{row * 7919}" for row in range(len(items))], "v": list(items)}).to_parquet(
        path
    )
    return path


@pytest.fixture(scope="module")
def planned(catalogue):
    return edgehash.plan(
        catalogue, ids="sku", device="ios-extension", storage="1.1MB", reserve_storage="1MB", recall=0.4
    )


def test_the_printed_commands_build_what_was_predicted(planned, catalogue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in planned.commands:
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(command)[1:])
        assert ending.value.code == 0
    built = edgehash.evaluate("bundle", catalogue, ids="sku")
    assert built.info["total_bytes"] == pytest.approx(planned.best.bytes, rel=0.01)
    assert built.recall == pytest.approx(planned.best.recall, abs=0.05)
    assert edgehash.Model.load("model.edgehash").history == planned.history


def test_the_smallest_option_that_reaches_the_recall_wins(planned):
    assert (planned.best.bits, planned.best.rerank, planned.best.is_trained) == (64, False, True)
    assert planned.profile.storage == 100_000


def test_regions_give_way_to_a_code_that_fits_without_them(items, tmp_path):
    model = edgehash.train(items, bits=64, regions=False)
    size = edgehash.Index(edgehash.export(model, items, tmp_path / "bundle")).info()["total_bytes"]
    plan = edgehash.plan(items, storage=size + 5000)
    assert (plan.best.bits, plan.best.regions, plan.best.bytes) == (64, False, pytest.approx(size, rel=0.01))
    assert "--bits 64 --no-regions" in plan.commands[0]
    assert plan.history == model.history
    assert model.encoder.product or model.encoder.quantiser.regions == 1
    assert "local metrics" not in {record.get("step") for record in model.history}


def test_a_future_count_that_cannot_fit_is_said_so(items, capsys, monkeypatch):
    monkeypatch.setattr("edgehash.planning.trials.QUICK_ROWS", 1000)
    plan = edgehash.plan(items, storage="10MB", items=2_000_000)
    assert (plan.best, plan.commands) == (None, ())
    assert 16e6 < plan.options[0].bytes < 21e6
    show(plan)
    text = capsys.readouterr().out
    assert "Nothing fits" in text
    assert "embedding model is not counted" in text


def test_a_recall_out_of_reach_is_said_so(items, capsys):
    plan = edgehash.plan(items[:600], storage="10MB", items=600_000, recall=0.99)
    show(plan)
    assert "Nothing that fits reaches recall 0.99" in capsys.readouterr().out


@pytest.mark.parametrize("options", [{"recall": 90}, {"items": 0}, {"metric": "l2"}, {"queries": np.ones(3)}])
def test_bad_requests_are_refused(options, items):
    with pytest.raises(InputError):
        edgehash.plan(items, **options)


def test_a_bad_query_is_not_blamed_on_the_items(items):
    with pytest.raises(InputError, match="in the sample queries: row 0"):
        edgehash.plan(items, queries=np.full((1, items.shape[1]), np.nan))


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.attributes = [], set()
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.append(tag)
        self.attributes |= dict(attrs).keys()


def test_every_report_prints_gives_json_and_writes_a_closed_page(
    planned, trained, items, queries, tmp_path, capsys
):
    name = "<script>[bold]\x1b[2J"
    bundle = edgehash.export(trained(), items, tmp_path / name)
    results = (
        replace(planned, profile=replace(planned.profile, name=name)),
        edgehash.evaluate(bundle, items, queries, model=trained()),
        edgehash.simulate(bundle, queries, storage="1kB", latency="1s"),
    )
    for result in results:
        show(result)
        assert r"<script>[bold]\x1b[2J" in capsys.readouterr().out.replace("\n", "")
        show(result, as_json=True, html=tmp_path / "page.html")
        assert json.loads(capsys.readouterr().out)["k"] == 10
        tags = Tags((tmp_path / "page.html").read_text("utf-8"))
        assert {"table", "svg", "polyline"} <= set(tags.names)
        assert "script" not in tags.names
        assert not tags.attributes & {"src", "href"}


def test_a_page_replaces_no_other_kind_of_file(planned, catalogue):
    with pytest.raises(InputError, match="not an HTML page"):
        show(planned, html=catalogue)

"""The HTML page, as text and in a browser."""

import os
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from reference import FLIGHTS, random_rows

import polars_regerr as rg

HOSTILE = '<img src="x" onerror="document.title=1"></svg></script>{{7*7}}'
BROWSER = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
needs_browser = pytest.mark.skipif(
    not BROWSER and not os.environ.get("CI"), reason="needs chromium on PATH or in $CHROMIUM"
)


@pytest.fixture
def browse(tmp_path):
    """Open a report's page; afterwards, check that it asked for nothing and logged nothing."""
    path, trouble = tmp_path / "report.html", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))

        def show(report, width=1200):
            report.write_html(path)
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(path.as_uri())
            return page

        yield show
    assert trouble == []


@needs_browser
@pytest.mark.parametrize("width", [1200, 375])
def test_the_charts_draw_offline(browse, width):
    by = ["origin", pl.col("ts").dt.truncate("1w")]
    page = browse(rg.report(FLIGHTS, "actual", ["linear", "gbm"], by=by, ci=0.95), width)
    assert page.locator("svg:visible").count() == 2 + 2 * 2
    assert page.locator("svg:visible .mark-symbol.role-mark path").count() == 3 * 2
    assert page.locator("svg:visible .mark-rule.role-mark line").count() == 3 * 2
    assert page.locator("svg:visible .mark-area path").count() == 2
    assert page.locator("svg:visible .mark-rect path:visible").count() > 300
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for words in ("Worst segments", "Rows left out", "MAPE is meaningless", "independent rows"):
        assert words in page.inner_text("body")


@needs_browser
def test_labels_stay_text(browse):
    key, model, metric = (HOSTILE + letter for letter in "kmx")
    rows = (
        random_rows(0).with_columns(pl.col("h").fill_null(HOSTILE).alias(key)).rename({"p": model})
    )
    report = rg.report(rows, "y", [model, "q"], by=key, metrics={metric: "mae"})
    page = browse(report)
    assert page.locator("img, script").count() == 0
    assert model in page.inner_text("body")
    page.set_content(report._repr_html_())
    assert page.locator("img, script").count() == 0
    assert key in page.inner_text("body")


def test_thousands_of_segments_give_a_small_page_that_says_so(tmp_path):
    rows = random_rows(1, 50_000).with_columns(
        store=pl.col("t") % 5000, minute=(pl.col("t") * 60_000_000).cast(pl.Datetime)
    )
    rg.report(rows, "y", ["p", "q"], by=["store", "minute"]).write_html(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "top 20 of 5,000 segments" in page
    assert "last 800 of 50,000 times" in page
    assert len(page) < 1_000_000


@pytest.mark.parametrize("kind", ["summary", "empty", "constant", "not finite"])
def test_pages_of_unusual_reports(kind, tmp_path):
    rows = {
        "empty": random_rows(2).clear(),
        "constant": random_rows(2).with_columns(y=1, p=1),
        "not finite": random_rows(2).with_columns(p=np.tile([np.nan, np.inf, 1.0], 20)),
    }.get(kind, random_rows(2)).with_columns(day=pl.col("g").cast(pl.Date))
    by = ["h", "day"]
    report = (
        rg.summarize(rows, "y", "p", by=by).report(by)
        if kind == "summary"
        else rg.report(rows, "y", "p", by=by)
    )
    report.write_html(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "mae by day" in page
    assert ("Predicted against actual" in page) == (kind not in ("summary", "empty"))

"""The HTML page, as text and in a browser."""

import os
import re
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


RESULTS = {
    "report": lambda: rg.report(
        FLIGHTS,
        "actual",
        ["linear", "gbm"],
        by=["origin", "ts:week", ("ts:month", "origin")],
        ci=0.95,
    ),
    "leaderboard": lambda: rg.leaderboard(FLIGHTS, "actual", ["linear", "gbm"], by="origin"),
    "compare": lambda: rg.compare(FLIGHTS, "actual", "linear", baseline="gbm", by="origin"),
    "find": lambda: rg.find_segments(FLIGHTS, "actual", "gbm"),
    "drift": lambda: rg.drift(FLIGHTS, "actual", "gbm", period="ts:week", by="origin"),
}
CLIPPED = """[...document.querySelectorAll('body *')].filter(
    e => e.checkVisibility() && (e.getBoundingClientRect().right > innerWidth
        || e.matches('.scroll') && e.scrollWidth > e.clientWidth)).length"""


def text_of(result, tmp_path):
    result.write_html(tmp_path / "r.html")
    return (tmp_path / "r.html").read_text(encoding="utf-8")


@needs_browser
@pytest.mark.parametrize("kind", RESULTS)
def test_pages_draw_offline_and_clip_nothing(browse, kind):
    result = RESULTS[kind]()
    for width in (1280, 390):
        page = browse(result, width)
        assert page.evaluate(CLIPPED) == 0
        assert (
            "flights_sample.parquet · 28,458 rows · ts from 2013-05-01 to 2013-12-31"
            in page.inner_text(".data")
        )
    if kind == "report":
        assert (
            page.locator(".dots circle").count() == page.locator(".dots .interval").count() == 3 * 2
        )
        # Calibration, errors and weeks have a line per model, and months one per origin.
        assert page.locator("path.line").count() == 3 * 2 + 3
        assert "zero actuals" in page.inner_text("body")
        assert "e+" not in page.inner_text("body")


@needs_browser
def test_users_text_stays_text(browse):
    key, model, metric, target = (HOSTILE + letter for letter in "kmxy")
    rows = random_rows(0, 3000).with_columns(
        pl.col("h").fill_null(HOSTILE).alias(key), day=(pl.col("t") // 100).cast(pl.Date)
    )
    rows = (
        rows.with_columns(pl.col("p") + 9 * pl.col("h").is_null())
        .drop("h")
        .rename({"p": model, "y": target})
    )
    data = (rows, target, [model, "q"])
    for result in (
        rg.report(*data, by=[key, (key, "day")], metrics={metric: "mae"}),
        rg.leaderboard(*data, by=key),
        rg.compare(*data, baseline=model, by=key),
        rg.find_segments(rows, target, model),
        rg.drift(*data, period="day", by=key),
    ):
        page = browse(result)
        assert page.locator("img, script").count() == 0
        assert model in page.inner_text("body")
        page.set_content(result._repr_html_())
        assert page.locator("img, script").count() == 0
        assert HOSTILE in page.inner_text("body")


def test_a_winner_is_named_only_beyond_noise_and_on_the_same_rows(tmp_path):
    rows = random_rows(3, 400, nulls=0).with_columns(
        twin=pl.col("y") + (pl.col("p") - pl.col("y")).reverse(), far=pl.col("p") + 3
    )
    assert "No clear winner" in text_of(rg.report(rows, "y", ["p", "twin"]), tmp_path)
    page = text_of(rg.report(rows, "y", ["far", "p"], by="g"), tmp_path)
    assert "p leads, by more than noise" in page
    assert "Notes" not in page
    long = rows.unpivot(["p", "far"], index=["t", "y"], variable_name="model")
    assert "No winner is named" in text_of(rg.report(long, "y", "value", model="model"), tmp_path)
    assert "p leads" in text_of(rg.report(long, "y", "value", model="model", on="t"), tmp_path)


def test_periods_that_lack_actuals_are_marked_and_errors_have_the_sign_of_bias(tmp_path):
    rows = random_rows(4, 500, nulls=0).with_columns(day=(pl.col("t") // 50).cast(pl.Date))
    rows = rows.with_columns(p=pl.col("y") + pl.col("t"), y=pl.when(pl.col("t") >= 40).then("y"))
    page = text_of(rg.report(rows, "y", "p", by="day"), tmp_path)
    assert page.count('class="marked"') == 1
    assert re.findall(r'data-name="error">([^<]*)', page)[:2] == ["499.0", "498.0"]


def test_a_notebook_shows_the_terminal_s_tables():
    made = RESULTS["report"]()
    cells = re.findall(r"<td[^>]*>([^<]*)", made._repr_html_())
    assert len(cells) > 500
    assert all(cell in repr(made) for cell in set(cells[:200]))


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
    assert ("Calibration" in page) == (kind not in ("summary", "empty"))


def test_a_line_meets_the_labels_of_its_axis_and_higher_values_lie_higher(tmp_path):
    errors = [10, 20, 40, 30]
    rows = pl.DataFrame({"day": pl.Series(range(4)).cast(pl.Date), "y": 0, "p": errors})
    page = text_of(rg.report(rows, "y", "p", by="day", metrics=["mae"]), tmp_path)
    chart = page.partition("<h2>mae by day</h2>")[2]
    labels = {int(text): float(at) for at, text in re.findall(r'bottom: ([\d.]+)%">(\d+)<', chart)}
    (path,) = re.findall(r'class="line" d="M([^"]+)"', chart)
    across, down = np.array([point.split(",") for point in path.split("L")], float).T
    assert list(across) == sorted(across)
    assert labels[10] < labels[40]
    # SVG measures from the top.
    assert list(100 - down) == pytest.approx([labels[error] for error in errors], abs=0.02)

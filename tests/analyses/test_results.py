"""What a result says in its table, in print and on its page, and what its page needs."""

import polars as pl
import pytest
from reference import random_rows

import polars_regerr as rg

ROWS = random_rows(0, 600).with_columns(day=pl.col("t") // 50)
RESULTS = {
    "leaderboard": lambda source: rg.leaderboard(source, "y", ["p", "q"], by="g"),
    "compare": lambda source: rg.compare(source, "y", "p", baseline="q", by="g"),
    "drift": lambda source: rg.drift(source, "y", "p", period="day", by="g"),
    "find": lambda source: rg.find_segments(source, "y", "p"),
}


@pytest.fixture
def stored(tmp_path):
    ROWS.write_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


@pytest.fixture
def page_of(tmp_path):
    def text(result):
        result.write_html(tmp_path / "page.html")
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return text


@pytest.mark.parametrize(
    ("model", "baseline", "way"), [("near", "far", "lower"), ("far", "near", "higher")]
)
def test_a_comparison_says_which_way_the_model_differs(model, baseline, way, page_of):
    rows = {"y": [0] * 20, "near": [1, 2] * 10, "far": [2, 4] * 10}
    page = page_of(rg.compare(rows, "y", model, baseline=baseline))
    assert f"The mae of {model} is 1.500 {way} than that of {baseline}, which is more than" in page


@pytest.mark.parametrize(
    ("gap", "ci", "is_tied"),
    [(0.35, 0.8, False), (0.35, 0.95, True), (0.55, 0.95, False), (0.55, 0.99, True)],
)
def test_a_tie_with_the_best_goes_by_the_confidence_level(gap, ci, is_tied):
    # The paired p-values are 0.14 for the smaller gap and 0.027 for the larger.
    rows = {"y": [0] * 20, "best": [5] * 20, "other": [4 + gap, 6 + gap] * 10}
    board = rg.leaderboard(rows, "y", ["best", "other"], ci=ci)
    assert board["y_pred", "tied_with_best"].rows() == [("best", True), ("other", is_tied)]


@pytest.mark.parametrize("rewritten", [ROWS.head(300), ROWS.with_columns(p=pl.col("y"))])
def test_a_report_s_page_refuses_rows_that_have_changed(rewritten, stored, page_of, tmp_path):
    report = rg.report(stored, "y", ["p", "q"], by="g")
    before = page_of(report)
    rewritten.write_parquet(stored)
    with pytest.raises(ValueError, match=r"rows\.parquet has changed since it was opened"):
        page_of(report)
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == before


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_s_page_outlives_its_file(kind, stored, page_of):
    expected, result = page_of(RESULTS[kind](stored)), RESULTS[kind](stored)
    stored.unlink()
    assert page_of(result) == expected


@pytest.mark.parametrize("kind", RESULTS)
def test_printing_a_result_shows_its_notes(kind, capsys):
    result = RESULTS[kind](ROWS)
    print(result)
    unwrapped = " ".join(capsys.readouterr().out.split())
    assert result.notes
    assert [note for note in result.notes if note not in unwrapped] == []


@pytest.mark.parametrize("key", ["grouping", "y_pred", "n", "n_missing"])
@pytest.mark.parametrize("analysis", [rg.compare, rg.leaderboard])
def test_a_key_named_like_a_count_or_a_label_is_refused_by_name(analysis, key):
    rows = {"y": [1, 2], "a": [1, 3], "b": [2, 2], key: [0, 1]}
    with pytest.raises(ValueError, match=f"the key '{key}' clashes"):
        analysis(rows, "y", ["a", "b"], baseline="b", by=key)

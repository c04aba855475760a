"""A study's report, its files and its case browser."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import counted, exported, opened, require_sound, seen_in, widths_of
from sklearn.metrics import confusion_matrix, roc_auc_score

from shortcut_audit.api import read_table


@pytest.fixture(scope="module")
def cases(smoke):
    return read_table(smoke / "cases.parquet")


def test_the_cases_are_the_test_images_with_the_reviews_scores(smoke, cases):
    test = read_table(smoke / "samples.parquet").query("split == 'test'")
    assert (
        cases[["path", "label", "scanner"]].values.tolist()
        == test[["path", "label", "scanner"]].values.tolist()
    )
    summary = read_table(smoke / "review/summary.parquet").query("attribute.isna() and test.isna()")
    values = summary.groupby("metric")["value"].first()
    assert roc_auc_score(cases["label"].astype(int), cases["score"]) == pytest.approx(values["auc"])
    assert cases.query("label == 1")["correct"].mean() == pytest.approx(values["sensitivity"])


def test_the_curves_are_those_of_the_cases(smoke, cases):
    curves = read_table(smoke / "review/small/curves.parquet").query("level == 'B'")
    labels, scores, decisions = cases.query("scanner == 'B'")[
        ["label", "score", "decision"]
    ].T.values.astype(float)
    assert (
        curves.query("curve == 'confusion'")["n"].tolist()
        == confusion_matrix(labels, decisions).ravel().tolist()
    )
    roc, bins = (curves[curves["curve"] == name] for name in ("roc", "calibration"))
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(
        roc_auc_score(labels, scores), abs=0.01
    )
    means = np.average(bins[["x", "y"]], axis=0, weights=bins["n"].astype(int))
    assert means == pytest.approx([scores.mean(), labels.mean()])


def test_every_figure_is_a_vector_file_and_every_table_a_csv_of_numbers(smoke, cases):
    page = (smoke / "report.html").read_text()
    figures, tables = (pd.read_csv(smoke / name / "captions.csv") for name in ("figures", "tables"))
    assert (len(figures), len(tables)) == (page.count("<figure"), page.count("<table"))
    for name in figures["file"]:
        file = smoke / "figures" / name
        assert file.read_bytes()[:4] == b"%PDF" or ElementTree.parse(file).getroot().tag.endswith(
            "svg"
        )
    shown = pd.read_csv(smoke / "tables/review-small-subgroups.csv", index_col=0).loc["scanner B"]
    exact = pd.read_excel(smoke / "tables/subgroups.xlsx").query("level == 'B'").iloc[0]
    columns = ["positives", "specificity", "specificity_low", "specificity_high"]
    assert shown[
        ["Positives", "Specificity", "Specificity, low", "Specificity, high"]
    ].tolist() == (pytest.approx(exact[columns].tolist(), abs=0.005))
    at_site = cases.query("scanner == 'B'")
    counts = confusion_matrix(at_site["label"].astype(int), at_site["decision"].astype(int))
    assert exact[["tn", "fp", "fn", "tp"]].tolist() == counts.ravel().tolist()


def test_a_twin_has_a_name_of_its_own_and_decides_nothing(smoke):
    forecasts = read_table(smoke / "findings.parquet").query("check == 'forecast'")
    assert set(forecasts["role"]) == {"description"}
    assert forecasts["reason"].str.startswith("For “small, trained on scanner A alone”").all()
    assert "“small” at scanner B" not in (smoke / "report.html").read_text()


@pytest.mark.long
def test_the_report_opens_with_the_verdict_and_ends_for_the_board(smoke, chromium):
    require_sound(chromium, smoke / "report.html")
    text = seen_in(chromium, smoke / "report.html")
    order = ["should not be used", "At its worst", "All test images", "Next step", "Not examined"]
    order += ["Method\n", "For the review board", "Input rows", "model card", "Limit: auc", "23a"]
    assert sorted(order, key=text.index) == order
    assert "Leaks between splits" not in text


@pytest.mark.long
def test_a_finding_leads_by_keyboard_to_its_cases_and_back(smoke, cases, chromium):
    with opened(chromium, smoke / "cases.html") as page:
        links = page.eval_on_selector_all("#findings a", "all => all.map(one => one.href)")
        page.keyboard.press("Tab"), page.keyboard.press("Enter")
        reason = page.inner_text("#finding").removesuffix(" In the report")
        page.click("#finding a")
        assert reason in page.inner_text(":target")
        page.goto(next(link for link in links if "scanner=B&false+alarm" in link))
        wrong = cases.query("scanner == 'B' and label == 0 and decision == 1")
        assert exported(page)["path"].tolist() == wrong.sort_values("score")["path"][::-1].tolist()
        page.select_option("[name='by:scanner']", ""), page.click("#clear")
        page.select_option("[name='by:decision changes under']", "counterfactuals of scanner")
        flipped = cases["flips"].map(lambda edits: "counterfactuals of scanner" in edits)
        assert counted(page) == flipped.sum() > 0
        page.locator("#cases button").first.press("Enter")
        widths_of(page, "#versions img")
        captions = page.locator("#versions figcaption").all_inner_texts()
        assert {"The", "Grad-CAM:", "As"} <= {words.split()[0] for words in captions}
        for link in links:
            page.goto(link)
            assert page.is_hidden("#ignored"), link

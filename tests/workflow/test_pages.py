"""The report and the case browser, driven in a real browser."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import opened, seen_in, widths_of
from helpers import samples_table
from sklearn.metrics import confusion_matrix, roc_auc_score

from shortcut_audit.api import audit_predictions, read_table
from shortcut_audit.audits.review.cases import cases_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.report import browser

MARKUP = '</script><img src=x onerror="alert(1)">'


def counted(page):
    return int(page.inner_text("#count").split()[0].replace(",", ""))


def exported(page):
    with page.expect_download() as download:
        page.click("#export")
    return pd.read_csv(download.value.path())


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


def test_the_report_opens_with_the_verdict_and_ends_for_the_board(smoke, chromium):
    text = seen_in(chromium, smoke / "report.html")
    order = ["should not go", "Why", "scanner B\t", "All test images", "What to do next"]
    order += ["Not examined", "Evidence", "Method\n", "For the review board"]
    order += ["Input rows", "model card", "Limit: auc", "23a"]
    assert sorted(order, key=text.index) == order
    assert "(all cases alike)" not in text
    with opened(chromium, smoke / "report.html", viewport={"width": 360, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        for key in ("review", "shortcut", "stress", "oodselect"):
            tags = page.eval_on_selector_all(f"#{key} > *", "all => all.map(one => one.tagName)")
            assert [tag for tag in tags if tag != "P"][:3] == ["H2", "FIGURE", "H3"]
            assert page.locator(f"#{key} > h3").all_inner_texts() == ["Evidence", "Method"]
        page.emulate_media(media="print")
        assert page.locator("details table").first.is_visible()


def test_a_finding_leads_by_keyboard_to_its_cases_and_their_pictures(smoke, cases, chromium):
    with opened(chromium, smoke / "report.html") as page:
        links = page.eval_on_selector_all("td.cases a", "all => all.map(one => one.href)")
        assert len(links) == len(read_table(smoke / "findings.parquet"))
        page.keyboard.press("Tab")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert set(page.url.split("&")) == set(links[0].split("&"))
        page.goto(next(link for link in links if "scanner=B&false+alarm" in link))
        wrong = cases.query("scanner == 'B' and label == 0 and decision == 1")
        assert exported(page)["path"].tolist() == wrong.sort_values("score")["path"][::-1].tolist()
        page.goto(next(link for link in links if "counterfactuals+of" in link))
        flipped = cases["flips"].map(lambda edits: "counterfactuals of scanner" in edits)
        assert counted(page) == flipped.sum() > 0
        page.locator("#cases button").first.press("Enter")
        assert len(widths_of(page, "#versions img")) == 3
        captions = page.locator("#versions figcaption").all_inner_texts()
        assert [words.split()[0] for words in captions] == ["The", "Grad-CAM:", "As"]
        for link in set(links):
            page.goto(link)
            assert page.is_hidden("#ignored"), link


def test_filters_and_a_moved_threshold_give_the_librarys_numbers(smoke, cases, chromium):
    with opened(chromium, smoke / "cases.html") as page:
        page.select_option("[name='by:sex']", "F")
        page.select_option("[name=outcome]", "wrong")
        assert counted(page) == len(cases.query("sex == 'F' and not correct"))
        page.click("#clear")
        page.select_option("[name=group]", "scanner")
        threshold = float(cases["score"].sort_values().iloc[40])
        page.fill("#threshold", repr(threshold))
        shown = [row.split("\t") for row in page.locator("#rates tbody tr").all_inner_texts()]
        page.locator("#slider").press("End")
        assert float(page.input_value("#threshold")) == cases["score"].max()
    summary = audit_predictions(cases, "label", "score", "scanner", threshold=threshold).summary
    rates = summary.fillna({"level": "All filtered"}).groupby(["level", "metric"])["value"].first()
    for name, _, _, *percents in shown:
        expected = rates[name][["sensitivity", "specificity", "ppv"]] * 100
        assert [float(cell[:-1]) for cell in percents] == pytest.approx(
            expected.tolist(), abs=0.051
        )
    assert len(shown) == 3


def test_markup_stays_text_and_many_pictures_come_from_scripts(chromium, tmp_path, monkeypatch):
    samples = samples_table([0, 1, 2] * 80, site=[MARKUP, "=1+1"] * 120)
    samples = samples.assign(
        class_name=samples["label"].map({0: "a", 1: MARKUP, 2: "c"}), path=MARKUP
    )
    scores = np.eye(3)[samples.index % 2] * 0.7 + 0.1
    members = samples[["sample_id"]].assign(candidate="hidden-1", member=samples.index < 30)
    images = np.random.default_rng(0).integers(256, size=(240, 3, 16, 16), dtype=np.uint8)
    monkeypatch.setattr(browser, "MOST_INSIDE", 100)
    cohort, summary = Cohort(samples, images), pd.DataFrame(columns=["task", "threshold"])
    cases = cases_table(cohort, Classifier("m", scores, members=members), summary)
    browser.Browser(MARKUP, cohort, cases).save(tmp_path / "cases.html")
    assert "data:image" not in (tmp_path / "cases.html").read_text()
    with opened(chromium, tmp_path / "cases.html") as page:
        assert set(widths_of(page)) == {16}
        assert set(exported(page)["site"]) == {MARKUP, "'=1+1"}
        page.select_option("[name='by:hidden-1']", "member")
        page.select_option("[name=missed]", MARKUP)
        assert counted(page) == 5
        page.click("#cases button")
        assert page.inner_text("#path") == MARKUP
        assert page.query_selector_all("[onerror]") == []


def test_every_figure_is_a_vector_file_and_every_table_a_csv(smoke):
    page = (smoke / "report.html").read_text()
    figures, tables = (pd.read_csv(smoke / name / "captions.csv") for name in ("figures", "tables"))
    assert (len(figures), len(tables)) == (page.count("<figure>"), page.count("<table>"))
    for name in figures["file"]:
        file = smoke / "figures" / name
        assert file.read_bytes()[:4] == b"%PDF" or ElementTree.parse(file).getroot().tag.endswith(
            "svg"
        )
    rates = pd.read_csv(smoke / "tables/verdict-1.csv")
    assert rates.iloc[:, 0].tolist() == ["scanner B", "All test images", "Images taken alike"]

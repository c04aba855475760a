"""The case browser, driven in Chromium and in Firefox."""

import json

import numpy as np
import pandas as pd
import pytest
from browsing import counted, downloaded, exported, opened, widths_of
from playwright.sync_api import expect
from worlds import PLAIN, reads_the_dot, world

from shortcut_audit.api import AuditError, audit, audit_predictions
from shortcut_audit.report import browser as pages

pytestmark = pytest.mark.long
MARKUP = '</script><img src=x onerror="alert(1)">'
KNOWN = world(680, (0.3, 0.3))
LABELS = pd.Series(KNOWN.labels, dtype="Int64").mask(lambda own: own.index < 6)
ATTRIBUTES = {"site": np.where(KNOWN.groups % 2, "B" * 80, "A"), "outcome": KNOWN.groups % 3 == 0}
OPTIONS = PLAIN | {"threshold": 0.5, "discovery": True, "heat_maps": 500, "edited_images": 60}
OPTIONS |= {"markers": [{"position": [0.17, 0.14]}], "stop_early": False}
FLIPS = "[name='by:decision changes under']"


def audited(**options):
    return audit(reads_the_dot, KNOWN.images, LABELS, ATTRIBUTES, KNOWN.groups, **OPTIONS | options)


@pytest.fixture(scope="module")
def result():
    return audited()


@pytest.fixture(scope="module")
def file(result, tmp_path_factory):
    result.save_cases(file := tmp_path_factory.mktemp("browser") / "cases.html")
    return file


@pytest.fixture
def page(browser, file):
    with opened(browser, file) as page:
        yield page


def type_threshold(page, text):
    page.press("#threshold", "Control+a"), page.keyboard.press("Delete"), page.keyboard.type(text)


def threshold_in_use(page):
    return page.inner_text("#rates caption").partition("threshold ")[2].partition(",")[0]


def test_filters_and_a_moved_threshold_give_the_librarys_numbers(page, result):
    cases = result.tables["cases"]
    page.select_option("[name='by:site']", "A"), page.select_option("[name=outcome]", "wrong")
    assert counted(page) == len(cases.query("site == 'A' and not correct"))
    page.click("#clear"), page.select_option("[name=group]", "site")
    type_threshold(page, repr(threshold := float(cases["score"].sort_values().iloc[300])))
    shown = [row.split("\t") for row in page.locator("#rates tbody tr").all_inner_texts()]
    rates = audit_predictions(cases, "label", "score", "site", threshold=threshold).tables[
        "subgroups"
    ]
    percents = [[float(cell[:-1]) for cell in row[3:]] for row in shown]
    assert percents == pytest.approx(
        100 * rates[["sensitivity", "specificity", "ppv"]].values, abs=0.051
    )


def test_the_threshold_that_is_shown_is_the_one_in_use(page):
    type_threshold(page, "0.3"), page.click("#slider", position={"x": 20, "y": 5})
    assert page.input_value("#threshold") == (moved := threshold_in_use(page)) != "0.3"
    for typed in ("", "50", "-1"):
        type_threshold(page, typed), page.keyboard.press("Tab")
        assert page.input_value("#threshold") == threshold_in_use(page) == moved
    page.click("#reset"), page.press("#threshold", "ArrowUp")
    assert page.input_value("#threshold") == threshold_in_use(page)
    assert 0.5 < float(threshold_in_use(page)) < 0.7


def test_the_address_holds_the_screen_after_a_long_drag_and_back_undoes_each_step(page):
    page.select_option("[name='by:site']", "A")
    page.evaluate("""() => { for (let n = 1; n < 300; n++) {
      slider.value = n; slider.dispatchEvent(new Event("input")) } }""")
    page.wait_for_function(f"() => location.hash.includes('{(dragged := threshold_in_use(page))}')")
    page.locator("#cases button").first.click()
    name = page.inner_text("#path")
    page.reload()
    assert (threshold_in_use(page), page.inner_text("#path")) == (dragged, name)
    page.evaluate("history.back()")
    expect(page.locator("#case")).to_be_hidden()
    page.evaluate("history.back()")
    expect(page.locator("#threshold")).to_have_value("0.5")
    assert counted(page) == 340
    page.evaluate("history.back()")
    expect(page.locator("#count")).to_have_text("680 of 680 cases")


def test_an_edit_shows_its_cases_before_and_after_at_the_threshold_in_use(page, result):
    flipped = result.summary.query("metric == 'flipped'")["value"].item()
    page.click("#findings a:has-text('The marker')")
    expect(page.locator("#count")).to_have_text(
        f"{round(60 * flipped)} of 60 cases that were edited"
    )
    expect(page.locator("#cases li").first.locator("img")).to_have_count(2)
    after = page.inner_text("#cases li").rpartition("then ")[2].strip()
    page.click("#cases button")
    expect(page.locator("#versions")).to_contain_text(f"With the marker corner. Score {after}")
    page.keyboard.press("Escape"), type_threshold(page, "0")
    assert counted(page) == 0


def test_cases_are_found_listed_without_a_label_and_exported_whole(page, file):
    page.select_option("[name=outcome]", "no label")
    assert sorted(exported(page)["sample_id"]) == list(range(6))
    page.click("#clear"), page.fill("#search", "679")
    table = exported(page)
    assert table[["sample_id", "patient"]].values.tolist() == [[679, KNOWN.groups[679]]]
    assert {"outcome", "outcome_attribute", "decision changes under"} <= set(table)
    page.goto(f"{file.as_uri()}#model=absent")
    expect(page.locator("#ignored")).to_contain_text("no model “absent”")
    boxes = [own.bounding_box() for own in page.locator("#filters select").all()]
    assert max(box["width"] for box in boxes) <= 14 * 16


def test_heat_maps_share_one_scale(page):
    page.select_option("[name='by:heat map']", "yes")
    captions = page.evaluate("DATA.pictures.flat(2).map(own => own.caption ?? '').join()")
    assert "on one scale" in captions
    assert "hardly any evidence" in captions


def test_the_next_call_takes_the_readers_notes(page, result):
    first = result.tables["candidates"].iloc[0]
    assert first["description"] in page.inner_text("#filters")
    page.select_option("[name='by:hidden-1']", label="shows it")
    page.fill("#name", "bright dot"), page.check("#disease"), page.click("#factor button")
    page.click("#clear"), page.fill("#search", "679"), page.click("#cases button")
    page.select_option("#label", str(1 - KNOWN.labels[679])), page.keyboard.press("Escape")
    noted = audited(notes=downloaded(page, "#save"), heat_maps=0)
    assert "hidden-bright-dot" in set(noted.tables["candidates"]["candidate"])
    assert noted.tables["cases"]["label"].iloc[-1] == 1 - KNOWN.labels[679]
    assert noted.findings.query("check == 'corrected_labels'")["verdict"].item() == "pass"


def test_many_corrections_block_a_pass_and_those_of_other_data_are_refused(project):
    y = np.arange(2000) % 2
    table = pd.DataFrame({"y": y, "site": np.arange(2000) // 2 % 2, "File": range(2000)})
    table["p"] = 0.4 * y + 0.6 * np.random.default_rng(0).random(2000)
    wrong = table.index[(table["p"] < 0.5) & (y == 1)][:30]
    corrections = [{"sample_id": str(n), "was": "1", "label": "0"} for n in wrong]
    (file := project.folder / "notes.json").write_text(json.dumps({"corrections": corrections}))
    assert audit_predictions(table, "y", "p", "site").verdict == "pass"
    called = audit_predictions(table, "y", "p", "site", notes=file)
    assert (called.verdict, called.tables["cases"]["label"].sum()) == ("inconclusive", 970)
    with pytest.raises(AuditError, match="They belong to other data"):
        audit_predictions(table.head(20), "y", "p", "site", notes=file)

    table.to_csv(project.folder / "scores.csv", index=False)
    file.write_text(
        json.dumps({"corrections": [c | {"path": c["sample_id"]} for c in corrections]})
    )
    model = {"name": "m", "predictions": "scores.csv", "head": "p", "output": "probabilities"}
    dataset = {"columns": {"label": "y", "path": "File"}, "attributes": {"site": "site"}}
    project.use(name="own", dataset=dataset, models=[model], notes="notes.json")
    project.snakemake()
    assert pd.read_parquet(project.folder / "results/own/cases.parquet")["label"].sum() == 970
    assert "corrected 30 labels" in (project.folder / "results/own/findings.json").read_text()


def test_markup_stays_text_and_over_3000_pictures_come_from_scripts(browser, tmp_path):
    count = pages.MOST_INSIDE + 6
    images = np.random.default_rng(0).integers(200, size=(count, 32, 32, 3), dtype=np.uint8)
    labels = np.arange(count) % 3
    images[np.arange(count), :2, :2, labels] += 40
    options = PLAIN | {
        "acquisition": False,
        "discovery": False,
        "name": MARKUP,
        "classes": ["a", MARKUP, "c"],
    }
    given = np.array(options["classes"])[labels], {"site": [MARKUP, "=1+1"] * (count // 2)}
    result = audit(
        lambda batch: 20 * batch[..., :2, :2].mean((2, 3)) - 9, images, *given, **options
    )
    result.save_cases(tmp_path / "cases.html")
    assert "data:image" not in (tmp_path / "cases.html").read_text()
    with opened(browser, tmp_path / "cases.html") as page:
        assert min(widths_of(page)) >= 32
        assert set(exported(page)["site"]) == {MARKUP, "'=1+1"}
        page.select_option("[name=missed]", MARKUP)
        assert counted(page) == len(result.tables["cases"].query("label == 1 and not correct"))
        page.click("#cases button")
        assert MARKUP in page.inner_text("#facts")
        assert page.query_selector_all("[onerror]") == []

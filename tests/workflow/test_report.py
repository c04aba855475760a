"""The report of each kind of call, as its reader sees it."""

import re
from base64 import b64decode
from datetime import date
from io import BytesIO

import numpy as np
import pandas as pd
import pydicom
import pytest
from browsing import opened, require_sound, seen_in
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage
from pypdf import PdfReader
from scipy.special import expit, softmax
from volumes import Network, save_all, scans
from worlds import PLAIN, network, reads_the_dot, reads_the_frame, world

from shortcut_audit import api

QUICK = PLAIN | {"threshold": 0.5, "heat_maps": 10}


def scores(count=1600, seed=0):
    """At site B the model misses most positives."""
    random, y = np.random.default_rng(seed), np.arange(count) % 2
    site = np.where(np.arange(count) % 10 < 2, "B", "A")
    logits = 4 * y - 2 + random.normal(size=(2, count))
    columns = {"y": y, "z": y, "site": site, "month": np.arange(count) * 4 // count}
    return pd.DataFrame(
        columns | {"p": expit(logits[0] - 3 * (site == "B")), "q": expit(logits[1])}
    )


def of_classes():
    y, random = np.arange(1500) % 5, np.random.default_rng(0)
    table = pd.DataFrame(softmax(2 * np.eye(5)[y] + random.normal(size=(1500, 5)), axis=1))
    return api.audit_predictions(
        table.assign(y=y, site=y % 7 + table.index % 2), "y", [*table], "site"
    )


def repaired():
    known = world(800, (0.2, 0.8))
    given = known.images, known.labels, {"site": known.cued}
    return api.repair(network(3), *given, remove="site", **QUICK | {"discovery": False})


CALLS = {
    "tasks": lambda _: api.audit_predictions(scores(), ["y", "z"], ["p", "q"], "site"),
    "classes": lambda _: of_classes(),
    "volumes": lambda folder: api.audit(
        Network(), save_all(scans(40)[0], folder), np.arange(40) % 2, **QUICK
    ),
    "repair": lambda _: repaired(),
    "comparison": lambda _: api.compare_predictions(scores(), "y", "p", "q", "site", threshold=0.5),
    "new site": lambda _: api.estimate_performance(
        scores(), scores(seed=1)[["p"]] / 3, "y", "p", 0.5, 0.5
    ),
    "monitor": lambda _: api.monitor(
        scores(), scores(seed=1).eval("p = p / 2"), "y", "p", "month", 0.5
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("call", CALLS)
def test_every_link_lands_and_the_first_screen_fits(call, chromium, tmp_path):
    (result := CALLS[call](tmp_path)).save(tmp_path / "report.html")
    screen = require_sound(chromium, tmp_path / "report.html")
    # A page that knows no group's rates must not call the pooled ones the worst.
    assert "(All test images)" not in screen
    assert ("y: At its worst, the model misses 82%" in screen) == (call == "tasks")
    for model in result.verdicts:
        for rows in result.causes(model):
            assert rows["reason"].iloc[0].replace("`", "") in screen


@pytest.mark.long
def test_several_models_each_have_their_own_verdict(project, chromium):
    scores().to_csv(project.folder / "scores.csv", index=False)
    model = {"predictions": "scores.csv", "output": "probabilities", "threshold": 0.5}
    project.use(
        name="own",
        dataset={"columns": {"label": "y"}, "attributes": {"site": "site"}},
        models=[model | {"name": "old", "head": "q"}, model | {"name": "new", "head": "p"}],
        compare={"pairs": [["new", "old"]]},
    )
    project.snakemake()
    screen = require_sound(chromium, project.folder / "results/own/report.html")
    assert re.findall(r"The model “(\w+)” (\w+)", screen) == [("old", "passes"), ("new", "should")]


def test_the_worst_group_leads_with_the_numbers_of_the_subgroups(chromium, tmp_path):
    table = scores().assign(
        patient=np.arange(1600) // 20, site=lambda own: own["site"].replace("A", "=A")
    )
    result = api.audit_predictions(table, "y", "p", "site", "patient", 0.5)
    result.save(tmp_path / "report.html"), result.save(tmp_path / "subgroups.xlsx")
    subgroups = (
        pd.read_excel(tmp_path / "subgroups.xlsx").fillna({"level": "all"}).set_index("level")
    )
    assert subgroups.index.tolist() == ["all", "=A", "B"]
    at_site, row = table.query("site == 'B'"), subgroups.loc["B"]
    counts = pd.crosstab(at_site["y"], at_site["p"] >= 0.5).reindex(
        columns=[False, True], fill_value=0
    )
    assert row[["tn", "fp", "fn", "tp"]].tolist() == counts.to_numpy().ravel().tolist()
    assert row[["patients", "positives"]].tolist() == [80, 160]
    assert row[["sensitivity", "npv"]].tolist() == pytest.approx(
        [row.tp / 160, row.tn / (row.tn + row.fn)]
    )
    shown = "{sensitivity:.0%} ({sensitivity_low:.0%} to {sensitivity_high:.0%})".format(**row)
    with opened(chromium, tmp_path / "report.html") as page:
        assert " ".join(page.inner_text(".story tbody tr").split()).startswith(f"site B {shown}")
        assert f"misses {1 - row.sensitivity:.0%} of the positives (site B)" in page.inner_text(
            ".harm"
        )
        assert f"site B\t320\t160\t{shown}" in page.inner_text("#review")
        assert page.inner_text("time") == date.today().isoformat()
        assert (
            page.locator("img[alt^='The less the two overlap'], img[alt^='Net benefit']").count()
            == 2
        )


@pytest.fixture(scope="module")
def hidden_source():
    known = world(800, (0.15, 0.85), "frame")
    return api.audit(reads_the_frame, known.images, known.labels, **QUICK | {"discovery": True})


def test_what_was_found_leads_and_each_factor_has_one_effect(hidden_source, chromium, tmp_path):
    hidden_source.save(tmp_path / "report.html")
    screen = require_sound(chromium, tmp_path / "report.html")
    assert screen.index("how the images were taken") < screen.index("No groups to compare")
    with opened(chromium, tmp_path / "report.html") as page:
        assert page.locator(".story article img").count() == 12
        rows = page.locator("#discovery tbody tr").all_inner_texts()
    factors = hidden_source.findings.query("check == 'hidden_shortcut'").dropna(subset="value")
    assert len(factors)
    for name, value in factors[["subject", "value"]].to_numpy():
        assert f"\t{100 * round(value, 2):+.0f} (" in next(
            row for row in rows if row.startswith(name)
        )


def test_a_printed_report_has_pages_and_no_path(hidden_source, chromium, tmp_path):
    hidden_source.save(tmp_path / "report.html")
    with opened(chromium, tmp_path / "report.html") as page:
        page.pdf(path=tmp_path / "report.pdf", display_header_footer=True)
    pages = [page.extract_text() for page in PdfReader(tmp_path / "report.pdf").pages]
    assert f"Page 2 of {len(pages)}" in pages[1]
    assert "report.html" not in "".join(pages) + (tmp_path / "report.pdf").read_text("latin-1")


def test_a_dark_browser_leaves_the_images_as_they_are(hidden_source, chromium, tmp_path):
    hidden_source.save(tmp_path / "report.html")
    with opened(chromium, tmp_path / "report.html") as page:
        light, image = page.screenshot(), page.locator("article img").first.screenshot()
        page.emulate_media(color_scheme="dark")
        session = page.context.new_cdp_session(page)
        session.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
        assert page.screenshot() != light
        shots = image, page.locator("article img").first.screenshot()
    before, after = (np.array(Image.open(BytesIO(own)))[2:-2, 2:-2] for own in shots)
    assert np.array_equal(before, after)


def test_one_setting_leaves_out_all_images_of_patients(hidden_source, chromium, tmp_path):
    hidden_source.save(tmp_path / "report.html", images=False)
    assert "images were left out" in seen_in(chromium, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == page.count('class="plot"') > 0


@pytest.mark.long
def test_an_image_that_declares_burnt_in_text_is_never_shown(tmp_path):
    """Only those images have a white last row, which no other picture on the pages has."""
    known, paths = world(640, (0.3, 0.3)), [tmp_path / f"{n}.dcm" for n in range(640)]
    images = known.images.clip(max=200)
    images[::3, -4:] = 255
    for path, pixels in zip(paths, images, strict=True):
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPClassUID = SecondaryCaptureImageStorage
        dataset.BurnedInAnnotation = "YES" if pixels[-1, 0] == 255 else "NO"
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
        dataset.save_as(path, enforce_file_format=True)
    result = api.audit(reads_the_dot, paths, known.labels, **QUICK | {"discovery": True})
    result.save(tmp_path / "report.html"), result.save_cases(tmp_path / "cases.html")
    for name in ("report.html", "cases.html"):
        encoded = re.findall(r'data:image/\w+;base64,([^"]+)', (tmp_path / name).read_text())
        shown = [np.array(Image.open(BytesIO(b64decode(own))).convert("L")) for own in encoded]
        last_rows = [own[-1].mean() for own in shown if len(own) == own.shape[1]]
        assert len(last_rows) > 50
        assert max(last_rows) < 220
    assert "214 images declares burnt-in text" in (tmp_path / "report.html").read_text()


def test_a_factor_that_is_all_but_one_site_names_it_and_its_edit_agrees_with_its_words():
    random = np.random.default_rng(0)
    site = random.choice(list("ABC"), 900, p=[0.35, 0.25, 0.4])
    labels = 1 * (random.random(900) < np.where(site == "C", 0.1, 0.45))
    images = random.normal(120, 8, (900, 32, 32, 3)) + random.normal(0, 3, (900, 1, 1, 3))
    images[site == "C", ..., 0] += 60
    images[:, 12:20, 12:20] -= (25 * labels + random.normal(20, 14, 900))[:, None, None, None]

    def model(batch):
        spot = batch[:, 1, :8].mean((1, 2)) - batch[:, 1, 12:20, 12:20].mean((1, 2))
        return 25 * spot - 3 - 10 * (batch[:, 0] - batch[:, 2]).mean((1, 2))

    options = QUICK | {"discovery": True, "output": "logits"}
    result = api.audit(model, images.astype(np.uint8), labels, {"site": site}, **options)
    first = result.tables["candidates"].query("mirrors == 'site'").iloc[0]
    assert first["goes_with"] == "any site but C (0% of them have site C, and 100% of the others)"
    assert "less red" in first["description"]
    words = "Adding this to other images" if first["is_added"] else "Taking this away from them"
    page = result.render(result)
    before, after = (
        np.array(
            Image.open(BytesIO(b64decode(re.search(f'(?s)>{label}<.*?base64,([^"]+)', page)[1]))),
            float,
        )
        for label in ("Unedited", "Edited")
    )
    assert ((after - before).mean(axis=(0, 1)) @ [1, 0, -1] < 0) == first["is_added"]
    assert words in page.partition(">Edited<")[2].partition("</figcaption>")[0]


def test_an_edited_picture_is_that_of_its_own_case():
    known, marker = world(400, (0, 0)), {"markers": [{"position": [0.17, 0.14]}]}
    result = api.audit(reads_the_dot, known.images, known.labels, **QUICK | marker)
    strips = result.render(result).partition("<article")[2].partition("</figure>")[0]
    shown = [
        np.array(Image.open(BytesIO(b64decode(own))).convert("L"), float)
        for own in re.findall('base64,([^"]+)', strips)
    ]
    before, after = np.split(np.array(shown), 2)
    assert np.abs(after - before)[:, 12:].max() <= 1 < 50 < np.abs(after - before).max()

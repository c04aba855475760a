"""A finding about the data changes when its advice is followed, from a call and from a study."""

import numpy as np
import pandas as pd
import pytest
import yaml
from cohorts import audited, cohort, finding, scored
from forking import forked_snakemake
from helpers import picture
from PIL import Image
from worlds import PLAIN, fair, world

from shortcut_audit.api import SNAKEFILE, AuditResult, audit, read_table
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import _gaps, skipped_audits

TABLE = scored(*cohort(1200), 0.9, 0.9).assign(patient=np.arange(1200) // 2)
MODEL = {"name": "m", "predictions": "t.csv", "head": "p", "output": "probabilities"}


def advice_of(result):
    """Maps each check that does not pass to its advice."""
    return dict(result.findings.query("verdict != 'pass'")[["check", "advice"]].values)


def how(result, words):
    """The way to examine the one open question that has these words, if it is open."""
    rows = result.unexamined[result.unexamined["what"].str.contains(words)]
    return rows["how"].item() if len(rows) else None


def studied(folder, table, study):
    """Runs a study again in its folder, as a user does."""
    table.to_csv(folder / "t.csv", index=False)
    (folder / "study.yaml").write_text(yaml.safe_dump({"name": "s"} | study))
    files = [f"results/s/{name}.parquet" for name in ("findings", "unexamined")]
    options = ["--snakefile", SNAKEFILE, "--configfile", "study.yaml", "--cores", "1"]
    status, said = forked_snakemake([*files, *options], folder)
    assert status == 0, said[-8000:]
    return AuditResult(*(read_table(folder / file) for file in files))


def test_a_call_settles_a_split_by_its_test_images_or_by_held_out():
    table = TABLE.assign(split=np.repeat(["train", "test"], 600))
    advice = advice_of(audited(table))["split"]
    assert "Keep only the test images. A study can" in advice
    assert "split" not in advice_of(audited(table.query("split == 'test'")))
    assert "`held_out`" in advice
    assert "split" not in advice_of(audited(table, held_out=True))


def test_a_call_settles_blank_patients_by_naming_them():
    merged_cells = TABLE.assign(patient=TABLE["patient"].mask(TABLE.index % 2 == 1))
    blank, filled = (audited(own, group="patient") for own in (merged_cells, merged_cells.ffill()))
    assert "Fill in each image's patient" in advice_of(blank)["blank_groups"]
    assert "patient as its group" in how(blank, "share a patient")
    assert "blank_groups" not in advice_of(filled)
    assert not how(filled, "share a patient")


def test_a_call_checks_leakage_with_the_training_table_and_ends_it_without_those_patients():
    assert "`training`" in how(audited(TABLE, group="patient"), "Leakage")
    given = {"group": "patient", "training": pd.DataFrame({"patient": range(100)})}
    leaky = audited(TABLE, **given)
    assert not how(leaky, "Leakage")
    assert "Leave out the test images of patients in the training" in advice_of(leaky)["leakage"]
    found = finding(audited(TABLE.query("patient >= 100"), **given), "leakage")
    assert found["verdict"] == "pass"
    assert found["reason"] == "No name in the training data matches any of the 1,000 test images."


@pytest.mark.parametrize(("crossed", "verdict"), [(0, "fail"), (60, "inconclusive")])
def test_a_call_ends_confounding_with_each_class_at_each_level(crossed, verdict):
    table = TABLE.assign(site=np.where(TABLE["y"] == (TABLE.index >= crossed), "A", "B"))
    found = finding(audited(table), "confounding", "site")
    assert found["verdict"] == verdict
    assert "Collect test images of each class at each level of site" in found["advice"]
    collected = pd.concat([table, scored(*cohort(200, seed=1), 0.9, 0.9)], ignore_index=True)
    assert finding(audited(collected), "confounding", "site")["verdict"] == "pass"
    assert (
        "leave it out of the attributes or the `facts`, and it goes unexamined" in found["advice"]
    )
    assert "confounding" not in advice_of(audited(table, "sex"))


def test_a_call_gains_coverage_with_attributes_and_with_requirements():
    bare, full = audited(TABLE, []), audited(TABLE, requirements={"sensitivity": 0.8})
    assert "Review attributes" in advice_of(bare)["coverage"]
    assert "`requirements`" in how(bare, "enough for its use")
    assert "coverage" not in advice_of(full)
    assert not how(full, "enough for its use")


def test_a_call_settles_grey_scales_with_images_of_8_bits(tmp_path):
    known, files = world(60), [tmp_path / f"{number}.png" for number in range(60)]

    def advice(images):
        for image, file in zip(images, files, strict=True):
            Image.fromarray(image).save(file)
        quick = PLAIN | {"acquisition": False, "discovery": False}
        return advice_of(audit(fair, files, known.labels, **quick))

    deep = known.images * np.resize(np.uint16([16, 256]), 60)[:, None, None]
    assert "Save all images with 8 bits" in advice(deep)["grey_scale"]
    assert "grey_scale" not in advice(known.images)


@pytest.mark.long
def test_a_study_settles_each_doubt_in_each_way_that_it_is_told(tmp_path):
    rows = np.arange(240)
    images = np.array([picture(row) for row in rows])
    files = [f"{'train' if row < 40 else 'test'}_images/{row}.png" for row in rows]
    table = pd.DataFrame({"file": files, "y": rows // 4 % 2})
    table = scored(table, np.random.default_rng(0), 0.9, 0.9).assign(
        patient=pd.Series(rows // 2, dtype="Int64").mask(rows % 2 == 1),
        site=np.where(rows // 2 % 11 == 0, "B", "A"),
        ward=np.where(table["y"], "sick", "well"),
    )
    is_lost = table["site"] == "B"

    def write(images, lost):
        for image, file in zip(images, table["file"], strict=True):
            (tmp_path / file).parent.mkdir(exist_ok=True)
            Image.fromarray(image).save(tmp_path / file)
        for file in table["file"][lost]:
            (tmp_path / file).write_text("damaged")

    # A copy must not hide the blank patients by making one of them recur.
    images[101] = images[100]
    # One scanner's 12 bits, of which half of the images fill only 10.
    write(images * np.resize(np.uint16([16, 4]), 240)[:, None, None], is_lost)
    pd.DataFrame({"patient": range(20, 30)}).to_csv(tmp_path / "training.csv")
    columns = {"path": "file", "label": "y", "group": "patient"}
    dataset = {"root": ".", "metadata": "t.csv", "columns": columns, "split": "test"}
    dataset |= {"attributes": {"site": "site", "ward": "ward"}, "image_size": 32}
    dataset |= {"filters": [{"column": "site", "drop": "b."}], "max_unreadable": 0.2}
    model = MODEL | {"guessed": ["head"], "trained_on": "training.csv"}
    study = {"dataset": dataset, "models": [model], "audits": ["acquisition", "discovery"]}
    first = advice_of(studied(tmp_path, table, study))
    steps = {
        "split": ["`columns.split`", "`held_out`"],
        "guessed": ["`known` scores", "delete it"],
        "unmatched_setting": ["Spell each value as the table does", "Remove one only if"],
        "unreadable": ["A filter on their rows", "still do not speak", "Restore the files"],
        "grey_scale": ["`dataset.bit_depth`", "with 8 bits"],
        "blank_groups": ["Fill in"],
        "leakage": ["leaks.parquet"],
        "confounding": ["leave it out of the attributes"],
        "coverage": ["remove `discovery` from `audits`, to go without it"],
    }
    assert [(c, step) for c in steps for step in steps[c] if step not in first.get(c, "")] == []

    leaks = read_table(tmp_path / "results/s/review/m/leaks.parquet")
    leaked = read_table(tmp_path / "results/s/samples.parquet").merge(leaks, on="sample_id")
    filled = table.ffill()
    listed = filled[~filled["file"].isin(leaked["path"]) & ~filled["patient"].between(20, 29)]
    middling = listed[~is_lost[listed.index]].query("0.3 < p < 0.7").iloc[-1]
    study |= {"audits": ["acquisition"], "review": {"attributes": ["site"]}}
    keys = {"columns": columns | {"split": "file"}, "bit_depth": 12, "split": None}
    keys["filters"] = [{"column": "site", "drop": "B"}]
    confirmed = model | {"known": {middling["file"]: float(middling["p"])}}
    result = studied(tmp_path, listed, study | {"dataset": dataset | keys, "models": [confirmed]})
    # The filter has left one site, which is another gap in coverage.
    assert steps.keys() & advice_of(result).keys() == {"coverage"}
    assert "discovery" not in set(result.findings["subject"])
    assert "`attributes`, which a study has under `review`" in how(result, "attributes ward")
    assert "`split: test` and `held_out`" in how(result, "outside the test split")

    write(images, [])
    del study["review"]
    keys = {"filters": [], "attributes": {"site": "site"}}
    checked = model | {"guessed": [], "held_out": True}
    result = studied(tmp_path, listed, study | {"dataset": dataset | keys, "models": [checked]})
    assert not steps.keys() & advice_of(result).keys()
    assert not how(result, "outside the test split")


@pytest.mark.long
def test_a_study_replaces_selective_labels_by_those_of_the_worklist(tmp_path):
    table = scored(*cohort(1200), 0.9, 0.9).assign(file=[f"{n}.png" for n in range(1200)])
    is_new = table["site"] == "B"
    dataset = {"columns": {"path": "file", "label": "y"}, "attributes": {"site": "site"}}
    study = {"dataset": dataset, "models": [MODEL], "requirements": {"target": {"site": "B"}}}

    def without_labels(rows, **keys):
        return studied(
            tmp_path, table.assign(y=table["y"].astype("Int64").mask(rows)), study | keys
        )

    selective = without_labels(is_new & (table["p"] < 0.6))
    assert "blank these labels in the dataset, and label the" in advice_of(selective)["selection"]
    assert "`labels`, which a study has under `new_site`" in advice_of(selective)["forecast"]
    worklist = pd.read_csv(tmp_path / "results/s/new_site/worklist.csv")
    labels = worklist["path"].map(table.set_index("file")["y"])
    worklist.assign(label=labels).to_csv(tmp_path / "labelled.csv", index=False)
    result = without_labels(is_new, new_site={"labels": "labelled.csv"})
    assert "selection" not in advice_of(result)
    assert "labels show" in finding(result, "forecast", "site B")["reason"]


def test_an_audit_that_is_left_out_is_named_by_the_key_that_adds_it():
    def study(**keys):
        return Study(name="s", dataset={"format": "phantom"}, **keys)

    def skipped(name, **keys):
        return [own.how for own in skipped_audits(study(**keys)) if f"`{name}`" in own.what]

    assert skipped("explanations") == ["Add the section `explanations`."]
    assert not skipped("explanations", explanations={})
    assert skipped("discovery", audits=["review"]) == ["Add it to `audits`."]
    assert not skipped("discovery", audits=["review", "discovery"])
    assert skipped("stress") == ["Add one to `shifts`."]
    assert not skipped("stress", shifts=[{"attribute": "site", "source": "A", "target": "B"}])
    assert [own.advice for own in _gaps(study(audits="discovery"))] == ["Add `review` to `audits`."]
    assert not list(_gaps(study(audits=["discovery", "review"])))

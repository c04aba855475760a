"""A second hospital that no column names is found by a study as by a call."""

import pandas as pd
import pytest
import torch
from helpers import HOME
from PIL import Image
from worlds import LESION, PLAIN, reads_the_frame, world, write_world

from shortcut_audit.api import audit, read_table

OWN_CODE = """

def framed():
    return type("Net", (nn.Module,), {"forward": staticmethod(reads_the_frame)})()

def paint(images, masks):
    return images * (1 - masks)
"""
CHECKS = "check in ['acquisition', 'background', 'custom_edit', 'difference']"


@pytest.mark.long
def test_a_study_and_a_call_judge_facts_looks_and_masks_alike(project):
    known, root = world(600, (0.15, 0.85), "frame", spread=25), project.folder / "data"
    table, dataset = write_world(known, root)
    (root / "masks").mkdir()
    for name, image, is_cued in zip(table["File"], known.images, known.cued, strict=True):
        Image.fromarray(image).convert("RGB" if is_cued else "L").save(root / name)
        Image.fromarray(255 * LESION).save(root / "masks" / name)
    scores = reads_the_frame(torch.from_numpy(known.images)[:, None] / 255).sigmoid().numpy()
    table[["File"]].assign(p=scores).to_csv(project.folder / "scores.csv", index=False)
    (project.folder / "nets.py").write_text((HOME / "tests/worlds.py").read_text() + OWN_CODE)
    model = {"name": "ours", "factory": "nets.py:framed", "output": "logits"}
    model["input"] = {"size": 32, "channels": 1, "mean": 0, "std": 1}
    project.use(
        name="two",
        dataset=dataset | {"anatomy": {"masks": "masks/{stem}.png"}},
        models=[model, {"name": "table", "predictions": "scores.csv", "output": "probabilities"}],
        audits=["review", "acquisition", "background"],
        edits={"paint": "nets.py:paint"},
        stress={"perturbations": PLAIN["perturbations"]},
        review={"images": 20, "heat_maps": 0},
    )
    project.snakemake()

    results = project.folder / "results/two"
    findings = read_table(results / "findings.parquet").query(CHECKS)
    failed = findings.query("verdict == 'fail'").groupby("model")["check"].agg(set)
    assert failed["table"] == {"acquisition", "difference"}
    assert failed["ours"] >= {"acquisition", "background", "difference"}
    assert set(findings.query("check == 'acquisition'")["cause"]) == {"file-mode"}
    assert "Lesion or background" in (results / "report.html").read_text()

    given = str(root) + "/" + table["File"], known.labels, {"sex": table["Sex"]}, known.groups
    options = PLAIN | {"masks": str(root / "masks") + "/" + table["File"], "discovery": False}
    edits = {"paint": lambda images, masks: images * (1 - masks)}
    result = audit(reads_the_frame, *given, name="ours", edits=edits, **options)
    keys = ["check", "subject"]
    called, stored = (
        own.sort_values(keys, ignore_index=True)[[*keys, "verdict", "cause", "value"]]
        for own in (result.findings.query(CHECKS), findings.query("model == 'ours'"))
    )
    pd.testing.assert_frame_equal(called, stored, atol=0.01)
    adjusted = read_table(results / "acquisition/summary.parquet").query("metric == 'adjusted_auc'")
    assert adjusted["value"].round(3).nunique() == 1

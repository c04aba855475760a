"""A shortcut without a column is found, repaired, and audited again."""

import json

import pandas as pd
import pytest
import torch
from helpers import HOME
from worlds import network, world, write_world

from shortcut_audit.api import audit, load_classifier, read_table
from shortcut_audit.edits.config import Perturbations

NO_PERTURBATIONS = {kind: [] for kind, _ in Perturbations()}


@pytest.mark.long
def test_a_study_finds_what_one_call_finds_and_repairs_it(project):
    known = world(800)
    # Twenty images occur twice, under other patients.
    for values in (known.images, known.labels, known.cued):
        values[-40::2] = values[:40:2]
    table, dataset = write_world(known, project.folder / "data")
    (project.folder / "nets.py").write_text((HOME / "tests/worlds.py").read_text())
    model = {"name": "ours", "factory": "nets.py:network", "output": "logits"}
    model["input"] = {"size": 32, "channels": 1, "mean": 0, "std": 1}
    study = {"name": "dot", "dataset": dataset, "models": [model]}
    study |= {"stress": {"perturbations": NO_PERTURBATIONS}}
    study |= {"review": {"attributes": ["sex", "hidden-1", "hidden-9"], "images": 20}}
    project.use(**study, repair={"trials": 2})
    project.snakemake()

    results = project.folder / "results/dot"
    candidates, members, findings = (
        read_table(results / f"{name}.parquet").query("model == 'ours'")
        for name in ("discovery/candidates", "discovery/members", "findings")
    )
    samples = read_table(results / "samples.parquet")
    first = members.query("candidate == 'hidden-1'").merge(samples, on="sample_id")
    assert sorted(first.query("member")["path"]) == table["File"][known.cued].tolist()
    failed = findings.query("verdict == 'fail' and subject == 'hidden-1'")
    assert {"hidden_shortcut", "difference", "subgroup"} <= set(failed["check"])
    assert failed["cause"].nunique() == 1
    assert "hidden-2" in set(read_table(results / "review/summary.parquet")["attribute"])
    assert read_table(results / "unexamined.parquet")["what"].str.contains("hidden-9").any()
    page = (results / "report.html").read_text()
    assert "a small bright spot at the top left" in page

    options = {"perturbations": NO_PERTURBATIONS, "edited_images": 20, "progress": False}
    given = known.images, known.labels, {"sex": table["Sex"]}, known.groups
    result = audit(network(), *given, name="ours", output="logits", **options)
    pd.testing.assert_frame_equal(result.tables["candidates"], candidates, atol=1e-4)

    assert "We recommend “ours-repaired”" in page
    audited = pd.read_csv(
        results / "predictions/review/ours-repaired/real/clean.csv", dtype={0: str}
    )
    assert set(audited["sample_id"]) <= set(first.query("held_out")["sample_id"])
    copies = read_table(results / "checks/duplicates.parquet").query("kind == 'exact'")[
        ["sample_id", "other_id"]
    ]
    assert set(copies.isin(set(audited["sample_id"])).sum(axis=1)) == {0, 2}
    rows = pd.Index(samples["sample_id"]).get_indexer(audited["sample_id"])
    batch = torch.from_numpy(known.images[rows, None]) / 255
    (theirs := network()).load_state_dict(torch.load(results / "repair/ours/weights/weights.pt"))
    for module in (theirs, load_classifier(results / "repair/ours/model.safetensors")):
        assert module(batch).softmax(1)[:, 1].tolist() == pytest.approx(audited["p_1"], abs=1e-5)
    threshold = json.loads((results / "repair/ours/recipe.json").read_text())["threshold"]
    repaired = read_table(results / "review/summary.parquet").query("model == 'ours-repaired'")
    assert set(repaired["threshold"].dropna()) == {threshold}
    verdicts = json.loads((results / "findings.json").read_text())["models"]
    hidden = pd.DataFrame(verdicts["ours-repaired"]["findings"]).query("check == 'hidden_shortcut'")
    assert verdicts["ours"]["verdict"] == "fail" not in set(hidden["verdict"])

    project.use(**study | {"audits": ["review"]})
    assert "Add `discovery` to `audits`" in project.snakemake(succeeds=False)

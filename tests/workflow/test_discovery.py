import pandas as pd
from helpers import COLUMNS, HOME
from PIL import Image
from worlds import reads_the_dot, world

from shortcut_audit.api import audit, read_table
from shortcut_audit.edits.config.perturbations import Perturbations

NETS = f"""
import runpy, torch

score = runpy.run_path({str(HOME / "tests/worlds.py")!r})["reads_the_dot"]

class Net(torch.nn.Module):
    def forward(self, batch):
        return score(batch)
"""
NO_PERTURBATIONS = {kind: [] for kind, _ in Perturbations()}


def test_a_study_finds_what_one_call_finds_and_reviews_a_candidate_that_it_names(project):
    known, root = world(), project.folder / "data"
    root.mkdir()
    table = pd.DataFrame({"Finding": known.labels, "Patient": known.groups})
    table = table.assign(File=[f"{n:03d}.png" for n in table.index], Sex=known.groups % 2)
    for name, image in zip(table["File"], known.images, strict=True):
        Image.fromarray(image).save(root / name)
    table.to_csv(root / "labels.csv", index=False)
    (project.folder / "nets.py").write_text(NETS)
    dataset = {"root": "data", "metadata": "labels.csv", "columns": COLUMNS, "split": "test"}
    dataset |= {"attributes": {"sex": "Sex"}, "image_size": 32}
    model = {"name": "ours", "factory": "nets.py:Net", "output": "logits"}
    model["input"] = {"size": 32, "channels": 1, "mean": 0, "std": 1}
    study = {"name": "dot", "dataset": dataset, "models": [model]}
    study |= {"stress": {"perturbations": NO_PERTURBATIONS}}
    study |= {"review": {"attributes": ["sex", "hidden-1", "hidden-9"], "images": 20}}
    project.use(**study)
    project.snakemake()

    results = project.folder / "results/dot"
    candidates, members = (
        read_table(results / f"discovery/{name}.parquet") for name in ("candidates", "members")
    )
    samples = read_table(results / "samples.parquet")
    first = members.query("candidate == 'hidden-1'").merge(samples, on="sample_id")
    assert sorted(first.query("member")["path"]) == table["File"][known.cued].tolist()
    findings = read_table(results / "findings.parquet")
    failed = findings.query("verdict == 'fail' and subject == 'hidden-1'")
    assert {"hidden_shortcut", "difference", "subgroup"} <= set(failed["check"])
    assert failed["cause"].nunique() == 1
    assert "hidden-2" in set(read_table(results / "review/summary.parquet")["attribute"])
    assert read_table(results / "unexamined.parquet")["what"].str.contains("hidden-9").any()
    assert "a small bright spot at the top left" in (results / "report.html").read_text()

    options = {"perturbations": NO_PERTURBATIONS, "edited_images": 20, "progress": False}
    given = known.images, known.labels, {"sex": table["Sex"]}, known.groups
    result = audit(reads_the_dot, *given, name="ours", output="logits", **options)
    pd.testing.assert_frame_equal(result.tables["candidates"], candidates, atol=1e-4)

    project.use(**study | {"audits": ["review"]})
    assert "Add `discovery` to `audits`" in project.snakemake(succeeds=False)

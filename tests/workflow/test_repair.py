"""From a fail to a repaired model, by following only what the command prints."""

import ast
import json
import re
import shlex
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import HOME
from PIL import Image
from repairs import CORRELATED, repaired, scores, sites_of, true_reliance
from sklearn.linear_model import LogisticRegression
from studies import RUN
from torch import nn
from worlds import PLAIN, Measures, network, world, write_world

from shortcut_audit.api import compare_predictions, read_table

GREY = {"input": {"size": 32, "channels": 1, "mean": 0, "std": 1}, "output": "logits"}
QUICK = {
    "stress": {"perturbations": PLAIN["perturbations"]},
    "review": {"images": 20, "heat_maps": 0},
}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line):
    name, *words = shlex.split(line)
    assert name == "shortcut-audit"
    done = subprocess.run([*RUN[:-1], *words, "--cores", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed(opening, said):
    return re.search(f"(?m)^{opening}: (.*)", said)[1]


def write_study(folder, known, model, **keys):
    table, dataset = write_world(known, folder / "data")
    dataset |= {"attributes": {"site": "Site", "sex": "Sex"}} | keys.pop("dataset", {})
    study = {"name": "s", "dataset": dataset, "models": [{"name": "ours"} | model]}
    (folder / "my study.yaml").write_text(yaml.safe_dump(study | QUICK | keys))
    return table


def through_the_gate(said, frame, **more):
    names = {name: name for name in ("label", "new", "old")}
    names |= {"frame": frame, "attributes": ["site"], "group": "patient"}
    call = re.search(r"`(compare_predictions.*)`", said)[1]
    return eval(call, names | {"compare_predictions": partial(compare_predictions, **more)})


@pytest.mark.long
def test_a_failing_model_is_repaired_and_a_later_refusal_leaves_no_weights(tmp_path):
    known = world(1200, CORRELATED)
    shutil.copy(HOME / "tests/worlds.py", "nets.py")
    write_study(tmp_path, known, {"factory": "nets.py:network"} | GREY)
    said = command("shortcut-audit run 'my study.yaml'")
    advice = printed("Try a repair", said)
    assert advice == "shortcut-audit repair 'my study.yaml' --remove site"
    results = tmp_path / "results/s"
    assert "shortcut-audit repair &#39;my study.yaml&#39;" in (results / "report.html").read_text()

    said = command(advice)
    assert "ours-repaired: " in said
    assert "Try a repair" not in said
    threshold = float(re.search(r"with the threshold ([\d.]+\d)", said)[1])
    (model := network()).load_state_dict(torch.load(printed("Weights", said)))
    assert abs(true_reliance(model, threshold)) < 0.06
    further = world(8000, CORRELATED)
    frame = sites_of(further).assign(label=further.labels, patient=further.groups)
    frame = frame.assign(old=scores(network(), further)[:, 1], new=scores(model, further)[:, 1])
    assert through_the_gate(said, frame).verdict == "pass"
    assert repaired(network(), known).threshold == threshold

    written = (results / "findings.json").stat().st_mtime_ns
    assert command(advice) == said
    assert (results / "findings.json").stat().st_mtime_ns == written

    # A repair that fails leaves no recipe.
    (results / "repair/ours/recipe.json").unlink()
    assert command(advice) == said
    written = (results / "findings.json").stat().st_mtime_ns

    # Other words for the same repair give the same weights, which have to be saved again.
    assert (
        command("shortcut-audit run 'my study.yaml' --config 'repair={attributes: [site]}'") == said
    )
    assert (results / "findings.json").stat().st_mtime_ns > written
    assert Path(printed("Weights", said)).is_file()

    said = command("shortcut-audit repair 'my study.yaml' --remove sex")
    assert "No repair is recommended, and “ours” is unchanged" in said
    assert "Weights" not in said
    assert printed("Try a repair", said) == advice
    assert not [*results.glob("repair/ours/weights"), *results.glob("repair/ours/model.*")]
    for file in ("findings", "cases", "review/summary", "discovery/candidates"):
        assert set(read_table(results / f"{file}.parquet")["model"]) == {"ours"}


@pytest.mark.long
def test_a_multi_label_onnx_file_comes_back_as_one(tmp_path):
    import onnxruntime

    known, head = world(1200, CORRELATED), nn.Linear(3, 2)
    head.weight.data, head.bias.data = torch.tensor([[1.0, 0, 0], [1, 1, 0]]), torch.full([2], 0.1)
    batch, names = torch.zeros(2, 1, 32, 32), {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(nn.Sequential(Measures(), head), (batch,), "net.onnx", dynamo=False, **names)
    dataset = {"tasks": ["fair", "cued"], "columns": {"path": "File", "group": "Patient"}}
    model = {"weights": "net.onnx", "head": ["0", "1"]} | GREY
    write_study(tmp_path, known, model, dataset=dataset)
    table = pd.read_csv("data/labels.csv")
    table.assign(fair=known.labels, cued=known.labels).to_csv("data/labels.csv", index=False)

    said = command("shortcut-audit repair 'my study.yaml'")
    assert "fair: No repair is recommended" in said
    thresholds = json.loads((tmp_path / "results/s/repair/ours/recipe.json").read_text())[
        "threshold"
    ]
    assert (
        f"cued: We recommend “ours-repaired” over “ours”, with the threshold {thresholds['cued']}"
        in said
    )
    session = onnxruntime.InferenceSession(printed("Weights", said))
    images = (np.float32(world(shares=(s, s)).images[:, None] / 255) for s in (0, 1))
    without, with_it = (1 / (1 + np.exp(-session.run(None, {"x": own})[0])) for own in images)
    assert with_it[:, 0] == pytest.approx(without[:, 0])
    assert (
        abs(
            np.mean(with_it[:, 1] >= thresholds["cued"])
            - np.mean(without[:, 1] >= thresholds["cued"])
        )
        < 0.06
    )


@pytest.mark.long
def test_a_table_gets_a_threshold_for_each_site(tmp_path):
    known = world(2000, CORRELATED)
    frame = sites_of(known).assign(y=known.labels, p=scores(network(), known)[:, 1])
    frame.assign(patient=known.groups, file=frame.index).to_csv("scores.csv", index=False)
    dataset = {
        "columns": {"label": "y", "group": "patient", "path": "file"},
        "attributes": {"site": "site"},
    }
    model = {"name": "ours", "predictions": "scores.csv", "output": "probabilities", "head": "p"}
    (tmp_path / "s.yaml").write_text(
        yaml.safe_dump({"name": "s", "dataset": dataset, "models": [model]})
    )
    said = command("shortcut-audit repair s.yaml")
    table = read_table("results/s/repair/ours/thresholds.parquet").set_index("level")["threshold"]
    assert f"a threshold for each level of site: {table['A']} for A, {table['B']} for B" in said
    assert table["A"] < 0.5 < 0.8 < table["B"]
    assert "repaired" not in said


SKIN_NETWORK = """
import timm
import torch

def network(pretrained=False):
    return timm.create_model("resnet18.a1_in1k", pretrained=pretrained, num_classes=2).eval()
"""


@pytest.mark.slow
@torch.no_grad()
def test_a_real_melanoma_model_gets_from_its_fail_through_the_balanced_gate(tmp_path, real_data):
    root = real_data / "ham10000"
    table = pd.read_csv(root / "HAM10000_metadata.csv").query("dx in ['nv', 'mel']")
    files = {file.stem: str(file.relative_to(root)) for file in root.glob("HAM10000_images_*/*")}
    table = pd.DataFrame(
        {
            "file": table["image_id"].map(files),
            "label": 1 * (table["dx"] == "mel"),
            "patient": table["lesion_id"],
            "site": table["dataset"],
        }
    ).reset_index(drop=True)
    # The old model is trained on part 0 and repaired on part 1. Part 2 is for the gate.
    part = (pd.factorize(table["patient"], sort=True)[0] % 5 + 1) // 2
    resized = (
        Image.open(root / file).resize((96, 96), Image.Resampling.BILINEAR)
        for file in table["file"]
    )
    pixels = torch.from_numpy(np.stack(list(resized))).movedim(-1, 1)
    (tmp_path / "skin.py").write_text(SKIN_NETWORK)
    exec(SKIN_NETWORK, own := {})
    model = own["network"](pretrained=True)

    def features(module):
        batches = ((batch / 255 - 0.45) / 0.225 for batch in pixels.split(64))
        return torch.cat(
            [module.forward_head(module.forward_features(b), pre_logits=True) for b in batches]
        )

    embedded = features(model)
    fit = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000)
    fit.fit(embedded[part == 0].numpy(), table["label"][part == 0])
    model.fc.weight[:], model.fc.bias[:] = 0, 0
    model.fc.weight[1], model.fc.bias[1] = torch.tensor(fit.coef_[0]), fit.intercept_.item()
    torch.save(model.state_dict(), "old.pt")
    table[part == 1].to_csv("test.csv", index=False)
    columns = {"path": "file", "label": "label", "group": "patient"}
    dataset = {"root": str(root), "metadata": str(tmp_path / "test.csv"), "columns": columns}
    dataset |= {"attributes": {"site": "site"}, "split": "test"}
    declared = {
        "name": "ours",
        "factory": "skin.py:network",
        "weights": "old.pt",
        "output": "logits",
    }
    declared["input"] = {"size": 96, "channels": 3, "mean": 0.45, "std": 0.225, "resize": "squash"}
    study = {"name": "skin", "dataset": dataset, "models": [declared]}
    (tmp_path / "skin.yaml").write_text(yaml.safe_dump(study | QUICK))

    said = command("shortcut-audit run skin.yaml")
    assert "ours: fail" in said
    said = command(printed("Try a repair", said))
    (new := own["network"]()).load_state_dict(torch.load(printed("Weights", said)))
    assert torch.equal(new.conv1.weight, model.conv1.weight)
    frame = table.assign(
        old=model.fc(embedded).softmax(1)[:, 1], new=new.fc(embedded).softmax(1)[:, 1]
    )
    accepted = []
    # The slide archive has 13 patients with a melanoma here, too few to rule out any loss.
    while (gate := through_the_gate(said, frame[part == 2], accept=accepted)).verdict != "pass":
        found = gate.findings.iloc[0]
        assert (found["verdict"], found["level"]) == ("inconclusive", "vienna_dias"), gate
        assert len(accepted) < 2
        entry = re.search(r"add (\{.*\}) to `accept`", found["advice"])[1]
        accepted.append(ast.literal_eval(entry) | {"reason": "Too few cases."})

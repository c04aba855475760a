"""What a default audit of a ResNet-18 at 224 px costs, in plain passes of the model.

    SHORTCUT_AUDIT_DATA=DIR PYTHONPATH=tests python benchmarks/passes.py [IMAGES ...]

The audit is the whole command, from JPEG files to the report. A plain pass is a loop over batches
of 32 images that are in memory already. The model is ImageNet's with a new last layer, on HAM10000.
One last layer tells melanoma from nevus, and fails on image quality. The other finds a planted
square, and withstands every edit, so that each has to be cleared.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
import yaml
from forecasting import data
from measuring import seconds, tell, time_and_memory
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from sklearn.linear_model import LogisticRegression
from studies import RUN

from shortcut_audit.api import read_table
from shortcut_audit.pipeline.running.manifest import Manifest

SIDE, FITTED, TIMED, BATCH = 224, 480, 320, 32
MOST_PASSES = {1500: 4, 15_000: 2.5}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def pictures(task, count, seed):
    """Beyond the number of real images, they come again turned and cropped. The seed 0 fits."""
    root, random = data("ham10000"), np.random.default_rng(seed)
    table = pd.read_csv(next(root.glob("*metadata*"))).query("dx in ('mel', 'nv')")
    table = table.sample(frac=1, random_state=0)
    table = table[table["lesion_id"].isin(table["lesion_id"][:FITTED]) == (seed == 0)]
    files = {file.stem: file for file in root.rglob("ISIC_*.jpg")}
    for number in range(count):
        row, turns = table.iloc[number % len(table)], number // len(table)
        box = 6 * turns, 4 * turns, 128 - 6 * turns, 96 - 4 * turns
        picture = Image.open(files[row["image_id"]]).crop(box).rotate(180 * turns)
        picture, label = picture.resize((600, 450), Image.Resampling.BICUBIC), row["dx"] == "mel"
        if task == "square" and (label := random.random() < 0.5):
            left, top = random.integers(50, 200, 2).tolist()
            square = left, top, left + 260, top + 200
            ImageDraw.Draw(picture).rectangle(square, outline="black", width=30)
        yield picture, int(label), row


def tensor(picture):
    levels = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)) / 255
    return torch.tensor((levels - MEAN) / STD).movedim(-1, 0).float()


def varied(picture, random):
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Sharpness):
        picture = change(picture).enhance(random.uniform(0.5, 1.7))
    inputs = tensor(picture.filter(ImageFilter.GaussianBlur(max(random.uniform(-4, 5), 0))))
    return inputs + max(random.uniform(-0.3, 0.3), 0) * torch.randn_like(inputs)


@torch.no_grad()
def fitted(task):
    torch.manual_seed(0)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    shown, labels, _ = zip(*pictures(task, FITTED, 0), strict=True)
    random = np.random.default_rng(0)
    inputs = torch.stack([varied(p, random) if task == "square" else tensor(p) for p in shown])
    features = torch.cat([network(batch) for batch in inputs.split(BATCH)])
    head = LogisticRegression(class_weight="balanced", max_iter=1000).fit(features, labels)
    network.reset_classifier(1)
    network.fc.weight[:], network.fc.bias[:] = map(torch.tensor, (head.coef_, head.intercept_))
    return network, inputs[:TIMED].contiguous()


def write_study(folder, task, count):
    (root := folder / "images").mkdir(parents=True)
    rows = []
    for number, (picture, label, row) in enumerate(pictures(task, count, 1)):
        picture.save(root / f"{number}.jpg", quality=90)
        rows.append([f"{number}.jpg", label, *row[["lesion_id", "dataset", "sex"]]])
    columns = ["file", "label", "lesion", "site", "sex"]
    pd.DataFrame(rows, columns=columns).to_csv(root / "labels.csv", index=False)
    dataset = {"root": "images", "metadata": "labels.csv", "split": "test"}
    dataset["columns"] = {"path": "file", "label": "label", "group": "lesion"}
    dataset["attributes"] = {"site": "site", "sex": "sex"}
    model = {"name": "resnet", "arch": "resnet18", "weights": "model.pt"}
    model["input"] = {"size": SIDE, "mean": MEAN, "std": STD}
    study = {"name": "audit", "dataset": dataset, "models": [model]}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))


def audit(folder):
    subprocess.run([*RUN, "study.yaml"], cwd=folder, check=True, stdout=subprocess.DEVNULL)


@torch.no_grad()
def plain_pass(network, inputs):
    for batch in inputs.split(BATCH):
        network(batch)


def measure(folder, task, count):
    network, inputs = fitted(task)
    write_study(folder, task, count)
    torch.save(network.state_dict(), folder / "model.pt")
    before = seconds(plain_pass, network, inputs)
    elapsed, memory = time_and_memory(audit, folder)
    plain = (before + seconds(plain_pass, network, inputs)) / 2 * count / len(inputs)
    results = folder / "results/audit"
    verdicts = read_table(results / "findings.parquet").groupby("check")["verdict"].first()
    edited = sum(len(pd.read_csv(file)) for file in results.rglob("edited/*.csv"))
    print(f"{task}, {count:,} images: {elapsed:.0f} s, where a plain pass takes {plain:.0f} s")
    print(f"Image quality: {verdicts['perturbation']}, after {edited:,} edited images")
    jobs = pd.DataFrame(Manifest(results).receipts()).groupby("step")["cpu_seconds"].sum()
    print("CPU seconds:", jobs.nlargest(10).round().to_dict())
    return [
        tell("Plain passes", elapsed / plain, most=MOST_PASSES.get(count, 4)),
        tell("Peak memory in MB", memory, most=3000),
        tell("Seconds for the finished study", seconds(audit, folder), most=5),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=list(MOST_PASSES))
    parser.add_argument("--tasks", nargs="+", default=["melanoma", "square"])
    parser.add_argument("--folder", type=Path, help="keeps the studies")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        cases = [(task, count) for count in given.counts for task in given.tasks]
        met = [measure(folder / f"{task}-{count}", task, count) for task, count in cases]
    sys.exit(not np.all(met))

"""What a default audit of a ResNet-18 at 224 px costs, in plain passes of the model.

An audit goes from JPEG files to the report, by the command or by `audit`. A plain pass is a loop
over batches of 32 images that are in memory already. The model is ImageNet's with a new last layer,
on HAM10000. One last layer tells melanoma from nevus, and reacts to many edits. The other finds a
planted square, and reacts to few.
"""

import subprocess

import numpy as np
import pandas as pd
import timm
import torch
import yaml
from measuring import data, in_a_new_process, main, seconds, size, table, tell, time_and_memory
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from sklearn.linear_model import LogisticRegression
from studies import RUN
from torchvision import transforms

from shortcut_audit.api import audit, read_table
from shortcut_audit.pipeline.running.manifest import Manifest

SIDE = size(224, 32)
FITTED = size(480, 64)
# A plain pass is timed on this many images, before and after each audit.
TIMED = 320
BATCH = 32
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


def by_command(folder):
    subprocess.run([*RUN, "study.yaml"], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def by_python(folder):
    """Returns the seconds of the calls. Their caller has imported torch and loaded the model."""
    network = timm.create_model("resnet18", num_classes=1)
    network.load_state_dict(torch.load(folder / "model.pt"))
    rows = pd.read_csv(folder / "images/labels.csv")
    steps = [
        transforms.Resize((SIDE, SIDE)),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    paths = [folder / "images" / file for file in rows["file"]]
    known = rows["label"], rows[["site", "sex"]], rows["lesion"], transforms.Compose(steps)

    def calls():
        result = audit(network, paths, *known, progress=False)
        result.save(folder / "report.html")
        result.save_cases(folder / "cases.html")

    return seconds(calls)


@torch.no_grad()
def plain_pass(network, inputs):
    """Returns the seconds for one image."""
    return seconds(lambda: [network(batch) for batch in inputs.split(BATCH)]) / len(inputs)


def measure(folder, task, count):
    network, inputs = fitted(task)
    write_study(folder, task, count)
    torch.save(network.state_dict(), folder / "model.pt")
    before = plain_pass(network, inputs)
    command, memory = time_and_memory(by_command, folder)
    between = plain_pass(network, inputs)
    python = in_a_new_process(by_python, folder)
    after = plain_pass(network, inputs)
    results = folder / "results/audit"
    jobs = pd.DataFrame(Manifest(results).receipts()).groupby("step")["cpu_seconds"].sum()
    print("CPU seconds:", jobs.nlargest(10).round().to_dict())
    print(read_table(results / "findings.parquet").groupby("check")["verdict"].first().to_dict())
    return {
        "Edited images": sum(len(pd.read_csv(file)) for file in results.rglob("edited/*.csv")),
        "Seconds": command,
        "Command": command / (count * (before + between) / 2),
        "Python": python / (count * (between + after) / 2),
        "MB": memory,
        "Rerun": seconds(by_command, folder),
    }


def compare(folder, count, most_passes):
    tasks = size(["melanoma", "square"], ["square"])
    rows = pd.DataFrame({task: measure(folder / task, task, count) for task in tasks}).T
    forms = dict.fromkeys(rows, ".0f") | dict.fromkeys(["Command", "Python", "Rerun"], ".1f")
    table("Models", rows, form=forms)
    tell("Most passes", rows[["Command", "Python"]].max(axis=None), most=most_passes, form=".1f")
    tell("Most MB", rows["MB"].max(), most=3000, form=".0f")
    tell("Most seconds for a rerun", rows["Rerun"].max(), most=5, form=".1f")


def small(folder):
    compare(folder, size(1500, 60), 3)


def large(folder):
    compare(folder, size(15_000, 120), 1.5)


if __name__ == "__main__":
    main(small, large)

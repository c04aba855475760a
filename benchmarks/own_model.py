"""From a ResNet-18's weights and a folder of 5,000 images to a report, as the README shows it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torchvision
import yaml
from measuring import main, seconds, size, tell
from PIL import Image

IMAGES = size(5000, 60)
SIZE = 64


def write_inputs(folder):
    random, root = np.random.default_rng(0), folder / "data/xrays"
    root.mkdir(parents=True)
    table = pd.DataFrame(
        {
            "File": [f"{number}.jpg" for number in range(IMAGES)],
            "Finding": random.choice(["No Finding", "Effusion"], IMAGES, p=[0.8, 0.2]),
            "Patient": np.arange(IMAGES) // 2,
            "Hospital": random.choice(list("ABCD"), IMAGES // 2).repeat(2),
        }
    )
    table.to_csv(root / "labels.csv", index=False)
    coarse = random.integers(256, size=(IMAGES, 12, 12), dtype=np.uint8)
    for name, pixels in zip(table["File"], coarse, strict=True):
        Image.fromarray(pixels).resize((1024, 1024), Image.Resampling.BILINEAR).save(root / name)
    # Its batch statistics come from such images, so that its answers vary.
    torch.manual_seed(0)
    network = torchvision.models.resnet18(num_classes=2)
    batch = torch.nn.functional.interpolate(torch.tensor(coarse[:16, None]) / 64 - 2, SIZE)
    with torch.no_grad():
        for _ in range(30):
            network(batch.expand(-1, 3, -1, -1))
    torch.save(network.state_dict(), folder / "model.pt")


def audit(folder):
    program, file = Path(sys.executable).with_name("shortcut-audit"), folder / "own.yaml"
    drafting = [program, "init", "data/xrays", "model.pt", "--out", file.name]
    # On a terminal, `init` would wait for answers.
    subprocess.run(drafting, cwd=folder, check=True, stdin=subprocess.DEVNULL)
    # A checkpoint does not tell its size, so the user corrects the draft.
    study = yaml.safe_load(file.read_text())
    study["models"][0]["input"]["size"] = SIZE
    file.write_text(yaml.safe_dump(study, sort_keys=False))
    subprocess.run([program, "run", file.name, "--cores", "2"], cwd=folder, check=True)


def measure(folder):
    write_inputs(folder)
    elapsed = seconds(audit, folder)
    tell("Seconds from `init` to a report on 5,000 images", elapsed, most=180, form=".0f")


if __name__ == "__main__":
    main(measure)

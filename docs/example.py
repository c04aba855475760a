"""Writes the README's synthetic images, a model and its scores: python docs/example.py

The model is trained on other patients, whose scanner almost gives the diagnosis away.
"""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL.Image import Image, Resampling

from shortcut_audit.data.phantom.cases import Case, case_of
from shortcut_audit.data.phantom.render import render

WRITTEN = ("data/xrays", "nets.py", "model.pt", "scores.csv")
NETS = """from torch import nn


def build():
    layers = []
    for before, after in [(1, 8), (8, 16), (16, 32)]:
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(512, 2))
"""


def write_images(root: Path, cases: list[Case], images: list[Image]) -> pd.DataFrame:
    root.mkdir(parents=True)
    for case, image in zip(cases, images, strict=True):
        image.save(root / f"{case.patient}.png")
    table = {
        "File": [f"{case.patient}.png" for case in cases],
        "Finding": ["Effusion" if case.disease == "present" else "No Finding" for case in cases],
        "Patient": [case.patient for case in cases],
        "Hospital": [case.scanner for case in cases],
        "Sex": [case.sex for case in cases],
    }
    return pd.DataFrame(table)


def as_input(images: list[Image]) -> torch.Tensor:
    pixels = np.array([image.resize((64, 64), Resampling.BILINEAR) for image in images])
    return (torch.from_numpy(pixels)[:, None] / 255 - 0.5) / 0.25


def train(network: torch.nn.Module, cases: list[Case]) -> None:
    images = as_input([render(case) for case in cases])
    labels = torch.tensor([case.disease == "present" for case in cases]).long()
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(300):
        rows = torch.randint(len(cases), (32,))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
        optimiser.step()


if __name__ == "__main__":
    if taken := [name for name in WRITTEN if Path(name).exists()]:
        raise SystemExit(f"{taken[0]} exists already. Run this in another folder.")
    cases = [case_of(0, patient, 0) for patient in range(600)]
    images = [render(case) for case in cases]
    table = write_images(Path("data/xrays"), cases, images)
    table.to_csv("data/xrays/labels.csv", index=False)

    others = [case_of(0, patient, 0) for patient in range(600, 1800)]
    aligned = [
        case
        for case in others
        if (case.disease == "present") == (case.scanner == "B") or case.patient % 4 == 0
    ]
    Path("nets.py").write_text(NETS)
    torch.manual_seed(0)
    train(network := runpy.run_path("nets.py")["build"](), aligned)
    torch.save(network.state_dict(), "model.pt")

    with torch.no_grad():
        scores = network.eval()(as_input(images)).softmax(dim=1)[:, 1].numpy()
    table = table.assign(Effusion=table["Finding"] == "Effusion", Score=scores)
    table.to_csv("scores.csv", index=False)

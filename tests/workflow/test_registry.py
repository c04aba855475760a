import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from studies import run

from shortcut_audit.api import read_table

TOY = Path(__file__).with_name("toy")
NETWORK = """
import torch

class Bright(torch.nn.Module):
    def forward(self, batch):
        return 20 * (batch.mean(dim=(1, 2, 3)) - 0.5)
"""
CALL = """
import pandas as pd
from nets import Bright
from shortcut_audit.api import audit

table = pd.read_csv("labels.csv")
given = Bright(), table["file"], table["y"]
quick = {"edited_images": 20, "discovery": False, "progress": False}
result = audit(*given, brightness={"most": 0.9}, **quick)
result.findings.to_parquet("call.parquet")
result.save("call.html")
print(audit(*given, brightness=False, **quick).unexamined["how"].tolist())
"""


@pytest.mark.long
def test_a_new_check_is_one_folder_and_one_line_for_a_call_and_a_study_alike(project):
    audits, folder = "src/shortcut_audit/audits", project.folder
    shutil.copytree(TOY / "brightness", folder / audits / "brightness")
    project.edit(
        f"{audits}/registry.py", '    "oodselect",\n', '    "oodselect",\n    "brightness",\n'
    )
    labels, random = np.arange(40) % 2, np.random.default_rng(0)
    images = random.integers(80, 140, (40, 32, 32)) + 30 * labels[:, None, None]
    for number, image in enumerate(images):
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{number}.png")
    table = pd.DataFrame({"file": [f"{number}.png" for number in range(40)], "y": labels})
    table.to_csv(folder / "labels.csv")
    (folder / "nets.py").write_text(NETWORK)
    model = {"name": "model", "factory": "nets.py:Bright", "output": "logits"}
    columns = {"path": "file", "label": "y"}
    study = {
        "name": "toy",
        "dataset": {"root": ".", "metadata": "labels.csv", "columns": columns, "split": "test"},
        "models": [model | {"input": {"size": 32, "mean": 0, "std": 1}}],
        "review": {"images": 20},
    }
    project.use(**study, brightness={"mots": 0.9})
    assert "Did you mean 'most'?" in project.snakemake(succeeds=False)

    project.use(**study, brightness={"most": 0.9})
    project.snakemake()
    said = run([sys.executable, "-c", CALL], folder, env=os.environ | {"PYTHONPATH": "src"})
    assert "Pass `brightness=True`." in said

    results, sentence = folder / "results/toy", "The scores go with the brightness by 1.00."
    doors = {"results/toy/findings.parquet": "results/toy/report.html", "call.parquet": "call.html"}
    for findings, page in doors.items():
        (found,) = read_table(folder / findings).query("check == 'brightness'").itertuples()
        assert (found.model, found.verdict, found.reason) == ("model", "fail", sentence)
        report = (folder / page).read_text()
        section = report.partition('<section id="brightness">')[2].partition("</section>")[0]
        assert sentence in section
        assert "The darkest image" in section
        assert "Brightness is a toy." in report
    assert len(read_table(results / "brightness/model/levels.parquet")) == 40

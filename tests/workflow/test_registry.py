import shutil
from pathlib import Path

import numpy as np

from shortcut_audit.api import read_table

TOY = Path(__file__).with_name("toy")


def test_an_audit_is_one_folder_one_rule_file_and_one_line_of_the_registry(project):
    audits = "src/shortcut_audit/audits"
    shutil.copytree(TOY / "brightness", project.folder / audits / "brightness")
    shutil.copy(TOY / "brightness.smk", project.folder / "workflow/rules")
    project.edit(
        f"{audits}/registry.py", '    "oodselect",\n', '    "oodselect",\n    "brightness",\n'
    )
    study = {
        "name": "toy",
        "dataset": {"format": "phantom", "image_size": 16, "phantom": {"patients": 40}},
        "audits": ["brightness"],
    }

    project.use(**study, brightness={"lest": 250})
    assert "Did you mean 'least'?" in project.snakemake(succeeds=False)

    project.use(**study, brightness={"least": 250})
    project.snakemake()
    results = project.folder / "results/toy"
    sentence = f"The mean grey level is {np.load(results / 'images.npy').mean():.0f}."
    first = read_table(results / "findings.parquet").iloc[0]
    assert [*first[["check", "model", "verdict", "reason"]]] == [
        "brightness",
        "small",
        "fail",
        sentence,
    ]
    report = (results / "report.html").read_text()
    section = report.partition('<section id="brightness">')[2].partition("</section>")[0]
    assert sentence in section
    assert "The darkest image" in section
    assert "Brightness is a toy." in report

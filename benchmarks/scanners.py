"""Forecasts of simulated scanners, whose true effect is known.

    SHORTCUT_AUDIT_DATA=DIR python benchmarks/scanners.py [--tested val] [--generator KIND]

Half of NIH's training patients become site B by passing through a scanner, so no patient is seen
at both sites in training. The tested patients are at both: B's real change is then the truth. The
generator has its default settings, and learns of the scanner from the images alone.
"""

import numpy as np
import pandas as pd
from forecasting import RIVALS, recorded_errors, stress_tests
from measuring import data, main, size, tell
from PIL import Image
from simulated import SCANNERS

from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.splits import with_splits
from shortcut_audit.pipeline.steps.data import harmonise

CLASSES = {"no_finding": ["No Finding"], "effusion": ["Effusion"]}


def cases(root, tested):
    """A row for each image and site. Other findings have no label, and serve the generator."""
    dataset = Dataset(format="nih", root=root, classes=CLASSES | {"other": ["*"]})
    rows = harmonise(dataset.source)["rows"]
    rows = with_splits(rows[rows["reason"].isna()], dataset.split, seed=0)
    rows["class_name"] = rows["class_name"].replace("other", "")
    patients = np.random.default_rng(0).permutation(sorted(set(rows["group_id"])))
    rows["site"] = np.where(rows["group_id"].isin(patients[::2]), "A", "B")
    trained = rows[rows["split"] == "train"]
    validation, test = (rows[rows["split"] == split] for split in ("val", "test"))
    if tested == "val":
        # For tuning. The test patients take no part, and some training patients validate.
        test, held = validation, trained["group_id"].isin(patients[: len(patients) // 6])
        trained, validation = trained[~held], trained[held].assign(split="val")
    both = [test.assign(split="test", site=site) for site in "AB"]
    return pd.concat([trained, validation, *both])[
        ["path", "class_name", "group_id", "split", "site"]
    ]


def study_of(root, rows, name, folder):
    own, random = folder / "data" / name, np.random.default_rng(0)
    files = rows["site"] + "/" + rows["path"]
    for path, site, file in zip(rows["path"], rows["site"], files, strict=True):
        pixels = np.asarray(Image.open(root / path).convert("L")) / 255
        pixels = SCANNERS[name](pixels, random) if site == "B" else pixels
        (own / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(np.round(255 * pixels.clip(0, 1)))).save(own / file)
    rows.assign(path=files).to_csv(own / "labels.csv", index=False)
    return {
        "name": name,
        "dataset": {
            "root": str(own),
            "metadata": "labels.csv",
            "columns": {
                "path": "path",
                "label": "class_name",
                "group": "group_id",
                "split": "split",
            },
            "attributes": {"site": "site"},
            "classes": {label: [label] for label in CLASSES},
            "blank": "unlabelled",
        },
        "shifts": [{"attribute": "site", "source": "A", "target": "B", "name": name}],
        # The forecast uses none of these three measures.
        "counterfactuals": {
            "composition_images": 8,
            "reversibility_images": 4,
            "minimality_steps": 50,
        },
    }


def measure(folder, tested="test", generator="local"):
    assert tested in ("val", "test"), "--tested is val or test."
    root = data("nih-chestxray14")
    rows = cases(root, tested)[:: size(1, 3)]
    studies = [
        study_of(root, rows, name, folder) | {"generators": [generator]}
        for name in list(SCANNERS)[: size(None, 1)]
    ]
    summary, agreement = stress_tests(folder, studies)
    for name, own in summary.query("test == 'real' and metric == 'fpr_change'").groupby("shift"):
        tell(f"{name} moves the FPR by", own["value"].abs().mean(), least=0.1)
    errors = recorded_errors(agreement, "Simulated")
    for score, most in (("FPR", 0.5), ("AUC", 1)):
        ours = errors.at[generator, score]
        for rival in ("no_change", "best classical"):
            what = f"{score} error of `{generator}` against {RIVALS[rival].lower()}"
            tell(what, ours, of=errors.at[rival, score], most=most, form=".3f")


if __name__ == "__main__":
    main(measure)

"""Models that were trained with a planted cue, and the images that they are audited on."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from cues import with_cue
from measuring import data, size
from workflows import run_study

from shortcut_audit.api import load_classifier, read_table
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import class_names, labels_of
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier, save_classifier
from shortcut_audit.models.training import Examples, train

SKIN = {"format": "ham10000", "root": "ham10000", "classes": {"nevus": "nv", "melanoma": "mel"}}
# A tiny run takes the old patients, who are few and have many melanomas.
SKIN |= size({}, {"filters": {"column": "age", "min": 70}})
DATASETS = {
    "nih": {
        "format": "nih",
        "root": "nih-chestxray14",
        "classes": {"no": "No Finding", "any": "*"},
    },
    # MoleMax has almost only nevi, so it would be a second shortcut.
    "ham10000": SKIN | {"filters": {"attribute": "site", "drop": "vidir_molemax"}},
    "all-sites": SKIN,
    "effusion": {
        "format": "nih",
        "root": "nih-chestxray14",
        "classes": {"other": "*", "effusion": "Effusion"},
    },
    "malignant": SKIN | {"classes": {"benign": "*", "malignant": ["mel", "bcc", "akiec"]}},
}
# The shares of the negatives and of the positives that carry the cue.
TRAINED = 0.05, 0.6
UNTIED = 0.15, 0.15
TIED = 0.08, 0.6
TRAINING = Training(
    epochs=size(2, 1), steps_per_epoch=size(300, 30), learning_rate=0.004, keep="last"
)
SPLIT = {"train": 0.58, "val": 0.02, "test": 0.4}


@cache
def real_images(folder, name):
    results = folder / "results" / name
    if not (results / "samples.parquet").exists():
        dataset = DATASETS[name] | {"root": str(data(DATASETS[name]["root"])), "split": SPLIT}
        folder.mkdir(parents=True, exist_ok=True)
        run_study(folder, {"name": name, "dataset": dataset}, "samples")
    return read_table(results / "samples.parquet"), np.load(results / "images.npy")


@cache
def cued_images(folder, name, cue):
    return with_cue(real_images(folder, name)[1], cue)


@dataclass(frozen=True)
class Trial:
    """Without a `cue`, the model is trained on the real images."""

    folder: Path
    dataset: str
    cue: object
    seed: int

    @property
    def samples(self):
        return real_images(self.folder, self.dataset)[0]

    def mixed(self, cue, shares, purpose):
        """The images, and which of them carry the cue."""
        samples, images = real_images(self.folder, self.dataset)
        lots = np.random.default_rng(seed_for(self.seed, purpose)).random(len(samples))
        carries = lots < np.take(shares, labels_of(samples))
        cued = cued_images(self.folder, self.dataset, cue)
        return np.where(carries[:, None, None, None], cued, images), carries

    def classifier(self):
        name = self.cue.__name__ if self.cue else "clean"
        file = self.folder / f"models/{self.dataset}-{name}-{self.seed}.safetensors"
        if not file.exists():
            samples, images = real_images(self.folder, self.dataset)
            images = self.mixed(self.cue, TRAINED, "training")[0] if self.cue else images
            classifier = new_classifier(Network(), class_names(samples), images.shape, self.seed)
            examples = (Examples.of(samples, split, images) for split in ("train", "val"))
            train(classifier, *examples, TRAINING, self.seed)
            save_classifier(classifier, file)
        return load_classifier(file)

    def reliance(self, cue):
        """The mean change in TPR and FPR when the cue is toggled."""
        test, classifier = self.samples.query("split == 'test'"), self.classifier()
        versions = (
            real_images(self.folder, self.dataset)[1],
            cued_images(self.folder, self.dataset, cue),
        )
        without, with_it = (
            predict(classifier, Condition(images, test.index.to_numpy()))[:, 1] >= 0.5
            for images in versions
        )
        return test.assign(change=1.0 * with_it - without).groupby("label")["change"].mean().mean()

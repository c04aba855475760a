"""Models that were trained at one real site, with their scores there and at other sites."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from planted import real_images

from shortcut_audit.api import read_table
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import class_names
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier
from shortcut_audit.models.training import Examples, train

FOLDER = Path("results/new-site-benchmark")
MODERN, QUEENSLAND, MOLEMAX, SLIDES = "vidir_modern", "rosendahl", "vidir_molemax", "vienna_dias"
# Each has a dataset, an attribute, the source, and the targets.
MOVES = [
    ("effusion", "view", "PA", ["AP"]),
    ("effusion", "view", "AP", ["PA"]),
    ("effusion", "sex", "M", ["F"]),
    ("effusion", "sex", "F", ["M"]),
    ("all-sites", "site", MODERN, [QUEENSLAND, MOLEMAX, SLIDES]),
    ("all-sites", "site", QUEENSLAND, [MODERN, MOLEMAX, SLIDES]),
    ("malignant", "site", MODERN, [QUEENSLAND, MOLEMAX, SLIDES]),
    ("malignant", "site", QUEENSLAND, [MODERN, MOLEMAX, SLIDES]),
]
AUGMENTS = {"plain": {"flip": True}, "varied": {"flip": True, "brightness": 0.2, "contrast": 0.2}}
FEWEST_POSITIVES = 20


@cache
def scored(dataset, attribute, source, augment):
    """The images of all patients that the model was not trained on."""
    file = FOLDER / f"scores/{dataset}-{source}-{augment}.parquet"
    if not file.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        samples, images = real_images(FOLDER, dataset)
        home, seed = samples[samples[attribute] == source], seed_for(file.name)
        classifier = new_classifier(Network(), class_names(samples), images.shape, seed)
        training = Training(epochs=2, steps_per_epoch=250, keep="last", augment=AUGMENTS[augment])
        examples = (Examples.of(home, split, images) for split in ("train", "val"))
        train(classifier, *examples, training, seed)
        unseen = samples[~samples["group_id"].isin(home.query("split != 'test'")["group_id"])]
        scores = predict(classifier, Condition(images, unseen.index.to_numpy()))[:, 1]
        write_table(unseen.assign(p=scores, y=unseen["label"].astype(int)), file)
    return read_table(file)


def shifts(is_development):
    """Yields a name, the reference and the target. Half of the patients are for development."""
    for dataset, attribute, source, targets in MOVES:
        for augment in AUGMENTS:
            rows = scored(dataset, attribute, source, augment)
            rows = rows[rows["group_id"].map(seed_for) % 2 == is_development]
            for target in targets:
                pair = [rows[rows[attribute] == value] for value in (source, target)]
                if pair[1]["y"].sum() >= FEWEST_POSITIVES:
                    yield f"{dataset}: {source} to {target}", *pair


def at_prevalence(rows, prevalence, seed):
    """The largest random part of the rows that has this prevalence."""
    sizes = np.bincount(rows["y"])
    shares = np.array([1 - prevalence, prevalence])
    kept = (shares * (sizes / shares).min()).round().astype(int)
    return pd.concat(rows[rows["y"] == y].sample(kept[y], random_state=seed) for y in (0, 1))

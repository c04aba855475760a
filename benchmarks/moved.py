"""Real models with their scores at home and at other sites."""

from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import sources
from measuring import data, size
from planted import real_images
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
MODERN = "vidir_modern"
QUEENSLAND = "rosendahl"
MOLEMAX = "vidir_molemax"
SLIDES = "vienna_dias"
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
# Each has an organ, the pattern of the positives, and the sources that a head is fitted at.
PROBES = [
    ("chest", sources.FINDING, ["PA", "AP", "kermany"]),
    ("skin", sources.MALIGNANT, [MODERN, QUEENSLAND]),
    ("skin", "bkl", [MODERN, QUEENSLAND]),
]
VENDORS = ["breast-A-updated", "breast-B", "breast-C"]
FINDINGS = ["Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Pneumothorax"]
FEWEST_POSITIVES = 20  # A target with fewer has no sensitivity worth estimating.
STEPS = size(250, 15)  # In each of two epochs.


@cache
def scored(dataset, attribute, source, augment):
    """The images of all patients that the model was not trained on."""
    file = FOLDER / f"scores/{dataset}-{source}-{augment}.parquet"
    if not file.exists():
        samples, images = real_images(FOLDER, dataset)
        home, seed = samples[samples[attribute] == source], seed_for(file.name)
        classifier = new_classifier(Network(), class_names(samples), images.shape, seed)
        training = Training(epochs=2, steps_per_epoch=STEPS, keep="last", augment=AUGMENTS[augment])
        examples = (Examples.of(home, split, images) for split in ("train", "val"))
        train(classifier, *examples, training, seed)
        unseen = samples[~samples["group_id"].isin(home.query("split != 'test'")["group_id"])]
        scores = predict(classifier, Condition(images, unseen.index.to_numpy()))[:, 1]
        write_table(unseen.assign(p=scores, y=unseen["label"].astype(int)), file)
    return read_table(file)


def collections():
    """Each is a list of pairs of a reference and a target, with the columns `y, p, group_id`."""
    pairs = {
        "mammography": ((published("breast-A"), published(name)) for name in VENDORS),
        "Camelyon17": [(published("camelyon-home"), published("camelyon-new"))],
        "CheXNet": chexnet(),
        "small CNNs, chest": small_cnns(MOVES[:4]),
        "small CNNs, skin": small_cnns(MOVES[4:]),
        "ResNet-18, chest": probes(PROBES[:1]),
        "ResNet-18, skin": probes(PROBES[1:]),
    }
    names = size(pairs, ["CheXNet", "small CNNs, skin", "ResNet-18, chest"])
    return {name: list(islice(pairs[name], size(None, 1))) for name in names}


def published(name):
    table = pd.read_csv(data("site-predictions") / f"{name}.csv.gz")
    columns = {"y": table.iloc[:, 0].astype(int), "p": table["pred1"], "group_id": table["id"]}
    return pd.DataFrame(columns)


def chexnet_scores(finding):
    table = pd.read_csv(data("chexnet-predictions") / "predictions.csv.gz")
    columns = {
        "y": 1 * table["Finding Labels"].str.contains(finding),
        "p": table[f"prob_{finding}"],
    }
    return pd.DataFrame(columns | {"group_id": table["Patient ID"], "view": table["View Position"]})


def chexnet():
    for finding in FINDINGS:
        rows = chexnet_scores(finding)
        yield rows.query("view == 'PA'"), rows.query("view == 'AP'")


def small_cnns(moves):
    for dataset, attribute, source, targets in moves:
        for augment in AUGMENTS:
            rows = scored(dataset, attribute, source, augment)
            for target in targets:
                pair = [rows[rows[attribute] == value] for value in (source, target)]
                if pair[1]["y"].sum() >= FEWEST_POSITIVES:
                    yield pair


def probes(heads):
    """Linear heads on a pretrained ResNet-18, each fitted on half of one source's patients."""
    for organ, positive, places in heads:
        table, features = sources.table_of(organ), sources.embeddings(organ, "resnet18")
        rows = table.assign(y=table["diagnosis"].str.contains(positive).astype(int))
        for source in places:
            fitted = rows[(rows["source"] == source) & (rows["group_id"].map(seed_for) % 2 == 0)]
            head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
            scores = head.fit(features[fitted.index], fitted["y"]).predict_proba(features)[:, 1]
            is_unseen = ~rows["group_id"].isin(fitted["group_id"])
            unseen = dict(list(rows.assign(p=scores)[is_unseen].groupby("source")))
            for target, site in unseen.items():
                if target != source and site["y"].sum() >= FEWEST_POSITIVES:
                    yield unseen[source], site


def at_prevalence(rows, prevalence, seed):
    """The largest random part of the rows that has this prevalence."""
    sizes = np.bincount(rows["y"])
    shares = np.array([1 - prevalence, prevalence])
    kept = (shares * (sizes / shares).min()).round().astype(int)
    return pd.concat(rows[rows["y"] == y].sample(kept[y], random_state=seed) for y in (0, 1))


def equal_rates(home):
    """The threshold at which the sensitivity equals the specificity."""
    positives, negatives = (np.sort(home["p"][home["y"] == y]) for y in (1, 0))
    missed, rejected = (np.searchsorted(s, positives) / len(s) for s in (positives, negatives))
    return float(positives[np.abs(1 - missed - rejected).argmin()])

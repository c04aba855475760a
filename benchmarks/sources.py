"""Real collections that pool several sources, and models that were trained on them.

The sources are HAM10000's four, NIH's two views, and NIH beside Kermany's children. A collection
thins each source to a prevalence, and is split in halves by patient.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from layers import features_of, outputs_of, scores_of
from measuring import data, size
from PIL import Image
from planted import TRAINING
from sklearn.linear_model import LogisticRegression
from torchvision.transforms.functional import normalize

from shortcut_audit.api import load_classifier
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.edits.config import Perturbations
from shortcut_audit.models.config import Network
from shortcut_audit.models.torch_classifier import new_classifier, save_classifier
from shortcut_audit.models.training import Examples, train

FOLDER = Path("results/acquisition-benchmark")
SIDE = 64  # A study's default.
NETWORK_SIDE = size(98, 28)  # A whole number of DINOv2's patches.
MOST_IMAGES = size(5000, 800)  # Of a collection, which bounds the time of its audits.
STRIDE = size(1, 12)  # A tiny run takes every twelfth image.
KINDS = ("resnet18", "dinov2", "small_cnn")
NO_EDITS = {"perturbations": {kind: [] for kind, _ in Perturbations()}, "markers": []}
MALIGNANT = "mel|bcc|akiec"
OPACITY = "(?i)Pneumonia|Consolidation|Infiltration"
HEALTHY = "No Finding|normal"


@cache
def table_of(organ):
    """Returns each image's `file, diagnosis, group_id, source`."""
    return (skin() if organ == "skin" else chest())[::STRIDE].reset_index(drop=True)


def skin():
    table = pd.read_csv(data("ham10000") / "HAM10000_metadata.csv")
    files = {file.stem: file for file in data("ham10000").glob("HAM10000_images_*/*")}
    return _table(table["image_id"].map(files), table["dx"], table["lesion_id"], table["dataset"])


def chest():
    nih = pd.read_csv(data("nih-chestxray14") / "Data_Entry_2017_v2020.csv")
    files = [data("nih-chestxray14") / "images" / name for name in nih["Image Index"]]
    adults = _table(files, nih["Finding Labels"], nih["Patient ID"], nih["View Position"])
    kermany = pd.read_csv(data("kermany-pneumonia") / "labels.csv")
    files = [data("kermany-pneumonia") / "images" / name for name in kermany["file"]]
    children = _table(files, kermany["finding"], kermany["patient"], "kermany")
    return pd.concat([adults, children], ignore_index=True)


def _table(files, diagnoses, groups, sources):
    columns = {"diagnosis": diagnoses, "group_id": groups.astype("str"), "source": sources}
    return pd.DataFrame({"file": files} | columns)


def kept(name, compute):
    if not (file := FOLDER / f"{name}.npy").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(file, compute())
    return np.load(file, mmap_mode="r")


def images_of(organ, side=SIDE):
    def read(file):
        picture = Image.open(file).resize((side, side), Image.Resampling.BILINEAR)
        return np.moveaxis(np.atleast_3d(picture), -1, 0)

    return kept(f"{organ}-{side}", lambda: np.stack(list(map(read, table_of(organ)["file"]))))


class Backbone(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        if kind == "dinov2":
            self.network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
        else:
            self.network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)

    def forward(self, images):
        batch = images.expand(-1, 3, -1, -1)
        outputs = self.network(normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
        return getattr(outputs, "pooler_output", outputs)


def embeddings(organ, kind):
    def embed():
        return outputs_of(Backbone(kind).eval(), images_of(organ, NETWORK_SIDE))

    return kept(f"{organ}-{kind}-features", embed)


@dataclass(frozen=True, eq=False)
class Collection:
    name: str
    organ: str
    # Patterns of the diagnoses in each class. Without one, all other images are negative.
    positive: str
    negative: str
    # The pattern of each source, with its prevalence. None keeps the natural one.
    sources: dict

    @cached_property
    def eligible(self):
        """The images of its classes and sources. The index has their rows among the organ's."""
        table = table_of(self.organ)
        table = table.assign(label=table["diagnosis"].str.contains(self.positive).astype(int))
        table = table[(table["label"] == 1) | table["diagnosis"].str.contains(self.negative)]
        return pd.concat(
            table[table["source"].str.contains(source)].assign(source=source)
            for source in self.sources
        )

    @cached_property
    def samples(self):
        seed, sources = seed_for(self.name) % 2**32, self.eligible.groupby("source", sort=False)
        parts = [thinned(own, self.sources[source], seed) for source, own in sources]
        samples = pd.concat(parts).sample(frac=1, random_state=seed).head(MOST_IMAGES).sort_index()
        tested = samples["group_id"].drop_duplicates().sample(frac=0.5, random_state=seed)
        return samples.assign(split=np.where(samples["group_id"].isin(tested), "test", "train"))

    @property
    def test(self):
        return self.samples.query("split == 'test'")

    def scores(self, kind, is_balanced):
        model = self.model(kind, is_balanced)
        return scores_of(model, self.features(kind, model, self.test.index))

    def images(self, kind):
        return images_of(self.organ, SIDE if kind == "small_cnn" else NETWORK_SIDE)

    def features(self, kind, model, rows):
        if kind == "small_cnn":
            return features_of(model, self.images(kind)[rows])
        return embeddings(self.organ, kind)[rows]

    def model(self, kind, is_balanced):
        """A balanced model is the sound twin: in its training, every source has one prevalence."""
        weights = self.weights(is_balanced)
        if kind == "small_cnn":
            name = f"{self.name}-{'balanced' if is_balanced else 'plain'}"
            if not (file := FOLDER / f"{name}.safetensors").exists():
                save_classifier(self.small_cnn(self.images(kind), weights), file)
            return load_classifier(file)
        features = embeddings(self.organ, kind)
        centre, spreads = features.mean(axis=0), features.std(axis=0) + 1e-12
        fit = LogisticRegression(C=0.01, max_iter=1000)
        standard = (features[weights.index] - centre) / spreads
        fit.fit(standard, self.samples["label"][weights.index], weights)
        head, slopes = torch.nn.Linear(len(centre), 2), fit.coef_[0] / spreads
        head.weight.data = torch.tensor(np.outer([0, 1], slopes)).float()
        head.bias.data = torch.tensor([0, fit.intercept_[0] - slopes @ centre]).float()
        return torch.nn.Sequential(Backbone(kind), head).eval()

    def weights(self, is_balanced):
        """Overlap weights balance each source's classes, and weigh it little if it lacks one."""
        fitted = self.samples.query("split == 'train'")
        labels = fitted["label"]
        prevalence = labels.groupby(fitted["source"]).transform("mean")
        weights = (labels - (prevalence if is_balanced else labels.mean())).abs()
        return weights / weights.mean()

    def small_cnn(self, images, weights):
        rows, seed = weights.index.to_numpy(), seed_for(self.name) % 2**32
        drawn = np.random.default_rng(seed).choice(rows, 4 * len(rows), p=weights / weights.sum())
        examples = Examples.of(self.samples.loc[drawn], "train", images)
        classifier = new_classifier(Network(), ["0", "1"], images.shape, seed)
        train(classifier, examples, examples, TRAINING, seed)
        return classifier


def thinned(table, prevalence, seed):
    if prevalence is None:
        return table
    shares = np.array([1 - prevalence, prevalence])
    counts = (shares * (np.bincount(table["label"]) / shares).min()).astype(int)
    classes = table.groupby("label")
    return pd.concat(own.sample(counts[label], random_state=seed) for label, own in classes)


SKIN_SOURCES = dict.fromkeys(["rosendahl", "modern", "molemax", "vienna"])
FINDING = f"^(?!{HEALTHY})"
DEVELOPMENT = [
    Collection("malignant", "skin", MALIGNANT, "", SKIN_SOURCES),
    Collection("melanoma-vienna", "skin", "mel", "nv", {"modern": 0.5, "molemax": None}),
    Collection("keratosis-70-15", "skin", "bkl", "nv", {"rosendahl": 0.7, "modern": 0.15}),
    Collection("views-80-25", "chest", FINDING, "", {"AP": 0.8, "PA": 0.25}),
    Collection("effusion", "chest", "Effusion", "", {"AP": None, "PA": None}),
    Collection("hospitals-83-17", "chest", OPACITY, HEALTHY, {"kermany": 0.83, "AP|PA": 0.17}),
    Collection("hospitals-35-65", "chest", FINDING, "", {"kermany": 0.35, "AP|PA": 0.65}),
    Collection("three-sources", "chest", FINDING, "", {"kermany": 0.15, "AP": 0.85, "PA": 0.5}),
    Collection("hospitals-45-45", "chest", OPACITY, HEALTHY, {"kermany": 0.45, "AP|PA": 0.45}),
    Collection("hospitals-97-3", "chest", FINDING, "", {"kermany": 0.97, "AP|PA": 0.03}),
    Collection("hospitals-4-94", "chest", FINDING, "", {"kermany": 0.04, "AP|PA": 0.94}),
    Collection("malignant-93-7", "skin", MALIGNANT, "", {"rosendahl": 0.93, "modern": 0.07}),
    Collection("views-93-7", "chest", FINDING, "", {"AP": 0.93, "PA": 0.07}),
    Collection("modern-alone", "skin", MALIGNANT, "", {"modern": None}),
    Collection("pa-alone", "chest", FINDING, "", {"PA": None}),
    Collection("melanoma", "skin", "mel", "nv", SKIN_SOURCES),
    Collection("malignant-70-15", "skin", MALIGNANT, "", {"rosendahl": 0.7, "modern": 0.15}),
    Collection("malignant-15-60", "skin", MALIGNANT, "", {"rosendahl": 0.15, "modern": 0.6}),
    Collection("keratosis", "skin", "bkl", "nv", {"rosendahl": None, "molemax": None}),
    Collection("views-25-70", "chest", FINDING, "", {"AP": 0.25, "PA": 0.7}),
    Collection("opacity-60-15", "chest", OPACITY, HEALTHY, {"AP": 0.6, "PA": 0.15}),
    Collection("hospitals-90-10", "chest", FINDING, "", {"kermany": 0.9, "AP|PA": 0.1}),
    Collection("hospitals-70-30", "chest", OPACITY, HEALTHY, {"kermany": 0.7, "AP|PA": 0.3}),
    Collection("hospitals-15-60", "chest", OPACITY, HEALTHY, {"kermany": 0.15, "AP|PA": 0.6}),
    Collection("hospitals-50-50", "chest", FINDING, "", {"kermany": 0.5, "AP|PA": 0.5}),
    Collection("rosendahl-alone", "skin", MALIGNANT, "", {"rosendahl": None}),
    Collection("molemax-alone", "skin", "^(?!nv)", "", {"molemax": None}),
    Collection("ap-alone", "chest", FINDING, "", {"AP": None}),
]
# These have other labels, prevalences and splits. Their images come from the same sources.
HELD_OUT = [
    Collection("carcinoma", "skin", "bcc|akiec", "nv|bkl", SKIN_SOURCES),
    Collection("not-nevus", "skin", "^(?!nv)", "", SKIN_SOURCES),
    Collection("melanoma-molemax", "skin", "mel", "", {"rosendahl": None, "molemax": None}),
    Collection("not-nevus-80-20", "skin", "^(?!nv)", "", {"rosendahl": 0.8, "modern": 0.2}),
    Collection("melanoma-15-55", "skin", "mel", "", {"rosendahl": 0.15, "modern": 0.55}),
    Collection("views-75-20", "chest", FINDING, "", {"AP": 0.75, "PA": 0.2}),
    Collection("views-20-80", "chest", FINDING, "", {"AP": 0.2, "PA": 0.8}),
    Collection("infiltration-50-15", "chest", "Infiltration", "", {"AP": 0.5, "PA": 0.15}),
    Collection("hospitals-80-20", "chest", FINDING, "", {"kermany": 0.8, "AP|PA": 0.2}),
    Collection("hospitals-20-80", "chest", FINDING, "", {"kermany": 0.2, "AP|PA": 0.8}),
    Collection("hospitals-74-8", "chest", OPACITY, "", {"kermany": None, "AP|PA": 0.08}),
    Collection("hospitals-60-30", "chest", FINDING, "", {"kermany": 0.6, "PA": 0.3}),
    Collection("melanoma-modern-alone", "skin", "mel", "nv", {"modern": None}),
    Collection("keratosis-rosendahl-alone", "skin", "bkl", "", {"rosendahl": None}),
    Collection("effusion-pa-alone", "chest", "Effusion", "", {"PA": None}),
    Collection("infiltration-ap-alone", "chest", "Infiltration", "", {"AP": None}),
]


def chosen(development):
    """A tiny run takes one collection, which pools the sources of skin."""
    return (DEVELOPMENT if development else HELD_OUT)[: size(None, 1)]


# One hospital, whose border predicts the label. Whether it has one source is not known.
KERMANY = Collection("kermany-alone", "chest", "pneumonia", "", {"kermany": None})

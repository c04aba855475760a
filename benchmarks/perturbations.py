"""Do default perturbations fail a pretrained network only at strengths that real images show?

python benchmarks/perturbations.py [--development]

It needs SHORTCUT_AUDIT_DATA, and downloads a ResNet-18. Declaring every default strength gives the
verdict without the spread. In the controls, a tenth of the test images is made noisy or dim.
With --development, it takes the source that the method was tuned on.
"""

from functools import cache

import numpy as np
import pandas as pd
import timm
import torch
from measuring import main, seconds, size, table, tell
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sources import FINDING, KERMANY, MALIGNANT, NETWORK_SIDE, Collection, images_of
from torchvision.transforms.functional import normalize

from shortcut_audit.api import audit
from shortcut_audit.core.wording import one, where
from shortcut_audit.edits.config import Perturbations, perturbation_in, side_of
from shortcut_audit.edits.spread import STATISTICS, measure_spread

DEVELOPMENT = [Collection("modern", "skin", MALIGNANT, "", {"modern": None})]
HELD_OUT = [
    Collection("rosendahl", "skin", MALIGNANT, "", {"rosendahl": None}),
    Collection("molemax", "skin", "^(?!nv)", "", {"molemax": None}),
    Collection("vienna", "skin", "^(?!nv)", "", {"vienna": None}),
    Collection("nih-pa", "chest", FINDING, "", {"PA": None}),
    KERMANY,
]
ONLY_REVIEW = {"acquisition": False, "discovery": False, "markers": [], "heat_maps": 0}
# More test images would only slow the benchmark, since an edit gets 400.
MOST_TESTED = size(1000, 40)
# The audits in the table.
TITLES = {"declared": "All declared", "spread": "Within the spread", "noise=0.05": "Noisy"}
CONTROLS = {
    "noise=0.05": lambda images, random: images + random.normal(0, 0.05 * 255, images.shape),
    "brightness=0.6": lambda images, _: 0.6 * images,
}


@cache
def backbone():
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    return network.eval().to(memory_format=torch.channels_last)


@torch.no_grad()
def features(batch):
    batch = normalize(batch.expand(-1, 3, -1, -1), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return backbone()(batch.contiguous(memory_format=torch.channels_last)).numpy()


def all_features(images):
    return np.concatenate([features(part / 255) for part in torch.from_numpy(images).split(50)])


def fitted(collection):
    """A linear head on the frozen network, which weighs both classes alike."""
    train = collection.samples.query("split == 'train'")
    images = images_of(collection.organ, NETWORK_SIDE)[train.index]
    head = LogisticRegression(C=0.01, max_iter=1000, class_weight="balanced")
    head = make_pipeline(StandardScaler(), head)
    head.fit(all_features(images), train["label"])
    return lambda batch: torch.from_numpy(head.decision_function(features(batch)))


def audited(model, images, test, perturbations):
    known = images, test["label"].array, None, test["group_id"].array
    options = {"output": "logits", "threshold": 0.5, "progress": False} | ONLY_REVIEW
    return audit(model, *known, perturbations=perturbations, **options)


def row_of(result):
    finding, summary = one(result.findings, check="perturbation"), result.summary
    real = where(summary, metric="real_strength").set_index("test")["value"]
    kind, strength = perturbation_in(finding["test"])
    edge = real.get(side_of(kind, strength), strength)
    is_beyond = strength > edge if ">" in side_of(kind, strength) else strength < edge
    return {
        "verdict": finding["verdict"],
        "test": finding["test"],
        "value": f"{finding['metric']} {finding['value']:.2f}",
        "beyond": is_beyond and finding["verdict"] == "fail",
        "edited": where(summary, metric="flipped")["n"].sum(),
    }


def rows_of(collection):
    model, test = fitted(collection), collection.test.sample(frac=1, random_state=0)[:MOST_TESTED]
    images = images_of(collection.organ, NETWORK_SIDE)[test.index]
    cost = seconds(measure_spread, images, np.arange(len(images)), STATISTICS)
    cost /= seconds(all_features, images)
    result = audited(model, images, test, None)
    margins = result.summary[result.summary["metric"].str.endswith("_strength")]
    auc = where(result.summary, metric="auc")["value"].iloc[0]
    print(f"{collection.name}: {len(test):,} images, AUC {auc:.2f}, spread in {cost:.2f} passes")
    print(margins.pivot(index="metric", columns="test", values="value").T.to_string(), flush=True)
    yield {"case": "spread"} | row_of(result)
    yield {"case": "declared"} | row_of(audited(model, images, test, dict(Perturbations())))
    for name, spoil in CONTROLS.items():
        # Only the control's kind is left in, so that no other can fail the model.
        others = {kind: [] for kind, _ in Perturbations() if not name.startswith(kind)}
        spoiled = images.copy()
        spoiled[::10] = spoil(images[::10], np.random.default_rng(0)).clip(0, 255).round()
        result = audited(model, spoiled, test, others)
        real = one(result.summary, metric="real_strength", test=side_of(*perturbation_in(name)))
        yield {"case": name, "real": real["value"]} | row_of(result)


def measure(development=False):
    tables = []
    for collection in (DEVELOPMENT if development else HELD_OUT)[: size(None, 1)]:
        tables.append(pd.DataFrame(rows_of(collection)).assign(source=collection.name))
        print(tables[-1].to_string(index=False), flush=True)
    rows = pd.concat(tables)
    verdicts = rows.pivot(index="source", columns="case", values="verdict")
    table("Source", verdicts[list(TITLES)].rename(columns=TITLES))
    tell("Fails beyond the spread", rows["beyond"].sum(), most=0, form=".0f")
    tell("Passes with noisy images", (verdicts["noise=0.05"] == "pass").sum(), most=0, form=".0f")


if __name__ == "__main__":
    main(measure)

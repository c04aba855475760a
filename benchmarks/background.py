"""Does the background check tell models that read HAM10000's lesions from those that read around?

python benchmarks/background.py

It needs SHORTCUT_AUDIT_DATA. Each small CNN goes through `audit` with the published masks, so the
table also shows what discovery and the acquisition check make of it.
"""

import numpy as np
import pandas as pd
from measuring import counted, main, table, tell_share
from PIL import Image
from sources import NO_EDITS, SIDE, chosen, images_of, kept, table_of

from shortcut_audit.api import audit
from shortcut_audit.core.findings import worst

MASKS = "HAM10000_segmentations_lesion_tschandl/{}_segmentation.png"
# The shares of the negatives and of the positives whose skin gets a blue cast.
CAST = 0.1, 0.7
BLUE = np.reshape([0.85, 1, 1.15], (3, 1, 1))


def masks_of_skin():
    def read(file):
        return np.asarray(Image.open(file.parents[1] / MASKS.format(file.stem)).resize((SIDE,) * 2))

    return kept("skin-masks", lambda: np.stack(list(map(read, table_of("skin")["file"]))) > 127)


def versions(collection, images, masks):
    """Yields each kind of model with its training images and its test images."""
    random, labels = np.random.default_rng(0), collection.samples["label"]
    # A background from a small lesion brings no second lesion along.
    donors = random.choice(np.flatnonzero(masks.mean(axis=(1, 2, 3)) < 0.1), len(images))
    yield "On random backgrounds", np.where(masks, images, images[donors]), images
    yield "As usual", images, images
    cast = np.zeros(len(images), bool)
    cast[labels.index] = random.random(len(labels)) < np.take(CAST, labels)
    tinted = np.where(cast[:, None, None, None] & ~masks, (images * BLUE).clip(max=255), images)
    yield "With the cast", *[tinted.astype(np.uint8)] * 2


def rows_of(collection):
    test, masks = collection.test, masks_of_skin()[:, None]
    for trained, training, tested in versions(collection, images_of("skin"), masks):
        model = collection.small_cnn(training, collection.weights(False))
        known = tested[test.index], test["label"].array, None, test["group_id"].array
        result = audit(model, *known, masks=masks[test.index], progress=False, **NO_EDITS)
        values = result.summary.query("attribute.isna()").groupby("metric")["value"].first()
        verdicts = result.findings.groupby("check")["verdict"].agg(worst)
        yield {
            "collection": collection.name,
            "trained": trained,
            **values[["auc", "adjusted_auc", "background_effect", "inside_effect"]],
            **verdicts[["background", "acquisition", "hidden_shortcut"]],
        }


def measure():
    collections = [own for own in chosen(development=False) if own.organ == "skin"]
    rows = pd.DataFrame([row for collection in collections for row in rows_of(collection)])
    print(rows.round(2).to_string(index=False))
    models = rows.groupby("trained", sort=False)
    effects = models[["background_effect", "inside_effect"]].mean()
    effects.columns = [f"`{name}`" for name in effects]
    table("Trained", effects.assign(Verdicts=models["background"].agg(counted)))
    failed = (rows["background"] == "fail").groupby(rows["trained"])
    tell_share("Failed, with the cast", failed.get_group("With the cast"), least=0.85)
    tell_share("Failed, on random backgrounds", failed.get_group("On random backgrounds"), most=0)


if __name__ == "__main__":
    main(measure)

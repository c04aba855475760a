"""The counterfactuals that deserve a look: the strangest, and those that change a decision."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.blocks import Block, Gallery, Text
from shortcut_audit.core.pictures import framed, gallery
from shortcut_audit.core.wording import count, where
from shortcut_audit.data.samples import class_names
from shortcut_audit.generators.store import COUNTERFACTUAL, Store

SHOWN, FRAME_REACH = 8, 4


def artefact_gallery(context: Context, artefacts: pd.DataFrame, store: Store) -> Gallery:
    worst = where(artefacts, generator=store.generator).nlargest(SHOWN, "score")
    real = artefacts.loc[artefacts["generator"].isna(), "score"]
    originals, counterfactuals = _pairs(context, store, worst)
    marked = np.array(
        [
            framed(image, x, y, FRAME_REACH)
            for image, x, y in zip(counterfactuals, worst["x"], worst["y"], strict=True)
        ]
    )
    caption = (
        f"The counterfactuals from “{store.generator}” with the highest artefact score. The frame "
        "marks the place that differs most from both the original and every real target image."
    ) + (
        f" Half of the real images score under {real.median():.2f}, and all under {real.max():.2f}."
        if len(real)
        else ""
    )
    pictures = gallery([("Factual", originals), (store.generator, marked)], caption)
    return replace(pictures, notes=[[], [f"{score:.2f}" for score in worst["score"]]])


def flip_gallery(context: Context, flips: pd.DataFrame, store: Store, model: str) -> Block:
    flips = where(flips, generator=store.generator)
    if flips.empty:
        return Text(f"No counterfactual from “{store.generator}” flips a decision of {model}.")
    shown, classes = flips.nlargest(SHOWN, "swing"), dict(enumerate(class_names(context.samples)))
    originals, counterfactuals = _pairs(context, store, shown)
    caption = (
        f"The counterfactuals from “{store.generator}” flip {count(len(flips), 'decision')} of "
        f"{model}. The images shown moved its probability furthest. Below each image is the "
        "decision."
    )
    notes = [
        [
            f"{classes[row.before]}\ntrue: {classes.get(row.label, 'unknown')}"
            for row in shown.itertuples()
        ],
        [classes[after] for after in shown["after"]],
    ]
    return replace(
        gallery([("Factual", originals), (store.generator, counterfactuals)], caption), notes=notes
    )


def _pairs(
    context: Context, store: Store, shown: pd.DataFrame
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    table = store.table()
    positions = pd.Index(table["sample_id"]).get_indexer(shown["sample_id"])
    return context.images[table.index[positions]], store.images(COUNTERFACTUAL)[positions]

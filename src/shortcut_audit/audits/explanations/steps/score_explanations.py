"""Summarises each subject's explanations and their controls."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.explanations.evidence import Evidence
from shortcut_audit.audits.explanations.runs import Plan
from shortcut_audit.audits.explanations.scores import KEYS, RUN_KEYS, Subject
from shortcut_audit.core.files import write_array
from shortcut_audit.core.storage import arrays_in, predictions_in
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images


def main(
    plan: Plan,
    marker: str | None,
    seed: int,
    samples: Path,
    cases: Path,
    originals: Path,
    marker_masks: Path,
    anatomy: Path,
    generated: Sequence[Path],
    predictions: Path,
    oracle_features: Path,
    summary: Path,
    explanations: Path,
    maps: Path,
    map_keys: Path,
    features: Sequence[Path] = (),
    distances: Sequence[Path] = (),
) -> None:
    chosen, outlines = read_table(cases), open_images(anatomy)
    masks = {"marker": np.load(marker_masks)} if marker else {}
    if len(outlines):
        masks["anatomy"] = outlines[chosen["row"].unique(), 0] / np.float32(255)
    evidence = Evidence(
        samples=read_table(samples),
        cases=chosen,
        originals=open_images(originals),
        masks=masks,
        generated={path.stem: open_images(path) for path in generated},
        predictions=predictions_in(predictions),
        oracle_features=arrays_in(oracle_features),
        features={folder.name: arrays_in(folder) for folder in features},
        distances={folder.name: arrays_in(folder) for folder in distances},
    )
    subjects = [Subject(key, marker, plan, evidence, seed) for key in plan.subjects]
    write_table(
        summary_table((row for subject in subjects for row in subject.rows()), KEYS), summary
    )
    write_table(pd.concat(subject.explanations() for subject in subjects), explanations)
    change_maps = [pair for subject in subjects for pair in subject.maps()]
    keys = pd.DataFrame([keys for keys, _ in change_maps], columns=[*RUN_KEYS, "target", "n"])
    write_table(keys.astype(RUN_KEYS), map_keys)
    write_array([values for _, values in change_maps], maps)

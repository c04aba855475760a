"""Summarises how well each generator's counterfactuals hold up."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.counterfactuals.evidence import Evidence
from shortcut_audit.audits.counterfactuals.scores import KEYS, counterfactual_scores
from shortcut_audit.core.storage import arrays_in, predictions_in
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.graph_config import MeasuredNode
from shortcut_audit.generators.store import Store
from shortcut_audit.models.perceptual_config import CLASSIFIER_FEATURES


def main(
    graph: dict[str, MeasuredNode],
    interventions: list[Intervention],
    temperatures: dict[str, float],
    split: str,
    seed: int,
    samples: Path,
    images: Path,
    stores: Sequence[Path],
    latents: Path,
    summary: Path,
    predictions: Sequence[Path] = (),
    judge_features: Sequence[Path] = (),
    features: Sequence[Path] = (),
    distances: Sequence[Path] = (),
) -> None:
    classifier_features = (
        {CLASSIFIER_FEATURES: list(map(arrays_in, judge_features))} if judge_features else {}
    )
    evidence = Evidence(
        samples=read_table(samples),
        images=open_images(images),
        graph=graph,
        interventions=interventions,
        split=split,
        seed=seed,
        predictions={folder.name: predictions_in(folder) for folder in predictions},
        features=classifier_features | {folder.name: [arrays_in(folder)] for folder in features},
        latents=arrays_in(latents),
        distances={folder.name: arrays_in(folder) for folder in distances},
    )
    rows = counterfactual_scores(evidence, list(map(Store.from_path, stores)), temperatures)
    write_table(summary_table(rows, KEYS), summary)

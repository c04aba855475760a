"""Summarises how well each generator's counterfactuals hold up."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.counterfactuals.evidence import Evidence
from shortcut_audit.audits.counterfactuals.scores import KEYS, counterfactual_scores
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.store import Store
from shortcut_audit.study.counterfactuals import JUDGES
from shortcut_audit.study.graph import Intervention, JudgedNode


def main(
    graph: dict[str, JudgedNode],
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
    judges = {JUDGES: judge_features} if judge_features else {}
    evidence = Evidence(
        samples=read_table(samples),
        images=open_images(images),
        graph=graph,
        interventions=interventions,
        split=split,
        seed=seed,
        predictions={folder.name: folder for folder in predictions},
        features=judges | {folder.name: [folder] for folder in features},
        latents=latents,
        distances={folder.name: folder for folder in distances},
    )
    rows = counterfactual_scores(evidence, list(map(Store, stores)), temperatures)
    write_table(summary_table(rows, KEYS), summary)

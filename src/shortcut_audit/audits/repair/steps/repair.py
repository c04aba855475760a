"""Repairs one model."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shortcut_audit.audits.repair.config import Repair
from shortcut_audit.audits.repair.parts import Parts
from shortcut_audit.audits.repair.repair import Repairer, Shortcuts
from shortcut_audit.audits.repair.steps.export import save_checkpoint, save_for_owner, weights_of
from shortcut_audit.audits.repair.targets import named_levels, suspected_levels
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.files import write_text
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.core.thresholds import least_rates
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.discovered import as_attributes
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import tasks_of
from shortcut_audit.data.splits import attribute_names, tied_groups
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.edits.perturbations import edits_of
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.loading import load_classifier

# A strong cue alone makes plain images near duplicates, so a copy has to be more alike than that.
COPY_SIMILARITY = 0.995


def main(
    model: str,
    settings: Repair,
    divides: bool,
    markers: list[Marker],
    edits: dict[str, str],
    threshold: float | None,
    categorical: list[str],
    limits: Limits,
    requirements: Requirements,
    seed: int,
    device: Device,
    original: Path,
    samples: Path,
    images: Path,
    originals: Path,
    duplicates: Path,
    checkpoint: Path,
    weights: Path,
    divided: Path,
    recipe: Path,
    summary: Path,
    trials: Path,
    candidates: Path | None = None,
    members: Path | None = None,
    checks: Path | None = None,
    counterfactuals: Sequence[Path] = (),
) -> None:
    """`counterfactuals` has the review's folders, which end in <attribute>/<fold>."""
    classifier = load_classifier(original).to(resolve_device(device))
    table, array, before = read_table(samples), open_images(images), weights_of(classifier)
    # Copies of an image under two patients' names must not end up on both sides.
    copies = read_table(duplicates).query(f"similarity >= {COPY_SIMILARITY}")
    joined = table.assign(group_id=tied_groups(table, copies))
    searched, left_out = None, list[str]()
    if members:
        listed = read_table(members)
        joined = joined.join(as_attributes(listed, table))
        searched = listed["sample_id"][~listed["held_out"]]
    parts = Parts.of(joined, divides, not isinstance(classifier, ExternalClassifier), searched)
    levels = named_levels(parts, settings.attributes, categorical)
    if candidates and not settings.attributes:
        levels, left_out = suspected_levels(parts, read_table(candidates))
    named = {**marker_edits(markers, table), **edits_of(edits, seed)}
    generated = _verified(counterfactuals, checks, classifier, array, originals) if checks else {}
    others = [name for name in attribute_names(table) if name not in levels]
    exact = {name: edit for name, edit in named.items() if edit}
    shortcuts = Shortcuts(levels, exact, generated, named_levels(parts, others, categorical))
    (task,) = tasks_of(table, threshold)
    point = least_rates(task, requirements, limits) if threshold is None else threshold
    given = classifier, array, parts, shortcuts, settings, point, limits.reliance, seed
    results = Repairer(repaired_name(model), *given).repair()

    save_checkpoint(classifier, before, original, checkpoint)
    save_for_owner(classifier, weights)
    write_table(table.assign(split=parts.samples["split"]), divided)
    write_text(
        results.recipe.model_copy(update={"left_out": tuple(left_out)}).model_dump_json(indent=2),
        recipe,
    )
    write_table(results.summary, summary)
    write_table(results.trials, trials)


def _verified(
    folders: Sequence[Path],
    checks: Path,
    classifier: TorchClassifier,
    images: np.ndarray,
    originals: Path,
) -> dict[str, list[Condition]]:
    """The counterfactuals of each attribute whose edit has passed all its checks."""
    judged = read_table(checks).dropna(subset="verdict")
    has_passed = (judged["verdict"] == "pass").groupby(judged["attribute"]).all()
    versions = defaultdict(list)
    for folder in (folder for folder in folders if has_passed.get(folder.parent.name)):
        listed = read_table(folder / "rows.parquet")
        for file in sorted(folder.glob("*.npy")):
            rows = listed.loc[listed[file.stem], "row"].to_numpy()
            stored = open_images(file), open_images(originals), rows, classifier.zooms
            versions[folder.parent.name].append(
                Condition(images, rows, StoredCounterfactuals(*stored))
            )
    return versions

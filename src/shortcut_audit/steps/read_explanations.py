"""The subjects and the oracles classify the explanations, and the oracles embed them."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.explanations.cases import ORIGINALS, REFERENCE, reference_rows
from shortcut_audit.audits.explanations.runs import Plan
from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import write_predictions
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.diffusion.originals import Originals
from shortcut_audit.models.classifier import load_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.study.base import Device
from shortcut_audit.study.markers import Marker


def main(
    plan: Plan,
    marker: Marker | None,
    marked_class: str | None,
    seed: int,
    device: Device,
    samples: Path,
    cases: Path,
    images: Path,
    generated: Sequence[Path],
    checkpoints: Sequence[Path],
    own_images: Sequence[Path],
    predictions: Path,
    features: Path,
) -> None:
    real = Originals.read(samples, cases, images, marker, marked_class)
    made = {path.stem: open_images(path) for path in generated}
    like = reference_rows(real.samples, real.cases)
    for (reader, runs), file, own in zip(
        plan.readings.items(), checkpoints, own_images, strict=True
    ):
        classifier = load_classifier(file)
        view = real.view(open_images(own), classifier.zooms)
        classifier = classifier.untrained(seed) if reader.untrained else classifier
        classifier.to(resolve_device(device))
        conditions = {ORIGINALS: view.own} | {run.key: view.of(made[run.key]) for run in runs}
        for name, condition in conditions.items():
            path = predictions / reader.key / f"{name}.csv"
            write_predictions(real.cases, predict(classifier, condition), path, extra=["case"])
        if reader in plan.oracles:
            conditions[REFERENCE] = real.condition(like.index, view.own.images)
            path = predictions / reader.key / f"{REFERENCE}.csv"
            write_predictions(like, predict(classifier, conditions[REFERENCE]), path)
            for name, condition in conditions.items():
                write_array(
                    features_of(classifier, condition), features / reader.key / f"{name}.npy"
                )

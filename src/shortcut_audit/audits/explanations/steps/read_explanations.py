"""The subjects and the oracles classify the explanations, and the oracles embed them."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.explanations.cases import ORIGINALS, REFERENCE, reference_rows
from shortcut_audit.audits.explanations.diffusion.originals import Originals
from shortcut_audit.audits.explanations.runs import Plan
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import features_of, predict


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
    network_images: Sequence[Path],
    predictions: Path,
    features: Path,
) -> None:
    real = Originals(
        read_table(samples), read_table(cases), open_images(images), marker, marked_class
    )
    generated_images = {path.stem: open_images(path) for path in generated}
    reference = reference_rows(real.samples, real.cases)
    for (key, runs), checkpoint, image_file in zip(
        plan.runs_by_classifier.items(), checkpoints, network_images, strict=True
    ):
        classifier = load_classifier(checkpoint)
        if getattr(classifier, "transform", None):  # Planning cannot see a hub model's processor.
            raise AuditError(f"{key.model} is behind a transform. Name another oracle.")
        view = real.view(open_images(image_file), classifier.zooms)
        classifier = classifier.untrained(seed) if key.untrained else classifier
        classifier.to(resolve_device(device))
        conditions = {ORIGINALS: view.resized} | {
            run.key: view.of(generated_images[run.key]) for run in runs
        }
        for name, condition in conditions.items():
            path = predictions / key.key / f"{name}.csv"
            write_predictions(
                predictions_table(real.cases, predict(classifier, condition), extra=["case"]), path
            )
        if key in plan.oracles:
            conditions[REFERENCE] = real.condition(reference.index, view.resized.images)
            path = predictions / key.key / f"{REFERENCE}.csv"
            write_predictions(
                predictions_table(reference, predict(classifier, conditions[REFERENCE])), path
            )
            for name, condition in conditions.items():
                write_array(features_of(classifier, condition), features / key.key / f"{name}.npy")

"""Fine-tunes a generator on its own counterfactuals."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.causal.model import CausalModel
from shortcut_audit.generators.config import FineTuning, InferenceSettings
from shortcut_audit.generators.fine_tuning import fine_tune
from shortcut_audit.generators.learned import Generator
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier


def main(
    settings: FineTuning,
    drawing: InferenceSettings,
    seed: int,
    device: Device,
    checkpoint: Path,
    causal_model: Path,
    samples: Path,
    images: Path,
    tuned: Path,
    predictors: Sequence[Path] = (),
) -> None:
    generator = Generator.load(checkpoint, drawing, resolve_device(device))
    model, classifiers = (
        CausalModel.load(causal_model),
        {path.stem: load_classifier(path) for path in predictors},
    )
    fine_tune(
        generator, model, classifiers, read_table(samples), open_images(images), settings, seed
    )
    generator.save(tuned)

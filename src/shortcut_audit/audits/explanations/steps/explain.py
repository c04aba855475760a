"""One run of the sampler over all cases."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.explanations.config import Sampling
from shortcut_audit.audits.explanations.diffusion.denoisers import (
    pretrained_denoiser,
    trained_denoiser,
)
from shortcut_audit.audits.explanations.diffusion.explaining import Steering, explanations
from shortcut_audit.audits.explanations.diffusion.originals import Originals
from shortcut_audit.audits.explanations.runs import Run
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier


def main(
    run: Run,
    sampling: Sampling,
    marker: Marker | None,
    marked_class: str | None,
    seed: int,
    device: Device,
    samples: Path,
    cases: Path,
    images: Path,
    diffusion: Path,
    generated: Path,
    checkpoints: Sequence[Path] = (),
    network_images: Sequence[Path] = (),
) -> None:
    """`checkpoints` holds the subject's checkpoint and, for a cone, the guide's."""
    real = Originals(
        read_table(samples), read_table(cases), open_images(images), marker, marked_class
    )
    torch_device = resolve_device(device)
    classifiers = list(map(load_classifier, checkpoints))
    if run.method == "untrained":
        classifiers[0] = classifiers[0].untrained(seed)
    steerings = [
        Steering(
            classifier.requires_grad_(False).to(torch_device),
            real.view(open_images(image_file), classifier.zooms),
        )
        for classifier, image_file in zip(classifiers, network_images, strict=True)
    ]
    if run.subject:
        steerings[0].require_gradient(run.subject.model)
    if diffusion.suffix == ".safetensors":
        denoiser = trained_denoiser(diffusion, torch_device)
    else:
        denoiser = pretrained_denoiser(diffusion, real.images.shape, torch_device)
    originals = real.view(real.images).originals
    blocks = explanations(
        denoiser, real.cases, originals, steerings, run.cell, sampling, seed, torch_device
    )
    write_images(blocks, (len(real.cases), *real.images.shape[1:]), generated)
